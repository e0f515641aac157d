"""Recovering the rows of a corrupt database."""

import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from agent_inbox.log import suppress_and_log
from agent_inbox.storage.backups import expire_backup, open_backup, query_backup
from agent_inbox.storage.connections import (
    LOCK_TIMEOUT_SECONDS,
    DatabaseSpec,
    NewerFormatError,
    apply_migrations,
    build_uri,
    connect_database,
    has_lost_version,
    is_corruption_error,
    is_intact,
    lock_copies,
    write_transaction,
)
from agent_inbox.storage.layout import DatabaseLayout, get_layout_path, load_layout, save_layout
from agent_inbox.storage.pages import DEFAULT_PAGE_SIZE, PageReader, SchemaRows

_MAX_PROBES = 20_000


def replace_if_corrupt(path: Path, quarantine_path: Path, spec: DatabaseSpec) -> bool:
    """Return whether the database was corrupt. After an interruption, `path` is the old or the complete new file."""
    with lock_copies(path):
        if not path.exists():
            return False
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as old_db:
            if _is_valid_database(old_db, path, spec):
                return False
            # The lock blocks writes that the copy would miss. A journal file would be mistaken for the new file's.
            for statement in ("PRAGMA writable_schema = ON", "PRAGMA journal_mode = MEMORY", "BEGIN IMMEDIATE"):
                _try_query(old_db, statement)
            # Closing this descriptor releases that lock, so it stays open until the file is replaced.
            with path.open("rb") as source:
                new_path = _get_new_path(path.parent, spec)
                version = _recover_rows(source, path, new_path, spec, _read_version(old_db))
                os.link(path, quarantine_path)
                with suppress(FileNotFoundError):
                    os.rename(f"{path}-journal", f"{quarantine_path}-journal")
                os.replace(new_path, path)
        get_layout_path(path).unlink(missing_ok=True)
        expire_backup(path)
        # With no layout, the next connection completes the migration, which also cleans the quarantined file.
        if version == len(spec.migrations):
            with closing(connect_database(path, spec.migrations)) as new_db:
                save_layout(new_db, path)
    return True


def rewrite_quarantined_file(path: Path, spec: DatabaseSpec, edit: Callable[[sqlite3.Connection], None]) -> None:
    """Replace the file with its readable rows, migrated and edited. The caller holds `lock_copies`."""
    new_path = _get_new_path(path.parent, spec)
    with closing(sqlite3.connect(build_uri(path, "immutable=1"), uri=True)) as old_db:
        header_version = _read_version(old_db)
    with path.open("rb") as source:
        # A version that no release has written is part of the corruption, since the live database opened.
        _recover_rows(
            source, path, new_path, spec, header_version if header_version <= len(spec.migrations) else 0, edit
        )
    Path(f"{path}-journal").unlink(missing_ok=True)
    os.replace(new_path, path)


def delete_recovery_files(directory: Path, spec: DatabaseSpec) -> None:
    """Delete the temporary files of an interrupted recovery. The caller holds `lock_copies`."""
    for path in directory.glob(f"{_get_new_path(directory, spec).name}*"):
        path.unlink(missing_ok=True)


def _get_new_path(directory: Path, spec: DatabaseSpec) -> Path:
    return directory / f"{spec.name}.new"


@contextmanager
def _suppress_corruption_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if not is_corruption_error(error):
            raise
    except UnicodeDecodeError:
        # The error message quotes a corrupt schema.
        pass


def _try_query(db: sqlite3.Connection, query: str) -> list[Any]:
    """Return the rows of `query`, or an empty list on a corruption error."""
    with _suppress_corruption_errors():
        return db.execute(query).fetchall()
    return []


def _read_version(db: sqlite3.Connection) -> int:
    return next((version for (version,) in _try_query(db, "PRAGMA user_version") if version > 0), 0)


def _is_valid_database(db: sqlite3.Connection, path: Path, spec: DatabaseSpec) -> bool:
    with _suppress_corruption_errors():
        return is_intact(db, spec) and (_read_version(db) > 0 or not has_lost_version(db, path))
    return False


def _recover_rows(
    source: BinaryIO,
    path: Path,
    new_path: Path,
    spec: DatabaseSpec,
    header_version: int,
    edit: Callable[[sqlite3.Connection], None] = lambda _: None,
) -> int:
    """Write the rows of `source`, which is open at `path`, to `new_path`. Return the format version that they had."""
    delete_recovery_files(path.parent, spec)
    saved_layout = load_layout(path)
    page_size = saved_layout.page_size if saved_layout else DEFAULT_PAGE_SIZE
    with closing(PageReader(source, Path(f"{new_path}-pages"), page_size)) as pages:
        layout = _find_layout(pages, saved_layout, spec)
        backup_version = query_backup(path, "PRAGMA user_version")
        version = header_version or layout.version or backup_version or len(spec.migrations)
        if version > len(spec.migrations):
            raise NewerFormatError(path, version)
        # Rows are copied at the format version in which they were written, and then migrated.
        with closing(connect_database(new_path, spec.migrations[:version])) as new_db:
            with write_transaction(new_db):
                for table, create_sql in _list_ordinary_tables(new_db).items():
                    root_page = layout.root_pages.get(table)
                    is_complete = root_page and _copy_table(pages, new_db, table, create_sql, root_page)
                    corrupt_condition = spec.build_corrupt_row_condition(table)
                    if new_db.execute(f"DELETE FROM {table} WHERE {corrupt_condition}").rowcount:
                        is_complete = False
                    if not is_complete and table in spec.backup_tables and backup_version == version:
                        with suppress_and_log("read a backup", sqlite3.DatabaseError), open_backup(path) as backup:
                            _insert_rows(
                                new_db, table, backup.execute(f"SELECT * FROM {table} WHERE NOT ({corrupt_condition})")
                            )
                apply_migrations(new_db, spec.migrations, version)
                spec.restore_invariants(new_db)
                edit(new_db)
            new_db.max_version = len(spec.migrations)
            new_db.execute("VACUUM")
    return version


def _find_layout(pages: PageReader, saved_layout: DatabaseLayout | None, spec: DatabaseSpec) -> DatabaseLayout:
    """Prefer the file's own schema, then `saved_layout`, then fragments. The version is 0 if it is unknown."""
    schema = pages.read_schema()
    if saved_layout and not schema:
        return saved_layout
    schema = schema or pages.search_schema()
    version = saved_layout.version if saved_layout else _infer_version(schema, spec)
    return DatabaseLayout(version, DEFAULT_PAGE_SIZE, {name: root_page for name, (root_page, _) in schema.items()})


def _infer_version(schema: SchemaRows, spec: DatabaseSpec) -> int:
    """Return the lowest version with the most table definitions in common with `schema`."""
    definitions, match_counts = {"".join(sql.split()) for _, sql in schema.values()}, [0]
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        for version in range(len(spec.migrations)):
            apply_migrations(db, spec.migrations[: version + 1], version)
            match_counts.append(sum("".join(sql.split()) in definitions for sql in _list_ordinary_tables(db).values()))
    return match_counts.index(max(match_counts))


def _list_ordinary_tables(db: sqlite3.Connection) -> dict[str, str]:
    """Return the SQL of each table, except full-text indexes, the tables behind them, and SQLite's own."""
    tables = db.execute("SELECT name, rootpage, sql FROM sqlite_master WHERE type = 'table'").fetchall()
    excluded_prefixes = ("sqlite_", *(name for name, page, _ in tables if not page))
    return {name: sql for name, _, sql in tables if not name.startswith(excluded_prefixes)}


def _copy_table(pages: PageReader, new_db: sqlite3.Connection, table: str, create_sql: str, root_page: int) -> bool:
    """Copy the readable rows of `table`. Return whether all of them were readable."""
    key_column = "rowid"
    if create_sql.endswith("WITHOUT ROWID"):
        key_column = new_db.execute("SELECT name FROM pragma_table_info(?) WHERE pk = 1", (table,)).fetchone()[0]
    seed_rows = new_db.execute(f"SELECT * FROM {table}").fetchall()
    new_db.execute(f"DELETE FROM {table}")
    with pages.open_table(create_sql, root_page) as old_db:
        try:
            # A zeroed row reads as NULLs, which the new table rejects.
            inserted_count = _insert_rows(new_db, table, old_db.execute(f"SELECT * FROM {table} NOT INDEXED"))
            row_count: int = old_db.execute(f"SELECT count(*) FROM {table} NOT INDEXED").fetchone()[0]
            return inserted_count == row_count
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
        new_db.execute(f"DELETE FROM {table}")
        rows = _iter_readable_rows(old_db, f"SELECT {key_column}, * FROM {table} NOT INDEXED", key_column)
        _insert_rows(new_db, table, (row[1:] for row in rows))
    if not new_db.execute(f"SELECT 1 FROM {table}").fetchone():
        _insert_rows(new_db, table, seed_rows)
    return False


def _insert_rows(db: sqlite3.Connection, table: str, rows: Iterable[Any]) -> int:
    """Return the count of rows that met the table's constraints."""
    column_count = db.execute("SELECT count(*) FROM pragma_table_info(?)", (table,)).fetchone()[0]
    return db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * column_count)})", rows).rowcount


def _iter_readable_rows(db: sqlite3.Connection, query: str, key_column: str) -> Iterator[Any]:
    """Yield rows from both ends of the table, then probe the integer keys between them to skip the corrupt pages.

    A row may be yielded twice.
    """
    boundary_keys: list[Any] = []
    for order in ("ASC", "DESC"):
        last_key = None
        try:
            for row in db.execute(f"{query} ORDER BY {key_column} {order}"):
                last_key = row[0]
                yield row
            return
        except sqlite3.DatabaseError:
            boundary_keys.append(last_key)
    if {type(boundary_key) for boundary_key in boundary_keys} - {type(None)} != {int}:
        return
    low, high = boundary_keys[0] or 0, boundary_keys[1] or math.inf
    for _ in range(_MAX_PROBES):
        if (low := low + 1) > high:
            return
        with suppress_and_log("read a corrupt table", sqlite3.DatabaseError):
            for row in db.execute(f"{query} WHERE {key_column} >= ? ORDER BY {key_column}", (low,)):
                low = max(low, row[0]) if isinstance(row[0], int) else low
                yield row
            return
