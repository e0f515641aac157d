"""A usage limit whose continue is scheduled needs nothing from the user."""

import json
import time
from contextlib import closing
from datetime import datetime

import pytest

from tests.alerts.test_alerts import RecordedTerminal
from tests.support.fake_agents import FakeAgents
from tests.support.home import COMMAND
from tests.support.hosts import RemoteHost
from tests.support.inbox import execute_sql
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until


def start_limited_session(home, tmux, fake_agents):
    """Return a session that a usage limit has stopped, and the time at which the limit resets."""
    session, resets_at = ClaudeTranscript(home), int(time.time()) // 60 * 60 + 3600
    fake_agents.start_claude_in_pane(tmux, session)
    session.add_prompt().add_api_error(f"Usage limit reached|{resets_at}")
    return session, resets_at


def schedule_continue(home):
    card = home.get_only_card()
    assert (card["band"], card["resumes_at"]) == ("needs_you", None)
    home.run_text("answer", card["id"], "--ask", card["ask"]["id"], "--choice", "continue")


def reschedule_continue(home, not_before):
    [(encoded,)] = execute_sql(home, "SELECT answer FROM answers")
    answer = json.loads(encoded) | {"not_before": not_before}
    execute_sql(home, "UPDATE answers SET answer = ?, created = created - 3600", json.dumps(answer).encode())


def test_scheduled_continue_leaves_needs_you_and_the_counts(home, tmux, client_tmux, fake_agents):
    _, resets_at = start_limited_session(home, tmux, fake_agents)
    board = RecordedTerminal(client_tmux, COMMAND).wait_for_text("\x1b]2;(1) Agent Inbox\a")
    assert home.run_json("status")["waiting"] == 1
    schedule_continue(home)
    card = home.get_only_card()
    assert (card["band"], card["state"], card["ask"]["usage_limit"]) == ("recent", "waiting", True)
    assert datetime.fromisoformat(card["resumes_at"]).timestamp() == resets_at + 30
    assert home.run_json("status")["waiting"] == 0
    wait_until(lambda: board.output.rpartition("\x1b]2;")[2].startswith("Agent Inbox\a"))


@pytest.mark.parametrize("cause", ["discarded", "failed", "overdue"])
def test_session_returns_to_needs_you(home, tmux, fake_agents, cause):
    session, _ = start_limited_session(home, tmux, fake_agents)
    schedule_continue(home)
    if cause == "discarded":
        home.run_text("cancel", session.id)
    elif cause == "failed":
        execute_sql(home, "UPDATE answers SET status = 'failed'")
    else:
        reschedule_continue(home, time.time() - 61)
    assert home.run_json("status")["waiting"] == 1
    card = home.get_only_card()
    assert (card["band"], card["resumes_at"]) == ("needs_you", None)


def test_overdue_continue_alerts(home, tmux, fake_agents):
    start_limited_session(home, tmux, fake_agents)
    schedule_continue(home)
    # A read-only process alerts but sends nothing.
    board = RecordedTerminal(tmux, COMMAND, "--read-only").wait_for_text("\x1b]2;Agent Inbox\a")
    reschedule_continue(home, time.time() - 57)
    board.wait_for_text("\x1b]2;(1) Agent Inbox\a").wait_for_text("Fix the cart: Continue is overdue")


def test_remote_pause_ends_when_it_is_overdue_and_the_host_is_unreachable(home, tmux):
    host = RemoteHost(home)
    home.write_settings('hosts = ["far"]')
    with closing(FakeAgents(host)) as agents, closing(TmuxServer(host)) as host_tmux:
        start_limited_session(host, host_tmux, agents)
        schedule_continue(home)
        card = home.get_only_card()
        assert (card["host"], card["band"], bool(card["resumes_at"])) == ("far", "recent", True)
        board = RecordedTerminal(tmux, COMMAND, "--read-only").wait_for_text("far")
        ClaudeTranscript(host).add_turn("Before the change")
        board.pane.wait_for_text("Before the change")
        reschedule_continue(host, time.time() - 50)
        ClaudeTranscript(host).add_turn("After the change")
        board.pane.wait_for_text("After the change")
        host.simulate_outage()
        assert "(1) Agent Inbox" not in board.output
        board.wait_for_text("\x1b]2;(1) Agent Inbox\a")


def test_approval_of_a_paused_session_can_be_answered(home, tmux, fake_agents):
    session, _ = start_limited_session(home, tmux, fake_agents)
    home.run_text("ask", "Deploy to prod?", "--approve", "Deploy", "--choice", "Hold")
    execute_sql(home, "UPDATE items SET card = ?", session.id)
    execute_sql(home, "UPDATE posters SET card = ?", session.id)
    schedule_continue(home)
    board = tmux.start_board()
    board.wait_for_cursor("Approval: Deploy to prod?")
    board.press_keys_when_stable("n")
    board.wait_for_text("Paused 1", "Not approved")
    assert home.get_only_card()["resumes_at"]
