"""Totals stay exact and acknowledged writes persist through process and database failures."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from agent_inbox.inbox.schema import open_inbox
from agent_inbox.storage import NewerFormatError
from tests.support.home import DATA_DIRECTORY, TOKEN_KINDS
from tests.support.inbox import execute_sql, list_items, start_command
from tests.support.programs import UNPRIVILEGED_WRAPPER, require_programs
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

PAGE_SIZE = 4096
# Runs the CLI and sends it SIGKILL at SQLite progress callback number `kill_step`.
# If `kill_step` is 0, the command completes and prints the callback count.
KILL_AT_STEP_SCRIPT = """
import atexit, os, sqlite3, sys
from agent_inbox.__main__ import main

kill_step, step_count, connect = int(sys.argv.pop(1)), 0, sqlite3.connect

def count_step():
    global step_count
    step_count += 1
    if step_count == kill_step:
        os.kill(os.getpid(), 9)

def connect_with_progress_handler(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_progress_handler(count_step, 20)
    return db

sqlite3.connect = connect_with_progress_handler
atexit.register(lambda: print(step_count, file=sys.stderr))
main()
"""


def run_until_killed(home, kill_step, *arguments):
    command = [sys.executable, "-c", KILL_AT_STEP_SCRIPT, str(kill_step), *arguments]
    return subprocess.run(command, env=home.environment, cwd=home.path, capture_output=True, text=True)


def kill_at_random_steps(home, reset_data, *arguments):
    """Run the command 6 times, kill each run in a different interval of its steps, and yield after each kill."""
    reset_data()
    step_count, rng = int(run_until_killed(home, 0, *arguments).stderr.split()[-1]), random.Random(1)
    for interval_index in range(6):
        reset_data()
        assert (
            run_until_killed(
                home, 1 + int(0.9 * step_count * (interval_index + rng.random()) / 6), *arguments
            ).returncode
            == -9
        )
        yield


def list_quarantined_files(home):
    return [path for path in home.data_directory.iterdir() if ".damaged-" in path.name]


def test_totals_are_exact_after_kill_during_indexing(home):
    expected = home.generate_transcripts(60, 40)
    for _ in kill_at_random_steps(home, lambda: shutil.rmtree(home.data_directory, ignore_errors=True), "usage"):
        assert home.get_token_counts() == expected
        assert not list_quarantined_files(home)


def store_format_1(home):
    shutil.rmtree(home.data_directory, ignore_errors=True)
    for name in ("history", "inbox"):
        with closing(sqlite3.connect(home.make_directory(home.data_directory) / f"{name}.db")) as db:
            db.executescript((DATA_DIRECTORY / f"format-1/{name}.sql").read_text())


def test_data_is_preserved_after_kill_during_migration(home):
    stored_totals = json.loads((DATA_DIRECTORY / "format-1/totals.json").read_text())
    for _ in kill_at_random_steps(home, lambda: store_format_1(home), "list"):
        assert home.get_token_counts() == {kind: stored_totals[kind] for kind in TOKEN_KINDS}
        assert sorted(card["title"] for card in home.list_cards()) == ["Fix the cart", "My own name"]


@require_programs("prlimit")
def test_file_size_limit_is_reported_without_data_loss(home):
    expected = home.generate_transcripts(8, 20)
    home.run_text("notify", "Before")
    # The limit admits the empty schema (about 135 kB), but not the rows of the transcripts.
    result = home.run_command("usage", "--json", wrapper=["prlimit", "--fsize=160000"])
    assert "new activity is not counted" in json.loads(result.stdout)["incomplete"]
    assert "cannot be reached" in home.run_expecting_error("notify", "Refused", wrapper=["prlimit", "--fsize=0"])
    assert home.get_token_counts() == expected
    assert [item["body"] for item in list_items(home, "--type", "update")] == ["Before"]


@require_programs(*UNPRIVILEGED_WRAPPER[:1])
def test_read_only_databases_allow_reads_and_report_failed_writes(home):
    session = ClaudeTranscript(home).add_turn()
    home.list_cards()
    session.add_turn()
    for path in (*home.data_directory.iterdir(), home.data_directory):
        path.chmod(0o500)
    report = home.run_json("usage", wrapper=UNPRIVILEGED_WRAPPER)
    assert (report["totals"]["output"], "readonly database" in report["incomplete"]) == (100, True)
    assert home.get_only_card(wrapper=UNPRIVILEGED_WRAPPER)["title"] == "Fix the cart"
    assert "cannot be reached" in home.run_expecting_error("notify", "Refused", wrapper=UNPRIVILEGED_WRAPPER)
    for path in (home.data_directory, *home.data_directory.iterdir()):
        path.chmod(0o700)
    assert home.get_totals()["output"] == 200


def list_leaf_pages(path, table):
    with closing(sqlite3.connect(path)) as db:
        return [
            page for (page,) in db.execute("SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf'", [table])
        ]


def overwrite_pages(path, *pages):
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * PAGE_SIZE)
            file.write(b"\xee" * PAGE_SIZE)
    return path.read_bytes()


def trigger_recovery(home):
    """Run a command that detects the corruption and repairs it. It may fail with a request to run it again."""
    result = home.run_command("list")
    assert result.returncode == 0 or "run this again" in result.stderr, result.stderr


@pytest.mark.parametrize("corruption", ["header", "truncated", "files", "responses"])
def test_corrupt_history_is_quarantined_and_transcripts_are_reindexed(home, corruption):
    expected, path = home.generate_transcripts(8, 30), home.data_directory / "history.db"
    costs = {card["id"]: card["cost_usd"] for card in home.list_cards()}
    if corruption == "truncated":
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 100])
    else:
        overwrite_pages(path, *([1] if corruption == "header" else list_leaf_pages(path, corruption)[1::3]))
    # New prices make a command read every response.
    home.write_settings('[prices."another"]\ninput = 1\ncached = 1\noutput = 1')
    corrupt_bytes = path.read_bytes()
    trigger_recovery(home)

    assert home.get_token_counts() == expected
    assert {card["id"]: card["cost_usd"] for card in home.list_cards()} == pytest.approx(costs)
    [quarantined_path] = list_quarantined_files(home)
    assert quarantined_path.read_bytes() == corrupt_bytes
    assert "set aside" in home.get_diagnostics()[str(quarantined_path)]
    assert "history.db was corrupt" in home.run_text("usage")


@pytest.mark.parametrize("has_backup", [True, False])
def test_spend_of_deleted_transcripts_survives_lost_pages(home, has_backup):
    for _ in range(40):
        session = ClaudeTranscript(home)
        for _ in range(20):
            session.add_turn()
    home.get_totals()
    shutil.rmtree(home.path / ".claude")
    path = home.data_directory / "history.db"
    if not has_backup:
        (home.data_directory / "history.db.backup").unlink()
    overwrite_pages(path, list_leaf_pages(path, "files")[2], *list_leaf_pages(path, "responses")[3:10:6])
    trigger_recovery(home)
    response_count = home.get_totals()["output"] / 100
    # A page contains at most 70 responses, and a session that spans its boundary has at most 20 more.
    assert response_count == 800 if has_backup else 800 - 2 * (70 + 20) <= response_count < 800


def test_corrupt_inbox_is_recovered_with_its_items(home):
    item_id = home.run_json("ask", "Ship it?", "--choice", "Yes")["id"]
    path = home.data_directory / "inbox.db"
    overwrite_pages(path, *list_leaf_pages(path, "writes"))
    assert "has been repaired; try again" in home.run_expecting_error("notify", "Next")
    home.run_text("notify", "Next")
    assert ([item["id"] for item in list_items(home)][1:], len(list_quarantined_files(home))) == ([item_id], 1)


def test_corrupt_search_index_retains_text_until_disabled(home):
    session = ClaudeTranscript(home).add_turn(reply="A needle")
    home.run_text("search", "--enable")
    session.path.unlink()
    overwrite_pages(
        home.data_directory / "search.db", *list_leaf_pages(home.data_directory / "search.db", "words_data")
    )
    assert "run this again" in home.run_expecting_error("search", "needle")
    assert "A needle" in home.run_text("search", "needle")
    home.run_text("search", "--disable")
    assert not any(b"needle" in path.read_bytes() for path in home.data_directory.iterdir() if path.is_file())


def test_running_boards_continue_with_repaired_database(home, tmux):
    session = ClaudeTranscript(home).add_turn(usage={"output_tokens": 100_000})
    boards = [tmux.start_board() for _ in range(2)]
    for board in boards:
        board.wait_for_text("Today $1.00")
    overwrite_pages(home.data_directory / "history.db", 1)
    session.add_turn(usage={"output_tokens": 100_000})
    for board in boards:
        board.wait_for_text("Today $2.00", "history.db.damaged")
    assert len(list_quarantined_files(home)) == 1


def test_three_boards_and_report_index_concurrently(home, tmux):
    expected = home.generate_transcripts(60, 40)
    boards = [tmux.start_pane(home.command) for _ in range(3)]
    report = home.run_json("usage")
    assert report["incomplete"] or {kind: report["totals"][kind] for kind in TOKEN_KINDS} == expected
    ClaudeTranscript(home).add_turn("The newest")
    for board in boards:
        board.wait_for_text("The newest", timeout=60)
    assert home.get_token_counts() == expected | {"input": expected["input"] + 1000, "output": expected["output"] + 100}


def test_board_started_under_write_lock_updates_after_release(home, tmux):
    ClaudeTranscript(home).add_turn("First task")
    home.list_cards()
    with closing(sqlite3.connect(home.data_directory / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        ClaudeTranscript(home).add_turn("Second task")
        board = tmux.start_board()
        board.wait_for_text("holds history.db")
    board.wait_for_text("Second task")
    board.wait_until_absent("Incomplete")


@pytest.mark.parametrize("name", ["history.db", "inbox.db"])
def test_board_updates_after_exclusive_lock_is_released(home, tmux, name):
    ClaudeTranscript(home).add_turn("First task")
    board = tmux.start_board()
    board.wait_for_text("First task")
    with closing(sqlite3.connect(home.data_directory / name, timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        ClaudeTranscript(home).add_turn("Second task")
        board.wait_for_text("Incomplete")
    board.wait_for_text("Second task")
    board.wait_until_absent("Incomplete")


def dump_database(path):
    with closing(sqlite3.connect(path, timeout=30)) as db:
        return list(db.iterdump())


def set_newer_format(path):
    with closing(sqlite3.connect(path, timeout=30)) as db:
        db.execute("PRAGMA user_version = 999")
    return dump_database(path)


@pytest.mark.parametrize("name", ["history.db", "inbox.db"])
def test_running_board_and_watch_stop_writing_to_newer_format(home, tmux, name):
    ClaudeTranscript(home).add_turn("Before the upgrade")
    board, watch_pane = tmux.start_board(size=(160, 40)), tmux.start_pane(home.command, "watch")
    board.wait_for_text("Before the upgrade")
    watch_pane.wait_for_text("watching")
    expected_rows = set_newer_format(home.data_directory / name)
    ClaudeTranscript(home).add_turn("After the upgrade")
    for pane in (board, watch_pane):
        pane.wait_for_text(f"{name} was written by a newer Agent Inbox (format 999); restart")
    board.press_keys("q")
    wait_until(lambda: not board.is_open)
    assert dump_database(home.data_directory / name) == expected_rows


def test_waiter_reports_newer_format_instead_of_approval(home):
    waiter = start_command(home, "ask", "Ship?", "--action", "deploy", "--risk", "Downtime", "--wait")
    waiter.stderr.readline()
    wait_until(lambda: execute_sql(home, "SELECT 1 FROM listeners"))
    with closing(sqlite3.connect(home.data_directory / "inbox.db", timeout=30)) as db:
        db.executescript("BEGIN; ALTER TABLE items RENAME TO renamed_items; PRAGMA user_version = 999; COMMIT")
    expected_rows = dump_database(home.data_directory / "inbox.db")
    assert "newer Agent Inbox" in waiter.communicate(timeout=60)[1]
    assert waiter.returncode != 0
    assert dump_database(home.data_directory / "inbox.db") == expected_rows


def test_every_write_statement_is_rejected_in_newer_format(home):
    with closing(open_inbox(home.data_directory)) as db:
        assert db.execute("INSERT INTO drafts VALUES ('a', 'text') RETURNING card").fetchall() == [("a",)]
        expected_rows = set_newer_format(home.data_directory / "inbox.db")
        for statement in ("DELETE FROM drafts", " update drafts SET text = ''", "DROP TABLE drafts", "VACUUM"):
            with pytest.raises(NewerFormatError):
                db.execute(statement)
        with pytest.raises(NewerFormatError):
            db.executemany("REPLACE INTO drafts VALUES (?, '')", [("b",)])
    assert dump_database(home.data_directory / "inbox.db") == expected_rows


def test_suspended_board_updates_after_resume(home, tmux):
    session = ClaudeTranscript(home).add_turn(usage={"output_tokens": 100_000})
    # tmux would immediately send SIGCONT to the pane's root process.
    board = tmux.start_pane("sh", "-c", f"{home.command}; true")
    board.wait_for_text("Today $1.00")
    [process] = psutil.Process(board.pid).children()
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    session.add_turn(usage={"output_tokens": 100_000})
    home.run_command("usage")
    session.add_turn(usage={"output_tokens": 100_000})
    process.send_signal(signal.SIGCONT)
    board.wait_for_text("Today $3.00")
    assert home.get_totals()["output"] == 300_000
