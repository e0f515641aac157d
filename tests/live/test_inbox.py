"""The inbox's tools and away mode, in each real agent."""

import json

import psutil
import pytest

from tests.lab.agents import submit_prompt
from tests.support.inbox import expire_items, list_items
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live
AGENTS = ("claude", "codex", "gemini", "pi")
RESUME_ARGUMENTS = {"claude": "--resume", "codex": "resume", "gemini": "--resume", "pi": "--session"}
QUESTION = {"question": "Which region?", "choices": ["Frankfurt", "Dublin"]}
APPROVAL = {"action": "Drop the table", "risk": "It is gone", "approve": ["Drop it"], "choices": ["Keep it"]}


def format_tool_call(agent, tool, **arguments):
    """Return the prompt text that makes the scripted model of `agent` call the inbox tool `tool`."""
    # Gemini CLI can interpret a pasted question mark as its help key.
    encoded = json.dumps(arguments).replace("?", "\\u003f")
    return {
        "claude": f"[tool mcp__plugin_agent-inbox_agent-inbox__{tool} {encoded.replace('[', '<').replace(']', '>')}]",
        "codex": f"JS{{text(await tools.mcp__agent_inbox__{tool}({encoded}))}}",
        "gemini": f"CALL mcp_agent-inbox_{tool} {encoded}",
        "pi": f"CALL {tool} {encoded}",
    }[agent]


def start_connected_agent(lab, agent, *arguments, **options):
    lab.connect_agent(agent)
    pane = lab.start_agent(agent, *arguments, **options)
    wait_until(lambda: agent != "codex" or has_idle_mcp_servers(), describe_failure=lab.capture_screens)
    return pane


def has_idle_mcp_servers():
    """Return whether the MCP servers have started and are idle. Codex omits a loading server from a turn."""
    servers = [
        process for process in psutil.process_iter(["cmdline"]) if (process.info["cmdline"] or [])[-1:] == ["mcp"]
    ]
    return servers and all(server.cpu_percent(0.3) == 0 for server in servers)


def wait_for_item(lab, kind):
    return wait_until(lambda: list_items(lab.home, "--type", kind), 30, lab.capture_screens)[0]


@pytest.mark.parametrize("agent", AGENTS)
def test_update_is_posted_and_question_is_answered_on_board(lab, agent):
    pane = start_connected_agent(lab, agent)
    calls = (
        format_tool_call(agent, "notify_human", message="Built well"),
        format_tool_call(agent, "set_status", text="Step 2"),
    )
    submit_prompt(pane, f"Go {' '.join(calls)} {format_tool_call(agent, 'ask_human', **QUESTION)}")
    update, question = wait_for_item(lab, "update"), wait_for_item(lab, "question")
    card = lab.wait_for_card(state="idle", band="needs_you", provider=agent)
    assert (update["body"], update["session"], question["session"]) == ("Built well", card["id"], card["id"])
    assert card["status_line"]["text"] == "Step 2"
    assert any(entry.get("is_instructed") for entry in lab.read_request_log(agent))
    lab.assert_received_once(agent, "end your turn, or do other work")
    board = lab.tmux.start_board(size=(45, 40))
    board.wait_for_text("Which region?", "Dublin")
    board.press_keys_when_stable("2")
    wait_until(
        lambda: [reply["receipt"] for reply in wait_for_item(lab, "question")["replies"]] == ["taken"],
        30,
        lab.capture_screens,
    )
    lab.wait_for_card(state="idle", band="review")
    lab.assert_received_once(agent, '("Which region?"): Dublin')


@pytest.mark.parametrize("agent", AGENTS)
def test_held_answer_is_delivered_on_resume_without_board(lab, agent):
    pane = start_connected_agent(lab, agent)
    submit_prompt(pane, f"Go {format_tool_call(agent, 'ask_human', **QUESTION)}")
    card = lab.wait_for_card(state="idle", band="needs_you")
    pane.close()
    lab.wait_for_card(state="ended", band="needs_you", timeout=90)
    assert lab.home.run_json("answer", wait_for_item(lab, "question")["id"], "--choice", "Dublin")["receipt"] == "held"
    lab.start_agent(agent, RESUME_ARGUMENTS[agent], card["session_id"])
    lab.assert_received_once(agent, '("Which region?"): Dublin')
    wait_until(
        lambda: wait_for_item(lab, "question")["replies"][0]["receipt"] == "taken", describe_failure=lab.capture_screens
    )
    assert wait_for_item(lab, "question")["status"] == "answered"


@pytest.mark.parametrize("agent", AGENTS)
def test_expired_approval_is_reported_as_not_approved(lab, agent):
    pane = start_connected_agent(lab, agent)
    submit_prompt(pane, f"Go {format_tool_call(agent, 'request_approval', **APPROVAL)}")
    approval = wait_for_item(lab, "approval")
    lab.wait_for_card(state="idle", band="needs_you")
    expire_items(lab.home)
    assert "is expired" in lab.home.run_expecting_error("answer", approval["id"], "--choice", "Drop it")
    submit_prompt(pane, f"Check {format_tool_call(agent, 'list_inbox')}")
    request_text = wait_until(
        lambda: (
            (text := json.dumps(lab.read_request_log(agent)[-1]["heard"]).replace("\\", "")).count("expired") and text
        )
    )
    assert '"approved": false' in request_text
    assert "I chose" not in request_text


@pytest.mark.parametrize(
    ("agent", "command"), [("claude", "/clear"), ("codex", "/clear"), ("gemini", "/clear"), ("pi", "/new")]
)
def test_calling_session_is_identified_after_clear(lab, agent, command):
    pane = start_connected_agent(lab, agent)
    submit_prompt(pane, f"Go {format_tool_call(agent, 'notify_human', message='Before')}")
    old_card_id = wait_for_item(lab, "update")["session"]
    lab.wait_for_card(id=old_card_id, state="idle")
    submit_prompt(pane, command)
    pane.wait_until_absent("notify_human")
    pane.wait_for_stable_screen()
    wait_until(lambda: agent != "codex" or has_idle_mcp_servers())
    submit_prompt(pane, f"Again {format_tool_call(agent, 'notify_human', message='After')}")
    wait_until(lambda: wait_for_item(lab, "update")["body"] == "After", describe_failure=lab.capture_screens)
    new_card_id = wait_for_item(lab, "update")["session"]
    assert new_card_id != old_card_id
    assert lab.wait_for_card(id=new_card_id, state="idle")["tokens"]


@pytest.mark.parametrize(
    ("agent", "arguments", "prompt"),
    [
        ("claude", ("--allowedTools", "Bash"), "Go [run {} notify Shelled]"),
        ("gemini", ("--yolo",), 'CALL run_shell_command {{"command": "{} notify Shelled"}}'),
        ("pi", (), 'CALL bash {{"command": "{} notify Shelled"}}'),
        ("codex", ("--sandbox", "danger-full-access"), "SH{{{} notify Shelled}}"),
    ],
)
def test_shell_command_posts_as_its_session_without_integration(lab, agent, arguments, prompt):
    submit_prompt(lab.start_agent(agent, *arguments), prompt.format(lab.home.command))
    assert wait_for_item(lab, "update")["session"] == lab.wait_for_card(provider=agent, state="idle")["id"]


def test_notify_in_codex_sandbox_suggests_mcp_tool(lab):
    submit_prompt(lab.start_codex(), f"SH{{{lab.home.command} notify Shelled}}")
    lab.assert_received_once("codex", "use the MCP tool notify_human")
    assert not list_items(lab.home, "--type", "update")


def test_claude_outside_tmux_receives_answer_through_socket(lab):
    submit_prompt(start_connected_agent(lab, "claude"), f"Go {format_tool_call('claude', 'ask_human', **QUESTION)}")
    question = wait_for_item(lab, "question")
    lab.wait_for_card(state="idle")
    receipt = lab.read_json_without_tmux("answer", question["id"], "--choice", "Dublin")
    assert receipt["receipt"] == "taken"
    lab.assert_received_once("claude", '("Which region?"): Dublin')


@pytest.mark.parametrize(
    ("agent", "prompt", "choice"),
    [("claude", "Go [ask]", "Postgres"), ("gemini", "Please ASK", "Postgres"), ("codex", "PLANASK", "Dollar")],
)
def test_away_converts_native_question_to_item(lab, agent, prompt, choice):
    pane = start_connected_agent(lab, agent)
    submit_prompt(pane, "First")
    lab.wait_for_card(state="idle", band="review")
    if agent == "codex":
        pane.press_keys("BTab")
        pane.wait_for_text("Plan mode")
    assert lab.home.run_json("away", "on")["uncovered"] == []
    submit_prompt(pane, prompt)
    question = wait_for_item(lab, "question")
    assert question["source"] == "away"
    lab.assert_received_once(agent, f"in their inbox as {question['id']}")
    lab.assert_received_once(agent, "The user is away. Do not wait")
    lab.wait_for_card(state="idle", band="needs_you")
    lab.home.run_text("away", "off")
    assert lab.home.run_json("answer", question["id"], "--choice", choice, "--wait", 25)["receipt"] == "taken"
    lab.assert_received_once(agent, f'"): {choice}')
    lab.send_message(lab.wait_for_card(state="idle"), "Go on")
    lab.assert_received_once(agent, "The user is back")


def test_away_notifies_pi_keeps_permissions_pending_and_lists_unconnected_agents(lab):
    submit_prompt(lab.start_gemini(), "First")
    lab.wait_for_card(provider="gemini", state="idle", band="review")
    pi, claude = start_connected_agent(lab, "pi"), start_connected_agent(lab, "claude")
    lab.wait_for_card(provider="pi", route="extension")
    [uncovered] = lab.home.run_json("away", "on")["uncovered"]
    assert "connect gemini" in uncovered["reason"]
    submit_prompt(claude, "Go [run touch one.txt]")
    lab.wait_for_card(ask_kind="permission")
    submit_prompt(pi, "Please READ")
    lab.assert_received_once("pi", "The user is away. Do not wait")
    assert not lab.has_project_file("one.txt")
