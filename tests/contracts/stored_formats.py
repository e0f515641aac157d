"""Recording and loading tests/data/full-format-N: a release's databases for `Scenario`, and its output for them.

To record a release, run `python -m tests.contracts.stored_formats N PATH_OF_ITS_COMMAND`.
"""

import glob
import json
import os
import re
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.contracts.scenario import SETTINGS, Scenario
from tests.support.home import DATA_DIRECTORY, Home

# Replaces the scenario's home. Transcripts from tests/data keep their own /home/dev.
RECORDED_HOME = "/home/recorded"
SHOWN_SESSIONS = ("claude:finished", "01a2e20b-189c", "6953cd71", "01a2e206-d5c2")
COMMANDS = (
    "list --all",
    "inbox list",
    "usage --show all --by session",
    "search cart",
    "away",
    *(f"show {session}" for session in SHOWN_SESSIONS),
)


def get_fixture_directory(format_number):
    return DATA_DIRECTORY / f"full-format-{format_number}"


def format_literal(value):
    if isinstance(value, bytes):
        return f"CAST({format_literal(value.decode())} AS BLOB)"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def dump_database(path):
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT type, name, sql FROM sqlite_master WHERE sql NOTNULL AND name NOT GLOB 'words_*'"
        for object_type, name, statement in database.execute(query).fetchall():
            if name == "sqlite_sequence":
                continue
            yield f"{statement};"
            if object_type == "table" and name != "words":
                for row in database.execute(f"SELECT * FROM {name}"):
                    yield f"INSERT INTO {name} VALUES({','.join(map(format_literal, row))});"
        if path.stem == "search":
            yield "INSERT INTO words (rowid, text) SELECT id, text FROM messages;"
        yield f"PRAGMA user_version = {database.execute('PRAGMA user_version').fetchone()[0]};"


def load_fixture(home, format_number):
    """Load the databases, and set the clock of the home's commands to shortly after the recording."""
    directory = get_fixture_directory(format_number)
    home.make_directory(home.data_directory)
    for path in directory.glob("*.sql"):
        with closing(sqlite3.connect(home.data_directory / f"{path.stem}.db")) as database:
            database.executescript(f"BEGIN; {path.read_text().replace(RECORDED_HOME, str(home.path))} COMMIT;")
    with closing(sqlite3.connect(home.data_directory / "history.db")) as database:
        models = {model for (model,) in database.execute("SELECT model FROM models")} - {
            "house-model",
            "claude-sonnet-5",
        }
    # Fixed rates make costs independent of the installed price list.
    rates = "".join(f'prices."{model}" = {{ input = 1, cached = 0.1, output = 5 }}\n' for model in models)
    home.write_settings(SETTINGS + rates)
    for root in ".claude/projects", ".codex/sessions", ".gemini/tmp", ".pi/agent/sessions":
        home.make_directory(root)
    recording = json.loads((directory / "recording.json").read_text())
    os.utime(home.write_file(home.data_directory / "away", ""), (recording["time"],) * 2)
    # An invalid feed shows its stored runs.
    home.write_file("shop/.agent-inbox/runs.json", "{")
    home.environment |= {
        "TZ": recording["zone"],
        "LD_PRELOAD": glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")[0],
        "FAKETIME": f"{round(recording['time'] + 60 - time.time()):+}",
        "NO_FAKE_STAT": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }


def run_normalized(home, command):
    text = home.run_text(*command.split(), "--json").replace(str(home.path), RECORDED_HOME)
    return json.loads(re.sub(r"feed:[0-9a-f]{8}", "feed:HASH", text))


def record_fixture(format_number, command, scratch_directory):
    directory = get_fixture_directory(format_number)
    directory.mkdir(exist_ok=True)
    home, reloaded_home = Home(scratch_directory / "recorded"), Home(scratch_directory / "home")
    home.command = reloaded_home.command = command
    with Scenario(home, has_approve_option=format_number > 2) as scenario:
        scenario.populate_home()
    for name in "history", "inbox", "search":
        text = "\n".join(dump_database(home.data_directory / f"{name}.db")).replace(str(home.path), RECORDED_HOME)
        text = re.sub(rf'(anchor@|"host":"){re.escape(os.uname().nodename)}', r"\1recorded", text)
        (directory / f"{name}.sql").write_text(text + "\n")
    away_time = (home.data_directory / "away").stat().st_mtime
    recording = {"time": away_time, "zone": home.environment["TZ"]}
    (directory / "recording.json").write_text(json.dumps(recording) + "\n")
    load_fixture(reloaded_home, format_number)
    outputs = (json.dumps({command: run_normalized(reloaded_home, command)}) for command in COMMANDS)
    (directory / "expected.jsonl").write_text("".join(f"{output}\n" for output in outputs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record_fixture(int(sys.argv[1]), sys.argv[2], Path(scratch))
