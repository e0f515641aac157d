"""The persistent state of feeds: which are trusted, and their last valid runs."""

import os
import sqlite3
from collections.abc import Iterable

import msgspec

from agent_inbox.model.feed_run import Run
lazy from agent_inbox.inbox.redaction import redact_run


class FeedRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def list_trusted_workspaces(self) -> set[str]:
        return {os.fsdecode(path) for (path,) in self._db.execute("SELECT workspace FROM trusted_feeds")}

    def trust_workspace(self, workspace: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO trusted_feeds VALUES (?)", (os.fsencode(workspace),))

    def revoke_trust(self, workspace: str) -> None:
        self._db.execute("DELETE FROM trusted_feeds WHERE workspace = ?", (os.fsencode(workspace),))

    def list_workspaces(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._db.execute("SELECT workspace FROM last_good_feeds")]

    def load_last_valid_runs(self, workspace: str) -> tuple[Run, ...]:
        runs = msgspec.json.decode(self._load_encoded_runs(workspace), type=list[Run])
        return tuple(msgspec.structs.replace(run, workspace=workspace) for run in runs)

    def redact_runs(self, runs: Iterable[Run]) -> tuple[Run, ...]:
        return tuple(map(redact_run, runs))

    def save_runs(self, workspace: str, runs: tuple[Run, ...]) -> None:
        # The path is the key, and need not be valid Unicode.
        encoded = msgspec.json.encode([msgspec.structs.replace(run, workspace="") for run in runs])
        if encoded != self._load_encoded_runs(workspace):
            self._db.execute("INSERT OR REPLACE INTO last_good_feeds VALUES (?, ?)", (os.fsencode(workspace), encoded))

    def _load_encoded_runs(self, workspace: str) -> bytes:
        query = "SELECT runs FROM last_good_feeds WHERE workspace = ?"
        row = self._db.execute(query, (os.fsencode(workspace),)).fetchone()
        return row[0] if row else b"[]"
