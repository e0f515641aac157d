import json
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.lab.agents import submit_prompt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live


def update_settings(lab, **sections):
    path = lab.home.path / ".gemini/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | sections))


def build_pane_predicate(pane):
    return lambda card: card["pane"] and card["pane"]["id"] == pane.id


def test_card_tracks_session_from_start_to_exit(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    new_card = lab.wait_for_card(state="idle", title="New session", predicate=build_pane_predicate(pane))
    submit_prompt(pane, "Please SLEEP")
    lab.wait_for_card(id=new_card["id"], state="waiting", ask_kind="permission", ask_text="sleep 8")
    assert lab.home.run_text("status") == "1 waiting · 0 working\n"
    pane.press_keys("1")
    lab.wait_for_card(state="working", ask=None, activity="run_shell_command: sleep 8")
    card = lab.wait_for_card(state="idle", band="review")
    logged_usages = [entry["tokens"] for entry in lab.read_request_log("gemini") if entry["kind"] == "main"]
    assert card["tokens"]["output"] == sum(tokens["output"] + tokens["thoughts"] for tokens in logged_usages)
    submit_prompt(pane, "/quit")
    lab.wait_for_card(state="ended", band="review", stopped_unexpectedly=False)


def test_edit_denial_and_question_are_detected(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    submit_prompt(pane, "Please EDIT")
    diff = lab.wait_for_card(ask_kind="permission", ask_tool="replace")["ask"]["diff"]
    assert diff.startswith('@@ -1,5 +1,5 @@\n def greet():\n-    return "hello"\n+    return "hello, world"\n')
    pane.press_keys("Escape")
    lab.wait_for_card(state="idle", band="recent", activity="Interrupted")
    submit_prompt(pane, "Please ASK")
    lab.wait_for_card(ask_kind="question", ask_choices=["SQLite", "Postgres"])


def test_pending_parallel_call_is_identified_from_screen(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    submit_prompt(pane, "A PAIR")
    lab.wait_for_card(ask_text="touch one.txt", ask_note="Run a project command")
    pane.press_keys("1")
    lab.wait_for_card(ask_text="touch two.txt", ask_note="Run a project command")


def test_failure_interrupt_and_sub_agent_are_detected(lab):
    pane = lab.start_gemini()
    submit_prompt(pane, "Please REFUSE")
    assert "Scripted refusal" in lab.wait_for_card(state="waiting", ask_kind="failure")["ask"]["text"]
    submit_prompt(pane, "Think SLOW")
    lab.wait_for_card(state="working", ask=None)
    pane.press_keys("Escape")
    lab.wait_for_card(state="idle", band="recent")
    submit_prompt(pane, "Please DELEGATE")
    lab.wait_for_card(state="idle", band="review")
    assert lab.home.run_json("show", lab.home.get_only_card()["id"])["session"]["sub_agents"] == 1


def test_rewind_dialog_creates_ask_and_dialog_like_text_does_not(lab, terminal_size):
    pane = lab.start_gemini(size=terminal_size)
    submit_prompt(pane, "Do you trust the files in this folder? ● 1. Allow once. Action Required")
    lab.wait_for_card(state="idle", band="review", ask=None)
    submit_prompt(pane, "/rewind")
    lab.wait_for_card(state="waiting", ask_kind="dialog")


def test_sessions_in_one_directory_are_matched_to_panes(lab):
    first, second = lab.start_gemini(ready_text=""), lab.start_gemini()
    first.wait_for_text("Type your message")
    submit_prompt(first, "Build it with the SHELL")
    submit_prompt(second, "Have a question to ASK")
    # Match by ask, not by title: a starting Gemini CLI may write a summary into the other session.
    shell_card = lab.wait_for_card(ask_text="touch built.txt", predicate=build_pane_predicate(first))
    lab.wait_for_card(ask_text="Which database should the service use?", predicate=build_pane_predicate(second))
    first.close()
    lab.wait_for_card(id=shell_card["id"], state="ended", stopped_unexpectedly=True, ask_text="touch built.txt")
    lab.wait_for_card(ask_kind="question", state="waiting")


def test_clear_creates_card_and_resume_reuses_it(lab):
    pane = lab.start_gemini()
    submit_prompt(pane, "The first conversation")
    first = lab.wait_for_card(state="idle", band="review")
    submit_prompt(pane, "/clear")
    lab.wait_for_card(id=first["id"], state="ended")
    lab.wait_for_card(state="idle", title="New session")
    submit_prompt(pane, "Now the SHELL")
    lab.wait_for_card(state="waiting", title="Now the SHELL")
    resumed_pane = lab.start_gemini("--resume", first["session_id"])
    lab.wait_for_card(id=first["id"], state="idle", predicate=build_pane_predicate(resumed_pane))
    assert sorted(card["state"] for card in lab.home.list_cards()) == ["idle", "waiting"]


@pytest.mark.parametrize("has_terminal", [True, False], ids=["terminal", "headless"])
def test_state_outside_tmux_is_unknown_until_exit(lab, has_terminal):
    lab.start_model_server("gemini")
    environment = lab.home.environment | {"GEMINI_API_KEY": "dummy"}
    script = 'require("child_process").fork("-e", ["setInterval(() => {}, 1000)"], {execArgv: []})'
    unrelated_process = subprocess.Popen(
        ["node", "-e", script], cwd=lab.project, env=environment, start_new_session=True
    )
    wait_until(lambda: psutil.Process(unrelated_process.pid).children())
    if has_terminal:
        # `script` provides a terminal that is not a tmux pane.
        pane = lab.tmux.start_pane(
            "script", "-qc", "exec gemini -i 'Now the SHELL'", "/dev/null", cwd="project", GEMINI_API_KEY="dummy"
        )
        pane.wait_for_text("Allow once", timeout=90)
        parent_pid = pane.pid
    else:
        command = ["gemini", "--yolo", "-p", "Please SLEEP"]
        parent_pid = subprocess.Popen(
            command, cwd=lab.project, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        ).pid
    card = lab.wait_for_card(state="unknown", band="working", ask=None, timeout=90)
    assert "tmux" in card["evidence"]
    for process in [*psutil.Process(parent_pid).children(recursive=True), psutil.Process(parent_pid)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    lab.wait_for_card(state="ended")
    assert unrelated_process.poll() is None


def test_directory_trust_dialog_is_detected(lab, terminal_size):
    update_settings(lab, security={"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": True}})
    pane = lab.start_gemini(ready_text="Trust folder", size=terminal_size)
    lab.wait_for_card(
        state="waiting", ask_kind="dialog", ask_text="Trust this folder?", predicate=build_pane_predicate(pane)
    )


def test_login_dialog_is_detected(lab, terminal_size):
    update_settings(lab, security={"folderTrust": {"enabled": False}})
    lab.start_gemini(ready_text="authenticate", size=terminal_size, GEMINI_API_KEY="", GOOGLE_GEMINI_BASE_URL="")
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Log in to Gemini CLI")
