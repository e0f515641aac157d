"""Each finished turn is an inbox item."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.alerts.test_alerts import RECORD_ALERTS_SETTINGS, read_alert_payloads, start_watch
from tests.support.home import DATA_DIRECTORY
from tests.support.hosts import RemoteHost
from tests.support.inbox import execute_sql, list_items
from tests.support.stored_data import list_files_containing
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript
from tests.support.waiting import wait_until

DAY_SECONDS = 86_400


@pytest.fixture(autouse=True)
def set_first_launch(home):
    backdate_first_launch(home)


def backdate_first_launch(home):
    home.list_cards()
    execute_sql(home, "UPDATE launch SET first_at = first_at - ?", 30 * DAY_SECONDS)


def write_turns(home, turn_count):
    session, started_at = ClaudeTranscript(home), time.time() - 3600
    for number in range(1, turn_count + 1):
        session.add_turn(f"Prompt {number}", f"Reply {number}", started_at + number)
    return session


def list_states(home):
    return [(item["body"], "unread" if item["unread"] else item["status"]) for item in list_items(home)]


@pytest.mark.parametrize("transcript_class", [ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript])
def test_turns_that_finished_with_no_board_are_listed_with_their_messages(home, transcript_class):
    session = transcript_class(home)
    for number in (1, 2, 3):
        # Each turn gets its own timestamp, which has a resolution of 1 ms.
        wait_until(lambda start=time.time(): time.time() > start + 0.002)  # noqa: B008
        session.add_prompt(f"Prompt {number}")
        (session.finish_turn if transcript_class is CodexTranscript else session.add_reply)(f"Reply {number}")
    items = list_items(home)
    assert [(item["type"], item["body"]) for item in items] == [("finished", f"Reply {number}") for number in (3, 2, 1)]
    assert [item["title"] for item in items[1:]] == ["Prompt 2", "Prompt 1"]
    assert not list_files_containing(home, "Reply 1")


def test_id_and_marks_stay_when_a_turn_becomes_an_earlier_one(home):
    session, item_ids = ClaudeTranscript(home), []
    for number, command in enumerate(("read", "dismiss", None, None), 1):
        session.add_turn(reply=f"Reply {number}")
        item_ids.insert(0, list_items(home)[0]["id"])
        if command:
            home.run_text("inbox", command, item_ids[0])
    assert [item["id"] for item in list_items(home)] == item_ids
    expected_states = [("Reply 4", "unread"), ("Reply 3", "unread"), ("Reply 2", "dismissed"), ("Reply 1", "open")]
    assert list_states(home) == expected_states


def test_each_turn_is_marked_separately(home):
    write_turns(home, 4)
    item_ids = [item["id"] for item in list_items(home)]
    home.run_text("inbox", "read", item_ids[1])
    home.run_text("inbox", "dismiss", item_ids[2])
    assert home.get_only_card()["band"] == "review"
    assert "already dismissed" in home.run_expecting_error("inbox", "dismiss", item_ids[2])
    home.run_text("inbox", "read", item_ids[0])
    assert [state for _, state in list_states(home)] == ["open", "open", "dismissed", "unread"]
    assert home.get_only_card()["band"] == "recent"
    assert "Reply 1" in home.run_text("show", item_ids[3])


def test_marking_the_card_read_covers_its_turns(home, tmux):
    write_turns(home, 3)
    board = tmux.start_board()
    board.wait_for_text("Reply 3")
    board.press_keys_when_stable("m")
    wait_until(lambda: [state for _, state in list_states(home)] == ["open"] * 3)
    board.press_keys("X")
    wait_until(lambda: [state for _, state in list_states(home)] == ["dismissed"] * 3)


def test_earlier_turn_does_not_change_the_band(home, fake_agents):
    session = write_turns(home, 1).add_prompt("Next")
    registry = fake_agents.start_claude(session, "busy")
    assert (home.get_only_card()["band"], list_states(home)) == ("working", [("Reply 1", "unread")])
    session.add_prompt("[Request interrupted by user]")
    registry.set_status("idle")
    card = home.get_only_card()
    assert (card["band"], card["unread"], list_states(home)) == ("recent", False, [("Reply 1", "unread")])


def test_turn_alerts_once(home, tmux, fake_agents):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    session = write_turns(home, 2)
    fake_agents.start_claude(session)
    start_watch(tmux)
    for alert_count, reply in enumerate(("Third", "Fourth"), 1):
        session.add_turn(reply=reply)
        wait_until(lambda alert_count=alert_count: len(read_alert_payloads(home)) == alert_count)
    assert [payload["text"] for payload in read_alert_payloads(home)] == ["Finished: Third", "Finished: Fourth"]


def test_turns_are_bounded_and_expire(home):
    ClaudeTranscript(home).add_turn(reply="Expired", timestamp=time.time() - 7 * DAY_SECONDS - 60).add_turn(reply="New")
    write_turns(home, 30)
    assert [body for body, _ in list_states(home)] == ["New", *(f"Reply {number}" for number in range(30, 9, -1))]


def test_turns_with_one_timestamp_have_distinct_ids(home):
    session, timestamp = ClaudeTranscript(home), time.time() - 60
    for _ in range(3):
        session.add_turn(timestamp=timestamp)
    assert len({item["id"] for item in list_items(home)}) == 3


def test_turn_is_listed_without_its_transcript_until_it_is_forgotten(home):
    session = write_turns(home, 2)
    home.run_text("inbox", "read", list_items(home)[1]["id"])
    session.path.unlink()
    assert "not loaded" in list_items(home)[1]["body"]
    home.run_text("forget", session.id)
    assert (list_items(home), execute_sql(home, "SELECT * FROM turn_marks")) == ([], [])


def test_remote_turn_is_dismissed_on_its_host(home):
    host = RemoteHost(home)
    home.write_settings('hosts = ["far"]')
    backdate_first_launch(host)
    write_turns(host, 2)
    home.run_text("inbox", "dismiss", list_items(home)[1]["id"])
    assert list_states(host) == [("Reply 2", "unread"), ("Reply 1", "dismissed")]


def test_marks_of_format_3_cover_the_turns_before_them(home):
    session = write_turns(home, 4)
    read_at = time.time() - 3600 + 2.5
    second_item_id = list_items(home)[2]["id"]
    (home.data_directory / "inbox.db").unlink()
    with closing(sqlite3.connect(home.data_directory / "inbox.db")) as db, db:
        db.executescript((DATA_DIRECTORY / "full-format-3/inbox.sql").read_text())
        db.execute("UPDATE launch SET first_at = 0")
        db.execute(
            "INSERT INTO marks (card, read_to, dismissed, dismissed_to) VALUES (?, ?, ?, ?)",
            (session.id, read_at, second_item_id, time.time()),
        )
    items = [item for item in list_items(home) if item["session"] == session.id]
    expected_states = [("open", True), ("open", True), ("dismissed", False), ("open", False)]
    assert [(item["status"], item["unread"]) for item in items] == expected_states
