"""The contracts that need a home of their own, and the documented JSON keys."""

import json
import re
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.contracts.golden_files import GOLDEN_DIRECTORY, assert_key_paths
from tests.contracts.json_lines import JsonLinesProcess
from tests.support.hosts import RemoteHost
from tests.support.inbox import execute_sql
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def test_administration_commands(home):
    ClaudeTranscript(home).add_turn().append_truncated_record()
    ClaudeTranscript(RemoteHost(home, "build")).add_turn()
    home.run_text("connect", "--yes")
    model = {"id": "m", "match": {"equals": "m"}, "prices": {"input_mtok": 1, "output_mtok": 2}}
    home.write_file(
        "server/prices", json.dumps([{"id": "anthropic", "name": "A", "api_pattern": "x", "models": [model]}])
    )
    handler = partial(SimpleHTTPRequestHandler, directory=home.path / "server")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            prices = home.run_json("prices", "update", "--url", f"http://127.0.0.1:{server.server_port}/prices")
        finally:
            server.shutdown()
    documents = {
        "sources": [home.run_json("sources", "--host", "build")],
        "config": [home.run_json("config") | {"settings": {}}],
        "prices-update": [prices],
        "--version": [home.run_json("--version")],
    }
    assert_key_paths("json-administration.txt", documents)


def test_alert_command_input_and_watch_output(home):
    home.write_settings('[alerts]\ncommand = "cat > alert.tmp && mv alert.tmp alert.json"')
    with closing(JsonLinesProcess(home, [home.command, "watch"])) as watch:
        try:
            assert re.fullmatch(r"\d\d:\d\d:\d\d watching\n", watch.read_line())
            home.run_text("ask", "Which region?")
            assert re.fullmatch(r"\d\d:\d\d:\d\d needs_you: .*Which region\?\n", watch.read_line())
            wait_until((home.path / "alert.json").exists)
        finally:
            watch.process.terminate()
    assert_key_paths("alert.txt", {"alert": [json.loads((home.path / "alert.json").read_text())]})


def test_documented_json_keys_are_pinned():
    pinned = {word for path in GOLDEN_DIRECTORY.glob("*.txt") for word in re.findall(r"\w+", path.read_text())}
    commands = (DOCS_DIRECTORY / "commands.md").read_text().partition("## JSON")[2]
    alerts = re.search(r"The JSON has .*?\n\n", (DOCS_DIRECTORY / "alerts.md").read_text(), re.DOTALL)[0]
    documented = {*re.findall(r"`(\w+)`", commands + alerts), *re.findall(r'"(\w+)":', commands)}
    assert documented - pinned == set()


def test_stored_delivery_timeout_is_applied(home, fake_agents):
    """Only the Codex daemon's transport writes `patience`, so this test pins the name by reading it."""
    traces = {"default": {}, "extended": {"patience": 1e12}}
    home.list_cards()
    for name, trace in traces.items():
        session = ClaudeTranscript(home, session_id=name).add_turn(timestamp=1000)
        registry = fake_agents.start_claude(session).set_status("idle", statusUpdatedAt=1000_000)
        trace |= {"sizes": {str(session.path): session.path.stat().st_size}, "text": "Hello", "pid": registry.pid}
        statement = """INSERT INTO answers (card, answer, created, changed, status, detail, trace)
            VALUES (?, CAST('{"text":"Hello"}' AS BLOB), unixepoch() - 600, unixepoch() - 600, 'sent', '', ?)"""
        execute_sql(home, statement, session.id, json.dumps(trace))
    receipts = {card["session_id"]: card["answer"]["receipt"] for card in home.list_cards()}
    assert receipts == {"default": "uncertain", "extended": "sent"}
