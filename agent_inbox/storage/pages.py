"""Reading the intact pages of a database whose first page may be lost, by giving a copy a new first page."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from agent_inbox.files import open_private
from agent_inbox.storage.connections import build_uri

DEFAULT_PAGE_SIZE = 4096
_HEADER_SIZE = 100
_PAGE_COUNT_FIELD = slice(28, 32)
_TABLE_LEAF_PAGE_TYPE = 0x0D
_SCHEMA_TABLE_SQL = "CREATE TABLE schema_rows (type, name, tbl_name, rootpage, sql)"
SchemaRows = dict[str, tuple[int, str]]
"""The root page and SQL of each table, by name."""


class PageReader:
    def __init__(self, source: BinaryIO, scratch_path: Path, page_size: int) -> None:
        """Copy `source` to `scratch_path`, which `close` deletes."""
        self._path, self._page_size = scratch_path, page_size
        self._first_page = os.pread(source.fileno(), page_size, 0)
        try:
            with open(scratch_path, "wb", opener=open_private) as scratch:
                shutil.copyfileobj(source, scratch)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._path.unlink(missing_ok=True)

    def read_schema(self) -> SchemaRows:
        """Return the schema if at most the header is corrupt, otherwise an empty dict."""
        header = self._build_first_page(_SCHEMA_TABLE_SQL, 2)[:_HEADER_SIZE]
        with (
            suppress(sqlite3.DatabaseError),
            self._open_with_first_page(header + self._first_page[_HEADER_SIZE:]) as db,
        ):
            return _select_tables(db, "sqlite_master")
        return {}

    def search_schema(self) -> SchemaRows:
        """Return the parts of the schema that are on other pages than the first."""
        with self._path.open("rb") as file:
            pages = enumerate(iter(lambda: file.read(self._page_size), b""), 1)
            page_numbers = [
                number for number, page in pages if page[0] == _TABLE_LEAF_PAGE_TYPE and b"CREATE TABLE " in page
            ]
        tables: SchemaRows = {}
        for page_number in page_numbers:
            with suppress(sqlite3.DatabaseError), self.open_table(_SCHEMA_TABLE_SQL, page_number) as db:
                tables |= _select_tables(db, "schema_rows")
        return tables

    def open_table(self, create_sql: str, root_page: int) -> closing[sqlite3.Connection]:
        """Return a connection in which the table that `create_sql` defines starts at `root_page`."""
        return self._open_with_first_page(self._build_first_page(create_sql, root_page))

    def _build_first_page(self, create_sql: str, root_page: int) -> bytes:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as template:
            template.execute(f"PRAGMA page_size = {self._page_size}")
            template.execute(create_sql)
            template.execute("PRAGMA writable_schema = ON")
            template.execute("UPDATE sqlite_master SET rootpage = ? WHERE rowid = 1", (root_page,))
            page = bytearray(template.serialize()[: self._page_size])
        # With no page count, SQLite uses the size of the file.
        page[_PAGE_COUNT_FIELD] = bytes(4)
        return bytes(page)

    def _open_with_first_page(self, first_page: bytes) -> closing[sqlite3.Connection]:
        with self._path.open("r+b") as file:
            file.write(first_page)
        db = sqlite3.connect(build_uri(self._path, "immutable=1"), uri=True)
        db.text_factory = lambda text: text.decode(errors="replace")
        # This lets a truncated file be read.
        db.execute("PRAGMA writable_schema = ON")
        return closing(db)


def _select_tables(db: sqlite3.Connection, table: str) -> SchemaRows:
    rows = db.execute(
        f"""SELECT name, rootpage, sql FROM {table}
        WHERE type = 'table' AND typeof(rootpage) = 'integer' AND typeof(sql) = 'text'"""
    )
    return {name: (root_page, sql) for name, root_page, sql in rows}
