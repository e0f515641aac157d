"""Deciding which duplicate of a response or turn is counted, and for which transcript.

The result depends only on the rows, never on the order in which they were stored.
"""

import sqlite3
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from agent_inbox.discovery.summary import TranscriptSummary
from agent_inbox.storage import encode_json_array


class DeduplicatedTable(NamedTuple):
    name: str
    line_hash_expression: str
    content_columns: tuple[str, ...]
    """The columns that are taken from the most complete duplicate."""


RESPONSES_TABLE = DeduplicatedTable(
    "responses",
    "line",
    ("model", "speed", "input", "cache_read", "cache_write", "cache_write_1h", "output", "endpoint", "recorded_cost"),
)
TURNS_TABLE = DeduplicatedTable("turns", "NULL", ("ended", "outcome", "calls", "edits"))


class DuplicateRow(NamedTuple):
    key: int
    file_id: int
    timestamp: float
    origin_rank: int
    completeness: int
    line_hash: int | None
    is_counted: bool
    is_tied: bool
    content: tuple[Any, ...]


def mark_spend_changed(db: sqlite3.Connection, changes: Iterable[tuple[int, float]]) -> None:
    """Each of `changes` is a file id and the earliest timestamp at which its spend changed."""
    db.executemany(
        "INSERT INTO changed_spend VALUES (?, ?) ON CONFLICT (file) DO UPDATE SET since = min(since, excluded.since)",
        changes,
    )


class DuplicateResolver:
    """Resolves duplicates within one transaction, after all of its rows are stored."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._get_file_info = cache(self._load_file_info)
        self._get_oldest_file_id = cache(self._find_oldest_file_id)

    def resolve_keys(self, table: DeduplicatedTable, keys: set[int]) -> None:
        rows = self._db.execute(
            f"""SELECT t.key, file, at, standing, weight, {table.line_hash_expression}, counted, contested,
            {", ".join(table.content_columns)}
            FROM json_each(?) AS requested CROSS JOIN {table.name} AS t ON t.key = requested.value""",
            (encode_json_array(keys),),
        ).fetchall()
        for _, key_rows in groupby(rows, lambda row: row[0]):
            for duplicates in self._group_duplicates([DuplicateRow._make((*row[:8], row[8:])) for row in key_rows]):
                self._resolve_group(table, duplicates)

    def _group_duplicates(self, rows: list[DuplicateRow]) -> list[list[DuplicateRow]]:
        """Group `rows`, which share a key. If all have a line hash, duplicates must also share it or a session."""
        if any(row.line_hash is None for row in rows):
            return [rows]
        groups: list[tuple[set[int | str | None], list[DuplicateRow]]] = []
        for row in rows:
            identifiers, members = {row.line_hash, self._get_file_info(row.file_id)[0].session_id}, [row]
            for group in [group for group in groups if group[0] & identifiers]:
                groups.remove(group)
                identifiers |= group[0]
                members += group[1]
            groups.append(({*identifiers}, members))
        return [members for _, members in groups]

    def _resolve_group(self, table: DeduplicatedTable, duplicates: list[DuplicateRow]) -> None:
        best_rank = min((row.origin_rank, row.timestamp) for row in duplicates)
        best_rows = {row.file_id: row for row in duplicates if (row.origin_rank, row.timestamp) == best_rank}
        is_tied = len(best_rows) > 1
        original = (
            best_rows[self._get_oldest_file_id(frozenset(best_rows))] if is_tied else next(iter(best_rows.values()))
        )
        content_source = max(duplicates, key=lambda row: (row.completeness, row is original))
        assignments = ", ".join(
            f"{column} = ?" for column in ("counted", "contested", "weight", *table.content_columns)
        )
        for row in duplicates:
            source = content_source if row is original else row
            if (row is original, is_tied, source.completeness) != (row.is_counted, row.is_tied, row.completeness):
                self._db.execute(
                    f"UPDATE {table.name} SET {assignments} WHERE key = ? AND file = ?",
                    (row is original, is_tied, source.completeness, *source.content, row.key, row.file_id),
                )
                mark_spend_changed(self._db, [(row.file_id, row.timestamp)])

    def _find_oldest_file_id(self, file_ids: frozenset[int]) -> int:
        """Prefer a main transcript to a sub-agent's, then the one whose first unshared row is earliest."""

        def get_sort_key(file_id: int) -> tuple[bool, list[float], bytes]:
            summary, path = self._get_file_info(file_id)
            timestamp_rows = self._db.execute(
                "SELECT at FROM responses WHERE file = ?1 UNION ALL SELECT at FROM turns WHERE file = ?1 ORDER BY at",
                (file_id,),
            )
            return (
                summary.agent_id is not None,
                [*(timestamp for (timestamp,) in timestamp_rows), summary.updated_at or 0],
                path,
            )

        return min(sorted(file_ids), key=get_sort_key)

    def _load_file_info(self, file_id: int) -> tuple[TranscriptSummary, bytes]:
        summary, path = self._db.execute("SELECT summary, path FROM files WHERE id = ?", (file_id,)).fetchone()
        return msgspec.json.decode(summary, type=TranscriptSummary), path
