"""Databases of each format, with every kind of row, opened by this release."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from tests.contracts.scenario import list_truncated_transcripts
from tests.contracts.stored_formats import get_fixture_directory, load_fixture, run_normalized
from tests.support.home import Home
from tests.support.programs import require_programs

pytestmark = require_programs("faketime")
# Text for display, and values that depend on the installed price list or on the second in which a command runs.
IGNORED_KEYS = {
    *("evidence", "no_route", "reason", "problem", "context_percent", "prices", "prices_dated"),
    *("projected_today_usd", "observed_share"),
}
# The reason why an answer is queued is derived on each run, so it has today's wording.
RECORDED_QUEUE_REASON = "The session has ended. This goes out when it is resumed."
CURRENT_QUEUE_REASON = "The session has exited. This will be sent when it is resumed."
CHANGED_SINCE_FORMAT_2 = {
    # The migration treats a turn that is open after a reply as possibly finished.
    "list --all.sessions[].claude:914ef3c1-6238-5576-9b98-f6f540174255.stopped_unexpectedly",
    "list --all.sessions[].pi:01a0193f-b280-71e1-a354-55554831e257.stopped_unexpectedly",
    # A session with only side requests has no card.
    "list --all.sessions[].claude:aa2c5159-a7f0-4e32-a5d2-287e682f22a9",
}


def index_by_id(entries):
    """The id of a feed's item depends on the path of its workspace, so its card's id replaces it."""
    entries = (entry | {"id": entry["session"]} if entry.get("source") == "feed" else entry for entry in entries)
    return {entry["id"]: entry for entry in entries}


def find_differences(expected, actual, path):
    """Yield each value of `expected` that `actual` lacks. `actual` may have more keys."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected.keys() - IGNORED_KEYS:
            yield from find_differences(expected[key], actual.get(key, "MISSING KEY"), f"{path}.{key}")
    elif path.endswith((".sessions", ".items")) and isinstance(actual, list):
        expected, actual = index_by_id(expected), index_by_id(actual)
        yield from find_differences(expected, actual, f"{path}[]")
        yield from (f"{path}: unexpected {key}" for key in actual.keys() - expected.keys())
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, (left, right) in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(left, right, f"{path}[{index}]")
    elif actual != (pytest.approx(expected) if isinstance(expected, float) else expected):
        yield f"{path}: expected {expected!r:.200}, got {actual!r:.200}"


@pytest.mark.parametrize("format_number", [2, 3])
def test_output_without_transcripts_matches_the_recording_release(home, format_number):
    load_fixture(home, format_number)
    differences = []
    for line in (get_fixture_directory(format_number) / "expected.jsonl").read_text().splitlines():
        [(command, expected)] = json.loads(line.replace(RECORDED_QUEUE_REASON, CURRENT_QUEUE_REASON)).items()
        differences += find_differences(expected, run_normalized(home, command), command)
    paths = {difference.partition(": ")[0] for difference in differences}
    assert paths == (CHANGED_SINCE_FORMAT_2 if format_number == 2 else set()), "\n".join(differences)


def read_index(home, paths):
    """Return the reader state and the token counts that history.db has for each of `paths`."""
    query = """SELECT offset, summary, memory, (SELECT total(input + cache_read + cache_write + output)
        FROM responses WHERE file = id) FROM files WHERE path = ? AND presence = 'present'"""
    with closing(sqlite3.connect(home.data_directory / "history.db")) as database:
        rows = {path: database.execute(query, (os.fsencode(home.path / path),)).fetchone() for path in paths}
    return {
        path: (offset, json.loads(summary.replace(os.fsencode(home.path), b"~")), json.loads(memory), token_count)
        for path, (offset, summary, memory, token_count) in rows.items()
    }


@pytest.mark.parametrize("format_number", [2, 3])
def test_appended_transcripts_are_indexed_as_if_read_at_once(home, tmp_path, format_number):
    load_fixture(home, format_number)
    reference_home, appended_paths = Home(tmp_path / "reference"), []
    with closing(sqlite3.connect(home.data_directory / "history.db")) as database, database:
        for path, truncated, complete in list_truncated_transcripts():
            reference_home.write_file(path, complete)
            status = home.write_file(path, complete).stat()
            if truncated != complete and path.suffix == ".jsonl":
                appended_paths.append(path)
            # The marker survives only if the reader resumes from the stored state.
            database.execute(
                """UPDATE files SET inode = ?, summary = CAST(json_set(CAST(summary AS TEXT),
                '$.unknown_records.marker', 1) AS BLOB) WHERE path = ?""",
                (status.st_ino, os.fsencode(home.path / path)),
            )
    home.list_cards()
    reference_home.list_cards()
    actual, expected = read_index(home, appended_paths), read_index(reference_home, appended_paths)
    resumed_paths = []
    for path, (_, summary, _, _) in actual.items():
        if summary.get("unknown_records", {}).pop("marker", None):
            resumed_paths.append(path)
        if summary.get("unknown_records") == {}:
            del summary["unknown_records"]
    assert actual == expected
    # Format 3 raised the version of every transcript reader.
    assert resumed_paths == [path for path in appended_paths if format_number == 3 or path.stem == "session_index"]
