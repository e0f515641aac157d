"""Which symbolic links in an agent's directory are followed."""

import json

import pytest

from tests.support.transcripts import TRANSCRIPT_CLASSES, ClaudeTranscript, write_single_turn


def replace_with_link(home, path):
    """Move `path` out of the agent's directory and create a symbolic link at its old location."""
    path.symlink_to(path.rename(home.make_directory("elsewhere") / path.name))
    return path


@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_linked_transcript_is_skipped_and_reported(home, agent):
    link = replace_with_link(home, write_single_turn(agent, home).path)
    assert home.list_cards() == []
    assert "a link to a single file" in home.get_diagnostics()[str(link)]


@pytest.mark.parametrize("depth", [1, 2, 3], ids=["root", "top directory", "project"])
@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_linked_root_or_project_directory_is_followed(home, agent, depth):
    session = write_single_turn(agent, home)
    parts = session.path.relative_to(home.path).parts
    replace_with_link(home, home.path.joinpath(*parts[: depth + (parts[0] == ".pi")]))
    assert (home.get_only_card()["id"], home.get_diagnostics()) == (session.id, {})


def test_linked_directory_inside_project_is_skipped_and_reported(home):
    session, other_session = ClaudeTranscript(home).add_turn(), ClaudeTranscript(home, root="other").add_turn()
    link = session.path.with_suffix("")
    link.symlink_to(other_session.path.parent)
    assert home.get_only_card()["id"] == session.id
    assert "a link to a directory" in home.get_diagnostics()[str(link)]


def test_link_to_discovered_transcript_produces_no_diagnostic(home):
    session = ClaudeTranscript(home).add_turn()
    session.path.with_name("copy.jsonl").symlink_to(session.path)
    assert (home.get_totals()["output"], home.get_diagnostics()) == (100, {})


def test_linked_transcript_of_live_session_is_not_read(home, fake_agents):
    session = ClaudeTranscript(home).add_prompt("A wombat prompt").add_call("Bash", {"command": "make wombat"})
    replace_with_link(home, session.path)
    fake_agents.start_claude(session, "waiting", "permission prompt")
    assert "wombat" not in home.run_text("show", session.id, "--json")


def test_linked_metadata_files_are_skipped_and_reported(home):
    session = ClaudeTranscript(home).add_turn()
    prompt = {"display": "A wombat prompt", "sessionId": "deleted", "timestamp": 1_800_000_000_000}
    pi_session = write_single_turn(TRANSCRIPT_CLASSES[-1], home)
    sessions_directory = pi_session.path.parent.parent.rename(home.path / "pi-sessions")
    files = {
        ".claude/history.jsonl": json.dumps(prompt) + "\n",
        session.path.with_suffix("") / "subagents/agent-a1.meta.json": "{}",
        ".codex/session_index.jsonl": "",
        ".gemini/projects.json": "{}",
        ".pi/agent/settings.json": json.dumps({"sessionDir": str(sessions_directory)}),
    }
    links = [replace_with_link(home, home.write_file(name, content)) for name, content in files.items()]
    home.run_text("search", "--enable")
    assert home.run_json("search", "wombat")["sessions"] == []
    assert home.get_only_card()["id"] == session.id
    assert set(home.get_diagnostics()) == set(map(str, links))
