"""Claude Code can show a dialog before its transcript has the call."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.support.fake_terminal_agents import FakeClaude
from tests.support.home import COMMAND
from tests.support.waiting import wait_until

DISPLAYED_COMMAND = "rm -rf build"


@pytest.fixture
def claude(tmux, fake_agents):
    with closing(FakeClaude(tmux, fake_agents)) as agent:
        agent.start()
        yield agent


@pytest.mark.parametrize(
    "recorded_calls",
    [
        [("Read", {"file_path": "earlier.txt"})],
        [("Bash", {"command": "cat earlier.txt"})],
        [("Read", {"file_path": "earlier.txt"}), ("Read", {"file_path": "earlier.md"})],
    ],
)
def test_card_shows_dialog_instead_of_earlier_pending_call(home, claude, recorded_calls):
    claude._record_call(*recorded_calls[0])
    for call in recorded_calls[1:]:
        claude.transcript.add_call(*call, "toolu_second")
    claude.set_state(claude.build_permission_dialog(DISPLAYED_COMMAND))
    claude.refresh_screen()
    ask = home.get_only_card()["ask"]
    assert "earlier" not in ask["text"]
    assert (ask["kind"], ask["tool"], ask["choices"]) == ("permission", None, [])
    assert DISPLAYED_COMMAND in ask["text"]

    claude.transcript.add_call("Bash", {"command": DISPLAYED_COMMAND, "description": "Run the app"}, "toolu_displayed")
    ask = home.get_only_card()["ask"]
    assert (ask["tool"], ask["text"]) == ("Bash", DISPLAYED_COMMAND)
    assert "allow" in ask["choices"]


def test_waiting_hook_is_overruled_only_by_a_dialog_for_another_command(home, claude):
    claude.ask_permission("make all")
    tool_input = {"command": "make all", "description": "Run the app"}
    request = {"session_id": claude.transcript.session_id, "transcript_path": str(claude.transcript.path)}
    environment = home.environment | {"CLAUDE_PID": str(claude.pane.pid)}
    with subprocess.Popen([COMMAND, "hook", "claude-permission"], env=environment, stdin=subprocess.PIPE) as hook:
        try:
            with hook.stdin as stdin:
                stdin.write(json.dumps(request | {"tool_name": "Bash", "tool_input": tool_input}).encode())
            wait_until(lambda: home.run_json("show", claude.transcript.id)["session"]["route"] == "hook")
            claude.dialog.body = [" A layout that a later release introduces"]
            claude.refresh_screen()
            assert home.get_only_card()["ask"]["text"] == "make all"
            claude.dialog = claude.build_permission_dialog(DISPLAYED_COMMAND)
            claude.refresh_screen()
            ask = home.get_only_card()["ask"]
            assert (DISPLAYED_COMMAND in ask["text"], ask["choices"]) == (True, [])
        finally:
            hook.kill()
