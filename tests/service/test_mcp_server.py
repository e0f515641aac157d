"""The MCP server with the official client. The test process is registered as Claude Code where one is needed."""

import json
import os
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters

from tests.support.fake_agents import ClaudeRegistryEntry
from tests.support.home import COMMAND
from tests.support.inbox import execute_sql, list_items, reset_rate_limits
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

QUESTION_ARGUMENTS = {"question": "Which region?", "choices": ["Frankfurt", "Dublin"]}


class ToolCaller:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __call__(self, name, expects_error=False, meta=None, **arguments):
        result = self.portal.call(lambda: self.client.call_tool(name, arguments, meta=meta))
        assert result.is_error == expects_error, result.content
        return result.content[0].text


@pytest.fixture
def call_tool(home):
    environment = home.environment | {"AGENT_INBOX_PROCESS_TREE": str(os.getppid())}
    server = StdioServerParameters(command=COMMAND, args=["mcp"], env=environment, cwd=home.make_directory("shop"))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield ToolCaller(portal, client)


@contextmanager
def register_as_claude(home, session):
    """Register the test process as the agent of `session`.

    Run the user's commands outside this context, because they are also children of the test process.
    """
    registry = ClaudeRegistryEntry(home, os.getpid(), session).set_status("idle")
    yield
    registry.path.unlink()


def test_six_tools_are_listed_with_instructions(call_tool):
    tools_by_name = {tool.name: tool for tool in call_tool.portal.call(call_tool.client.list_tools).tools}
    assert " ".join(tools_by_name) == "notify_human ask_human request_approval list_inbox withdraw_item set_status"
    for tool in tools_by_name.values():
        Draft202012Validator.check_schema(tool.input_schema)
    assert tools_by_name["request_approval"].input_schema["required"] == ["action", "risk"]
    assert "never approval" in call_tool.client.instructions


def test_tool_error_returns_a_message_and_the_server_continues(home, call_tool):
    assert "missing required field `message`" in call_tool("notify_human", expects_error=True)
    assert "unknown field `session`" in call_tool("notify_human", expects_error=True, message="Hi", session="claude:1")
    assert "from 5 minutes" in call_tool("ask_human", expects_error=True, question="Hm?", expires_in_minutes=1)
    assert "unknown tool" in call_tool("answer", expects_error=True)
    assert "Keep working" in call_tool("notify_human", message="Hi", title=None, meta={"sessionId": "someone-else"})
    assert list_items(home)[0]["provider"] == "script"
    (home.data_directory / "inbox.db").unlink()
    (home.data_directory / "inbox.db").mkdir()
    assert "cannot be reached" in call_tool("list_inbox", expects_error=True)


@pytest.mark.parametrize(("label", "is_approved"), [("Keep it", False), ("Drop it", True)])
def test_request_approval_states_the_approving_choice(home, call_tool, label, is_approved):
    session = ClaudeTranscript(home).add_turn()
    request = {"action": "Drop the table", "risk": "It is gone", "choices": ["Keep it", "Drop it"]}
    with register_as_claude(home, session):
        assert 'add "approve": ["Keep it"] or "approve": ["Drop it"]' in call_tool("request_approval", True, **request)
        call_tool("request_approval", approve=["Drop it"], **request)
    [approval] = list_items(home, "--type", "approval")
    home.run_text("answer", approval["id"], "--choice", label)
    [(message,)] = execute_sql(home, "SELECT json_extract(CAST(answer AS TEXT), '$.message') FROM answers")
    assert ("APPROVED" in message) is is_approved
    with register_as_claude(home, session):
        assert json.loads(call_tool("list_inbox"))["items"][0]["approved"] is is_approved


def test_rate_limit_allows_a_burst_of_three_writes(call_tool):
    for number in range(3):
        call_tool("notify_human", message=f"Update {number}")
    assert "rate limit exceeded" in call_tool("notify_human", expects_error=True, message="One more")


def test_agent_accesses_only_the_items_of_its_current_session(home, call_tool):
    old_session, new_session = ClaudeTranscript(home).add_turn(), ClaudeTranscript(home).add_turn()
    with register_as_claude(home, old_session):
        assert "end your turn" in call_tool("ask_human", **QUESTION_ARGUMENTS)
    [question] = list_items(home, "--type", "question")
    assert (question["session"], question["source"]) == (old_session.id, "mcp")
    with register_as_claude(home, new_session):
        assert json.loads(call_tool("list_inbox")) == {"items": [], "open_items_of_others": 1}
        assert "that you posted" in call_tool("withdraw_item", expects_error=True, id=question["id"])
        agent_variables = {"AGENT_INBOX_PROCESS_TREE": str(os.getppid())}
        assert not list_items(home, "--type", "question", **agent_variables)
        for command in (
            ("answer", question["id"], "--text", "Yes"),
            ("inbox", "dismiss", question["id"]),
            ("away", "on"),
        ):
            assert "only the user" in home.run_expecting_error(*command, **agent_variables)
    with register_as_claude(home, old_session):
        assert call_tool("withdraw_item", id=question["id"]) == f"Withdrew {question['id']}."


def test_failed_answer_reopens_the_item_and_retains_the_reply(home, call_tool):
    session = ClaudeTranscript(home).add_turn()
    with register_as_claude(home, session):
        call_tool("ask_human", **QUESTION_ARGUMENTS)
    assert (home.get_only_card()["state"], home.get_only_card()["band"]) == ("ended", "needs_you")
    assert home.run_json("answer", session.id, "--choice", "Dublin")["receipt"] == "held"
    assert list_items(home, "--type", "question")[0]["status"] == "answered"
    session.add_turn("Something else")
    [question] = list_items(home, "--type", "question")
    assert (question["status"], question["answer"]) == ("open", None)
    assert [(reply["text"], reply["receipt"]) for reply in question["replies"]] == [("Dublin", "failed")]
    home.run_text("answer", question["id"], "--choice", "Frankfurt")
    with register_as_claude(home, session):
        [listed_item] = json.loads(call_tool("list_inbox"))["items"]
    assert (listed_item["answer"], len(listed_item["replies"])) == ("Frankfurt", 2)
    home.run_text("cancel", session.id)
    assert list_items(home, "--type", "question")[0]["status"] == "open"


def test_agent_is_notified_once_of_a_cleared_status_and_of_away_mode(home, tmux, call_tool):
    session = ClaudeTranscript(home).add_turn()
    with register_as_claude(home, session):
        call_tool("set_status", text="Step 1 of 3")
    board = tmux.start_board()
    board.wait_for_text("Status, <1m ago: Step 1 of 3")
    board.press_keys("-", "w")
    wait_until(lambda: home.run_json("away")["away"] and not home.get_only_card()["status_line"])
    with register_as_claude(home, session):
        first_result, second_result = call_tool("list_inbox"), call_tool("list_inbox")
    assert "has cleared your status" in first_result and "The user is away" in first_result
    assert "The user" not in second_result


def test_away_mode_defers_a_question_only_if_the_inbox_accepts_it(home):
    session = ClaudeTranscript(home).add_turn()
    options = [
        {"label": f"A label that is longer than a button, {number}", "description": "Why"} for number in range(4)
    ]
    event = {
        "session_id": session.session_id,
        "tool_input": {"questions": [{"question": "Which?", "options": options}] * 4},
    }

    def run_hook():
        return home.run_text("hook", "question", "claude", stdin_text=json.dumps(event))

    assert run_hook() == ""
    home.run_text("away", "on")
    for _ in range(2):
        assert json.loads(run_hook())["hookSpecificOutput"]["permissionDecision"] == "deny"
        reset_rate_limits(home)
    assert run_hook() == ""
    assert execute_sql(home, "SELECT count(*) FROM items") == [(8,)]
    assert list_items(home, "--source", "away")[0]["choices"] == [option["label"] for option in options]
