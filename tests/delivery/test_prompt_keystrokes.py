"""The keys that send a follow-up or stop a turn, and the guards that withhold them."""

import pytest

from tests.delivery.commands import assert_receipt, run_delivery, send_held_replies
from tests.support.fake_terminal import CURSOR, RULE, Paste
from tests.support.fake_terminal_agents import FakeClaude, FakeGemini, FakePi

AGENT_CLASSES = FakeClaude, FakeGemini, FakePi


@pytest.mark.parametrize(
    ("agent_class", "text", "expected_pastes"),
    [
        (FakeClaude, "/clear @app.py\nmail a@b.c \x1b[201~\\", ["Reply: /clear \\@app.py\n", "mail a@b.c ␛[201~\\ "]),
        (FakeGemini, "!ls\nmail a@b.c", ["Reply: !ls\n", "mail a\\@b.c "]),
        (FakePi, " !ls @app.py\nthen stop", ["Reply: !ls @app.py\n", "then stop "]),
    ],
    ids=["claude", "gemini", "pi"],
)
def test_follow_up_is_escaped_and_pasted_line_by_line(start_agent, agent_class, text, expected_pastes):
    agent = start_agent(agent_class)
    assert_receipt(run_delivery(agent, "send", text), "taken")
    assert agent.get_input() == [*map(Paste, expected_pastes), "Enter"]
    assert agent.submitted_prompts == ["".join(expected_pastes).strip()]


@pytest.mark.parametrize("agent_class", AGENT_CLASSES)
def test_stop_sends_one_escape(start_agent, agent_class):
    agent = start_agent(agent_class)
    agent.start_turn()
    assert_receipt(run_delivery(agent, "stop"), "taken", "The turn has stopped")
    assert agent.get_input() == ["Escape"]


@pytest.mark.parametrize("agent_class", AGENT_CLASSES)
def test_follow_up_is_held_while_the_prompt_has_a_draft(start_agent, agent_class):
    agent = start_agent(agent_class)
    agent.draft = "half typed"
    agent.refresh_screen()
    assert_receipt(run_delivery(agent, "send", "Hello", timeout=0), "held", "contains a draft")
    assert agent.get_input() == []


def test_follow_up_is_held_in_shell_mode(start_agent):
    claude = start_agent(FakeClaude)
    claude.static_screen = [RULE, f"!\xa0{CURSOR}", RULE, "  ! for shell mode"]
    claude.refresh_screen()
    assert_receipt(run_delivery(claude, "send", "Hello", timeout=0), "held", "does not show the main prompt")
    assert claude.get_input() == []


def test_follow_up_is_held_while_claude_is_busy_and_sent_afterwards(home, start_agent):
    claude = start_agent(FakeClaude)
    claude.start_turn()
    assert_receipt(run_delivery(claude, "send", "Hello", timeout=0), "held", "The agent is busy")
    assert claude.get_input() == []
    claude.transcript.add_reply()
    claude.set_state()
    send_held_replies(claude)
    assert claude.get_input() == [Paste("Hello "), "Enter"]
    assert home.get_only_card()["answer"]["receipt"] == "taken"


def test_enter_is_withheld_if_a_dialog_opens_after_the_paste(start_agent):
    gemini = start_agent(FakeGemini)
    gemini.after_input = lambda _event: gemini.ask_permission("make clean")
    assert_receipt(run_delivery(gemini, "send", "Hello"), "uncertain", "Sending was interrupted")
    assert (gemini.get_input(), gemini.decision) == ([Paste("Hello ")], None)
