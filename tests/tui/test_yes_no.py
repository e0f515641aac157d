"""The `y` and `n` keys on posted items, and items that close while the user answers them."""

import pytest

from agent_inbox.model.yes_no import select_yes_no_labels
from tests.support.inbox import expire_items, list_items, start_command
from tests.support.waiting import wait_until

APPROVAL = ("--choice", "Hold", "--approve", "Deploy")


def open_request(home, tmux, *options, size=(45, 40)):
    board = tmux.start_board(size=size)
    waiter = start_command(home, "ask", "Ship it?", *options, "--wait")
    board.wait_for_text("Needs you 1")
    board.wait_for_stable_screen()
    return board, waiter


def read_result(waiter):
    output = waiter.communicate(timeout=30)[0]
    return waiter.returncode, output.strip()


@pytest.mark.parametrize(
    ("options", "key", "expected"),
    [
        (APPROVAL, "y", (0, "Deploy")),
        (APPROVAL, "n", (1, "Hold")),
        (("--choice", "No", "--approve", "Yes"), "n", (1, "No")),
        (("--choice", "Yes", "--approve", "No"), "y", (0, "No")),
        (("--choice", "No", "--choice", "Yes"), "y", (0, "Yes")),
        (("--choice", "No", "--choice", "Yes"), "n", (1, "No")),
        (("--choice", "Yes, drop it", "--choice", "No, keep it"), "n", (1, "No, keep it")),
    ],
)
def test_key_answers_an_approval_or_a_yes_no_question(home, tmux, options, key, expected):
    board, waiter = open_request(home, tmux, *options)
    board.press_keys(key)
    assert read_result(waiter) == expected


def test_allow_key_lists_several_approving_choices(home, tmux):
    board, waiter = open_request(home, tmux, "--approve", "Now", "--approve", "Tonight")
    board.press_keys("y")
    board.wait_for_text("enter choose")
    assert list_items(home)[0]["status"] == "open"
    board.press_keys_when_stable("2")
    assert read_result(waiter) == (0, "Tonight")
    board.wait_for_text("Approved ·")


def test_allow_key_lists_every_option_that_starts_with_yes(home, tmux):
    choices = ("--choice", "Yes, delete all", "--choice", "Yes but keep a backup", "--choice", "No")
    board, waiter = open_request(home, tmux, *choices)
    board.press_keys("y")
    board.wait_for_text("enter choose")
    board.press_keys_when_stable("2")
    assert read_result(waiter) == (0, "Yes but keep a backup")


def test_allow_key_shows_a_hidden_approval_first(home, tmux):
    board, waiter = open_request(home, tmux, *APPROVAL, "--action", "make deploy", size=(40, 15))
    board.press_keys("y")
    board.wait_for_text("Read the whole request", "make deploy")
    assert list_items(home)[0]["status"] == "open"
    board.press_keys_when_stable("n")
    assert read_result(waiter) == (1, "Hold")


def test_allow_key_does_not_answer_other_questions(home, tmux):
    board, waiter = open_request(home, tmux, "--choice", "Euro", "--choice", "No preference")
    board.press_keys("y")
    board.wait_for_text("Not available here")
    assert list_items(home)[0]["status"] == "open"
    waiter.kill()
    waiter.communicate()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Yes, delete it", "No (recommended)", "Later"], ["No (recommended)"]),
        (["Yes", "No preference", "No-op", "Nothing"], []),
        (["No", "Maybe"], []),
        (["Yes", "No", "No but ask again"], ["No", "No but ask again"]),
    ],
)
def test_only_a_plain_no_means_no(labels, expected):
    assert select_yes_no_labels(labels, is_yes=False) == expected


def test_confirmation_takes_y_and_n(home, tmux):
    home.write_feed(".", {})
    board = tmux.start_board()
    for key in "ny":
        board.press_keys("F")
        board.wait_for_text("y yes")
        assert not (home.data_directory / "search.db").exists()
        board.press_keys_when_stable(key)
        board.wait_until_absent("y yes")
    wait_until((home.data_directory / "search.db").exists)


@pytest.mark.parametrize("cause", ["was withdrawn", "has expired"])
def test_reply_box_reports_that_its_item_has_closed(home, tmux, cause):
    board, waiter = open_request(home, tmux)
    board.type_text("rafter lunch")
    board.wait_for_text("after lunch")
    assert not board.has_text("This request")
    waiter.terminate() if cause == "was withdrawn" else expire_items(home)
    board.wait_for_text(f"This request {cause}", "after lunch")
    waiter.communicate(timeout=30)
    board.press_keys("Escape")
    wait_until(lambda: home.list_cards("--all")[0]["draft"] == "after lunch")
