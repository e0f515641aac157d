import pytest

from tests.lab.agents import submit_prompt
from tests.live.test_codex_state import list_codex_daemons
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live


def count_approved_commands(lab):
    return len(list(lab.home.path.glob("approved_*")))


def test_permissions_are_allowed_and_denied(lab, terminal_size):
    pane = lab.start_codex(size=terminal_size)
    for arguments, expected_count in (
        (["allow"], 1),
        (["deny"], 1),
        (["deny", "--text", "Stay inside"], 1),
        (["allow_always"], 2),
    ):
        submit_prompt(pane, "Now APPROVE")
        lab.answer_ask(lab.wait_for_card(ask_kind="permission"), "--choice", *arguments)
        if "--text" in arguments:
            lab.assert_received_once("codex", "Stay inside")
        lab.wait_for_card(state="idle")
        assert count_approved_commands(lab) == expected_count
    assert "touch" in (lab.home.path / ".codex/rules/default.rules").read_text()


def test_file_change_and_sub_agent_command_are_approved(lab):
    config = lab.home.path / ".codex/config.toml"
    config.write_text(config.read_text().replace("workspace-write", "read-only"))
    pane = lab.start_codex()
    submit_prompt(pane, "Please PATCH DELEGATE")
    lab.answer_ask(lab.wait_for_card(ask_tool="apply_patch"), "--choice", "allow")
    assert "# revision" in (lab.project / "cart.py").read_text()
    lab.answer_ask(lab.wait_for_card(ask_tool="shell"), "--choice", "allow")
    assert count_approved_commands(lab) == 1


def test_question_answers_reach_model(lab, terminal_size):
    pane = lab.start_codex(size=terminal_size)
    submit_prompt(pane, "Choose ASK")
    lab.answer_ask(lab.wait_for_card(state="waiting", ask_kind="question"), "--choice", "Dollar")
    lab.assert_received_once("codex", '"answer": "Dollar"')
    lab.wait_for_card(state="idle", ask=None)
    submit_prompt(pane, "/plan")
    pane.wait_for_text("Plan mode")
    for arguments, expected_text in ((["--choice", "Euro"], '["Euro"]'), (["--text", "Yen, please"], "Yen, please")):
        submit_prompt(pane, "Choose PLANASK")
        lab.answer_ask(lab.wait_for_card(ask_kind="question"), *arguments)
        lab.assert_received_once("codex", expected_text)
        lab.wait_for_card(state="idle")


def test_follow_ups_stop_and_continue_are_delivered(lab, terminal_size):
    pane = lab.start_codex(size=terminal_size)
    pane.type_text("half typed")
    lab.send_message(lab.wait_for_card(state="idle"), "!touch shell.txt\n/quit @cart.py")
    lab.assert_received_once("codex", "!touch shell.txt\n/quit @cart.py")
    lab.send_message(lab.wait_for_card(state="idle"), "Wait SH{sleep 4}")
    lab.send_message(lab.wait_for_card(state="working"), "Meanwhile")
    lab.assert_received_once("codex", "Meanwhile")
    lab.send_message(lab.wait_for_card(state="idle"), "Think SLOW")
    lab.stop_turn(lab.wait_for_card(state="working"))
    lab.send_message(lab.wait_for_card(state="idle", activity="Interrupted"), "Please ERROR")
    lab.answer_ask(lab.wait_for_card(ask_kind="failure"), "--choice", "continue")
    # Codex's system instructions also contain "Continue".
    lab.assert_received_once("codex", "Continue", exact_match=True)
    assert pane.has_text("half typed")
    assert not lab.has_project_file("shell.txt")


def test_answer_is_rejected_after_ask_is_answered_in_terminal(lab):
    pane = lab.start_codex()
    submit_prompt(pane, "Now APPROVE APPROVE")
    first_card = lab.wait_for_card(ask_kind="permission")
    pane.wait_for_text("Yes, proceed")
    pane.press_keys("y")
    lab.wait_for_card(
        ask_kind="permission", predicate=lambda card: card["ask"] and card["ask"]["id"] != first_card["ask"]["id"]
    )
    assert "no longer open" in lab.home.run_expecting_error(
        "answer", first_card["id"], "--ask", first_card["ask"]["id"], "--choice", "allow"
    )
    assert count_approved_commands(lab) == 1


def test_only_follow_ups_have_transport_without_daemon(lab, terminal_size):
    pane = lab.start_codex("--no-daemon", size=terminal_size)
    submit_prompt(pane, "First")
    lab.send_message(lab.wait_for_card(state="idle", band="review"), "--help, then APPROVE")
    lab.assert_received_once("codex", "--help, then APPROVE")
    card = lab.wait_for_card(ask_kind="permission")
    assert "--no-daemon" in card["no_route"]
    lab.answer_ask(card, "--choice", "allow", expected_receipt="failed")
    wait_until(lambda: pane.has_text("Yes, proceed"))
    assert (count_approved_commands(lab), list_codex_daemons()) == (0, [])
