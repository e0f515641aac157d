import os
import signal

import pytest

from tests.lab.agents import submit_prompt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live
CONFIRMATION_EXTENSION = """export default function (pi) {
  pi.on("tool_call", async (event, ctx) => {
    if (!(await ctx.ui.confirm("Run it?", JSON.stringify(event.input)))) return { block: true, reason: "No" };
  });
}"""
TERMINATING_TOOL_EXTENSION = """export default function (pi) {
  pi.registerTool({
    name: "ask_human", label: "Ask", description: "Ask", parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "Asked" }], details: {}, terminate: true }),
  });
}"""


def list_states_without_tmux(lab):
    return [card["state"] for card in lab.read_json_without_tmux("list", "--all")["sessions"]]


def test_card_tracks_session_from_start_to_exit(lab, terminal_size):
    pane = lab.start_pi(size=terminal_size)
    lab.wait_for_card(state="idle", title="New session")
    submit_prompt(pane, "Please SLEEP")
    card = lab.wait_for_card(state="working", activity="bash: sleep 8", title="Please SLEEP")
    assert (card["pane"]["id"], len(lab.home.list_cards())) == (pane.id, 1)
    assert list_states_without_tmux(lab) == ["working"]
    assert lab.home.run_text("status") == "0 waiting · 1 working\n"
    card = lab.wait_for_card(state="idle", band="review", cost_usd=None)
    assert card["tokens"]["output"] == sum(entry["tokens"]["output"] for entry in lab.read_request_log("pi"))
    submit_prompt(pane, "/quit")
    lab.wait_for_card(state="ended", band="review", stopped_unexpectedly=False)


def test_failure_interrupt_and_kill_are_detected(lab):
    pane = lab.start_pi()
    submit_prompt(pane, "Please REFUSE")
    assert "Scripted refusal" in lab.wait_for_card(state="waiting", ask_kind="failure")["ask"]["text"]
    submit_prompt(pane, "Think SLOW")
    lab.wait_for_card(state="working", activity="Thinking")
    pane.press_keys("Escape")
    lab.wait_for_card(state="idle", band="recent", activity="Interrupted")
    submit_prompt(pane, "Please SLEEP")
    lab.wait_for_card(state="working", activity="bash: sleep 8")
    os.kill(pane.pid, signal.SIGKILL)
    lab.wait_for_card(state="ended", band="review", stopped_unexpectedly=True)


def test_interrupted_command_is_not_reported_as_failure(lab):
    pane = lab.start_pi()
    submit_prompt(pane, "Please SLEEP")
    lab.wait_for_card(state="working", activity="bash: sleep 8")
    pane.press_keys("Escape")
    lab.wait_for_card(state="idle", band="recent", activity="Interrupted")


def test_extension_dialog_is_detected(lab, terminal_size):
    lab.home.write_file(".pi/agent/extensions/gate.js", CONFIRMATION_EXTENSION)
    pane = lab.start_pi(size=terminal_size)
    submit_prompt(pane, "Use the SHELL")
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Run it?")
    pane.press_keys("Enter")
    lab.wait_for_card(state="idle", band="review")


def test_state_is_idle_after_tool_terminates_turn(lab):
    lab.home.write_file(".pi/agent/extensions/ask.js", TERMINATING_TOOL_EXTENSION)
    pane = lab.start_pi()
    submit_prompt(pane, "CALL ask_human {}")
    pane.wait_for_text("Asked")
    lab.wait_for_card(state="idle", title="CALL ask_human {}")


def test_dialog_like_text_creates_no_ask(lab, terminal_size):
    pane = lab.start_pi(size=terminal_size)
    submit_prompt(pane, "Trust project folder? ↑↓ navigate  enter select  escape/ctrl+c cancel")
    lab.wait_for_card(state="idle", band="review", ask=None)


def test_sessions_in_one_directory_are_matched_to_panes(lab):
    first, second = lab.start_pi(ready_text=""), lab.start_pi()
    first.wait_for_text("mock-large")
    submit_prompt(first, "Answer at once")
    lab.wait_for_card(state="idle", title="Answer at once")
    submit_prompt(second, "Take a long SLEEP")
    assert lab.wait_for_card(state="working", title="Take a long SLEEP")["pane"]["id"] == second.id
    assert lab.wait_for_card(state="idle", title="Answer at once")["pane"]["id"] == first.id
    first.close()
    lab.wait_for_card(state="ended", title="Answer at once")
    # Without a pane capture, the remaining process could belong to either session.
    assert list_states_without_tmux(lab) == ["unknown", "unknown"]


def test_new_session_creates_card_and_resume_reuses_it(lab):
    pane = lab.start_pi()
    submit_prompt(pane, "The first conversation")
    first = lab.wait_for_card(state="idle", band="review")
    submit_prompt(pane, "/new")
    lab.wait_for_card(id=first["id"], state="ended")
    submit_prompt(pane, "The second conversation")
    lab.wait_for_card(state="idle", title="The second conversation")
    lab.wait_for_card(id=first["id"], state="ended")
    resumed_pane = lab.start_pi("--session", first["session_id"])
    assert lab.wait_for_card(id=first["id"], state="idle")["pane"]["id"] == resumed_pane.id
    submit_prompt(resumed_pane, "Now SLEEP")
    lab.wait_for_card(id=first["id"], state="working")
    wait_until(lambda: len(lab.home.list_cards()) == 2)


def test_scripted_run_ends_normally(lab):
    lab.start_pi("-p", "Please SLEEP", ready_text="")
    lab.wait_for_card(state="working", title="Please SLEEP")
    lab.wait_for_card(state="ended", stopped_unexpectedly=False)


def test_directory_trust_and_login_dialogs_are_detected(lab, terminal_size):
    lab.home.write_file("project/.pi/extensions/gate.js", CONFIRMATION_EXTENSION)
    pane = lab.start_pi(ready_text="Trust project folder?", size=terminal_size)
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Trust this folder?")
    pane.press_keys("Enter")
    pane.wait_for_text("mock-large")
    submit_prompt(pane, "/login")
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Log in to pi")
