"""Finding a session by its first prompt after its title has changed, without full-text search."""

import pytest

from tests.discovery.test_search import read_stored_bytes, search_cards, set_thread_name
from tests.support.hosts import RemoteHost
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, write_single_turn

OLD_TIMESTAMP = "2026-01-01T10:00:00Z"
PROMPT = "Why does the Zürich ledger drift?"


def write_retitled_session(home, project="billing", timestamp=OLD_TIMESTAMP):
    session = ClaudeTranscript(home, project).add_turn(PROMPT, timestamp=timestamp)
    session.add_turn("A second prompt", timestamp=timestamp)
    session.append({"type": "ai-title", "aiTitle": "Rounding errors", "sessionId": session.session_id})
    return session


def test_old_retitled_session_is_found_by_its_first_prompt(home):
    session = write_retitled_session(home)
    write_single_turn(ClaudeTranscript, home)
    [card] = search_cards(home, "ZÜRICH", "ledger").values()
    assert (card["id"], card["title"]) == (session.id, "Rounding errors")
    assert [(hit["kind"], hit["snippet"]) for hit in card["hits"]] == [("prompt", PROMPT)]
    assert search_cards(home, "rounding")[session.id]["hits"] == []
    assert search_cards(home, "second") == {}


@pytest.mark.parametrize(
    ("other_term", "is_match"), [("billing", True), ("rounding", True), ("tax.py", True), ("cart", False)]
)
def test_other_terms_may_match_other_fields(home, other_term, is_match):
    session = write_retitled_session(home).add_edit("tax.py")
    assert (session.id in search_cards(home, "ledger", other_term)) is is_match


def test_session_named_in_the_agents_index_is_found(home):
    session = write_single_turn(CodexTranscript, home, PROMPT)
    set_thread_name(home, session, "Rounding errors")
    assert search_cards(home, "ledger")[session.id]["title"] == "Rounding errors"


def test_prompt_that_is_still_the_title_is_not_repeated_as_a_hit(home):
    session = write_single_turn(ClaudeTranscript, home, PROMPT)
    assert search_cards(home, "ledger")[session.id]["hits"] == []


def test_board_finds_a_session_that_the_user_renamed(home, tmux):
    write_single_turn(ClaudeTranscript, home, PROMPT)
    board = tmux.start_board()
    board.wait_for_cursor("Why does")
    board.press_keys("N")
    board.press_keys("C-u")
    board.type_text("Accounts\r")
    board.wait_for_cursor("Accounts")
    board.type_text("/ledger\r")
    board.wait_for_text(f"Found: {PROMPT}")
    board.wait_for_cursor("Accounts")


def test_board_finds_an_unloaded_session_and_one_retitled_later(home, tmux):
    write_retitled_session(home)
    home.list_cards()
    session = write_single_turn(ClaudeTranscript, home, "Speed up the importer")
    board = tmux.start_board()
    board.wait_for_text("Speed up the importer")
    board.type_text("/drift\r")
    board.wait_for_text("Rounding errors", PROMPT)
    session.append({"type": "ai-title", "aiTitle": "Batch inserts", "sessionId": session.session_id})
    board.press_keys("Escape")
    board.wait_for_text("Batch inserts")
    board.type_text("/importer\r")
    board.wait_for_text("Batch inserts", "Speed up the importer")


def test_remote_session_is_found_by_its_first_prompt(home):
    session = write_retitled_session(RemoteHost(home))
    home.write_settings('[[hosts]]\nname = "far"\n')
    assert search_cards(home, "ledger")[session.id]["host"] == "far"


def test_forgotten_session_is_not_found_even_if_resumed(home):
    session = write_retitled_session(home)
    assert session.id in search_cards(home, "ledger")
    home.run_text("forget", session.id)
    assert search_cards(home, "ledger") == {}
    session.add_turn("More on the ledger")
    assert search_cards(home, "ledger") == {}
    assert b"ledger" not in read_stored_bytes(home)
