"""Building an immutable `Snapshot` from history, live observations and inbox.db, on a single thread."""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property, partial

from msgspec.structs import replace

from agent_inbox.cards.bands import update_bands
from agent_inbox.cards.cache import CardCache
from agent_inbox.cards.inbox_state import InboxState
from agent_inbox.cards.loader import ALL_CARDS, CardLoader, CardRequest
from agent_inbox.cards.turns import EarlierTurnCache
from agent_inbox.cards.work import CardWorkCache
from agent_inbox.delivery.reconciler import ReceiptReconciler
from agent_inbox.delivery.sender import AnswerSender
from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.sessions import InMemorySessions, SessionLookup
from agent_inbox.economy.daily_spend import apply_session_names, build_daily_spend
from agent_inbox.feed.workspaces import create_feed_reader
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.feeds import FeedRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.log import suppress_and_log
from agent_inbox.model.card import Card, is_in_directories
from agent_inbox.model.snapshot import Diagnostic, IndexProgress, IntegrationStatus, Snapshot
from agent_inbox.model.states import Band, SessionState
from agent_inbox.observe.asks import list_busy_sub_agents
from agent_inbox.observe.monitor import SessionMonitor
from agent_inbox.observe.state import Observation
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import find_roots, get_stores
from agent_inbox.service.actions import LocalActions
from agent_inbox.service.away import get_away_status
from agent_inbox.service.factories import (
    create_installers,
    create_sender,
    create_transport_selector,
    get_observer_factories,
)
from agent_inbox.service.history_sync import HistorySync
from agent_inbox.service.recovery import list_corrupt_file_diagnostics
from agent_inbox.service.remote_pauses import RemotePauseTracker
from agent_inbox.service.sending import send_local_answer
from agent_inbox.settings import Settings
from agent_inbox.storage import check_format
lazy from agent_inbox.discovery.content.search import update_text_index
lazy from agent_inbox.integration.base import Integration
lazy from agent_inbox.service.backend import Actions, Queries
lazy from agent_inbox.service.host_router import HostRouter
lazy from agent_inbox.service.queries import LocalQueries

_STALE_INTEGRATION_MESSAGE = (
    "the integration is from another version or installation of Agent Inbox; run `agent-inbox connect`"
)


class SnapshotBuilder:
    def __init__(
        self,
        settings: Settings,
        directories: list[str],
        wake: Callable[[], None] = lambda: None,
        hosts: HostRouter | None = None,
    ) -> None:
        """`directories` restrict which cards are included. `wake` is called, from any thread, on a change."""
        self.hosts = hosts
        self.roots = find_roots(settings.discovery)
        self.history_sync = HistorySync(settings, self.roots) if self.roots else None
        self.sessions: SessionLookup = self.history_sync.sessions if self.history_sync else InMemorySessions()
        self.card_request = CardRequest()
        """Which old sessions get a card. A card that has been built stays."""
        self._card_loader = CardLoader(self.history_sync.sessions, directories) if self.history_sync else None
        self._settings, self._directories = settings, directories
        self._inbox_db = open_inbox(get_data_directory())
        self._inbox_state = InboxState(self._inbox_db)
        self.answers = AnswerRepository(self._inbox_db)
        self.listeners = self._inbox_state.listeners
        self._waits = self._inbox_state.waits
        transports = create_transport_selector()
        self._reconciler = ReceiptReconciler(self.answers, get_data_directory(), self.sessions, transports)
        is_observing = self.roots and settings.observe.enabled
        self.monitor = (
            SessionMonitor(get_observer_factories(), self.roots, self.sessions, self.listeners, wake)
            if is_observing
            else None
        )
        self.includes_integrations = False
        """Whether snapshots include integration statuses, which requires generating and comparing their files."""
        self._integrations: dict[Integration, IntegrationStatus] | None = None
        self.feeds = create_feed_reader(directories, FeedRepository(self._inbox_db))
        self._work_cache = CardWorkCache(self.history_sync.db, settings.tests.commands) if self.history_sync else None
        self._turn_cache = EarlierTurnCache(self.history_sync.db) if self.history_sync else None
        self._card_cache = CardCache(
            self.sessions,
            self.roots,
            self._inbox_state,
            monitor=self.monitor,
            spend_tracker=self.history_sync.spend_tracker if self.history_sync else None,
            work_cache=self._work_cache,
            turn_cache=self._turn_cache,
            add_transport_status=transports.add_transport_status,
        )
        self._snapshot, self._remote_pauses = Snapshot(), RemotePauseTracker()
        self._changed_ids: set[str] = set()
        self._corruption_diagnostics: list[Diagnostic] = []

    def index_transcripts(self, paths: set[str] | None = None, *, back_up: bool = True) -> Generator[IndexProgress]:
        """Index new content in `paths` (everywhere if None). With `back_up`, a full scan ends with a due backup."""
        if paths is None:
            self._integrations, self._corruption_diagnostics = None, list_corrupt_file_diagnostics()
        if self.history_sync:
            yield from self.history_sync.index_transcripts(paths)
            if back_up and paths is None:
                self.history_sync.back_up_if_due()

    def check_formats(self) -> None:
        """Raise `NewerFormatError` if a newer release has migrated a database."""
        check_format(self._inbox_db)
        if self.history_sync:
            check_format(self.history_sync.db)

    def build_snapshot(
        self,
        indexing_progress: IndexProgress | None = None,
        *,
        refresh_rollups: bool = True,
        max_scan_bytes: int = 256 << 20,
    ) -> Snapshot:
        """Return the current snapshot, with transcripts as far as they are indexed.

        At most `max_scan_bytes` are read to compute the cards' test statuses, and as many for earlier turns' messages.
        """
        history_sync, card_cache = self.history_sync, self._card_cache
        if self._work_cache:
            self._work_cache.call_indexes.remaining_bytes = max_scan_bytes
            self._work_cache.has_pending_test_status = False
        if history_sync:
            if refresh_rollups:
                history_sync.refresh_rollups()
            self._load_history_changes(history_sync)
        observations = self.monitor.observe_sessions() if self.monitor else {}
        self.feeds.refresh_feeds(self.sessions.list_workspaces())
        now = time.time()
        self._update_cards(observations, now)
        if self._turn_cache:
            self._changed_ids |= self._turn_cache.update_turns(max_scan_bytes, now)
            if self._changed_ids:
                card_cache.update_cards(self._changed_ids, observations, self.feeds.runs, now)
                self._changed_ids = set()
        # The cache reports each change once, so the bands are stored before anything else can raise an exception.
        self._snapshot = self._apply_card_changes(*card_cache.take_changes())
        observed_cards = [
            (card_cache.cards[card_id], observation)
            for card_id, observation in observations.items()
            if card_id in card_cache.cards
        ]
        with suppress_and_log("record waits", sqlite3.OperationalError):
            self._waits.record_poll((card for card, _ in observed_cards), now)
        self._snapshot = replace(self._add_metadata(self._snapshot, observed_cards, now), indexing=indexing_progress)
        if self.hosts is None:
            return self._snapshot
        self.hosts.schedule_sync(self._inbox_state)
        merged_snapshot = self.hosts.merge_with_local(self._snapshot, self._inbox_state, now)
        return self._remote_pauses.update_snapshot(merged_snapshot, now)

    def _update_cards(self, observations: dict[str, Observation], now: float) -> None:
        """Rebuild the changed cards, reconcile receipts against them, and rebuild those whose receipts changed."""
        card_cache = self._card_cache
        with suppress_and_log("record scripted turns", sqlite3.OperationalError):
            self._record_scripted_turns(observations)
        card_cache.update_cards(self._changed_ids, observations, self.feeds.runs, now)
        self._changed_ids = set()
        with suppress_and_log("reconcile receipts", sqlite3.OperationalError):
            self._reconciler.reconcile_receipts(card_cache.cards)
        if reconciled_ids := card_cache.refresh_inbox_state():
            card_cache.update_cards(reconciled_ids, observations, self.feeds.runs, now)

    def _add_metadata(self, snapshot: Snapshot, observed_cards: list[tuple[Card, Observation]], now: float) -> Snapshot:
        """Return `snapshot` with the current values of the fields that are not cards."""
        history_sync = self.history_sync
        spend_tracker = history_sync.spend_tracker if history_sync else None
        integrations = tuple(self._get_integrations().values()) if self.includes_integrations else ()
        live_cards = ((card, observation) for card, observation in observed_cards if card.live)
        today = build_daily_spend(spend_tracker, self._card_cache.list_run_cards(), self._settings.budget, now)
        marks = self._inbox_state.marks
        names = {card_id: name for card_id in marks.keys() & today.by_session.keys() if (name := marks[card_id].name)}
        return replace(
            snapshot,
            today=apply_session_names(today, names),
            quotas=history_sync.get_quotas(now) if history_sync else (),
            sources=(*(history_sync.indexer.sources if history_sync else ()), *self.feeds.sources),
            integrations=integrations,
            diagnostics=tuple(self._iter_diagnostics(integrations)),
            untrusted_feeds=self.feeds.untrusted_workspaces,
            away=get_away_status(live_cards, self._get_integrations, self.listeners),
            unloaded=self._card_loader.count_unloaded(self._card_cache.cards) if self._card_loader else (),
            incomplete_reason=history_sync.incomplete_reason if history_sync else None,
        )

    def _iter_diagnostics(self, integrations: Iterable[IntegrationStatus]) -> Iterator[Diagnostic]:
        yield from (Diagnostic(status.path, _STALE_INTEGRATION_MESSAGE) for status in integrations if status.stale)
        yield from self._corruption_diagnostics
        yield from self.feeds.diagnostics
        if self.monitor:
            yield from self.monitor.diagnostics
        if self.history_sync:
            yield from self.history_sync.indexer.diagnostics
            yield from self.history_sync.sessions.list_diagnostics()

    def _load_history_changes(self, history_sync: HistorySync) -> None:
        assert self._card_loader
        sessions, spend_tracker = history_sync.sessions, history_sync.spend_tracker
        history_sync.refresh_sessions()
        # Finding the sessions that exist on several hosts requires every card.
        request = ALL_CARDS if self.hosts else self.card_request
        self._changed_ids |= self._card_loader.select_ids(request, self._card_cache.cards, time.time())
        self._changed_ids |= spend_tracker.load_changes()
        self._changed_ids |= self._card_cache.refresh_inbox_state()
        spend_tracker.load_usage(sessions.load_sessions(self._changed_ids))

    def _record_scripted_turns(self, observations: dict[str, Observation]) -> None:
        for card_id, observation in observations.items():
            if observation.is_scripted and (session := self.sessions.get(card_id)) and session.turn:
                self._inbox_state.record_scripted_turn(card_id, session.turn.started_at)

    def _apply_card_changes(self, removed_cards: list[Card], added_cards: list[Card]) -> Snapshot:
        def filter_cards(cards: list[Card], *, archived: bool) -> list[Card]:
            directories = self._directories
            return [
                card
                for card in cards
                if card.archived is archived and (not directories or is_in_directories(card, directories))
            ]

        previous_snapshot = self._snapshot
        if previous_snapshot.bands and not (removed_cards or added_cards):
            return previous_snapshot
        bands = update_bands(
            previous_snapshot.bands,
            filter_cards(removed_cards, archived=False),
            filter_cards(added_cards, archived=False),
        )
        archive = update_bands(
            {Band.RECENT: previous_snapshot.archived},
            filter_cards(removed_cards, archived=True),
            filter_cards(added_cards, archived=True),
        )
        return replace(previous_snapshot, bands=bands, archived=archive[Band.RECENT])

    def _get_integrations(self) -> dict[Integration, IntegrationStatus]:
        if self._integrations is None:
            self._integrations = {
                installer.integration: installer.status for installer in create_installers(self.roots)
            }
        return self._integrations

    @property
    def has_pending_test_status(self) -> bool:
        """True if another `build_snapshot` call would compute more test statuses, or read more turns' messages."""
        return bool(self._work_cache and self._work_cache.has_pending_test_status) or bool(
            self._turn_cache and self._turn_cache.has_pending_messages
        )

    @cached_property
    def queries(self) -> Queries:
        queries = LocalQueries(self._settings, self._directories)
        return self.hosts.route_queries(queries) if self.hosts else queries

    def update_text_index(self) -> Generator[IndexProgress]:
        """Update the full-text index and yield the progress. Safe to call from any thread."""
        if self.history_sync:
            with closing(open_history(get_data_directory())) as db:
                yield from update_text_index(db, SessionRepository(db, get_stores()), self.roots)

    @property
    def due_answers(self) -> list[tuple[Card, int]]:
        """The card and answer id of each held answer that can be sent, as of the last snapshot."""
        return self._reconciler.ready_answers

    def list_card_ids(self, workspace: str | None = None) -> list[str]:
        """Return the ids of the indexed sessions in `workspace` or anywhere, with or without a card, newest first."""
        return self.history_sync.sessions.list_card_ids(workspace) if self.history_sync else []

    def get_card(self, card_id: str) -> Card | None:
        return self._card_cache.cards.get(card_id)

    def create_actions(self) -> Actions:
        return self.hosts.route_actions(self.create_local_actions()) if self.hosts else self.create_local_actions()

    def create_local_actions(self) -> LocalActions:
        return LocalActions(get_data_directory(), partial(send_local_answer, self.roots))

    def create_sender(self) -> AnswerSender:
        return create_sender(self.roots)

    def get_live_paths(self) -> set[str]:
        """Return the paths of the files that are likely to be appended to."""
        paths = {f"{root.path}/{name}" for root in self.roots for name in root.store.polled_files}
        for card in self._card_cache.list_volatile_cards():
            if (card.live or card.state is SessionState.UNKNOWN) and (session := self.sessions.get(card.id)):
                paths.update(
                    transcript.path for transcript in (session.main_transcript, *list_busy_sub_agents(session, None))
                )
        return paths

    def has_missing_transcript(self) -> bool:
        """Return True if a live, non-idle agent has no indexed transcript."""
        return any(
            card.live
            and card.state is not SessionState.IDLE
            and not (card.is_running_job or self.sessions.get(card.id))
            for card in self._card_cache.list_volatile_cards()
        )

    def close(self) -> None:
        with suppress_and_log("save waits", sqlite3.Error):
            self._waits.save_waits()
        if self.monitor:
            self.monitor.close()
        if self.history_sync:
            self.history_sync.db.close()
        self._inbox_db.close()
