"""Erasing a session's text and paths from every database."""

import sqlite3
from contextlib import closing
from pathlib import Path

from agent_inbox.discovery.content.text_index import SEARCH_DATABASE, TextIndex
from agent_inbox.discovery.history import HISTORY_DATABASE, History, open_history
from agent_inbox.discovery.redaction import redact_all_sessions, redact_session
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.sessions import Session
from agent_inbox.errors import InboxError
from agent_inbox.inbox.schema import INBOX_SPEC, open_inbox
from agent_inbox.model.card import Card
from agent_inbox.providers import get_stores
from agent_inbox.storage import delete_quarantined_files, lock_copies, rewrite_quarantined_files, write_transaction
from agent_inbox.storage.backups import edit_backup

# The rows of inbox.db that refer to a card through another column than `card`.
_INDIRECT_DELETES = (
    "DELETE FROM requests WHERE answer IN (SELECT id FROM answers WHERE card = ?1)",
    """DELETE FROM alerts WHERE instr(key, ?1) OR EXISTS (
        SELECT 1 FROM (SELECT id FROM items WHERE card = ?1 UNION SELECT ask FROM waits WHERE card = ?1)
        WHERE id != '' AND instr(key, id)
    )""",
    "DELETE FROM listeners WHERE card IN (SELECT 'item:' || id FROM items WHERE card = ?1)",
    "DELETE FROM ties WHERE session = ?1",
)


def forget_card(card: Card, directory: Path) -> None:
    """Erase `card`. history.db is erased last, so that after a failure the card still exists and can be retried."""
    if card.is_running_job:
        raise InboxError(f"job {card.id} is still running; wait for it to exit")
    if card.live:
        raise InboxError(f"session {card.id} is still running; end it first")
    if card.run:
        raise InboxError(f"card {card.id} comes from a feed; remove the run from the feed first")
    with closing(open_history(directory)) as history_db:
        session_cache, sessions = SessionCache(history_db, get_stores()), SessionRepository(history_db, get_stores())
        session_cache.refresh()
        session, text_index = sessions.get(card.id), TextIndex(directory)
        history_db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", (card.id,))
        if text_index.is_enabled:
            text_index.delete_card(card.id, (transcript.path for transcript in session.transcripts) if session else ())
        delete_quarantined_files(directory, SEARCH_DATABASE)
        erase_from_inbox(directory, card.id)
        workspaces = _list_workspaces(session) - sessions.list_other_workspaces(card.id) if session else set()

        def erase_session(db: sqlite3.Connection) -> None:
            db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", (card.id,))
            if session:
                redact_session(db, session, History(db).get_next_revision(), workspaces)

        # The lock keeps a concurrent backup from copying the rows before they are erased.
        with lock_copies(directory / HISTORY_DATABASE.name):
            # Corruption may have removed the reference from a row to its session, so such files retain only usage.
            rewrite_quarantined_files(directory, HISTORY_DATABASE, redact_all_sessions)
            edit_backup(directory / HISTORY_DATABASE.name, erase_session)
            with write_transaction(history_db):
                erase_session(history_db)
                session_cache.apply_changes()
            _vacuum_database(history_db)


def erase_from_inbox(directory: Path, card_id: str) -> None:
    """Delete the rows of `card_id` from every table of inbox.db, and delete its quarantined files."""
    with closing(open_inbox(directory)) as inbox_db:
        with write_transaction(inbox_db):
            for statement in _INDIRECT_DELETES:
                inbox_db.execute(statement, (card_id,))
            tables = inbox_db.execute(
                """SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
                WHERE tables.type = 'table' AND columns.name = 'card'"""
            ).fetchall()
            for (table,) in tables:
                inbox_db.execute(f"DELETE FROM {table} WHERE card = ?", (card_id,))
        _vacuum_database(inbox_db)
    delete_quarantined_files(directory, INBOX_SPEC)


def _list_workspaces(session: Session) -> set[str]:
    return set(filter(None, (session.workspace, *(transcript.summary.workspace for transcript in session.transcripts))))


def _vacuum_database(db: sqlite3.Connection) -> None:
    """Rebuild `db`, because the free space in its pages still contains deleted data."""
    db.execute("VACUUM")
