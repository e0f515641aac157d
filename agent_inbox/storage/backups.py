"""`NAME.backup`: one copy of a database's `backup_tables`, without indexes. Recovery fills gaps from it."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agent_inbox.files import open_private
from agent_inbox.storage.connections import (
    LOCK_TIMEOUT_SECONDS,
    DatabaseSpec,
    build_corruption_error,
    build_uri,
    get_backup_path,
    is_corruption_error,
    is_intact,
    lock_copies,
    write_transaction,
)

# The interval grows with the size, so that backups take a constant, negligible share of the time.
_BYTES_PER_INTERVAL_SECOND = 1000
_MAX_INTERVAL_SECONDS = 86_400
_MAX_GROWTH_FACTOR = 1.25


def open_backup(path: Path) -> closing[sqlite3.Connection]:
    """Open the backup of the database at `path`. Raise `sqlite3.OperationalError` if there is none."""
    uri = build_uri(get_backup_path(path), "mode=rw")
    return closing(sqlite3.connect(uri, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, uri=True))


def query_backup(path: Path, query: str) -> Any:
    """Return the first value of `query`, or `None` if the backup is missing or unreadable."""
    with suppress(sqlite3.Error), open_backup(path) as backup:
        return next((row[0] for row in backup.execute(query)), None)
    return None


def expire_backup(path: Path) -> None:
    """Make a new backup due immediately."""
    with suppress(OSError):
        os.utime(get_backup_path(path), (0, 0))


def write_backup_if_due(path: Path, spec: DatabaseSpec) -> None:
    """Write a backup if one is due. Raise only if the database is corrupt. Any failure keeps the previous backup."""
    try:
        if _is_backup_due(path):
            with lock_copies(path, blocking=False):
                _write_backup(path, spec)
    except (OSError, sqlite3.Error) as error:
        if is_corruption_error(error):
            raise


def edit_backup(path: Path, edit: Callable[[sqlite3.Connection], None]) -> None:
    """Apply `edit` to the backup and leave no old bytes, or else delete it. The caller holds `lock_copies`."""
    _get_temporary_path(path).unlink(missing_ok=True)
    try:
        with open_backup(path) as backup:
            with write_transaction(backup):
                edit(backup)
            backup.execute("VACUUM")
    except sqlite3.Error:
        delete_backup(path)


def delete_backup(path: Path) -> None:
    for backup_path in path.parent.glob(f"{get_backup_path(path).name}*"):
        backup_path.unlink(missing_ok=True)


def _get_temporary_path(path: Path) -> Path:
    return Path(f"{get_backup_path(path)}.new")


def _is_backup_due(path: Path) -> bool:
    source_size = query_backup(path, "SELECT size FROM backup_source")
    if source_size is None:
        return True
    stat_result, backup_time = path.stat(), get_backup_path(path).stat().st_mtime
    interval = min(stat_result.st_size / _BYTES_PER_INTERVAL_SECOND, _MAX_INTERVAL_SECONDS)
    is_outdated = stat_result.st_mtime > backup_time and time.time() - backup_time > interval
    was_clock_set_back = backup_time - time.time() > interval
    return is_outdated or was_clock_set_back or stat_result.st_size > source_size * _MAX_GROWTH_FACTOR


def _write_backup(path: Path, spec: DatabaseSpec) -> None:
    """Check the source and then copy it, so that a corrupt source cannot replace a valid backup."""
    size, file_system = path.stat().st_size, os.statvfs(path)
    # A backup must not take the space that the database needs.
    if file_system.f_bavail * file_system.f_frsize < 2 * size:
        return
    temporary_path = _get_temporary_path(path)
    try:
        os.close(open_private(temporary_path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC))
        with closing(sqlite3.connect(temporary_path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as backup:
            backup.execute("PRAGMA journal_mode = OFF")
            backup.execute("ATTACH ? AS source", (os.fsencode(path),))
            backup.execute("BEGIN")
            if backup.execute("PRAGMA source.user_version").fetchone()[0] != len(spec.migrations):
                return
            if not is_intact(backup, spec, "source"):
                raise build_corruption_error(path.name, "failed its integrity check")
            for table in spec.backup_tables:
                backup.execute(f"CREATE TABLE main.{table} AS SELECT * FROM source.{table}")
            backup.execute(f"CREATE TABLE backup_source AS SELECT {size} AS size")
            backup.execute(f"PRAGMA user_version = {len(spec.migrations)}")
            backup.commit()
        # The journal of an interrupted edit would be applied to the new file.
        Path(f"{get_backup_path(path)}-journal").unlink(missing_ok=True)
        os.replace(temporary_path, get_backup_path(path))
    finally:
        temporary_path.unlink(missing_ok=True)
