"""The event loop does no blocking work, and writes keep their order. The board runs in tmux."""

import signal
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.service.test_system_failures import FAILURE_INJECTION_SCRIPT, SECRET
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until
from tests.tui.test_terminal_input import open_feed_question, send_burst, start_board_in_shell, wait_for_feed_answer

# The kitty encoding, because ESC before another key would be read as Alt.
ESCAPE = "\x1b[27u"
# Keys, and the text that shows that they have been handled.
ACTION_STEPS = [
    ("NRenamed\r", "Renamed to"),
    ("c", "Copied"),
    ("C", "claude --resume"),
    (f"rdraft{ESCAPE}", "Your draft"),
    ("z1", "Snoozed"),
    ("\r]", "own edits"),
    ("v", "working tree's git diff"),
    ("]]", "The conversation begins here"),
    ("/absent\r", "No earlier step"),
    (f"{ESCAPE}F", "Turn full-text search on?"),
    ("2", "Indexing prompts"),
    ("/cart\r", "Filter: “cart”"),
    (f"{ESCAPE}f42", "Filter: needs action"),
    (f"{ESCAPE}M", "Marked"),
    ("X", "Dismissed"),
    ("b", "Grouped by project"),
    ("R", "Refreshing"),
    ("e", "By session"),
    ("s", "~/.claude"),
    ("w", "Away mode is on"),
]


@contextmanager
def lock_inbox(home):
    with closing(sqlite3.connect(home.data_directory / "inbox.db", timeout=30, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def open_review_board(home, tmux, titles):
    """Return a board with one unread card for each of `titles`, from top to bottom."""
    board = tmux.start_board()
    for title in reversed(titles):
        ClaudeTranscript(home).add_turn(title)
    board.wait_for_text(f"Review {len(titles)}")
    board.wait_for_cursor(titles[0])
    return board


def test_event_loop_runs_no_sql_or_subprocess_and_opens_no_data_file(home, tmux):
    log_path = home.path / "calls.log"
    board = tmux.start_pane(sys.executable, Path(__file__).with_name("audited_board.py"), log_path)
    board.wait_for_text("No sessions yet")
    ClaudeTranscript(home).add_turn()
    board.wait_for_text("Review 1")
    for keys, expected_text in ACTION_STEPS:
        send_burst(board, keys)
        board.wait_for_text(expected_text)
    board.press_keys("q")
    wait_until(lambda: not board.is_open)
    calls = {tuple(line.split(" ", 1)) for line in log_path.read_text().splitlines()}
    assert {kind for kind, _ in calls} == {"sql", "mark", "subprocess", "open"}
    assert [kind for kind, thread in calls if thread == "loop"] == []
    assert {thread for kind, thread in calls if kind == "mark"} == {"actions_0"}


def test_cursor_moves_while_a_mark_waits_for_the_write_lock(home, tmux):
    board = open_review_board(home, tmux, ["Alpha", "Beta", "Gamma"])
    with lock_inbox(home):
        send_burst(board, "mj")
        board.wait_for_cursor("Gamma")
        assert board.has_text("Review 3")
    board.wait_for_text("Review 2", "Marked read")
    assert "Gamma" in board.get_selected_lines()


def test_typed_ahead_marks_act_on_consecutive_cards_and_finish_before_exit(home, tmux):
    board = open_review_board(home, tmux, ["Alpha", "Beta", "Gamma"])
    with lock_inbox(home):
        send_burst(board, "mmq")
        wait_until(lambda: board.get_variable("alternate_on") == "0")
    wait_until(lambda: not board.is_open)
    assert [card["title"] for card in home.list_cards() if card["band"] == "review"] == ["Gamma"]


@pytest.mark.parametrize("exit_cause", ["quit", "signal"])
def test_draft_that_waits_for_the_write_lock_is_saved_at_exit(home, tmux, exit_cause):
    pane, process = start_board_in_shell(home, tmux)
    with lock_inbox(home):
        send_burst(pane, f"rfirst{ESCAPE}")
        # The second read is queued behind the blocked write, so it times out and uses the unsaved text.
        send_burst(pane, "r second")
        pane.wait_for_text("first second")
        if exit_cause == "quit":
            send_burst(pane, f"{ESCAPE}q")
        else:
            process.send_signal(signal.SIGTERM)
        wait_until(lambda: pane.get_variable("alternate_on") == "0")
    pane.wait_for_text("status", "restored")
    assert home.get_only_card()["draft"] == "first second"


def test_send_waits_for_the_draft_write_and_finishes_before_exit(home, tmux):
    board = open_feed_question(home, tmux)
    with lock_inbox(home):
        send_burst(board, "rYes\rq")
        wait_until(lambda: board.get_variable("alternate_on") == "0")
    assert wait_for_feed_answer(home) == "Yes"
    wait_until(lambda: not board.is_open)
    assert not home.get_only_card()["draft"]


def test_failed_write_is_shown_and_logged_without_its_message(home, tmux):
    board = tmux.start_pane(sys.executable, "-c", FAILURE_INJECTION_SCRIPT, "service.actions:LocalActions.set_away")
    board.wait_for_text("help")
    board.press_keys("w")
    board.wait_for_text("It failed with ValueError")
    log_text = (home.data_directory / "agent-inbox.log").read_text()
    assert "tui.background_call: ValueError" in log_text
    assert SECRET not in log_text
