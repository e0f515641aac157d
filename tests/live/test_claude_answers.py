import json
import os
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.lab.agents import submit_prompt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

# Claude Code puts a typed denial reason in the tool result after this prefix, and also repeats it without the prefix.
REASON_PREFIX = "the user said:\n"


@pytest.fixture(params=["keys", "hook"])
def transport(request, lab):
    if request.param == "hook":
        lab.connect_agent("claude")
    return request.param


def list_hook_processes():
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if "claude-permission" in (process.info["cmdline"] or ())
    ]


def wait_for_ask(lab, transport, **expected):
    """Return the waiting card that matches `expected`, once its call is on disk and `transport` is available."""
    return lab.wait_for_card(predicate=lambda card: card["route"] == transport, state="waiting", **expected)


def test_permissions_are_allowed_and_denied(lab, transport, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "Go [run touch no.txt]")
    lab.answer_ask(wait_for_ask(lab, transport, ask_text="touch no.txt"), "--choice", "deny")
    lab.wait_for_card(state="idle")
    submit_prompt(pane, "Go [run touch why.txt]")
    lab.answer_ask(
        wait_for_ask(lab, transport, ask_text="touch why.txt"),
        "--choice",
        "deny",
        "--text",
        "/use make @app.py\nplease",
    )
    lab.assert_received_once("claude", REASON_PREFIX + "/use make @app.py\nplease")
    lab.wait_for_card(state="idle")
    submit_prompt(pane, "Go [tall] [read] [edit] [write]")
    for tool in ("Bash", "Edit", "Write"):
        lab.answer_ask(wait_for_ask(lab, transport, ask_tool=tool), "--choice", "allow")
    lab.wait_for_card(state="idle")
    assert [lab.has_project_file(name) for name in ("no.txt", "why.txt", "tall.txt", "NOTES.md")] == [
        False,
        False,
        True,
        True,
    ]
    assert "# checked" in (lab.project / "app.py").read_text()
    wait_until(lambda: not list_hook_processes())


def test_allow_always_saves_rule_without_switching_mode(lab, transport, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "Go [bash] [bash] [run python3 app.py $(date)] [write]")
    card = wait_for_ask(lab, transport, ask_choices=["allow", "allow_always", "deny"])
    assert "python3" in card["ask"]["rule"]
    lab.answer_ask(card, "--choice", "allow_always")
    lab.answer_ask(wait_for_ask(lab, transport, ask_text="python3 app.py $(date)", ask_rule=None), "--choice", "allow")
    card = wait_for_ask(lab, transport, ask_tool="Write", ask_choices=["allow", "deny"])
    assert "takes one of" in lab.home.run_expecting_error(
        "answer", card["id"], "--ask", card["ask"]["id"], "--choice", "allow_always"
    )
    assert "python3" in (lab.project / ".claude/settings.local.json").read_text()


def test_question_answers_reach_model(lab, transport, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    for prompt, arguments, expected_text in (
        ("[ask]", ["--choice", "postgres"], '"Postgres"'),
        ("[ask]", ["--text", "1 /Maria @app.py"], "1 /Maria @app.py"),
        ("[checks]", ["--choice", "Lint", "--choice", "Tests"], "Lint, Tests"),
        ("[survey]", ["--choice", "1=Types", "--text", "1=Docs", "--choice", "2=SQLite"], "Types, Docs"),
    ):
        submit_prompt(pane, f"Go {prompt}")
        lab.answer_ask(wait_for_ask(lab, transport, ask_kind="question"), *arguments)
        lab.assert_received_once("claude", expected_text)
        lab.wait_for_card(state="idle")


def test_plan_is_rejected_revised_and_approved(lab, transport, terminal_size):
    pane = lab.start_claude("--permission-mode", "plan", ready_text="plan mode", size=terminal_size)
    submit_prompt(pane, "Go [draft] [plan]")
    first_card = wait_for_ask(lab, transport, ask_kind="plan")
    lab.answer_ask(first_card, "--text", "Keep the name")
    lab.assert_received_once("claude", REASON_PREFIX + "Keep the name")
    lab.wait_for_card(state="idle")
    # Claude Code does not ask again about a plan that is unchanged.
    [plan_path] = lab.home.path.glob(".claude/plans/*.md")
    plan_path.write_text("A revised plan")
    submit_prompt(pane, "Again [plan] [write]")
    stale_card = wait_for_ask(lab, transport, ask_kind="plan")
    plan_path.write_text("Another plan")
    assert "no longer open" in lab.home.run_expecting_error(
        "answer", stale_card["id"], "--ask", stale_card["ask"]["id"], "--choice", "approve"
    )
    lab.answer_ask(wait_for_ask(lab, transport, ask_text="Another plan"), "--choice", "approve")
    lab.wait_for_card(ask_tool="Write")
    assert not lab.has_project_file("NOTES.md")


def test_plan_approval_can_accept_edits(lab, transport, terminal_size):
    if transport == "keys":
        # If auto mode is available, it replaces this option in the dialog.
        lab.home.write_file(".claude/settings.json", json.dumps({"permissions": {"disableAutoMode": "disable"}}))
    pane = lab.start_claude("--permission-mode", "plan", ready_text="plan mode", size=terminal_size)
    submit_prompt(pane, "Go [draft] [plan]")
    card = wait_for_ask(lab, transport, ask_choices=["approve", "approve_and_accept_edits", "deny"])
    lab.answer_ask(card, "--choice", "approve_and_accept_edits")
    lab.wait_for_card(state="idle")
    submit_prompt(pane, "Now [write]")
    wait_until(lambda: lab.has_project_file("NOTES.md"))


def test_follow_ups_are_delivered_as_literal_text(lab, terminal_size):
    lab.start_claude(size=terminal_size)
    card = lab.wait_for_card(state="idle")
    long_text = "\n".join(f"line {number} of a long reply" for number in range(30))
    for text, expected_text in (
        ("/clear", "Reply: /clear"),
        ("!touch shell.txt", "Reply: !touch shell.txt"),
        ("exit", "Reply: exit"),
        ("@app.py ends with \\", "\\@app.py ends with \\"),
        ("a\x1b[201~\rb é 日本", "a␛[201~␍b é 日本"),
        (long_text, long_text),
        ("word " * 300 + "end", "word " * 300 + "end"),
    ):
        lab.send_message(card, text)
        lab.assert_received_once("claude", expected_text)
    assert not lab.has_project_file("shell.txt")
    assert (
        lab.count_in_last_request("claude", "def greet") == lab.count_in_last_request("claude", "<pasted_content") == 0
    )


def test_follow_up_to_busy_session_is_held_and_can_be_cancelled(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "Think [slow 10]")
    card = lab.wait_for_card(state="working")
    assert "only while a board is open" in lab.send_message(card, "Never mind", expected_receipt="held")
    lab.home.run_text("cancel", card["id"])
    lab.send_message(card, "Then this", expected_receipt="held")
    lab.tmux.start_board().wait_for_text("· delivered")
    lab.assert_received_once("claude", "Then this")
    assert lab.count_in_last_request("claude", "Never mind") == 0


def test_turn_is_stopped_and_failed_turn_is_continued(lab, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "Think [slow 60]")
    pane.wait_for_text("Starting a long")
    lab.stop_turn(lab.wait_for_card(state="working"))
    lab.wait_for_card(state="idle", activity="Interrupted")
    submit_prompt(pane, "Fail [error 400]")
    lab.answer_ask(lab.wait_for_card(ask_kind="failure"), "--choice", "continue")
    lab.assert_received_once("claude", "Continue")


def test_consecutive_calls_are_answered_separately(lab, transport, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "Go [pair] [reads]")
    first_card = wait_for_ask(lab, transport, ask_text="touch one.txt")
    # A repeated key could approve the second call too.
    pane.wait_for_text("Do you want to proceed?")
    pane.press_keys("1")
    second_card = wait_for_ask(lab, transport, ask_text="touch two.txt")
    assert "no longer open" in lab.home.run_expecting_error(
        "answer", first_card["id"], "--ask", first_card["ask"]["id"], "--choice", "allow"
    )
    assert not lab.has_project_file("two.txt")
    lab.answer_ask(second_card, "--choice", "allow")
    lab.answer_ask(wait_for_ask(lab, transport, ask_text="/etc/passwd"), "--choice", "allow")
    lab.answer_ask(wait_for_ask(lab, transport, ask_text="/etc/group"), "--choice", "deny")
    assert lab.count_in_last_request("claude", "adm:x:") == 0


def test_sub_agent_ask_uses_keystrokes_and_keeps_dialog_visible(lab, transport, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "Go [agent run:touch:one.txt] [agent run:touch:two.txt]")
    pane.wait_for_text("Waiting for 2 background agents", "Do you want to proceed?")
    first_card = lab.wait_for_card(state="waiting", route="keys")
    lab.answer_ask(first_card, "--choice", "allow")
    second_card = lab.wait_for_card(
        state="waiting", predicate=lambda card: card["ask"]["id"] != first_card["ask"]["id"]
    )
    lab.answer_ask(second_card, "--choice", "deny")
    assert [lab.has_project_file(card["ask"]["text"].split()[1]) for card in (first_card, second_card)] == [True, False]


def test_message_is_held_unless_empty_prompt_has_focus(lab, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    card = lab.wait_for_card(state="idle")
    for prepare_pane, screen_text, undo_keys, reason in (
        (lambda: pane.type_text("half typed") or pane.press_keys("Home"), "half typed", ["End", "C-u"], "draft"),
        (lambda: pane.type_text("!"), "for shell mode", ["BSpace"], "does not show the main prompt"),
        (lambda: lab.tmux("copy-mode", "-t", pane.id), "manual mode", ["q"], "copy mode"),
        (lambda: submit_prompt(pane, "/model"), "Select model", [], "has an open request"),
    ):
        prepare_pane()
        pane.wait_for_text(screen_text)
        assert reason in lab.send_message(card, "Stray words", expected_receipt="held")
        assert not pane.has_text("Stray")
        lab.home.run_text("cancel", card["id"])
        pane.press_keys(*undo_keys)
    dialog = lab.wait_for_card(ask_kind="dialog")
    assert "the agent's terminal" in lab.answer_ask(dialog, "--choice", "1", expected_receipt="failed")
    assert pane.has_text("Select model")


def test_locked_dialog_or_focused_text_field_receives_no_keys(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "Go [run touch one.txt]")
    card = lab.wait_for_card(ask_text="touch one.txt")
    wait_until(lambda: pane.has_text("Yes, and tell") or pane.press_keys("Tab") or lab.home.list_cards() is None)
    assert "text field" in lab.answer_ask(card, "--choice", "deny", expected_receipt="failed")
    wait_until(lambda: pane.press_keys("Escape") or lab.home.get_only_card()["state"] == "idle")
    submit_prompt(pane, "Go [run sleep 3] [run touch two.txt]")
    pane.wait_for_text("Running")
    pane.type_text("half typed")
    pane.wait_for_text("Send or clear")
    lab.answer_ask(lab.wait_for_card(ask_text="touch two.txt"), "--choice", "allow", expected_receipt="failed")
    assert "❯\xa0half typed\n" in pane.capture_screen()


def test_sub_agent_view_receives_no_text(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "Go [agent slow:8]")
    pane.wait_for_text("Waiting for 1 background agent")
    wait_until(
        lambda: pane.press_keys("Down") or lab.home.list_cards() is None or "❯ ◯ Survey" in pane.capture_screen(),
        describe_failure=pane.capture_screen,
    )
    pane.press_keys("Enter")
    pane.wait_for_text("Message @")
    assert "main prompt" in lab.send_message(lab.wait_for_card(state="idle"), "Stray words", expected_receipt="held")
    assert not pane.has_text("Stray")


def test_shell_receives_no_keys_after_agent_is_suspended_or_killed(lab):
    lab.start_model_server("claude")
    shell = lab.tmux.start_pane("bash", "--norc", cwd="project", ANTHROPIC_API_KEY="dummy-key-for-the-mock")
    shell.type_text("claude --permission-mode manual 'Go [bash]'\n")
    card = lab.wait_for_card(ask_text="python3 app.py")
    shell.wait_for_text("Do you want to proceed?")
    os.kill(card["pid"], signal.SIGSTOP)
    shell.wait_for_text("Stopped")
    lab.answer_ask(card, "--choice", "allow", expected_receipt="failed")
    os.kill(card["pid"], signal.SIGKILL)
    lab.wait_for_card(state="ended")
    assert "claude --resume" in lab.send_message(card, "touch stray.txt", expected_receipt="held")
    shell.type_text("clear; claude --permission-mode manual\n")
    lab.wait_for_card(state="idle", title="New session")
    lab.tmux.start_board().wait_for_text("· queued", "touch stray.txt")
    assert not shell.has_text("stray")
    assert not lab.has_project_file("stray.txt")


def test_held_reply_is_delivered_on_resume_without_board(lab):
    lab.connect_agent("claude")
    pane = lab.start_claude()
    submit_prompt(pane, "First")
    card = lab.wait_for_card(state="idle", band="review")
    pane.close()
    lab.wait_for_card(state="ended")
    lab.send_message(card, "Welcome back", expected_receipt="held")
    lab.start_claude("--resume", card["session_id"])
    lab.assert_received_once("claude", "Welcome back")


def test_hook_delivers_without_tmux(lab):
    lab.connect_agent("claude")
    submit_prompt(lab.start_claude(), "Go [run touch one.txt]")
    card = wait_for_ask(lab, "hook")
    arguments = "answer", card["id"], "--ask", card["ask"]["id"], "--choice", "allow"
    assert lab.read_json_without_tmux(*arguments)["receipt"] == "taken"
    wait_until(lambda: lab.has_project_file("one.txt"))


def test_hook_exits_when_ask_closes_or_agent_exits(lab):
    lab.connect_agent("claude")
    pane = lab.start_claude()
    submit_prompt(pane, "Go [run python3 -c 'import time; time.sleep(5)'] [bash]")
    wait_for_ask(lab, "hook")
    wait_until(lambda: pane.press_keys("1") or lab.home.get_only_card()["state"] == "working")
    wait_until(lambda: not list_hook_processes())
    assert lab.home.get_only_card()["state"] == "working"
    pane.press_keys("C-u")
    wait_for_ask(lab, "hook", ask_text="python3 app.py")
    os.kill(pane.pid, signal.SIGKILL)
    wait_until(lambda: not list_hook_processes())


@pytest.fixture(params=["uninstalled", "damaged database", "locked database", "full disk", "killed"])
def hook_failure(request, lab):
    lab.connect_agent("claude")
    path, database = lab.home.path / ".claude/skills/agent-inbox/hooks/hooks.json", lab.home.data_directory / "inbox.db"
    with ExitStack() as stack:
        if request.param == "uninstalled":
            path.write_text(path.read_text().replace("/bin/python", "/bin/gone"))
        elif request.param == "damaged database":
            database.write_text("Not a database. " * 100)
        elif request.param == "locked database":
            stack.enter_context(closing(sqlite3.connect(database))).execute("BEGIN EXCLUSIVE")
        elif request.param == "full disk":
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "none", lab.home.data_directory], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", lab.home.data_directory], check=True)
            (lab.home.data_directory / "filler").write_bytes(bytes(4096))
        yield request.param


def test_dialog_works_when_hook_fails(lab, hook_failure):
    pane = lab.start_claude()
    submit_prompt(pane, "Go [run touch one.txt]")
    pane.wait_for_text("Do you want to proceed?")
    for hook in wait_until(list_hook_processes) if hook_failure == "killed" else ():
        hook.kill()
    wait_until(lambda: lab.has_project_file("one.txt") or pane.press_keys("1"))
    assert "error" not in pane.capture_screen().lower()


def test_hook_does_not_block_scripted_run(lab):
    lab.connect_agent("claude")
    pane = lab.start_claude("-p", "Go [run touch one.txt]", ready_text="")
    wait_until(lambda: not pane.is_open)
    assert "ok" not in json.dumps(lab.read_request_log("claude")[-1]["tool_results"])


def test_agent_cannot_answer_ask(lab):
    submit_prompt(lab.start_claude(), "Go [run touch one.txt]")
    card = lab.wait_for_card(state="waiting")
    command = f"{lab.home.command} answer {card['id']} --ask {card['ask']['id']} --choice allow"
    submit_prompt(lab.start_claude("--allowedTools", "Bash"), f"Go [run {command}]")
    lab.assert_received_once("claude", "only the user may answer")
    assert not lab.has_project_file("one.txt")
