"""`search`, `resume` and `forget`."""

import json
import time

import pytest

from tests.support.transcripts import (
    TRANSCRIPT_CLASSES,
    UNSAFE_TEXT,
    ClaudeTranscript,
    CodexTranscript,
    Transcript,
    write_single_turn,
)
from tests.support.waiting import wait_until


def search_cards(home, *terms):
    return {card["id"]: card for card in json.loads(home.run_text("search", "--json", "--", *terms))["sessions"]}


def read_stored_bytes(home):
    return b"".join(path.read_bytes() for path in home.data_directory.rglob("*") if path.is_file())


def append_prompt_history(home, session_id, text):
    with (home.make_directory(".claude") / "history.jsonl").open("a") as file:
        print(
            json.dumps({"display": text, "sessionId": session_id, "timestamp": time.time() * 1000, "project": "/old"}),
            file=file,
        )


def set_thread_name(home, session, name):
    if isinstance(session, CodexTranscript):
        Transcript(home.path / ".codex/session_index.jsonl").append({"id": session.session_id, "thread_name": name})


def test_search_matches_card_fields_and_changed_files_across_all_history(home):
    old_session = (
        ClaudeTranscript(home, "billing")
        .add_prompt("Migrate", "2026-01-01T10:00:00Z", gitBranch="tables")
        .add_edit("db/Schéma.sql")
        .add_reply("A secret word")
    )
    write_single_turn(CodexTranscript, home)
    home.write_feed(".", {"tags": ["nightly"]})
    for terms in (["migrate"], ["BILLING"], ["tables"], ["SCHÉMA"], ["billing", "schéma.sql"]):
        assert list(search_cards(home, *terms)) == [old_session.id]
    assert [card["title"] for card in search_cards(home, "nightly").values()] == ["Deploy"]
    assert (search_cards(home, "secret"), search_cards(home, "cart", "schéma")) == ({}, {})
    assert b"secret" not in read_stored_bytes(home)


@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_full_text_is_searchable_when_enabled_and_erased_when_disabled(home, agent):
    session = write_single_turn(agent, home, "Look", "The Zürich ledger: 数据库迁移 is done, カートを修正")
    home.run_text("search", "--enable")
    for query in ("zurich", "LEDG", "迁移", "库", "カート", "ledger done"):
        assert [hit["kind"] for hit in search_cards(home, query)[session.id]["hits"]] == ["reply"]
    assert search_cards(home, "移迁") == {}
    session.add_prompt("A later wombat")
    assert [hit["kind"] for hit in search_cards(home, "wombat")[session.id]["hits"]] == ["prompt"]
    home.run_text("search", "--disable")
    assert (search_cards(home, "ledger"), b"ledger" in read_stored_bytes(home)) == ({}, False)


def test_any_text_is_valid_query(home):
    session = ClaudeTranscript(home).add_turn("Look", 'Use "AND" or NEAR(a b), not c++ -x')
    home.run_text("search", "--enable")
    for query in ('"AND', "NEAR(a", "c++", "-x", "not OR"):
        assert list(search_cards(home, query)) == [session.id]
    for query in (
        '"',
        "*",
        "col:x",
        "(((",
        "^",
        "'; DROP TABLE messages",
        UNSAFE_TEXT.replace("\ud83d", "\udcff"),
        "zq qz " * 5000,
    ):
        assert search_cards(home, query) == {}


def test_prompts_are_searchable_after_transcript_deletion(home):
    session = ClaudeTranscript(home).add_turn("Find the wombat")
    append_prompt_history(home, session.session_id, "Find the wombat")
    append_prompt_history(home, "long-gone", "An older wombat")
    home.run_text("search", "--enable")
    cards = search_cards(home, "wombat")
    assert [len(card["hits"]) for card in cards.values()] == [1, 1]
    assert cards["claude:long-gone"]["labels"] == ["transcript gone"]
    home.run_text("forget", "long-gone")
    append_prompt_history(home, "long-gone", "An older wombat again")
    assert list(search_cards(home, "wombat")) == [session.id]


def test_enter_opens_transcript_at_search_hit(home, tmux):
    session = ClaudeTranscript(home).add_turn("Start").add_turn("Before", "Here is the wombat")
    for index in range(400):
        session.add_turn(f"Prompt {index}")
    ClaudeTranscript(home).add_prompt("Other").add_edit("rare.py").add_reply()
    board = tmux.start_board(size=(45, 30))
    board.press_keys("F")
    board.wait_for_text("Turn full-text search on?")
    board.press_keys("2")
    board.wait_for_text("Indexing prompts and replies")
    board.type_text("/rare")
    board.wait_for_cursor("rare.py")
    board.press_keys("C-u")
    board.type_text("wombat")
    board.wait_for_cursor("Here is the wombat")
    board.press_keys("Enter", "Enter")
    board.wait_for_text("Prompt 0")
    board.wait_for_cursor("Here is the wombat")


@pytest.mark.parametrize(
    ("agent", "command"),
    [*zip(TRANSCRIPT_CLASSES, ("claude --resume", "codex resume", "gemini --resume", "pi --session"), strict=True)],
)
def test_resume_prints_command_and_directory_until_transcript_is_deleted(home, agent, command):
    session = write_single_turn(agent, home, project="my shop")
    assert (
        home.run_text("resume", session.session_id[-6:])
        == f"cd '{home.path}/my shop' && {command} {session.session_id}\n"
    )
    expected_tokens = home.get_only_card()["tokens"]
    session.path.unlink()
    assert "transcript no longer exists" in home.run_expecting_error("resume", session.id)
    assert "The transcript was deleted" in home.run_text("show", session.id)
    assert home.get_only_card()["tokens"] == expected_tokens


def test_resume_key_starts_session_in_new_window(home, tmux):
    session = ClaudeTranscript(home, "a #(shop);").add_turn()
    home.write_file("bin/claude", '#!/bin/sh\necho "$PWD $*" > "$HOME/resumed"\n').chmod(0o755)
    board = tmux.start_board(PATH=f"{home.path}/bin:{home.environment['PATH']}")
    board.wait_for_text("Fix the cart")
    board.press_keys("O")
    output_path = home.path / "resumed"
    wait_until(
        lambda: output_path.exists() and output_path.read_text() == f"{session.cwd} --resume {session.session_id}\n"
    )


@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_forget_permanently_erases_text_and_paths_and_preserves_spend(home, agent):
    retained_session = write_single_turn(agent, home)
    session = write_single_turn(agent, home, "A wombat prompt", "A wombat reply", project="wombat")
    if agent is ClaudeTranscript:
        session.add_prompt().add_edit("wombat.py").add_reply()
    set_thread_name(home, session, "Wombat title")
    home.run_text("search", "--enable")
    home.run_text("send", session.id, "A wombat follow-up")
    home.run_text("show", session.id)
    totals = home.get_totals()
    home.run_text("forget", session.id)
    assert (home.get_totals(), [card["id"] for card in home.list_cards()]) == (totals, [retained_session.id])
    session.add_prompt("More wombat")
    session.add_usage().finish_turn() if agent is CodexTranscript else session.add_reply()
    set_thread_name(home, session, "Wombat again")
    assert (search_cards(home, "wombat"), home.get_totals()["output"]) == ({}, totals["output"] + 100)
    assert "(forgotten)" in [row["key"] for row in home.run_json("usage", "--by", "session")["rows"]]
    assert b"wombat" not in read_stored_bytes(home).lower()
    assert session.path.name.encode() not in read_stored_bytes(home)
    later_session = write_single_turn(agent, home, project="wombat")
    wait_until(lambda: home.run_json("show", later_session.id)["session"]["workspace"] == str(home.path / "wombat"))


def test_credentials_are_masked_in_search_index(home):
    secret = "wombat7" * 6
    session = ClaudeTranscript(home).add_turn(
        f"Use the numbat key ghp_{secret}", f"Set API_KEY={secret} for the numbat"
    )
    session.add_turn("x " * 99_990 + f"ghp_{secret}")
    append_prompt_history(home, "deleted-session", f"numbat sk-ant-{secret}")
    home.run_text("search", "--enable")
    assert home.run_text("search", "numbat").count("[masked]") >= 3
    assert b"wombat" not in read_stored_bytes(home)


def test_forget_rejects_live_session(home, fake_agents):
    fake_agents.start_claude(session := ClaudeTranscript(home).add_turn())
    assert "still running" in home.run_expecting_error("forget", session.id)
