"""Closing abandoned items, redacting closed rows and deleting old ones. There is no daemon, so any process does it."""

import sqlite3
from pathlib import Path

from agent_inbox.inbox.items import ItemRepository
from agent_inbox.inbox.jobs import JobRepository
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.retention import VACUUM_FLAG, delete_expired_rows, has_rows_to_clean, redact_closed_rows
from agent_inbox.inbox.schema import INBOX_SPEC
from agent_inbox.log import suppress_and_log
from agent_inbox.model.item import ItemStatus
from agent_inbox.storage import lock_copies, rewrite_quarantined_files, write_transaction


def clean_inbox(db: sqlite3.Connection, data_directory: Path) -> None:
    """Do all cleanup that is due. The write lock is taken only if there is any."""
    withdraw_abandoned_items(db, data_directory)
    JobRepository(db, data_directory).close_lost_jobs()
    if has_rows_to_clean(db):
        with write_transaction(db):
            delete_expired_rows(db)
            redact_closed_rows(db)
    if db.execute("SELECT 1 FROM preferences WHERE name = ?", (VACUUM_FLAG,)).fetchall():
        with lock_copies(data_directory / INBOX_SPEC.name):
            rewrite_quarantined_files(data_directory, INBOX_SPEC, _redact_all_rows)
        db.execute("VACUUM")
        db.execute("DELETE FROM preferences WHERE name = ?", (VACUUM_FLAG,))


def try_clean_inbox(db: sqlite3.Connection, data_directory: Path) -> None:
    """Clean up after a successful write, ignoring errors so that the write is not reported as failed.

    The next cleanup retries.
    """
    with suppress_and_log("clean inbox.db", sqlite3.Error, OSError):
        clean_inbox(db, data_directory)


def withdraw_abandoned_items(db: sqlite3.Connection, data_directory: Path) -> None:
    """Withdraw each item whose last waiter has exited, since nothing would read its answer."""
    items, listeners = ItemRepository(db), ListenerRegistry(db, data_directory)
    for item in items.list_bound_to_waiter():
        if not listeners.is_awaited(item.id):
            items.close_item(item, ItemStatus.WITHDRAWN)


def _redact_all_rows(db: sqlite3.Connection) -> None:
    """Redact a quarantined file, whose copy of a secret would outlast the live row's. Nothing is delivered from it."""
    db.execute("UPDATE items SET closed_as = 'withdrawn', closed = created WHERE closed_as ISNULL")
    db.execute("UPDATE answers SET dismissed = 1")
    db.execute("DELETE FROM drafts")
    redact_closed_rows(db)
