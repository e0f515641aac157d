"""Time accounting: working time from turns, and time blocked on the user from observed waits."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import NamedTuple

from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.economy.intervals import (
    Interval,
    clip_intervals,
    merge_intervals,
    split_by_day,
    subtract_intervals,
    sum_durations,
)
from agent_inbox.economy.totals import Period
from agent_inbox.model.reports import TimeReport, TimeTotals


class TurnInterval(NamedTuple):
    card_id: str
    started_at: float
    ended_at: float | None
    """None if the agent does not record the end of the turn."""
    is_completion: bool
    """True for a finished turn of the main conversation."""


class WaitInterval(NamedTuple):
    card_id: str
    started_at: float
    ended_at: float
    is_usage_limit: bool


def iter_recorded_turns(
    db: sqlite3.Connection, stores: Mapping[str, TranscriptStore], period: Period
) -> Iterator[TurnInterval]:
    @cache
    def has_end_marks(transcript_id: int) -> bool:
        provider, reader_state = db.execute(
            "SELECT provider, memory FROM files WHERE id = ?", (transcript_id,)
        ).fetchone()
        return provider not in stores or stores[provider].has_turn_end_marks(reader_state)

    # An interrupt before any output is detected only at a later record.
    rows = db.execute(
        """SELECT file, session, at, ended, outcome = 'finished' AND agent IS NULL,
        outcome = 'interrupted' AND NOT EXISTS (
            SELECT 1 FROM responses WHERE responses.file = turns.file AND responses.at BETWEEN turns.at AND ended
        )
        FROM turns CROSS JOIN cache_session_files USING (file)
        WHERE counted AND at < ? AND coalesce(ended, at) >= ? AND session IS NOT NULL AND NOT is_auxiliary""",
        (period.end, period.start),
    )
    for transcript_id, card_id, started_at, ended_at, is_completion, is_late_interrupt in rows:
        is_inferred = is_late_interrupt or not has_end_marks(transcript_id)
        yield TurnInterval(
            card_id,
            ended_at if is_inferred and is_completion else started_at,
            None if is_inferred else ended_at,
            bool(is_completion),
        )


def compute_time_report(
    turns: Iterable[TurnInterval],
    open_turn_starts: Mapping[str, float],
    waits: Iterable[WaitInterval],
    observed_intervals: Iterable[Interval],
    project_by_card: Mapping[str, str],
    period: Period,
    now: float,
) -> TimeReport:
    """Compute the time report for the cards in `project_by_card`.

    `open_turn_starts` maps the id of each card that has an observed open turn to the start of that turn.
    """
    start, end = period.start, min(period.end, now)
    work_by_card, waits_by_card, blocked_by_card = (defaultdict[str, list[Interval]](list) for _ in range(3))
    completions, unknown_turn_count = set(), 0
    for turn in (turn for turn in turns if turn.card_id in project_by_card):
        if turn.ended_at is not None:
            work_by_card[turn.card_id].append((turn.started_at, turn.ended_at))
        elif turn.started_at < open_turn_starts.get(turn.card_id, now + 1):
            unknown_turn_count += 1
        if turn.is_completion and start <= (timestamp := turn.ended_at or turn.started_at) < period.end:
            completions.add((turn.card_id, datetime.fromtimestamp(timestamp, period.zone).date()))
    for card_id in open_turn_starts.keys() & project_by_card.keys():
        work_by_card[card_id].append((open_turn_starts[card_id], now))
    for wait in (wait for wait in waits if wait.card_id in project_by_card):
        waits_by_card[wait.card_id].append((wait.started_at, wait.ended_at))
        blocked_by_card[wait.card_id] += [] if wait.is_usage_limit else [(wait.started_at, wait.ended_at)]
    totals_by_day, totals_by_project = (defaultdict[str, TimeTotals](TimeTotals) for _ in range(2))
    all_work_intervals: list[Interval] = []
    for card_id in work_by_card.keys() | blocked_by_card.keys():
        work_intervals = subtract_intervals(
            clip_intervals(work_by_card[card_id], start, end), merge_intervals(waits_by_card[card_id])
        )
        all_work_intervals += work_intervals
        for day, seconds in split_by_day(work_intervals, period.zone):
            totals_by_day[day.isoformat()] += (time_totals := TimeTotals(work=seconds))
            totals_by_project[project_by_card[card_id]] += time_totals
        for day, seconds in split_by_day(clip_intervals(blocked_by_card[card_id], start, end), period.zone):
            totals_by_day[day.isoformat()] += (time_totals := TimeTotals(blocked=seconds))
            totals_by_project[project_by_card[card_id]] += time_totals
    clipped_observed_intervals = clip_intervals(observed_intervals, start, end)
    for day, seconds in split_by_day(clipped_observed_intervals, period.zone):
        totals_by_day[day.isoformat()] += TimeTotals(observed=seconds)
    # A period without a start begins at the earliest recorded interval.
    range_start = start or min(
        (interval[0] for interval in (*all_work_intervals, *clipped_observed_intervals)), default=end
    )
    for day, seconds in split_by_day([(range_start, end)], period.zone):
        if day.isoformat() in totals_by_day:
            totals_by_day[day.isoformat()] += TimeTotals(elapsed=seconds)
    total = TimeTotals(
        sum_durations(all_work_intervals),
        sum(day_totals.blocked for day_totals in totals_by_day.values()),
        sum_durations(clipped_observed_intervals),
        max(end - range_start, 0),
    )
    return TimeReport(
        total,
        tuple(merge_intervals(all_work_intervals)),
        unknown_turn_count,
        dict(sorted(totals_by_day.items())),
        dict(totals_by_project),
        tuple(sorted(card_id for card_id, _ in completions)),
    )
