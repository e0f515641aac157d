"""Budget, spend rate, quota, time and coverage reports.

The default Claude model costs 2 (input), 0.20 (cache read), 2.50 (cache write) and 10 (output) USD per million tokens.
"""

import csv
import io
import json
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.indexer import Indexer
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.store import Root
from agent_inbox.economy import totals
from agent_inbox.economy.daily_spend import SpendTracker
from agent_inbox.economy.reports import ReportBuilder
from agent_inbox.economy.rollups import RollupCache
from agent_inbox.model.reports import ReportFilter
from agent_inbox.model.usage import Grouping
from agent_inbox.providers import get_stores
from tests.support.home import Home
from tests.support.inbox import execute_sql
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, write_single_turn

ONE_DOLLAR_USAGE = {"output_tokens": 100_000}
# A time zone, and a UTC time at which its offset changes or its day starts at a fractional hour.
TIME_ZONE_BOUNDARIES = [
    ("Europe/Berlin", "2026-10-25T01:00"),
    ("America/New_York", "2026-03-08T07:00"),
    ("Australia/Lord_Howe", "2026-10-03T15:30"),
    ("America/St_Johns", "2026-11-01T04:30"),
    ("America/Havana", "2026-11-01T05:00"),
    ("America/Santiago", "2026-09-06T04:00"),
    ("America/Santiago", "2026-04-05T03:00"),
    ("Asia/Kolkata", "2026-05-31T18:30"),
    ("Asia/Kathmandu", "2026-12-31T18:15"),
]


def parse_utc_timestamp(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def get_full_report(home, *arguments):
    return home.run_json("usage", "--show", "all", *arguments)


def index_history(home):
    db = open_history(home.data_directory)
    list(Indexer(db, [Root(get_stores()["claude"], str(home.path / ".claude"), "test")]).index_all())
    RollupCache(db, {}).refresh()
    SessionCache(db, get_stores()).refresh()
    return closing(db), SessionRepository(db, get_stores())


RESPONSES = st.tuples(
    st.integers(-2 * 86_400, 2 * 86_400)
    | st.integers(-7200, 7200)
    | st.integers(-8, 8).map(lambda quarter_hours: quarter_hours * 900),
    st.integers(0, 3),
    st.sampled_from(["claude-sonnet-5", "claude-opus-5", "unheard-of"]),
    st.integers(1, 10**6),
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(TIME_ZONE_BOUNDARIES),
    st.lists(RESPONSES, min_size=1, max_size=30),
    st.integers(-1, 1),
    st.integers(0, 2),
)
def test_every_grouping_sums_to_same_total(boundary, responses, start_offset_days, duration_days):
    zone, boundary_timestamp = ZoneInfo(boundary[0]), parse_utc_timestamp(boundary[1])
    since = datetime.fromtimestamp(boundary_timestamp, zone).date() + timedelta(start_offset_days)
    period, expected = totals.Period(since, since + timedelta(duration_days), zone), Counter()
    with tempfile.TemporaryDirectory() as directory:
        home = Home(Path(directory))
        sessions = [
            ClaudeTranscript(home, f"project-{index % 2}").add_prompt(timestamp=boundary_timestamp - 3 * 86_400)
            for index in range(4)
        ]
        for offset, index, model, tokens in responses:
            sessions[index].add_reply(
                timestamp=boundary_timestamp + offset, model=model, usage={"output_tokens": tokens}
            )
            if since <= (day := datetime.fromtimestamp(boundary_timestamp + offset, zone).date()) <= period.until:
                expected[day.isoformat()] += tokens
        db_context, repository = index_history(home)
        with db_context as db:
            reports = {
                grouping: ReportBuilder(db, repository, []).build_usage_report(grouping, period, ReportFilter())
                for grouping in Grouping
            }
            chart = totals.build_chart(db, period, totals.ALL_ROLLUPS, boundary_timestamp)
    by_day = reports[Grouping.DAY]
    assert {row.key: row.usage.output for row in by_day.rows} == expected
    for report in reports.values():
        assert (report.total.tokens, report.total.cost) == (expected.total(), pytest.approx(by_day.total.cost))
    assert sum(map(sum, chart.costs.values())) == pytest.approx(by_day.total.cost)
    assert by_day.cost_breakdown.input + by_day.cost_breakdown.cache + by_day.cost_breakdown.output == pytest.approx(
        by_day.total.cost
    )


def test_daily_spend_resets_at_midnight_and_last_hour_cost_spans_sixty_minutes(home):
    midnight = totals.Period(date(2026, 6, 2)).start
    ClaudeTranscript(home).add_prompt("Slow", midnight - 9000).add_reply(
        timestamp=midnight - 3620, usage=ONE_DOLLAR_USAGE
    )
    ClaudeTranscript(home).add_prompt("Fast", midnight - 9000).add_reply(
        timestamp=midnight - 3500, usage={"output_tokens": 200_000}
    )
    db_context, repository = index_history(home)
    with db_context as db:
        tracker = SpendTracker(db, repository)
        before, after = (tracker.get_daily_spend(midnight + offset, include_month=True) for offset in (-1, 1))
    assert (before.usage.cost, before.last_hour_cost, before.top_session_title, before.earlier_in_month.cost) == (
        3,
        2,
        "Fast",
        0,
    )
    assert (after.usage.cost, after.last_hour_cost, after.earlier_in_month.cost, after.projected_cost) == (0, 2, 3, 48)


def test_usage_reports_cost_breakdown_and_cache_savings(home):
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    ClaudeTranscript(home).add_turn(usage=dict(zip(kinds, (100_000, 700_000, 200_000, 50_000), strict=True)))
    # Cache reads and writes cost 0.14 + 0.50 USD. The same tokens would cost 1.80 USD uncached.
    expected = {"input_usd": 0.2, "cache_usd": 0.64, "output_usd": 0.5, "cache_saved_usd": 1.16, "cache_hit_rate": 0.7}
    assert home.run_json("usage")["parts"] == expected


def test_time_report_matches_fixed_timeline(home):
    """`shop` runs 23:00-01:00 and is blocked 23:50-00:20. `api` runs 00:30-01:30, with a 15-minute usage limit."""
    shop = (
        ClaudeTranscript(home, "shop")
        .add_prompt(timestamp="2026-06-01T23:00:00Z")
        .add_reply(timestamp="2026-06-02T01:00:00Z")
    )
    api = (
        ClaudeTranscript(home, "api")
        .add_prompt(timestamp="2026-06-02T00:30:00Z")
        .add_reply(timestamp="2026-06-02T01:30:00Z")
    )
    api.add_prompt(timestamp="2026-06-02T09:00:00Z").add_call(
        "Bash", {"command": "never ends"}, timestamp="2026-06-02T09:01:00Z"
    )
    home.list_cards()
    for card, start, end, is_limit in ((shop, "01T23:50", "02T00:20", 0), (api, "02T01:00", "02T01:15", 1)):
        execute_sql(
            home,
            "INSERT INTO waits VALUES (?, ?, ?, 'permission', ?, 'a')",
            card.id,
            parse_utc_timestamp(f"2026-06-{start}"),
            parse_utc_timestamp(f"2026-06-{end}"),
            is_limit,
        )
    for start, end in (("01T18:00", "02T03:00"), ("02T02:00", "02T12:00")):
        execute_sql(
            home,
            "INSERT INTO watched VALUES (?, ?)",
            parse_utc_timestamp(f"2026-06-{start}"),
            parse_utc_timestamp(f"2026-06-{end}"),
        )
    time_report = get_full_report(home, "--since", "2026-06-01", "--until", "2026-06-02")["time"]

    def get_minutes(row):
        return row["work_seconds"] / 60, row["blocked_seconds"] / 60

    # Work covers 23:00 to 23:50, 00:20 to 01:00 and 01:15 to 01:30: 105 minutes.
    assert (get_minutes(time_report), time_report["parallelism"], time_report["turns_of_unknown_length"]) == (
        (135, 30),
        round(135 / 105, 3),
        1,
    )
    assert [(*get_minutes(day), day["observed_share"]) for day in time_report["by_day"]] == [
        (50, 10, 0.25),
        (85, 20, 0.5),
    ]
    assert {Path(row["key"]).name: get_minutes(row) for row in time_report["by_project"]} == {
        "shop": (90, 30),
        "api": (45, 0),
    }
    kolkata_report = get_full_report(
        home, "--since", "2026-06-02", "--until", "2026-06-02", "--timezone", "Asia/Kolkata"
    )
    assert get_minutes(kolkata_report["time"]) == (135, 30)


def test_time_totals_are_unknown_without_recorded_durations(home):
    home.copy_test_data("recordings/codex/legacy")
    time_report = get_full_report(home, "--until", "2027-01-04")["time"]
    assert (time_report["work_seconds"], time_report["blocked_seconds"], time_report["parallelism"]) == (
        None,
        None,
        None,
    )


def test_open_turn_counts_only_while_observed_running(home, fake_agents):
    session = (
        ClaudeTranscript(home)
        .add_prompt(timestamp=(started_at := time.time() - 600))
        .add_call("Bash", {"command": "make"}, timestamp=time.time() - 590)
    )
    assert get_full_report(home)["time"]["work_seconds"] is None
    fake_agents.start_claude(session, "busy")
    assert 600 <= get_full_report(home)["time"]["work_seconds"] <= time.time() - started_at + 1


def test_time_saved_counts_session_once_per_day_and_feeds_separately(home):
    ClaudeTranscript(home).add_turn(usage=ONE_DOLLAR_USAGE).add_turn(usage=ONE_DOLLAR_USAGE)
    ClaudeTranscript(home).add_turn(usage=ONE_DOLLAR_USAGE)
    ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"})
    home.write_feed(".", {"startedAt": datetime.now(UTC).isoformat(), "savedMinutes": 12})
    estimate = get_full_report(home)["attention"]
    assert (estimate["saved_minutes"], estimate["feed_minutes"], estimate["return_on_spend"]) == (50, 12, None)
    home.write_settings("attention = {manual_minutes = 35, hourly_rate = 90}")
    assert get_full_report(home)["attention"]["return_on_spend"] == pytest.approx(90 / 3.003)
    assert "an assumption" in home.run_text("usage", "--show", "summary")
    home.write_settings("attention.manual_minutes = 0")
    assert get_full_report(home)["attention"] is None
    home.write_settings("budget.usd = -1")
    assert "budget: `usd` must be a number of 0 or more" in home.run_expecting_error("usage")


def test_quota_is_latest_sample_per_root_until_reset(home):
    now = time.time()
    for root, age, used_percent in ((".codex", 900, 10), (".codex", 60, 62), ("work", 60, 5)):
        windows = {
            "primary": {"used_percent": used_percent, "window_minutes": 300, "resets_at": now + 3600},
            "secondary": {"used_percent": 99, "window_minutes": 10_080, "resets_at": now - 1},
        }
        CodexTranscript(home, root=root).add_prompt().add_event("token_count", now - age, rate_limits=windows)
    home.write_settings('discovery.roots.codex = ["~/work"]')
    assert [window["used_percent"] for window in get_full_report(home)["quota"]] == [62, None, 5, None]
    assert "99" not in home.run_text("usage", "--show", "quota")


def test_idle_claude_session_does_not_restore_stale_quota(home):
    def send_status(session_id, used_percent):
        limits = {"seven_day": {"used_percentage": used_percent, "resets_at": time.time() // 1e6 * 1e6 + 2e6}}
        home.run_text(
            "hook",
            "claude-status",
            home.data_directory,
            home.make_directory(".claude"),
            stdin_text=json.dumps({"session_id": session_id, "rate_limits": limits}),
        )
        return [window["used_percent"] for window in get_full_report(home)["quota"]]

    assert [send_status("idle", 10), send_status("busy", 30), send_status("idle", 10), send_status("idle", 31)] == [
        [10],
        [30],
        [30],
        [31],
    ]


def test_usage_report_includes_coverage(home):
    ClaudeTranscript(home).add_turn(timestamp="2026-03-04T10:00:00Z").add_turn(
        model="unheard-of"
    ).append_truncated_record()
    coverage = home.run_json("usage")["coverage"]
    assert (coverage["first_days"], coverage["damaged_lines"], coverage["unpriced_tokens"]) == (
        {"claude": "2026-03-04"},
        1,
        1100,
    )
    text = home.run_text("usage", "--by", "model")
    for expected_text in (
        "1 invalid line",
        "no known price",
        "claude 2026-03-04",
        coverage["prices_dated"],
        "not a bill",
    ):
        assert expected_text in text


def test_board_filters_apply_to_usage_report(home):
    write_single_turn(ClaudeTranscript, home, "Migrate", project="billing")
    write_single_turn(ClaudeTranscript, home)
    write_single_turn(CodexTranscript, home)
    filters = [
        ("--provider", "Claude"),
        ("--project", "SHOP"),
        ("--search", "migrate"),
        ("--band", "working"),
        ("--project", "shop", "--provider", "codex"),
    ]
    assert [home.get_totals(*arguments)["output"] for arguments in filters] == [200, 200, 100, 0, 100]
    assert "no project is named" in home.run_expecting_error("usage", "--project", "nowhere")


@pytest.mark.parametrize(
    "date_text", ["2026/3/14", "14 Mar 2026", "March 14th, 2026", "14.3.2026", "3/14/2026", "20260314", "2026-03-14"]
)
def test_common_date_formats_are_parsed(home, date_text):
    session = ClaudeTranscript(home)
    for day in (13, 14, 15):
        session.add_turn(timestamp=f"2026-03-{day}T10:00:00Z")
    assert [row["key"] for row in home.run_json("usage", "--since", date_text, "--until", date_text)["rows"]] == [
        "2026-03-14"
    ]


def test_month_argument_covers_full_month_and_ambiguous_date_is_rejected(home):
    ClaudeTranscript(home).add_turn(timestamp="2026-02-28T10:00:00Z").add_turn(timestamp="2026-03-31T10:00:00Z")
    assert home.get_totals("--since", "2026-03", "--until", "march 2026")["output"] == 100
    assert "2026-03-04 or 2026-04-03" in home.run_expecting_error("usage", "--since", "3/4/2026", exit_code=2)


def test_titles_are_escaped_in_csv(home):
    titles = ["=1+1", "@SUM(A1)", "-2", "007", "1/2", 'Say "hi", then; stop', "2 bugs"]
    for title in titles:
        ClaudeTranscript(home).add_turn(title)
    rows = list(csv.DictReader(io.StringIO(home.run_text("usage", "--by", "session", "--csv"))))
    assert {row["title"] for row in rows} == {*(f"'{title}" for title in titles[:5]), *titles[5:]}
    assert {(row["output"], row["cost_usd"]) for row in rows} == {("100", "0.003")}
    for section, column in (("time", "blocked_seconds"), ("quota", "used_percent"), ("summary", "pace.budget_usd")):
        assert column in home.run_text("usage", "--show", section, "--csv")


def test_spend_strip_shows_budget_regardless_of_filter(home, tmux):
    ClaudeTranscript(home).add_turn("Burner", usage={"output_tokens": 3_100_000})
    write_single_turn(CodexTranscript, home, project="api")
    board = tmux.start_board("-w", home.path / "api")
    board.wait_for_text("Today $31.00 over $30", "claude $31.00", "codex <$0.01", "$31.00/h · Burner")
    for text, expected_text in (
        ('budget = {usd = 500, per = "month"}', "Month $31.00 of $500"),
        ("budget.usd = 0", "Today $31.00"),
    ):
        home.write_settings(text)
        tmux.start_board().wait_for_text(expected_text)


def test_economy_screen_navigates_from_project_to_session_card(home, tmux):
    ClaudeTranscript(home, "billing").add_turn(
        "Old work", timestamp=time.time() - 3 * 86_400, usage={"output_tokens": 500_000}
    )
    ClaudeTranscript(home, "billing").add_turn("Another", usage=ONE_DOLLAR_USAGE)
    ClaudeTranscript(home).add_turn("Shop work", usage={"output_tokens": 200_000})
    board = tmux.start_board(size=(45, 30))
    board.wait_for_text("Shop work")
    for key, expected_text in (
        ("e", "Today · $3.00"),
        ("]", "7 days · $8.00"),
        ("b", "By project"),
        ("Enter", "billing · $6.00"),
        ("=", "tokens"),
        ("=", "name"),
    ):
        board.press_keys(key)
        board.wait_for_text(expected_text)
    board.wait_for_text("▌Another")
    board.press_keys("G")
    board.wait_for_text("an assumption", "not a bill")
    board.press_keys("g", "j")
    board.wait_for_text("▌Old work")
    board.press_keys("Enter")
    board.wait_for_text("Old work", "Last message")
