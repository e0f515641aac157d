import pytest

from tests.lab.agents import submit_prompt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live


def test_permissions_are_allowed_and_denied(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    submit_prompt(pane, "Use the SHELL")
    card = lab.wait_for_card(ask_kind="permission", ask_choices=["allow", "deny"])
    lab.answer_ask(card, "--choice", "deny", "--text", "Use make instead")
    lab.assert_received_once("gemini", "Use make instead")
    for keyword in ("TALL", "EDIT", "WRITE"):
        lab.wait_for_card(state="idle")
        submit_prompt(pane, f"Please {keyword}")
        lab.answer_ask(lab.wait_for_card(ask_kind="permission"), "--choice", "allow")
    assert [lab.has_project_file(name) for name in ("built.txt", "tall.txt", "notes.md")] == [False, True, True]
    assert "hello, world" in (lab.project / "app.py").read_text()


def test_repeated_answer_does_not_approve_second_call(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    submit_prompt(pane, "A PAIR")
    first_card = lab.wait_for_card(ask_text="touch one.txt")
    lab.answer_ask(first_card, "--choice", "allow", expected_receipt="sent")
    second_card = lab.wait_for_card(ask_text="touch two.txt")
    assert "no longer open" in lab.home.run_expecting_error(
        "answer", first_card["id"], "--ask", first_card["ask"]["id"], "--choice", "allow"
    )
    lab.answer_ask(second_card, "--choice", "deny")
    wait_until(lambda: lab.has_project_file("one.txt"))
    lab.wait_for_card(predicate=lambda card: [answer["receipt"] for answer in card["answers"]] == ["taken"])
    assert not lab.has_project_file("two.txt")


def test_question_answers_reach_model(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    survey_arguments = ["--choice=1=Types", "--text=1=Docs", "--choice=2=SQLite", "--text=3=shop", "--choice=4=No"]
    for keyword, arguments, expected_text in (
        ("ASK", ["--choice", "Postgres"], '"0":"Postgres"'),
        ("ASK", ["--text", "1 /Maria"], "1 /Maria"),
        ("CHECKS", ["--choice", "Lint", "--choice", "Tests"], "Lint, Tests"),
        ("SURVEY", survey_arguments, '"0":"Types, Docs","1":"SQLite","2":"shop","3":"No"'),
    ):
        submit_prompt(pane, f"Please {keyword}")
        lab.answer_ask(lab.wait_for_card(ask_kind="question"), *arguments)
        lab.assert_received_once("gemini", expected_text)
        lab.wait_for_card(state="idle")


def test_follow_ups_stop_and_continue_are_delivered(lab, terminal_size):
    lab.start_gemini(size=terminal_size)
    long_text = "\n".join(f"line {number} of a long reply" for number in range(20))
    for text, expected_text in (
        ("/clear", "Reply: /clear"),
        ("!ls", "Reply: !ls"),
        ("see a@app", "see a\\@app"),
        (long_text, long_text),
    ):
        lab.send_message(lab.wait_for_card(state="idle"), text)
        lab.assert_received_once("gemini", expected_text)
    lab.send_message(lab.wait_for_card(state="idle"), "Think SLOW")
    card = lab.wait_for_card(state="working")
    assert "busy" in lab.send_message(card, "Later", expected_receipt="held")
    lab.home.run_text("cancel", card["id"])
    lab.stop_turn(card)
    lab.send_message(lab.wait_for_card(state="idle"), "Please REFUSE")
    lab.answer_ask(lab.wait_for_card(ask_kind="failure"), "--choice", "continue")
    lab.assert_received_once("gemini", "Continue")


def test_message_is_held_unless_empty_prompt_has_focus(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    card = lab.wait_for_card(state="idle")
    for input_text, screen_text, undo_key, reason in (
        ("half typed", "half typed", "C-u", "draft"),
        ("!", "shell mode", "Escape", "does not show the main prompt"),
    ):
        pane.type_text(input_text)
        pane.wait_for_text(screen_text)
        assert reason in lab.send_message(card, "Stray words", expected_receipt="held")
        lab.home.run_text("cancel", card["id"])
        pane.press_keys(undo_key)
        pane.wait_for_text("Type your message")
    submit_prompt(pane, "Use the SHELL")
    assert "has an open request" in lab.send_message(
        lab.wait_for_card(state="waiting"), "Stray words", expected_receipt="held"
    )
    assert not pane.has_text("Stray")
    assert not lab.has_project_file("built.txt")


def test_hooks_report_session_id_and_state_without_tmux(lab):
    lab.connect_agent("gemini")
    pane = lab.start_gemini()
    submit_prompt(pane, "First")
    first_card = lab.wait_for_card(state="idle", band="review")
    submit_prompt(pane, "/clear")
    lab.wait_for_card(id=first_card["id"], state="ended")
    submit_prompt(pane, "Please ASK")
    lab.wait_for_card(ask_kind="question")
    cards = lab.read_json_without_tmux("list", "--all")["sessions"]
    assert [card["state"] for card in cards] == ["waiting", "ended"]
    assert "tmux" in cards[0]["no_route"]
