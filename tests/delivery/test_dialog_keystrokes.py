"""The keys that answer a permission, plan or question dialog, and the guards that withhold them."""

import pytest

from tests.delivery.commands import assert_receipt, run_delivery, send_held_replies
from tests.support.fake_terminal import RULE, Paste
from tests.support.fake_terminal_agents import CALL_ID, FakeClaude, FakeGemini
from tests.support.home import DATA_DIRECTORY

SHELL_COMMAND = "python3 app.py"
ALLOW_ARGUMENTS = "--choice", "allow"
DATABASE_QUESTION = {"question": "Which database?", "options": [{"label": "SQLite"}, {"label": "Postgres"}]}
CHECKS_QUESTION = {"question": "Which checks?", "multiSelect": True, "options": [{"label": "Lint"}, {"label": "Types"}]}


def send_answer(agent, *arguments, **options):
    return run_delivery(agent, "answer", "--ask", CALL_ID, *arguments, **options)


@pytest.fixture
def claude(start_agent):
    """A fake Claude Code with an open permission dialog."""
    agent = start_agent(FakeClaude)
    agent.ask_permission(SHELL_COMMAND)
    return agent


@pytest.mark.parametrize(
    ("agent_class", "choice", "expected_key", "expected_decision"),
    [
        (FakeClaude, "allow", "1", "Yes"),
        (FakeClaude, "deny", "4", "No"),
        (FakeGemini, "allow", "1", "Allow once"),
    ],
)
def test_permission_choice_sends_one_digit(start_agent, agent_class, choice, expected_key, expected_decision):
    agent = start_agent(agent_class)
    agent.ask_permission(SHELL_COMMAND)
    assert_receipt(send_answer(agent, "--choice", choice), "taken")
    assert (agent.get_input(), agent.decision) == ([expected_key], expected_decision)


def test_claude_denial_reason_is_pasted_into_the_dialog(claude):
    assert_receipt(send_answer(claude, "--text", "/Use make @app.py\nsecond line"), "taken")
    pastes = [Paste("/Use make @app.py\n"), Paste("second line")]
    assert claude.get_input() == ["Down", "Down", "Down", "Tab", *pastes, "Enter"]
    assert claude.decision == ("No", "/Use make @app.py\nsecond line")


def test_gemini_denial_reason_follows_as_a_prompt(start_agent):
    gemini = start_agent(FakeGemini)
    gemini.ask_permission(SHELL_COMMAND)
    assert_receipt(send_answer(gemini, "--text", "Use make"), "taken")
    send_held_replies(gemini)
    assert gemini.get_input() == ["3", Paste("Use make "), "Enter"]
    assert (gemini.decision, gemini.submitted_prompts) == ("No", ["Use make"])


def test_allow_always_is_rejected_if_the_second_option_is_auto_mode(home, start_agent):
    agent = start_agent(FakeClaude)
    agent.ask_permission(SHELL_COMMAND, allow_labels=("Yes", FakeClaude.AUTO_MODE_LABEL))
    error = home.run_expecting_error("answer", agent.transcript.id, "--ask", CALL_ID, "--choice", "allow_always")
    assert error.endswith("takes one of: allow, deny\n")
    assert agent.get_input() == []


@pytest.mark.parametrize(
    ("arguments", "expected_input", "expected_decision"),
    [
        (("--choice", "approve"), ["2"], "Yes, manually approve edits"),
        (("--choice", "deny"), ["Escape"], "No"),
        (("--text", "Add a test"), ["Down", "Down", Paste("Add a test"), "Enter"], ("No", "Add a test")),
    ],
    ids=["approve", "deny", "feedback"],
)
def test_plan_answer_never_selects_auto_mode(home, start_agent, arguments, expected_input, expected_decision):
    agent = start_agent(FakeClaude)
    agent.ask_plan_approval("Rename greet.")
    assert_receipt(run_delivery(agent, "answer", "--ask", home.get_only_card()["ask"]["id"], *arguments), "taken")
    assert (agent.get_input(), agent.decision) == (expected_input, expected_decision)


QUESTION_CASES = {
    "claude-single": (FakeClaude, [DATABASE_QUESTION], "--choice=Postgres", ["2"], ["Postgres"]),
    "gemini-text": (FakeGemini, [DATABASE_QUESTION], "--text=/10", ["Down", "Down", Paste("/10"), "Enter"], ["/10"]),
    "claude-multi-select-with-text": (
        FakeClaude,
        [CHECKS_QUESTION],
        "--choice=Types --text=Docs",
        ["Down", "2", "Down", Paste("Docs"), "Down", "Enter"],
        ["Types, Docs"],
    ),
    "claude-several": (
        FakeClaude,
        [DATABASE_QUESTION, CHECKS_QUESTION],
        "--text=1=MariaDB --choice=2=Lint --choice=2=Types",
        ["Down", "Down", Paste("MariaDB"), "Enter", "1", "Down", "2", "Down", "Down", "Enter", "1"],
        ["MariaDB", "Lint, Types"],
    ),
    "gemini-several": (
        FakeGemini,
        [DATABASE_QUESTION, CHECKS_QUESTION],
        "--choice=1=Postgres --choice=2=Lint",
        ["2", "1", "Down", "Down", "Down", "Down", "Enter", "Enter"],
        ["Postgres", "Lint"],
    ),
}


@pytest.mark.parametrize("case_name", QUESTION_CASES)
def test_questions_receive_their_answers(start_agent, case_name):
    agent_class, questions, arguments, expected_input, expected_answers = QUESTION_CASES[case_name]
    agent = start_agent(agent_class)
    agent.ask_questions(questions)
    assert_receipt(send_answer(agent, *arguments.split()), "taken")
    assert (agent.get_input(), agent.decision) == (expected_input, expected_answers)


def test_allow_always_selects_the_rule_on_a_recorded_screen(claude):
    recorded_lines = (DATA_DIRECTORY / "recordings/screens/claude-permission-bash-120.txt").read_text().split("\n")
    claude.static_screen = [line[: len(RULE)] for line in recorded_lines if line.strip()]
    claude.refresh_screen()
    assert_receipt(send_answer(claude, "--choice", "allow_always"), "taken")
    assert (claude.get_input(), claude.decision) == (["2"], FakeClaude.RULE_LABEL)


@pytest.mark.parametrize(
    ("agent_class", "expected_message"),
    [(FakeClaude, "no longer open"), (FakeGemini, "could be about a different call")],
)
def test_dialog_for_another_command_receives_no_key(home, start_agent, agent_class, expected_message):
    agent = start_agent(agent_class)
    agent.ask_permission(SHELL_COMMAND)
    agent.dialog = agent.build_permission_dialog(f"{SHELL_COMMAND} --drop")
    agent.refresh_screen()
    result = home.run_command("answer", agent.transcript.id, "--ask", CALL_ID, *ALLOW_ARGUMENTS)
    assert (result.returncode, expected_message in result.stdout + result.stderr) == (1, True), result
    assert agent.get_input() == []


@pytest.mark.parametrize(
    ("capture_count", "change", "expected_detail"),
    [
        (1, "focus", "screen is changing"),
        (1, "denial", "no longer open"),
        (2, "options", "what it had shown a moment before"),
        (2, "command", "no longer open"),
    ],
)
def test_dialog_that_changes_before_the_key_receives_no_key(claude, capture_count, change, expected_detail):
    callbacks = {
        "focus": lambda: claude.dialog.handle_input("Down"),
        "denial": claude.record_denial,
        "options": claude.dialog.options.reverse,
        "command": lambda: setattr(claude, "dialog", claude.build_permission_dialog(f"{SHELL_COMMAND} --drop")),
    }
    claude.run_after_capture(capture_count, callbacks[change])
    assert_receipt(send_answer(claude, *ALLOW_ARGUMENTS), "failed", expected_detail)
    assert claude.get_input() == []


def test_dialog_locked_by_a_draft_receives_no_key(claude):
    claude.draft, claude.dialog.focus_index = "half typed", None
    claude.refresh_screen()
    assert_receipt(send_answer(claude, *ALLOW_ARGUMENTS), "failed", "no known dialog")
    assert claude.get_input() == []


def test_dialog_with_a_focused_text_field_receives_no_key(claude):
    claude.dialog.handle_input("Tab")
    claude.refresh_screen()
    assert_receipt(send_answer(claude, "--choice", "deny"), "failed", "text field in the agent's dialog has the focus")
    assert claude.get_input() == []


def test_pane_in_copy_mode_receives_no_key(tmux, claude):
    tmux("copy-mode", "-t", claude.pane.id)
    assert_receipt(send_answer(claude, *ALLOW_ARGUMENTS), "failed", "copy mode")
    claude.pane.press_keys("-X", "cancel")
    assert claude.get_input() == []


def test_dialog_that_closes_after_the_first_key_receives_no_more(claude):
    claude.after_input = lambda _event: claude.record_denial()
    assert_receipt(send_answer(claude, "--text", "Use make"), "uncertain", "Sending was interrupted")
    assert claude.get_input() == ["Down"]


def test_unconfirmed_key_is_uncertain_and_is_not_repeated(claude):
    claude.ignores_input = True
    assert_receipt(send_answer(claude, *ALLOW_ARGUMENTS), "uncertain", "is still waiting")
    assert claude.get_input() == ["1"]
