"""Old sessions get a card only on request, and every count, id and search still covers them."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.support.stored_data import list_files_containing
from tests.support.transcripts import ClaudeTranscript, CodexTranscript
from tests.support.waiting import wait_until

DAY_SECONDS = 86_400
OLD_COUNT = 450
COUNT_CARDS_SCRIPT = """
import sys
from agent_inbox.__main__ import main
from agent_inbox.cards import cache

card_ids, build_session_card = set(), cache.build_session_card

def record_card(session, *arguments):
    card_ids.add(session.id)
    return build_session_card(session, *arguments)

cache.build_session_card = record_card
try:
    main()
finally:
    print(len(card_ids), file=sys.stderr)
"""


@pytest.fixture
def old_sessions(home):
    """The sessions "Task 000" (newest) to "Task 449", a month old, and one of today. The last ten are in `legacy`."""
    now = time.time()
    ClaudeTranscript(home).add_turn("Current task", timestamp=now - 60)
    return [
        ClaudeTranscript(home, project="legacy" if index >= OLD_COUNT - 10 else "shop").add_turn(
            f"Task {index:03}", timestamp=now - 30 * DAY_SECONDS - index * 60
        )
        for index in range(OLD_COUNT)
    ]


def count_built_cards(home, *arguments):
    command = [sys.executable, "-c", COUNT_CARDS_SCRIPT, *arguments]
    result = subprocess.run(command, cwd=home.path, env=home.environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return int(result.stderr.split()[-1])


def test_commands_build_only_the_cards_that_they_need(home, old_sessions):
    assert count_built_cards(home, "list") == 1
    assert count_built_cards(home, "inbox", "list") == 1
    assert count_built_cards(home, "show", old_sessions[300].id) == 2
    assert count_built_cards(home, "search", "task", "449") == 2
    assert count_built_cards(home, "usage", "--project", "legacy") == 11
    assert count_built_cards(home, "list", "--all") == OLD_COUNT + 1


def test_commands_cover_sessions_without_a_card(home, old_sessions):
    oldest = old_sessions[-1]
    assert f"--all adds {OLD_COUNT} older" in home.run_text("list")
    assert "--all adds 10 older" in home.run_text("list", "-w", oldest.cwd)
    assert f"--all adds {OLD_COUNT} older" in home.run_text("list", "--state", "ended")
    assert "No session matches" in home.run_text("list", "--provider", "codex")
    assert f"matches {OLD_COUNT + 1} ids" in home.run_expecting_error("show", "claude:")
    session = home.run_json("show", oldest.session_id[-12:].upper())["session"]
    assert session["title"] == "Task 449" and session["tokens"]["output"] > 0
    assert session["working_tree"]["other_sessions"] == [transcript.id for transcript in old_sessions[-10:-1]]
    assert [card["id"] for card in home.run_json("search", "449")["sessions"]] == [oldest.id]
    assert home.get_totals("--project", "legacy")["output"] == 10 * session["tokens"]["output"]


def test_resumed_old_session_returns(home, old_sessions):
    home.run_text("list")
    old_sessions[-1].add_turn("Go on")
    assert {card["title"] for card in home.run_json("list")["sessions"]} == {"Current task", "Task 449"}


def test_board_pages_through_the_recent_band(home, tmux, old_sessions):
    board = tmux.start_board(size=(120, 60))
    board.wait_for_text(f"History {OLD_COUNT + 1}", "Task 000")
    for index in (150, 300):
        while not board.has_text(f"Task {index}"):
            previous_lines = board.get_selected_lines()
            board.press_keys("NPage")
            wait_until(lambda lines=previous_lines: board.get_selected_lines() != lines, 20, board.capture_screen)
            assert not board.has_text("Task 449"), "a page was skipped"
    board.press_keys("Home")
    board.wait_for_text(f"History {OLD_COUNT + 1}")


def test_board_reaches_the_oldest_session_by_key_search_and_filter(home, tmux, old_sessions):
    board = tmux.start_board()
    board.wait_for_text("Task 000")
    board.press_keys("End")
    board.wait_for_cursor("Task 449")
    board = tmux.start_board()
    board.wait_for_text("Task 000")
    board.type_text("/task 448\r")
    board.wait_for_text("History 1 ", "Task 448")
    board = tmux.start_board()
    board.wait_for_text("Task 000")
    board.press_keys("f", "Down", "Enter")
    board.wait_for_text("legacy (10)", f"shop ({OLD_COUNT - 9})")


def test_later_metadata_and_forget_update_the_session_cache(home):
    thread = CodexTranscript(home, timestamp=time.time() - 30 * DAY_SECONDS)
    thread.add_prompt("Private words", time.time() - 30 * DAY_SECONDS)
    assert home.get_only_card()["title"] == "Private words"
    home.write_file(".codex/session_index.jsonl", f'{{"id": "{thread.session_id}", "thread_name": "Private name"}}\n')
    assert home.get_only_card()["title"] == "Private name"
    home.run_text("forget", thread.id)
    assert list_files_containing(home, "Private") == []


def test_emptied_session_cache_is_rebuilt(home, old_sessions):
    expected_cards = home.list_cards()
    with closing(sqlite3.connect(home.data_directory / "history.db", autocommit=True)) as db:
        db.executescript("DELETE FROM cache_sessions; DELETE FROM cache_session_files")
    assert home.list_cards() == expected_cards
