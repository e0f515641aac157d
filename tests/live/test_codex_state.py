import os
import signal
from datetime import UTC, datetime

import psutil
import pytest

from tests.lab.agents import submit_prompt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live
QUESTION = "Which currency should totals use?"
NO_TITLE_ARGUMENTS = ("-c", "tui.terminal_title=[]")


def list_codex_daemons():
    return [
        process for process in psutil.process_iter() if process.name() == "codex" and "app-server" in process.cmdline()
    ]


def test_card_tracks_session_from_start_to_finish(lab, terminal_size):
    pane = lab.start_codex(size=terminal_size)
    new_card = lab.wait_for_card(state="idle", title="New session")
    submit_prompt(pane, "Wait SH{sleep 4}")
    lab.wait_for_card(id=new_card["id"], state="working", activity="shell: sleep 4")
    lab.wait_for_card(state="idle", band="review")
    submit_prompt(pane, "Now APPROVE")
    card = lab.wait_for_card(state="waiting", ask_kind="permission", ask_note="May I write outside the project?")
    assert card["ask"]["text"].startswith("touch ~/approved_")
    assert card["pane"]["id"] == pane.id
    assert lab.home.run_text("status") == "1 waiting · 0 working\n"
    pane.wait_for_text("Yes, proceed")
    pane.press_keys("y")
    card = lab.wait_for_card(state="idle", band="review", ask=None)
    logged_usages = [entry["usage"] for entry in lab.read_request_log("codex") if entry["kind"] == "turn"]
    assert card["tokens"]["output"] == sum(usage["output_tokens"] for usage in logged_usages)
    assert card["cost_usd"] > 0


def test_file_change_ask_includes_diff(lab):
    config = lab.home.path / ".codex/config.toml"
    config.write_text(config.read_text().replace("workspace-write", "read-only"))
    submit_prompt(lab.start_codex(), "Please PATCH")
    ask = lab.wait_for_card(ask_kind="permission", ask_tool="apply_patch")["ask"]
    assert "/home/dev/project/cart.py" in ask["text"]
    assert {"+one", "+two", " def total(prices):"} <= set(ask["diff"].split("\n"))


@pytest.mark.parametrize("arguments", [(), ("--no-daemon",)], ids=["daemon", "alone"])
def test_blocking_question_sets_waiting_state(lab, arguments):
    pane = lab.start_codex(*arguments)
    submit_prompt(pane, "/plan")
    pane.wait_for_text("Plan mode")
    submit_prompt(pane, "Choose PLANASK")
    lab.wait_for_card(state="waiting", ask_kind="question", ask_text=QUESTION, ask_choices=["Euro", "Dollar"])


def test_non_blocking_question_is_shown_while_working(lab):
    pane = lab.start_codex()
    submit_prompt(pane, "Choose ASK SH{sleep 4}")
    lab.wait_for_card(state="working", band="needs_you", ask_kind="question", ask_choices=["Euro", "Dollar"])
    lab.wait_for_card(state="waiting", band="needs_you", ask_text=QUESTION)


def test_sub_agent_approval_is_on_parent_card(lab):
    submit_prompt(lab.start_codex(), "Please DELEGATE")
    card = lab.wait_for_card(state="waiting", ask_kind="permission")
    assert card["ask"]["note"].startswith("A sub-agent asks.")
    assert card["ask"]["text"].startswith("touch ~/approved_")
    assert [listed_card["id"] for listed_card in lab.home.list_cards()] == [card["id"]]


@pytest.mark.parametrize("arguments", [(), ("--no-daemon",)], ids=["daemon", "alone"])
def test_failed_turn_and_interrupt_are_detected(lab, arguments):
    pane = lab.start_codex(*arguments)
    submit_prompt(pane, "Please ERROR")
    lab.wait_for_card(state="waiting", ask_kind="failure", ask_text="Scripted failure.")
    submit_prompt(pane, "Think SLOW")
    lab.wait_for_card(state="working", ask=None)
    pane.wait_for_text("to interrupt")
    pane.press_keys("Escape")
    lab.wait_for_card(state="idle", band="recent", activity="Interrupted")


def test_usage_limit_includes_reset_time(lab):
    submit_prompt(lab.start_codex(), "Spend LIMIT")
    resets_at = datetime.fromisoformat(lab.wait_for_card(ask_kind="failure", ask_usage_limit=True)["ask"]["resets_at"])
    assert 8800 < (resets_at - datetime.now(UTC)).total_seconds() <= 9000


def test_approval_stays_open_after_pane_closes(lab):
    pane = lab.start_codex()
    submit_prompt(pane, "Now APPROVE")
    lab.wait_for_card(state="waiting")
    pane.close()
    lab.wait_for_card(state="waiting", ask_kind="permission", pane=None, possible_panes=[])


def test_board_reconnects_without_starting_daemon_or_retaining_threads(lab):
    board = lab.tmux.start_board()
    board.wait_for_text("No sessions yet")
    assert not list_codex_daemons()
    pane = lab.start_codex()
    submit_prompt(pane, "Now APPROVE")
    board.wait_for_text("Needs you 1", "Run: touch ~/approved_")
    for daemon in list_codex_daemons():
        daemon.kill()
    pane.close()
    board.wait_for_text("Stopped unexpectedly")
    pane = lab.start_codex()
    submit_prompt(pane, "Again APPROVE")
    board.wait_for_text("Needs you 1", "Run: touch ~/approved_")
    pane.wait_for_text("Yes, proceed")
    pane.press_keys("y")
    second = lab.wait_for_card(state="idle", band="review")
    pane.close()
    lab.wait_for_card(id=second["id"], state="ended", timeout=150)
    [rollout] = lab.home.path.glob(f".codex/sessions/**/*{second['session_id']}.jsonl")
    assert "agent-inbox" not in rollout.read_text().partition("\n")[0]


def test_panes_are_matched_by_title_or_listed_when_ambiguous(lab):
    first, second = lab.start_codex(), lab.start_codex()
    wait_until(lambda: len(lab.home.list_cards()) == 2)
    for card in lab.home.list_cards():
        assert card["pane"] is None
        assert {pane["id"] for pane in card["possible_panes"]} == {first.id, second.id}
    assert "--pane" in lab.home.run_expecting_error("jump", card["id"])
    submit_prompt(first, "Now APPROVE")
    submit_prompt(second, "Think SLOW")
    lab.wait_for_card(state="waiting", predicate=lambda card: card["pane"] and card["pane"]["id"] == first.id)
    lab.wait_for_card(state="working", predicate=lambda card: card["pane"] and card["pane"]["id"] == second.id)


def test_fork_has_separate_card(lab):
    pane = lab.start_codex()
    submit_prompt(pane, "First")
    first = lab.wait_for_card(state="idle", band="review")
    fork = lab.start_codex("fork", first["session_id"])
    submit_prompt(fork, "Now APPROVE")
    assert lab.wait_for_card(state="waiting")["id"] != first["id"]
    lab.wait_for_card(id=first["id"], state="idle", tokens=first["tokens"])


def test_pane_title_determines_state_without_daemon(lab, terminal_size):
    pane = lab.start_codex("--no-daemon", size=terminal_size)
    lab.wait_for_card(state="idle", title="New session")
    submit_prompt(pane, "Wait SH{sleep 4} APPROVE")
    lab.wait_for_card(state="working", activity="shell: sleep 4")
    card = lab.wait_for_card(state="waiting", ask_kind="permission")
    assert card["ask"]["text"].startswith("touch ~/approved_")
    assert card["pane"]["id"] == pane.id
    assert not list_codex_daemons()
    os.kill(card["pid"], signal.SIGKILL)
    lab.wait_for_card(state="ended", band="review", stopped_unexpectedly=True, ask_text=card["ask"]["text"])
    lab.start_codex("resume", "--no-daemon", card["session_id"])
    lab.wait_for_card(id=card["id"], state="idle")


def test_state_is_unknown_without_daemon_and_pane_title(lab):
    pane = lab.start_codex("--no-daemon", *NO_TITLE_ARGUMENTS)
    submit_prompt(pane, "Now APPROVE")
    pane.wait_for_text("Yes, proceed")
    assert "cannot be told from a wait" in lab.wait_for_card(state="unknown", band="working")["evidence"]
    assert lab.home.run_text("status") == "0 waiting · 0 working · 1 unknown\n"


def test_scripted_run_is_never_unread(lab):
    lab.start_codex("exec", "Wait SH{sleep 4}", ready_text="")
    lab.wait_for_card(state="working", activity="shell: sleep 4")
    lab.wait_for_card(state="ended", band="recent", unread=False)


def test_dialog_like_text_creates_no_ask(lab, terminal_size):
    pane = lab.start_codex(size=terminal_size)
    submit_prompt(pane, "1. Trust this folder? Sign in with ChatGPT. Action Required")
    lab.wait_for_card(state="idle", band="review", ask=None)
    assert len(lab.home.list_cards()) == 1


def test_directory_trust_dialog_is_detected(lab, terminal_size):
    lab.home.run_git("elsewhere", "init")
    pane = lab.start_codex(cwd="elsewhere", ready_text="Trust this folder?", size=terminal_size)
    assert lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Trust this folder?")["pane"]["id"] == pane.id


def test_login_dialog_is_detected(lab, terminal_size):
    lab.home.write_file(".codex/config.toml", "check_for_update_on_startup = false\nfeatures.daemon_updates = false\n")
    lab.start_codex(ready_text="Sign in with ChatGPT", size=terminal_size)
    lab.wait_for_card(state="waiting", ask_kind="dialog", ask_text="Log in to Codex")
