BEGIN TRANSACTION;
CREATE TABLE alerts (
        channel TEXT, key TEXT, at REAL, seen REAL NOT NULL, fired INTEGER NOT NULL, PRIMARY KEY (channel, key)
    ) WITHOUT ROWID;
CREATE TABLE answers (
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
    , item TEXT, closes INTEGER NOT NULL DEFAULT 0);
CREATE TABLE drafts (card TEXT PRIMARY KEY, text TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE items (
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
    );
INSERT INTO "items" VALUES('i-6a1a0bc266','script:b9fafc1783b5','update',X'7B2274797065223A22757064617465222C227469746C65223A224261636B75702066696E6973686564222C22626F6479223A224261636B75702066696E6973686564227D','50e9cda958','shell',NULL,1799348780.2342544,1799348780.2342544,1799953580.2342527,1,NULL,NULL);
CREATE TABLE last_good_feeds (workspace BLOB PRIMARY KEY, runs BLOB NOT NULL);
CREATE TABLE launch (first_at REAL NOT NULL);
INSERT INTO "launch" VALUES(1799348779.3620005);
CREATE TABLE listeners (token TEXT PRIMARY KEY, card TEXT, call TEXT, rule TEXT) WITHOUT ROWID;
CREATE TABLE marks (
        card TEXT PRIMARY KEY,
        read_to REAL,
        unread_at REAL,
        snoozed_at REAL,
        snoozed_until REAL,
        snoozed_ask TEXT,
        archived_to REAL,
        archived_ask TEXT,
        name TEXT
    , dismissed TEXT, dismissed_to REAL) WITHOUT ROWID;
CREATE TABLE posters (
        card TEXT PRIMARY KEY,
        workspace BLOB,
        seen REAL NOT NULL,
        rested_at REAL NOT NULL DEFAULT 0,
        status TEXT,
        status_at REAL NOT NULL DEFAULT 0,
        owed_clearing INTEGER NOT NULL DEFAULT 0,
        told_away INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
INSERT INTO "posters" VALUES('script:b9fafc1783b5',X'2F686F6D652F646576',1799348780.2332544,1799348785.2362247,NULL,0.0,0,0);
CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE requests (id TEXT PRIMARY KEY, answer INTEGER, at REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE ties (
        pid INTEGER PRIMARY KEY,
        started REAL NOT NULL,
        session TEXT NOT NULL,
        state TEXT,
        dialog TEXT,
        at REAL NOT NULL
    );
CREATE TABLE trusted_feeds (workspace BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE waits (
        card TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL NOT NULL,
        kind TEXT NOT NULL,
        usage_limit INTEGER NOT NULL,
        ask TEXT NOT NULL,
        PRIMARY KEY (card, started)
    ) WITHOUT ROWID;
CREATE TABLE watched (started REAL PRIMARY KEY, ended REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE writes (card TEXT NOT NULL, at REAL NOT NULL);
INSERT INTO "writes" VALUES('script:b9fafc1783b5',1799348780.2362247);
CREATE INDEX answers_by_card ON answers (card);
CREATE INDEX answers_by_item ON answers (item) WHERE item NOTNULL;
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 2;
