"""search.db: the text of prompts and replies, for full-text search. Search is enabled while this file exists."""

import os
import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from agent_inbox.credentials import mask_credentials
from agent_inbox.discovery.batches import TranscriptVersion
from agent_inbox.discovery.entries import Prompt, Reply
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.masking import mask_truncated
from agent_inbox.discovery.sessions import build_card_id
from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.log import suppress_and_log
from agent_inbox.model.details import SearchHit, StepKind
from agent_inbox.model.snapshot import IndexProgress
from agent_inbox.storage import DatabaseSpec, Migration, open_database, open_existing_database, write_transaction
from agent_inbox.text import sanitize_text

_FORMAT_1 = (
    # The high bits of an id are the message's time in seconds, so ordering by id needs no sort.
    """CREATE TABLE messages (
        id INTEGER PRIMARY KEY, card TEXT NOT NULL, kind TEXT NOT NULL, offset INTEGER, folder TEXT, text TEXT NOT NULL
    )""",
    "CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize='unicode61 remove_diacritics 2')",
    "CREATE TABLE cursors (path BLOB PRIMARY KEY, size, modified_ns, offset, fingerprint) WITHOUT ROWID",
)
# Transcripts are read again, and the text of each record replaces what an earlier release stored for it.
_FORMAT_2: Migration = (
    "ALTER TABLE cursors ADD COLUMN is_outdated INTEGER NOT NULL DEFAULT 0",
    "UPDATE cursors SET size = 0, modified_ns = 0, offset = 0, is_outdated = 1",
    lambda db: _mask_stored_messages(db),
)
# Scripts that put no spaces between words. Each character is indexed as a word, and searched for as a phrase.
_UNSPACED_SCRIPT_CHARACTER = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)
_HASH_BITS = 28
_MAX_MESSAGE_CHARACTERS = 200_000
_BATCH_BYTES = 16 << 20
_MAX_QUERY_TERMS = 32
_SNIPPET_BEFORE, _SNIPPET_AFTER = 24, 120
MessageRow = tuple[int, str, str, int | None, str | None, str]
RecordKey = tuple[str, int, int]
"""A record's card, the first message id of its second, and its offset."""


class SearchSource(NamedTuple):
    path: str
    store: TranscriptStore
    card_id: str | None
    """`None` for a prompt log, which spans all sessions."""


def _index_message(db: sqlite3.Connection, message_id: int, text: str) -> None:
    db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (message_id, _separate_characters(text)))


def _delete_messages(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    for message_id, text in db.execute(
        f"DELETE FROM messages WHERE {condition} RETURNING id, text", parameters
    ).fetchall():
        db.execute(
            "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (message_id, _separate_characters(text))
        )


def _restore_invariants(db: sqlite3.Connection) -> None:
    db.execute("UPDATE cursors SET size = 0, modified_ns = 0, offset = 0")
    _rebuild_fts_index(db)


def _rebuild_fts_index(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO words (words) VALUES ('delete-all')")
    for message_id, text in db.execute("SELECT id, text FROM messages"):
        _index_message(db, message_id, text)


def _mask_stored_messages(db: sqlite3.Connection) -> None:
    """Mask stored messages, and give each the id that it would get if it were read again."""
    changed_rows = [
        (message_id, _build_row(card_id, StepKind(kind), message_id >> _HASH_BITS, offset, directory, text))
        for message_id, card_id, kind, offset, directory, text in db.execute("SELECT * FROM messages")
        if _mask_message(text) != text
    ]
    for message_id, row in changed_rows:
        db.execute("DELETE FROM messages WHERE id = ?", (message_id,))
        db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?)", row)
    if changed_rows:
        # Deleting a row from the index would leave its words in the segments.
        _rebuild_fts_index(db)


def _mask_message(text: str) -> str:
    return (
        mask_truncated(text[:_MAX_MESSAGE_CHARACTERS])
        if len(text) >= _MAX_MESSAGE_CHARACTERS
        else mask_credentials(text)
    )


SEARCH_DATABASE = DatabaseSpec("search.db", (_FORMAT_1, _FORMAT_2), _restore_invariants)


class TextIndex:
    def __init__(self, data_directory: Path) -> None:
        self._path = data_directory / SEARCH_DATABASE.name

    @property
    def is_enabled(self) -> bool:
        return self._path.exists()

    def enable(self) -> None:
        open_database(self._path.parent, SEARCH_DATABASE).close()

    def disable(self) -> None:
        """Delete search.db and any corrupt copy of it, so that no message text remains."""
        for path in sorted(self._path.parent.glob(f"{SEARCH_DATABASE.name}*")):
            path.unlink(missing_ok=True)

    def _open_connection(self) -> closing[sqlite3.Connection]:
        """Open search.db without creating it, so that an update in progress cannot undo `disable`."""
        return closing(open_existing_database(self._path.parent, SEARCH_DATABASE))

    def index_sources(
        self, sources: Iterable[SearchSource], load_forgotten_ids: Callable[[], set[str]]
    ) -> Iterator[IndexProgress]:
        """Index the new content of `sources`. Closing the generator early is safe."""
        with self._open_connection() as db:
            cursors = {row[0]: row[1:] for row in db.execute("SELECT * FROM cursors")}
        changed_sources = []
        for source in sources:
            with suppress_and_log("get a transcript's version", Exception), suppress(OSError):
                version = source.store.get_version(source.path)
                cursor = cursors.get(os.fsencode(source.path), (0, 0, 0, 0, False))
                if version[:2] != cursor[:2]:
                    changed_sources.append((source, version, cursor))
        total_bytes = sum(
            max(version[0] - cursor[2], 0) * source.store.bytes_per_position
            for source, version, cursor in changed_sources
        )
        read_bytes = stored_bytes = 0
        rows, outdated_keys, updated_cursors = list[MessageRow](), list[RecordKey](), dict[bytes, tuple[int, ...]]()
        for source, version, cursor in changed_sources:
            for block_rows, record_keys, byte_count, next_cursor in _read_source(source, version, *cursor[2:]):
                rows += block_rows
                outdated_keys += record_keys
                read_bytes, updated_cursors[os.fsencode(source.path)] = read_bytes + byte_count, next_cursor
                if read_bytes - stored_bytes > _BATCH_BYTES:
                    self._store_rows(rows, outdated_keys, updated_cursors, load_forgotten_ids)
                    rows, outdated_keys, updated_cursors, stored_bytes = [], [], {}, read_bytes
                yield IndexProgress(min(read_bytes, total_bytes), total_bytes)
        if updated_cursors:
            self._store_rows(rows, outdated_keys, updated_cursors, load_forgotten_ids)

    def _store_rows(
        self,
        rows: list[MessageRow],
        outdated_keys: list[RecordKey],
        cursors: dict[bytes, tuple[int, ...]],
        load_forgotten_ids: Callable[[], set[str]],
    ) -> None:
        with self._open_connection() as db, write_transaction(db):
            forgotten_ids = load_forgotten_ids()
            for card_id, first_id, offset in outdated_keys:
                condition = "id BETWEEN ? AND ? AND card = ? AND offset = ?"
                _delete_messages(db, condition, first_id, first_id + (1 << _HASH_BITS) - 1, card_id, offset)
            for row in sorted(rows, key=lambda row: row[0]):
                if (
                    row[1] not in forgotten_ids
                    and db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?)", row).rowcount
                ):
                    _index_message(db, row[0], row[5])
            db.executemany(
                "REPLACE INTO cursors VALUES (?, ?, ?, ?, ?, ?)", [(path, *cursor) for path, cursor in cursors.items()]
            )

    def find_card_ids(self, id_substring: str) -> list[str]:
        with self._open_connection() as db:
            return [
                card_id
                for (card_id,) in db.execute(
                    "SELECT DISTINCT card FROM messages WHERE instr(card, ?)", (sanitize_text(id_substring),)
                )
            ]

    def delete_card(self, card_id: str, paths: Iterable[str]) -> None:
        with self._open_connection() as db:
            with write_transaction(db):
                _delete_messages(db, "card = ?", card_id)
                db.executemany("DELETE FROM cursors WHERE path = ?", [(os.fsencode(path),) for path in paths])
                db.execute("INSERT INTO words (words) VALUES ('optimize')")
            db.execute("VACUUM")

    def search_messages(self, text: str, limit: int) -> list[tuple[SearchHit, str | None]]:
        """Return the newest `limit` messages that contain every term of `text`, each with its directory if recorded."""
        terms = [term for term in sanitize_text(text).split()[:_MAX_QUERY_TERMS] if any(map(str.isalnum, term))]
        # Quoting disables FTS5 operators. A short prefix would match most of the index.
        quoted_terms = (
            '"' + _separate_characters(term).replace('"', '""') + ('"*' if len(term) > 2 else '"') for term in terms
        )
        query = " ".join(quoted_terms)
        with self._open_connection() as db:
            rows = (
                db.execute(
                    """SELECT * FROM messages WHERE id IN (SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT ?)
                ORDER BY id DESC""",
                    (query, limit),
                ).fetchall()
                if terms
                else []
            )
        return [
            (
                SearchHit(card_id, StepKind(kind), _build_snippet(message, terms), message_id >> _HASH_BITS, offset),
                directory,
            )
            for message_id, card_id, kind, offset, directory, message in rows
        ]


def _read_source(
    source: SearchSource, version: TranscriptVersion, offset: int, fingerprint: int, is_outdated: bool
) -> Iterator[tuple[list[MessageRow], list[RecordKey], int, tuple[int, ...]]]:
    """Yield for each block its rows, the records whose stored text they replace, its byte count and the next cursor."""
    modified_at = version[1] / 1e9
    with suppress_and_log("index a transcript's text", Exception), source.store.open_transcript(source.path) as handle:
        if not handle.can_resume(offset, fingerprint):
            offset = 0
        for records, end in handle.iter_blocks(offset):
            rows = [
                row
                for position, record in records
                for row in _extract_rows(source, handle, record, position, modified_at)
            ]
            outdated_keys = [
                (source.card_id, _get_first_id(handle.parse_timestamp(record) or modified_at), position)
                for position, record in records
                if is_outdated and source.card_id
            ]
            byte_count, offset = (end - offset) * source.store.bytes_per_position, end
            yield rows, outdated_keys, byte_count, (0, 0, end, handle.compute_fingerprint(end) or 0, is_outdated)
        yield [], [], 0, (*version[:2], offset, handle.compute_fingerprint(offset) or 0, False)


def _extract_rows(
    source: SearchSource, handle: TranscriptHandle, record: Any, position: int, modified_at: float
) -> Iterator[MessageRow]:
    if source.card_id:
        for entry in handle.parse_entries(record):
            if isinstance(entry, Prompt | Reply) and not handle.parse_links(record).is_sidechain:
                kind = StepKind.PROMPT if isinstance(entry, Prompt) else StepKind.REPLY
                timestamp = handle.parse_timestamp(record) or modified_at
                yield _build_row(source.card_id, kind, timestamp, position, None, entry.text)
    elif prompt := source.store.parse_logged_prompt(record):
        card_id = build_card_id(source.store.provider, sanitize_text(prompt.session_id))
        directory = sanitize_text(prompt.directory or "") or None
        yield _build_row(card_id, StepKind.PROMPT, prompt.timestamp, None, directory, prompt.text)


def _build_row(
    card_id: str, kind: StepKind, timestamp: float, offset: int | None, directory: str | None, text: str
) -> MessageRow:
    """Build a row of `messages`. A message that is read twice gets the same id."""
    text = sanitize_text(_mask_message(text))
    text_hash = xxh3_64_intdigest(f"{card_id} {offset is None} {text}".encode()) >> 64 - _HASH_BITS
    return _get_first_id(timestamp) | text_hash, card_id, kind.value, offset, directory, text


def _get_first_id(timestamp: float) -> int:
    return int(min(max(timestamp, 0), 1 << 34)) << _HASH_BITS


def _separate_characters(text: str) -> str:
    return text if text.isascii() else _UNSPACED_SCRIPT_CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def _build_snippet(message: str, terms: list[str]) -> str:
    match = re.search("|".join(re.escape(term.strip("\"'`()*")) for term in terms), message, re.IGNORECASE)
    start = max((match.start() if match else 0) - _SNIPPET_BEFORE, 0)
    end = start + _SNIPPET_BEFORE + _SNIPPET_AFTER
    return ("…" if start else "") + " ".join(message[start:end].split()) + ("…" if end < len(message) else "")
