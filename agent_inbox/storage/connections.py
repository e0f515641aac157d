"""Connections, format versions and transactions."""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, override
lazy import json

from agent_inbox.errors import InboxError
from agent_inbox.files import open_private
from agent_inbox.log import suppress_and_log
from agent_inbox.storage.layout import get_layout_path, save_layout

Migration = Sequence[str | Callable[[sqlite3.Connection], None]]
"""The steps that lead to the next format version: SQL, or functions that run in the migration's transaction.

A released migration never changes.
"""

LOCK_TIMEOUT_SECONDS = 5
IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
"""A membership test whose one parameter, from `encode_json_array`, can hold any number of values."""
_URI_ESCAPES = str.maketrans({"%": "%25", "?": "%3F", "#": "%23"})
_WRITE_KEYWORDS = ("INSERT", "UPDATE", "DELETE", "REPLAC", "CREATE", "DROP", "ALTER")


class DatabaseSpec(NamedTuple):
    name: str
    migrations: Sequence[Migration]
    restore_invariants: Callable[[sqlite3.Connection], None] = lambda _: None
    """Makes the rows that were recovered from a corrupt file consistent again."""
    backup_tables: Sequence[str] = ()
    """The tables to back up. An outdated row of one must be harmless when it is restored."""
    json_columns: Mapping[str, Sequence[str]] = frozendict()
    """By table. SQLite has no checksums, so invalid JSON is the only sign of corruption inside a row."""

    def build_corrupt_row_condition(self, table: str) -> str:
        conditions = (f"NOT json_valid(CAST({column} AS TEXT))" for column in self.json_columns.get(table, ()))
        return " OR ".join(conditions) or "0"


class NewerFormatError(InboxError, sqlite3.DatabaseError):
    """This is not an `OperationalError`, so code that retries on a locked database does not retry on it."""

    def __init__(self, path: Path, version: int) -> None:
        super().__init__(
            f"{path.name} was written by a newer Agent Inbox (format {version}); restart, or upgrade, to use it"
        )


class _BufferedCursor(sqlite3.Cursor):
    """The rows of a RETURNING clause, which must all be fetched before the commit."""

    def __init__(self, db: sqlite3.Connection, rows: list[Any]) -> None:
        super().__init__(db)
        self._rows = iter(rows)

    @override
    def __next__(self) -> Any:
        return next(self._rows)

    @override
    def fetchone(self) -> Any:
        return next(self._rows, None)

    @override
    def fetchall(self) -> list[Any]:
        return list(self._rows)


class VersionedConnection(sqlite3.Connection):
    """A connection that checks the format version under the write lock, so it never writes to a newer format."""

    path: Path
    max_version: int

    @override
    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if self.in_transaction or sql == "PRAGMA user_version":
            return super().execute(sql, parameters)
        keyword = sql.lstrip()[:6].upper()
        if keyword.startswith(_WRITE_KEYWORDS):
            with write_transaction(self):
                cursor = super().execute(sql, parameters)
                return _BufferedCursor(self, cursor.fetchall()) if cursor.description else cursor
        if keyword == "VACUUM":
            self.read_version()
        try:
            cursor = super().execute(sql, parameters)
        except sqlite3.OperationalError as error:
            # A newer format may lack a column that the query names.
            if not is_busy_error(error):
                self.read_version()
            raise
        if keyword == "VACUUM":
            self._update_layout()
        return cursor

    @override
    def executemany(self, sql: str, parameters: Any, /) -> sqlite3.Cursor:
        if self.in_transaction:
            return super().executemany(sql, parameters)
        with write_transaction(self):
            return super().executemany(sql, parameters)

    def read_version(self) -> int:
        """Return the format version. Raise `NewerFormatError` if it exceeds `max_version`."""
        version: int = self.execute("PRAGMA user_version").fetchone()[0]
        if version > self.max_version:
            raise NewerFormatError(self.path, version)
        return version

    def _update_layout(self) -> None:
        """Save the layout again, because VACUUM moves the root pages."""
        with suppress_and_log("save a database's layout", OSError):
            if get_layout_path(self.path).exists():
                save_layout(self, self.path)


def connect_database(
    path: Path, migrations: Sequence[Migration], timeout: float = LOCK_TIMEOUT_SECONDS, *, create: bool = True
) -> VersionedConnection:
    """Open the database at `path`, and migrate it to the last of `migrations`."""
    if create:
        _create_private_file(path)
    db = sqlite3.connect(
        build_uri(path, "mode=rw"),
        timeout=timeout,
        isolation_level=None,
        check_same_thread=False,
        factory=VersionedConnection,
        uri=True,
    )
    db.path, db.max_version = path, len(migrations)
    try:
        db.execute("PRAGMA secure_delete = ON")
        if db.read_version() < len(migrations):
            with write_transaction(db):
                # Another process may have migrated while we waited for the lock.
                version = db.read_version()
                if version <= 0 and has_lost_version(db, path):
                    raise build_corruption_error(path.name)
                apply_migrations(db, migrations, version)
    except BaseException:
        db.close()
        raise
    return db


def build_uri(path: Path, query: str) -> str:
    """Avoid `Path.as_uri`, whose import of `urllib.request` takes a quarter of a hook's running time."""
    return f"file://{str(path.absolute()).translate(_URI_ESCAPES)}?{query}"


def has_lost_version(db: sqlite3.Connection, path: Path) -> bool:
    """Return whether a database with no format version once had one. A file truncated to 0 bytes looks new."""
    return get_layout_path(path).exists() or bool(db.execute("SELECT 1 FROM sqlite_master").fetchone())


def is_intact(db: sqlite3.Connection, spec: DatabaseSpec, schema: str = "main") -> bool:
    """Check every page, index and JSON value. It reads the whole database."""
    if db.execute(f"PRAGMA {schema}.integrity_check(1)").fetchall() != [("ok",)]:
        return False
    tables = {name for (name,) in db.execute(f"SELECT name FROM {schema}.sqlite_master")}
    return not any(
        db.execute(f"SELECT 1 FROM {schema}.{table} WHERE {spec.build_corrupt_row_condition(table)}").fetchone()
        for table in tables.intersection(spec.json_columns)
    )


def build_corruption_error(name: str, cause: str = "has no format version") -> sqlite3.DatabaseError:
    error = sqlite3.DatabaseError(f"{name} {cause}")
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    return error


def check_format(db: sqlite3.Connection) -> None:
    """Raise `NewerFormatError`, or a corruption error, if the format of `db` has changed since it was opened."""
    if isinstance(db, VersionedConnection) and db.read_version() <= 0:
        raise build_corruption_error(db.path.name)


def apply_migrations(db: sqlite3.Connection, migrations: Sequence[Migration], version: int) -> None:
    for migration in migrations[version:]:
        for step in migration:
            if isinstance(step, str):
                db.execute(step)
            else:
                step(db)
    db.execute(f"PRAGMA user_version = {len(migrations)}")


def get_backup_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.backup")


def _create_private_file(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of a file releases this process's locks on it, so an existing file is not opened.
    if not path.exists():
        # A database that the user deleted is not restored.
        get_layout_path(path).unlink(missing_ok=True)
        get_backup_path(path).unlink(missing_ok=True)
        os.close(open_private(path, os.O_CREAT | os.O_WRONLY))


@contextmanager
def lock_copies(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Serialise repairs, backups and erasure of the database at `path`.

    Unless `blocking`, raise `BlockingIOError` if the lock is held.
    """
    with open(path.with_name(f"{path.stem}-copies.lock"), "w", opener=open_private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextmanager
def write_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Run a transaction that holds the write lock from its start, so that what it reads cannot change."""
    db.execute("BEGIN IMMEDIATE")
    try:
        if isinstance(db, VersionedConnection):
            db.read_version()
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


@contextmanager
def read_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Run a transaction in which all queries read one consistent state of the database."""
    db.execute("BEGIN")
    try:
        yield
    except sqlite3.OperationalError as error:
        if not is_busy_error(error):
            check_format(db)
        raise
    finally:
        db.rollback()


def encode_json_array(values: Iterable[int | str]) -> str:
    """Encode `values` as an argument of `json_each`. Unlike msgspec, `json` accepts a lone surrogate."""
    return json.dumps(list(values))


def is_busy_error(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def is_corruption_error(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # An invalid schema format number in the header has no error code of its own.
    is_invalid_header = code == sqlite3.SQLITE_ERROR and str(error) == "unsupported file format"
    return is_invalid_header or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
