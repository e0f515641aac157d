"""Today's cost by hour and provider, and today's top sessions, on one host and merged across hosts."""

import re
from datetime import datetime

import pytest
from msgspec.structs import replace

from agent_inbox.economy.daily_spend import SpendTracker
from agent_inbox.model.usage import DailySpend
from agent_inbox.remote.merge_reports import add_host_breakdowns
from tests.economy.test_reports import index_history
from tests.support.hosts import RemoteHost
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

MIDNIGHT = datetime(2027, 1, 4).timestamp()


@pytest.fixture
def spend(home):
    for title, turns in {"Small": [(-1, 9), (0.5, 1)], "Large": [(0.9, 2), (2.1, 4)]}.items():
        transcript = ClaudeTranscript(home)
        for hour, dollars in turns:
            transcript.add_turn(title, timestamp=MIDNIGHT + hour * 3600, usage={"output_tokens": dollars * 100_000})
    history, sessions = index_history(home)
    with history as db:
        tracker = SpendTracker(db, sessions)
        tracker.load_changes()
        return tracker.get_daily_spend(MIDNIGHT + 3.5 * 3600, include_month=True)


def list_top_sessions(spend):
    return [(session.title, session.usage.cost) for session in spend.top_sessions]


def test_breakdown_has_only_todays_cost(spend):
    assert spend.hourly_costs == {"claude": (3, 0, 4, 0)}
    assert list_top_sessions(spend) == [("Large", 6), ("Small", 1)]


def test_session_on_two_hosts_counts_once(spend):
    duplicate_ids = frozenset({spend.top_sessions[0].card_id})
    merged = add_host_breakdowns(DailySpend(), [(spend, frozenset()), (spend, duplicate_ids)])
    assert (merged.by_hour, merged.hourly_costs) == ((4, 0, 4, 0), {"claude": (4, 0, 4, 0)})
    assert list_top_sessions(merged) == [("Large", 6), ("Small", 1), ("Small", 1)]


def test_older_host_adds_cost_without_a_provider(spend):
    older_spend = replace(spend, by_provider_and_hour={}, top_sessions=())
    merged = add_host_breakdowns(DailySpend(), [(DailySpend(), frozenset()), (older_spend, frozenset())])
    assert merged.hourly_costs == {"other": (3, 0, 4, 0)}
    assert list_top_sessions(merged) == [("Large", 6), ("Small", 1)]


def test_pane_lists_sessions_of_other_hosts(home, tmux):
    home.write_settings('hosts = ["far"]')
    ClaudeTranscript(RemoteHost(home)).add_turn("There", usage={"output_tokens": 700_000})
    board = tmux.start_board(size=(160, 45))
    wait_until(lambda: re.search(r"There.*\$7\.00", board.capture_screen().partition("Top sessions")[2]))
