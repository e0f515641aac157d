"""Usage and time reports built from history and observed waits, for the board and the `usage` command."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing

from msgspec.structs import replace

from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.economy import totals
from agent_inbox.economy.coverage import compute_coverage
from agent_inbox.economy.timing import WaitInterval, compute_time_report, iter_recorded_turns
from agent_inbox.economy.totals import CALENDAR_KEY_FUNCTIONS, Period, RollupFilter
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.inbox.waits import WaitRecorder
from agent_inbox.model.card import Card, is_in_directories
from agent_inbox.model.feed_run import Run, get_run_card_id
from agent_inbox.model.reports import EconomyReport, ReportFilter, TimeReport, TimeSavedEstimate, UsageReport, UsageRow
from agent_inbox.model.states import SessionState
from agent_inbox.model.usage import Grouping, Usage, sum_usage
from agent_inbox.paths import get_data_directory
from agent_inbox.settings import AttentionSettings

UNKNOWN_PROJECT_KEY, FORGOTTEN_KEY = "(unknown)", "(forgotten)"


class ReportBuilder:
    def __init__(self, db: sqlite3.Connection, sessions: SessionRepository, directories: list[str]) -> None:
        self._db, self._sessions, self._directories = db, sessions, directories

    def map_cards_to_projects(self, report_filter: ReportFilter) -> dict[str, str]:
        """Return the project of each session that matches `report_filter`, by card id."""
        card_ids = report_filter.card_ids
        rows = self._sessions.list_rows() if card_ids is None else self._sessions.load_rows(card_ids).values()
        return {
            row.id: FORGOTTEN_KEY if row.is_forgotten else row.repository or UNKNOWN_PROJECT_KEY
            for row in rows
            if report_filter.provider in (None, row.provider) and row.id not in report_filter.excluded_ids
            if is_in_directories(row, self._directories)
        }

    def _build_rollup_filter(self, report_filter: ReportFilter) -> RollupFilter:
        transcript_ids = None
        if self._directories or report_filter.has_session_filter:
            transcript_ids = self._sessions.list_transcript_ids(self.map_cards_to_projects(report_filter))
        return RollupFilter(transcript_ids, report_filter.provider, report_filter.model)

    def build_usage_report(
        self, grouping: Grouping, period: Period, report_filter: ReportFilter, incomplete_reasons: Iterable[str] = ()
    ) -> UsageReport:
        rollup_filter = self._build_rollup_filter(report_filter)
        rows = self._build_rows(grouping, period, rollup_filter)
        cost_breakdown = totals.compute_cost_breakdown(self._db, period, rollup_filter)
        return UsageReport(
            grouping, rows, None, cost_breakdown, compute_coverage(self._db, period.zone, incomplete_reasons)
        )

    def _build_rows(self, grouping: Grouping, period: Period, rollup_filter: RollupFilter) -> tuple[UsageRow, ...]:
        db = self._db
        if grouping in CALENDAR_KEY_FUNCTIONS:
            return tuple(
                UsageRow(*row)
                for row in sorted(totals.sum_usage_by_calendar(db, grouping, period, rollup_filter).items())
            )

        if grouping in (Grouping.MODEL, Grouping.PROVIDER):
            rows = [
                UsageRow(*row) for row in totals.sum_usage_by_column(db, grouping.value, period, rollup_filter).items()
            ]
        else:
            rows = self._group_by_session(grouping, totals.sum_usage_by_column(db, "file", period, rollup_filter))
        return tuple(sorted(rows, key=lambda row: (-row.usage.cost, -row.usage.tokens, row.key)))

    def _group_by_session(self, grouping: Grouping, usage_by_transcript: dict[str, Usage]) -> list[UsageRow]:
        """Return a row for each session, or for each project, of the transcripts in `usage_by_transcript`."""
        card_ids = self._sessions.load_card_ids(map(int, usage_by_transcript))
        sessions = self._sessions.load_rows(filter(None, card_ids.values()))
        usage_by_key = defaultdict[str, Usage](Usage)
        for transcript_id, usage in usage_by_transcript.items():
            session = sessions.get(card_ids[int(transcript_id)] or "")
            key = session and (session.id if grouping is Grouping.SESSION else session.repository)
            usage_by_key[FORGOTTEN_KEY if session and session.is_forgotten else key or UNKNOWN_PROJECT_KEY] += usage
        return [
            UsageRow(key, usage, sessions[key].title if key in sessions else None)
            for key, usage in usage_by_key.items()
        ]

    def build_time_report(
        self, period: Period, report_filter: ReportFilter, cards: Sequence[Card], now: float
    ) -> TimeReport:
        open_turn_starts, waits = {}, []
        for card in (card for card in cards if card.live):
            session = self._sessions.get(card.id)
            turn = session.turn if session else None
            if turn and turn.outcome == "open" and card.state in (SessionState.WORKING, SessionState.WAITING):
                open_turn_starts[card.id] = turn.started_at
            elif card.state is SessionState.WORKING and card.state_started_at:
                open_turn_starts[card.id] = card.state_started_at
            # An ongoing wait is stored only periodically, so its stored end may be outdated.
            if card.state is SessionState.WAITING and card.session_ask and card.state_started_at:
                waits.append(WaitInterval(card.id, card.state_started_at, now, card.session_ask.usage_limit))
        with closing(open_inbox(get_data_directory())) as inbox_db:
            stored_waits, observed_intervals = WaitRecorder(inbox_db).load_intervals(period.start, period.end)
        waits += map(WaitInterval._make, stored_waits)
        turns = list(iter_recorded_turns(self._db, self._sessions.stores, period))
        # Only the sessions that are active in the period are loaded, so the cost does not grow with history.
        card_ids = frozenset((*open_turn_starts, *(turn.card_id for turn in turns), *(wait.card_id for wait in waits)))
        if report_filter.card_ids is not None:
            card_ids &= report_filter.card_ids
        project_by_card = self.map_cards_to_projects(replace(report_filter, card_ids=card_ids))
        return compute_time_report(turns, open_turn_starts, waits, observed_intervals, project_by_card, period, now)

    def build_economy_report(
        self,
        grouping: Grouping,
        period: Period,
        report_filter: ReportFilter,
        cards: Sequence[Card],
        rates: AttentionSettings,
        now: float,
    ) -> EconomyReport:
        time_report = self.build_time_report(period, report_filter, cards, now)
        chart = totals.build_chart(
            self._db, period, self._build_rollup_filter(report_filter), now, report_filter.chart_start
        )
        runs = (card.run for card in cards if card.run and not card.usage)
        report = replace(
            self.build_usage_report(grouping, period, report_filter),
            feed_usage=sum_feed_usage(runs, period, report_filter),
        )
        return EconomyReport(report, chart, time_report, estimate_time_saved(time_report, cards, rates, period))


def estimate_time_saved(
    time_report: TimeReport, cards: Sequence[Card], rates: AttentionSettings, period: Period
) -> TimeSavedEstimate | None:
    """Estimate the time saved in `period`. A session whose feed reports saved minutes is not counted twice."""
    if not rates.manual_minutes:
        return None
    runs = {card.id: card.run for card in cards if card.run and period.start <= (card.run.started_at or 0) < period.end}
    feed_saved_minutes = {card_id: run.saved_minutes for card_id, run in runs.items() if run.saved_minutes is not None}
    completion_count = sum(card_id not in feed_saved_minutes for card_id in time_report.completions)
    return TimeSavedEstimate(
        completion_count,
        rates.manual_minutes,
        rates.review_minutes,
        rates.hourly_rate,
        sum(feed_saved_minutes.values()) if feed_saved_minutes else None,
    )


def sum_feed_usage(runs: Iterable[Run], period: Period, report_filter: ReportFilter) -> Usage | None:
    """Sum the feed-reported usage of `runs`, which are linked to no discovered session. Return None if none match."""
    usages = [
        run.usage
        for run in runs
        if period.start <= (run.started_at or 0) < period.end and (run.started_at or not period.until)
        if report_filter.provider in (None, run.provider.lower())
        and (report_filter.card_ids is None or get_run_card_id(run) in report_filter.card_ids)
    ]
    return sum_usage(usages) if usages else None
