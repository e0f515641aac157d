"""Session state as the commands report it, with fake agent processes."""

import sqlite3
import sys
from contextlib import closing

import pytest

from agent_inbox.observe.processes import PROCESS_TREE_VARIABLE
from tests.support.fake_agents import ClaudeRegistryEntry
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, PiTranscript


def test_claude_session_state_transitions(home, fake_agents):
    session = ClaudeTranscript(home)
    registry = fake_agents.start_claude(session)

    def get_state_summary():
        card = home.get_only_card()
        return card["state"], card["band"], card["ask"] and card["ask"]["text"], home.run_text("status").strip()

    assert get_state_summary() == ("idle", "recent", None, "0 waiting · 0 working")
    session.add_prompt()
    registry.set_status("busy")
    assert get_state_summary() == ("working", "working", None, "0 waiting · 1 working")
    session.add_call("Bash", {"command": "alembic upgrade head"})
    registry.set_status("waiting", "permission prompt")
    assert get_state_summary() == ("waiting", "needs_you", "alembic upgrade head", "1 waiting · 0 working")
    session.add_result().add_reply()
    registry.set_status("shell")
    assert get_state_summary() == ("idle", "review", None, "0 waiting · 0 working")
    session.add_prompt().add_api_error("Overloaded")
    registry.set_status("idle")
    assert get_state_summary() == ("waiting", "needs_you", "Overloaded", "1 waiting · 0 working")
    fake_agents.kill_process(registry.pid)
    assert get_state_summary() == ("ended", "recent", None, "0 waiting · 0 working")


def test_status_does_not_index_transcripts(home, fake_agents):
    session = ClaudeTranscript(home)
    fake_agents.start_claude(session)
    session.add_prompt("x" * 5_000_000).add_reply().add_prompt().add_api_error()
    assert home.run_text("status") == "1 waiting · 0 working\n"
    assert not (home.data_directory / "history.db").exists()


def test_explain_lists_the_evidence_and_the_rule(home, fake_agents):
    session = ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"})
    registry = fake_agents.start_claude(session, "waiting", "permission prompt")
    explanation = home.run_json("explain", session.session_id[:8])
    assert [(evidence["source"], evidence["finding"]) for evidence in explanation["evidence"]] == [
        ("Claude's registry", f"pid {registry.pid}, waiting for permission prompt"),
        ("transcript", "a turn is open, with no result yet for Bash"),
    ]
    assert all(0 <= evidence["age_seconds"] < 120 for evidence in explanation["evidence"])
    assert explanation["rule"] in home.run_text("explain", session.id)


@pytest.mark.skipif(sys.platform != "linux", reason="procStart and pidDomain are Linux-specific")
@pytest.mark.parametrize(
    ("entry", "expected_state"),
    [
        ({"procStart": "1"}, "ended"),
        ({"pidDomain": "linux:another:pid:[1]"}, "unknown"),
        ({"status": "pondering"}, "unknown"),
    ],
)
def test_unverifiable_registry_entry_does_not_mark_a_session_as_working(home, fake_agents, entry, expected_state):
    session = ClaudeTranscript(home)
    ClaudeRegistryEntry(home, fake_agents.start_process("other").pid, session).set_status(**{"status": "busy"} | entry)
    session.add_prompt()
    assert home.get_only_card()["state"] == expected_state


def test_codex_state_is_derived_from_its_open_rollout(home, fake_agents):
    thread = CodexTranscript(home).add_prompt()
    with thread.path.open("a") as rollout:
        process = fake_agents.start_process("codex", stdout=rollout)
    thread.add_event("turn_aborted").add_prompt()
    assert home.get_only_card()["state"] == "working"
    thread.add_call("exec_command", {"cmd": "make"})
    card = home.get_only_card()
    assert (card["state"], card["band"], card["activity"]) == ("unknown", "working", "shell: make")
    fake_agents.kill_process(process.pid)
    assert home.get_only_card()["stopped_unexpectedly"]


def test_codex_turn_older_than_its_process_is_idle(home, fake_agents):
    thread = CodexTranscript(home, timestamp=1.7e9).add_prompt(timestamp=1.7e9)
    with thread.path.open("a") as rollout:
        fake_agents.start_process("codex", stdout=rollout)
    assert home.get_only_card()["state"] == "idle"


def test_pi_state_is_unknown_if_two_sessions_match_one_process(home, fake_agents):
    fake_agents.start_process("pi")
    PiTranscript(home).add_prompt()
    assert home.get_only_card()["state"] == "working"
    PiTranscript(home).add_prompt()
    assert [card["state"] for card in home.list_cards()] == ["unknown", "unknown"]


def test_processes_outside_the_configured_tree_are_ignored(home, fake_agents):
    fake_agents.start_claude(ClaudeTranscript(home).add_prompt(), "busy")
    assert (
        home.get_only_card(**{PROCESS_TREE_VARIABLE: str(fake_agents.start_process("other").pid)})["state"] == "ended"
    )


def test_observed_wait_is_recorded_once(home, fake_agents):
    session = ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"})
    registry = fake_agents.start_claude(session, "waiting", "permission prompt")
    home.list_cards()
    home.list_cards()
    with closing(sqlite3.connect(home.data_directory / "inbox.db")) as db:
        [(card, kind, started_at, ended_at)] = db.execute("SELECT card, kind, started, ended FROM waits")
    assert (card, kind, started_at) == (session.id, "permission", registry.entry["statusUpdatedAt"] / 1000)
    assert ended_at > started_at


def test_temporary_second_transcript_does_not_end_its_session(home, fake_agents):
    fake_agents.start_in_terminal("pi")
    session = PiTranscript(home).add_prompt().add_reply()
    second_transcript = PiTranscript(home)
    second_transcript.path.write_text(
        second_transcript.path.read_text().replace(second_transcript.session_id, session.session_id)
    )
    for _ in range(2):
        card = home.get_only_card()
        assert (card["state"], card["band"], card["model"]) == ("idle", "review", "claude-sonnet-5")
        second_transcript.path.unlink(missing_ok=True)
