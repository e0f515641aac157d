"""Redacting forgotten sessions. They are still indexed, so that spend stays exact, but no text or path is stored."""

import os
import sqlite3

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from agent_inbox.discovery.batches import IndexBatch
from agent_inbox.discovery.sessions import Session, build_card_id
from agent_inbox.discovery.shared_metadata import (
    REPOSITORY_KEY_PREFIX,
    build_repository_key,
    build_title_key,
    build_workspace_key,
)
from agent_inbox.discovery.store import TranscriptRef, TranscriptStore
from agent_inbox.discovery.summary import TranscriptSummary
from agent_inbox.discovery.tasks import IndexResult
from agent_inbox.storage import IN_JSON_ARRAY, encode_json_array

_NO_EDITS = b"{}"


def hash_path(path: str) -> str:
    """Return a hash that identifies `path` without revealing it. Unlike a path, it does not begin with a slash."""
    return f"forgotten-{xxh3_128_hexdigest(os.fsencode(path))}" if path.startswith("/") else path


def load_forgotten_keys(db: sqlite3.Connection) -> set[str]:
    return {key for (key,) in db.execute("SELECT card FROM forgotten")}


def redact_result(result: IndexResult, forgotten_keys: set[str]) -> tuple[TranscriptRef, IndexBatch]:
    """Return the ref and the batch of `result` as they may be stored."""
    ref, batch = result.task.ref, result.batch
    if not forgotten_keys:
        return ref, batch
    summary = msgspec.json.decode(batch.cursor.summary, type=TranscriptSummary)
    title_keys = {build_title_key(*card_id.split(":", 1)) for card_id in forgotten_keys}
    shared_metadata = {
        key: value
        for key, value in batch.shared_metadata.items()
        if key not in title_keys and build_workspace_key(value) not in forgotten_keys
    }
    redacted_ref = replace(ref, key=hash_path(ref.key))
    if build_card_id(ref.root.provider, summary.session_id or "") not in forgotten_keys:
        is_forgotten_marker = shared_metadata != batch.shared_metadata and ref.reader_type.is_workspace_marker
        return redacted_ref if is_forgotten_marker else ref, replace(batch, shared_metadata=shared_metadata)
    reader_state = _redact_reader_state(batch.cursor.reader_state, ref.root.store, batch.cursor.reader_signature)
    return redacted_ref, replace(
        batch,
        cursor=replace(batch.cursor, summary=_redact_summary(summary), reader_state=reader_state),
        turns=[(*row[:8], _NO_EDITS) for row in batch.turns],
        shared_metadata={},
    )


def redact_session(db: sqlite3.Connection, session: Session, revision: int, workspaces: set[str]) -> None:
    """Redact `session`, and `workspaces`, which no other session uses. The caller holds the write lock on `db`.

    `db` is history.db or its backup.
    """
    session_ids = {session.session_id, *(transcript.summary.agent_id for transcript in session.transcripts)}
    for session_id in filter(None, session_ids):
        db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", (build_card_id(session.provider, session_id),))
        db.execute("DELETE FROM notes WHERE key = ?", (build_title_key(session.provider, session_id),))
    store = session.main_transcript.store
    _redact_transcripts(db, [transcript.id for transcript in session.transcripts], revision, store)
    for workspace in workspaces:
        db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", (build_workspace_key(workspace),))
        if _has_table(db, "cache_sessions"):
            # The session cache does not detect deleted metadata, so mark the sessions that it gave a repository.
            db.execute(
                """UPDATE files SET revision = ? WHERE id IN (
                    SELECT main_file FROM cache_sessions WHERE ? || workspace IN (SELECT key FROM notes WHERE value = ?)
                )""",
                (revision, REPOSITORY_KEY_PREFIX, workspace),
            )
        db.execute("DELETE FROM notes WHERE key = ? OR value = ?", (build_repository_key(workspace), workspace))
    if session.workspace in workspaces:
        for marker in filter(None, map(store.get_workspace_marker, session.main_transcript.summary.workspace_keys)):
            db.execute("UPDATE files SET path = ? WHERE path = ?", (hash_path(marker).encode(), os.fsencode(marker)))


def redact_all_sessions(db: sqlite3.Connection) -> None:
    """Erase the text and paths of every session, and keep their spend."""
    _redact_transcripts(db, [file_id for (file_id,) in db.execute("SELECT id FROM files")], 1, None)
    for table in ("notes", "cache_sessions", "cache_session_files"):
        db.execute(f"DELETE FROM {table}")


def _redact_transcripts(
    db: sqlite3.Connection, file_ids: list[int], revision: int, store: TranscriptStore | None
) -> None:
    parameters = (encode_json_array(file_ids),)
    query = f"SELECT rowid, path, summary, memory, reader FROM files WHERE id {IN_JSON_ARRAY}"
    for rowid, path, summary, reader_state, signature in db.execute(query, parameters).fetchall():
        redacted_blobs = (
            _redact_summary(msgspec.json.decode(summary, type=TranscriptSummary)),
            _redact_reader_state(reader_state, store, signature),
        )
        db.execute(
            "UPDATE files SET path = ?, summary = ?, memory = ?, revision = ? WHERE rowid = ?",
            (hash_path(os.fsdecode(path)).encode(), *redacted_blobs, revision, rowid),
        )
    db.execute(f"UPDATE turns SET edits = ? WHERE file {IN_JSON_ARRAY}", (_NO_EDITS, *parameters))
    if _has_table(db, "digests"):
        db.execute(f"DELETE FROM digests WHERE file {IN_JSON_ARRAY}", parameters)


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    """Return whether `db` has the table `name`. A backup has no cache tables."""
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())


def restore_workspace_metadata(
    db: sqlite3.Connection, ref: TranscriptRef, batch: IndexBatch, forgotten_keys: set[str]
) -> None:
    """Reindex the metadata files if `batch` is a new session in a forgotten workspace, which only they name."""
    workspace_keys = (
        msgspec.json.decode(batch.cursor.summary, type=TranscriptSummary).workspace_keys if forgotten_keys else ()
    )
    for key in forgotten_keys.intersection(workspace_keys):
        db.execute("DELETE FROM forgotten WHERE card = ?", (key,))
        signatures = [(reader.signature,) for reader in ref.root.store.reader_types if not reader.has_sessions]
        db.executemany("UPDATE files SET modified_ns = 0 WHERE reader = ?", signatures)


def _redact_summary(summary: TranscriptSummary) -> bytes:
    turn = summary.turn and replace(summary.turn, edit_counts={})
    redacted = replace(
        summary, custom_title=None, title=None, first_prompt=None, workspace=None, branch=None, remote_hash=None
    )
    return msgspec.json.encode(replace(redacted, workspace_keys=[], turn=turn, is_forgotten=True))


def _redact_reader_state(reader_state: bytes, store: TranscriptStore | None, signature: str) -> bytes:
    """Keep the fields that the reader `signature` has and does not declare private; if it is unknown, no text."""
    fields = msgspec.json.decode(reader_state, type=dict[str, msgspec.Raw])
    reader = next((reader for reader in store.reader_types if reader.signature == signature), None) if store else None
    if reader is None or reader.private_state_fields is None:
        public_names = {name for name, value in fields.items() if not bytes(value).startswith((b'"', b"[", b"{"))}
    else:
        public_names = {
            field.encode_name
            for field in msgspec.structs.fields(reader.state_type)
            if field.name not in reader.private_state_fields
        }
    return msgspec.json.encode({name: value for name, value in fields.items() if name in public_names})
