"""The board's panels, sections, cards and palette."""

import re

import pytest

from agent_inbox.tui.actions import ACTIONS
from agent_inbox.tui.synonyms import ACTION_SYNONYMS
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until


def add_live_session(home, fake_agents, title, status="idle", **options):
    session = ClaudeTranscript(home, **options).add_prompt(title)
    fake_agents.start_claude(session if status == "busy" else session.add_reply(), status)
    return session


def assert_in_order(board, *texts):
    board.wait_for_text(*texts)
    left_column = "\n".join(line[:50] for line in board.capture_screen().split("\n")[1:])
    assert re.search(".*".join(map(re.escape, texts)), left_column, re.DOTALL), left_column


def test_idle_paused_and_exited_sessions_have_separate_sections(home, tmux, fake_agents):
    board = tmux.start_board()
    ClaudeTranscript(home).add_turn("Gone")
    for title in "Free", "Later":
        add_live_session(home, fake_agents, title)
    add_live_session(home, fake_agents, "Busy", "busy")
    assert_in_order(board, "Review 3", "Later", "Free", "Gone", "exited")
    assert board.capture_screen().count("exited") == 1
    board.type_text("z2")
    board.wait_for_text("Paused 1")
    board.press_keys("M")
    assert_in_order(board, "Working 1", "Busy", "Paused 1", "Later", "Idle 1", "Free", "History 1 ▸")


def test_grouping_by_project_is_remembered(home, tmux, fake_agents):
    add_live_session(home, fake_agents, "Tune it", "busy", project="api")
    add_live_session(home, fake_agents, "Draw it", "busy", project="site")
    session = ClaudeTranscript(home, project="api").add_prompt("Deploy it").add_call("Bash", {"command": "make"})
    fake_agents.start_claude(session, "waiting", "permission prompt")
    board = tmux.start_board()
    board.wait_for_text("Working 2")
    board.press_keys("b", "q")
    wait_until(lambda: not board.is_open)
    board = tmux.start_board()
    assert_in_order(board, "api 2 · 1 waiting", "Deploy it", "Tune it", "site 1", "Draw it")
    board.press_keys("Space", "j")
    board.wait_for_cursor("Draw it")
    assert not board.has_text("Tune it")
    board.press_keys("Tab")
    board.wait_for_cursor("Deploy it")


def open_narrow_inspector(home, tmux):
    board = tmux.start_board(size=(45, 30))
    sessions = [ClaudeTranscript(home).add_turn(title) for title in ("Older", "Newer")]
    board.wait_for_text("Review 2")
    board.press_keys("Enter", "]")
    board.wait_until_absent("Review 2")
    board.wait_for_text("Newer · claude")
    return board, sessions


def test_reply_after_marking_read_goes_to_the_inspected_session(home, tmux):
    board, (older_session, newer_session) = open_narrow_inspector(home, tmux)
    board.press_keys("m")
    board.wait_for_text("Marked read: Newer", "1 review", "Newer · claude")
    board.type_text("rAdd tests\r")
    board.wait_for_text("queued")
    has_answer = {card["id"]: bool(card["answer"]) for card in home.list_cards()}
    assert has_answer == {newer_session.id: True, older_session.id: False}


@pytest.mark.parametrize("is_archived_elsewhere", [False, True])
def test_inspector_closes_when_its_session_is_archived(home, tmux, is_archived_elsewhere):
    board, _ = open_narrow_inspector(home, tmux)
    archiving_board = tmux.start_board() if is_archived_elsewhere else board
    archiving_board.wait_for_text("Newer · claude")
    archiving_board.press_keys("x")
    board.wait_for_text("Review 1")
    board.wait_for_cursor("Older")


def test_failed_tests_are_above_the_agents_claim(home, tmux):
    board = tmux.start_board(size=(45, 40))
    session = ClaudeTranscript(home).add_prompt().add_shell_command("pytest", "1 failed in 0.1s", 1)
    session.add_reply("All tests pass.")
    board.wait_for_text("Review 1")
    board.press_keys("Enter")
    assert_in_order(board, "Tests failed", "Last message", "All tests pass.", "Session info →")
    assert not board.has_text("Tokens")
    board.press_keys("Enter")
    board.wait_for_text("Tokens", session.id)


def test_narrow_card_keeps_its_agent_and_branch_before_its_cost(home, tmux):
    board = tmux.start_board(size=(45, 15))
    session = ClaudeTranscript(home).add_prompt(gitBranch="fix/rounding-total")
    session.add_reply(usage={"output_tokens": 400_000}, gitBranch="fix/rounding-total")
    board.wait_for_cursor("claude · shop/fix/rounding-total")
    assert "$4.00" in board.get_selected_lines()
    tmux("resize-window", "-t", board.id, "-x", 40)
    wait_until(lambda: "$4.00" not in board.get_selected_lines(), describe_failure=board.capture_screen)
    board.wait_for_cursor("claude · shop/fix/rounding-total")


def test_every_tab_has_its_full_name_when_narrow(tmux):
    board = tmux.start_board("--demo", size=(40, 15))
    board.press_keys("Enter")
    board.wait_for_text("Details Files 1 Tests")
    board.press_keys("[")
    board.wait_for_text("Transcript Workspace")


def test_wide_terminal_shows_three_panels_and_marks_the_focus(tmux):
    board = tmux.start_board("--demo", size=(160, 45), NO_COLOR=1)
    board.wait_for_text("┏━ Needs you 2", "╭─ Migrate billing tables · claude", "╭─ Economy", "Top sessions")
    board.press_keys("Enter")
    board.wait_for_text("╭─ Needs you 2", "┏━ Migrate billing tables · claude")


def test_selection_is_grey_in_256_colors(tmux):
    board = tmux.start_board("--demo", COLORTERM="", TERM="tmux-256color")
    board.wait_for_cursor("Migrate billing tables")
    backgrounds = set(map(int, re.findall(r"48;5;(\d+)", board.capture_screen("-e"))))
    assert len(backgrounds) == 3
    assert min(backgrounds) >= 232


def test_header_of_a_scrolled_section_stays_in_view(home, tmux):
    home.write_feed(".", *({"id": f"run-{index}", "title": f"Run {index:02}"} for index in range(30)))
    board = tmux.start_board(size=(45, 20))
    board.wait_for_cursor("Run 00")
    board.press_keys("G")
    board.wait_until_absent("Run 00")
    assert board.has_text("╭─ Needs you 30")


@pytest.mark.parametrize(
    ("query", "expected"),
    [("refresh", "Refreshing"), ("rename", "An empty name"), ("usage", "By session"), ("copy_id", "Copied")],
)
def test_palette_matches_names_synonyms_and_ids(home, tmux, query, expected):
    ClaudeTranscript(home).add_turn()
    board = tmux.start_board()
    board.wait_for_cursor("Fix the cart")
    board.type_text(":zzz\r")
    board.wait_for_text("No match")
    board.type_text(f"\x15{query}\r")
    board.wait_for_text(expected)


def test_synonyms_name_existing_actions():
    assert ACTION_SYNONYMS.keys() <= ACTIONS.keys()


def test_search_without_results_offers_full_text_search(home, tmux):
    ClaudeTranscript(home).add_turn(reply="The zebra is gone.")
    board = tmux.start_board()
    board.wait_for_cursor("Fix the cart")
    board.type_text("/zebra\r")
    board.wait_for_text("press F for full-text search")
    board.press_keys("F")
    board.wait_for_text("y yes")
    board.press_keys_when_stable("y")
    board.wait_for_cursor("Fix the cart")


def test_setup_tip_is_shown_at_the_first_launch_only(home, tmux):
    ClaudeTranscript(home).add_turn()
    board = tmux.start_board(size=(45, 30))
    board.wait_for_text("agent-inbox connect", "agent-inbox tmux", "Fix the cart")
    board.press_keys("Escape")
    board.wait_until_absent("agent-inbox tmux")
    board.press_keys("q")
    wait_until(lambda: not board.is_open)
    board = tmux.start_board()
    board.wait_for_cursor("Fix the cart")
    assert not board.has_text("agent-inbox tmux")


def test_cursor_stays_in_view_when_a_message_appears(home, tmux):
    home.write_feed(".", *({"id": f"run-{index}", "title": f"Run {index:02}"} for index in range(30)))
    board = tmux.start_board(size=(45, 20))
    board.wait_for_cursor("Run 00")
    board.press_keys("G")
    board.wait_until_absent("Run 00")
    board.press_keys("t")
    board.wait_for_text("To keep this theme")
    board.wait_for_stable_screen()
    assert board.get_selected_lines().count("▌") == 3


def test_new_name_replaces_the_title_in_every_panel(home, tmux):
    ClaudeTranscript(home).add_turn(usage={"output_tokens": 400_000})
    board = tmux.start_board(size=(160, 45))
    board.wait_for_text("Top sessions", "$4.00")
    board.type_text("NCheckout\r")
    board.wait_for_text("Renamed to")
    board.press_keys("j")
    board.wait_until_absent("Fix the cart")
    board.press_keys("e")
    board.wait_for_text("top: Checkout")


def test_forgotten_title_leaves_an_open_board(home, tmux):
    session = ClaudeTranscript(home).add_turn("Secret plan", usage={"output_tokens": 400_000})
    board = tmux.start_board(size=(160, 45))
    board.wait_for_text("Top sessions", "Secret plan", "$4.00")
    home.run_text("forget", session.id, "--yes")
    board.wait_until_absent("Secret plan")
