"""The processes that listen for answers, and the process-to-session bindings that integrations report."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from agent_inbox.log import suppress_and_log
from agent_inbox.process_start_time import get_start_time
from agent_inbox.storage import write_transaction
from agent_inbox.storage.locks import FileLocks

_BINDING_RETENTION_SECONDS = 90 * 86_400


class Listener(NamedTuple):
    token: str
    card_id: str | None
    """`None` for a listener that sends the held replies of every card."""
    call_id: str | None
    rule: str | None


class ProcessBinding(NamedTuple):
    session_id: str
    state: str | None
    dialog: str | None
    updated_at: float


class ListenerRegistry:
    def __init__(self, db: sqlite3.Connection, data_directory: Path) -> None:
        self._db = db
        self._locks = FileLocks(data_directory)

    @contextmanager
    def register_listener(
        self, card_id: str | None = None, call_id: str | None = None, rule: str | None = None
    ) -> Iterator[str]:
        for (existing_token,) in self._db.execute("SELECT token FROM listeners").fetchall():
            if not self._locks.is_held(existing_token):
                self._remove_listener(existing_token)
        token = f"listener-{os.urandom(8).hex()}"
        with self._locks.acquire_lock(token):
            try:
                self._db.execute("INSERT INTO listeners VALUES (?, ?, ?, ?)", (token, card_id, call_id, rule))
                yield token
            finally:
                with suppress_and_log("unregister a listener", sqlite3.Error):
                    self._remove_listener(token)

    def _remove_listener(self, token: str) -> None:
        self._locks.remove_lock(token)
        self._db.execute("DELETE FROM listeners WHERE token = ?", (token,))

    def list_listeners(self, card_id: str | None) -> list[Listener]:
        rows = self._db.execute("SELECT * FROM listeners WHERE card IS ?", (card_id,)).fetchall()
        return [Listener(*row) for row in rows if self._locks.is_held(row[0])]

    def register_waiter(self, item_id: str) -> AbstractContextManager[str]:
        return self.register_listener(f"item:{item_id}")

    def is_awaited(self, item_id: str) -> bool:
        """Return whether a command is blocked on `item_id`, and will read its answer."""
        return bool(self.list_listeners(f"item:{item_id}"))

    def bind_process(self, pid: int, card_id: str, state: str | None = None, dialog: str | None = None) -> None:
        now = time.time()
        if (start_time := get_start_time(pid)) is not None:
            with write_transaction(self._db):
                self._db.execute("DELETE FROM ties WHERE at < ?", (now - _BINDING_RETENTION_SECONDS,))
                self._db.execute(
                    "REPLACE INTO ties VALUES (?, ?, ?, ?, ?, ?)", (pid, start_time, card_id, state, dialog, now)
                )

    def find_binding(self, pid: int, provider: str) -> ProcessBinding | None:
        """Return the binding of `pid`, ignoring that of an earlier process with the same pid."""
        row = self._db.execute("SELECT started, session, state, dialog, at FROM ties WHERE pid = ?", (pid,)).fetchone()
        is_same_process = row and row[1].startswith(f"{provider}:") and row[0] == get_start_time(pid)
        return ProcessBinding(row[1].partition(":")[2], *row[2:]) if is_same_process else None

    def list_cards_with_held_answers(self, prefix: str) -> set[str]:
        """Return the card ids that start with `prefix` and have a held answer."""
        rows = self._db.execute("SELECT card FROM answers WHERE status = 'held'")
        return {card_id for (card_id,) in rows if card_id.startswith(prefix)}
