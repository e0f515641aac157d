"""Bursts of keys, invalid bytes, terminal sizes and signals, on a board in tmux."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.delivery.test_answers import PERMISSION_RULE, QUESTIONS, PermissionRequest
from tests.support.home import COMMAND
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

LEFT, DOWN, HOME, DELETE, ESCAPE, BACKSPACE = "\x1b[D", "\x1b[B", "\x1b[H", "\x1b[3~", "\x1b", "\x7f"
LONG_COMMAND = "\n".join(f"echo step {number:02}" for number in range(36))
INPUT_GUARD_MESSAGE = "only just appeared"


def send_burst(pane, keys):
    """Write `keys` to the pane's terminal in a single write."""
    data = keys if isinstance(keys, bytes) else keys.encode()
    pane.server("load-buffer", "-b", "burst", pane.server.home.write_file("burst", data))
    pane.server("paste-buffer", "-d", "-r", "-b", "burst", "-t", pane.id)


def open_feed_question(home, tmux, **options):
    home.write_feed(".", {"summary": "Ship it?"})
    board = tmux.start_board(**options)
    board.wait_for_text("Ship it?")
    return board


def wait_for_feed_answer(home):
    [path] = wait_until(lambda: list(home.path.glob(".agent-inbox/responses/*.json")))
    return json.loads(path.read_text())["answer"]


def open_permission(home, tmux, fake_agents, command="make all", size=(120, 40), **variables):
    agent = PermissionRequest(
        home, fake_agents, tool_input={"command": command}, permission_suggestions=[PERMISSION_RULE]
    ).wait_until_ready()
    board = tmux.start_board(size=size, **variables)
    board.wait_for_text("y allow")
    board.wait_for_stable_screen()
    return agent, board


REPLY_BURSTS = {
    "backspace": (f"rdelete all{BACKSPACE * 3}tmp\r", "delete tmp"),
    "cursor keys": (f"rxac{LEFT}b{HOME}{DELETE}\r", "abc"),
    "word deletion": (f"rkeep this\x17that{ESCAPE}{BACKSPACE}it\r", "keep it"),
    "new lines": (f"rone\\\rtwo{ESCAPE}\rthree\r", "one\ntwo\nthree"),
    "paste": (f"rab{BACKSPACE}\x1b[200~ \x1b[31mx\ry\x1b[201~!\r", "a ␛[31mx\ny!"),
    "escape": (f"rwrong{ESCAPE}r\x15{'right ' * 8}\r", "right " * 8),
    "after the palette": (f":replx{BACKSPACE}y\rok!{BACKSPACE}\r", "ok"),
    "long": ("r" + f"ab{BACKSPACE}" * 150 + "\r", "a" * 150),
    "focus loss": ("rone\x1b[O two\r", "one two"),
    "invalid UTF-8": (b"rcaf\xe9 \xff\x7fau lait\r", "caf\ufffd au lait"),
    "invalid key code": ("ra\x1b[99999999ub\r", "ab"),
}


@pytest.mark.parametrize("name", REPLY_BURSTS)
def test_reply_box_applies_a_burst_in_order(home, tmux, name):
    keys, expected = REPLY_BURSTS[name]
    send_burst(open_feed_question(home, tmux), keys)
    assert wait_for_feed_answer(home).strip() == expected.strip()


def test_burst_crosses_search_prompts_and_chained_dialogs(home, tmux):
    board = tmux.start_board()
    sessions = {title: ClaudeTranscript(home).add_turn(title) for title in ("Alpha", "Beta", "Gamma")}
    board.wait_for_text("Review 3")
    send_burst(board, f"/alx{BACKSPACE}pha\rNFirsx{BACKSPACE}t\r/\x15beta\rz{DOWN * 5}\r4m{LEFT}5\r?")
    board.wait_for_text("Move down")
    cards = {card["id"]: card for card in home.list_cards()}
    actual = [(cards[session.id]["title"], cards[session.id]["snoozed"]) for session in sessions.values()]
    assert actual == [("First", False), ("Beta", True), ("Gamma", False)]


def test_question_form_applies_a_burst_but_sends_only_after_its_summary(home, tmux, fake_agents):
    agent = PermissionRequest(home, fake_agents, "AskUserQuestion", {"questions": QUESTIONS}).wait_until_ready()
    board = tmux.start_board(size=(45, 30))
    board.wait_for_text("1-9 choose")
    board.wait_for_stable_screen()
    send_burst(board, f"23Docx{BACKSPACE}s\r4{DOWN}\r\r")
    board.wait_for_text("Send answers", "Read this, then choose again")
    assert agent.get_card()["answer"] is None
    board.press_keys("Enter")
    assert agent.read_decision()["updatedInput"]["answers"] == {
        "Which checks?": "Types, Docs",
        "Which database?": "Postgres",
    }


@pytest.mark.parametrize("keys", ["a2", "ay", f"a{DOWN}\r", ":allow always\r2"])
def test_burst_does_not_confirm_a_rule(home, tmux, fake_agents, keys):
    agent, board = open_permission(home, tmux, fake_agents)
    send_burst(board, keys)
    board.wait_for_text("Always allow this?", "Read this, then choose again")
    assert agent.get_card()["answer"] is None
    board.press_keys("2")
    assert agent.read_decision()["updatedPermissions"] == [PERMISSION_RULE]


@pytest.mark.parametrize("keys", ["jy", "j:allow\r", f"r{ESCAPE}jy"])
def test_burst_does_not_allow_the_next_request(home, tmux, fake_agents, keys):
    PermissionRequest(home, fake_agents, title="First").wait_until_ready()
    second_agent = PermissionRequest(home, fake_agents, title="Second").wait_until_ready()
    board = tmux.start_board()
    board.wait_for_text("Needs you 2")
    board.wait_for_stable_screen()
    send_burst(board, keys)
    board.wait_for_text(INPUT_GUARD_MESSAGE)
    assert second_agent.get_card()["answer"] is None
    board.wait_for_stable_screen()
    send_burst(board, ":allow\r")
    assert second_agent.read_decision() == {"behavior": "allow"}


def test_key_right_after_scrolling_does_not_allow(home, tmux, fake_agents):
    agent, board = open_permission(home, tmux, fake_agents, LONG_COMMAND, (120, 30))
    board.press_keys("Enter")
    board.wait_for_stable_screen()
    # The NUL padding gives the board time to draw the scrolled lines.
    send_burst(board, "J" + "\x00" * 300 + "y")
    board.wait_for_text("echo step 35", INPUT_GUARD_MESSAGE)
    assert agent.get_card()["answer"] is None
    board.press_keys_when_stable("y")
    assert agent.read_decision() == {"behavior": "allow"}


def test_text_for_a_card_without_a_transport_becomes_a_draft(home, tmux, fake_agents):
    fake_agents.start_claude(
        ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"}), "waiting", "permission prompt"
    )
    board = tmux.start_board()
    board.wait_for_text("Needs you 1")
    send_burst(board, "rxq")
    board.wait_for_text("Draft only")
    wait_until(lambda: home.get_only_card()["draft"] == "xq")
    assert home.get_only_card()["band"] == "needs_you"


def test_text_for_a_reply_box_that_does_not_open_is_not_run_as_keys(tmux):
    board = tmux.start_board()
    board.wait_for_text("No sessions yet")
    send_burst(board, "rq")
    board.wait_for_text("Not available here")
    board.press_keys("?")
    board.wait_for_text("Move down")


def test_burst_that_opens_the_absence_summary_has_no_other_effect(home, tmux):
    board = open_feed_question(home, tmux)
    board.wait_for_stable_screen()
    os.utime(home.data_directory / "seen", (time.time() - 3600,) * 2)
    send_burst(board, "rq")
    board.wait_for_text("While you were away")
    board.press_keys("Escape")
    board.wait_for_text("Needs you 1")


@pytest.mark.parametrize("initial_rows", [20, 60], ids=["at start", "after a resize"])
def test_input_guard_ignores_exported_size(home, tmux, fake_agents, initial_rows):
    board = tmux.start_board(size=(120, initial_rows), LINES=60, COLUMNS=120)
    tmux("resize-window", "-t", board.id, "-y", 20)
    agent = PermissionRequest(home, fake_agents, tool_input={"command": LONG_COMMAND}).wait_until_ready()
    board.wait_for_text("y allow")
    board.press_keys_when_stable("y")
    board.wait_for_text("Read the whole request")
    assert agent.get_card()["answer"] is None


def start_board_in_shell(home, tmux, **variables):
    """Return the pane and the board's process. The shell reports the exit status and any change of `stty`."""
    home.write_feed(".", {"summary": "Ship it?"})
    script = f'before=$(stty -g); {COMMAND}; echo status $?; [ "$before" = "$(stty -g)" ] && echo restored; read _'
    pane = tmux.start_pane("sh", "-c", script, **variables)
    pane.wait_for_text("Ship it?")
    [process] = psutil.Process(pane.pid).children()
    return pane, process


def get_terminal_modes(pane):
    return [pane.get_variable(name) for name in ("alternate_on", "mouse_any_flag", "cursor_flag", "wrap_flag")]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_signal_restores_the_terminal_and_keeps_the_draft(home, tmux, signal_number):
    pane, process = start_board_in_shell(home, tmux)
    assert get_terminal_modes(pane) == ["1", "1", "0", "0"]
    send_burst(pane, "rhalf written")
    pane.wait_for_text("half written")
    process.send_signal(signal_number)
    pane.wait_for_text(f"status {128 + signal_number}", "restored")
    assert get_terminal_modes(pane) == ["0", "0", "1", "1"]
    assert home.get_only_card()["draft"] == "half written"


def test_sigterm_also_terminates_the_editor(home, tmux):
    editor = home.write_file("editor", '#!/bin/sh\necho edited > "$1"\necho editing\nsleep 600\n')
    editor.chmod(0o755)
    pane, process = start_board_in_shell(home, tmux, EDITOR=editor)
    send_burst(pane, "r\t")
    pane.wait_for_text("editing")
    wait_until(lambda: "sleep" in [child.name() for child in process.children(recursive=True)])
    process.terminate()
    pane.wait_for_text("status 143", "restored")
    assert get_terminal_modes(pane) == ["0", "0", "1", "1"]
    assert home.get_only_card()["draft"] == "edited"
