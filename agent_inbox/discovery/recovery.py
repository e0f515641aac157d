"""Restoring the invariants of history.db after rows were lost to corruption."""

import sqlite3

from agent_inbox.discovery.deduplication import RESPONSES_TABLE, TURNS_TABLE, DuplicateResolver
from agent_inbox.discovery.summary import INHERITED

_REPAIR_STATEMENTS = (
    "DELETE FROM digests",
    "DELETE FROM cache_sessions",
    "DELETE FROM cache_session_files",
    # Rows whose `files` row was lost are still counted, but rank below any duplicate that is read again.
    *(
        f"UPDATE {table.name} SET standing = {INHERITED + 1} WHERE file NOT IN (SELECT id FROM files)"
        for table in (RESPONSES_TABLE, TURNS_TABLE)
    ),
    # No card shows their paths, so `forget` could not reach them.
    "UPDATE turns SET edits = CAST('{}' AS BLOB) WHERE file NOT IN (SELECT id FROM files)",
    """INSERT INTO files SELECT file, CAST('lost' AS BLOB), 'unknown', x'', 'replaced', 1, 0, 0, 0, '', 0, 0,
        CAST('{}' AS BLOB), CAST('{}' AS BLOB)
    FROM (SELECT file FROM responses UNION SELECT file FROM turns EXCEPT SELECT id FROM files)""",
    # Clearing the reader signature reindexes each file that still exists.
    "UPDATE files SET reader = ''",
    "UPDATE notes SET revision = 1",
    "INSERT OR IGNORE INTO models SELECT model, speed, endpoint FROM responses",
    """INSERT OR IGNORE INTO forgotten
    SELECT provider || ':' || json_extract(CAST(summary AS TEXT), '$.session_id') FROM files
    WHERE json_extract(CAST(summary AS TEXT), '$.forgotten')""",
)


def restore_history_invariants(db: sqlite3.Connection) -> None:
    for statement in _REPAIR_STATEMENTS:
        db.execute(statement)
    resolver = DuplicateResolver(db)
    for table in (RESPONSES_TABLE, TURNS_TABLE):
        # The counted duplicate may have been lost, and one restored from the backup may no longer be the original.
        keys = db.execute(f"SELECT key FROM {table.name} GROUP BY key HAVING count(*) > 1 OR NOT min(counted)")
        resolver.resolve_keys(table, {key for (key,) in keys})
