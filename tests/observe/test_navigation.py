"""Jumping to an agent's pane, and returning to the board."""

from contextlib import closing

import pytest

from tests.support.fake_agents import ClaudeRegistryEntry
from tests.support.home import COMMAND
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

AGENT_SCREEN = "The agent's own screen"


@pytest.fixture
def start_agent_pane(home, fake_agents):
    def start_pane(server):
        pane = server.start_pane(
            "sh", "-c", f'echo "{AGENT_SCREEN}"; exec "$@"', "-", *fake_agents.build_command("claude")
        )
        pane.wait_for_text(AGENT_SCREEN)
        ClaudeRegistryEntry(home, pane.pid, ClaudeTranscript(home).add_prompt("Migrate billing")).set_status("busy")
        return pane

    return start_pane


def test_jump_key_switches_only_the_active_client_and_a_binding_returns(tmux, client_tmux, start_agent_pane):
    start_agent_pane(tmux)
    board = tmux.start_board()
    tmux("bind", "i", "run-shell", "-C", "switch-client -t '#{@agent_inbox_pane}'")
    active_client, idle_client = client_tmux.attach_client(board), client_tmux.attach_client(board)
    active_client.wait_for_text("go to pane")
    active_client.press_keys("o")
    active_client.wait_for_text(AGENT_SCREEN)
    assert idle_client.has_text("Migrate billing")
    active_client.press_keys("C-b", "i")
    active_client.wait_for_text("Migrate billing")


def test_jump_attaches_to_a_pane_on_another_server(home, tmux, client_tmux, start_agent_pane):
    with closing(TmuxServer(home)) as other_server:
        start_agent_pane(other_server)
        client = client_tmux.attach_client(tmux.start_board())
        client.wait_for_text("go to pane")
        client.press_keys("o")
        client.wait_for_text(AGENT_SCREEN)
        client.press_keys("C-b", "d")
        client.wait_for_text("Migrate billing")


def test_jump_command_switches_to_the_pane(home, tmux, client_tmux, start_agent_pane):
    pane = start_agent_pane(tmux)
    assert home.get_only_card()["pane"]["id"] == pane.id
    client = client_tmux.attach_client(tmux.start_pane("sh"))
    client.type_text(f"{COMMAND} jump claude\r")
    client.wait_for_text(AGENT_SCREEN)


def test_popup_closes_after_a_jump(tmux, client_tmux, start_agent_pane):
    start_agent_pane(tmux)
    tmux("bind", "a", "display-popup", "-E", "-w", "90%", f"{COMMAND} --popup")
    client = client_tmux.attach_client(tmux.start_pane("sh"))
    client.press_keys("C-b", "a")
    client.wait_for_text("go to pane")
    client.press_keys("o")
    wait_until(
        lambda: client.has_text(AGENT_SCREEN) and not client.has_text("Migrate billing"),
        describe_failure=client.capture_screen,
    )


def test_pane_preview_shows_new_output(tmux, start_agent_pane):
    pane = start_agent_pane(tmux)
    board = tmux.start_board(size=(45, 30))
    board.wait_for_text("go to pane")
    board.press_keys("p")
    board.wait_for_text(AGENT_SCREEN)
    pane.type_text("more output")
    board.wait_for_text("more output")


def test_session_outside_tmux_has_no_pane(home, fake_agents):
    fake_agents.start_claude(ClaudeTranscript(home).add_prompt(), "busy")
    assert "no tmux pane was found" in home.run_expecting_error("jump", "claude")
