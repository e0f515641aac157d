"""A wall clock that is set back hides no request, finished turn or alert."""

import os
import time

import pytest

from tests.alerts.test_alerts import RECORD_ALERTS_SETTINGS, list_alert_titles, read_alert_payloads, start_watch
from tests.service.test_system_failures import FakeClock
from tests.support.home import COMMAND
from tests.support.inbox import list_items
from tests.support.programs import require_programs
from tests.support.transcripts import ClaudeTranscript, format_timestamp
from tests.support.waiting import wait_until

pytestmark = require_programs("faketime")
HOUR = 3600


@pytest.fixture
def clock(home):
    """A fake clock for commands that run with its `variables`. The first launch in `home` has already happened."""
    fake_clock = FakeClock(home)
    # Changing a real clock does not change file timestamps.
    fake_clock.variables["NO_FAKE_STAT"] = "1"
    home.list_cards()
    return fake_clock


def get_band(home, clock):
    return home.get_only_card(**clock.variables)["band"]


def report_status(registry, clock, *status):
    registry.set_status(*status, statusUpdatedAt=1000 * clock.get_time())


def request_permission(session, registry, clock, command="make clean"):
    session.add_call("Bash", {"command": command}, id=f"toolu_{os.urandom(4).hex()}", timestamp=clock.get_time())
    report_status(registry, clock, "waiting", "permission prompt")


@pytest.mark.parametrize(("key", "message"), [("m", "Marked read"), ("x", "Archived"), ("d", "Dismissed")])
@pytest.mark.parametrize("turn_outcome", ["finishes", "crashes"])
def test_next_turn_shows_on_a_marked_card(home, tmux, fake_agents, clock, key, message, turn_outcome):
    session = ClaudeTranscript(home).add_turn()
    registry = fake_agents.start_claude(session)
    board = tmux.start_board(**clock.variables)
    board.wait_for_text("Review 1")
    board.press_keys(key)
    board.wait_for_text(message)
    clock.set_offset(-HOUR)
    assert get_band(home, clock) == "recent"
    board.wait_until_absent("Review 1")
    session.add_prompt(timestamp=clock.get_time())
    if turn_outcome == "finishes":
        session.add_reply(timestamp=clock.get_time())
    else:
        fake_agents.kill_process(registry.pid)
    board.wait_for_text("Review 1")
    assert get_band(home, clock) == "review"


@pytest.mark.parametrize(("keys", "message"), [("z5", "Snoozed"), ("x", "Archived")])
@pytest.mark.parametrize("source", ["agent", "item"])
def test_new_request_restores_a_snoozed_or_archived_card(home, tmux, fake_agents, clock, keys, message, source):
    if source == "agent":
        session = ClaudeTranscript(home).add_prompt()
        registry = fake_agents.start_claude(session)
        request_permission(session, registry, clock)
    else:
        home.run_text("ask", "First?", "--choice", "Yes")
    board = tmux.start_board(**clock.variables)
    board.wait_for_text("Needs you 1")
    board.type_text(keys)
    board.wait_for_text(message)
    clock.set_offset(-HOUR)
    board.wait_for_text("Nothing needs you")
    if source == "agent":
        session.add_prompt(timestamp=clock.get_time())
        request_permission(session, registry, clock)
    else:
        home.run_text("ask", "Second?", "--choice", "Yes", **clock.variables)
    board.wait_for_text("Needs you 1")


def test_dismissal_covers_one_dialog(home, fake_agents, clock):
    registry = fake_agents.start_claude(ClaudeTranscript(home).add_prompt(), "waiting", "dialog open")
    [item] = list_items(home)
    clock.set_offset(-HOUR)
    home.run_text("inbox", "dismiss", item["id"], **clock.variables)
    assert get_band(home, clock) != "needs_you"
    report_status(registry, clock, "waiting", "dialog open")
    assert get_band(home, clock) == "needs_you"


def test_card_can_be_marked_unread(home, tmux, clock):
    ClaudeTranscript(home).add_turn()
    board = tmux.start_board(**clock.variables)
    board.wait_for_text("Review 1")
    board.press_keys("m")
    board.wait_until_absent("Review 1")
    clock.set_offset(-HOUR)
    board.press_keys("m")
    board.wait_for_text("Review 1")


def test_turn_dated_before_the_first_launch_is_unread(home, clock):
    ClaudeTranscript(home).add_turn("Old", timestamp=time.time() - 2 * HOUR)
    clock.set_offset(-HOUR)
    ClaudeTranscript(home).add_turn("New", timestamp=clock.get_time())
    expected = {"Old": "recent", "New": "review"}
    assert {card["title"]: card["band"] for card in home.list_cards(**clock.variables)} == expected
    clock.set_offset(0)
    assert {card["title"]: card["band"] for card in home.list_cards(**clock.variables)} == expected


def test_alerts_fire_after_the_clock_is_set_back(home, tmux, fake_agents, clock):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    session = ClaudeTranscript(home).add_prompt("Dialog")
    registry = fake_agents.start_claude(session, "busy")
    start_watch(tmux, **clock.variables)
    report_status(registry, clock, "waiting", "dialog open")
    wait_until(lambda: list_alert_titles(home) == ["Dialog"])
    clock.set_offset(-HOUR)
    ClaudeTranscript(home).add_turn("Finished", timestamp=clock.get_time())
    wait_until(
        lambda: list_alert_titles(home) == ["Dialog", "Finished"], describe_failure=lambda: read_alert_payloads(home)
    )


def test_request_that_recurs_alerts_again(home, tmux, clock):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    for expected_count, offset in enumerate((0, -HOUR), 1):
        clock.set_offset(offset)
        home.write_feed(".", {"status": "running"})
        watcher = start_watch(tmux, **clock.variables)
        home.write_feed(".", {"updatedAt": format_timestamp(clock.get_time())})
        wait_until(lambda expected_count=expected_count: len(read_alert_payloads(home)) == expected_count)
        watcher.close()
    assert len({payload["events"][0]["id"] for payload in read_alert_payloads(home)}) == 1


def test_input_with_a_future_timestamp_is_not_user_activity(home, tmux, clock):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    os.utime(home.write_file(".local/share/agent-inbox/seen", ""))
    clock.set_offset(-HOUR)
    start_watch(tmux, **clock.variables)
    ClaudeTranscript(home).add_turn("Finished", timestamp=clock.get_time())
    wait_until(lambda: list_alert_titles(home) == ["Finished"])


def test_clock_change_does_not_extend_the_alert_command_delay(home, tmux, client_tmux, fake_agents, clock):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    session = ClaudeTranscript(home).add_prompt("Waiting")
    registry = fake_agents.start_claude(session, "busy")
    watcher = start_watch(tmux, **clock.variables)
    client = client_tmux.attach_client(watcher)
    client.press_keys("x")
    request_permission(session, registry, clock)
    watcher.wait_for_text("needs_you")
    clock.set_offset(-HOUR)
    # The user remains active, so the command runs only when the delay expires.
    wait_until(lambda: client.press_keys("x") or list_alert_titles(home) == ["Waiting"], 30)


def test_absence_summary_covers_the_time_after_the_change(home, tmux, clock):
    home.run_text("away", "on")
    board = tmux.start_pane(COMMAND, **clock.variables)
    board.wait_for_text("AWAY")
    board.wait_for_stable_screen()
    clock.set_offset(-HOUR)
    ClaudeTranscript(home).add_turn("Meanwhile", timestamp=clock.get_time())
    board.wait_for_text("Review 1")
    home.run_text("away", "off")
    board.wait_for_text("Away ", "Finished 1")
