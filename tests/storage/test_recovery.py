"""Recovery from a corrupt header or first page, the automatic backup, and `forget` in every database copy."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from tests.support.inbox import execute_sql, list_items
from tests.support.stored_data import list_files_containing
from tests.support.transcripts import ClaudeTranscript, GeminiTranscript, write_single_turn
from tests.support.waiting import wait_until

# Each value is a file offset and the bytes to write at it.
FIRST_PAGE_CORRUPTIONS = {
    "header": (0, bytes(100)),
    "page": (0, b"\xee" * 4096),
    "page body": (100, bytes(3996)),
    "page size": (16, b"\x20\x00"),
    "schema format": (44, b"\x00\x00\x00\x09"),
    "format version": (60, bytes(4)),
}


def overwrite_bytes(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def run_recovery(home):
    result = home.run_command("list")
    assert result.returncode == 0 or "run this again" in result.stderr, result.stderr


def create_history(home):
    """Index three sessions and forget one without deleting its transcript. Return the other two."""
    *sessions, forgotten_session = (
        ClaudeTranscript(home).add_turn(title) for title in ("First", "Second", "A wombat prompt")
    )
    home.run_text("forget", forgotten_session.id)
    return sessions


@pytest.mark.parametrize("corruption", FIRST_PAGE_CORRUPTIONS)
def test_first_page_corruption_is_recovered_without_backup(home, corruption):
    for session in create_history(home):
        session.path.unlink()
    (home.data_directory / "history.db.backup").unlink()
    overwrite_bytes(home.data_directory / "history.db", *FIRST_PAGE_CORRUPTIONS[corruption])
    run_recovery(home)
    assert home.get_totals()["output"] == 300
    assert sorted(card["title"] for card in home.list_cards()) == ["First", "Second"]
    assert list_files_containing(home, "wombat") == []


@pytest.mark.parametrize("content", [b"", b"\xee" * 100_000], ids=["empty", "overwritten"])
def test_backup_restores_unrecoverable_database(home, content):
    sessions = create_history(home)
    sessions[0].add_turn()
    home.get_totals()
    for session in sessions:
        session.path.unlink()
    # The last turn is newer than the backup, so the deletion of its transcript makes another one due.
    home.get_totals()
    (home.data_directory / "history.db").write_bytes(content)
    run_recovery(home)
    assert home.get_totals()["output"] == 400
    assert sorted(card["title"] for card in home.list_cards()) == ["First", "Second"]
    assert list_files_containing(home, "wombat") == []


@pytest.mark.parametrize("corruption", ["header", "page"])
def test_inbox_and_search_index_survive_first_page_corruption(home, corruption):
    session = ClaudeTranscript(home).add_turn(reply="A needle")
    home.run_text("search", "--enable")
    item_id = home.run_json("ask", "Ship it?", "--choice", "Yes")["id"]
    # `forget` relocates the root pages.
    home.run_text("forget", ClaudeTranscript(home).add_turn().id)
    session.path.unlink()
    for name in ("inbox.db", "search.db"):
        overwrite_bytes(home.data_directory / name, *FIRST_PAGE_CORRUPTIONS[corruption])
    home.run_command("search", "needle")
    assert item_id in [item["id"] for item in list_items(home)]
    assert "A needle" in home.run_text("search", "needle")


@pytest.mark.parametrize("name", ["files", "files_by_revision", "responses", "turns"])
@pytest.mark.parametrize("is_backup_due", [False, True])
def test_zeroed_sector_inside_page_causes_no_data_loss(home, name, is_backup_due):
    for session in create_history(home):
        session.path.unlink()
    home.get_totals()
    with closing(sqlite3.connect(home.data_directory / "history.db")) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,))
    overwrite_bytes(home.data_directory / "history.db", page * 4096 - 512, bytes(512))
    if is_backup_due:
        os.utime(home.data_directory / "history.db.backup", (0, 0))
        home.run_command("usage")
        assert list(home.data_directory.glob("history.db.damaged-*"))
    run_recovery(home)
    assert sorted(card["title"] for card in home.list_cards()) == ["First", "Second"]
    assert home.get_totals()["output"] == 300


def test_board_recovers_from_corrupt_row(home, tmux):
    for session in create_history(home):
        session.path.unlink()
    home.get_totals()
    with closing(sqlite3.connect(home.data_directory / "history.db", isolation_level=None)) as db:
        db.execute("UPDATE files SET summary = zeroblob(length(summary))")
    tmux.start_board().wait_for_text("First", "Second")


def test_forgotten_gemini_directory_is_not_restored_when_marker_is_reread(home):
    session = write_single_turn(GeminiTranscript, home, project="wombat")
    home.run_text("forget", session.id)
    [marker] = home.path.glob(".gemini/tmp/*/.project_root")
    os.utime(marker, (1, 1))
    home.list_cards()
    assert list_files_containing(home, "wombat") == []


def test_backup_is_private_and_is_renewed_only_when_due(home):
    session, backup_path = ClaudeTranscript(home).add_turn(), home.data_directory / "history.db.backup"
    home.get_totals()
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.data_directory.glob("history*")} == {0o600}
    inode = backup_path.stat().st_ino
    home.get_totals()
    assert backup_path.stat().st_ino == inode
    session.add_turn()
    os.utime(backup_path, (0, backup_path.stat().st_mtime - 86_401))
    home.get_totals()
    with closing(sqlite3.connect(backup_path)) as db:
        assert db.execute("SELECT sum(output) FROM responses").fetchone() == (200,)
    assert [path.name for path in home.data_directory.glob("*backup*")] == [backup_path.name]


def test_recovery_in_a_directory_with_uri_characters(home):
    home.environment["XDG_DATA_HOME"] = str(home.make_directory("50%25 of?a#b"))
    session = ClaudeTranscript(home).add_turn()
    home.get_totals()
    session.path.unlink()
    (home.path / "50%25 of?a#b/agent-inbox/history.db").write_bytes(b"")
    assert home.get_totals()["output"] == 100


def test_board_creates_backup(home, tmux):
    ClaudeTranscript(home).add_turn()
    tmux.start_board()
    wait_until((home.data_directory / "history.db.backup").exists)


def test_corrupt_backup_is_replaced(home):
    ClaudeTranscript(home).add_turn()
    home.get_totals()
    (home.data_directory / "history.db.backup").write_bytes(b"\xee" * 5000)
    home.get_totals()
    shutil.rmtree(home.path / ".claude")
    (home.data_directory / "history.db").write_bytes(b"")
    assert home.get_totals()["output"] == 100


def test_deleting_history_deletes_its_backup(home):
    session = ClaudeTranscript(home).add_turn("A wombat prompt")
    home.get_totals()
    session.path.unlink()
    (home.data_directory / "history.db").unlink()
    assert home.list_cards() == []
    assert list_files_containing(home, "wombat") == []


def test_forget_erases_backups_and_quarantined_files(home):
    session = (
        ClaudeTranscript(home, "wombat").add_prompt("A wombat prompt").add_edit("wombat.py").add_reply("A wombat reply")
    )
    ClaudeTranscript(home).add_turn()
    home.run_text("search", "--enable")
    home.run_text("send", session.id, "A wombat follow-up")
    for name in ("history.db", "inbox.db", "search.db"):
        overwrite_bytes(home.data_directory / name, *FIRST_PAGE_CORRUPTIONS["header"])
    home.run_command("search", "wombat")
    totals = home.get_totals()
    # An interrupted recovery or backup leaves such a copy.
    for name in ("history.db.new", "history.db.backup.new", "inbox.db.new-pages"):
        (home.data_directory / name).write_text("wombat")
    assert len([name for name in list_files_containing(home, "wombat") if ".damaged-" in name]) == 3
    assert "history.db.backup" in list_files_containing(home, "wombat")

    home.run_text("forget", session.id)
    assert list_files_containing(home, "wombat") == []
    assert list_files_containing(home, session.path.name) == []
    assert home.get_totals() == totals


def test_forget_erases_sub_agent_directory(home):
    session = ClaudeTranscript(home).add_turn()
    sub_agent = ClaudeTranscript(home, "wombat", session_id=session.session_id)
    sub_agent.path = home.write_file(session.path.with_suffix("") / "subagents/agent-a1.jsonl", "")
    sub_agent.add_prompt(isSidechain=True, agentId="a1").add_reply(isSidechain=True, agentId="a1")
    home.list_cards()
    assert list_files_containing(home, "wombat")
    home.run_text("forget", session.id)
    assert list_files_containing(home, "wombat") == []


def test_forget_erases_rows_in_every_inbox_table(home):
    session = ClaudeTranscript(home).add_turn()
    home.run_text("send", session.id, "A follow-up")
    execute_sql(home, "INSERT INTO waits VALUES (?, 1, 2, 'permission', 0, 'wombat')", session.id)
    execute_sql(home, "INSERT INTO writes VALUES (?, 1e10)", session.id)
    execute_sql(home, "INSERT INTO ties VALUES (1, 1, ?, NULL, 'wombat', 1e10)", session.id)
    execute_sql(home, "INSERT INTO listeners VALUES ('token', ?, NULL, 'Bash(wombat)')", session.id)
    execute_sql(home, "INSERT INTO alerts VALUES ('tmux', ? || ':1', 1, 1e10, 1)", session.id)
    execute_sql(home, "INSERT INTO requests SELECT 'wombat', id, 1e10 FROM answers")
    execute_sql(home, "INSERT INTO writes VALUES ('claude:other', 1e10)")
    home.run_text("forget", session.id)
    assert "inbox.db" not in list_files_containing(home, session.session_id)
    assert list_files_containing(home, "wombat") == []
    assert execute_sql(home, "SELECT card FROM writes") == [("claude:other",)]


def test_corrupt_row_in_backup_does_not_stop_recovery(home):
    session = ClaudeTranscript(home).add_turn()
    home.get_totals()
    session.path.unlink()
    with closing(sqlite3.connect(home.data_directory / "history.db.backup", isolation_level=None)) as backup:
        backup.execute("UPDATE files SET summary = zeroblob(length(summary))")
    (home.data_directory / "history.db").write_bytes(b"")
    run_recovery(home)
    assert home.get_totals()["output"] == 100
