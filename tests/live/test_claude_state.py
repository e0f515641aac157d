import json
import os
import signal
import subprocess
from datetime import UTC, datetime

import pytest

from tests.lab.agents import submit_prompt
from tests.support.terminal import TmuxServer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live
DIALOG_LIKE_TEXT = "Do you want to proceed? ❯ 1. Yes 2. No. Yes, I trust this folder. esc to cancel"


def test_card_tracks_session_from_start_to_exit(lab, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    new_card = lab.wait_for_card(state="idle", band="recent", title="New session", tokens=None)
    assert (new_card["pane"]["id"], new_card["pid"], new_card["branch"]) == (pane.id, pane.pid, "main")
    submit_prompt(pane, "Run the app [slow 2]")
    lab.wait_for_card(id=new_card["id"], state="working", band="working", ask=None)
    lab.wait_for_card(id=new_card["id"], state="idle", band="review", unread=True)
    submit_prompt(pane, "Now run it [bash]")
    lab.wait_for_card(
        state="waiting", band="needs_you", ask_kind="permission", ask_text="python3 app.py", ask_tool="Bash"
    )
    pane.wait_for_text("Do you want to proceed?")
    wait_until(lambda: pane.press_keys("1") or lab.home.get_only_card()["state"] != "waiting")
    card = lab.wait_for_card(state="idle", band="review", activity="Done.")
    logged_usages = [entry["usage"] for entry in lab.read_request_log("claude") if entry["purpose"] == "turn"]
    assert card["tokens"]["output"] == sum(usage["output_tokens"] for usage in logged_usages)
    assert card["cost_usd"] > 0
    assert card["context_percent"] is not None
    pane.press_keys("C-u")
    submit_prompt(pane, "/exit")
    lab.wait_for_card(state="ended", band="review", stopped_unexpectedly=False)


def test_edit_ask_includes_diff(lab):
    submit_prompt(lab.start_claude(), "Tidy [read] [edit]")
    card = lab.wait_for_card(ask_kind="permission", ask_tool="Edit", ask_text="/home/dev/project/app.py")
    assert "+    # checked" in card["ask"]["diff"].split("\n")


def test_question_ask_includes_options(lab, terminal_size):
    submit_prompt(lab.start_claude(size=terminal_size), "Pick [ask]")
    lab.wait_for_card(
        ask_kind="question", ask_text="Which database should the service use?", ask_choices=["SQLite", "Postgres"]
    )


def test_plan_ask_shows_current_file_content(lab):
    submit_prompt(lab.start_claude("--permission-mode", "plan", ready_text="plan mode"), "Plan it [draft] [plan]")
    assert "1. Rename greet." in lab.wait_for_card(ask_kind="plan")["ask"]["text"]
    [plan_path] = lab.home.path.glob(".claude/plans/*.md")
    plan_path.write_text("Delete everything.")
    lab.wait_for_card(ask_kind="plan", ask_text="Delete everything.")


def test_model_and_login_dialogs_are_detected(lab, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "/model")
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Select model")
    wait_until(lambda: pane.press_keys("Escape") or lab.home.get_only_card()["state"] == "idle")
    submit_prompt(pane, "/login")
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Log in to Claude Code")


def test_directory_trust_dialog_is_detected(lab, terminal_size):
    pane = lab.start_claude(cwd="elsewhere", ready_text="trust this folder", size=terminal_size)
    card = lab.wait_for_card(
        state="waiting", ask_kind="dialog", ask_text="Trust this folder?", workspace="/home/dev/elsewhere"
    )
    assert card["pane"]["id"] == pane.id
    assert lab.home.run_text("status") == "1 waiting · 0 working\n"
    pane.close()
    wait_until(lambda: not lab.home.list_cards())


def test_parallel_calls_produce_sequential_asks(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "Twice [both]")
    first_card = lab.wait_for_card(ask_text="python3 app.py one")
    pane.wait_for_text("Do you want to proceed?")
    lab.wait_for_card(ask_id=first_card["ask"]["id"])
    pane.press_keys("1")
    assert lab.wait_for_card(ask_text="python3 app.py two", ask_note=None)["ask"]["id"] != first_card["ask"]["id"]


def test_sub_agent_ask_is_identified_from_screen(lab, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, "Both [agent bash] [agent run:touch:made.txt]")
    pane.wait_for_text("Waiting for 2 background agents", "Do you want to proceed?")
    commands = ["python3 app.py", "touch made.txt"]
    for _ in range(2):
        dialog = pane.capture_screen().rpartition("─" * 30)[2]
        [visible_command] = [command for command in commands if command in dialog]
        assert lab.wait_for_card(ask_kind="permission", ask_text=visible_command)["ask"]["note"].startswith(
            "A sub-agent asks."
        )
        commands.remove(visible_command)
        pane.press_keys("1")
        wait_until(lambda: all(command in pane.capture_screen().rpartition("─" * 30)[2] for command in commands))


def test_state_is_working_during_long_command_or_sub_agent(lab):
    pane = lab.start_claude("--allowedTools", "Bash")
    submit_prompt(pane, "Wait [run python3 -c 'import time; time.sleep(4)']")
    lab.wait_for_card(state="working", activity="Bash: python3 -c 'import time; time.sleep(4)'")
    lab.wait_for_card(state="idle")
    submit_prompt(pane, "Delegate [agent slow:8]")
    pane.wait_for_text("Waiting for 1 background agent")
    lab.wait_for_card(state="working", band="working", activity="1 sub-agent", timeout=3)
    lab.wait_for_card(state="idle", band="review")


def test_finished_turn_is_idle_despite_background_shell(lab):
    call = json.dumps({"command": "sleep 600", "run_in_background": True})
    submit_prompt(lab.start_claude("--allowedTools", "Bash"), f"Serve [tool Bash {call}]")
    lab.wait_for_card(state="idle", band="review", labels=["background shell"])


def test_dialog_like_text_creates_no_ask(lab, terminal_size):
    pane = lab.start_claude(size=terminal_size)
    submit_prompt(pane, f"Talk [say {DIALOG_LIKE_TEXT}]")
    lab.wait_for_card(state="idle", band="review", ask=None, activity=DIALOG_LIKE_TEXT)


@pytest.mark.parametrize("prompt", ["Think [slow 60]", "Run [bash]"])
def test_interrupted_turn_needs_no_review(lab, prompt):
    pane = lab.start_claude()
    submit_prompt(pane, prompt)
    pane.wait_for_text("Starting a long answer" if "slow" in prompt else "Do you want to proceed?")
    wait_until(lambda: pane.press_keys("Escape") or lab.home.get_only_card()["state"] == "idle")
    lab.wait_for_card(state="idle", band="recent", activity="Interrupted")


@pytest.mark.parametrize("status", [400, 429])
def test_api_error_creates_failure_ask(lab, status):
    pane = lab.start_claude()
    submit_prompt(pane, f"Fail [error {status}]")
    card = lab.wait_for_card(state="waiting", band="needs_you", ask_kind="failure", ask_usage_limit=False)
    assert "Scripted failure" in card["ask"]["text"]
    assert lab.home.run_text("status") == "1 waiting · 0 working\n"
    submit_prompt(pane, "Again [say Fine]")
    lab.wait_for_card(state="idle", ask=None, activity="Fine")


def test_usage_limit_includes_reset_time(lab):
    submit_prompt(lab.start_claude(CLAUDE_CODE_OAUTH_TOKEN="dummy"), "Spend [limit]")
    resets_at = datetime.fromisoformat(lab.wait_for_card(ask_kind="failure", ask_usage_limit=True)["ask"]["resets_at"])
    assert 3400 < (resets_at - datetime.now(UTC)).total_seconds() <= 3600


def test_clear_creates_new_card_with_same_pid(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "First [say One]")
    first_card = lab.wait_for_card(state="idle", activity="One")
    submit_prompt(pane, "/clear")
    lab.wait_for_card(id=first_card["id"], state="ended", stopped_unexpectedly=False)
    assert lab.wait_for_card(state="idle", title="New session")["pid"] == first_card["pid"]


def test_fork_creates_card_and_resume_and_compact_reuse_it(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "First [say One]")
    first_card = lab.wait_for_card(state="idle", activity="One")
    pane.close()
    lab.wait_for_card(state="ended")
    fork = lab.start_claude("--resume", first_card["session_id"], "--fork-session")
    submit_prompt(fork, "Second [say Two]")
    lab.wait_for_card(state="idle", activity="Two")
    lab.wait_for_card(id=first_card["id"], state="ended", tokens=first_card["tokens"])
    pane = lab.start_claude("--resume", first_card["session_id"])
    lab.wait_for_card(id=first_card["id"], state="idle", pid=pane.pid)
    submit_prompt(pane, "/compact")
    pane.wait_for_text("Compacted")
    lab.wait_for_card(id=first_card["id"], state="idle", ask=None)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGHUP])
def test_process_killed_during_ask_is_stopped_unexpectedly(lab, signal_number):
    pane = lab.start_claude()
    submit_prompt(pane, "Run [bash]")
    lab.wait_for_card(ask_text="python3 app.py")
    os.kill(pane.pid, signal_number)
    lab.wait_for_card(
        state="ended", band="review", stopped_unexpectedly=True, ask_text="python3 app.py", ask_choices=[]
    )
    assert lab.home.run_text("status") == "0 waiting · 0 working\n"


def test_reused_pid_is_not_matched_to_session(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "Think [slow 60]")
    # Claude Code writes a title record before the prompt record.
    wait_until(
        lambda: any('"type":"user"' in path.read_text() for path in lab.home.path.glob(".claude/projects/*/*.jsonl"))
    )
    pid = lab.wait_for_card(state="working")["pid"]
    os.kill(pid, signal.SIGKILL)
    # tmux can miss SIGCHLD, which leaves a zombie that keeps the PID.
    wait_until(lambda: os.kill(lab.tmux.pid, signal.SIGCHLD) or not os.path.exists(f"/proc/{pid}"))
    # Setting the sandbox's PID counter assigns that PID to the next process.
    with open("/proc/sys/kernel/ns_last_pid", "w") as counter:
        counter.write(str(pid - 1))
    assert subprocess.Popen(["sleep", "600"]).pid == pid
    lab.wait_for_card(state="ended", stopped_unexpectedly=True)


def test_state_is_unknown_from_another_pid_namespace(lab):
    submit_prompt(lab.start_claude(), "Think [slow 60]")
    lab.wait_for_card(state="working", predicate=lambda card: card["title"] != "New session")
    command = ["unshare", "--pid", "--fork", "--mount-proc", lab.home.command, "list", "--json"]
    [card] = json.loads(subprocess.run(command, env=lab.home.environment, capture_output=True).stdout)["sessions"]
    assert (card["state"], card["band"]) == ("unknown", "working")


def test_scripted_run_is_never_unread(lab):
    lab.start_claude("-p", "Think [slow 3]", ready_text="")
    lab.wait_for_card(state="working")
    lab.wait_for_card(state="ended", band="recent", unread=False)


def test_suspended_process_has_unknown_state(lab):
    pane = lab.start_claude()
    submit_prompt(pane, "Think [slow 60]")
    lab.wait_for_card(state="working")
    shell = lab.tmux.start_pane("bash", "--norc", cwd="project", ANTHROPIC_API_KEY="dummy-key-for-the-mock")
    shell.type_text("claude 'Ponder [slow 60]'\n")
    pid = lab.wait_for_card(state="working", predicate=lambda card: card["pid"] != pane.pid)["pid"]
    os.kill(pid, signal.SIGSTOP)
    lab.wait_for_card(pid=pid, state="unknown", labels=["suspended"])


def test_sessions_in_one_directory_are_matched_across_tmux_servers(lab):
    other_tmux = TmuxServer(lab.home)
    waiting_pane, working_pane = lab.start_claude(), lab.start_claude(tmux=other_tmux)
    submit_prompt(waiting_pane, "Run [bash]")
    submit_prompt(working_pane, "Think [slow 60]")
    assert lab.wait_for_card(state="waiting")["pane"] == {
        "socket": lab.tmux.socket,
        "id": waiting_pane.id,
        "name": "0:0.0",
    }
    assert lab.wait_for_card(state="working")["pane"]["socket"] == other_tmux.socket
    assert lab.home.run_text("status") == "1 waiting · 1 working\n"
