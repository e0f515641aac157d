"""On-demand queries. They read files, so a board calls them from a worker thread."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property

from agent_inbox.discovery.content.call_index_cache import CallIndexCache, LocatedCalls
from agent_inbox.discovery.content.conversation import read_page
from agent_inbox.discovery.content.search import HistorySearcher
from agent_inbox.discovery.content.work_summary import build_file_diffs, build_work_summary
from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.sessions import Session, Transcript
from agent_inbox.discovery.tool_stats import load_tool_stats
from agent_inbox.economy.reports import ReportBuilder
from agent_inbox.economy.totals import Period, sum_cost_since
from agent_inbox.errors import InboxError
from agent_inbox.inbox.marks import MarkRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.model.card import Card
from agent_inbox.model.details import (
    FileDiff,
    SearchResults,
    SessionDetails,
    TranscriptPage,
    TranscriptPosition,
    TranscriptStep,
    WorkingTree,
    WorkSummary,
)
from agent_inbox.model.reports import EconomyReport, ReportFilter, UsageReport
from agent_inbox.model.usage import Grouping, Usage, sum_usage
from agent_inbox.observe.navigation import capture_screen, get_card_panes
from agent_inbox.observe.working_tree import read_working_tree
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import get_stores
from agent_inbox.service.backend import Queries
from agent_inbox.service.session_details import build_details
from agent_inbox.settings import Settings
from agent_inbox.storage import read_transaction
from agent_inbox.text import truncate_line

_INDEX_CHUNK_BYTES = 4 << 20


class LocalQueries:
    """Any thread may call it. Its connection and caches are its own, and `_lock` guards them."""

    def __init__(self, settings: Settings, directories: list[str]) -> None:
        self.stop_event = threading.Event()
        self._settings, self._directories = settings, directories
        self._lock = threading.Lock()

    @cached_property
    def _db(self) -> sqlite3.Connection:
        return open_history(get_data_directory())

    @cached_property
    def _sessions(self) -> SessionRepository:
        return SessionRepository(self._db, get_stores())

    @cached_property
    def _session_cache(self) -> SessionCache:
        return SessionCache(self._db, get_stores())

    @cached_property
    def _call_indexes(self) -> CallIndexCache:
        return CallIndexCache(self._db, self._settings.tests.commands)

    @cached_property
    def _searcher(self) -> HistorySearcher:
        return HistorySearcher(self._db, self._sessions)

    @contextmanager
    def _lock_history(self) -> Iterator[None]:
        """Hold `_lock`, with `_sessions` up to date."""
        with self._lock:
            self._session_cache.refresh_temporary_tables()
            self._sessions.take_changes()
            yield

    def _get_session(self, card_id: str) -> Session | None:
        if not self._settings.discovery.enabled:
            return None
        with self._lock_history():
            return self._sessions.get(card_id)

    def _find_path_by_suffix(self, stem_suffix: str) -> str | None:
        with self._lock:
            return self._sessions.find_path_by_suffix(stem_suffix)

    def get_details(self, card: Card) -> SessionDetails:
        session = self._get_session(card.id)
        with self._lock:
            return build_details(self._db, session, is_live=card.live) if session else SessionDetails()

    def get_work_summary(self, card: Card) -> WorkSummary:
        session = self._get_session(card.id)
        if session is None:
            return WorkSummary()
        with self._lock:
            changes = load_tool_stats(self._db, session)[2]
        return build_work_summary(self._list_calls(card), session, changes, is_live=card.live)

    def get_diffs(self, card: Card) -> tuple[FileDiff, ...]:
        session_diffs = (
            build_file_diffs(self._list_calls(card), changes) if (changes := self.get_details(card).files) else ()
        )
        session_paths = {diff.change.path.removeprefix(f"{card.workspace}/") for diff in session_diffs}
        feed_changes = (change for change in (card.run.files if card.run else ()) if change.path not in session_paths)
        return (
            *session_diffs,
            *(FileDiff(change, notes=("Reported by the feed, with no diff",)) for change in feed_changes),
        )

    def _list_calls(self, card: Card) -> LocatedCalls:
        """Return the card's calls, indexing in chunks so that a large transcript blocks neither queries nor exit."""
        while (session := self._get_session(card.id)) and not self.stop_event.is_set():
            with self._lock:
                self._call_indexes.remaining_bytes = _INDEX_CHUNK_BYTES
                if (calls := self._call_indexes.list_calls(session)) is not None:
                    return calls
            self.stop_event.wait(0.001)
        return []

    def get_working_tree(self, card: Card, *, with_diffs: bool) -> WorkingTree:
        return read_working_tree(card.workspace, with_diffs=with_diffs)

    def read_transcript_page(self, card: Card, end: TranscriptPosition | None) -> TranscriptPage:
        session = self._get_session(card.id)
        if session is None or not session.main_transcript.is_present:
            raise InboxError(
                f"the transcript of {card.id} no longer exists"
                if session or not (card.live or card.run or card.items)
                else f"card {card.id} has no transcript"
            )
        return self._read_page(session.main_transcript, card.id, end)

    def read_sub_agent_page(self, card: Card, agent_id: str, end: TranscriptPosition | None) -> TranscriptPage:
        session, label = self._get_session(card.id), f"sub-agent {truncate_line(agent_id, 80)}"
        transcript = session.find_agent_transcript(agent_id) if session else None
        if transcript is None:
            raise InboxError(f"{card.id} has no {label}")
        if not transcript.is_present:
            raise InboxError(f"the transcript of {label} no longer exists")
        return self._read_page(transcript, label, end)

    def _read_page(self, transcript: Transcript, label: str, end: TranscriptPosition | None) -> TranscriptPage:
        is_sub_agent = bool(transcript.summary.agent_id)
        try:
            return read_page(
                transcript.store, transcript.path, self._find_path_by_suffix, end, is_sub_agent=is_sub_agent
            )
        except OSError as error:
            raise InboxError(f"the transcript of {label} cannot be read: {error.strerror}") from error

    def capture_pane(self, card: Card, pane_id: str) -> str:
        pane = next((candidate for candidate in get_card_panes(card) if candidate.id == pane_id), None)
        if pane is None:
            raise InboxError(f"pane {pane_id} no longer belongs to {card.id}")
        return capture_screen(pane)

    def get_cost_since(self, since: float, excluded_ids: frozenset[str] = frozenset()) -> float:
        return self._sum_cost_since(since, excluded_ids).cost

    def has_unpriced_usage_since(self, since: float) -> bool:
        return self._sum_cost_since(since, frozenset()).unpriced_tokens > 0

    def _sum_cost_since(self, since: float, excluded_ids: frozenset[str]) -> Usage:
        if not self._settings.discovery.enabled:
            return Usage()
        with self._lock_history():
            usage_by_transcript = sum_cost_since(self._db, since, time.time())
            card_ids = self._sessions.load_card_ids(usage_by_transcript)
        return sum_usage(
            usage for transcript_id, usage in usage_by_transcript.items() if card_ids[transcript_id] not in excluded_ids
        )

    def list_project_sessions(self, project_key: str) -> frozenset[str]:
        """Return the ids of this machine's sessions in the report row `project_key`, with or without a card."""
        if not self._settings.discovery.enabled:
            return frozenset()
        with self._lock_history():
            projects = ReportBuilder(self._db, self._sessions, self._directories).map_cards_to_projects(ReportFilter())
        return frozenset(card_id for card_id, key in projects.items() if key == project_key)

    def search(self, text: str) -> SearchResults:
        if not self._settings.discovery.enabled:
            return SearchResults()
        with closing(open_inbox(get_data_directory())) as inbox_db:
            custom_titles = {
                card_id: mark.name for card_id, mark in MarkRepository(inbox_db).load_marks().items() if mark.name
            }
        with self._lock_history():
            return self._searcher.search(text, custom_titles)

    def build_economy_report(
        self, grouping: Grouping, period: Period, report_filter: ReportFilter, cards: Sequence[Card]
    ) -> EconomyReport:
        """Build the economy report. `cards` supply the open turns, the open waits and the feed-reported usage."""
        if not self._settings.discovery.enabled:
            return EconomyReport(UsageReport(grouping))
        with self._lock_history(), read_transaction(self._db):
            report_builder = ReportBuilder(self._db, self._sessions, self._directories)
            return report_builder.build_economy_report(
                grouping, period, report_filter, cards, self._settings.attention, time.time()
            )


def read_conversation_page(
    queries: Queries, card: Card, agent_id: str | None, end: TranscriptPosition | None
) -> TranscriptPage:
    """Return a page of the sub-agent `agent_id`, or of the card's own conversation if that is None."""
    if agent_id is None:
        return queries.read_transcript_page(card, end)
    return queries.read_sub_agent_page(card, agent_id, end)


def read_last_steps(
    queries: Queries, card: Card, count: int, agent_id: str | None = None
) -> tuple[list[TranscriptStep], bool]:
    """Return the last `count` steps of the card's conversation or of a sub-agent's, and whether earlier steps exist.

    An unreadable transcript of the card has no steps. That of a sub-agent raises `InboxError`.
    """
    steps, end = list[TranscriptStep](), None
    with suppress(InboxError) if agent_id is None else nullcontext():
        while len(steps) <= count:
            page = read_conversation_page(queries, card, agent_id, end)
            steps, end = [*page.steps, *steps], page.start
            if end is None:
                break
    return steps[max(len(steps) - count, 0) :], len(steps) > count
