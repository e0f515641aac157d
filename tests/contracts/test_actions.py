"""The effects of the board's actions that no other test observes."""

from tests.support.inbox import execute_sql, list_items
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until


def press_and_wait(board, key, *texts):
    board.press_keys(key)
    board.wait_for_text(*texts)


def test_navigation_and_page_actions(home, tmux):
    home.write_feed(".", *({"id": f"run-{index}", "title": f"Run {index:02}"} for index in range(30)))
    ClaudeTranscript(home).add_turn()
    board = tmux.start_board(size=(120, 24))
    board.wait_for_text("Needs you 30")
    first_card = wait_until(board.get_selected_lines)
    for key in "J", "Tab":
        previous_card = board.get_selected_lines()
        board.press_keys(key)
        wait_until(
            lambda card=previous_card: board.get_selected_lines() not in ("", card),
            describe_failure=board.capture_screen,
        )
    board.press_keys("g", "Space")
    board.wait_until_absent(first_card.split("\n")[0][4:10])
    press_and_wait(board, "R", "Refreshing")
    press_and_wait(board, "t", 'theme = "light"')
    press_and_wait(board, "s", "~/.codex")
    press_and_wait(board, "e", "By session", "sorted by cost")
    press_and_wait(board, "b", "By project")
    press_and_wait(board, "=", "sorted by tokens")
    press_and_wait(board, "]", "7 days ·")
    press_and_wait(board, "[", "Today ·")


def test_session_actions(home, tmux):
    session = ClaudeTranscript(home).add_turn()
    home.run_text("send", session.id, "Add tests")
    execute_sql(home, "UPDATE answers SET status = 'failed'")
    board = tmux.start_board()
    board.wait_for_cursor("Fix the cart")
    press_and_wait(board, "C", "Copied")
    assert f"claude --resume {session.session_id}" in tmux("show-buffer")
    board.press_keys("c")
    wait_until(lambda: tmux("show-buffer") == session.session_id)
    press_and_wait(board, "A", "Send it again")
    board.press_keys_when_stable("2")
    board.wait_for_text("· queued")
    press_and_wait(board, "u", "Reply discarded", "Your draft")
    press_and_wait(board, "F", "Turn full-text search on?")
    board.press_keys_when_stable("2")
    wait_until((home.data_directory / "search.db").exists)


def test_stop_action(home, tmux, fake_agents):
    fake_agents.start_claude_in_pane(tmux, ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"}))[
        1
    ].set_status("busy")
    board = tmux.start_board()
    board.wait_for_cursor("Fix the cart")
    press_and_wait(board, "S", "Stop this turn?")
    board.press_keys_when_stable("2")
    wait_until(
        lambda: execute_sql(home, "SELECT 1 FROM answers WHERE json_extract(CAST(answer AS TEXT), '$.stops') NOTNULL")
    )


def test_item_and_feed_actions(home, tmux):
    home.run_text("notify", "Backup done", "--link", "https://example.com/log")
    home.write_feed("shop", {})
    home.run_git("shop", "init")
    home.run_git("shop", "add", "-f", ".")
    board = tmux.start_board(cwd="shop")
    board.wait_for_cursor("Backup done")
    press_and_wait(board, "l", "Open this link?")
    press_and_wait(board, "2", "Copied")
    assert tmux("show-buffer") == "https://example.com/log"
    press_and_wait(board, "i", "Inbox items")
    board.press_keys("1")
    board.wait_until_absent("Inbox items")
    press_and_wait(board, "d", "Dismissed")
    assert list_items(home)[0]["status"] == "dismissed"
    press_and_wait(board, "T", "Trust a feed?")
    board.press_keys_when_stable("2")
    board.wait_for_text("Deploy")
