"""Writing the responses and turns of index batches to history.db."""

import sqlite3
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, get_args

import msgspec

from agent_inbox.discovery.batches import IndexBatch
from agent_inbox.discovery.deduplication import RESPONSES_TABLE, TURNS_TABLE, DeduplicatedTable, mark_spend_changed
from agent_inbox.discovery.summary import ResponseRow
from agent_inbox.storage import encode_json_array

_RESPONSE_COLUMN_COUNT = len(get_args(ResponseRow))
_MAX_BUFFERED_RESPONSES = 2000
_Columns = Sequence[Sequence[Any]]


def _build_upsert(table: DeduplicatedTable, extra_placeholders: dict[str, str], extra_assignment: str) -> str:
    """Build an upsert in which a row of equal or higher completeness replaces the content, but not an earlier time."""
    placeholders = (
        dict.fromkeys(("file", "key", "at", "standing", "weight"), "?")
        | extra_placeholders
        | dict.fromkeys(table.content_columns, "?")
    )
    content_assignments = ", ".join(
        f"{name} = CASE WHEN excluded.weight >= weight THEN excluded.{name} ELSE {name} END"
        for name in table.content_columns
    )
    return f"""INSERT INTO {table.name} ({", ".join(placeholders)}) VALUES ({", ".join(placeholders.values())})
        ON CONFLICT (key, file) DO UPDATE SET {content_assignments}, {extra_assignment}, at = min(at, excluded.at),
            standing = min(standing, excluded.standing), weight = max(weight, excluded.weight)"""


_UPSERT_STATEMENTS = {
    RESPONSES_TABLE: _build_upsert(
        RESPONSES_TABLE, dict.fromkeys(("line", "stands_for"), "nullif(?, 0)"), "line = coalesce(line, excluded.line)"
    ),
    TURNS_TABLE: _build_upsert(TURNS_TABLE, {"itemised": "?"}, "itemised = max(itemised, excluded.itemised)"),
}


class RowWriter:
    """Buffers the rows of small files, for which the cost of a statement exceeds that of its rows.

    Call `flush` before reading, deleting or adding rows of a file that has been added.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self.unresolved_keys: dict[DeduplicatedTable, set[int]] = {RESPONSES_TABLE: set(), TURNS_TABLE: set()}
        """The keys that may have rows in several files."""
        self._db = db
        self._responses: dict[int, _Columns] = {}
        self._turns: dict[int, _Columns] = {}
        self._response_count = 0

    def add_batch(self, file_id: int, batch: IndexBatch) -> None:
        if values := msgspec.msgpack.decode(batch.responses):
            columns = [values[index::_RESPONSE_COLUMN_COUNT] for index in range(_RESPONSE_COLUMN_COUNT)]
            self._responses[file_id] = columns
            self._response_count += len(columns[0])
        if batch.turns:
            self._turns[file_id] = list(zip(*batch.turns, strict=True))
        if self._response_count > _MAX_BUFFERED_RESPONSES:
            self.flush()

    def flush(self) -> None:
        db, responses, turns = self._db, self._responses, self._turns
        self._responses, self._turns, self._response_count = {}, {}, 0
        if responses:
            mark_spend_changed(db, self._upsert_rows(RESPONSES_TABLE, responses).items())
            # The model, the speed and the endpoint.
            price_keys = chain.from_iterable(
                zip(columns[6], columns[7], columns[13], strict=True) for columns in responses.values()
            )
            db.executemany("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", set(price_keys))
        if turns:
            self._upsert_rows(TURNS_TABLE, turns)
            keys_with_response_ids = (
                key
                for columns in turns.values()
                for key, has_ids in zip(columns[0], columns[4], strict=True)
                if has_ids
            )
            superseded_rows = db.execute(
                "SELECT file, at FROM json_each(?) CROSS JOIN responses ON stands_for = value",
                (encode_json_array(keys_with_response_ids),),
            )
            mark_spend_changed(db, superseded_rows.fetchall())

    def _upsert_rows(self, table: DeduplicatedTable, columns_by_file: dict[int, _Columns]) -> dict[int, float]:
        """Return, for each file, the earliest timestamp of a row that may have changed."""
        unresolved_keys, file_ids_by_key = self.unresolved_keys[table], dict[int, int]()
        earliest_timestamps = {file_id: min(columns[1]) for file_id, columns in columns_by_file.items()}
        for file_id, columns in columns_by_file.items():
            file_keys = dict.fromkeys(columns[0], file_id)
            unresolved_keys |= file_ids_by_key.keys() & file_keys.keys()
            file_ids_by_key |= file_keys
        existing_rows = self._db.execute(
            f"SELECT t.key, file, at FROM json_each(?) AS new CROSS JOIN {table.name} AS t ON t.key = new.value",
            (encode_json_array(file_ids_by_key),),
        )
        for key, file_id, timestamp in existing_rows:
            if file_id in earliest_timestamps:
                earliest_timestamps[file_id] = min(earliest_timestamps[file_id], timestamp)
            if file_id != file_ids_by_key[key]:
                unresolved_keys.add(key)
        self._db.executemany(
            _UPSERT_STATEMENTS[table],
            chain.from_iterable(zip(repeat(file_id), *columns) for file_id, columns in columns_by_file.items()),
        )
        return earliest_timestamps
