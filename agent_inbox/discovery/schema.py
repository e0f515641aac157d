"""The format of history.db. To change it, append a migration."""

from agent_inbox.storage import Migration
lazy from agent_inbox.discovery.masking import mask_stored_history

_FORMAT_1 = (
    # `presence` is present, missing (no file is at the path now) or replaced (the path has other content now).
    # `revision` increases with every change to any file, so that a board loads only the changed rows.
    """CREATE TABLE files (
        id INTEGER PRIMARY KEY,
        path BLOB NOT NULL,
        provider TEXT NOT NULL,
        root BLOB NOT NULL,
        presence TEXT NOT NULL,
        revision INTEGER NOT NULL,
        size INTEGER NOT NULL,
        modified_ns INTEGER NOT NULL,
        inode INTEGER NOT NULL,
        reader TEXT NOT NULL,
        offset INTEGER NOT NULL,
        fingerprint INTEGER NOT NULL,
        summary BLOB NOT NULL,
        memory BLOB NOT NULL
    )""",
    "CREATE UNIQUE INDEX files_by_path ON files (path) WHERE presence != 'replaced'",
    "CREATE INDEX files_by_revision ON files (revision)",
    # One row per file and response. `counted` and `contested` are derived: see deduplication.py.
    # `line` is set if the key alone does not prove a duplicate. `stands_for` is the turn of a counter-derived row.
    """CREATE TABLE responses (
        file INTEGER NOT NULL,
        at REAL NOT NULL,
        key INTEGER NOT NULL,
        standing INTEGER NOT NULL,
        weight INTEGER NOT NULL,
        counted INTEGER NOT NULL DEFAULT 1,
        contested INTEGER NOT NULL DEFAULT 0,
        line INTEGER,
        stands_for INTEGER,
        model TEXT NOT NULL,
        speed TEXT NOT NULL,
        input INTEGER NOT NULL,
        cache_read INTEGER NOT NULL,
        cache_write INTEGER NOT NULL,
        cache_write_1h INTEGER NOT NULL,
        output INTEGER NOT NULL,
        PRIMARY KEY (file, at, key)
    ) WITHOUT ROWID""",
    "CREATE UNIQUE INDEX responses_by_key ON responses (key, file)",
    "CREATE INDEX responses_contested ON responses (file) WHERE contested",
    "CREATE INDEX responses_standing_in ON responses (stands_for) WHERE stands_for IS NOT NULL",
    """CREATE TABLE turns (
        file INTEGER NOT NULL,
        at REAL NOT NULL,
        key INTEGER NOT NULL,
        standing INTEGER NOT NULL,
        weight INTEGER NOT NULL,
        counted INTEGER NOT NULL DEFAULT 1,
        contested INTEGER NOT NULL DEFAULT 0,
        itemised INTEGER NOT NULL,
        ended REAL,
        outcome TEXT NOT NULL,
        calls BLOB NOT NULL,
        edits BLOB NOT NULL,
        PRIMARY KEY (file, at, key)
    ) WITHOUT ROWID""",
    "CREATE UNIQUE INDEX turns_by_key ON turns (key, file)",
    "CREATE INDEX turns_contested ON turns (file) WHERE contested",
    """CREATE VIEW counted_responses AS SELECT * FROM responses WHERE counted AND (
        stands_for IS NULL OR NOT EXISTS (SELECT 1 FROM turns WHERE turns.key = stands_for AND itemised)
    )""",
    "CREATE TABLE models (model TEXT, speed TEXT, PRIMARY KEY (model, speed)) WITHOUT ROWID",
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL, revision INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX notes_by_revision ON notes (revision)",
    # Files whose counted responses changed at or after `since`. The rollup cache consumes these rows.
    "CREATE TABLE changed_spend (file INTEGER PRIMARY KEY, since REAL NOT NULL)",
)

_FORMAT_2 = (
    # A cache of the offsets of a transcript's edits, test runs and plans: see call_index.py.
    "CREATE TABLE digests (file INTEGER PRIMARY KEY, digest BLOB NOT NULL)",
    # The ids of sessions whose text and paths are never stored, and the hashes of their workspaces: see redaction.py.
    "CREATE TABLE forgotten (card TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE INDEX files_with_quota ON files (root, modified_ns) WHERE instr(summary, '"quota":')""",
    """CREATE INDEX files_with_damage ON files (id) WHERE instr(summary, '"damaged_lines":')""",
)

_FORMAT_3 = (
    # Who served a response, where the transcript says: a provider's id, with `:REGION` if that changes the price.
    "ALTER TABLE responses ADD COLUMN endpoint TEXT NOT NULL DEFAULT ''",
    # The cost in USD that the agent itself recorded, or 0. It counts only where no rate is listed.
    "ALTER TABLE responses ADD COLUMN recorded_cost REAL NOT NULL DEFAULT 0",
    "ALTER TABLE models RENAME TO old_models",
    "CREATE TABLE models (model TEXT, speed TEXT, endpoint TEXT, PRIMARY KEY (model, speed, endpoint)) WITHOUT ROWID",
    "INSERT INTO models SELECT model, speed, '' FROM old_models",
    "DROP TABLE old_models",
    """CREATE INDEX files_with_other_quotas ON files (root, modified_ns) WHERE instr(summary, '"other_quotas":')""",
    # The earlier readers left a turn open after a final reply with no stop reason. If its transcript is deleted,
    # nothing shows that such a turn was unfinished.
    """UPDATE files SET summary = CAST(json_set(
        CAST(summary AS TEXT), '$.turn.possible_end', json_extract(CAST(summary AS TEXT), '$.updated')
    ) AS BLOB)
    WHERE CASE WHEN provider IN ('claude', 'pi') AND json_valid(CAST(summary AS TEXT)) THEN
        json_extract(CAST(summary AS TEXT), '$.turn.replied')
        AND json_extract(CAST(summary AS TEXT), '$.turn.outcome') IS NULL
        AND json_extract(CAST(summary AS TEXT), '$.turn.pending') IS NULL
    END""",
    # The lambda defers the import until a migration runs.
    lambda db: mask_stored_history(db),
)

_FORMAT_4 = (
    # A cache of how files join into sessions, so that a command loads only those that it shows: see session_cache.py.
    # `session`, `parent` and `agent` are card ids: of the top-level session, and those that the file's summary names.
    """CREATE TABLE cache_session_files (
        file INTEGER PRIMARY KEY,
        revision INTEGER NOT NULL,
        session TEXT,
        parent TEXT,
        agent TEXT,
        is_auxiliary INTEGER NOT NULL,
        has_errors INTEGER NOT NULL
    )""",
    "CREATE INDEX cache_session_files_by_revision ON cache_session_files (revision)",
    "CREATE INDEX cache_session_files_by_session ON cache_session_files (session)",
    "CREATE INDEX cache_session_files_by_agent ON cache_session_files (agent) WHERE agent IS NOT NULL",
    "CREATE INDEX cache_session_files_with_errors ON cache_session_files (file) WHERE has_errors",
    # A session that has lost all of its files keeps a row with no `main_file`, so that readers see the change.
    """CREATE TABLE cache_sessions (
        id TEXT PRIMARY KEY,
        revision INTEGER NOT NULL,
        provider TEXT,
        main_file INTEGER,
        has_conversation INTEGER NOT NULL DEFAULT 0,
        is_forgotten INTEGER NOT NULL DEFAULT 0,
        title TEXT,
        workspace TEXT,
        repository TEXT,
        branch TEXT,
        started_at REAL,
        updated_at REAL,
        active_at REAL NOT NULL DEFAULT 0,
        remote_hash INTEGER,
        worktree_directory TEXT,
        worktree_name TEXT,
        workspace_keys TEXT,
        first_prompt TEXT
    )""",
    "CREATE INDEX cache_sessions_by_revision ON cache_sessions (revision)",
    "CREATE INDEX cache_sessions_by_time ON cache_sessions (active_at)",
    "CREATE INDEX cache_sessions_by_workspace ON cache_sessions (workspace, provider, repository, has_conversation)",
    "CREATE INDEX cache_sessions_in_worktrees ON cache_sessions (id) WHERE worktree_name IS NOT NULL",
    # Format 2 stored a call index's calls as an array. They are the only record of a deleted transcript's test runs.
    """UPDATE digests SET digest = CAST(json_object('basis', json('[]'), 'spots', json((
        SELECT json_group_object(CAST(key AS TEXT), json_remove(value, '$.test'))
        FROM json_each(CAST(digest AS TEXT), '$.spots')
    ))) AS BLOB)
    WHERE CASE WHEN json_valid(CAST(digest AS TEXT)) THEN json_type(CAST(digest AS TEXT), '$.spots') = 'array' END""",
)

MIGRATIONS: tuple[Migration, ...] = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4)
