"""Earlier turns and running jobs on the board."""

from tests.cards.test_earlier_turns import backdate_first_launch, list_states, write_turns
from tests.support.inbox import start_command
from tests.support.waiting import wait_until


def test_earlier_turn_is_opened_dismissed_and_listed_as_closed(home, tmux):
    backdate_first_launch(home)
    write_turns(home, 3)
    board = tmux.start_board()
    board.wait_for_text("Reply 3")
    board.press_keys_when_stable("i")
    board.wait_for_text("Prompt 2")
    board.press_keys_when_stable("2")
    board.wait_for_text("Reply 2")
    board.press_keys_when_stable("d")
    wait_until(lambda: [state for _, state in list_states(home)] == ["unread", "dismissed", "unread"])
    board.press_keys_when_stable("I")
    board.wait_for_text("Prompt 2 · dismissed")


def test_running_job_shows_its_title_as_working(home, tmux):
    board = tmux.start_board()
    with start_command(home, "run", "--title", "Nightly build", "sleep", "600") as process:
        try:
            board.wait_for_text("\u203a Nightly build", "\u203a Working", "$ sleep 600")
        finally:
            process.terminate()
