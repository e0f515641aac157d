"""Answering from the board and the command line, with the real permission hook and a fake Claude Code process."""

import json
import re
import subprocess
import time

import pytest

from tests.support.home import COMMAND
from tests.support.inbox import execute_sql
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

QUESTIONS = [
    {"question": "Which checks?", "multiSelect": True, "options": [{"label": "Lint"}, {"label": "Types"}]},
    {"question": "Which database?", "options": [{"label": "SQLite"}, {"label": "Postgres"}]},
]
PERMISSION_RULE = {
    "type": "addRules",
    "rules": [{"toolName": "Bash", "ruleContent": "make *"}],
    "destination": "localSettings",
}
SET_MODE_SUGGESTION = {"type": "setMode", "mode": "acceptEdits", "destination": "session"}


class PermissionRequest:
    def __init__(self, home, fake_agents, tool="Bash", tool_input=None, title="Build it", **payload):
        self.home, tool_input = home, tool_input or {"command": "make all"}
        self.session = ClaudeTranscript(home)
        self.registry = fake_agents.start_claude(self.session)
        self.session.add_prompt(title).add_call(tool, tool_input)
        self.registry.set_status("waiting", "input needed" if tool == "AskUserQuestion" else "permission prompt")
        request = {"session_id": self.session.session_id, "transcript_path": str(self.session.path)}
        self.hook = subprocess.Popen(
            [COMMAND, "hook", "claude-permission"],
            env=home.environment | {"CLAUDE_PID": str(self.registry.pid)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        with self.hook.stdin as stdin:
            stdin.write(json.dumps(request | {"tool_name": tool, "tool_input": tool_input} | payload).encode())

    def get_card(self):
        return self.home.run_json("show", self.session.id)["session"]

    def wait_until_ready(self):
        wait_until(lambda: self.get_card()["route"] == "hook")
        return self

    def send_answer(self, *arguments):
        return self.home.run_command(
            "answer", self.session.id, "--ask", self.get_card()["ask"]["id"], "--wait", 0, *arguments
        )

    def read_decision(self):
        assert self.hook.wait(30) == 0
        with self.hook.stdout as stdout:
            return json.loads(stdout.read() or "{}").get("hookSpecificOutput", {}).get("decision")


@pytest.fixture
def start_permission_request(home, fake_agents):
    return lambda *arguments, **options: PermissionRequest(home, fake_agents, *arguments, **options)


def test_receipt_changes_from_sent_to_taken_only_after_confirmation(start_permission_request):
    agent = start_permission_request().wait_until_ready()
    assert agent.send_answer("--choice", "Allow").stdout.startswith("Sent")
    assert agent.read_decision() == {"behavior": "allow"}
    assert "has been answered" in agent.send_answer("--choice", "deny").stderr
    wait_until(lambda: agent.get_card()["answer"]["receipt"] == "uncertain")
    agent.session.add_record("call-started", toolUseId="toolu_1")
    assert agent.get_card()["answer"]["receipt"] == "taken"


def test_late_denial_fails_and_reports_the_terminal_approval(start_permission_request):
    agent = start_permission_request().wait_until_ready()
    agent.send_answer("--text", "Not now")
    assert agent.read_decision()["message"].endswith("\nNot now")
    agent.session.add_result().add_reply()
    agent.registry.set_status("idle")
    card = agent.get_card()
    assert (card["band"], card["answer"]["receipt"], card["answer"]["text"]) == ("needs_you", "failed", "Deny: Not now")
    assert "was allowed in its terminal" in card["answer"]["detail"]


def test_previous_answer_is_not_shown_for_a_new_ask(home, start_permission_request):
    agent = start_permission_request().wait_until_ready()
    agent.send_answer("--choice", "allow")
    agent.read_decision()
    agent.session.add_result()
    agent.registry.set_status("busy")
    assert re.search("Allowed · delivered.*\nRun: make all\nAllow", home.run_text("show", agent.session.id))
    agent.session.add_call("Bash", {"command": "make clean"}, "toolu_2")
    agent.registry.set_status("waiting", "permission prompt")
    assert "Allowed ·" not in home.run_text("show", agent.session.id)


def test_permission_answer_requires_ask_id_and_valid_options(home, start_permission_request):
    agent = start_permission_request().wait_until_ready()
    assert "needs --ask" in home.run_expecting_error("answer", agent.session.id, "--choice", "allow", exit_code=2)
    assert "only `deny` takes a reason" in agent.send_answer("--choice", "allow", "--text", "Fine").stderr
    assert "--read-only" in home.run_expecting_error("--read-only", "send", agent.session.id, "Hello")
    assert agent.hook.poll() is None


@pytest.mark.parametrize("exit_cause", ["answered in the terminal", "agent killed", "sub-agent"])
def test_permission_hook_exits_without_output(start_permission_request, fake_agents, exit_cause):
    agent = (
        start_permission_request(agent_id="a1")
        if exit_cause == "sub-agent"
        else start_permission_request().wait_until_ready()
    )
    if exit_cause == "agent killed":
        fake_agents.kill_process(agent.registry.pid)
    elif exit_cause != "sub-agent":
        agent.session.add_record("call-started", toolUseId="toolu_1")
    assert agent.read_decision() is None


@pytest.mark.parametrize(
    "command",
    ["claude-permission", "claude-start", "claude-status data root", "gemini-start", "question claude", "tell claude"],
)
def test_hook_prints_nothing_on_invalid_input(home, command):
    # An unknown hook also prints nothing. The parse error shows that this one exists and reads its input.
    debug_result = home.run_command("hook", *command.split(), stdin_text="not JSON", AGENT_INBOX_DEBUG="1")
    assert "JSONDecodeError" in debug_result.stderr, debug_result.stderr
    for stdin in ("", "not JSON", "[]", '{"session_id": 1}'):
        result = home.run_command("hook", *command.split(), stdin_text=stdin)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", ""), stdin


def test_unknown_hook_exits_without_output(home):
    result = home.run_command("hook", "unheard-of", stdin_text="{}")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_card_without_a_transport_explains_how_to_enable_one(home, fake_agents):
    session = ClaudeTranscript(home).add_turn()
    fake_agents.start_claude(session)
    assert "Start it in tmux" in home.get_only_card()["no_route"]
    result = home.run_command("send", session.id, "Hello", "--json")
    assert (result.returncode, json.loads(result.stdout)["receipt"]) == (1, "failed")
    assert home.get_only_card()["answer"]["text"] == "Hello"


def test_held_reply_fails_after_a_new_user_prompt(home):
    session = ClaudeTranscript(home).add_turn()
    receipt = home.run_json("send", session.id, "-", stdin_text="Hello\nagain")
    assert receipt["receipt"] == "held"
    assert f"claude --resume {session.session_id}" in receipt["detail"]
    session.add_prompt("A task is done", origin={"kind": "task-notification"}).add_reply()
    assert home.get_only_card()["answer"]["receipt"] == "held"
    session.add_turn("Something else")
    card = home.get_only_card()
    assert (card["band"], card["answer"]["receipt"], card["answer"]["text"]) == ("needs_you", "failed", "Hello\nagain")


def test_repeated_key_answers_one_ask_and_advances_the_cursor(tmux, start_permission_request):
    first_agent = start_permission_request(title="First").wait_until_ready()
    second_agent = start_permission_request(title="Second").wait_until_ready()
    board = tmux.start_board(size=(45, 30))
    board.wait_for_cursor("First")
    board.press_keys_when_stable("y", "y")
    assert first_agent.read_decision() == {"behavior": "allow"}
    board.wait_for_cursor("Second")
    assert second_agent.get_card()["answer"] is None
    board.press_keys_when_stable("n")
    assert second_agent.read_decision()["behavior"] == "deny"


def test_input_after_the_reply_key_is_treated_as_text(tmux, start_permission_request):
    agent = start_permission_request().wait_until_ready()
    board = tmux.start_board()
    board.wait_for_text("r deny with reason")
    board.press_keys_when_stable("r", *"yes,but,quietly", "Enter", "Enter", "y")
    decision = agent.read_decision()
    assert (decision["behavior"], decision["message"].splitlines()[-1]) == ("deny", "yes,but,quietly")
    board.wait_for_text("· sent")
    assert (len(agent.get_card()["answers"]), agent.get_card()["draft"]) == (1, None)


@pytest.mark.parametrize("initial_keys", [[], ["Enter", "G"]], ids=["from the board", "after a jump to its end"])
def test_long_command_is_fully_displayed_before_approval(tmux, start_permission_request, initial_keys):
    lines = [f"echo step {number:02}" for number in range(30)]
    agent = start_permission_request(tool_input={"command": "\n".join(lines)}).wait_until_ready()
    board, undisplayed_lines = tmux.start_board(size=(40, 15)), set(lines)
    board.wait_for_cursor("Build it")
    for key in (*initial_keys, *"y" * 8):
        screen = board.wait_for_stable_screen()
        undisplayed_lines = {line for line in undisplayed_lines if line not in screen}
        if agent.get_card()["answer"]:
            break
        undisplayed_at_last_key = undisplayed_lines
        board.press_keys(key)
    assert (undisplayed_at_last_key, agent.read_decision()) == (set(), {"behavior": "allow"})


def test_allow_always_requires_confirmation_and_does_not_change_the_mode(tmux, start_permission_request):
    agent = start_permission_request(permission_suggestions=[SET_MODE_SUGGESTION, PERMISSION_RULE]).wait_until_ready()
    board = tmux.start_board()
    board.wait_for_text("a always")
    board.press_keys_when_stable("a")
    board.wait_for_text("Always allow this?", "Bash(make *) in localSettings")
    board.press_keys("y")
    assert agent.read_decision() == {"behavior": "allow", "updatedPermissions": [PERMISSION_RULE]}


@pytest.mark.parametrize(("size", "key_count"), [((120, 40), 1), ((45, 40), 1), ((40, 15), 2)], ids=str)
def test_plan_takes_one_key_only_if_it_is_visible(tmux, start_permission_request, size, key_count):
    agent = start_permission_request("ExitPlanMode", {"plan": "# Rename it\n\n1. Move it"}).wait_until_ready()
    board = tmux.start_board(size=size)
    board.wait_for_text("y approve")
    if key_count == 2:
        board.press_keys_when_stable("y")
        board.wait_for_text("Read the whole request")
    board.wait_for_text("Move it")
    board.press_keys_when_stable("y")
    assert agent.read_decision()["updatedPermissions"] == [SET_MODE_SUGGESTION | {"mode": "default"}]


def test_question_form_submits_multiple_answers(tmux, start_permission_request):
    agent = start_permission_request("AskUserQuestion", {"questions": QUESTIONS}).wait_until_ready()
    board = tmux.start_board(size=(45, 30))
    board.wait_for_text("1-9 choose")
    board.press_keys_when_stable("2")
    board.wait_for_text("[x] Types")
    board.press_keys("3")
    board.wait_for_text("enter send")
    board.type_text("Docs\r")
    board.wait_for_text("[x] Docs")
    board.press_keys("4", "2")
    board.wait_for_text("Send answers")
    board.press_keys("Enter")
    assert agent.read_decision()["updatedInput"]["answers"] == {
        "Which checks?": "Types, Docs",
        "Which database?": "Postgres",
    }


def test_draft_persists_after_a_closed_ask_and_a_restart(tmux, start_permission_request):
    agent = start_permission_request().wait_until_ready()
    board = tmux.start_board()
    board.wait_for_text("r deny with reason")
    board.press_keys("r")
    board.wait_for_text("Deny with reason")
    board.type_text("One\\\rTwo")
    agent.session.add_result().add_reply()
    agent.registry.set_status("idle")
    board.wait_for_text("1 review")
    board.press_keys("Enter")
    board.wait_for_text("no longer open", "Your draft")
    board.close()
    assert agent.get_card()["draft"] == "One\nTwo"
    tmux.start_board().wait_for_text("Your draft", "│ One", "│ Two")


def test_reply_can_be_written_in_an_external_editor(home, tmux):
    home.write_feed(".", {})
    editor = home.write_file("editor", '#!/bin/sh\nprintf "%s\\nfrom the editor\\n" "$(cat "$1")" > "$1"')
    editor.chmod(0o700)
    board = tmux.start_board(EDITOR=editor)
    board.wait_for_cursor("Deploy")
    board.press_keys("r")
    board.wait_for_text("tab $EDITOR")
    board.type_text("Typed\t")
    board.wait_for_text("from the editor")
    board.press_keys("Escape")
    board.wait_for_text("Your draft")
    board.close()
    board = tmux.start_board()
    board.wait_for_text("Your draft")
    board.press_keys("r")
    board.wait_for_text("tab $EDITOR")
    board.press_keys("Enter")
    [path] = wait_until(lambda: list(home.path.glob(".agent-inbox/responses/*.json")))
    assert json.loads(path.read_text())["answer"] == "Typed\nfrom the editor"
    assert home.get_only_card()["draft"] is None


def test_continue_key_holds_replies_until_the_usage_limit_resets(home, tmux, fake_agents):
    for _ in range(2):
        session = ClaudeTranscript(home)
        fake_agents.start_claude_in_pane(tmux, session)
        session.add_prompt().add_api_error(f"Usage limit reached|{int(time.time()) // 60 * 60 + 3600}")
    board = tmux.start_board()
    board.wait_for_text("2 claude sessions rate limited", "y continue")
    board.press_keys_when_stable("y")
    board.wait_for_text("Paused 2")
    assert ["after the rate limit resets" in card["answer"]["detail"] for card in home.list_cards()] == [True, True]


def test_unrecognized_screen_receives_no_key(home, tmux, fake_agents):
    session = ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"})
    pane, registry = fake_agents.start_claude_in_pane(tmux, session)
    registry.set_status("waiting", "permission prompt")
    result = home.run_command("answer", session.id, "--ask", "toolu_1", "--choice", "allow")
    assert (result.returncode, "Go to the pane" in result.stdout, pane.capture_screen()) == (1, True, "")


def test_read_only_board_offers_and_sends_no_answer(tmux, start_permission_request):
    agent = start_permission_request().wait_until_ready()
    board = tmux.start_board("--read-only")
    board.wait_for_text("Run: make all")
    assert not board.has_text("y allow")
    board.press_keys_when_stable("y")
    board.wait_for_text("This board is read-only")
    assert agent.get_card()["answer"] is None


def test_status_counts_a_failed_reply_to_an_exited_session(home):
    session = ClaudeTranscript(home).add_turn()
    home.run_text("send", session.id, "Add tests")
    assert home.run_json("status")["waiting"] == 0
    execute_sql(home, "UPDATE answers SET status = 'failed'")
    assert (home.run_json("status")["waiting"], home.run_text("status", "--format", "{waiting}")) == (1, "1\n")
