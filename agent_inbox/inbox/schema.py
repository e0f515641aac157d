"""The format of inbox.db. To change it, append a migration."""

import sqlite3
from pathlib import Path

from agent_inbox.storage import LOCK_TIMEOUT_SECONDS, DatabaseSpec, Migration, open_database
lazy from agent_inbox.inbox.migration import migrate_rows

_FORMAT_1 = (
    "CREATE TABLE launch (first_at REAL NOT NULL)",
    "INSERT INTO launch VALUES ((julianday('now') - 2440587.5) * 86400)",
    # `read_to` and `archived_to` are the timestamp of the latest activity that the user has seen.
    """CREATE TABLE marks (
        card TEXT PRIMARY KEY,
        read_to REAL,
        unread_at REAL,
        snoozed_at REAL,
        snoozed_until REAL,
        snoozed_ask TEXT,
        archived_to REAL,
        archived_ask TEXT,
        name TEXT
    ) WITHOUT ROWID""",
    # `ended` is the last time at which the wait was observed.
    """CREATE TABLE waits (
        card TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL NOT NULL,
        kind TEXT NOT NULL,
        usage_limit INTEGER NOT NULL,
        ask TEXT NOT NULL,
        PRIMARY KEY (card, started)
    ) WITHOUT ROWID""",
    # The intervals in which a board was polling, which distinguish missing data from a day without waits.
    "CREATE TABLE watched (started REAL PRIMARY KEY, ended REAL NOT NULL) WITHOUT ROWID",
    "CREATE TABLE trusted_feeds (workspace BLOB PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE last_good_feeds (workspace BLOB PRIMARY KEY, runs BLOB NOT NULL)",
    # `status` is a `ReceiptStatus`, or `sending` during a delivery attempt. `trace` is a `DeliveryCheckpoint`.
    # `handoff` is a message for the listener with the token `listener`, until that listener takes it.
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        card TEXT NOT NULL,
        ask TEXT,
        answer BLOB NOT NULL,
        created REAL NOT NULL,
        changed REAL NOT NULL,
        status TEXT NOT NULL,
        detail TEXT NOT NULL,
        trace TEXT NOT NULL,
        follows INTEGER,
        listener TEXT,
        handoff TEXT,
        dismissed INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX answers_by_card ON answers (card)",
    "CREATE TABLE drafts (card TEXT PRIMARY KEY, text TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE listeners (token TEXT PRIMARY KEY, card TEXT, call TEXT, rule TEXT) WITHOUT ROWID",
    # The `ProcessBinding` that an integration has reported for an agent's process.
    """CREATE TABLE ties (
        pid INTEGER PRIMARY KEY,
        started REAL NOT NULL,
        session TEXT NOT NULL,
        state TEXT,
        dialog TEXT,
        at REAL NOT NULL
    )""",
)

_FORMAT_2 = (
    # `closed_as` is dismissed or withdrawn. Whether an item is answered or expired is derived: see items.py.
    """CREATE TABLE items (
        id TEXT PRIMARY KEY,
        card TEXT NOT NULL,
        type TEXT NOT NULL,
        posting BLOB NOT NULL,
        version TEXT NOT NULL,
        source TEXT NOT NULL,
        dedupe_key TEXT,
        created REAL NOT NULL,
        updated REAL NOT NULL,
        expires REAL NOT NULL,
        unread INTEGER NOT NULL DEFAULT 1,
        closed_as TEXT,
        closed REAL
    )""",
    "ALTER TABLE answers ADD COLUMN item TEXT",
    "ALTER TABLE answers ADD COLUMN closes INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX answers_by_item ON answers (item) WHERE item NOTNULL",
    # `rested_at` is when the poster's burst capacity is refilled. The flags track its pending and delivered notices.
    """CREATE TABLE posters (
        card TEXT PRIMARY KEY,
        workspace BLOB,
        seen REAL NOT NULL,
        rested_at REAL NOT NULL DEFAULT 0,
        status TEXT,
        status_at REAL NOT NULL DEFAULT 0,
        owed_clearing INTEGER NOT NULL DEFAULT 0,
        told_away INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID""",
    "CREATE TABLE writes (card TEXT NOT NULL, at REAL NOT NULL)",
    "CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "ALTER TABLE marks ADD COLUMN dismissed TEXT",
    "ALTER TABLE marks ADD COLUMN dismissed_to REAL",
    """CREATE TABLE alerts (
        channel TEXT, key TEXT, at REAL, seen REAL NOT NULL, fired INTEGER NOT NULL, PRIMARY KEY (channel, key)
    ) WITHOUT ROWID""",
    # The request ids of answers from other hosts. A row with no `answer` was queried before it arrived: it is rejected.
    "CREATE TABLE requests (id TEXT PRIMARY KEY, answer INTEGER, at REAL NOT NULL) WITHOUT ROWID",
)

_FORMAT_3: Migration = (
    "CREATE TABLE scripted_turns (card TEXT PRIMARY KEY, started REAL NOT NULL) WITHOUT ROWID",
    # These are NULL in a mark from an earlier format, which is compared by time alone.
    "ALTER TABLE marks ADD COLUMN read_key TEXT",
    "ALTER TABLE marks ADD COLUMN unread_key TEXT",
    "ALTER TABLE marks ADD COLUMN snoozed_keys TEXT",
    "ALTER TABLE marks ADD COLUMN archived_keys TEXT",
    "ALTER TABLE marks ADD COLUMN dismissed_key TEXT",
    "ALTER TABLE marks ADD COLUMN dismissed_from REAL",
    # `script` identifies the process whose limits the item counts against. It is NULL for an agent's item.
    "ALTER TABLE items ADD COLUMN script TEXT",
    # With `needs_waiter`, the item is withdrawn when no command waits for it.
    "ALTER TABLE items ADD COLUMN needs_waiter INTEGER NOT NULL DEFAULT 0",
    # `claimed` is set when an approval has released a waiter.
    "ALTER TABLE items ADD COLUMN claimed INTEGER NOT NULL DEFAULT 0",
    "UPDATE items SET claimed = 1 WHERE id IN (SELECT item FROM answers WHERE closes AND status = 'taken')",
    "ALTER TABLE items ADD COLUMN redacted INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE answers ADD COLUMN redacted INTEGER NOT NULL DEFAULT 0",
    # The lambda defers the import, which would otherwise slow down every hook.
    lambda db: migrate_rows(db),
)

_FORMAT_4 = (
    # A row is a running job only while its lock is held: see jobs.py.
    """CREATE TABLE jobs (
        card TEXT PRIMARY KEY,
        title TEXT NOT NULL,
        command TEXT NOT NULL,
        workspace BLOB,
        started REAL NOT NULL,
        pid INTEGER,
        pid_started REAL
    ) WITHOUT ROWID""",
    # The finished turns that the user has read or dismissed. `key` is the key of the turn's item, or else its id.
    """CREATE TABLE turn_marks (
        card TEXT, key TEXT, finished REAL NOT NULL, dismissed INTEGER NOT NULL, PRIMARY KEY (card, key)
    ) WITHOUT ROWID""",
    """INSERT INTO turn_marks SELECT card, coalesce(dismissed_key, dismissed), coalesce(dismissed_to, 0), 1
    FROM marks WHERE dismissed NOTNULL""",
    # The earlier formats marked only a card's last turn, so all turns up to that mark count as read.
    "ALTER TABLE marks ADD COLUMN turns_read_to REAL",
    "UPDATE marks SET turns_read_to = read_to",
)

INBOX_SPEC = DatabaseSpec(
    "inbox.db",
    (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4),
    json_columns={"items": ("posting",), "answers": ("answer",), "last_good_feeds": ("runs",)},
)


def open_inbox(data_directory: Path, timeout: float = LOCK_TIMEOUT_SECONDS) -> sqlite3.Connection:
    return open_database(data_directory, INBOX_SPEC, timeout)
