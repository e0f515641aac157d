"""The board behaves as if all sessions were loaded, although it loads old ones on demand."""

import re
import subprocess
import sys
import time

import pytest

from agent_inbox.tui.state import CARDS_PER_PAGE
from tests.support.transcripts import ClaudeTranscript

MONTH_SECONDS = 30 * 86_400
EXPENSIVE_USAGE = {"output_tokens": 1_000_000}
ARCHIVE_SCRIPT = """
from agent_inbox.cards.loader import CardRequest
from agent_inbox.service.snapshots import SnapshotBuilder
from agent_inbox.settings import load_settings
from agent_inbox.tui.state import CARDS_PER_PAGE

builder = SnapshotBuilder(load_settings(), [])
builder.card_request = CardRequest(limit=CARDS_PER_PAGE)
list(builder.index_transcripts())
actions = builder.create_actions()
for card in builder.build_snapshot().cards:
    actions.archive_card(card)
"""


def test_board_loads_past_a_page_of_archived_sessions(home, tmux):
    for index in range(201):
        ClaudeTranscript(home).add_turn(f"Task {index:03}", timestamp=time.time() - MONTH_SECONDS - index * 60)
    subprocess.run([sys.executable, "-c", ARCHIVE_SCRIPT], cwd=home.path, env=home.environment, check=True)
    tmux.start_board().wait_for_text("History 1 ", "Task 200")


@pytest.fixture
def paged_board(home, tmux):
    """A board that has loaded only its first page, which excludes the oldest and most expensive session."""
    timestamp = time.time() - MONTH_SECONDS
    for index in range(CARDS_PER_PAGE + 10):
        ClaudeTranscript(home).add_turn(f"Task {index:03}", timestamp=timestamp - index * 60)
    oldest_session = ClaudeTranscript(home, project="legacy")
    oldest_session.add_turn("Oldest task", "A needle in a reply", timestamp - MONTH_SECONDS)
    oldest_session.add_turn("Continue", "The final reply", timestamp - MONTH_SECONDS + 60, usage=EXPENSIVE_USAGE)
    home.run_text("search", "--enable")
    board = tmux.start_board()
    board.wait_for_text(f"History {CARDS_PER_PAGE + 11} ", "Task 000")
    return board


@pytest.mark.parametrize("grouping", ["session", "project", "model"])
def test_economy_row_opens_an_unloaded_session(paged_board, grouping):
    paged_board.press_keys("e")
    paged_board.wait_for_text("By session")
    paged_board.press_keys("[", *["b"] * ["session", "project", "model"].index(grouping))
    paged_board.wait_for_text("All time ·", f"By {grouping}")
    if grouping != "session":
        paged_board.press_keys("Enter")
    paged_board.wait_for_text("By session", "▌Oldest task")
    paged_board.press_keys("Enter")
    paged_board.wait_until_absent("By session")
    paged_board.wait_for_cursor("Oldest task")
    paged_board.wait_for_text("The final reply")


def test_economy_row_scrolls_the_board_to_a_loaded_session(paged_board):
    paged_board.press_keys("End")
    paged_board.wait_for_cursor("Oldest task")
    paged_board.press_keys("Home")
    paged_board.wait_for_cursor("Task 000")
    paged_board.press_keys("Enter")
    paged_board.wait_for_text("esc back")
    paged_board.press_keys("e", "[")
    paged_board.wait_for_text("▌Oldest task")
    paged_board.press_keys("Enter")
    paged_board.wait_until_absent("By session")
    paged_board.wait_for_cursor("Oldest task")


@pytest.mark.parametrize(
    ("query", "expected_texts"),
    [("oldest", ["The final reply"]), ("needle", ["A needle in a reply", "The conversation begins here"])],
    ids=["title", "message"],
)
def test_search_hit_opens_an_unloaded_session(paged_board, query, expected_texts):
    paged_board.type_text(f"/{query}\r")
    paged_board.wait_for_cursor("Oldest task")
    paged_board.press_keys("Enter")
    paged_board.wait_for_text(*expected_texts)


@pytest.fixture
def long_board(home, tmux):
    """A board of 900 old sessions. The odd ones are in the project `zulu`, and tasks 0 and 700 to 702 in `rare`."""
    for index in range(900):
        project = "rare" if index in (0, 700, 701, 702) else ("alpha", "zulu")[index % 2]
        transcript = ClaudeTranscript(home, project=project)
        transcript.add_turn(f"Task {index:03}", timestamp=time.time() - MONTH_SECONDS - index * 60)
    home.list_cards()
    board = tmux.start_board(size=(130, 60))
    board.wait_for_text("History 900 ", "Task 000")
    return board


@pytest.mark.parametrize(
    ("keys", "expected_title"),
    [
        ("Gx", "Task 899"),
        ("Gkx", "Task 898"),
        ("/alpha\rGx", "Task 898"),
        ("/task 555\rx", "Task 555"),
        ("j" * 450 + "x", "Task 450"),
    ],
    ids=["last", "up-from-last", "last-match", "only-match", "row-by-row"],
)
def test_type_ahead_applies_to_sessions_that_are_still_loading(home, long_board, keys, expected_title):
    long_board.type_text(keys)
    long_board.wait_for_text("Archived", timeout=60)
    assert [card["title"] for card in home.list_cards() if card["archived"]] == [expected_title]


def test_paging_skips_no_session_after_a_search(long_board):
    long_board.type_text("/zulu\r")
    long_board.wait_for_text("History 449 ")
    long_board.press_keys("Escape")
    long_board.wait_for_text("Task 002")
    long_board.press_keys("Home", *["NPage"] * 5)
    long_board.type_text("/")
    long_board.wait_until_absent("? help")
    screen = long_board.wait_for_stable_screen()
    numbers = [int(number) for number in re.findall(r"^│.· Task (\d+)", screen, re.MULTILINE)]
    assert numbers[0] > CARDS_PER_PAGE
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def test_cursor_moves_to_the_neighbor_of_a_search_result(long_board):
    long_board.type_text("/task 555\r")
    long_board.wait_for_cursor("Task 555")
    long_board.press_keys("j", "Escape")
    long_board.wait_until_absent("History 1 ")
    long_board.press_keys("j")
    long_board.wait_for_cursor("Task 556")


def test_workspace_tab_lists_unloaded_sessions(long_board):
    long_board.press_keys("[")
    long_board.wait_for_text("3 other sessions here", "Task 700", "Task 701", "Task 702")
