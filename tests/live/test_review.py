"""Reviewing a real session, and sending it a comment on its diff."""

import pytest

from tests.lab.agents import submit_prompt

pytestmark = pytest.mark.live
TEST_COMMAND = "python3 -m unittest"


@pytest.mark.parametrize(
    ("agent", "arguments", "prompt", "added_line"),
    [
        (
            "claude",
            ("--allowedTools", "Bash,Edit"),
            f"Go [read] [edit] [run {TEST_COMMAND} 2>&1 | tail -3]",
            "# checked",
        ),
        ("codex", (), f"PATCH SH{{{TEST_COMMAND}}}", "# revision"),
        (
            "gemini",
            ("--yolo",),
            'CALL write_file {"file_path": "a.py", "content": "# new"} '
            f'CALL run_shell_command {{"command": "{TEST_COMMAND}"}}',
            "# new",
        ),
        (
            "pi",
            (),
            f'CALL write {{"path": "a.py", "content": "# new"}} CALL bash {{"command": "{TEST_COMMAND}"}}',
            "# new",
        ),
    ],
)
def test_review_comment_on_diff_is_delivered(lab, agent, arguments, prompt, added_line):
    lab.home.write_file(
        "project/test_app.py", "import unittest\n\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    )
    submit_prompt(lab.start_agent(agent, *arguments), prompt)
    lab.wait_for_card(state="idle", band="review", tested="passed")
    board = lab.tmux.start_board(size=(45, 30))
    board.wait_for_text("tests passed")
    board.press_keys("Enter", "]")
    board.wait_for_text(added_line)
    rows = board.wait_for_stable_screen().split("\n")
    cursor_index, target_index = (
        next(index for index, row in enumerate(rows) if text in row) for text in ("▌", added_line)
    )
    board.press_keys(*"j" * (target_index - cursor_index))
    board.wait_for_cursor(added_line)
    board.press_keys("+")
    board.type_text("Drop this line")
    board.press_keys("Enter")
    board.wait_for_text("Added to the draft")
    board.press_keys("]")
    board.wait_for_text("Tests passed", "Ran 1 test")
    board.press_keys("]")
    board.wait_for_text(TEST_COMMAND)
    board.press_keys("r")
    board.wait_for_text("Drop this line")
    board.press_keys("Enter")
    lab.assert_received_once(agent, "Drop this line")
    lab.assert_received_once(agent, "\n> +")
