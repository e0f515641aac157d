"""Keeping `cache_sessions` and `cache_session_files` equal to what the rows of `files` and `notes` imply."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

import msgspec
from msgspec.structs import replace

from agent_inbox.discovery.sessions import Session, Transcript, build_session, find_root_card_id
from agent_inbox.discovery.shared_metadata import REPOSITORY_KEY_PREFIX, TITLE_KEY_PREFIX
from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.discovery.summary import TranscriptSummary
from agent_inbox.discovery.worktrees import RepositoryIndex, Worktree
from agent_inbox.storage import IN_JSON_ARRAY, encode_json_array, write_transaction

IS_PRESENT_CONDITION = "presence = 'present' AND substr(path, 1, 1) = x'2f'"
"""Whether a row of `files` can be opened. The path of a forgotten file is a hash, with no leading slash."""
_TRANSCRIPT_COLUMNS = f"id, path, provider, root, {IS_PRESENT_CONDITION}, summary"
_CACHE_TABLES = ("cache_session_files", "cache_sessions")
_decode_summary = msgspec.json.Decoder(TranscriptSummary).decode


def select_transcripts(
    db: sqlite3.Connection, stores: Mapping[str, TranscriptStore], condition: str, *parameters: object
) -> Iterator[tuple[str | None, Transcript]]:
    """Yield the card id and the transcript of each row of `files` that meets the SQL `condition`, in id order."""
    rows = db.execute(
        f"SELECT session, {_TRANSCRIPT_COLUMNS} FROM files LEFT JOIN cache_session_files ON file = id"
        f" WHERE {condition}",
        parameters,
    ).fetchall()
    decode_root = cache(os.fsdecode)
    for card_id, file_id, path, provider, root, is_present, summary in sorted(rows, key=lambda row: row[1]):
        if store := stores.get(provider):
            yield (
                card_id,
                Transcript(
                    file_id, os.fsdecode(path), store, decode_root(root), bool(is_present), _decode_summary(summary)
                ),
            )


def read_cache_revision(db: sqlite3.Connection) -> int:
    """Return the revision of `files` that the cache reflects."""
    return db.execute("SELECT max(revision) FROM cache_session_files").fetchone()[0] or 0


def find_parent_id(db: sqlite3.Connection, agent_card_id: str) -> str | None:
    """Return the card id of the sub-agent's parent. Of several copies of its file, the latest row decides."""
    query = "SELECT parent FROM cache_session_files WHERE agent = ? ORDER BY file DESC LIMIT 1"
    return next((parent_id for (parent_id,) in db.execute(query, (agent_card_id,))), None)


class SessionCache:
    """Writes the cache tables, which all processes share.

    Only a new revision of a file rebuilds its session. So a change to how transcripts join, such as one to
    `build_session`, needs a migration that empties both tables. A new provider needs a new format too: a running
    process of the previous release would mark that provider's files as cached, with no session.
    """

    def __init__(self, db: sqlite3.Connection, stores: Mapping[str, TranscriptStore]) -> None:
        self._db, self._stores = db, stores
        self._has_temporary_tables = False

    def refresh(self) -> None:
        """Apply the changes since the last refresh by any process. If there are none, take no write lock."""
        if self._has_temporary_tables or self._read_history_revision() > read_cache_revision(self._db):
            with write_transaction(self._db):
                self._drop_temporary_tables()
                self.apply_changes()
            self._has_temporary_tables = False

    def refresh_temporary_tables(self) -> None:
        """While the shared tables are empty, as after a migration, shadow them with in-memory tables.

        This writes nothing to history.db and takes no write lock. Only this connection sees the temporary tables.
        """
        db = self._db
        if not self._has_temporary_tables:
            if not self._is_shared_cache_missing():
                return
            db.execute("PRAGMA temp_store = MEMORY")
        db.execute("BEGIN")
        with db:
            if is_missing := self._is_shared_cache_missing():
                self._create_temporary_tables()
                if self._read_history_revision() > read_cache_revision(db):
                    self.apply_changes()
            else:
                self._drop_temporary_tables()
        self._has_temporary_tables = is_missing

    def _is_shared_cache_missing(self) -> bool:
        query = "SELECT NOT EXISTS (SELECT 1 FROM main.cache_session_files) AND EXISTS (SELECT 1 FROM files)"
        return bool(self._db.execute(query).fetchone()[0])

    def _create_temporary_tables(self) -> None:
        """SQLite resolves an unqualified table name to a temporary table first, also in `CREATE INDEX`."""
        if not self._has_temporary_tables:
            query = "SELECT sql FROM main.sqlite_master WHERE tbl_name IN (?, ?) AND sql NOTNULL ORDER BY type DESC"
            for (statement,) in self._db.execute(query, _CACHE_TABLES).fetchall():
                self._db.execute(statement.replace("CREATE TABLE", "CREATE TEMP TABLE", 1))

    def _drop_temporary_tables(self) -> None:
        if self._has_temporary_tables:
            for table in _CACHE_TABLES:
                self._db.execute(f"DROP TABLE temp.{table}")

    def apply_changes(self) -> None:
        """As `refresh`, for a caller that holds the write lock."""
        cached_revision, revision = read_cache_revision(self._db), self._read_history_revision()
        transcripts = {
            transcript.id: transcript
            for _, transcript in select_transcripts(self._db, self._stores, "files.revision > ?", cached_revision)
        }
        card_ids = self._assign_transcripts(transcripts.values(), cached_revision)
        if cached_revision:
            card_ids |= self._find_metadata_dependents(cached_revision)
        if self._store_sessions(card_ids, transcripts, revision):
            self._regroup_worktrees(revision)

    def _read_history_revision(self) -> int:
        return self._db.execute("SELECT max(revision) FROM files").fetchone()[0] or 0

    def _assign_transcripts(self, transcripts: Iterable[Transcript], cached_revision: int) -> set[str]:
        """Give each changed file its top-level session. Return the ids of the sessions that gain, lose or hold one."""
        db = self._db
        # A new top-level file starts in its own session, which saves most of the updates below.
        db.executemany(
            """INSERT INTO cache_session_files
            SELECT id, revision, iif(?3 IS NULL, ?2, NULL), ?2, ?3, ?4, ?5 FROM files WHERE id = ?1
            ON CONFLICT (file) DO UPDATE SET
                revision = excluded.revision, parent = ?2, agent = ?3, is_auxiliary = ?4, has_errors = ?5""",
            (
                (
                    transcript.id,
                    transcript.parent_card_id,
                    transcript.agent_card_id,
                    transcript.summary.is_auxiliary,
                    _has_errors(transcript),
                )
                for transcript in transcripts
            ),
        )
        # The files of an unknown provider have no transcript.
        db.execute(
            """INSERT INTO cache_session_files SELECT id, revision, NULL, NULL, NULL, 0, 0 FROM files WHERE revision > ?
            ON CONFLICT (file) DO UPDATE SET revision = excluded.revision WHERE revision != excluded.revision""",
            (cached_revision,),
        )
        # A changed file can move its descendants. They are in its previous session, in that of another copy of the
        # same sub-agent or, if no file of that sub-agent was known, in a session with the sub-agent's id.
        files = db.execute(
            """WITH changed AS (SELECT session, agent FROM cache_session_files WHERE revision > ?1)
            SELECT file, parent, session FROM cache_session_files WHERE revision > ?1 OR session IN (
                SELECT session FROM changed
                UNION ALL SELECT session FROM cache_session_files WHERE agent IN (SELECT agent FROM changed)
                UNION ALL SELECT agent FROM changed
            )""",
            (cached_revision,),
        ).fetchall()
        get_parent_id = cache(partial(find_parent_id, db))
        assignments = [
            (parent_id and find_root_card_id(parent_id, get_parent_id), file_id, previous_id)
            for file_id, parent_id, previous_id in files
        ]
        db.executemany(
            "UPDATE cache_session_files SET session = ? WHERE file = ?",
            [(new_id, file_id) for new_id, file_id, previous_id in assignments if new_id != previous_id],
        )
        return {card_id for new_id, _, previous_id in assignments for card_id in (new_id, previous_id) if card_id}

    def _find_metadata_dependents(self, cached_revision: int) -> set[str]:
        """Return the ids of the sessions whose title, workspace or repository comes from changed shared metadata."""
        keys = [key for (key,) in self._db.execute("SELECT key FROM notes WHERE revision > ?", (cached_revision,))]
        if not keys:
            return set()
        rows = self._db.execute(
            f"""SELECT id FROM cache_sessions WHERE id {IN_JSON_ARRAY} OR workspace {IN_JSON_ARRAY}
            OR EXISTS (SELECT 1 FROM json_each(workspace_keys) WHERE value {IN_JSON_ARRAY})""",
            (
                encode_json_array(key.removeprefix(TITLE_KEY_PREFIX) for key in keys),
                encode_json_array(key.removeprefix(REPOSITORY_KEY_PREFIX) for key in keys),
                encode_json_array(keys),
            ),
        )
        return {card_id for (card_id,) in rows}

    def _store_sessions(self, card_ids: set[str], loaded_transcripts: dict[int, Transcript], revision: int) -> bool:
        """Rebuild the rows of `card_ids`. Return whether that may change the repository of a worktree."""
        db, encoded_ids = self._db, encode_json_array(card_ids)
        files = db.execute(
            f"SELECT file, session FROM cache_session_files WHERE session {IN_JSON_ARRAY} ORDER BY file", (encoded_ids,)
        ).fetchall()
        missing_ids = encode_json_array(file_id for file_id, _ in files if file_id not in loaded_transcripts)
        transcripts = loaded_transcripts | {
            transcript.id: transcript
            for _, transcript in select_transcripts(db, self._stores, f"id {IN_JSON_ARRAY}", missing_ids)
        }
        members = defaultdict(list)
        for file_id, card_id in files:
            if file_id in transcripts:
                members[card_id].append(transcripts[file_id])
        query = f"""SELECT id, repository, remote_hash, worktree_directory, worktree_name FROM cache_sessions
            WHERE id {IN_JSON_ARRAY}"""
        previous_rows = {row[0]: row[1:] for row in db.execute(query, (encoded_ids,))}
        removed_ids = card_ids - members.keys()
        get_metadata, rows, needs_regrouping = cache(self._load_metadata), [], bool(removed_ids)
        for card_id, session_transcripts in members.items():
            session, worktree = self._resolve_worktree(build_session(card_id, session_transcripts, get_metadata))
            grouping = (session.main_transcript.summary.remote_hash, *(worktree or (None, None)))
            previous_row = previous_rows.get(card_id)
            if worktree and previous_row and previous_row[1:] == grouping:
                session = replace(session, repository=previous_row[0])
            needs_regrouping |= previous_row != (session.repository, *grouping)
            rows.append(
                (*_build_columns(session, revision), *grouping, _encode_workspace_keys(session), session.first_prompt)
            )
        db.executemany(f"REPLACE INTO cache_sessions VALUES ({', '.join('?' * 18)})", rows)
        db.executemany(
            "REPLACE INTO cache_sessions (id, revision) VALUES (?, ?)",
            [(card_id, revision) for card_id in removed_ids],
        )
        return needs_regrouping

    def _load_metadata(self, key: str) -> str | None:
        return next((value for (value,) in self._db.execute("SELECT value FROM notes WHERE key = ?", (key,))), None)

    def _resolve_worktree(self, session: Session) -> tuple[Session, tuple[str, str] | None]:
        """Return `session` with the repository that its path names, or else with its worktree's directory and name."""
        if not (repository := session.repository):
            return session, None
        for store in self._stores.values():
            repository = store.strip_worktree_suffix(repository)
        worktrees = (store.parse_worktree(repository, session.main_transcript.root) for store in self._stores.values())
        return replace(session, repository=repository), next(filter(None, worktrees), None)

    def _regroup_worktrees(self, revision: int) -> None:
        db = self._db
        worktree_rows = db.execute(
            "SELECT id, worktree_directory, worktree_name, remote_hash FROM cache_sessions"
            " WHERE worktree_name IS NOT NULL"
        ).fetchall()
        if not worktree_rows:
            return
        index = RepositoryIndex(
            db.execute(
                "SELECT DISTINCT repository, remote_hash FROM cache_sessions"
                " WHERE repository != '' AND worktree_name IS NULL"
            )
        )
        db.executemany(
            "UPDATE cache_sessions SET repository = ?1, revision = ?2 WHERE id = ?3 AND repository != ?1",
            [(index.find_repository(Worktree(*worktree)), revision, card_id) for card_id, *worktree in worktree_rows],
        )


def _has_errors(transcript: Transcript) -> bool:
    summary = transcript.summary
    return transcript.is_present and bool(summary.corrupt_line_count or summary.unknown_record_counts)


def _build_columns(session: Session, revision: int) -> tuple[object, ...]:
    """Return the values of `cache_sessions` up to `active_at`."""
    return (
        session.id,
        revision,
        session.provider,
        session.main_transcript.id,
        session.has_conversation,
        session.is_forgotten,
        session.title,
        session.workspace,
        session.repository,
        session.main_transcript.summary.branch,
        session.started_at,
        session.updated_at,
        session.updated_at or session.started_at or 0,
    )


def _encode_workspace_keys(session: Session) -> str | None:
    keys = [key for transcript in session.transcripts for key in transcript.summary.workspace_keys]
    return encode_json_array(keys) if keys else None
