CREATE TABLE launch (first_at REAL NOT NULL);
INSERT INTO launch VALUES(1799408697.8610187);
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
INSERT INTO marks VALUES('claude:archived',NULL,NULL,NULL,NULL,NULL,1799408698.123715,NULL,NULL,NULL,NULL);
INSERT INTO marks VALUES('claude:dismissed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'n-76b965be87',1799408712.4091394);
INSERT INTO marks VALUES('claude:renamed',1799408698.127934,NULL,NULL,NULL,NULL,NULL,NULL,'Custom name',NULL,NULL);
INSERT INTO marks VALUES('claude:snoozed',NULL,NULL,1799408712.3534312,4102444800.0,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO marks VALUES('claude:unread',1799408698.128398,1799408712.4446971,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE waits (
        card TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL NOT NULL,
        kind TEXT NOT NULL,
        usage_limit INTEGER NOT NULL,
        ask TEXT NOT NULL,
        PRIMARY KEY (card, started)
    ) WITHOUT ROWID;
INSERT INTO waits VALUES('claude:dialog',1799408698.5021186,1799408718.2980394,'dialog',0,'wait-22396-1799408698502');
INSERT INTO waits VALUES('claude:edit',1799408698.468304,1799408718.2980394,'permission',0,'toolu_edit');
INSERT INTO waits VALUES('claude:limit',1799408698.502539,1799408718.2980394,'failure',1,'failure-cfd459216abe');
INSERT INTO waits VALUES('claude:permission',1799408698.2060702,1799408718.2980394,'permission',0,'toolu_permission');
INSERT INTO waits VALUES('claude:plan',1799408698.492141,1799408718.2980394,'plan',0,'toolu_plan~7c243f9f');
INSERT INTO waits VALUES('claude:question',1799408698.4810393,1799408718.2980394,'question',0,'toolu_question');
CREATE TABLE watched (started REAL PRIMARY KEY, ended REAL NOT NULL) WITHOUT ROWID;
INSERT INTO watched VALUES(1799408702.55623,1799408702.5939941);
INSERT INTO watched VALUES(1799408712.2237628,1799408713.321554);
INSERT INTO watched VALUES(1799408714.8660488,1799408716.6553075);
CREATE TABLE trusted_feeds (workspace BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE last_good_feeds (workspace BLOB PRIMARY KEY, runs BLOB NOT NULL);
INSERT INTO last_good_feeds VALUES(CAST('/home/recorded/shop' AS BLOB),CAST('[{"id":"canary","workspace":"","provider":"CI","title":"Deploy","band":"working","summary":"Rolling out","stage":"Canary","tests":"running","test_summary":"41 of 60","action_label":"Approve","tags":["release"],"url":"https://example.com/run/1","started_at":1799408698.130451,"updated_at":1799408698.130454,"elapsed_minutes":30.0,"attention_minutes":2.0,"saved_minutes":45.0,"input_tokens":1200,"output_tokens":300,"tool_calls":7,"cost":1.25,"input_cost":0.5,"output_cost":0.5,"tool_cost":0.25,"progress":40.0,"failed":true,"files":[{"path":"src/app.py","added":3,"removed":1}],"trace":[{"name":"Build","minutes":4.0,"message":"Built"}],"history":[0,5],"native_session_id":"absent","changed_at":1799408698.130568,"stale":false},{"id":"deploy","workspace":"","provider":"CI","title":"Deploy","band":"needs_you","summary":"Ship?","stage":null,"tests":null,"test_summary":null,"action_label":null,"tags":[],"url":null,"started_at":null,"updated_at":null,"elapsed_minutes":null,"attention_minutes":null,"saved_minutes":null,"input_tokens":null,"output_tokens":null,"tool_calls":null,"cost":null,"input_cost":null,"output_cost":null,"tool_cost":null,"progress":null,"failed":false,"files":[],"trace":[],"history":[],"native_session_id":null,"changed_at":1799408698.130568,"stale":false},{"id":"rollback","workspace":"","provider":"CI","title":"Deploy","band":"needs_you","summary":null,"stage":null,"tests":null,"test_summary":null,"action_label":null,"tags":[],"url":null,"started_at":null,"updated_at":null,"elapsed_minutes":null,"attention_minutes":null,"saved_minutes":null,"input_tokens":null,"output_tokens":null,"tool_calls":null,"cost":null,"input_cost":null,"output_cost":null,"tool_cost":null,"progress":null,"failed":false,"files":[],"trace":[],"history":[],"native_session_id":null,"changed_at":1799408698.130568,"stale":false}]' AS BLOB));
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
INSERT INTO answers VALUES(1,'script:1c3bf6c2e688','i-4eab46da65~d8a6d3a7f2',CAST('{"ask":{"id":"i-4eab46da65~d8a6d3a7f2","kind":"question","text":"Which region?","choices":["East","West"],"tool":null,"diff":null,"questions":[{"text":"Which region?","options":[{"label":"East","description":""},{"label":"West","description":""}],"multiple":false,"id":""}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-4eab46da65"},"picks":[{"labels":["East"],"text":""}],"message":"My answer to inbox item i-4eab46da65 (\"Which region?\"): East"}' AS BLOB),1799408703.4571831,1799408703.4661233,'sent','No command waits for it, so it is kept for the script to look up.','{}',NULL,NULL,NULL,0,'i-4eab46da65',1);
INSERT INTO answers VALUES(2,'script:1c3bf6c2e688','i-4eab46da65~d8a6d3a7f2',CAST('{"ask":{"id":"i-4eab46da65~d8a6d3a7f2","kind":"question","text":"Which region?","choices":["East","West"],"tool":null,"diff":null,"questions":[{"text":"Which region?","options":[{"label":"East","description":""},{"label":"West","description":""}],"multiple":false,"id":""}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-4eab46da65"},"picks":[{"labels":[],"text":"Zone b"}],"adds":true,"message":"More from me on inbox item i-4eab46da65 (\"Which region?\"): Zone b"}' AS BLOB),1799408704.4148355,1799408704.4640028,'sent','No command waits for it, so it is kept for the script to look up.','{}',NULL,NULL,NULL,0,'i-4eab46da65',0);
INSERT INTO answers VALUES(3,'script:1c3bf6c2e688','i-ddcac1a447~2651d2249c',CAST('{"ask":{"id":"i-ddcac1a447~2651d2249c","kind":"question","text":"make deploy","choices":["Approve","Deny"],"tool":null,"diff":null,"questions":[{"text":"make deploy","options":[{"label":"Approve","description":""},{"label":"Deny","description":""}],"multiple":false,"id":""}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-ddcac1a447"},"picks":[{"labels":["Approve"],"text":""}],"message":"My decision on inbox item i-ddcac1a447 (\"Ship it?\"), at 2027-01-08 12:45 +01: APPROVED. I chose: Approve"}' AS BLOB),1799408705.337124,1799408710.694447,'taken','The command that waits has it.','{}',NULL,NULL,NULL,0,'i-ddcac1a447',1);
INSERT INTO answers VALUES(4,'claude:held','i-b605ce7a2a~2fcc122852',CAST('{"ask":{"id":"i-b605ce7a2a~2fcc122852","kind":"question","text":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","choices":["Lint"],"tool":null,"diff":null,"questions":[{"text":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","options":[{"label":"Lint","description":""}],"multiple":false,"id":""}],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":false,"item":"i-b605ce7a2a"},"picks":[{"labels":["Lint"],"text":""}],"message":"My answer to inbox item i-b605ce7a2a (\"Which checks?\"): Lint"}' AS BLOB),1799408706.2808626,1799408706.2835002,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/recorded/.claude/projects/-project/held.jsonl": 737}}',NULL,NULL,NULL,0,'i-b605ce7a2a',1);
INSERT INTO answers VALUES(5,'feed:564de9cf:deploy','feed-d0eafb4e9e52',CAST('{"ask":{"id":"feed-d0eafb4e9e52","kind":"question","text":"Ship?","choices":[],"tool":null,"diff":null,"questions":[],"note":null,"usage_limit":false,"resets_at":null,"rule":null,"blocks":true,"item":null},"text":"Yes"}' AS BLOB),1799408707.195743,1799408707.2189896,'sent','Written to /home/recorded/shop/.agent-inbox/responses/1799408707217-1342a895-83ed-4cbf-9cf9-48f82b0ac38c.json','{"file": "/home/recorded/shop/.agent-inbox/responses/1799408707217-1342a895-83ed-4cbf-9cf9-48f82b0ac38c.json"}',NULL,NULL,NULL,0,NULL,0);
INSERT INTO answers VALUES(6,'claude:idle',NULL,CAST('{"text":"Add tests"}' AS BLOB),1799408708.2011144,1799408708.206698,'failed','Not sent. This Claude Code is in no tmux pane that we can see. Start it in tmux. After `agent-inbox connect claude`, the main agent''s permissions, questions and plans need no tmux.','{"sizes": {"/home/recorded/.claude/projects/-project/idle.jsonl": 737}, "pid": 22398}',NULL,NULL,NULL,0,NULL,0);
INSERT INTO answers VALUES(7,'claude:working',NULL,CAST('{"stops":-215555656130794665}' AS BLOB),1799408708.7431464,1799408709.8514488,'failed','Not sent. Its pane does not show the prompt of the main conversation.','{"sizes": {"/home/recorded/.claude/projects/-project/working.jsonl": 1707}, "pid": 22400}',NULL,NULL,NULL,0,NULL,0);
INSERT INTO answers VALUES(8,'claude:stopped','limit',CAST('{"ask":{"id":"limit","kind":"failure","text":"Limit","choices":["continue"],"tool":"Bash","diff":null,"questions":[{"text":"Token?","options":[{"label":"None","description":""}],"multiple":false,"id":"q1"}],"note":"Note","usage_limit":true,"resets_at":4102444800.0,"rule":"Bash(make)","blocks":false,"item":null},"choice":"continue","text":"Continue","not_before":4102444830.0}' AS BLOB),1799408712.4561684,1799408712.4927673,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/recorded/.claude/projects/-project/stopped.jsonl": 796}, "request": "stopped"}',NULL,NULL,NULL,0,NULL,0);
INSERT INTO answers VALUES(9,'claude:unpriced','limit',CAST('{"ask":{"id":"limit","kind":"failure","text":"Limit","choices":["continue"],"tool":"Bash","diff":null,"questions":[{"text":"Token?","options":[{"label":"None","description":""}],"multiple":false,"id":"q1"}],"note":"Note","usage_limit":true,"resets_at":4102444800.0,"rule":"Bash(make)","blocks":false,"item":null},"choice":"continue","text":"Continue","not_before":4102444830.0}' AS BLOB),1799408712.5341647,1799408712.546051,'held','The session has ended. This goes out when it is resumed.','{"sizes": {"/home/recorded/.claude/projects/-project/unpriced.jsonl": 745}, "request": "unpriced"}',NULL,NULL,NULL,1,NULL,0);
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
    );
INSERT INTO items VALUES('i-e9184a4012','script:1c3bf6c2e688','update',CAST('{"type":"update","title":"Backup","body":"Backup done","link":"https://example.com/1"}' AS BLOB),'e10f6e174a','shell','a',1799408698.7994876,1799408698.7994876,1800013498.7994862,1,NULL,NULL);
INSERT INTO items VALUES('i-4eab46da65','script:1c3bf6c2e688','question',CAST('{"type":"question","title":"Which region?","body":"Which region?","choices":["East","West"],"takes_text":true}' AS BLOB),'d8a6d3a7f2','shell',NULL,1799408699.153878,1799408699.153878,1800013499.153877,1,NULL,NULL);
INSERT INTO items VALUES('i-ddcac1a447','script:1c3bf6c2e688','approval',CAST('{"type":"approval","title":"Ship it?","body":"Ship it?","choices":["Approve","Deny"],"action":"make deploy","risk":"Downtime"}' AS BLOB),'2651d2249c','shell',NULL,1799408699.6816885,1799408699.6816885,1799412299.6816874,1,NULL,NULL);
INSERT INTO items VALUES('i-515d94a370','script:1c3bf6c2e688','question',CAST('{"type":"question","title":"Withdrawn?","body":"Withdrawn?","takes_text":true}' AS BLOB),'54b649b431','shell',NULL,1799408699.9016752,1799408699.9016752,1800013499.9016745,1,'withdrawn',1799408700.1692133);
INSERT INTO items VALUES('i-2e77163a33','script:1c3bf6c2e688','update',CAST('{"type":"update","title":"Dismissed","body":"Dismissed"}' AS BLOB),'1b9b238b16','shell',NULL,1799408700.3184257,1799408700.3184257,1800013500.318424,1,'dismissed',1799408700.8877828);
INSERT INTO items VALUES('i-297843acfd','script:1c3bf6c2e688','question',CAST('{"type":"question","title":"Expired?","body":"Expired?","takes_text":true}' AS BLOB),'804c51197c','shell',NULL,1799408701.094388,1799408701.094388,1799408701.094388,1,NULL,NULL);
INSERT INTO items VALUES('i-7a13cfb56e','script:1c3bf6c2e688','job_finished',CAST('{"type":"job_finished","title":"true","body":"Exit status 0 after 0:00:00\ntrue"}' AS BLOB),'6a894ef05e','shell',NULL,1799408701.5450857,1799408701.5450857,1800013501.5450847,1,NULL,NULL);
INSERT INTO items VALUES('i-6c117ae36f','script:1c3bf6c2e688','job_failed',CAST('{"type":"job_failed","title":"false","body":"Exit status 1 after 0:00:00\nfalse"}' AS BLOB),'5879db6fb5','shell',NULL,1799408701.7557771,1799408701.7557771,1800013501.7557762,1,NULL,NULL);
INSERT INTO items VALUES('i-b516f3cb26','claude:idle','question',CAST('{"type":"question","title":"Which checks?","body":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","choices":["Lint"],"takes_text":true}' AS BLOB),'2fcc122852','away',NULL,1799408702.7374585,1799408702.7374585,1800013502.7374568,1,NULL,NULL);
INSERT INTO items VALUES('i-b605ce7a2a','claude:held','question',CAST('{"type":"question","title":"Which checks?","body":"Which checks?\nLint: Fast\nMore than one may apply; reply to name several.","choices":["Lint"],"takes_text":true}' AS BLOB),'2fcc122852','away',NULL,1799408702.9171593,1799408702.9171593,1800013502.9171584,1,NULL,NULL);
INSERT INTO items VALUES('i-c668c6b2f3','script:1c3bf6c2e688','question',CAST('{"type":"question","title":"Which zone?","body":"Which zone?","takes_text":true}' AS BLOB),'b1a7a309fd','shell',NULL,1799408715.6540842,1799408715.6540842,1800013515.654083,1,NULL,NULL);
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
INSERT INTO posters VALUES('claude:held',NULL,1799408702.9125469,0.0,NULL,-60.0,0,0);
INSERT INTO posters VALUES('claude:idle',NULL,1799408702.73558,0.0,NULL,-60.0,0,0);
INSERT INTO posters VALUES('script:1c3bf6c2e688',CAST('/home/recorded' AS BLOB),1799408715.643679,0.0,'Step 1 of 3',1799408642.0756955,0,0);
CREATE TABLE writes (card TEXT NOT NULL, at REAL NOT NULL);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408698.800861);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408699.1546066);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408699.682407);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408699.9023721);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408700.3190868);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408701.0950963);
INSERT INTO writes VALUES('claude:idle',1799408702.7387083);
INSERT INTO writes VALUES('claude:held',1799408702.9184775);
INSERT INTO writes VALUES('script:1c3bf6c2e688',1799408715.6548235);
CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO preferences VALUES('away@build','on');
INSERT INTO preferences VALUES('filter.kind','question');
CREATE TABLE alerts (
        channel TEXT, key TEXT, at REAL, seen REAL NOT NULL, fired INTEGER NOT NULL, PRIMARY KEY (channel, key)
    ) WITHOUT ROWID;
INSERT INTO alerts VALUES('command','i-c668c6b2f3~b1a7a309fd',1799408715.6540842,1799408716.609847,0);
CREATE TABLE requests (id TEXT PRIMARY KEY, answer INTEGER, at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO requests VALUES('stopped',8,1799408712.4591844);
INSERT INTO requests VALUES('unpriced',9,1799408712.534651);
CREATE INDEX answers_by_card ON answers (card);
CREATE INDEX answers_by_item ON answers (item) WHERE item NOTNULL;
PRAGMA user_version = 2;
