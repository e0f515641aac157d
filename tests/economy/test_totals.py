"""Each billed response is counted once."""

import json
import random
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.indexer import Indexer
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.store import Root
from agent_inbox.providers import get_stores
from tests.support.home import DATA_DIRECTORY, TOKEN_KINDS
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript

CASES = sorted(str(path.parent.relative_to(DATA_DIRECTORY)) for path in DATA_DIRECTORY.rglob("expected.json"))


def assert_expected_totals(home):
    expected = json.loads((home.path / "expected.json").read_text())
    usage, cards = home.run_json("usage", TZ=expected["timezone"]), home.list_cards(TZ=expected["timezone"])
    tokens = {card["id"]: card["tokens"] or dict.fromkeys(TOKEN_KINDS, 0) for card in cards}
    actual = {
        "totals": {kind: usage["totals"][kind] for kind in TOKEN_KINDS},
        "by_day": {row["key"]: sum(row[kind] for kind in TOKEN_KINDS) for row in usage["rows"]},
        "sessions": len(cards),
        "by_session": {key: sum(counts.values()) for key, counts in tokens.items()},
        "cost_usd": pytest.approx(usage["totals"]["cost_usd"] or 0, abs=1e-5),
    }
    assert {name: actual[name] for name in expected if name in actual} == {
        name: expected[name] for name in actual if name in expected
    }
    assert {kind: sum(counts[kind] for counts in tokens.values()) for kind in TOKEN_KINDS} == expected["totals"]


def test_every_case_is_collected():
    assert len(CASES) == 39


@pytest.mark.parametrize("case", CASES)
def test_totals_are_exact(home, case):
    assert_expected_totals(home.copy_test_data(case))


@pytest.mark.parametrize("megabytes", [5, 70], ids=["in process", "in children"])
def test_generated_store_totals_are_exact(home, megabytes):
    generator_script = DATA_DIRECTORY.parent / "lab/make_store.py"
    subprocess.run(
        [sys.executable, generator_script, home.path, "--mb", str(megabytes), "--sessions", "40"], check=True
    )
    assert_expected_totals(home)


def build_history(data_directory, writes):
    """Index after each batch in `writes`, and return the responses, turns and sessions in history."""
    home_directory = data_directory.parent / "store"
    roots = [
        Root(store, store.default_root.replace("~", str(home_directory)), "default") for store in get_stores().values()
    ]
    with closing(open_history(data_directory)) as db:
        indexer, repository = Indexer(db, roots), SessionRepository(db, get_stores())
        for batch in writes:
            for name, content in batch:
                (home_directory / name).parent.mkdir(parents=True, exist_ok=True)
                with (home_directory / name).open("ab") as file:
                    file.write(content)
            list(indexer.index_all())
            SessionCache(db, get_stores()).refresh()
            repository.take_changes()
            # Populate the cache, which a later write must invalidate.
            repository.load_sessions(row.id for row in repository.list_rows())
        responses = db.execute(
            """SELECT file, key, at, model, speed, input, cache_read, cache_write, cache_write_1h, output
            FROM counted_responses"""
        ).fetchall()
        turns = db.execute("SELECT file, key, at, ended, outcome, calls, edits FROM turns WHERE counted").fetchall()
        sessions = repository.load_sessions(row.id for row in repository.list_rows())
        shutil.rmtree(home_directory)
        return (
            sorted((repository.get_card_id(file), *columns) for file, *columns in responses),
            sorted((repository.get_card_id(file), *columns) for file, *columns in turns),
            {
                session.id: (session.title, session.workspace, session.repository, session.updated_at, session.turn)
                for session in sessions
            },
        )


@pytest.mark.parametrize("case", CASES)
def test_history_is_independent_of_write_order_and_chunking(tmp_path, case):
    case_directory = DATA_DIRECTORY / case
    files = {
        path.relative_to(case_directory): path.read_bytes()
        for path in sorted(case_directory.glob(".*/**/*"))
        if path.is_file()
    }
    expected = build_history(tmp_path / "whole", [files.items()])
    assert expected[0]
    for seed in range(3):
        rng, chunks = random.Random(seed), {}
        for name, content in files.items():
            offsets = sorted(rng.choices(range(len(content) + 1), k=rng.randint(0, 8)))
            chunks[name] = [
                content[start:end] for start, end in zip([0, *offsets], [*offsets, len(content)], strict=True)
            ]
        order = [name for name, file_chunks in chunks.items() for _ in file_chunks]
        rng.shuffle(order)
        assert build_history(tmp_path / str(seed), [[(name, chunks[name].pop(0))] for name in order]) == expected


def test_responses_with_reused_message_id_count_once_each(home):
    def add_reply(session, input_tokens, output_tokens):
        session.add_reply(
            id="msg_relay", requestId="", usage={"input_tokens": input_tokens, "output_tokens": output_tokens}
        )

    first_session, second_session = ClaudeTranscript(home).add_prompt(), ClaudeTranscript(home).add_prompt()
    add_reply(first_session, 10, 1)
    add_reply(first_session, 10, 5)
    add_reply(first_session, 20, 7)
    add_reply(second_session, 10, 5)
    copied_session = ClaudeTranscript(home)
    copied_session.path.write_text(
        first_session.path.read_text().replace(first_session.session_id, copied_session.session_id)
    )
    totals = home.get_totals()
    assert (totals["input"], totals["output"]) == (40, 17)


def test_stale_and_interleaved_codex_counters_are_deduplicated(home):
    thread = CodexTranscript(home).add_prompt()
    thread.add_token_count((100, 10), (100, 10)).add_token_count((5000, 500), (40, 4)).add_token_count(
        (100, 10), (100, 10)
    )
    thread.add_token_count((300, 30), (200, 20)).add_token_count((5000, 500), (40, 4)).add_token_count(
        (5060, 506), (60, 6)
    ).finish_turn()
    totals = home.get_totals()
    assert (totals["input"], totals["output"]) == (400, 40)


def test_copies_of_gemini_session_are_deduplicated(home):
    chat = GeminiTranscript(home).add_prompt().add_reply()
    header, *messages = map(json.loads, chat.path.read_text().splitlines())
    home.write_file(f".gemini/tmp/{'a' * 64}/chats/session-old.json", json.dumps(header | {"messages": messages}))
    resumed_path = chat.path.with_name("session-resumed.jsonl")
    shutil.copy(chat.path, resumed_path)
    chat.path = resumed_path
    chat.add_prompt().add_reply()
    unreadable_path = GeminiTranscript(home).add_prompt().add_reply().path
    unreadable_path.rename(unreadable_path.with_name("session.unreadable-1.jsonl"))
    assert home.get_only_card()["tokens"] == {"input": 2000, "cache_read": 0, "cache_write": 0, "output": 200}


def test_pi_auxiliary_usage_is_attributed_to_current_model(home):
    session = PiTranscript(home).add_prompt().add_reply()
    for kind in ("compaction", "branch_summary", "usage"):
        session.add_record(kind, usage={"input": 10, "output": 1})
    session.add_record("message", message={"role": "toolResult", "usage": {"input": 10, "output": 1}})
    [row] = home.run_json("usage", "--by", "model")["rows"]
    assert (row["key"], row["input"], row["output"]) == ("claude-sonnet-5", 1040, 104)


def test_twenty_megabyte_line_is_indexed(home):
    ClaudeTranscript(home).add_turn().add_prompt("x" * 20_000_000).add_reply()
    assert home.get_totals()["output"] == 200
