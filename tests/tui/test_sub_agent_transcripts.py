"""Opening a sub-agent's transcript from the Transcript tab."""

import json

import pytest

from tests.support.hosts import RemoteHost
from tests.support.transcripts import ClaudeTranscript


def add_sub_agent(home, session, agent_id, name, **metadata):
    """Write a sub-agent of the Claude Code `session`, and return its transcript."""
    agent = ClaudeTranscript(home, session_id=session.session_id)
    agent.path = session.path.with_suffix("") / "subagents" / f"agent-{agent_id}.jsonl"
    agent.path.parent.mkdir(parents=True, exist_ok=True)
    agent.path.with_suffix(".meta.json").write_text(json.dumps({"description": name, **metadata}))
    return agent.add_prompt(f"Task of {name}", isSidechain=True).add_reply(f"Result of {name}", isSidechain=True)


def open_transcript_tab(tmux, card_text):
    board = tmux.start_board(size=(160, 70))
    board.type_text(f"/{card_text}\r")
    board.wait_for_cursor(card_text)
    board.press_keys("Enter", "[", "[")
    return board


def open_row(board, text):
    """Move the cursor to the last row that contains `text`, and activate it."""
    board.wait_for_text(text)
    lines = board.wait_for_stable_screen().split("\n")
    row_index = max(index for index, line in enumerate(lines) if text in line)
    # The board's own cursor is at the start of a line.
    cursor_index = next(index for index, line in enumerate(lines) if "▌" in line[5:])
    board.press_keys(*"j" * (row_index - cursor_index), *"k" * (cursor_index - row_index), "Enter")


def test_running_sub_agent_opens_from_its_call_and_is_followed(home, tmux):
    session = ClaudeTranscript(home).add_prompt().add_call("Agent", {"description": "Survey"}, "toolu_7")
    agent = add_sub_agent(home, session, "a1", "Survey", toolUseId="toolu_7")
    board = open_transcript_tab(tmux, "Fix the cart")
    open_row(board, "Sub-agent Survey")
    board.wait_for_text("Sub-agent: Survey", "Prompt ·", "Task of Survey", "Result of Survey")
    assert not board.has_text("You ·")
    agent.add_reply("A later finding", isSidechain=True)
    board.wait_for_text("A later finding")
    open_row(board, "Back to the main transcript")
    board.wait_for_text("The conversation begins here")
    # The cursor is back on the row that opened it.
    board.press_keys("Enter")
    board.wait_for_text("A later finding")


def test_nested_sub_agent_on_a_remote_host_opens_and_leads_back(home, tmux):
    remote_home = RemoteHost(home)
    home.write_settings('[[hosts]]\nname = "far"\n')
    session = ClaudeTranscript(remote_home).add_turn()
    add_sub_agent(remote_home, session, "a1", "Outer")
    add_sub_agent(remote_home, session, "a2", "Inner", parentAgentId="a1")
    board = open_transcript_tab(tmux, "Fix the cart")
    board.wait_for_text("2 sub-agents", "└ Inner")
    open_row(board, "Outer")
    board.wait_for_text("Result of Outer", "1 sub-agent")
    open_row(board, "Inner")
    board.wait_for_text("Result of Inner")
    open_row(board, "Back to Outer")
    board.wait_for_text("Result of Outer", "Back to the main transcript")
    board.press_keys("Escape")
    board.wait_for_text("The conversation begins here")


def test_deleted_transcript_of_a_sub_agent_is_reported_with_a_way_back(home, tmux):
    session = ClaudeTranscript(home).add_turn()
    agent = add_sub_agent(home, session, "a1", "Survey")
    home.list_cards()
    agent.path.unlink()
    home.list_cards()
    board = open_transcript_tab(tmux, "Fix the cart")
    open_row(board, "Task of Survey")
    board.wait_for_text("The transcript of sub-agent a1 no longer exists")
    open_row(board, "Back to the main transcript")
    board.wait_for_text("The conversation begins here")


def test_long_list_of_sub_agents_starts_folded(home, tmux):
    session = ClaudeTranscript(home).add_turn()
    for number in range(6):
        add_sub_agent(home, session, f"a{number}", f"Shard {number}")
    board = open_transcript_tab(tmux, "Fix the cart")
    board.wait_for_text("▸ 6 sub-agents")
    assert not board.has_text("Shard 5")
    board.press_keys("Enter")
    open_row(board, "Shard 5")
    board.wait_for_text("Result of Shard 5")


@pytest.mark.parametrize(
    ("recording", "link_text", "expected_text"),
    [
        ("claude/sub-agent", "Sub-agent Survey the project", "Survey the project. [read] [fail]"),
        ("codex/subagents", "Sub-agent Feynman: check_12", "echo '1 test failed'"),
        ("gemini/tools", "Sub-agent READ the app.", "complete_task"),
    ],
)
def test_recorded_sub_agent_opens_from_its_call(home, tmux, recording, link_text, expected_text):
    home.copy_test_data(f"recordings/{recording}")
    [title] = [card["title"] for card in home.list_cards() if home.run_json("show", card["id"])["session"]["agents"]]
    board = open_transcript_tab(tmux, title[:15].strip())
    open_row(board, f"└ {link_text}")
    board.wait_for_text("Back to the main transcript")
    board.wait_for_text(expected_text)
    assert not board.has_text("The conversation begins here")
