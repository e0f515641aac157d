"""Usage totals over a period, in the requested grouping."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct

from agent_inbox.economy.rollups import (
    QUARTER_SECONDS,
    USAGE_SUMS_SQL,
    ResponsePricer,
    has_rollups,
    read_rate_schedules,
)
from agent_inbox.model.reports import CostBreakdown, CostChart
from agent_inbox.model.usage import Grouping, Usage
from agent_inbox.storage import IN_JSON_ARRAY, encode_json_array

CALENDAR_KEY_FUNCTIONS: dict[Grouping, Callable[[date], str]] = {
    Grouping.DAY: date.isoformat,
    Grouping.WEEK: lambda day: (day - timedelta(day.weekday())).isoformat(),
    Grouping.MONTH: lambda day: day.isoformat()[:7],
}
HOUR_SECONDS = 3600
_MAX_BARS = 31


class Period(Struct, frozen=True):
    """Calendar days, both ends included. A `zone` of `None` is the local one."""

    since: date | None = None
    until: date | None = None
    zone: tzinfo | None = None

    @property
    def start(self) -> float:
        return datetime.combine(self.since, time(), self.zone).timestamp() if self.since else 0

    @property
    def end(self) -> float:
        return datetime.combine(self.until + timedelta(1), time(), self.zone).timestamp() if self.until else 1e12


class RollupFilter(NamedTuple):
    """Selects the roll-ups to include. A field that is None matches all."""

    transcript_ids: Collection[int] | None = None
    provider: str | None = None
    model: str | None = None


ALL_ROLLUPS = RollupFilter()


def _query_rollups(
    db: sqlite3.Connection, columns: str, aggregates: str, period: Period, rollup_filter: RollupFilter
) -> list[Any]:
    if not has_rollups(db):
        return []
    conditions = {
        f"file {IN_JSON_ARRAY}": None
        if rollup_filter.transcript_ids is None
        else encode_json_array(rollup_filter.transcript_ids),
        "provider = ?": rollup_filter.provider,
        "model = ?": rollup_filter.model,
        "quarter >= ?": period.start // QUARTER_SECONDS if period.since else None,
        "quarter < ?": period.end // QUARTER_SECONDS if period.until else None,
    }
    active_conditions = {condition: value for condition, value in conditions.items() if value is not None}
    query = f"SELECT {columns}, {aggregates} FROM cache_rollups WHERE {' AND '.join(active_conditions) or 1}"
    group_by = f" GROUP BY {columns}" if columns != "NULL" else ""
    return db.execute(query + group_by, tuple(active_conditions.values())).fetchall()


def sum_usage_by_column(
    db: sqlite3.Connection,
    column: str,
    period: Period,
    rollup_filter: RollupFilter = ALL_ROLLUPS,
    get_key: Callable[[Any], str] = str,
) -> dict[str, Usage]:
    """Sum the roll-ups, grouped by `get_key` applied to the value of `column`."""
    groups: dict[str, list[Any]] = defaultdict(list)
    for row in _query_rollups(db, column, USAGE_SUMS_SQL, period, rollup_filter):
        groups[get_key(row[0])].append(row)
    return {key: Usage(*map(sum, list(zip(*rows, strict=True))[1:])) for key, rows in groups.items()}


def make_date_converter(zone: tzinfo | None) -> Callable[[int], date]:
    """Return a function that maps a quarter-hour index to its date in `zone`. It is fastest for ascending input."""
    day, start, end = date.min, 0.0, 0.0

    def convert_quarter(quarter: int) -> date:
        nonlocal day, start, end
        if not start <= (timestamp := quarter * QUARTER_SECONDS) < end:
            day = datetime.fromtimestamp(timestamp, zone).date()
            start, end = timestamp, Period(day, day, zone).end
        return day

    return convert_quarter


def sum_usage_by_calendar(
    db: sqlite3.Connection, grouping: Grouping, period: Period, rollup_filter: RollupFilter = ALL_ROLLUPS
) -> dict[str, Usage]:
    format_key, quarter_to_date = cache(CALENDAR_KEY_FUNCTIONS[grouping]), make_date_converter(period.zone)
    return sum_usage_by_column(
        db, "quarter", period, rollup_filter, lambda quarter: format_key(quarter_to_date(quarter))
    )


def compute_cost_breakdown(db: sqlite3.Connection, period: Period, rollup_filter: RollupFilter) -> CostBreakdown:
    cache_cost = "cost - input_cost - output_cost - recorded_cost"
    aggregates = f"total(input_cost), total({cache_cost}), total(output_cost), total(saved), total(recorded_cost)"
    return next(
        (CostBreakdown(*row[1:]) for row in _query_rollups(db, "NULL", aggregates, period, rollup_filter)),
        CostBreakdown(),
    )


def list_hour_labels(day: date, zone: tzinfo | None = None) -> tuple[str, ...]:
    """Return the start of each hour of `day` as `HH:MM`. A day on which the UTC offset changes has more or fewer."""
    period = Period(day, day, zone)
    hour_starts = range(int(period.start), int(period.end), HOUR_SECONDS)
    return tuple(f"{datetime.fromtimestamp(timestamp, zone):%H:%M}" for timestamp in hour_starts)


def iter_hourly_costs(db: sqlite3.Connection, period: Period) -> Iterator[tuple[int, str, int, float]]:
    """Yield an hour index within `period`, a provider, a transcript id, and their cost."""
    hour_index = f"(quarter * {QUARTER_SECONDS} - {int(period.start)}) / {HOUR_SECONDS}"
    yield from _query_rollups(db, f"{hour_index}, provider, file", "total(cost)", period, ALL_ROLLUPS)


def build_chart(
    db: sqlite3.Connection,
    period: Period,
    rollup_filter: RollupFilter,
    now: float,
    earliest_timestamp: float | None = None,
) -> CostChart:
    """Build a cost chart: hourly for a single day, otherwise with enough days per bar to fit in `_MAX_BARS`."""
    rows = _query_rollups(db, "quarter, provider", "total(cost), sum(unpriced_tokens)", period, rollup_filter)
    quarter_to_date = make_date_converter(period.zone)
    last_day = period.until or datetime.fromtimestamp(now, period.zone).date()
    first_quarter = int(earliest_timestamp // QUARTER_SECONDS) if earliest_timestamp else rows[0][0] if rows else None
    first_day = period.since or min(last_day if first_quarter is None else quarter_to_date(first_quarter), last_day)
    start = Period(first_day, first_day, period.zone).start
    days_per_bar = -(-((last_day - first_day).days + 1) // _MAX_BARS)
    if first_day == last_day:
        labels = list(list_hour_labels(first_day, period.zone))
    else:
        labels = [
            (first_day + timedelta(day_offset)).isoformat()
            for day_offset in range(0, (last_day - first_day).days + 1, days_per_bar)
        ]
    costs: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(labels))
    for quarter, provider, cost, _ in rows:
        index = (
            (quarter * QUARTER_SECONDS - start) // HOUR_SECONDS
            if first_day == last_day
            else (quarter_to_date(quarter) - first_day).days // days_per_bar
        )
        costs[provider][min(max(int(index), 0), len(labels) - 1)] += cost
    unpriced_providers = tuple(sorted({provider for _, provider, _, unpriced_tokens in rows if unpriced_tokens}))
    return CostChart(
        tuple(labels), {provider: tuple(bars) for provider, bars in sorted(costs.items())}, unpriced_providers
    )


def sum_cost_since(db: sqlite3.Connection, since: float, now: float) -> dict[int, Usage]:
    """Return the `cost` and `unpriced_tokens` of each transcript from `since` to `now`.

    The first quarter-hour is partial, so it is priced from responses. The others come from roll-ups.
    """
    if not has_rollups(db):
        return {}
    first_quarter, usage_by_transcript = since // QUARTER_SECONDS, dict[int, Usage]()
    rows = db.execute(
        """SELECT file, total(cost) FILTER (WHERE quarter > ?1), total(unpriced_tokens) FILTER (WHERE quarter > ?1),
        min(quarter) FROM cache_rollups INDEXED BY cache_rollups_by_time WHERE quarter BETWEEN ?1 AND ?2
        GROUP BY file""",
        (first_quarter, now // QUARTER_SECONDS),
    ).fetchall()
    schedules = read_rate_schedules(db) if any(row[3] == first_quarter for row in rows) else {}
    for transcript_id, cost, unpriced_tokens, earliest_quarter in rows:
        partial_rows = (
            ResponsePricer(db, schedules).price_responses(transcript_id, since, (first_quarter + 1) * QUARTER_SECONDS)
            if earliest_quarter == first_quarter
            else ()
        )
        usage_by_transcript[transcript_id] = Usage(
            cost=cost + sum(row.cost for row in partial_rows),
            unpriced_tokens=int(unpriced_tokens) + sum(row.unpriced_tokens for row in partial_rows),
        )
    return usage_by_transcript
