"""Stored sessions are available after an upgrade from format 3, even if history.db then rejects writes."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from agent_inbox.discovery.history import open_history
from tests.contracts.stored_formats import load_fixture
from tests.support.home import Home
from tests.support.programs import require_programs
from tests.support.transcripts import ClaudeTranscript

pytestmark = require_programs("faketime")


@pytest.fixture
def expected_titles(tmp_path):
    """The title of each session, by id, after an upgrade with no failure."""
    reference_home = Home(tmp_path / "reference")
    load_fixture(reference_home, 3)
    return get_session_titles(reference_home.list_cards())


def get_session_titles(cards):
    return {card["id"]: card["title"] for card in cards if card["id"].startswith(("claude", "codex", "gemini", "pi"))}


def migrate_history(home):
    """Leave history.db as a process does that exits between the migration and its first indexing."""
    load_fixture(home, 3)
    open_history(home.data_directory).close()


@contextmanager
def lock_history(home):
    with closing(sqlite3.connect(home.data_directory / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@require_programs("prlimit")
@pytest.mark.parametrize("is_migrated", [False, True], ids=["same-command", "earlier-command"])
def test_stored_sessions_are_listed_at_the_file_size_limit(home, expected_titles, is_migrated):
    migrate_history(home) if is_migrated else load_fixture(home, 3)
    # The migration needs about 50 kB, and the rows of the new transcript need more than the rest.
    size_limit = (home.data_directory / "history.db").stat().st_size + (0 if is_migrated else 100_000)
    session = ClaudeTranscript(home)
    for _ in range(2000):
        session.add_turn("New task")
    output = home.run_json("list", "--all", wrapper=["prlimit", f"--fsize={size_limit}"])
    assert "new activity is not counted" in output["incomplete"]
    assert get_session_titles(output["sessions"]) == expected_titles
    assert get_session_titles(home.list_cards()) == expected_titles | {session.id: "New task"}


def test_stored_sessions_are_listed_under_a_write_lock(home, expected_titles):
    migrate_history(home)
    with lock_history(home):
        output = home.run_json("list", "--all")
    assert "holds history.db" in output["incomplete"]
    assert get_session_titles(output["sessions"]) == expected_titles


def test_stored_session_has_its_details_under_a_write_lock(home):
    migrate_history(home)
    with lock_history(home):
        session = home.run_json("show", "claude:finished")["session"]
    assert session["files"]
    assert session["files"] == home.run_json("show", "claude:finished")["session"]["files"]


def test_board_shows_stored_sessions_under_a_write_lock_and_updates_after_release(home, tmux, expected_titles):
    migrate_history(home)
    with lock_history(home):
        session = ClaudeTranscript(home, project="warehouse").add_turn("New task", "New reply")
        # The tmux server started before `load_fixture` set the clock's variables.
        variables = {name: value for name, value in home.environment.items() if "FAKE" in name or name == "LD_PRELOAD"}
        board = tmux.start_board(**variables)
        board.wait_for_text("Incomplete", timeout=60)
        # The fixture has a saved filter.
        board.press_keys("Escape")
        board.wait_until_absent("Filter:")
        board.type_text("/shipping fee\r")
        board.wait_for_cursor("Lower the shipping fee")
    board.wait_until_absent("Incomplete")
    board.press_keys("Escape")
    board.wait_until_absent("Filter:")
    board.type_text("/warehouse\r")
    board.wait_for_cursor("New task")
    board.type_text("\r]]]")
    board.wait_for_text("The conversation begins here", "New reply")
    assert get_session_titles(home.list_cards()) == expected_titles | {session.id: "New task"}
