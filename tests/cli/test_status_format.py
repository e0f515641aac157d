"""`status --format`."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.hosts import RemoteHost
from tests.support.transcripts import ClaudeTranscript

ALL_FIELDS = "{waiting}|{review}|{working}|{cost}|{quota}"


def format_status(home, template=ALL_FIELDS, *arguments):
    return home.run_text("status", "--format", template, *arguments).removesuffix("\n")


def record_quota(home, **windows):
    payload = json.dumps({"session_id": "a", "rate_limits": windows})
    home.run_text("hook", "claude-status", home.data_directory, home.path / ".claude", stdin_text=payload)


def test_placeholders_match_the_board_with_no_board_open(home, fake_agents):
    home.make_directory(".claude")
    assert format_status(home) == "0|0|0|$0.00|–"
    fake_agents.start_claude(ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "ls"}), "waiting")
    for _ in range(3):
        fake_agents.start_claude(ClaudeTranscript(home).add_prompt(), "busy")
    for project in "shop", "api":
        ClaudeTranscript(home, project=project).add_turn()
    record_quota(
        home,
        five_hour={"used_percentage": 90, "resets_at": time.time() - 1},
        seven_day={"used_percentage": 42, "resets_at": time.time() + 600},
    )
    line, cost = format_status(home), home.get_totals("--since", "today")["cost_usd"]
    assert cost > 0.005
    assert line == f"1|2|3|${cost:.2f}|42%"
    assert format_status(home, "#[bold]{{{waiting:>2}}} {working}") == "#[bold]{ 1} 3"
    assert home.run_text("status", "--format={review}") == "2\n"
    api_cost = home.get_totals("-w", "api")["cost_usd"]
    assert format_status(home, "{review} {cost}", "-w", "api") in (f"1 ${api_cost:.2f}", "1 <$0.01")


def test_usage_limit_overrides_a_lower_quota_reading(home, fake_agents):
    session, resets_at = ClaudeTranscript(home).add_prompt(), int(time.time()) + 3600
    fake_agents.start_claude(session)
    record_quota(home, five_hour={"used_percentage": 80, "resets_at": resets_at})
    assert format_status(home, "{quota}") == "80%"
    session.add_api_error(f"Usage limit reached|{resets_at}")
    assert format_status(home, "{quota}") == "exhausted"


def test_live_placeholders_do_not_index(home):
    ClaudeTranscript(home).add_turn()
    assert format_status(home, "{waiting} {working} {unknown}") == "0 0 0"
    assert not (home.data_directory / "history.db").exists()


def test_unknown_values_are_not_zero(home):
    ClaudeTranscript(home).add_prompt().add_reply(model="unlisted-model")
    home.write_settings("[observe]\nenabled = false\n")
    assert format_status(home, "{waiting}|{working}|{cost}|{quota}") == "–|–|unpriced|–"
    home.write_feed(".", {})
    assert format_status(home, "{waiting}") == "≥1"
    home.write_settings("[discovery]\nenabled = false\n")
    assert format_status(home, "{cost}") == "–"


def test_cost_is_a_lower_bound_while_the_index_is_locked(home):
    session = ClaudeTranscript(home).add_turn().add_turn()
    cost = format_status(home, "{cost}")
    session.add_turn()
    with closing(sqlite3.connect(home.data_directory / "history.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        assert format_status(home, "{cost}") == f"≥{cost}"


def test_counts_are_lower_bounds_while_a_host_is_unreachable(home):
    remote_host = RemoteHost(home)
    for machine in home, remote_host:
        machine.make_directory(".claude")
        machine.run_text("ask", "Deploy?")
    assert format_status(home, "{waiting} {working} {cost}", "--host", "far") == "2 0 $0.00"
    remote_host.simulate_outage()
    assert format_status(home, "{waiting} {working} {cost}", "--host", "far") == "≥1 – –"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{wating}"], "unknown placeholder `{wating}`; use {waiting}, {review}"),
        (["{}"], "unknown placeholder `{}`"),
        (["{cost.__class__}"], "unknown placeholder"),
        (["{cost!r}"], "unknown placeholder `{cost!r}`"),
        (["{cost"], "unmatched brace"),
        (["{cost:.2}"], "`{cost:.2}` is invalid"),
        (["{waiting:d}"], "`{waiting:d}` is invalid"),
        (["{cost}", "--json"], "cannot be combined"),
    ],
)
def test_invalid_format_is_a_usage_error(home, arguments, cause):
    assert cause in home.run_expecting_error("status", "--format", *arguments, exit_code=2)
