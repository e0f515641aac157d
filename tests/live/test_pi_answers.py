import pytest

from tests.lab.agents import submit_prompt
from tests.live.test_pi_state import CONFIRMATION_EXTENSION

pytestmark = pytest.mark.live


@pytest.fixture(params=["keys", "extension"])
def transport(request, lab):
    if request.param == "extension":
        lab.connect_agent("pi")
    return request.param


def test_follow_ups_stop_and_continue_are_delivered(lab, transport, terminal_size):
    lab.start_pi(size=terminal_size)
    long_text = "\n".join(f"line {number} of a long reply" for number in range(20))
    for text in ("!touch shell.txt", "/new", "@app.py \\", long_text):
        lab.send_message(lab.wait_for_card(state="idle", route=transport), text)
        lab.assert_received_once("pi", text)
    lab.send_message(lab.wait_for_card(state="idle"), "Please SLEEP")
    lab.send_message(lab.wait_for_card(state="working"), "Meanwhile")
    lab.assert_received_once("pi", "Meanwhile")
    lab.send_message(lab.wait_for_card(state="idle"), "Think SLOW")
    lab.stop_turn(lab.wait_for_card(state="working"))
    lab.send_message(lab.wait_for_card(state="idle"), "Please REFUSE")
    lab.answer_ask(lab.wait_for_card(ask_kind="failure"), "--choice", "continue")
    lab.assert_received_once("pi", "Continue")
    assert not lab.has_project_file("shell.txt")


def test_message_does_not_modify_draft_or_dialog(lab, transport, terminal_size):
    lab.home.write_file(".pi/agent/extensions/gate.js", CONFIRMATION_EXTENSION)
    pane = lab.start_pi(size=terminal_size)
    submit_prompt(pane, "Use the SHELL")
    card = lab.wait_for_card(ask_kind="dialog", ask_text="Run it?")
    assert "the agent's terminal" in card["no_route"]
    lab.send_message(card, "Stray words", expected_receipt="held")
    lab.home.run_text("cancel", card["id"])
    pane.press_keys("Escape")
    lab.wait_for_card(state="idle", route=transport)
    pane.type_text("half typed")
    pane.wait_for_text("half typed")
    lab.send_message(card, "Beside a draft", expected_receipt="held" if transport == "keys" else "taken")
    assert "\nhalf typed\n" in pane.capture_screen()
    assert not lab.has_project_file("built.txt")


def test_extension_delivers_without_tmux_and_on_resume(lab):
    lab.connect_agent("pi")
    pane = lab.start_pi()
    card = lab.wait_for_card(state="idle", route="extension")
    assert lab.read_json_without_tmux("send", card["id"], "Hello")["receipt"] == "taken"
    pane.close()
    lab.send_message(lab.wait_for_card(state="ended"), "Welcome back", expected_receipt="held")
    lab.start_pi("--session", card["session_id"])
    lab.assert_received_once("pi", "Welcome back")


def test_pi_works_after_agent_inbox_is_uninstalled(lab):
    lab.connect_agent("pi")
    path = lab.home.path / ".pi/agent/extensions/agent-inbox.js"
    path.write_text(path.read_text().replace("/bin/python", "/bin/gone"))
    pane = lab.start_pi()
    submit_prompt(pane, "Use the SHELL")
    pane.wait_for_text("done.")
    assert lab.has_project_file("built.txt")
