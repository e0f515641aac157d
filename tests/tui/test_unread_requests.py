"""No part of a request is approved before it has been on the screen."""

import pytest

from tests.delivery.test_answers import PermissionRequest
from tests.tui.test_terminal_input import LONG_COMMAND, open_permission, send_burst


@pytest.mark.parametrize(("size", "keys"), [((40, 15), ""), ((160, 45), "]")], ids=["no inspector", "another tab"])
@pytest.mark.parametrize(
    ("extra_input", "expected"),
    [({"dangerouslyDisableSandbox": True}, "dangerouslyDisableSandbox"), ({"description": "Wipe it"}, "Wipe it")],
)
def test_input_that_the_card_omits_is_shown_before_approval(home, tmux, fake_agents, size, keys, extra_input, expected):
    agent = PermissionRequest(home, fake_agents, tool_input={"command": "make all", **extra_input}).wait_until_ready()
    board = tmux.start_board(size=size)
    board.wait_for_text("y allow", "Run: make all")
    board.type_text(keys)
    board.wait_until_absent(expected)
    board.press_keys_when_stable("y")
    board.wait_for_text("Read the whole request", expected)
    assert agent.get_card()["answer"] is None
    board.press_keys_when_stable("y")
    assert agent.read_decision() == {"behavior": "allow"}


def test_lines_drawn_between_two_keys_of_a_burst_do_not_count_as_read(home, tmux, fake_agents):
    agent, board = open_permission(home, tmux, fake_agents, LONG_COMMAND, (45, 24))
    # The NUL padding gives the board time to draw the frame between the keys.
    send_burst(board, "\r" + "\x00" * 10 + "G")
    unseen_lines = set(LONG_COMMAND.split("\n")[10:])
    for _ in range(8):
        screen = board.wait_for_stable_screen()
        if agent.get_card()["answer"]:
            break
        unseen_lines = {line for line in unseen_lines if line not in screen}
        board.press_keys("y")
    assert (unseen_lines, agent.read_decision()) == (set(), {"behavior": "allow"})
