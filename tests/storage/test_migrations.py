"""Databases that the format-2 release wrote for some of the regression cases, opened by this release."""

import json
import os
import shutil
import sqlite3
from compression import zstd
from contextlib import closing

import pytest

from tests.support.home import DATA_DIRECTORY, TOKEN_KINDS
from tests.support.stored_data import list_files_containing

INDEXED_CASES = (
    *("claude-null-stop-reason", "claude-ide-title", "claude-warmup-card", "claude-us-inference-price"),
    *("claude-task-runner-tests", "pi-provider-price", "codex-patch-through-shell", "gemini-write-without-display"),
)
STORED_TOTALS = json.loads((DATA_DIRECTORY / "format-2/totals.json").read_text())


@pytest.fixture
def indexed_home(home):
    for case in INDEXED_CASES:
        home.copy_test_data(f"regressions/{case}")
    [rollout] = home.path.glob(".codex/**/*.jsonl")
    rollout.with_suffix(".jsonl.zst").write_bytes(zstd.compress(rollout.read_bytes()))
    rollout.unlink()
    for name in ("history", "inbox", "search"):
        with closing(sqlite3.connect(home.make_directory(".local/share/agent-inbox") / f"{name}.db")) as db:
            db.executescript((DATA_DIRECTORY / f"format-2/{name}.sql").read_text())
    rewrite_stored_paths(home)
    return home


def rewrite_stored_paths(home):
    """Point the stored cursors at this home's copies, as if the files had not changed since they were indexed."""

    def rewrite_path(path):
        return path.replace(b"/home/dev", os.fsencode(home.path), 1)

    with closing(sqlite3.connect(home.data_directory / "history.db")) as db, db:
        for file_id, path, root in db.execute("SELECT id, path, root FROM files").fetchall():
            file_stat = os.stat(rewrite_path(path))
            db.execute(
                "UPDATE files SET path = ?, root = ?, size = ?, modified_ns = ?, inode = ? WHERE id = ?",
                (
                    rewrite_path(path),
                    rewrite_path(root),
                    file_stat.st_size,
                    file_stat.st_mtime_ns,
                    file_stat.st_ino,
                    file_id,
                ),
            )
    with closing(sqlite3.connect(home.data_directory / "search.db")) as db, db:
        for (path,) in db.execute("SELECT path FROM cursors").fetchall():
            file_stat = os.stat(rewrite_path(path))
            db.execute(
                "UPDATE cursors SET path = ?, size = ?, modified_ns = ? WHERE path = ?",
                (rewrite_path(path), file_stat.st_size, file_stat.st_mtime_ns, path),
            )


def list_stopped_titles(home):
    return [card["title"] for card in home.list_cards() if card["stopped_unexpectedly"]]


def test_existing_transcripts_are_reindexed_with_new_readers(indexed_home):
    home = indexed_home
    assert home.get_token_counts() == {kind: STORED_TOTALS[kind] for kind in TOKEN_KINDS}
    assert list_stopped_titles(home) == ["Rebuild the assets"]
    titles = {card["title"] for card in home.list_cards()}
    assert "Round the basket total to cents" in titles
    assert "Warmup" not in titles
    costs = {row["key"]: row["cost_usd"] for row in home.run_json("usage", "--by", "model")["rows"]}
    assert (costs["claude-opus-4-8"], costs["glm-5.2"]) == (1.1, 0.36)
    assert home.run_json("show", "7adcbef0")["session"]["tested"] == "passed"


@pytest.mark.parametrize(("session_id", "name"), [("1e618cad", "paging.py"), ("6131e72f", "hours.txt")])
def test_compressed_and_rewritten_transcripts_are_reindexed(indexed_home, session_id, name):
    session = indexed_home.run_json("show", session_id)["session"]
    assert [file["path"] for file in session["files"]] == [f"/home/dev/shop/{name}"]
    assert session["turns"] == 1


def test_reader_upgrade_preserves_spend_missing_from_rewritten_transcript(indexed_home):
    [path] = indexed_home.path.glob(".gemini/**/session-*.json")
    chat = json.loads(path.read_text())
    path.write_text(json.dumps(chat | {"messages": chat["messages"][:-1]}))
    assert indexed_home.get_token_counts() == {kind: STORED_TOTALS[kind] for kind in TOKEN_KINDS}


def test_full_text_is_reindexed_if_transcript_exists(indexed_home):
    indexed_home.path.joinpath(".claude/projects/-home-dev-shop/914ef3c1-6238-5576-9b98-f6f540174255.jsonl").unlink()

    def search_snippets(text):
        return [hit["snippet"] for card in indexed_home.run_json("search", text)["sessions"] for hit in card["hits"]]

    assert search_snippets("basket") == ["Round the basket total to cents"]
    assert search_snippets("related") == []
    assert search_snippets("8040") == ["Port 8040."]


def test_migration_masks_stored_credentials_and_leaves_no_old_bytes(indexed_home):
    home, secret = indexed_home, "wombat7" * 6
    titles = {
        f"Use ghp_{secret} today": "Use [masked] today",
        "Deploy with sk-ant-wombat…": "Deploy with [masked]…",
        "Clone https://ann:wombat…": "Clone https://ann:[masked]…",
        "Decode eyJwombat…": "Decode [masked]…",
        "Explain the basket…": "Explain the basket…",
    }
    for directory in (".claude", ".codex", ".gemini", ".pi"):
        shutil.rmtree(home.path / directory)
    with closing(sqlite3.connect(home.data_directory / "history.db")) as db, db:
        rows = db.execute("SELECT id, summary FROM files WHERE provider = 'claude' AND instr(summary, 'first_prompt')")
        rows = [row for row in rows if b"Warmup" not in row[1]]
        rows += db.execute("SELECT id, summary FROM files WHERE provider = 'pi'")
        for (file_id, summary), title in zip(rows, titles, strict=False):
            summary = json.loads(summary) | dict.fromkeys(("name", "title", "first_prompt"), title)
            encoded = (json.dumps(value).encode() for value in (summary, {"command": f"/login ghp_{secret}"}))
            db.execute("UPDATE files SET summary = ?, memory = ? WHERE id = ?", (*encoded, file_id))
        db.execute("INSERT INTO notes VALUES ('title:codex:1', ?, 1)", (f"API_KEY={secret}",))
        db.execute("INSERT INTO digests VALUES (999, ?)", (f"ghp_{secret} " * 2000,))
        db.commit()
        db.execute("DELETE FROM digests WHERE file = 999")
    with closing(sqlite3.connect(home.data_directory / "search.db")) as db, db:
        text = f"The numbat key is ghp_{secret}"
        db.execute("INSERT INTO messages VALUES (1 << 58, 'claude:lost', 'prompt', NULL, NULL, ?)", (text,))
        db.execute("INSERT INTO words (rowid, text) VALUES (1 << 58, ?)", (text,))
    for name in ("history", "search"):
        corrupt_bytes = bytes(100) + (home.data_directory / f"{name}.db").read_bytes()[100:]
        (home.data_directory / f"{name}.db.damaged-20270101-000000-0000").write_bytes(corrupt_bytes)

    assert set(titles.values()) <= {card["title"] for card in home.list_cards()}
    [session] = home.run_json("search", "numbat")["sessions"]
    assert session["hits"][0]["snippet"] == "The numbat key is [masked]"
    assert (home.data_directory / "history.db.backup").exists()
    assert list_files_containing(home, "wombat") == []
    with closing(sqlite3.connect(home.data_directory / "history.db.damaged-20270101-000000-0000")) as db:
        assert db.execute("SELECT sum(output) FROM counted_responses").fetchone() == (STORED_TOTALS["output"],)


@pytest.mark.parametrize("size", [100, 4096])
def test_older_format_with_zeroed_first_page_is_recovered_without_backup(indexed_home, size):
    home = indexed_home
    for directory in (".claude", ".codex", ".gemini", ".pi"):
        shutil.rmtree(home.path / directory)
    with closing(sqlite3.connect(home.data_directory / "history.db")) as db:
        db.execute("VACUUM")
    with (home.data_directory / "history.db").open("r+b") as file:
        file.write(bytes(size))
    assert home.get_token_counts() == {kind: STORED_TOTALS[kind] for kind in TOKEN_KINDS}
    assert list_stopped_titles(home) == ["Rebuild the assets"]


def test_stored_data_migrates_completely_without_transcripts(indexed_home):
    home = indexed_home
    for directory in (".claude", ".codex", ".gemini", ".pi"):
        shutil.rmtree(home.path / directory)
    totals = home.get_totals()
    assert {name: totals[name] for name in STORED_TOTALS} == STORED_TOTALS
    assert list_stopped_titles(home) == ["Rebuild the assets"]
    with closing(sqlite3.connect(home.data_directory / "inbox.db")) as db:
        assert db.execute("SELECT count(*) FROM items").fetchone() == (1,)
