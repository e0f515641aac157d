"""Loading sessions from history.db on demand."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial

from msgspec import Struct

from agent_inbox.discovery.session_cache import (
    IS_PRESENT_CONDITION,
    find_parent_id,
    read_cache_revision,
    select_transcripts,
)
from agent_inbox.discovery.sessions import Session, Transcript, build_card_id, find_root_card_id
from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.model.snapshot import Diagnostic, SessionGroup
from agent_inbox.storage import IN_JSON_ARRAY, build_corruption_error, encode_json_array, read_transaction
from agent_inbox.text import format_count

# A zeroed index entry ends a scan early with no error, which would hide sessions.
_INDEX_CHECKS = (
    ("files", "files_by_revision", "revision > 0"),
    ("cache_session_files", "cache_session_files_by_session", "session >= ''"),
    ("cache_sessions", "cache_sessions_by_time", "active_at >= 0"),
    ("cache_sessions", "sqlite_autoindex_cache_sessions_1", "id >= ''"),
)


class SessionRow(Struct, frozen=True, gc=False):
    """The columns of a session that filters and reports need. Reading them decodes no transcript summary."""

    id: str
    provider: str
    title: str | None
    workspace: str | None
    repository: str | None
    branch: str | None
    active_at: float
    has_conversation: bool
    is_forgotten: bool


class SessionRepository:
    """Reads the session cache, and is not thread-safe. What it loads is reused until `take_changes` discards it."""

    def __init__(self, db: sqlite3.Connection, stores: Mapping[str, TranscriptStore]) -> None:
        self.stores = stores
        self._db = db
        self._revision: int | None = None
        self._sessions: dict[str, Session | None] = {}
        self._card_ids_by_transcript: dict[int, str | None] = {}
        self._card_ids_by_workspace: dict[tuple[str, str], list[str]] = {}
        self._workspaces: set[str] | None = None
        self._transcripts_with_errors: dict[int, Transcript] | None = None

    @property
    def revision(self) -> int | None:
        """The revision of history as of the last `take_changes`."""
        return self._revision

    def take_changes(self) -> dict[str, float]:
        """Discard what has changed since the last call, and return the activity time of each such session by id."""
        db, previous_revision = self._db, self._revision
        with read_transaction(db):
            revision = read_cache_revision(db)
            if previous_revision is None:
                self._check_indexes()
                # The revision of what was loaded before the first call is unknown.
                self._sessions, self._card_ids_by_transcript, self._card_ids_by_workspace = {}, {}, {}
                self._workspaces = self._transcripts_with_errors = None
            rows = [] if previous_revision in (None, revision) else self._discard_changed(previous_revision or 0)
        self._revision = revision
        return dict(rows)

    def get(self, card_id: str) -> Session | None:
        if card_id not in self._sessions:
            self.load_sessions([card_id])
        return self._sessions[card_id]

    def load_sessions(self, card_ids: Iterable[str]) -> list[Session]:
        """Return those of `card_ids` that exist, with two queries for all that are not loaded yet."""
        card_ids = list(card_ids)
        if missing_ids := [card_id for card_id in card_ids if card_id not in self._sessions]:
            self._sessions |= dict.fromkeys(missing_ids) | {
                session.id: session for session in self._select_sessions(missing_ids)
            }
        return list(filter(None, map(self._sessions.get, card_ids)))

    def get_card_id(self, transcript_id: int) -> str | None:
        return self.load_card_ids([transcript_id])[transcript_id]

    def load_card_ids(self, transcript_ids: Iterable[int]) -> dict[int, str | None]:
        """Return the card id of each of `transcript_ids`."""
        card_ids, transcript_ids = self._card_ids_by_transcript, list(transcript_ids)
        if missing_ids := [transcript_id for transcript_id in transcript_ids if transcript_id not in card_ids]:
            query = f"SELECT file, session FROM cache_session_files WHERE file {IN_JSON_ARRAY}"
            card_ids |= dict.fromkeys(missing_ids) | dict(self._db.execute(query, (encode_json_array(missing_ids),)))
        return {transcript_id: card_ids[transcript_id] for transcript_id in transcript_ids}

    def list_transcript_ids(self, card_ids: Iterable[str]) -> list[int]:
        query = f"SELECT file FROM cache_session_files WHERE session {IN_JSON_ARRAY}"
        return [file_id for (file_id,) in self._db.execute(query, (encode_json_array(card_ids),))]

    def find_root_session_id(self, provider: str, agent_id: str) -> str:
        try:
            card_id = find_root_card_id(build_card_id(provider, agent_id), partial(find_parent_id, self._db))
        except UnicodeEncodeError:
            return agent_id
        return card_id.partition(":")[2]

    def list_rows(
        self, *, active_since: float = 0, limit: int | None = None, offset: int = 0, is_reversed: bool = False
    ) -> list[SessionRow]:
        """Return sessions in the order of the Recent band: the most recently active first, unless `is_reversed`."""
        order = "active_at, id DESC" if is_reversed else "active_at DESC, id"
        return self._select_rows(f"active_at >= ? ORDER BY {order} LIMIT ? OFFSET ?", active_since, limit or -1, offset)

    def load_rows(self, card_ids: Iterable[str]) -> dict[str, SessionRow]:
        return {row.id: row for row in self._select_rows(f"id {IN_JSON_ARRAY}", encode_json_array(card_ids))}

    def list_card_ids(self, workspace: str | None = None) -> list[str]:
        """Return the ids of the sessions that have a conversation, in `workspace` or anywhere, newest first."""
        condition, parameters = ("workspace = ? AND", (workspace,)) if workspace else ("", ())
        return self._select_card_ids(f"{condition} has_conversation ORDER BY +active_at DESC, id", *parameters)

    def count_sessions(self, excluded_ids: Iterable[str]) -> list[SessionGroup]:
        """Count the sessions that have a conversation and are not in `excluded_ids`."""
        query = """SELECT provider, workspace, repository, count(*) FROM cache_sessions WHERE has_conversation {}
            GROUP BY workspace, provider, repository"""
        with read_transaction(self._db):
            # Without the condition on `id`, an index covers the query.
            counts = {row[:3]: row[3] for row in self._db.execute(query.format(""))}
            for row in self._db.execute(query.format(f"AND id {IN_JSON_ARRAY}"), (encode_json_array(excluded_ids),)):
                counts[row[:3]] -= row[3]
        return [
            SessionGroup(provider, workspace, repository, count)
            for (provider, workspace, repository), count in counts.items()
            if count
        ]

    def list_workspaces(self) -> Iterable[str]:
        if self._workspaces is None:
            # One index search per workspace. `SELECT DISTINCT` would read the entry of every session.
            rows = self._db.execute(
                """WITH RECURSIVE workspaces (path) AS (
                    VALUES ('') UNION ALL
                    SELECT (SELECT min(workspace) FROM cache_sessions WHERE workspace > path) FROM workspaces
                    WHERE path IS NOT NULL
                ) SELECT path FROM workspaces WHERE path != ''"""
            )
            self._workspaces = {workspace for (workspace,) in rows}
        return self._workspaces

    def list_workspace_sessions(self, provider: str, workspace: str) -> list[Session]:
        if (key := (provider, workspace)) not in self._card_ids_by_workspace:
            self._card_ids_by_workspace[key] = self._select_card_ids("provider = ? AND workspace = ?", *key)
        return self.load_sessions(self._card_ids_by_workspace[key])

    def list_other_workspaces(self, card_id: str) -> set[str]:
        """Return the directories that any session but `card_id`, or one of its sub-agents, has worked in."""
        rows = self._db.execute(
            """SELECT workspace FROM cache_sessions WHERE id != ?1 UNION
            SELECT json_extract(CAST(summary AS TEXT), '$.workspace') FROM files JOIN cache_session_files ON file = id
            WHERE session != ?1""",
            (card_id,),
        )
        return {workspace for (workspace,) in rows}

    def list_conversation_files(self) -> list[tuple[str, TranscriptStore, str]]:
        """Return the path, store and card id of each existing top-level transcript, newest session first."""
        rows = self._db.execute(
            f"""SELECT path, files.provider, session FROM cache_session_files
            JOIN files ON files.id = file JOIN cache_sessions ON cache_sessions.id = session
            WHERE {IS_PRESENT_CONDITION} AND agent IS NULL AND NOT is_auxiliary
            ORDER BY active_at DESC"""
        )
        return [
            (os.fsdecode(path), self.stores[provider], card_id)
            for path, provider, card_id in rows
            if provider in self.stores
        ]

    def find_path_by_suffix(self, stem_suffix: str) -> str | None:
        """Return the path of a transcript whose file name, without its extension, ends with `stem_suffix`."""
        candidates = select_transcripts(self._db, self.stores, "instr(path, ?)", stem_suffix.encode(errors="replace"))
        return next(
            (
                transcript.path
                for _, transcript in candidates
                if transcript.is_present and transcript.path.endswith(transcript.store.get_key_suffixes(stem_suffix))
            ),
            None,
        )

    def list_diagnostics(self) -> list[Diagnostic]:
        if self._transcripts_with_errors is None:
            self._transcripts_with_errors = self._select_transcripts_with_errors(0)
        transcripts = sorted(self._transcripts_with_errors.values(), key=lambda transcript: transcript.path)
        return [diagnostic for transcript in transcripts for diagnostic in _iter_diagnostics(transcript)]

    def _check_indexes(self) -> None:
        for table, index, condition in _INDEX_CHECKS:
            query = f"""SELECT (SELECT count(*) FROM {table} INDEXED BY {index} WHERE {condition})
                = (SELECT count(*) FROM {table} NOT INDEXED WHERE {condition})"""
            if not self._db.execute(query).fetchone()[0]:
                raise build_corruption_error("history.db", f"has the corrupt index {index}")

    def _discard_changed(self, revision: int) -> list[tuple[str, float]]:
        """Discard what changed after `revision`, and return the id and activity time of each changed session."""
        rows = self._db.execute("SELECT id, active_at FROM cache_sessions WHERE revision > ?", (revision,)).fetchall()
        for card_id, _ in rows:
            self._sessions.pop(card_id, None)
        # A file can move to another session without a change of its own.
        card_ids = {row[0] for row in rows}
        self._card_ids_by_transcript = {
            file_id: card_id
            for file_id, card_id in self._card_ids_by_transcript.items()
            if card_id and card_id not in card_ids
        }
        self._card_ids_by_workspace, self._workspaces = {}, None
        if self._transcripts_with_errors is not None:
            for (file_id,) in self._db.execute("SELECT file FROM cache_session_files WHERE revision > ?", (revision,)):
                self._transcripts_with_errors.pop(file_id, None)
            self._transcripts_with_errors |= self._select_transcripts_with_errors(revision)
        return rows

    def _select_transcripts_with_errors(self, revision: int) -> dict[int, Transcript]:
        condition = "id IN (SELECT file FROM cache_session_files WHERE has_errors AND +revision > ?)"
        return {
            transcript.id: transcript
            for _, transcript in select_transcripts(self._db, self.stores, condition, revision)
        }

    def _select_card_ids(self, condition: str, *parameters: str) -> list[str]:
        try:
            rows = self._db.execute(f"SELECT id FROM cache_sessions WHERE {condition}", parameters)
        except UnicodeEncodeError:
            # A process's directory need not be valid UTF-8, but every stored workspace is.
            return []
        return [card_id for (card_id,) in rows]

    def _select_rows(self, condition: str, *parameters: object) -> list[SessionRow]:
        rows = self._db.execute(
            f"""SELECT id, provider, title, workspace, repository, branch, active_at, has_conversation, is_forgotten
            FROM cache_sessions WHERE main_file IS NOT NULL AND {condition}""",
            parameters,
        )
        return [SessionRow(*row) for row in rows]

    def _select_sessions(self, card_ids: list[str]) -> Iterator[Session]:
        encoded_ids, members = encode_json_array(card_ids), defaultdict[str | None, dict[int, Transcript]](dict)
        with nullcontext() if self._db.in_transaction else read_transaction(self._db):
            rows = self._db.execute(
                "SELECT id, provider, main_file, title, workspace, repository, started_at, updated_at"
                f" FROM cache_sessions WHERE id {IN_JSON_ARRAY}",
                (encoded_ids,),
            ).fetchall()
            condition = f"id IN (SELECT file FROM cache_session_files WHERE session {IN_JSON_ARRAY})"
            for card_id, transcript in select_transcripts(self._db, self.stores, condition, encoded_ids):
                members[card_id][transcript.id] = transcript
        for card_id, provider, main_file_id, *columns in rows:
            if main_transcript := members[card_id].get(main_file_id):
                yield Session(
                    card_id,
                    provider,
                    card_id.partition(":")[2],
                    main_transcript,
                    tuple(members[card_id].values()),
                    *columns,
                )


def _iter_diagnostics(transcript: Transcript) -> Iterator[Diagnostic]:
    summary = transcript.summary
    if summary.corrupt_line_count and summary.session_id is None:
        yield Diagnostic(transcript.path, "not read: expected JSON in the agent's format, one record per line")
    elif summary.corrupt_line_count:
        yield Diagnostic(
            transcript.path, f"{format_count(summary.corrupt_line_count, 'damaged line')}; complete records were kept"
        )
    if summary.unknown_record_counts:
        type_counts = ", ".join(
            f"{record_type} ({count})" for record_type, count in summary.unknown_record_counts.items()
        )
        # A file with no recognised activity may be an entire session in a new format.
        is_harmless = summary.updated_at is not None
        yield Diagnostic(transcript.path, f"skipped records of unknown type: {type_counts}", is_harmless)
