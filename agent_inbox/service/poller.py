"""The poller thread, which keeps a board's snapshot up to date."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from msgspec.structs import replace

from agent_inbox.cards.loader import CardRequest
from agent_inbox.errors import InboxError, describe_error
from agent_inbox.inbox.away import AWAY_FLAG_NAME
from agent_inbox.log import log_exception, suppress_and_log
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import IndexProgress, Snapshot
from agent_inbox.paths import get_data_directory
from agent_inbox.service.recovery import get_database_inodes, repair_after_error
from agent_inbox.service.snapshots import SnapshotBuilder
from agent_inbox.settings import Settings
from agent_inbox.storage import NewerFormatError, is_busy_error, is_corruption_error
lazy from agent_inbox.installation import pin_installation
lazy from agent_inbox.service.backend import Queries
lazy from agent_inbox.service.file_events import FileEventWatcher
lazy from agent_inbox.service.host_router import HostRouter

_POLL_INTERVAL_SECONDS = 0.8
_MIN_POLL_DELAY_SECONDS = 0.04
_PROGRESS_INTERVAL_SECONDS = 0.4
_RESEND_DELAY_SECONDS = 3
_PIN_DELAY_SECONDS = 0.3
_MAX_SCAN_BYTES = 4 << 20
# (min seconds, max seconds, CPU fraction) for full scans of the stores, keyed by whether file events are reliable.
# The maximum applies if a scan was measured as slow because the process was suspended.
_FULL_SCAN_LIMITS = {True: (30, 600, 1 / 1500), False: (2, 60, 1 / 75)}
_LOCK_RETRY_SECONDS = 2


def _start_pin_timer() -> threading.Timer:
    """Schedule `pin_installation` after a delay, so that it does not compete with rendering the first rows."""
    timer = threading.Timer(_PIN_DELAY_SECONDS, lambda: pin_installation())
    timer.daemon = True
    timer.start()
    return timer


class Poller:
    """The `Backend` of real sessions. Its thread owns `builder`."""

    def __init__(
        self,
        settings: Settings,
        directories: list[str],
        *,
        read_only: bool,
        connect_hosts: Callable[[Callable[[], None]], HostRouter] | None = None,
    ) -> None:
        """`connect_hosts` gets the function that wakes the poller."""
        self.read_only = read_only
        self.label = "Read-only: nothing here reaches an agent" if read_only else None
        self._senders: dict[str, tuple[threading.Thread, float]] = {}
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._hosts = connect_hosts(self.wake) if connect_hosts else None
        self._create_builder = partial(SnapshotBuilder, settings, directories, self.wake, self._hosts)
        self.builder = self._create_builder()
        self._listener_stack = ExitStack()
        self._database_inodes = get_database_inodes()
        self.actions = self.builder.create_actions()
        self._unexplained_error: str | None = None
        self._thread = threading.Thread(target=self._run_poll_loop, name="poller", daemon=True)
        self._on_snapshot: Callable[[Snapshot], None] = lambda _: None
        self._snapshot = Snapshot()
        # One tuple, so that the poller thread reads a request together with its callback.
        self._card_request: tuple[CardRequest, Callable[[], None] | None] = CardRequest(), None
        self._served_card_request: object = None
        self._file_watcher: FileEventWatcher | None = None
        self._text_thread: threading.Thread | None = None
        self._pin_timer: threading.Timer | None = None
        self._modified_paths: set[str] = set()
        self._modified_paths_lock = threading.Lock()
        self._is_full_scan_forced = True
        self._is_full_scan_requested = self._is_text_indexing_requested = self.is_indexing_text = False
        self._was_locked = self._is_listening = self._is_backup_check_due = False
        self._last_full_scan_at = 0.0

    @property
    def queries(self) -> Queries:
        return self.builder.queries

    def start(self, on_snapshot: Callable[[Snapshot], None]) -> None:
        self._on_snapshot = on_snapshot
        self._thread.start()

    def get_current_time(self) -> float:
        return time.time()

    def wake(self) -> None:
        self._wake_event.set()

    def refresh(self) -> None:
        """Force a full scan, and retry the connections to remote hosts."""
        if self._hosts:
            self._hosts.retry_connections()
        self._is_full_scan_forced = True
        self.wake()

    def stop(self) -> None:
        self._stop_event.set()
        self.wake()
        if self._thread.is_alive():
            # An interrupted transaction is rolled back, so a slow one need not be awaited.
            self._thread.join(0.5)
        if self._hosts:
            self._hosts.close()

    def _run_poll_loop(self) -> None:
        while not self._stop_event.is_set():
            started_at = time.monotonic()
            self._wake_event.clear()
            try:
                self._poll_with_recovery()
            except NewerFormatError as error:
                # Held answers must not wait for a listener that cannot send them.
                self._stop_listening()
                self._publish_snapshot(replace(self._snapshot, incomplete_reason=f"updates have stopped: {error}"))
            except Exception as error:
                log_exception("poll", error)
                self._was_locked |= is_busy_error(error)
                self._publish_snapshot(
                    replace(
                        self._snapshot, incomplete_reason=f"this board is not being updated: {describe_error(error)}"
                    )
                )
            # Limit polling to a third of a core, regardless of how many agents are writing.
            self._stop_event.wait(min(max(_MIN_POLL_DELAY_SECONDS, 2 * (time.monotonic() - started_at)), 0.15))
            self._wake_event.wait(_POLL_INTERVAL_SECONDS)
        self._close_builder()

    def _start_listening(self) -> None:
        """Register as a listener. Called on every poll, because inbox.db may have been locked."""
        if not (self.read_only or self._is_listening):
            with suppress_and_log("register the board as a listener", sqlite3.Error, OSError):
                self._listener_stack.enter_context(self.builder.listeners.register_listener())
                self._is_listening = True

    def _stop_listening(self) -> None:
        self._listener_stack.close()
        self._is_listening = False

    def _close_builder(self) -> None:
        self._stop_listening()
        self.builder.close()

    def _poll_with_recovery(self) -> None:
        if get_database_inodes() != self._database_inodes:
            self._reopen_databases()
        try:
            self._poll_once()
        except Exception as error:
            # The integrity check reads every database, so it is not repeated for an error that it did not explain.
            error_key, last_error_key = repr(error), self._unexplained_error
            self._unexplained_error = error_key
            if (error_key == last_error_key and not is_corruption_error(error)) or not repair_after_error(error):
                raise
            log_exception("poll a corrupt database", error)
            self._unexplained_error = None
            self._reopen_databases()
            self._poll_once()

    def _reopen_databases(self) -> None:
        new_builder = self._create_builder()
        self._close_builder()
        self.builder, self._database_inodes, self._is_full_scan_forced = new_builder, get_database_inodes(), True
        self.actions = new_builder.create_actions()

    def _poll_once(self) -> None:
        self.builder.check_formats()
        self._start_listening()
        if self._is_full_scan_due():
            self._run_full_scan()
        else:
            self._index_transcripts(self._take_modified_paths())
        if self._stop_event.is_set():
            return
        # The first snapshot skips test statuses and integration files, so that the first rows appear sooner.
        self._build_and_publish(None, max_scan_bytes=_MAX_SCAN_BYTES if self._snapshot.bands else 0)
        if self.builder.has_pending_test_status or not self.builder.includes_integrations:
            self.builder.includes_integrations = True
            self.wake()
        if not self.read_only:
            self._start_senders()
        self._start_text_indexing()
        self._update_watches()
        if self._is_backup_check_due and self.builder.history_sync:
            self._is_backup_check_due = False
            self.builder.history_sync.back_up_if_due()

    def request_cards(self, request: CardRequest, on_loaded: Callable[[], None] | None = None) -> None:
        self._card_request = request, on_loaded
        self.wake()

    def request_text_indexing(self) -> None:
        # A search that runs before the indexing starts must know that it has to be repeated.
        self._is_text_indexing_requested = self.is_indexing_text = True
        self.wake()

    def _start_text_indexing(self) -> None:
        if self._is_text_indexing_requested and not (self._text_thread and self._text_thread.is_alive()):
            self._is_text_indexing_requested = False
            self.is_indexing_text = (get_data_directory() / "search.db").exists()
            if self.is_indexing_text:
                self._text_thread = threading.Thread(target=self._update_text_index, name="text", daemon=True)
                self._text_thread.start()

    def _update_text_index(self) -> None:
        # Content that could not be stored is read again by the next update.
        with suppress_and_log("update the text index", InboxError, sqlite3.Error, OSError):
            for _ in self.builder.update_text_index():
                if self._stop_event.wait(0.002):
                    break
        self.is_indexing_text = self._is_text_indexing_requested

    def _start_senders(self) -> None:
        """Send each due answer on a non-daemon thread, so that quitting leaves no text partially typed."""
        now = time.monotonic()
        self._senders = {
            card_id: entry for card_id, entry in self._senders.items() if entry[0].is_alive() or now < entry[1]
        }
        for card, answer_id in self.builder.due_answers:
            if card.id not in self._senders:
                sender = threading.Thread(
                    target=self._send_held_answer, args=(card, answer_id), name="sender", daemon=False
                )
                self._senders[card.id] = sender, now + _RESEND_DELAY_SECONDS
                sender.start()

    def _send_held_answer(self, card: Card, answer_id: int) -> None:
        # An orphaned claim becomes an uncertain receipt, and a traceback would be printed over the board.
        with suppress_and_log("send a held answer", Exception):
            self.builder.create_sender().send_held_answer(card, answer_id)
        self.wake()

    def _is_full_scan_due(self) -> bool:
        history_sync, elapsed = self.builder.history_sync, time.monotonic() - self._last_full_scan_at
        if self._is_full_scan_forced or self._was_locked or (history_sync and history_sync.is_locked):
            return self._is_full_scan_forced or elapsed > _LOCK_RETRY_SECONDS
        can_rely_on_events = not (
            self._is_full_scan_requested or self.builder.has_missing_transcript() or self._snapshot.incomplete_reason
        )
        min_interval, max_interval, cpu_fraction = _FULL_SCAN_LIMITS[
            can_rely_on_events and self._file_watcher is not None and not self._file_watcher.has_failed_watch
        ]
        return elapsed > min(
            max(min_interval, history_sync.indexer.walk_seconds / cpu_fraction if history_sync else 0), max_interval
        )

    def _run_full_scan(self) -> None:
        if self._is_full_scan_forced:
            self.builder.feeds.reset_search()
        self._is_full_scan_forced, self._is_full_scan_requested, self._is_text_indexing_requested = False, False, True
        self._was_locked, self._is_backup_check_due = False, True
        self._index_transcripts(None)
        self._last_full_scan_at = time.monotonic()

    def _index_transcripts(self, paths: set[str] | None) -> None:
        """Index `paths` (all transcripts if None), publishing progress snapshots if that is slow."""
        next_progress_at = time.monotonic() + _PROGRESS_INTERVAL_SECONDS / 2
        with closing(self.builder.index_transcripts(paths, back_up=False)) as progress_updates:
            for progress in progress_updates:
                if self._stop_event.is_set():
                    break
                # The first rows replace an empty progress snapshot without a delay.
                shown_progress = self._snapshot.indexing
                has_first_rows = shown_progress and not shown_progress.done_bytes and progress.done_bytes
                if has_first_rows or time.monotonic() > next_progress_at:
                    self._publish_progress(progress)
                    next_progress_at = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def _publish_progress(self, progress: IndexProgress) -> None:
        # Index live sessions ahead of the backlog, so that their state stays accurate.
        for _ in self.builder.index_transcripts(self._take_modified_paths()):
            if self._stop_event.is_set():
                return
        # The first rows do not wait for the price list.
        self._build_and_publish(progress, refresh_rollups=bool(self._snapshot.cards), max_scan_bytes=0)

    def _build_and_publish(
        self, progress: IndexProgress | None, *, refresh_rollups: bool = True, max_scan_bytes: int
    ) -> None:
        card_request = self._card_request
        self.builder.card_request, on_loaded = card_request
        self._publish_snapshot(
            self.builder.build_snapshot(progress, refresh_rollups=refresh_rollups, max_scan_bytes=max_scan_bytes)
        )
        if on_loaded and card_request is not self._served_card_request:
            self._served_card_request = card_request
            on_loaded()

    def _take_modified_paths(self) -> set[str]:
        with self._modified_paths_lock:
            paths, self._modified_paths = self._modified_paths, set()
        return paths | self.builder.get_live_paths()

    def _publish_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot != self._snapshot and not self._stop_event.is_set():
            self._snapshot = snapshot
            self._on_snapshot(snapshot)
            self._pin_timer = self._pin_timer or _start_pin_timer()

    def _update_watches(self) -> None:
        builder, self._file_watcher = self.builder, self._file_watcher or FileEventWatcher()
        store_directories = [directory for root in builder.roots for directory in root.store.get_watch_paths(root)]
        other_directories = [
            *(builder.monitor.list_watched_directories() if builder.monitor else ()),
            *builder.feeds.directories,
        ]
        self._file_watcher.watch_directories(other_directories, lambda _: self.wake(), recursive=False)
        self._file_watcher.watch_directories(
            [str(get_data_directory())], self._on_data_directory_event, recursive=False
        )
        if self._file_watcher.watch_directories(
            store_directories, self._on_store_event, recursive=True, is_transcript_path=self._is_transcript_path
        ):
            self._is_full_scan_forced = True
            self.wake()

    def _is_transcript_path(self, path: str) -> bool:
        return any(root.store.is_transcript_path(path) for root in self.builder.roots)

    def _on_data_directory_event(self, path: str | None) -> None:
        if path and path.endswith(("inbox.db", AWAY_FLAG_NAME)):
            self.wake()

    def _on_store_event(self, path: str | None) -> None:
        if path is None:
            self._is_full_scan_requested = True
        else:
            with self._modified_paths_lock:
                self._modified_paths.add(path)
        self.wake()
