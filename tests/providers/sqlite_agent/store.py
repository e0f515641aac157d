"""The key is `DATABASE_PATH#SESSION_ID`, the version is an event sequence, and a position is a row ordinal."""

import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from agent_inbox.discovery.batches import ReadMode, build_batch
from agent_inbox.discovery.entries import CallResult, Prompt, Reply, ToolCall, ToolKind
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.reader import EmptyReaderState, Reader
from agent_inbox.discovery.store import TranscriptListing, TranscriptRef, TranscriptStore
from agent_inbox.discovery.summary import TurnOutcome

DATABASE_NAME = "sessions.db"


class SqliteReader(Reader):
    signature = "SqliteReader/1"
    state_type = EmptyReaderState
    private_state_fields = ()

    def read_records(self, records):
        for message in records:
            timestamp = self.record_activity(message["created_at"])
            if message["role"] == "user":
                self.record_prompt(message["text"])
                self.begin_turn(message["id"], timestamp)
            elif message["role"] == "assistant":
                self.summary.model, self.summary.turn.has_reply = message["model"], True
                tokens = (message["input_tokens"], 0, 0, 0, message["output_tokens"])
                self.record_response(message["id"], timestamp, message["model"], tokens)
                self.end_turn(TurnOutcome.FINISHED, timestamp)


class SqliteHandle(TranscriptHandle):
    def __init__(self, db, session):
        self._db, self.session = db, session

    def query_messages(self, clauses, *parameters):
        query = f"SELECT * FROM message WHERE session_id = ? {clauses}"
        return self._db.execute(query, (self.session["id"], *parameters))

    def get_end_position(self):
        return self.session["message_count"]

    def iter_blocks(self, start):
        messages = self.query_messages("AND ordinal >= ? ORDER BY ordinal", start)
        yield [(message["ordinal"], message) for message in messages], self.get_end_position()

    def iter_records_before(self, end):
        messages = self.query_messages("AND ordinal < ? ORDER BY ordinal DESC", end)
        return ((message["ordinal"], message) for message in messages)

    def parse_timestamp(self, record):
        return record["created_at"]

    def parse_entries(self, record):
        if record["role"] != "shell":
            return [(Prompt if record["role"] == "user" else Reply)(record["text"])]
        call = ToolCall(record["id"], "shell", record["text"], kind=ToolKind.SHELL)
        if record["exit_code"] is None:
            return [call]
        return [call, CallResult(call.id, exit_code=record["exit_code"], text=record["output"])]


class SqliteStore(TranscriptStore):
    provider = "lite"
    default_root = "~/.lite"
    root_variable = ("LITE_HOME", "")
    reader_types = (SqliteReader,)
    resume_command = ("lite", "--session")

    def list_transcripts(self, roots, paths=None):
        listing = TranscriptListing()
        for root in roots:
            path = os.path.join(os.path.realpath(root.path), DATABASE_NAME)
            # Reading touches the `-shm` file, so an event for that file must not cause another read.
            includes_all = paths is None or not paths.isdisjoint((path, f"{path}-wal"))
            if os.path.isfile(path) and (includes_all or any(key.startswith(f"{path}#") for key in paths)):
                with _open_database(path) as db:
                    for session in db.execute("SELECT * FROM session"):
                        key = f"{path}#{session['id']}"
                        if includes_all or key in paths:
                            listing.refs[key] = TranscriptRef(key, root, SqliteReader.signature, _get_version(session))
        return listing

    @contextmanager
    def open_transcript(self, key):
        path, _, session_id = key.rpartition("#")
        with _open_database(path) as db:
            session = db.execute("SELECT * FROM session WHERE id = ?", (session_id,)).fetchone()
            if session is None:
                raise FileNotFoundError(key)
            yield SqliteHandle(db, session)

    def get_version(self, key):
        with self.open_transcript(key) as handle:
            return _get_version(handle.session)

    def read_batch(self, ref, cursor):
        """Read the entire session, because rows are updated in place."""
        reader = SqliteReader(ref.key, ref.version[1] / 1e9)
        with self.open_transcript(ref.key) as handle:
            reader.summary.session_id, reader.summary.workspace = handle.session["id"], handle.session["directory"]
            reader.read_records(handle.query_messages("ORDER BY ordinal"))
            version = _get_version(handle.session)
        # Lets a test detect which process has read the session.
        reader.summary.version = "child" if "agent_inbox.discovery.worker" in sys.modules else "parent"
        is_same_reader = cursor is None or cursor.reader_signature == reader.signature
        return build_batch(reader, ReadMode.APPEND if is_same_reader else ReadMode.MERGE, version, version[0])


@contextmanager
def _open_database(path):
    os.stat(path)  # SQLite does not distinguish a missing file from other errors.
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN")
        yield db


def _get_version(session):
    return session["sequence"], int(session["updated_at"] * 1e9), 0
