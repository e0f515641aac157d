"""Highlighting and comment markers, on a board in tmux."""

import re

from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until


def open_files_tab(tmux, **variables):
    board = tmux.start_board(**variables)
    board.wait_for_cursor("Fix the cart")
    board.press_keys("Enter", "]")
    board.wait_for_text("own edits")
    return board


def list_marked_rows(board):
    """Return the text after each comment marker, up to the panel's frame."""
    return [" ".join(row.split()) for row in re.findall(r"◆([^│\n]*)", board.capture_screen())]


def add_comment(board, text):
    board.press_keys("+")
    board.type_text(f"{text}\r")
    board.wait_for_text(f"└ {text}")


def has_styled_word(pane, word):
    """Return whether `word` has a style that differs from the text on both sides of it."""
    return bool(re.search(rf"m{word}\x1b", pane.capture_screen("-e")))


def test_files_tab_highlights_syntax_and_changed_words(home, tmux):
    session = ClaudeTranscript(home).add_prompt()
    session.add_edit("cart.py", "x = price if taxed else zero", "x = net_price if taxed else zero").add_reply()
    board = open_files_tab(tmux, COLORTERM="truecolor")
    wait_until(lambda: has_styled_word(board, "else") and has_styled_word(board, "net_price"))


def test_changed_word_is_in_reverse_video_without_colour(home, tmux):
    ClaudeTranscript(home).add_prompt().add_edit("cart.py", "total = price * 2", "total = cost * 2").add_reply()
    board = open_files_tab(tmux, NO_COLOR="1")
    wait_until(lambda: re.search(r"\x1b\[(\d+;)*7m(\x1b\[[\d;]*m)*cost", board.capture_screen("-e")))


def test_command_highlights_code_on_a_terminal_only(home, tmux):
    session = ClaudeTranscript(home).add_turn(reply="```python\nx = a if b else c\n```")
    assert "│ x = a if b else c\n" in home.run_text("show", session.id)
    pane = tmux.start_pane("sh", "-c", f"{home.command} show {session.id}; cat")
    wait_until(lambda: has_styled_word(pane, "else"), describe_failure=pane.capture_screen)


def test_marker_follows_the_draft(home, tmux):
    ClaudeTranscript(home).add_prompt().add_edit("cart.py", "old = 1", "new = 2").add_edit("tax.py").add_reply()
    home.write_file("shop/cart.py", "new = 2")
    board = open_files_tab(tmux)
    board.press_keys("j", "j", "j")
    add_comment(board, "Why two")
    file_row, line_row = list_marked_rows(board)
    assert (file_row, line_row) == ("1 +1 −1", "3 + new = 2")
    board.press_keys("r")
    board.wait_for_text("On cart.py:3")
    board.press_keys(*["BSpace"] * len("Why two"), "Escape")
    board.wait_until_absent("◆")
    board.wait_for_text("new = 2")


def test_comment_marks_every_line_that_it_could_mean(home, tmux):
    ClaudeTranscript(home).add_prompt().add_edit("a.py", "one", "return x").add_edit(
        "a.py", "two", "return x"
    ).add_reply()
    board = open_files_tab(tmux)
    board.press_keys("G")
    add_comment(board, "Not x")
    assert list_marked_rows(board)[1:] == ["3 + return x"] * 2


def test_markers_disappear_when_the_draft_is_sent(home, tmux):
    ClaudeTranscript(home).add_prompt().add_edit("cart.py").add_reply()
    board = open_files_tab(tmux)
    add_comment(board, "Split this file")
    assert list_marked_rows(board) == ["1 +1 −1"]
    board.press_keys("r")
    board.wait_for_text("On cart.py")
    board.press_keys("Enter")
    wait_until(lambda: home.get_only_card()["answer"])
    board.wait_until_absent("◆")
    board.wait_for_text("own edits")


def test_marker_follows_a_line_that_moves_in_the_git_diff(home, tmux):
    ClaudeTranscript(home).add_prompt().add_edit("cart.py", "old = 1", "new = 2").add_reply()
    home.write_file("shop/cart.py", "first = 0\n" * 6 + "new = 2\n")
    home.run_git("shop", "init")
    home.run_git("shop", "add", "cart.py")
    board = open_files_tab(tmux)
    board.press_keys("j", "j", "j")
    add_comment(board, "Why two")
    board.press_keys("v")
    board.wait_for_text("git diff", "first = 0")
    assert list_marked_rows(board)[1:] == ["7 + new = 2"]


def test_long_diff_is_shown_a_page_at_a_time(home, tmux):
    ClaudeTranscript(home).add_prompt().add_edit("cart.py").add_reply()
    home.write_file("shop/cart.py", "".join(f"value_{number} = 0\n" for number in range(1, 1501)))
    home.run_git("shop", "init")
    home.run_git("shop", "add", "cart.py")
    board = open_files_tab(tmux)
    board.press_keys("v")
    board.wait_for_text("value_1 = 0")
    board.press_keys("G")
    board.wait_for_text("value_999 = 0", "and 501 more lines")
    board.press_keys("Enter")
    board.wait_for_text("value_1000 = 0")
    board.press_keys("G")
    board.wait_for_text("value_1500 = 0")
