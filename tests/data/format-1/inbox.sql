BEGIN TRANSACTION;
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
    );
INSERT INTO "answers" VALUES(1,'claude:2cb73012-fb0b-4b0f-a429-cfc99aecaa2c',NULL,X'7B2274657874223A2241646420612074657374227D',1.79918796218419313427e+09,1.79918796218964529036e+09,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/dev/.claude/projects/-project/2cb73012-fb0b-4b0f-a429-cfc99aecaa2c.jsonl": 714}}',NULL,NULL,NULL,0);
CREATE TABLE drafts (card TEXT PRIMARY KEY, text TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "drafts" VALUES('codex:d48f6b24-928e-47af-95d4-0669bbfee2c0','Half a thought');
CREATE TABLE last_good_feeds (workspace BLOB PRIMARY KEY, runs BLOB NOT NULL);
CREATE TABLE launch (first_at REAL NOT NULL);
INSERT INTO "launch" VALUES(1.79918796149898028375e+09);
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
    ) WITHOUT ROWID;
INSERT INTO "marks" VALUES('codex:d48f6b24-928e-47af-95d4-0669bbfee2c0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'My own name');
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
CREATE INDEX answers_by_card ON answers (card);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('answers',1);
COMMIT;
PRAGMA user_version = 1;
