"""Writes sessions as the fictional agent would."""

import sqlite3
import time
import uuid
from contextlib import closing

from tests.providers.sqlite_agent.store import DATABASE_NAME

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session (id TEXT PRIMARY KEY, directory, sequence, message_count, updated_at);
CREATE TABLE IF NOT EXISTS message (
    id, session_id, ordinal, role, text, created_at, model, input_tokens, output_tokens, exit_code, output,
    PRIMARY KEY (session_id, ordinal)
);
"""


class SqliteSession:
    """Has the methods of the transcript writers in `tests.support.transcripts`."""

    def __init__(self, home, project="shop"):
        self.session_id = str(uuid.uuid4())
        self.id = f"lite:{self.session_id}"
        self.path = home.make_directory(".lite") / DATABASE_NAME
        self.key = f"{self.path}#{self.session_id}"
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(_SCHEMA)
        self._execute(
            "INSERT INTO session VALUES (:session, :directory, 0, 0, :now)", directory=str(home.make_directory(project))
        )

    def _execute(self, *statements, **parameters):
        parameters |= {"session": self.session_id, "now": time.time()}
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            # `updated_at` does not follow writes, so only `sequence` shows a change.
            for statement in (*statements, "UPDATE session SET sequence = sequence + 1 WHERE id = :session"):
                db.execute(statement, parameters)
        return self

    def _add_message(self, role, text):
        return self._execute(
            """INSERT INTO message
            SELECT :id, id, message_count, :role, :text, :now, 'claude-sonnet-5', 1000, 100, NULL, NULL
            FROM session WHERE id = :session""",
            "UPDATE session SET message_count = message_count + 1 WHERE id = :session",
            id=uuid.uuid4().hex,
            role=role,
            text=text,
        )

    def add_prompt(self, text="Fix the cart"):
        return self._add_message("user", text)

    def add_reply(self, text="Done."):
        return self._add_message("assistant", text)

    def start_command(self, command):
        return self._add_message("shell", command)

    def end_commands(self, exit_code, output):
        statement = "UPDATE message SET exit_code = :code, output = :output WHERE session_id = :session"
        return self._execute(statement, code=exit_code, output=output)

    def copy_session(self, copy_count):
        copies = "WITH RECURSIVE copies(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM copies WHERE n < :count)"
        return self._execute(
            f"""{copies} INSERT INTO session SELECT n || '-' || id, directory, sequence, message_count, updated_at
            FROM copies, session WHERE id = :session""",
            f"""{copies} INSERT INTO message SELECT n || '-' || id, n || '-' || session_id, ordinal, role, text,
            created_at, model, input_tokens, output_tokens, exit_code, output
            FROM copies, message WHERE session_id = :session""",
            count=copy_count,
        )

    def delete(self):
        self._execute("DELETE FROM message WHERE session_id = :session", "DELETE FROM session WHERE id = :session")
