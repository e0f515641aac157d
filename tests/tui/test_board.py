"""The board in tmux, driven by keyboard and mouse input."""

import json
import re
import time

import pytest

from tests.support.transcripts import (
    TRANSCRIPT_CLASSES,
    UNSAFE_TEXT,
    ClaudeTranscript,
    CodexTranscript,
    format_timestamp,
    write_single_turn,
)
from tests.support.waiting import wait_until


def start_waiting_session(home, fake_agents, title="Migrate billing", command="alembic upgrade head", **options):
    session = ClaudeTranscript(home, **options).add_prompt(title).add_call("Bash", {"command": command})
    return session, fake_agents.start_claude(session, "waiting", "permission prompt")


@pytest.mark.parametrize("size", [(160, 45), (80, 24), (45, 30), (40, 15)], ids=str)
def test_card_follows_the_session_lifecycle(home, tmux, fake_agents, size):
    board = tmux.start_board(size=size)
    board.wait_for_text("No sessions yet")
    session = ClaudeTranscript(home)
    registry = fake_agents.start_claude(session, "busy")
    session.add_prompt("Migrate billing")
    board.wait_for_text("Working 1", "Migrate billing")
    session.add_call("Bash", {"command": "alembic upgrade head"})
    registry.set_status("waiting", "permission prompt")
    board.wait_for_text("Needs you 1", "Run: alembic upgrade head")
    session.add_result().add_reply("Migrated.", usage={"output_tokens": 400_000})
    registry.set_status("idle")
    board.wait_for_text("Review 1", "Migrated.", "$4.00")
    board.press_keys("Enter")
    board.wait_for_text("Last message")
    board.press_keys("G")
    board.wait_for_text("How the state was detected" if size[0] > 100 else "Session info →")


def test_empty_board_lists_the_searched_directories_and_offers_the_demo(home, tmux):
    board = tmux.start_board()
    board.wait_for_text("~/.claude", "~/.codex", "--demo")
    board.press_keys("D")
    board.wait_for_text("Demo: these sessions are made up", "Migrate billing tables")
    board.press_keys("q")
    wait_until(lambda: not board.is_open)


def test_demo_does_not_access_real_data(home, tmux):
    ClaudeTranscript(home).add_turn("A real session")
    board = tmux.start_board("--demo")
    board.wait_for_cursor("Migrate billing tables")
    board.press_keys("x")
    board.wait_for_text("Archived")
    assert not board.has_text("A real session")
    assert not home.data_directory.exists()


def test_each_agent_is_detected_on_first_use(home, tmux):
    board = tmux.start_board()
    board.wait_for_text("No sessions yet")
    for count, agent in enumerate(TRANSCRIPT_CLASSES, 1):
        write_single_turn(agent, home, f"Task of {agent.display_name}")
        board.wait_for_text(f"Review {count}", f"Task of {agent.display_name}")


def test_search_and_filters(home, tmux):
    write_single_turn(ClaudeTranscript, home, "Tune the cache", project="api")
    write_single_turn(CodexTranscript, home, "Draw the logo", project="site")
    home.write_feed(".", {"tags": ["urgent"]})
    board, titles = tmux.start_board(size=(70, 20)), ("Tune the cache", "Draw the logo", "Deploy")

    def assert_only_match_and_clear_filter(title):
        # Skip the strip, which names the session with the highest spend regardless of the filter.
        wait_until(
            lambda: [candidate for candidate in titles if candidate in board.capture_screen("-S", 2)] == [title],
            describe_failure=board.capture_screen,
        )
        board.press_keys("Escape")
        board.wait_until_absent("Filter:")
        board.wait_for_text("Deploy", "/ search")

    board.wait_for_text("Deploy")
    for query, title in (("CACHE tune", titles[0]), ("site", titles[1]), ("codex", titles[1]), ("urgent", titles[2])):
        board.type_text(f"/{query}\r")
        board.wait_for_text(query)
        assert_only_match_and_clear_filter(title)
    for kind, choice, title_index in (
        ("Agent…", "codex (1)", 1),
        ("Project…", "~/api (1)", 0),
        ("Status…", "Needs you", 2),
    ):
        board.press_keys("f")
        for label in (kind, choice):
            board.press_keys(
                wait_until(lambda label=label: re.search(rf"(\d)  {re.escape(label)}", board.capture_screen()))[1]
            )
        board.wait_for_text("Filter:")
        assert_only_match_and_clear_filter(titles[title_index])


def test_cursor_follows_its_card_and_tab_selects_the_next_ask(home, tmux, fake_agents):
    _, first_registry = start_waiting_session(home, fake_agents, "First")
    start_waiting_session(home, fake_agents, "Second")
    start_waiting_session(home, fake_agents, "Third")
    board = tmux.start_board()
    board.wait_for_text("Needs you 3")
    board.press_keys("j")
    board.wait_for_cursor("Second")
    first_registry.set_status("busy")
    board.wait_for_text("Needs you 2")
    assert "Second" in board.get_selected_lines()
    for title in ("Third", "Second"):
        board.press_keys("Tab")
        board.wait_for_cursor(title)


def test_marks_are_shared_by_all_boards(home, tmux):
    board, other_board = tmux.start_board(), tmux.start_board(size=(45, 30))
    older_session, _ = ClaudeTranscript(home).add_turn("Older"), ClaudeTranscript(home).add_turn("Newer")
    for pane in (board, other_board):
        pane.wait_for_text("Review 2")
    board.press_keys("m")
    other_board.wait_for_text("Review 1")
    board.wait_for_cursor("Older")
    board.press_keys("N")
    board.wait_for_text("An empty name")
    board.type_text("My [b]name\r")
    other_board.wait_for_text("My [b]name")
    board.press_keys("M")
    for pane in (board, other_board):
        pane.wait_for_text("Nothing needs you")
    board.press_keys("g")
    board.wait_for_cursor("Newer")
    board.press_keys("m")
    other_board.wait_for_text("Review 1")
    board.wait_for_text("Review 1")
    board.press_keys("G", "Space", "G")
    board.wait_for_cursor("My [b]name")
    other_board.wait_for_text("History 1")
    board.press_keys("x")
    other_board.wait_until_absent("History 1")
    older_session.add_turn()
    other_board.wait_for_text("Review 2", "My [b]name")


def test_snoozed_card_retains_its_state_and_is_excluded_from_counts(home, tmux, fake_agents):
    session, registry = start_waiting_session(home, fake_agents)
    board = tmux.start_board()
    board.wait_for_text("Needs you 1")
    board.press_keys("z")
    board.wait_for_text("Until the next request")
    board.press_keys("5")
    board.wait_for_text("Nothing needs you")
    card = home.get_only_card()
    assert (card["state"], card["snoozed"], home.run_text("status")) == ("waiting", True, "0 waiting · 0 working\n")
    session.add_result().add_call("Bash", {"command": "make"}, id="toolu_2")
    registry.set_status("waiting", "permission prompt")
    board.wait_for_text("Needs you 1", "Run: make")
    board.press_keys("z")
    board.wait_for_text("Another time")
    board.press_keys("6")
    board.wait_for_text("Snooze for")
    board.type_text("3s\r")
    board.wait_for_text("Nothing needs you")
    board.wait_for_text("Needs you 1")


def test_sessions_stopped_by_one_limit_are_grouped_in_one_row(home, tmux, fake_agents):
    resets_at = int(time.time()) + 3600
    for title in ("First", "Second"):
        session = ClaudeTranscript(home)
        fake_agents.start_claude(session)
        session.add_prompt(title).add_api_error(f"Usage limit reached|{resets_at}")
    board = tmux.start_board(size=(45, 20))
    board.wait_for_text("2 claude sessions rate limited", time.strftime("%H:%M", time.gmtime(resets_at)))
    assert not board.has_text("First")
    board.press_keys("Enter")
    board.wait_for_text("First", "Second")


def test_copy_sets_the_client_clipboard_through_tmux(home, tmux, client_tmux):
    session = ClaudeTranscript(home).add_turn()
    client_tmux("set", "-s", "set-clipboard", "on")
    board = tmux.start_board()
    client_tmux.attach_client(board).wait_for_text("Fix the cart")
    for key, text in (("c", session.session_id), ("C", f"cd {session.cwd} && claude --resume {session.session_id}")):
        board.press_keys(key)
        wait_until(lambda text=text: client_tmux("list-buffers") and client_tmux("show-buffer") == text)


def test_feed_is_reloaded_answered_and_marked_stale(home, tmux):
    board = tmux.start_board()
    home.write_feed(".", {"summary": "Ship it?", "actionLabel": "Decide", "cost": 2.5, "startedAt": format_timestamp()})
    board.wait_for_text("Ship it?", "r Decide", "Today $2.50")
    board.press_keys("r")
    board.wait_for_text("enter send")
    board.type_text("Yes\r")
    [path] = wait_until(lambda: list(home.path.glob(".agent-inbox/responses/*.json")))
    assert json.loads(path.read_text())["answer"] == "Yes"
    board.wait_for_text("· sent")
    path.unlink()
    board.wait_for_text("· delivered")
    home.write_feed(".", {"progress": "half"})
    board.wait_for_text("stale", "runs.json", "runs[0].progress")


def test_unsafe_text_is_rendered_as_plain_text(home, tmux, fake_agents):
    start_waiting_session(home, fake_agents, UNSAFE_TEXT, UNSAFE_TEXT)
    tmux("set", "-s", "set-clipboard", "on")
    board = tmux.start_board()
    board.wait_for_text("[red]a[/tmp/x] ␛]52;c;aGk=␛\\", "#(id) end")
    board.press_keys("N")
    board.wait_for_text("An empty name")
    assert tmux("list-buffers") == ""


@pytest.mark.parametrize(("key", "text"), [("?", "Move down"), ("Enter", "Details")])
def test_page_is_redrawn_each_time_it_opens(home, tmux, key, text):
    ClaudeTranscript(home).add_turn()
    board = tmux.start_board(size=(40, 15))
    for _ in range(3):
        board.wait_for_cursor("Fix the cart")
        board.press_keys(key)
        # The board redraws every 10 s to update ages, so a longer timeout would mask a missing redraw.
        board.wait_for_text(text, timeout=7)
        board.press_keys("Escape")


def test_help_economy_sources_and_palette_open(home, tmux):
    ClaudeTranscript(home).add_turn(usage={"output_tokens": 400_000})
    board = tmux.start_board(size=(45, 30))
    for key, text in (("?", "Move down"), ("e", "Today · $4.00"), ("s", "~/.claude · 1 file")):
        board.press_keys(key)
        board.wait_for_text(text)
    board.press_keys(":")
    board.wait_for_text("Type to filter")
    board.type_text("cost")
    board.wait_until_absent("Move down")
    board.press_keys("Enter")
    board.wait_for_text("By session")


def test_click_selects_a_card_and_activates_a_key_hint(home, tmux, fake_agents):
    start_waiting_session(home, fake_agents, "First")
    start_waiting_session(home, fake_agents, "Second")
    board = tmux.start_board()
    board.wait_for_text("Needs you 2")
    board.click_text("Second")
    board.wait_for_cursor("Second")
    board.click_text("? help")
    board.wait_for_text("Move down")


def test_keys_can_be_remapped(home, tmux):
    home.write_settings('[keys]\nhelp = "h f1"')
    board = tmux.start_board()
    board.wait_for_text("h help")
    board.press_keys("F1")
    board.wait_for_text("Move down")


def test_no_color(home, tmux):
    color_board, monochrome_board = tmux.start_board("--demo"), tmux.start_board("--demo", NO_COLOR=1)
    for board, has_color in ((color_board, True), (monochrome_board, False)):
        board.wait_for_cursor("Migrate billing tables")
        assert bool(re.search(r"\x1b\[(?:\d+;)*[34]8;", board.capture_screen("-e"))) == has_color
