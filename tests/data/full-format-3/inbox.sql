CREATE TABLE launch (first_at REAL NOT NULL);
INSERT INTO launch VALUES(1799408728.9889932);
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
    , dismissed TEXT, dismissed_to REAL, read_key TEXT, unread_key TEXT, snoozed_keys TEXT, archived_keys TEXT, dismissed_key TEXT, dismissed_from REAL) WITHOUT ROWID;
INSERT INTO marks VALUES('claude:archived',NULL,NULL,NULL,NULL,NULL,1799408729.549833,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'turn:-3229460578582726557 n-16b39e2240~-3229460578582726557 since:1799408729.549833',NULL,NULL);
INSERT INTO marks VALUES('claude:dismissed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'n-08eac96852',1799408757.3803046,NULL,NULL,NULL,NULL,'n-08eac96852~-6735102645054225641',1799408729.550347);
INSERT INTO marks VALUES('claude:renamed',1799408729.550096,NULL,NULL,NULL,NULL,NULL,NULL,'Custom name',NULL,NULL,'n-59c4938bff~8728777776018310845',NULL,NULL,NULL,NULL,NULL);
INSERT INTO marks VALUES('claude:snoozed',NULL,NULL,1799408757.3510356,4102444800.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'turn:-9086475824730779208 since:1799408729.549587 n-7d08de206e~-9086475824730779208',NULL,NULL,NULL);
INSERT INTO marks VALUES('claude:unread',1799408729.556501,1799408757.447048,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'n-aa34158248~-6722612628787009797','turn:-6722612628787009797',NULL,NULL,NULL,NULL);
CREATE TABLE waits (
        card TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL NOT NULL,
        kind TEXT NOT NULL,
        usage_limit INTEGER NOT NULL,
        ask TEXT NOT NULL,
        PRIMARY KEY (card, started)
    ) WITHOUT ROWID;
INSERT INTO waits VALUES('claude:dialog',1799408730.6274552,1799408764.2278407,'dialog',0,'wait-23279-1799408730627');
INSERT INTO waits VALUES('claude:edit',1799408730.5682356,1799408764.2278407,'permission',0,'toolu_edit');
INSERT INTO waits VALUES('claude:limit',1799408730.627788,1799408764.2278407,'failure',1,'failure-3c168552c34');
INSERT INTO waits VALUES('claude:permission',1799408729.7443886,1799408764.2278407,'permission',0,'toolu_permission');
INSERT INTO waits VALUES('claude:plan',1799408730.5960803,1799408764.2278407,'plan',0,'toolu_plan~7c243f9f');
INSERT INTO waits VALUES('claude:question',1799408730.585453,1799408764.2278407,'question',0,'toolu_question');
CREATE TABLE watched (started REAL PRIMARY KEY, ended REAL NOT NULL) WITHOUT ROWID;
INSERT INTO watched VALUES(1799408742.1131308,1799408742.222207);
INSERT INTO watched VALUES(1799408757.211841,1799408759.0173268);
INSERT INTO watched VALUES(1799408760.9568574,1799408762.177189);
CREATE TABLE trusted_feeds (workspace BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE last_good_feeds (workspace BLOB PRIMARY KEY, runs BLOB NOT NULL);
INSERT INTO last_good_feeds VALUES(CAST('/home/recorded/shop' AS BLOB),CAST('[{"id":"canary","workspace":"","provider":"CI","title":"Deploy","band":"working","summary":"Rolling out","stage":"Canary","tests":"running","test_summary":"41 of 60","action_label":"Approve","tags":["release"],"url":"https://example.com/run/1","started_at":1799408729.558819,"updated_at":1799408729.558823,"elapsed_minutes":30.0,"attention_minutes":2.0,"saved_minutes":45.0,"input_tokens":1200,"output_tokens":300,"tool_calls":7,"cost":1.25,"input_cost":0.5,"output_cost":0.5,"tool_cost":0.25,"progress":40.0,"failed":true,"files":[{"path":"src/app.py","added":3,"removed":1}],"trace":[{"name":"Build","minutes":4.0,"message":"Built"}],"history":[0,5],"native_session_id":"absent","changed_at":1799408729.5589588,"stale":false},{"id":"deploy","workspace":"","provider":"CI","title":"Deploy","band":"needs_you","summary":"Ship?","stage":null,"tests":null,"test_summary":null,"action_label":null,"tags":[],"url":null,"started_at":null,"updated_at":null,"elapsed_minutes":null,"attention_minutes":null,"saved_minutes":null,"input_tokens":null,"output_tokens":null,"tool_calls":null,"cost":null,"input_cost":null,"output_cost":null,"tool_cost":null,"progress":null,"failed":false,"files":[],"trace":[],"history":[],"native_session_id":null,"changed_at":1799408729.5589588,"stale":false},{"id":"rollback","workspace":"","provider":"CI","title":"Deploy","band":"needs_you","summary":null,"stage":null,"tests":null,"test_summary":null,"action_label":null,"tags":[],"url":null,"started_at":null,"updated_at":null,"elapsed_minutes":null,"attention_minutes":null,"saved_minutes":null,"input_tokens":null,"output_tokens":null,"tool_calls":null,"cost":null,"input_cost":null,"output_cost":null,"tool_cost":null,"progress":null,"failed":false,"files":[],"trace":[],"history":[],"native_session_id":null,"changed_at":1799408729.5589588,"stale":false}]' AS BLOB));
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
    , item TEXT, closes INTEGER NOT NULL DEFAULT 0, redacted INTEGER NOT NULL DEFAULT 0);
INSERT INTO answers VALUES(1,'script:ae6530a4f9c4','i-1938e8e2d0~d8a6d3a7f2',CAST('{"ask":{"id":"i-1938e8e2d0~d8a6d3a7f2","kind":"question","text":"Which region?","choices":["East","West"],"tool":null,"diff":null,"questions":[{"text":"Which region?","options":[{"label":"East","description":""},{"label":"West","description":""}],"multiple":false,"id":"","is_secret":false}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-1938e8e2d0","inputs":[],"diff_hash":""},"picks":[{"labels":["East"],"text":""}],"message":"My answer to inbox item i-1938e8e2d0 (\"Which region?\"): East"}' AS BLOB),1799408744.6826642,1799408744.703983,'sent','No command waits for it, so it is kept for the script to look up.','{}',NULL,NULL,NULL,0,'i-1938e8e2d0',1,0);
INSERT INTO answers VALUES(2,'script:ae6530a4f9c4','i-1938e8e2d0~d8a6d3a7f2',CAST('{"ask":{"id":"i-1938e8e2d0~d8a6d3a7f2","kind":"question","text":"Which region?","choices":["East","West"],"tool":null,"diff":null,"questions":[{"text":"Which region?","options":[{"label":"East","description":""},{"label":"West","description":""}],"multiple":false,"id":"","is_secret":false}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-1938e8e2d0","inputs":[],"diff_hash":""},"picks":[{"labels":[],"text":"Zone b"}],"adds":true,"message":"More from me on inbox item i-1938e8e2d0 (\"Which region?\"): Zone b"}' AS BLOB),1799408746.261336,1799408746.277306,'sent','No command waits for it, so it is kept for the script to look up.','{}',NULL,NULL,NULL,0,'i-1938e8e2d0',0,0);
INSERT INTO answers VALUES(3,'script:ae6530a4f9c4','i-7a7d4536a1~f083135c7d',CAST('{"ask":{"id":"i-7a7d4536a1~f083135c7d","kind":"question","text":"make deploy","choices":["Approve","Deny"],"tool":null,"diff":null,"questions":[{"text":"make deploy","options":[{"label":"Approve","description":"approves"},{"label":"Deny","description":""}],"multiple":false,"id":"","is_secret":false}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-7a7d4536a1","inputs":[],"diff_hash":""},"picks":[{"labels":["Approve"],"text":""}],"approves":true}' AS BLOB),1799408748.0740006,1799408755.9343524,'taken','The command that waits has it.','{}',NULL,NULL,NULL,0,'i-7a7d4536a1',1,1);
INSERT INTO answers VALUES(4,'claude:held','i-07fabaeb68~2fcc122852',CAST('{"ask":{"id":"i-07fabaeb68~2fcc122852","kind":"question","text":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","choices":["Lint"],"tool":null,"diff":null,"questions":[{"text":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","options":[{"label":"Lint","description":""}],"multiple":false,"id":"","is_secret":false}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-07fabaeb68","inputs":[],"diff_hash":""},"picks":[{"labels":["Lint"],"text":""}],"message":"My answer to inbox item i-07fabaeb68 (\"Which checks?\"): Lint"}' AS BLOB),1799408749.6054695,1799408749.6269255,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/recorded/.claude/projects/-project/held.jsonl": 737}}',NULL,NULL,NULL,0,'i-07fabaeb68',1,0);
INSERT INTO answers VALUES(5,'feed:b5a9a19d:deploy','feed-d0eafb4e9e52',CAST('{"ask":{"id":"feed-d0eafb4e9e52","kind":"question","text":"Ship?","choices":[],"tool":null,"diff":null,"questions":[],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":true,"item":null,"inputs":[],"diff_hash":""},"text":"Yes"}' AS BLOB),1799408751.086597,1799408751.1199944,'sent','Written to /home/recorded/shop/.agent-inbox/responses/1799408751108-f6f3f48f-ce15-4c4b-8958-d0dfed8ac15f.json','{"file": "/home/recorded/shop/.agent-inbox/responses/1799408751108-f6f3f48f-ce15-4c4b-8958-d0dfed8ac15f.json"}',NULL,NULL,NULL,0,NULL,0,0);
INSERT INTO answers VALUES(6,'claude:idle',NULL,CAST('{"text":"Add tests"}' AS BLOB),1799408752.6352105,1799408752.664348,'failed','Not sent. This Claude Code is in no tmux pane that we can see. Start it in tmux. After `agent-inbox connect claude`, the main agent''s permissions, questions and plans need no tmux.','{"sizes": {"/home/recorded/.claude/projects/-project/idle.jsonl": 737}, "pid": 23283}',NULL,NULL,NULL,0,NULL,0,0);
INSERT INTO answers VALUES(7,'claude:working',NULL,CAST('{"stops":7755278076089072132}' AS BLOB),1799408754.0630453,1799408755.2421446,'failed','Not sent. Its pane does not show the prompt of the main conversation.','{"sizes": {"/home/recorded/.claude/projects/-project/working.jsonl": 1707}, "pid": 23286}',NULL,NULL,NULL,0,NULL,0,0);
INSERT INTO answers VALUES(8,'claude:stopped','limit',CAST('{"ask":{"id":"limit","kind":"failure","text":"Limit","choices":["continue"],"tool":"Bash","diff":null,"questions":[{"text":"Token?","options":[{"label":"None","description":""}],"multiple":false,"id":"q1","is_secret":true}],"note":"Note","usage_limit":true,"resets_at":4102444800.0,"rule":"Bash(make)","blocks":false,"item":null,"inputs":[["timeout","5"]],"diff_hash":"0a"},"choice":"continue","text":"Continue","not_before":4102444830.0}' AS BLOB),1799408757.4714735,1799408757.4874275,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/recorded/.claude/projects/-project/stopped.jsonl": 796}, "request": "stopped"}',NULL,NULL,NULL,0,NULL,0,0);
INSERT INTO answers VALUES(9,'claude:unpriced','limit',CAST('{"ask":{"id":"limit","kind":"failure","text":"Limit","choices":["continue"],"tool":"Bash","diff":null,"questions":[{"text":"Token?","options":[{"label":"None","description":""}],"multiple":false,"id":"q1","is_secret":true}],"note":"Note","usage_limit":true,"resets_at":4102444800.0,"rule":"Bash(make)","blocks":false,"item":null,"inputs":[["timeout","5"]],"diff_hash":"0a"},"choice":"continue","not_before":4102444830.0,"is_redacted":true}' AS BLOB),1799408757.4991143,1799408757.5145226,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/recorded/.claude/projects/-project/unpriced.jsonl": 745}, "request": "unpriced"}',NULL,NULL,NULL,1,NULL,0,1);
CREATE TABLE drafts (card TEXT PRIMARY KEY, text TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO drafts VALUES('claude:finished','Half a sentence');
CREATE TABLE listeners (token TEXT PRIMARY KEY, card TEXT, call TEXT, rule TEXT) WITHOUT ROWID;
CREATE TABLE ties (
        pid INTEGER PRIMARY KEY,
        started REAL NOT NULL,
        session TEXT NOT NULL,
        state TEXT,
        dialog TEXT,
        at REAL NOT NULL
    );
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
    , script TEXT, needs_waiter INTEGER NOT NULL DEFAULT 0, claimed INTEGER NOT NULL DEFAULT 0, redacted INTEGER NOT NULL DEFAULT 0);
INSERT INTO items VALUES('i-7f7d845589','script:ae6530a4f9c4','update',CAST('{"type":"update","title":"Backup","body":"Backup done","link":"https://example.com/1"}' AS BLOB),'e10f6e174a','shell','a',1799408732.0851195,1799408732.0851195,1800013532.0851176,1,NULL,NULL,'23139:1311.94',0,0,0);
INSERT INTO items VALUES('i-1938e8e2d0','script:ae6530a4f9c4','question',CAST('{"type":"question","title":"Which region?","body":"Which region?","choices":["East","West"],"takes_text":true}' AS BLOB),'d8a6d3a7f2','shell',NULL,1799408733.0755453,1799408733.0755453,1800013533.0755439,1,'answered',1799408744.6826642,'23139:1311.94',0,0,1);
INSERT INTO items VALUES('i-7a7d4536a1','script:ae6530a4f9c4','approval',CAST('{"type":"approval","title":"Ship it?","body":"Ship it?","choices":["Approve","Deny"],"action":"make deploy","risk":"Downtime","approving_choices":["Approve"]}' AS BLOB),'f083135c7d','shell',NULL,1799408733.7966194,1799408733.7966194,1799412333.7966182,1,'answered',1799408748.0740006,'23139:1311.94',1,1,1);
INSERT INTO items VALUES('i-c568f3ec08','script:ae6530a4f9c4','question',CAST('{"type":"question","title":"Withdrawn?","body":"Withdrawn?","takes_text":true}' AS BLOB),'54b649b431','shell',NULL,1799408734.2608886,1799408734.2608886,1800013534.2608876,1,'withdrawn',1799408735.0721881,'23139:1311.94',0,0,1);
INSERT INTO items VALUES('i-be4d5b1673','script:ae6530a4f9c4','update',CAST('{"type":"update","title":"Dismissed","body":"Dismissed"}' AS BLOB),'1b9b238b16','shell',NULL,1799408735.45529,1799408735.45529,1800013535.4552886,1,'dismissed',1799408737.533164,'23139:1311.94',0,0,1);
INSERT INTO items VALUES('i-aa6c1210db','script:ae6530a4f9c4','question',CAST('{"type":"question","title":"Expired?","body":"Expired?","takes_text":true}' AS BLOB),'804c51197c','shell',NULL,1799408737.9908485,1799408737.9908485,1799408737.9908485,1,'expired',1799408737.9908485,'23139:1311.94',0,0,1);
INSERT INTO items VALUES('i-9c26e10d8e','script:ae6530a4f9c4','job_finished',CAST('{"type":"job_finished","title":"true","body":"Exit status 0 after 0:00:00\ntrue"}' AS BLOB),'6a894ef05e','shell',NULL,1799408739.1464286,1799408739.1464286,1800013539.1464276,1,NULL,NULL,'23139:1311.94',0,0,0);
INSERT INTO items VALUES('i-6154be0741','script:ae6530a4f9c4','job_failed',CAST('{"type":"job_failed","title":"false","body":"Exit status 1 after 0:00:00\nfalse"}' AS BLOB),'5879db6fb5','shell',NULL,1799408739.6668453,1799408739.6668453,1800013539.6668437,1,NULL,NULL,'23139:1311.94',0,0,0);
INSERT INTO items VALUES('i-d47bb2a576','claude:idle','question',CAST('{"type":"question","title":"Which checks?","body":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","choices":["Lint"],"takes_text":true,"is_secret":true}' AS BLOB),'d1dbe6a44f','away',NULL,1799408742.6750896,1799408742.6750896,1800013542.6750886,1,NULL,NULL,NULL,0,0,0);
INSERT INTO items VALUES('i-07fabaeb68','claude:held','question',CAST('{"type":"question","title":"Which checks?","body":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","choices":["Lint"],"takes_text":true}' AS BLOB),'2fcc122852','away',NULL,1799408743.015629,1799408743.015629,1800013543.0156276,1,NULL,NULL,NULL,0,0,0);
INSERT INTO items VALUES('i-76b5cd0f4b','script:ae6530a4f9c4','question',CAST('{"type":"question","title":"Which zone?","body":"Which zone?","takes_text":true}' AS BLOB),'b1a7a309fd','shell',NULL,1799408761.900603,1799408761.900603,1800013561.9006016,1,NULL,NULL,'23139:1311.94',0,0,0);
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
INSERT INTO posters VALUES('claude:held',NULL,1799408743.013998,0.0,NULL,-60.0,0,0);
INSERT INTO posters VALUES('claude:idle',NULL,1799408742.6735,0.0,NULL,-60.0,0,0);
INSERT INTO posters VALUES('script:ae6530a4f9c4',CAST('/home/recorded' AS BLOB),1799408761.8913915,0.0,'Step 1 of 3',1799408680.6994545,0,0);
CREATE TABLE writes (card TEXT NOT NULL, at REAL NOT NULL);
INSERT INTO writes VALUES('claude:idle',1799408742.6850705);
INSERT INTO writes VALUES('claude:held',1799408743.0300848);
CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO preferences VALUES('away@build','on');
INSERT INTO preferences VALUES('filter.kind','question');
INSERT INTO preferences VALUES('launch_anchor@recorded','{"host":"recorded","uptime":1312.702144726}');
CREATE TABLE alerts (
        channel TEXT, key TEXT, at REAL, seen REAL NOT NULL, fired INTEGER NOT NULL, PRIMARY KEY (channel, key)
    ) WITHOUT ROWID;
INSERT INTO alerts VALUES('command','i-76b5cd0f4b~b1a7a309fd',1799408761.900603,1799408762.8611398,0);
CREATE TABLE requests (id TEXT PRIMARY KEY, answer INTEGER, at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO requests VALUES('stopped',8,1799408757.4760098);
INSERT INTO requests VALUES('unpriced',9,1799408757.5029979);
CREATE TABLE scripted_turns (card TEXT PRIMARY KEY, started REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX answers_by_card ON answers (card);
CREATE INDEX answers_by_item ON answers (item) WHERE item NOTNULL;
PRAGMA user_version = 3;
