"""The keys of all that the product prints, transmits and stores for one populated home.

These tests share the `scenario` fixture, whose processes every test in this module can see.
"""

import json
import sqlite3
from contextlib import closing

from tests.contracts.golden_files import assert_golden, assert_key_paths
from tests.contracts.json_lines import StreamClient

JSON_COLUMN_QUERIES = {
    "history.db": {
        "files.summary": "SELECT summary FROM files",
        **{
            f"files.memory({provider})": f"SELECT memory FROM files WHERE provider = '{provider}'"
            for provider in ("claude", "codex", "gemini", "pi")
        },
        "turns.calls": "SELECT json_object('calls', json(CAST(calls AS TEXT))) FROM turns",
        "turns.edits": "SELECT json_object('edits', json(CAST(edits AS TEXT))) FROM turns",
        "digests.digest": "SELECT digest FROM digests",
        "cache_tariffs.tariff": "SELECT tariff FROM cache_tariffs WHERE model = 'claude-sonnet-5'",
    },
    "inbox.db": {
        "items.posting": "SELECT posting FROM items",
        "answers.answer": "SELECT answer FROM answers",
        "answers.trace": "SELECT trace FROM answers",
        "last_good_feeds.runs": "SELECT runs FROM last_good_feeds",
        "preferences.launch_anchor": "SELECT value FROM preferences WHERE name GLOB 'launch_anchor@*'",
    },
}


def query_database(home, name, query):
    with closing(sqlite3.connect(home.data_directory / name)) as database:
        return [value for (value,) in database.execute(query)]


def test_session_commands(scenario):
    home = scenario.home
    shown = [home.run_json("show", name, "--git-diff") for name in ("claude:finished", "claude:plan", "canary")]
    documents = {
        "list": [home.run_json("list", "--all")],
        "show": shown,
        "search": [home.run_json("search", "cart")],
        "explain": [home.run_json("explain", "claude:permission")],
        "resume": [home.run_json("resume", "claude:finished")],
        "status": [home.run_json("status")],
    }
    assert_key_paths("json-sessions.txt", documents)


def test_inbox_commands(scenario):
    home = scenario.home
    documents = {
        "inbox-list": [home.run_json("inbox", "list"), home.run_json("inbox", "list", "--limit", 1)],
        "notify|ask|inbox-wait": scenario.post_outputs,
        "answer|send|stop": scenario.answer_outputs,
        "away": [home.run_json("away")],
    }
    assert_key_paths("json-inbox.txt", documents)


def test_usage_json_and_csv(scenario):
    home = scenario.home
    assert_key_paths("json-usage.txt", {"usage": [home.run_json("usage", "--show", "all", "--by", "session")]})
    options = ("--by day", "--by session", "--show time", "--show time --by project", "--show quota")
    lines = [f"{option}: {home.run_text('usage', '--csv', *option.split()).splitlines()[0]}" for option in options]
    summary = home.run_text("usage", "--csv", "--show", "summary").splitlines()
    lines += [f"--show summary: {summary[0]}", *sorted(row.partition(",")[0] for row in summary[1:])]
    assert_golden("csv-headers.txt", lines)


def test_feed_schema_and_response_file(scenario):
    home = scenario.home
    schema = json.loads(home.run_text("feed", "schema"))
    responses = [json.loads(path.read_text()) for path in home.path.glob("shop/.agent-inbox/responses/*.json")]
    assert_key_paths("feed.txt", {"schema": [schema], "response": responses})


def test_stream_snapshot(scenario):
    with closing(StreamClient(scenario.home)) as stream:
        assert stream.greeting == "\nagent-inbox stream 1\n"
        stream.open_stream()
        # The work summaries of cards may follow the first snapshot.
        stream.wait_until(lambda: all(key in stream.cards["claude:edit"] for key in ("changed", "clashes")))
        stream.wait_until(lambda: all("tested" in stream.cards[f"claude:{name}"] for name in ("finished", "working")))
        stream.write_message(type="Ping")
        assert stream.wait_for_message(lambda message: message["type"] == "Ping") == {"type": "Ping"}
    updates = [message for message in stream.messages if message["type"] == "Update"]
    spending = {key: value for update in updates for key, value in update.get("spending", {}).items()}
    documents = {
        "Update.cards[]": stream.cards.values(),
        "Update.rest": [update["rest"] for update in updates if "rest" in update][-1:],
        "Update.spending.*": spending.values(),
    }
    assert_key_paths("stream-snapshot.txt", documents)


def test_stored_field_names(scenario):
    home = scenario.home
    documents = {
        column: map(json.loads, query_database(home, name, query))
        for name, queries in JSON_COLUMN_QUERIES.items()
        for column, query in queries.items()
    }
    documents["quota-file"] = [json.loads(path.read_text()) for path in home.data_directory.glob("quota-*.json")]
    assert_key_paths("stored-fields.txt", documents)


def test_stored_schemas_and_reader_signatures(scenario):
    lines = query_database(scenario.home, "history.db", "SELECT DISTINCT 'reader ' || reader FROM files ORDER BY 1")
    columns = """SELECT m.name || ': ' || (SELECT group_concat(name, ' ') FROM pragma_table_info(m.name))
        FROM sqlite_master m WHERE type = 'table' AND name NOT GLOB 'words_*' ORDER BY 1"""
    for name in "history.db", "inbox.db", "search.db":
        lines.append(f"{name} format {query_database(scenario.home, name, 'PRAGMA user_version')[0]}")
        lines += query_database(scenario.home, name, columns)
    assert_golden("stored-schemas.txt", lines)
