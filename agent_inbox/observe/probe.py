"""Observing live sessions on demand, without indexing."""

import sqlite3
from collections.abc import Mapping

from agent_inbox.discovery.history import History, open_history
from agent_inbox.discovery.sessions import InMemorySessions
from agent_inbox.discovery.store import Root
from agent_inbox.discovery.tails import read_transcript_tails
from agent_inbox.errors import InboxError
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.log import suppress_and_log
from agent_inbox.observe.monitor import ObserverFactory, SessionMonitor
from agent_inbox.observe.state import Observation
from agent_inbox.paths import get_data_directory


class SessionProbe:
    def __init__(
        self, factories: Mapping[str, ObserverFactory], roots: list[Root], listeners: ListenerRegistry
    ) -> None:
        self.sessions = InMemorySessions()
        self.monitor = SessionMonitor(factories, roots, self.sessions, listeners, lambda: None)
        self._roots = roots
        self._history_connection: sqlite3.Connection | None = None

    def observe_sessions(self, extra_paths: tuple[str, ...] = ()) -> dict[str, Observation]:
        """Return observations by card id. The transcripts at `extra_paths` are read in addition to the live ones."""
        return self.monitor.observe_sessions(lambda paths: self._read_transcripts({*paths, *extra_paths}))

    def _read_transcripts(self, paths: set[str]) -> None:
        tails = None
        # The cursors in history are only an optimization.
        with suppress_and_log("read cursors from history.db", InboxError, sqlite3.Error):
            if paths and not self._history_connection and (get_data_directory() / "history.db").exists():
                self._history_connection = open_history(get_data_directory())
            tails = self._history_connection and read_transcript_tails(
                self._roots, paths, History(self._history_connection)
            )
        self.sessions.add_transcripts(*(tails or read_transcript_tails(self._roots, paths, None)))

    def close(self) -> None:
        self.monitor.close()
        if self._history_connection:
            self._history_connection.close()
