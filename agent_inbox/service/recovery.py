"""Repairing corrupt databases, and reporting the repairs."""

import os
from contextlib import suppress

import msgspec

from agent_inbox.discovery.history import HISTORY_DATABASE
from agent_inbox.inbox.schema import INBOX_SPEC
from agent_inbox.model.snapshot import Diagnostic
from agent_inbox.paths import get_data_directory
from agent_inbox.storage import QUARANTINE_INFIX, is_corruption_error, repair_database
lazy from agent_inbox.discovery.content.text_index import SEARCH_DATABASE

_CORRUPT_FILE_MESSAGE = (
    "a corrupt database was set aside here and its readable rows recovered; move or delete the file to clear this"
)


def repair_after_error(error: Exception) -> bool:
    """Repair the databases if `error` may be caused by corruption. Return True if it was."""
    # A corrupt row raises no SQLite error: it fails to decode, or has a value of the wrong type.
    if not (is_corruption_error(error) or isinstance(error, msgspec.DecodeError | TypeError | ValueError)):
        return False
    was_repaired = [
        repair_database(get_data_directory(), spec) for spec in (HISTORY_DATABASE, INBOX_SPEC, SEARCH_DATABASE)
    ]
    # Another process may have repaired the database first.
    return any(was_repaired) or is_corruption_error(error)


def list_corrupt_file_diagnostics() -> list[Diagnostic]:
    paths = get_data_directory().glob(f"*{QUARANTINE_INFIX}*")
    return [
        Diagnostic(str(path), _CORRUPT_FILE_MESSAGE) for path in sorted(paths) if not path.name.endswith("-journal")
    ]


def get_database_inodes() -> dict[str, int]:
    """Return each database's inode by name. It changes if another process repairs the file or the user deletes it."""
    inodes = {}
    for spec in (INBOX_SPEC, HISTORY_DATABASE):
        with suppress(OSError):
            inodes[spec.name] = os.stat(get_data_directory() / spec.name).st_ino
    return inodes
