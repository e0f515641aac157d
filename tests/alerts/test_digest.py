"""The page that opens when the user returns."""

import os
import time

import pytest

from tests.alerts.test_alerts import start_waiting_session
from tests.support.home import COMMAND
from tests.support.inbox import execute_sql
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

HEADER = "Away 1h"


def record_absence(home):
    """Record that the user last typed an hour ago, and return that time."""
    home.list_cards()
    last_active_at = time.time() - 3600
    os.utime(home.write_file(".local/share/agent-inbox/seen", ""), (last_active_at, last_active_at))
    return last_active_at


def post_old_questions(home, *texts):
    item_ids = [home.run_json("ask", text)["id"] for text in texts]
    execute_sql(home, "UPDATE items SET created = created - 7200, updated = updated - 7200")
    return item_ids


def wait_for_selected_row(board, text):
    def is_selected():
        return any("▌" in line and text in line for line in board.capture_screen().splitlines())

    wait_until(is_selected, describe_failure=board.capture_screen)


@pytest.mark.parametrize("width", [120, 45])
def test_digest_opens_once(home, tmux, fake_agents, width):
    last_active_at = record_absence(home)
    ClaudeTranscript(home).add_turn(
        "Before", timestamp=last_active_at - 60, usage={"input_tokens": 0, "output_tokens": 1_000_000}
    )
    ClaudeTranscript(home).add_turn("Meanwhile", "All done")
    start_waiting_session(home, fake_agents)
    home.run_command("run", "--", "false")
    board = tmux.start_pane(COMMAND, size=(width, 40))
    cost = sum(card["cost_usd"] or 0 for card in home.list_cards() if card["title"] != "Before")
    board.wait_for_text(HEADER, "Needs you 1", "Failed 1", "Finished 1", f"cost ${cost:.2f}")
    assert not board.has_text("Before")
    board.press_keys("Escape")
    board.wait_until_absent(HEADER)
    second_board = tmux.start_board()
    second_board.wait_for_text("Build it")
    assert HEADER not in second_board.wait_for_stable_screen()


def test_every_request_is_listed_and_opens_as_the_selected_item(home, tmux, fake_agents):
    record_absence(home)
    post_old_questions(home, "First question?", "Second question?")
    start_waiting_session(home, fake_agents)
    board = tmux.start_pane(COMMAND, size=(60, 30))
    board.wait_for_text(HEADER, "Needs you 3", "First question?", "Second question?", "make all")
    wait_for_selected_row(board, "First question?")
    board.press_keys("j")
    wait_for_selected_row(board, "Second question?")
    board.press_keys("Enter")
    board.wait_until_absent(HEADER)
    board.press_keys_when_stable("r")
    board.wait_for_text("enter send")
    board.type_text("Yes")
    board.press_keys_when_stable("Enter")
    answered_titles = wait_until(
        lambda: [item["title"] for item in home.run_json("inbox", "list", "--status", "answered")["items"]]
    )
    assert answered_titles == ["Second question?"]


def test_row_opens_although_the_filter_hides_its_card(home, tmux):
    record_absence(home)
    home.run_text("notify", "Headline\nOnly in the details")
    execute_sql(home, "REPLACE INTO preferences VALUES ('filter.kind', 'job failed')")
    board = tmux.start_pane(COMMAND, size=(60, 30))
    wait_for_selected_row(board, "Headline")
    board.press_keys_when_stable("Enter")
    board.wait_for_text("Only in the details")


def test_selection_scrolls_and_survives_a_withdrawn_request(home, tmux):
    record_absence(home)
    item_ids = post_old_questions(home, *(f"Number {number}?" for number in range(8)))
    board = tmux.start_pane(COMMAND, size=(45, 15))
    board.wait_for_text("Needs you 8")
    assert not board.has_text("Number 7?")
    board.press_keys_when_stable(*"jjjjjjj")
    wait_for_selected_row(board, "Number 7?")
    board.press_keys("k")
    wait_for_selected_row(board, "Number 6?")
    home.run_text("inbox", "withdraw", item_ids[5])
    board.wait_until_absent("Number 5?")
    wait_for_selected_row(board, "Number 6?")
