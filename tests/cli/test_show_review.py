"""Diffs and sub-agents' transcripts in `show`."""

from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until
from tests.tui.test_diff_review import has_styled_word
from tests.tui.test_sub_agent_transcripts import add_sub_agent


def test_sub_agent_is_selected_by_name_or_id(home):
    session = ClaudeTranscript(home).add_turn()
    add_sub_agent(home, session, "a1", "Survey code")
    add_sub_agent(home, session, "a2", "Survey docs")
    assert "Result of Survey docs" in home.run_text("show", session.id, "--sub-agent", "DOCS")
    details = home.run_json("show", session.id, "--sub-agent", "a1")["session"]
    assert [agent["id"] for agent in details["agents"]] == ["a1", "a2"]
    assert details["transcript"]["steps"][-1]["text"] == "Result of Survey code"
    assert "matches 2 sub-agents" in home.run_expecting_error("show", session.id, "--sub-agent", "survey")


def test_diff_is_highlighted_on_a_terminal(home, tmux):
    session = ClaudeTranscript(home).add_prompt().add_edit("cart.py", "x = a", "x = a if b else c").add_reply()
    assert "3 + x = a if b else c\n" in home.run_text("show", session.id, "--diff")
    session.add_edit("tax.py", "pass", "y = 1 if b else 2")
    pane = tmux.start_pane("sh", "-c", f"{home.command} show {session.id} --diff; cat", size=(100, 60))
    wait_until(lambda: has_styled_word(pane, "else"), describe_failure=pane.capture_screen)


def test_diff_of_a_permission_request_is_highlighted(home, tmux, fake_agents):
    session, path = ClaudeTranscript(home).add_prompt(), home.write_file("shop/cart.py", "pass\n")
    _, registry = fake_agents.start_claude_in_pane(tmux, session)
    session.add_call("Edit", {"file_path": str(path), "old_string": "pass", "new_string": "x = a if b else c"})
    registry.set_status("waiting", "permission prompt")
    board = tmux.start_board()
    wait_until(lambda: has_styled_word(board, "else"), describe_failure=board.capture_screen)
