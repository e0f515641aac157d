"""Keeping history.db and its cost roll-ups up to date, tolerating database errors other than corruption."""

import sqlite3
from collections.abc import Generator
from contextlib import closing

from agent_inbox.discovery.history import HISTORY_DATABASE, open_history
from agent_inbox.discovery.indexer import Indexer
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.store import Root
from agent_inbox.economy.daily_spend import SpendTracker
from agent_inbox.economy.rollups import RollupCache
from agent_inbox.log import log_exception
from agent_inbox.model.snapshot import IndexProgress
from agent_inbox.model.usage import QuotaWindow
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import get_stores
from agent_inbox.service.factories import read_quota_windows
from agent_inbox.settings import Settings
from agent_inbox.storage import is_busy_error, is_corruption_error
from agent_inbox.storage.backups import write_backup_if_due

_QUOTA_CACHE_SECONDS = 3


class HistorySync:
    def __init__(self, settings: Settings, roots: list[Root]) -> None:
        self.db = open_history(get_data_directory())
        self.sessions = SessionRepository(self.db, get_stores())
        self.indexer = Indexer(self.db, roots)
        self.spend_tracker = SpendTracker(self.db, self.sessions)
        self._roots = roots
        self._quota_cache: tuple[float | None, tuple[QuotaWindow, ...]] = None, ()
        self.incomplete_reason: str | None = None
        self.is_locked = False
        """True if `incomplete_reason` is caused by another process's lock."""
        self._session_cache = SessionCache(self.db, get_stores())
        self._rollup_cache = RollupCache(self.db, settings.prices)

    def index_transcripts(self, paths: set[str] | None = None) -> Generator[IndexProgress]:
        """Index new content in `paths`, or in all transcripts if `paths` is None, and yield the progress."""
        if paths is None:
            self.incomplete_reason, self.is_locked = None, False
        elif self.incomplete_reason:
            return
        try:
            with closing(
                self.indexer.index_all() if paths is None else self.indexer.index_paths(paths)
            ) as progress_updates:
                yield from progress_updates
        except sqlite3.Error as error:
            self._handle_database_error(error)

    def refresh_rollups(self) -> None:
        try:
            if not self.incomplete_reason:
                self._rollup_cache.refresh()
        except sqlite3.Error as error:
            self._handle_database_error(error)

    def back_up_if_due(self) -> None:
        if not self.incomplete_reason:
            write_backup_if_due(get_data_directory() / HISTORY_DATABASE.name, HISTORY_DATABASE)

    def refresh_sessions(self) -> None:
        try:
            if not self.incomplete_reason:
                self._session_cache.refresh()
        except sqlite3.Error as error:
            self._handle_database_error(error)
        if self.incomplete_reason:
            self._session_cache.refresh_temporary_tables()

    def get_quotas(self, now: float) -> tuple[QuotaWindow, ...]:
        if (cache_key := now // _QUOTA_CACHE_SECONDS) != self._quota_cache[0]:
            self._quota_cache = cache_key, read_quota_windows(self._roots, self.db)
        return self._quota_cache[1]

    def _handle_database_error(self, error: sqlite3.Error) -> None:
        if is_corruption_error(error):
            raise error
        log_exception("update history.db", error)
        self.is_locked = is_busy_error(error)
        cause = "another Agent Inbox process, possibly suspended, holds history.db" if self.is_locked else str(error)
        self.incomplete_reason = f"new activity is not counted: {cause}"
