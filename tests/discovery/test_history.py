"""History persists after transcripts are deleted, and tracks every kind of change to their files."""

import json
import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agent_inbox.errors import InboxError
from agent_inbox.storage import DatabaseSpec, open_database
from tests.support.home import DATA_DIRECTORY, TOKEN_KINDS
from tests.support.transcripts import (
    TRANSCRIPT_CLASSES,
    ClaudeTranscript,
    CodexTranscript,
    GeminiTranscript,
    PiTranscript,
    write_single_turn,
)


@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_spend_and_session_persist_after_transcript_deletion(home, agent):
    transcript = write_single_turn(agent, home)
    before = home.get_only_card()
    transcript.path.unlink()
    after = home.get_only_card()
    assert (after["title"], after["tokens"]["output"], after["cost_usd"]) == ("Fix the cart", 100, before["cost_usd"])
    assert home.run_json("show", transcript.id)["session"]["resume_command"] is None


@pytest.mark.parametrize("change", ["truncated", "replaced", "moved", "copied"])
def test_changed_transcript_counts_each_response_once(home, change):
    session = ClaudeTranscript(home).add_turn().add_turn()
    assert home.get_totals()["output"] == 200
    lines = session.path.read_text().splitlines(keepends=True)
    if change == "truncated":
        session.path.write_text("".join(lines[:2]))
    elif change == "replaced":
        session.path.unlink()
    elif change == "moved":
        session.path = session.path.rename(home.make_directory(".claude/projects/-moved") / session.path.name)
    else:
        home.write_file(f".claude/projects/-copy/{session.path.name}", "".join(lines))
    session.add_turn()
    assert home.get_only_card()["tokens"]["output"] == 300


def test_appended_data_is_detected_with_unchanged_mtime(home):
    session = ClaudeTranscript(home).add_turn()
    os.utime(session.path, (1e9, 1e9))
    assert home.get_totals()["output"] == 100
    os.utime(session.add_turn().path, (1e9, 1e9))
    assert home.get_totals()["output"] == 200


def test_partial_last_line_is_deferred_without_diagnostic(home):
    session = ClaudeTranscript(home).add_turn().add_turn()
    content = session.path.read_bytes()
    session.path.write_bytes(content[:-40])
    assert (home.get_totals()["output"], home.get_diagnostics()) == (100, {})
    session.path.write_bytes(content)
    assert (home.get_totals()["output"], home.get_diagnostics()) == (200, {})


@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_transcript_with_bom_and_crlf_is_parsed(home, agent):
    path = write_single_turn(agent, home, project="café").path
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    card = home.get_only_card()
    assert (card["title"], card["workspace"], card["tokens"]["output"]) == ("Fix the cart", f"{home.path}/café", 100)
    assert home.get_diagnostics() == {}


def test_nan_token_count_is_reported_as_corruption(home):
    session = ClaudeTranscript(home).add_turn(usage={"input_tokens": float("nan"), "output_tokens": 100})
    assert (home.get_totals()["output"], list(home.get_diagnostics())) == (100, [str(session.path)])


def test_sources_reports_unreadable_files(home):
    corrupt_session = ClaudeTranscript(home).add_turn()
    unknown_record_session = ClaudeTranscript(home).add_turn().add_record("hologram")
    with corrupt_session.path.open("a") as file:
        file.write('{"type": "assist\n')
    corrupt_session.add_turn()
    directory = corrupt_session.path.parent
    os.mkfifo(directory / "pipe.jsonl")
    (directory / "loop.jsonl").symlink_to("loop.jsonl")
    (directory / "secret.jsonl").symlink_to(home.write_file(".claude/.credentials.json", "{}"))
    diagnostics = {os.path.basename(path): message for path, message in home.get_diagnostics().items()}
    assert "1 damaged line" in diagnostics.pop(corrupt_session.path.name)
    assert "hologram" in diagnostics.pop(unknown_record_session.path.name)
    assert "not a regular file" in diagnostics.pop("pipe.jsonl")
    assert "a link to a single file" in diagnostics.pop("secret.jsonl")
    assert list(diagnostics) == ["loop.jsonl"]
    assert home.get_totals()["output"] == 300


@pytest.mark.parametrize(
    ("agent", "variable", "root"),
    [
        (ClaudeTranscript, "CLAUDE_CONFIG_DIR", "other"),
        (CodexTranscript, "CODEX_HOME", "other"),
        (GeminiTranscript, "GEMINI_CLI_HOME", "other/.gemini"),
        (PiTranscript, "PI_CODING_AGENT_DIR", "other/sessions/--project--"),
        (PiTranscript, "PI_CODING_AGENT_SESSION_DIR", "other"),
    ],
)
def test_environment_variable_overrides_root_without_fallback(home, agent, variable, root):
    write_single_turn(agent, home)
    environment = {variable: str(home.path / "other")}
    assert home.list_cards(**environment) == []
    assert list(home.get_diagnostics(**environment).values()) == [f"no such directory (from {variable})"]
    transcript = write_single_turn(agent, home, root=root)
    assert (
        f"{variable}={home.path}/other "
        in home.run_json("show", transcript.id, **environment)["session"]["resume_command"]
    )
    assert home.get_only_card(**environment)["id"] == transcript.id


def test_multiple_roots_and_links_index_each_file_once(home):
    ClaudeTranscript(home).add_turn()
    ClaudeTranscript(home, root="work").add_turn()
    ClaudeTranscript(home, root=".config/claude").add_turn()
    (home.make_directory("linked") / "projects").symlink_to(home.path / ".claude/projects")
    home.write_settings('[discovery.roots]\nclaude = ["~/work", "~/linked"]')
    assert (len(home.list_cards()), home.get_totals()["output"]) == (3, 300)


def test_worktrees_group_under_their_repository(home):
    home.run_git("shop", "init")
    home.run_git("shop", "commit", "--allow-empty", "-m", "Start")
    home.run_git("shop", "worktree", "add", "../picker")
    ClaudeTranscript(home, "shop").add_turn()
    ClaudeTranscript(home, "picker").add_turn()
    ClaudeTranscript(home, "shopping").add_turn()
    rows = home.run_json("usage", "--by", "project")["rows"]
    assert {row["key"]: row["output"] for row in rows} == {f"{home.path}/shop": 200, f"{home.path}/shopping": 100}
    assert len(home.list_cards("-w", "shop")) == 2


def test_stored_data_is_private_and_contains_no_messages(home):
    ClaudeTranscript(home).add_turn("A title", "a-private-reply").add_turn("a-private-prompt")
    home.list_cards()
    assert stat.S_IMODE(home.data_directory.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.data_directory.iterdir()} == {0o600}
    assert not any(b"a-private" in path.read_bytes() for path in home.data_directory.iterdir())


@pytest.mark.parametrize("name", ["history.db", "inbox.db"])
def test_newer_database_format_is_rejected_and_unmodified(home, name):
    home.list_cards()
    with closing(sqlite3.connect(home.data_directory / name)) as db:
        db.execute("PRAGMA user_version = 999")
    original_bytes = (home.data_directory / name).read_bytes()
    assert f"{name} was written by a newer Agent Inbox" in home.run_expecting_error("list")
    assert (home.data_directory / name).read_bytes() == original_bytes


def test_migration_preserves_data_and_rolls_back_on_failure(tmp_path):
    first_migration = ("CREATE TABLE t (a)", "INSERT INTO t VALUES (1)")
    second_migration = ("ALTER TABLE t ADD b DEFAULT 2",)
    open_database(tmp_path, DatabaseSpec("data.db", [first_migration])).close()
    with pytest.raises(InboxError):
        open_database(tmp_path, DatabaseSpec("data.db", [first_migration, (*second_migration, "NOT SQL")]))
    with closing(open_database(tmp_path, DatabaseSpec("data.db", [first_migration, second_migration]))) as db:
        assert db.execute("SELECT * FROM t").fetchall() == [(1, 2)]


def test_reader_version_change_reindexes_existing_files(home):
    ClaudeTranscript(home).add_turn()
    home.get_totals()
    with closing(sqlite3.connect(home.data_directory / "history.db")) as db, db:
        db.execute("UPDATE files SET reader = 'ClaudeReader/0'")
        db.execute("UPDATE responses SET output = 999, weight = 999")
    assert home.get_totals()["output"] == 100


def test_report_is_marked_incomplete_when_history_is_locked(home):
    session = ClaudeTranscript(home).add_turn()
    home.get_totals()
    session.add_turn()
    with closing(sqlite3.connect(home.data_directory / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        report = home.run_json("usage")
    assert report["totals"]["output"] == 100
    assert "holds history.db" in report["incomplete"]
    assert home.get_totals()["output"] == 200


def test_concurrent_reports_have_equal_totals(home):
    for _ in range(30):
        ClaudeTranscript(home).add_turn().add_turn()
    with ThreadPoolExecutor(4) as executor:
        assert [totals["output"] for totals in executor.map(lambda _: home.get_totals(), range(4))] == [6000] * 4


def test_format_1_databases_migrate_without_data_loss(home):
    for name in ("history", "inbox"):
        with closing(sqlite3.connect(home.make_directory(".local/share/agent-inbox") / f"{name}.db")) as db:
            db.executescript((DATA_DIRECTORY / f"format-1/{name}.sql").read_text())
    stored_totals = json.loads((DATA_DIRECTORY / "format-1/totals.json").read_text())
    assert {key: home.get_totals()[key] for key in TOKEN_KINDS} == {key: stored_totals[key] for key in TOKEN_KINDS}
    cards = {card["title"]: card for card in home.list_cards()}
    assert sorted(cards) == ["Fix the cart", "My own name"]
    assert cards["Fix the cart"]["answer"]["text"] == "Add a test"
    assert "Half a thought" in home.run_text("show", cards["My own name"]["id"])
