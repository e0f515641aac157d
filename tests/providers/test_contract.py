"""What every provider must support, checked through the commands. A new provider adds its writer to `WRITERS`."""

import shlex
import sqlite3
from contextlib import closing

import msgspec
import pytest

from agent_inbox.discovery.entries import Prompt, Reply
from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.indexer import Indexer
from agent_inbox.discovery.tails import read_transcript_tails
from agent_inbox.providers import PROVIDERS
from tests.providers.sqlite_agent import SqliteProvider
from tests.providers.sqlite_agent.writer import SqliteSession
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript

WRITERS = {
    "claude": ClaudeTranscript,
    "codex": CodexTranscript,
    "gemini": GeminiTranscript,
    "pi": PiTranscript,
    "lite": SqliteSession,
}
PROMPT, REPLY = "Rename the zeppelin module", "The marmalade tests pass."


@pytest.fixture(params=[*PROVIDERS, SqliteProvider()], ids=lambda provider: provider.name)
def provider(request):
    return request.param


@pytest.fixture
def session(provider, home):
    return write_turn(WRITERS[provider.name](home))


def write_turn(session, prompt=PROMPT, reply=REPLY):
    """Write a finished turn of 1,000 input and 100 output tokens."""
    session.add_prompt(prompt)
    return session.add_usage().finish_turn(reply) if isinstance(session, CodexTranscript) else session.add_reply(reply)


def delete_session(session):
    session.delete() if isinstance(session, SqliteSession) else session.path.unlink()


def get_token_totals(home):
    tokens = home.get_token_counts()
    return tokens["input"], tokens["output"]


def show_session(home, session):
    return home.run_json("show", session.id)["session"]


def list_steps(home, session):
    return [(step["kind"], step["text"]) for step in show_session(home, session)["transcript"]["steps"]]


def search_card_ids(home, *arguments):
    return [card["id"] for card in home.run_json("search", *arguments)["sessions"]]


def build_default_root(home, store):
    return store.build_root(store.default_root.replace("~", str(home.path)))


def test_list_has_the_session(home, provider, session):
    card = home.get_only_card()
    assert (card["id"], card["provider"], card["title"]) == (session.id, provider.name, PROMPT)
    assert card["workspace"] == str(home.path / "shop")


def test_show_and_usage_follow_a_growing_transcript(home, session):
    first_turn = [("prompt", PROMPT), ("reply", REPLY)]
    assert list_steps(home, session) == first_turn
    assert get_token_totals(home) == (1000, 100)
    write_turn(session, "Continue", "Finished.")
    assert get_token_totals(home) == (2000, 200)
    assert list_steps(home, session) == [*first_turn, ("prompt", "Continue"), ("reply", "Finished.")]


def test_deletion_keeps_spend(home, session):
    assert get_token_totals(home) == (1000, 100)
    delete_session(session)
    assert get_token_totals(home) == (1000, 100)
    assert "its transcript no longer exists" in home.run_expecting_error("resume", session.id)


def test_sources_counts_transcripts(home, provider, session):
    report = home.run_json("sources")
    [source] = [source for source in report["sources"] if source["found"]]
    assert source["provider"] == provider.name
    assert source["files"] == (2 if provider.name == "gemini" else 1)  # Gemini CLI also has a project marker.
    assert report["problems"] == []


def test_full_text_search_follows_a_growing_transcript(home, session):
    assert search_card_ids(home, "marmalade") == []
    assert search_card_ids(home, "marmalade", "--enable") == [session.id]
    write_turn(session, "Continue", "The quokka is fixed.")
    assert search_card_ids(home, "quokka") == [session.id]
    [card] = home.run_json("search", "marmalade")["sessions"]
    assert [hit["snippet"] for hit in card["hits"]] == [REPLY]


def test_resume_prints_the_command(home, provider, session):
    arguments = shlex.split(home.run_json("resume", session.id)["command"])
    assert arguments == ["cd", str(home.path / "shop"), "&&", *provider.store.resume_command, session.session_id]


def test_forget_erases_text_and_keeps_spend(home, session):
    assert search_card_ids(home, "marmalade", "--enable") == [session.id]
    home.run_text("forget", session.id, "--yes")
    write_turn(session)
    assert get_token_totals(home) == (2000, 200)
    assert search_card_ids(home, "marmalade") == []
    stored_bytes = b"".join(path.read_bytes() for path in home.data_directory.rglob("*") if path.is_file())
    assert [text for text in (b"zeppelin", b"marmalade", b"/shop") if text in stored_bytes] == []


def test_store_reads_what_follows_the_end_position(home, provider, session):
    store, root = provider.store, build_default_root(home, provider.store)
    [key] = [key for key, ref in store.list_transcripts([root]).refs.items() if ref.reader_type.has_sessions]
    end_position = store.get_end_position(key)
    write_turn(session, "Continue", "Finished.")
    entries, next_position = store.read_entries(key, end_position)
    assert [(type(entry), entry.text) for entry in entries] == [(Prompt, "Continue"), (Reply, "Finished.")]
    assert store.read_entries(key, next_position) == ([], next_position)
    [transcript], _ = read_transcript_tails([root], {key}, None)
    assert transcript.summary.session_id == session.session_id


def test_readers_declare_private_state_fields(provider):
    for reader_type in provider.store.reader_types:
        if field_names := {field.name for field in msgspec.structs.fields(reader_type.state_type)}:
            assert field_names.issuperset(reader_type.private_state_fields)


@pytest.mark.parametrize("signature", ["ClaudeReader/1", ""])
def test_forget_erases_state_text_of_an_unknown_reader(home, signature):
    session = write_turn(ClaudeTranscript(home))
    home.get_only_card()
    delete_session(session)
    with closing(sqlite3.connect(home.data_directory / "history.db")) as db:
        with db:
            state = b'{"retired":"zeppelin","paths":["/shop"],"has_request_ids":true}'
            db.execute("UPDATE files SET reader = ?, memory = ?", (signature, state))
        home.run_text("forget", session.id, "--yes")
        assert db.execute("SELECT memory FROM files").fetchall() == [(b'{"has_request_ids":true}',)]


def test_child_processes_index_a_database(home):
    session = write_turn(SqliteSession(home)).copy_session(1199)
    assert get_token_totals(home) == (1_200_000, 120_000)
    assert show_session(home, session)["agent_version"] == "child"


def test_wal_event_indexes_only_the_changed_session(home):
    changed_session, _ = write_turn(SqliteSession(home)), write_turn(SqliteSession(home))
    with closing(open_history(home.data_directory)) as db:
        indexer = Indexer(db, [build_default_root(home, SqliteProvider().store)])
        list(indexer.index_all())
        [(revision,)] = db.execute("SELECT max(revision) FROM files")
        write_turn(changed_session)
        list(indexer.index_paths({f"{changed_session.path}-wal"}))
        changed_keys = db.execute("SELECT path FROM files WHERE revision > ?", (revision,)).fetchall()
    assert changed_keys == [(changed_session.key.encode(),)]


def test_show_follows_a_row_that_is_updated_in_place(home):
    session = write_turn(SqliteSession(home)).add_prompt().start_command("pytest")
    assert show_session(home, session)["tested"] is None
    session.end_commands(0, "3 passed in 0.01s")
    assert [run["command"] for run in show_session(home, session)["test_runs"]] == ["pytest"]
    assert show_session(home, session)["tested"] == "passed"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("session", "cannot be listed: the lite store failed with OperationalError"),
        ("message", "its reader failed with OperationalError"),
    ],
)
def test_failing_store_is_reported_and_affects_no_other(home, table, message):
    session = write_turn(SqliteSession(home))
    assert search_card_ids(home, "marmalade", "--enable") == [session.id]
    write_turn(session)
    with closing(sqlite3.connect(session.path)) as db:
        db.execute(f"ALTER TABLE {table} RENAME TO renamed")
    other_session = write_turn(ClaudeTranscript(home))
    assert list(home.get_diagnostics().values()) == [message]
    assert set(search_card_ids(home, "marmalade")) == {session.id, other_session.id}
    assert show_session(home, session)["resume_command"]
    assert "OperationalError" in (home.data_directory / "agent-inbox.log").read_text()


def test_open_turn_without_an_observer_is_unknown(home):
    write_turn(SqliteSession(home)).add_prompt()
    assert home.get_only_card()["state"] == "unknown"


def test_sources_and_connect_skip_a_provider_without_an_integration(home):
    write_turn(SqliteSession(home))
    home.make_directory(".pi/agent")
    assert "lite" in home.run_text("sources")
    assert "lite" not in home.run_text("connect", "--yes").replace(str(home.path), "")
    assert [path.name for path in (home.path / ".lite").iterdir() if not path.name.startswith("sessions.db")] == []
