"""Receipts with concurrent senders, killed senders, and a board that answers real agents."""

import json
import subprocess
import sys

import pytest

from tests.lab.agents import submit_prompt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

# Runs the real command, and sends it SIGKILL just before or after the function named by the first argument.
CRASH_SCRIPT = """
import os, pkgutil, sys
from agent_inbox.__main__ import main

when, _, name = sys.argv.pop(1).partition(" ")
owner, _, method = name.rpartition(".")
owner = pkgutil.resolve_name("agent_inbox." + owner)
original = getattr(owner, method)

def call_and_kill(*arguments, **options):
    if when == "after":
        original(*arguments, **options)
    os.kill(os.getpid(), 9)

setattr(owner, method, call_and_kill)
main()
"""
AFTER_STORE = "after inbox.answers:AnswerRepository.store_answers"
AFTER_CLAIM = "after inbox.answers:AnswerRepository.claim_answer"
AFTER_PASTE = "after delivery.keystrokes.pane:AgentPane.paste_text"
AFTER_KEY_PRESS = "after delivery.keystrokes.pane:AgentPane.press_key"
BEFORE_RECEIPT_UPDATE = "before inbox.answers:AnswerRepository.update_receipt"


def run_until_killed(lab, crash_point, *arguments):
    result = subprocess.run([sys.executable, "-c", CRASH_SCRIPT, crash_point, *arguments], env=lab.home.environment)
    assert result.returncode == -9


def wait_for_receipt(lab, status):
    return lab.wait_for_card(predicate=lambda card: card["answer"] and card["answer"]["receipt"] == status)


def start_idle_session(lab, agent, is_connected):
    if is_connected:
        lab.connect_agent(agent)
    pane = lab.start_agent(agent)
    submit_prompt(pane, "First")
    lab.wait_for_card(state="idle", band="review")
    return pane


@pytest.mark.parametrize(
    ("agent", "is_connected", "expected_receipts"),
    [
        (
            "claude",
            False,
            {AFTER_STORE: "held", AFTER_CLAIM: "uncertain", AFTER_PASTE: "uncertain", AFTER_KEY_PRESS: "taken"},
        ),
        ("gemini", False, {AFTER_CLAIM: "uncertain", AFTER_PASTE: "uncertain", AFTER_KEY_PRESS: "taken"}),
        ("codex", False, {AFTER_STORE: "held", AFTER_CLAIM: "uncertain", BEFORE_RECEIPT_UPDATE: "taken"}),
        ("pi", True, {AFTER_CLAIM: "uncertain", BEFORE_RECEIPT_UPDATE: "taken"}),
    ],
)
def test_killed_sender_neither_drops_nor_duplicates_follow_up(lab, agent, is_connected, expected_receipts):
    start_idle_session(lab, agent, is_connected)
    for number, (crash_point, status) in enumerate(expected_receipts.items()):
        card, text = lab.wait_for_card(state="idle"), f"Follow-up number {number}"
        run_until_killed(lab, crash_point, "send", card["id"], text)
        card = wait_for_receipt(lab, status)
        assert card["answer"]["text"] == text
        board = lab.tmux.start_board()
        if status == "uncertain":
            board.wait_for_text("Needs you 1", f"Unconfirmed: {text}")
            assert lab.count_in_last_request(agent, text) == 0
            board.press_keys("A")
            board.wait_for_text("would then arrive twice")
            board.press_keys("2")
        wait_for_receipt(lab, "taken")
        lab.assert_received_once(agent, text)
        board.close()


@pytest.mark.parametrize(
    ("is_connected", "expected_receipts"),
    [
        (False, {AFTER_STORE: "failed", AFTER_CLAIM: "uncertain", AFTER_KEY_PRESS: "taken"}),
        (True, {AFTER_CLAIM: "uncertain", BEFORE_RECEIPT_UPDATE: "taken"}),
    ],
    ids=["keys", "hook"],
)
def test_killed_sender_leaves_accurate_permission_receipt(lab, is_connected, expected_receipts):
    pane = start_idle_session(lab, "claude", is_connected)
    submit_prompt(pane, "Go [run touch one.txt] [run touch two.txt]")
    card = lab.wait_for_card(ask_text="touch one.txt", route="hook" if is_connected else "keys")
    for crash_point, status in expected_receipts.items():
        run_until_killed(
            lab, crash_point, "answer", card["id"], "--ask", card["ask"]["id"], "--choice", "allow", "--again"
        )
        wait_for_receipt(lab, status)
        assert (
            wait_until(lambda: lab.has_project_file("one.txt"))
            if status == "taken"
            else not lab.has_project_file("one.txt")
        )
    lab.wait_for_card(ask_text="touch two.txt")
    assert not lab.has_project_file("two.txt")


def test_concurrent_boards_deliver_one_answer_and_reject_the_other(lab):
    submit_prompt(lab.start_claude(), "Go [pair]")
    boards = [lab.tmux.start_board(), lab.tmux.start_board(size=(45, 30))]
    for board in boards:
        board.wait_for_text("Run: touch one.txt")
    lab.wait_for_card(ask_text="touch one.txt")
    wait_until(lambda: all(board.is_screen_stable(0.6) for board in boards))
    lab.tmux("send-keys", "-t", boards[0].id, "y", ";", "send-keys", "-t", boards[1].id, "y")
    wait_until(
        lambda: sum(board.has_text("has been answered") for board in boards) == 1, describe_failure=lab.capture_screens
    )
    lab.wait_for_card(ask_text="touch two.txt")
    assert (lab.has_project_file("one.txt"), lab.has_project_file("two.txt")) == (True, False)


def test_four_agents_are_answered_from_one_narrow_board(lab):
    submit_prompt(lab.start_claude(), "Go [pair]")
    lab.wait_for_card(ask_text="touch one.txt")
    submit_prompt(lab.start_codex(), "Now APPROVE")
    lab.wait_for_card(provider="codex", state="waiting")
    submit_prompt(lab.start_gemini(), "Please ASK")
    lab.wait_for_card(provider="gemini", state="waiting")
    submit_prompt(lab.start_pi(), "Please REFUSE")
    board = lab.tmux.start_board(size=(45, 30))
    board.wait_for_text("Needs you 4")
    for key, card_text in (
        ("y", "touch one.txt"),
        ("y", "touch ~/approved"),
        ("2", "Which database"),
        ("y", "refusal"),
    ):
        board.wait_for_cursor(card_text)
        # The second press must not answer the next card.
        board.press_keys_when_stable(key, key)
    board.wait_for_text("Needs you 1", "touch two.txt")
    lab.assert_received_once("gemini", '"0":"Postgres"')
    lab.assert_received_once("pi", "Continue")
    assert [
        lab.has_project_file("one.txt"),
        lab.has_project_file("two.txt"),
        len(list(lab.home.path.glob("approved_*"))),
    ] == [True, False, 1]
    wait_until(lambda: json.dumps(lab.home.list_cards()).count('"receipt": "taken"') == 8)
