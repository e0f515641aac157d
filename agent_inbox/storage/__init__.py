"""Opening, migrating and repairing the SQLite databases."""

import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from agent_inbox.errors import InboxError
from agent_inbox.storage.connections import (
    IN_JSON_ARRAY,
    LOCK_TIMEOUT_SECONDS,
    DatabaseSpec,
    Migration,
    NewerFormatError,
    VersionedConnection,
    build_corruption_error,
    check_format,
    connect_database,
    encode_json_array,
    is_busy_error,
    is_corruption_error,
    lock_copies,
    read_transaction,
    write_transaction,
)
from agent_inbox.storage.layout import is_layout_current, load_layout, save_layout
lazy from agent_inbox.storage.backups import delete_backup
lazy from agent_inbox.storage.recovery import delete_recovery_files, replace_if_corrupt, rewrite_quarantined_file

__all__ = [
    "IN_JSON_ARRAY",
    "LOCK_TIMEOUT_SECONDS",
    "QUARANTINE_INFIX",
    "DatabaseSpec",
    "Migration",
    "NewerFormatError",
    "VersionedConnection",
    "build_corruption_error",
    "check_format",
    "delete_quarantined_files",
    "encode_json_array",
    "is_busy_error",
    "is_corruption_error",
    "lock_copies",
    "open_database",
    "open_existing_database",
    "read_transaction",
    "repair_database",
    "rewrite_quarantined_files",
    "write_transaction",
]

QUARANTINE_INFIX = ".damaged-"
"""Separates the database name from the timestamp in the name of a quarantined corrupt file."""


def open_database(directory: Path, spec: DatabaseSpec, timeout: float = LOCK_TIMEOUT_SECONDS) -> sqlite3.Connection:
    """Open a private database at the newest format version. It keeps a rollback journal, which is safe on NFS."""
    path = directory / spec.name
    try:
        try:
            return _open_connection(path, spec, timeout, create=True)
        except sqlite3.Error as error:
            if not is_corruption_error(error):
                raise
            repair_database(directory, spec)
            return _open_connection(path, spec, timeout, create=True)
    except NewerFormatError:
        raise
    except (OSError, sqlite3.Error) as error:
        raise InboxError(f"cannot open {path}: {getattr(error, 'strerror', error)}") from error


def open_existing_database(directory: Path, spec: DatabaseSpec) -> sqlite3.Connection:
    """As `open_database`, but raise `sqlite3.Error` instead of creating or repairing the file."""
    return _open_connection(directory / spec.name, spec, LOCK_TIMEOUT_SECONDS, create=False)


def _open_connection(path: Path, spec: DatabaseSpec, timeout: float, *, create: bool) -> sqlite3.Connection:
    db = connect_database(path, spec.migrations, timeout, create=create)
    try:
        layout = load_layout(path)
        if layout is None or layout.version != len(spec.migrations):
            _complete_migration(db, path, spec)
        elif not is_layout_current(db, path, layout):
            save_layout(db, path)
    except (OSError, sqlite3.Error) as error:
        # A database on a full or read-only disk is still usable, and the next connection tries again.
        if is_corruption_error(error):
            db.close()
            raise
    return db


def _complete_migration(db: sqlite3.Connection, path: Path, spec: DatabaseSpec) -> None:
    """Remove what a migration replaced from free pages and from all copies. The saved layout marks this as done."""
    with lock_copies(path, blocking=False):
        rewrite_quarantined_files(path.parent, spec)
        # VACUUM runs first because it fails on a corrupt file, whose repair needs the backup.
        db.execute("VACUUM")
        delete_backup(path)
        save_layout(db, path)


def repair_database(directory: Path, spec: DatabaseSpec) -> bool:
    """If the database is corrupt, quarantine it, replace it with its readable rows, and return True."""
    quarantine_name = f"{spec.name}{QUARANTINE_INFIX}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    return replace_if_corrupt(directory / spec.name, directory / quarantine_name, spec)


def rewrite_quarantined_files(
    directory: Path, spec: DatabaseSpec, edit: Callable[[sqlite3.Connection], None] = lambda _: None
) -> None:
    """Reduce each quarantined file to its readable rows, migrated and edited. The caller holds `lock_copies`."""
    for path in _list_quarantined_files(directory, spec):
        if path.name.endswith("-journal"):
            path.unlink(missing_ok=True)
        else:
            rewrite_quarantined_file(path, spec, edit)
    if any(directory.glob(f"{spec.name}.new*")):
        delete_recovery_files(directory, spec)


def delete_quarantined_files(directory: Path, spec: DatabaseSpec) -> None:
    with lock_copies(directory / spec.name):
        delete_recovery_files(directory, spec)
        for path in _list_quarantined_files(directory, spec):
            path.unlink(missing_ok=True)


def _list_quarantined_files(directory: Path, spec: DatabaseSpec) -> list[Path]:
    return sorted(directory.glob(f"{spec.name}{QUARANTINE_INFIX}*"))
