"""`NAME.layout`: a copy of the values on a database's first page that recovery needs. It holds no rows."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_inbox.files import replace_file


class DatabaseLayout(NamedTuple):
    version: int
    page_size: int
    root_pages: dict[str, int]
    """By table name."""
    schema_cookie: int = 0
    inode: int = 0


def get_layout_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.layout")


def load_layout(path: Path) -> DatabaseLayout | None:
    """Return the saved layout of the database at `path`, or `None` if it is missing or invalid."""
    with suppress(OSError, ValueError):
        header, *tables = (line.split() for line in get_layout_path(path).read_bytes().decode().splitlines())
        version, page_size, schema_cookie, inode = map(int, header)
        return DatabaseLayout(version, page_size, {name: int(page) for name, page in tables}, schema_cookie, inode)
    return None


def is_layout_current(db: sqlite3.Connection, path: Path, layout: DatabaseLayout) -> bool:
    return (layout.schema_cookie, layout.inode) == (db.execute("PRAGMA schema_version").fetchone()[0], _get_inode(path))


def save_layout(db: sqlite3.Connection, path: Path) -> None:
    rows = db.execute(
        """SELECT name, rootpage, user_version, page_size, schema_version
        FROM sqlite_master, pragma_user_version, pragma_page_size, pragma_schema_version
        WHERE type = 'table' AND rootpage"""
    ).fetchall()
    lines = [(*rows[0][2:], _get_inode(path)), *(row[:2] for row in rows)]
    replace_file(get_layout_path(path), "".join(" ".join(map(str, line)) + "\n" for line in lines).encode())


def _get_inode(path: Path) -> int:
    return path.stat().st_ino
