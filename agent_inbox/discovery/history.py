"""history.db: storing index batches, each in the same transaction as its cursor."""

import os
import sqlite3
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import msgspec
from msgspec import Struct

from agent_inbox.discovery.batches import Cursor, IndexBatch, ReadMode, TranscriptVersion
from agent_inbox.discovery.deduplication import (
    DuplicateResolver,
    mark_spend_changed,
)
from agent_inbox.discovery.recovery import restore_history_invariants
from agent_inbox.discovery.redaction import hash_path, load_forgotten_keys, redact_result, restore_workspace_metadata
from agent_inbox.discovery.row_writer import RowWriter
from agent_inbox.discovery.schema import MIGRATIONS
from agent_inbox.discovery.shared_metadata import WORKSPACE_KEY_PREFIX, build_repository_key, build_workspace_key
from agent_inbox.discovery.store import TranscriptRef
from agent_inbox.discovery.tasks import IndexResult
from agent_inbox.git import find_repository
from agent_inbox.storage import (
    IN_JSON_ARRAY,
    DatabaseSpec,
    VersionedConnection,
    encode_json_array,
    open_database,
    read_transaction,
    write_transaction,
)
from agent_inbox.text import sanitize_text
lazy from agent_inbox.storage.backups import expire_backup, query_backup

_PATH_CONDITION = "path = ? AND presence != 'replaced'"

_PATHS_PER_QUERY = 500


class _SummaryWorkspace(Struct):
    workspace: str | None = None


HISTORY_DATABASE = DatabaseSpec(
    "history.db",
    MIGRATIONS,
    restore_history_invariants,
    backup_tables=("files", "responses", "turns", "notes", "forgotten"),
    json_columns={"files": ("summary", "memory"), "turns": ("calls", "edits"), "digests": ("digest",)},
)


def open_history(data_directory: Path) -> sqlite3.Connection:
    db = open_database(data_directory, HISTORY_DATABASE)
    db.execute("PRAGMA cache_size = -16000")
    # A cache spill would block readers for the rest of the transaction.
    db.execute("PRAGMA cache_spill = OFF")
    return db


class History:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def load_present_versions(self) -> dict[str, tuple[TranscriptVersion, str]]:
        """Return the version and reader signature of each present file as last indexed, by path."""
        rows = self._db.execute("SELECT path, size, modified_ns, inode, reader FROM files WHERE presence = 'present'")
        return {os.fsdecode(row[0]): (row[1:4], row[4]) for row in rows}

    def load_providers(self, keys: Sequence[str]) -> dict[str, str]:
        """Return the provider of each transcript in `keys`."""
        query = f"SELECT provider FROM files WHERE {_PATH_CONDITION}"
        with read_transaction(self._db):
            return {key: provider for key in keys for (provider,) in self._db.execute(query, (os.fsencode(key),))}

    def load_cursors(self, paths: Sequence[str]) -> dict[str, Cursor]:
        """Return the cursor of each of `paths` that has been indexed."""
        return {path: cursor for path, (_, cursor) in self._load_file_rows(paths).items()}

    def _load_file_rows(self, paths: Sequence[str]) -> dict[str, tuple[int, Cursor]]:
        paths_by_stored_path = {os.fsencode(key): path for path in paths for key in (path, hash_path(path))}
        return {
            paths_by_stored_path[row[0]]: (row[1], Cursor(row[2:5], *row[5:]))
            for stored_paths in batched(paths_by_stored_path, _PATHS_PER_QUERY, strict=False)
            for row in self._db.execute(
                "SELECT path, id, size, modified_ns, inode, reader, offset, fingerprint, summary, memory FROM files"
                f" WHERE path IN ({', '.join('?' * len(stored_paths))}) AND presence != 'replaced'",
                stored_paths,
            )
        }

    def mark_missing(self, paths: Sequence[str]) -> None:
        with write_transaction(self._db):
            revision = self.get_next_revision()
            query = f"SELECT revision FROM files WHERE {_PATH_CONDITION}"
            rows = [row for path in paths for row in self._db.execute(query, (os.fsencode(path),))]
            # History is now the only record of these files.
            self._expire_backup_before(max((row[0] for row in rows), default=0))
            self._db.executemany(
                f"UPDATE files SET presence = 'missing', revision = ? WHERE {_PATH_CONDITION}",
                [(revision, os.fsencode(path)) for path in paths],
            )

    def store_results(self, results: list[IndexResult]) -> list[IndexResult]:
        """Store `results`. Skip and return those whose cursor another process has advanced in the meantime."""
        conflicting_results, row_writer = [], RowWriter(self._db)
        forgotten_keys = load_forgotten_keys(self._db)
        workspace_metadata = _build_workspace_metadata([redact_result(result, forgotten_keys)[1] for result in results])
        with write_transaction(self._db):
            revision, forgotten_keys = self.get_next_revision(), load_forgotten_keys(self._db)
            self._store_shared_metadata(workspace_metadata, revision)
            file_rows, visited_keys = self._load_file_rows([result.task.ref.key for result in results]), set[str]()
            for result in results:
                # A large file has several results, and restoring a forgotten workspace changes other files' rows.
                if (key := result.task.ref.key) in visited_keys or forgotten_keys:
                    file_rows |= self._load_file_rows([key])
                visited_keys.add(key)
                file_id, cursor = file_rows.get(key, (None, None))
                if cursor == result.task.cursor:
                    ref, batch = redact_result(result, forgotten_keys)
                    restore_workspace_metadata(self._db, ref, batch, forgotten_keys)
                    self._store_batch(ref, batch, file_id, revision, row_writer)
                else:
                    conflicting_results.append(result)
            row_writer.flush()
            resolver = DuplicateResolver(self._db)
            for table, keys in row_writer.unresolved_keys.items():
                resolver.resolve_keys(table, keys)
        # The backup's rows for a reindexed file may have other keys, and would be counted in addition to the new ones.
        if any(result.batch.mode is ReadMode.REINDEX for result in results) and isinstance(
            self._db, VersionedConnection
        ):
            expire_backup(self._db.path)
        return conflicting_results

    def _expire_backup_before(self, revision: int) -> None:
        db = self._db
        if isinstance(db, VersionedConnection) and revision > (
            query_backup(db.path, "SELECT max(revision) FROM files") or 0
        ):
            expire_backup(db.path)

    def get_next_revision(self) -> int:
        latest_revision: int | None = self._db.execute("SELECT max(revision) FROM files").fetchone()[0]
        return (latest_revision or 0) + 1

    def _store_batch(
        self,
        ref: TranscriptRef,
        batch: IndexBatch,
        file_id: int | None,
        revision: int,
        row_writer: RowWriter,
    ) -> None:
        db = self._db
        if file_id is not None:
            row_writer.flush()
            for table, keys in row_writer.unresolved_keys.items():
                # Appended rows can change which file wins a tie, and a newer reader can change any row.
                query = f"SELECT key FROM {table.name} INDEXED BY {table.name}_contested WHERE file = ? AND contested"
                if batch.mode in (ReadMode.REINDEX, ReadMode.MERGE):
                    query = f"SELECT key FROM {table.name} WHERE file = ?"
                keys.update(key for (key,) in db.execute(query, (file_id,)))
            if batch.mode is ReadMode.REINDEX:
                db.execute("DELETE FROM responses WHERE file = ?", (file_id,))
                db.execute("DELETE FROM turns WHERE file = ?", (file_id,))
                mark_spend_changed(db, [(file_id, 0)])
            elif batch.mode is ReadMode.MERGE:
                # A turn's new row replaces the stored one even if it has fewer edits.
                keys_json = encode_json_array(row[0] for row in batch.turns)
                db.execute(f"DELETE FROM turns WHERE file = ? AND key {IN_JSON_ARRAY}", (file_id, keys_json))
            elif batch.mode is ReadMode.REPLACE:
                db.execute("UPDATE files SET presence = 'replaced', revision = ? WHERE id = ?", (revision, file_id))
                file_id = None
        file_id = self._store_cursor(ref, batch.cursor, file_id, revision)
        row_writer.add_batch(file_id, batch)
        if batch.shared_metadata:
            self._store_shared_metadata(batch.shared_metadata, revision)

    def _store_cursor(self, ref: TranscriptRef, cursor: Cursor, file_id: int | None, revision: int) -> int:
        location = os.fsencode(ref.key), ref.root.provider, os.fsencode(ref.root.path)
        result = self._db.execute(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, 'present', ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (file_id, *location, revision, *cursor.version, *msgspec.structs.astuple(cursor)[1:]),
        )
        assert result.lastrowid is not None
        return result.lastrowid

    def _store_shared_metadata(self, shared_metadata: dict[str, str], revision: int) -> None:
        self._db.executemany(
            """INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT (key)
            DO UPDATE SET value = excluded.value, revision = excluded.revision WHERE value != excluded.value""",
            [(key, value, revision) for key, value in shared_metadata.items()],
        )


def _build_workspace_metadata(batches: list[IndexBatch]) -> dict[str, str]:
    """Map each workspace from its hash, which is all that some transcripts record, and to its repository.

    The repository is stored because it cannot be determined once the workspace is deleted.
    """
    workspaces = {msgspec.json.decode(batch.cursor.summary, type=_SummaryWorkspace).workspace for batch in batches}
    workspaces |= {
        value
        for batch in batches
        for key, value in batch.shared_metadata.items()
        if key.startswith(WORKSPACE_KEY_PREFIX)
    }
    return {build_workspace_key(workspace): workspace for workspace in workspaces if workspace} | {
        build_repository_key(workspace): sanitize_text(repository)
        for workspace in workspaces
        if workspace and (repository := find_repository(workspace)) != workspace
    }
