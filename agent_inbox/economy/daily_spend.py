"""Spend for cards and the summary strip. Feed-reported usage is tracked separately from transcript usage."""

import heapq
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta

from msgspec.structs import replace

from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.sessions import Session
from agent_inbox.economy import totals
from agent_inbox.economy.reports import FORGOTTEN_KEY
from agent_inbox.economy.rollups import (
    list_repriced_transcripts,
    read_rate_schedules,
    read_rollup_revision,
    read_transcript_totals,
)
from agent_inbox.economy.totals import HOUR_SECONDS, Period, RollupFilter
from agent_inbox.model.card import Card
from agent_inbox.model.usage import DailySpend, SessionSpend, TopSession, Usage, sum_usage
from agent_inbox.settings import BudgetSettings

_MAX_TOP_SESSIONS = 12


class SpendTracker:
    def __init__(self, db: sqlite3.Connection, sessions: SessionRepository) -> None:
        self._db, self._sessions = db, sessions
        self._usage_by_transcript: dict[int, Usage | None] = {}
        self._revision = 0
        self._daily_spend_cache: tuple[object, DailySpend] = None, DailySpend()
        self.context_windows: dict[str, int] = {}

    def load_changes(self) -> set[str]:
        """Discard the changed totals and return the ids of the sessions that had one loaded."""
        previous_revision, revision = self._revision, read_rollup_revision(self._db)
        if revision == previous_revision:
            return set()
        transcript_ids = list_repriced_transcripts(self._db, previous_revision) if self._usage_by_transcript else []
        loaded_ids = self._usage_by_transcript.keys() & transcript_ids
        card_ids = self._sessions.load_card_ids(loaded_ids).values()
        self.context_windows |= {
            model: schedule.context_window
            for (model, *_), schedule in read_rate_schedules(self._db).items()
            if schedule.context_window
        }
        for transcript_id in loaded_ids:
            del self._usage_by_transcript[transcript_id]
        self._revision = revision
        return set(filter(None, card_ids))

    def load_usage(self, sessions: Iterable[Session]) -> None:
        """Load the totals of `sessions` with one query."""
        transcript_ids = (transcript.id for session in sessions for transcript in session.transcripts)
        if missing_ids := [
            transcript_id for transcript_id in transcript_ids if transcript_id not in self._usage_by_transcript
        ]:
            # The table does not exist before the first pricing.
            usage = read_transcript_totals(self._db, missing_ids) if self._revision else {}
            self._usage_by_transcript |= dict.fromkeys(missing_ids) | usage

    def get_session_usage(self, session: Session) -> Usage | None:
        self.load_usage([session])
        usages = [
            usage for transcript in session.transcripts if (usage := self._usage_by_transcript.get(transcript.id))
        ]
        return usages[0] if len(usages) == 1 else sum_usage(usages) if usages else None

    def get_daily_spend(self, now: float, *, include_month: bool) -> DailySpend:
        if (cache_key := (self._revision, self._sessions.revision, now // 60)) != self._daily_spend_cache[0]:
            self._daily_spend_cache = cache_key, self._compute_daily_spend(now, include_month)
        return self._daily_spend_cache[1]

    def _compute_daily_spend(self, now: float, include_month: bool) -> DailySpend:
        db, day = self._db, date.fromtimestamp(now)
        period, last_hour_usage = Period(day, day), defaultdict[str, Usage](Usage)

        def get_card_id(transcript_id: int) -> str:
            return self._sessions.get_card_id(transcript_id) or ""

        for transcript_id, usage in totals.sum_cost_since(db, now - HOUR_SECONDS, now).items():
            last_hour_usage[get_card_id(transcript_id)] += usage
        today_usage = totals.sum_usage_by_column(db, "file", period, get_key=get_card_id)
        earlier_usage = (
            totals.sum_usage_by_column(db, "file", Period(day.replace(day=1), day - timedelta(1)), get_key=get_card_id)
            if include_month
            else {}
        )
        hour_count = int(now - period.start) // HOUR_SECONDS + 1
        provider_costs = defaultdict[str, list[float]](lambda: [0.0] * hour_count)
        session_costs = defaultdict[str, dict[int, float]](lambda: defaultdict(float))
        for hour, provider, transcript_id, cost in totals.iter_hourly_costs(db, period):
            if cost and 0 <= hour < hour_count:
                provider_costs[provider][hour] += cost
                session_costs[get_card_id(transcript_id)][hour] += cost
        rows = self._sessions.load_rows({*today_usage, *earlier_usage, *last_hour_usage})
        by_session = {
            card_id: SessionSpend(
                rows[card_id].title if card_id in rows else None,
                today_usage.get(card_id, Usage()),
                earlier_usage.get(card_id, Usage()),
                last_hour_usage.get(card_id, Usage()).cost,
                last_hour_usage.get(card_id, Usage()).unpriced_tokens > 0,
                tuple(session_costs[card_id].items()),
            )
            for card_id in {*today_usage, *earlier_usage, *last_hour_usage}
        }
        top_session = max(
            by_session.values(), key=lambda session_spend: session_spend.last_hour_cost, default=SessionSpend()
        )
        return DailySpend(
            by_provider=totals.sum_usage_by_column(db, "provider", period),
            by_hour=tuple(sum(costs[hour] for costs in provider_costs.values()) for hour in range(hour_count)),
            by_provider_and_hour={provider: tuple(costs) for provider, costs in sorted(provider_costs.items())},
            top_sessions=select_top_sessions(
                TopSession(row.id, row.provider, FORGOTTEN_KEY if row.is_forgotten else row.title, today_usage[row.id])
                for row in rows.values()
                if row.id in today_usage
            ),
            last_hour_cost=sum_usage(last_hour_usage.values()).cost,
            has_unpriced_last_hour=sum_usage(last_hour_usage.values()).unpriced_tokens > 0,
            top_session_title=top_session.title if top_session.last_hour_cost else None,
            earlier_in_month=sum_usage(earlier_usage.values()),
            remaining_hours=(period.end - now // 60 * 60) / HOUR_SECONDS,
            by_session=by_session,
        )

    def get_usage_today(self, card_id: str, now: float) -> Usage:
        session, day = self._sessions.get(card_id), date.fromtimestamp(now)
        transcript_ids = [transcript.id for transcript in session.transcripts] if session else []
        return sum_usage(
            totals.sum_usage_by_column(self._db, "provider", Period(day, day), RollupFilter(transcript_ids)).values()
        )


def select_top_sessions(sessions: Iterable[TopSession]) -> tuple[TopSession, ...]:
    def get_sort_key(session: TopSession) -> tuple[float, int, str]:
        return -session.usage.cost, -session.usage.tokens, session.card_id

    used_sessions = (session for session in sessions if session.usage != Usage())
    return tuple(heapq.nsmallest(_MAX_TOP_SESSIONS, used_sessions, key=get_sort_key))


def apply_session_names(spend: DailySpend, names: Mapping[str, str]) -> DailySpend:
    """Return `spend` with `names`, the user's names by card id, in place of the agents' titles."""
    if not (card_ids := names.keys() & spend.by_session.keys()):
        return spend
    by_session = spend.by_session | {
        card_id: replace(spend.by_session[card_id], title=names[card_id]) for card_id in card_ids
    }
    top_session = max(by_session.values(), key=lambda session: session.last_hour_cost)
    return replace(
        spend,
        by_session=by_session,
        top_session_title=top_session.title if top_session.last_hour_cost else None,
        top_sessions=tuple(replace(top, title=names.get(top.card_id, top.title)) for top in spend.top_sessions),
    )


def build_daily_spend(
    spend_tracker: SpendTracker | None, cards: Iterable[Card], budget: BudgetSettings, now: float
) -> DailySpend:
    """Return today's spend including feeds. A run's cost replaces the usage that its session recorded today."""
    is_monthly = budget.per == "month"
    recorded_spend = spend_tracker.get_daily_spend(now, include_month=is_monthly) if spend_tracker else DailySpend()
    by_provider = defaultdict(Usage, recorded_spend.by_provider)
    top_sessions = {session.card_id: session for session in recorded_spend.top_sessions}
    for card in cards:
        if (run_usage := card.get_run_usage_today(now)) is not None:
            replaced_usage = spend_tracker.get_usage_today(card.id, now) if spend_tracker and card.usage else Usage()
            by_provider[card.provider.lower()] += run_usage - replaced_usage
            top_sessions[card.id] = TopSession(card.id, card.provider.lower(), card.title, run_usage)
    nonzero_usage = {provider: usage for provider, usage in by_provider.items() if usage != Usage()}
    return replace(
        recorded_spend,
        by_provider=nonzero_usage,
        top_sessions=select_top_sessions(top_sessions.values()),
        budget=budget.usd or None,
        is_monthly=is_monthly and bool(budget.usd),
    )
