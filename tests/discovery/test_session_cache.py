"""The session cache equals one that is built from scratch, whatever changes it has gone through."""

import itertools
import json
import os
import subprocess
from contextlib import closing

import pytest

from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.providers import get_stores
from tests.support.stored_data import list_files_containing
from tests.support.transcripts import ClaudeTranscript


@pytest.fixture
def db(tmp_path):
    with closing(open_history(tmp_path / "data")) as db:
        yield db


@pytest.fixture
def sessions(db):
    return SessionRepository(db, get_stores())


def store_summary(db, file_id, session_id, agent_id=None, **fields):
    """Insert or replace the row `file_id` of `files` at a new revision, and refresh the cache."""
    summary = {"session_id": session_id, "agent_id": agent_id, "conversation": True, **fields}
    db.execute(
        """REPLACE INTO files SELECT ?, ?, 'codex', ?, 'present', coalesce(max(revision), 0) + 1, 0, 0, 0, '', 0, 0,
        ?, ? FROM files""",
        (file_id, f"/.codex/{file_id}.jsonl".encode(), b"/.codex", json.dumps(summary).encode(), b"{}"),
    )
    SessionCache(db, get_stores()).refresh()


def assert_cache_equals_rebuild(db):
    def read_cache():
        rows = SessionRepository(db, get_stores()).list_rows()
        return rows, db.execute("SELECT file, session FROM cache_session_files").fetchall()

    actual = read_cache()
    db.executescript("DELETE FROM cache_sessions; DELETE FROM cache_session_files")
    SessionCache(db, get_stores()).refresh()
    assert actual == read_cache()


@pytest.mark.parametrize(
    "links",
    [
        [("root", None), ("root", "child"), ("child", "grandchild"), ("grandchild", "leaf")],
        [("first", "child"), ("second", "child"), ("child", "grandchild")],
        [("a", "b"), ("b", "a"), ("a", "leaf")],
    ],
    ids=["chain", "copied sub-agent", "cycle"],
)
def test_sub_agent_files_arrive_in_any_order(db, links):
    db.execute("PRAGMA synchronous = OFF")
    for ordered_links in itertools.permutations(links):
        db.executescript("DELETE FROM files; DELETE FROM cache_sessions; DELETE FROM cache_session_files")
        for file_id, link in enumerate(ordered_links, 1):
            store_summary(db, file_id, *link)
        assert_cache_equals_rebuild(db)


@pytest.mark.parametrize("link", [("other", "child"), ("child", None)], ids=["other parent", "no parent"])
def test_descendants_follow_a_reindexed_sub_agent(db, link):
    store_summary(db, 1, "root", "child")
    store_summary(db, 2, "child", "grandchild")
    store_summary(db, 1, *link)
    assert_cache_equals_rebuild(db)


def test_removed_session_no_longer_names_a_repository(db):
    store_summary(db, 1, "worktree", workspace="/.codex/worktrees/1a/shop")
    store_summary(db, 2, "root", workspace="/code")
    store_summary(db, 3, "child", "grandchild", workspace="/code/shop")
    store_summary(db, 4, "root", "child")
    assert_cache_equals_rebuild(db)


def test_previous_workspace_is_not_listed(db, sessions):
    for workspace in ("/old", "/new"):
        store_summary(db, 1, "root", workspace=workspace)
        sessions.take_changes()
        assert set(sessions.list_workspaces()) == {workspace}


def test_first_call_of_take_changes_discards_loaded_sessions(db, sessions):
    assert sessions.get("codex:root") is None
    store_summary(db, 1, "root")
    sessions.take_changes()
    assert sessions.get("codex:root")


@pytest.mark.parametrize("session_id", ["", "a:b", "1", "é😀", "'\"\\", "a\0b"])
def test_unusual_session_id_is_loaded(db, sessions, session_id):
    store_summary(db, 1, session_id)
    assert sessions.get(f"codex:{session_id}").session_id == session_id


def test_lookup_that_is_not_utf8_matches_nothing(db, sessions):
    store_summary(db, 1, "root", workspace="/code")
    name = os.fsdecode(b"/caf\xe9")
    assert sessions.get(name) is None
    assert sessions.list_workspace_sessions("codex", name) == []
    assert sessions.list_card_ids(name) == []
    assert sessions.find_root_session_id("codex", name) == name


def test_appended_record_scans_no_table(db, sessions):
    store_summary(db, 1, "root", workspace="/code")
    store_summary(db, 2, "root", "child")
    sessions.take_changes()
    sessions.list_diagnostics()
    statements = []
    db.set_trace_callback(statements.append)
    store_summary(db, 2, "root", "child", updated=1)
    sessions.load_sessions(sessions.take_changes())
    sessions.list_workspaces()
    sessions.load_rows(sessions.load_card_ids([1, 2]).values())
    db.set_trace_callback(None)
    queries = [statement for statement in statements if "cache_session" in statement and statement[:2] != "--"]
    steps = {row[3] for query in queries for row in db.execute(f"EXPLAIN QUERY PLAN {query}")}
    assert [step for step in steps if step.startswith(("SCAN cache", "SCAN files")) and "with_errors" not in step] == []


def test_forget_erases_the_workspace_that_is_another_sessions_repository(home):
    forgotten = ClaudeTranscript(home, project="private-repository").add_turn()
    for arguments in (("init",), ("commit", "--allow-empty", "-m", "Start"), ("worktree", "add", "../linked")):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        subprocess.run(command, cwd=forgotten.cwd, env=home.environment, check=True, capture_output=True)
    ClaudeTranscript(home, project="linked").add_turn()
    assert [row["key"] for row in home.run_json("usage", "--by", "project")["rows"]] == [forgotten.cwd]
    home.run_text("forget", forgotten.id)
    assert list_files_containing(home, "private-repository") == []
