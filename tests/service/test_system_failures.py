"""Failures of the clock, the file system, external programs and the terminal."""

import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.inbox import list_items
from tests.support.programs import UNPRIVILEGED_WRAPPER, require_programs
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript
from tests.support.waiting import wait_until

SECRET = "words of a transcript"
# Runs the real command, with the function named by `argv[1]` patched to raise an error that quotes a transcript.
FAILURE_INJECTION_SCRIPT = """
import pkgutil, sys
from agent_inbox.__main__ import main

owner, _, name = sys.argv.pop(1).rpartition(".")

def raise_error(*arguments, **options):
    message = " ".join(["words", "of", "a", "transcript"])
    raise ValueError(message)

setattr(pkgutil.resolve_name("agent_inbox." + owner), name, raise_error)
main()
"""


class FakeClock:
    """An adjustable wall clock for processes that run with the environment `variables`."""

    def __init__(self, home):
        self._path, self.offset = home.write_file("clock", "+0"), 0
        self.variables = {
            "LD_PRELOAD": glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")[0],
            "FAKETIME_TIMESTAMP_FILE": str(self._path),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # With that workaround, the GIL's timed waits spin, and threads run ten times slower.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def set_offset(self, offset):
        self.offset, temporary_path = offset, self._path.with_name("clock.new")
        temporary_path.write_text(f"{offset:+}")
        temporary_path.replace(self._path)

    def get_time(self):
        return time.time() + self.offset


@require_programs("faketime")
@pytest.mark.parametrize("offset", [-7200, 7200])
def test_board_and_commands_tolerate_a_clock_change(home, tmux, fake_agents, offset):
    clock = FakeClock(home)
    session = ClaudeTranscript(home).add_turn()
    pane, registry = fake_agents.start_claude_in_pane(tmux, session)
    home.run_text("notify", "Before")
    board = tmux.start_board(**clock.variables)
    board.wait_for_text("Fix the cart")
    clock.set_offset(offset)
    session.add_prompt(timestamp=clock.get_time()).add_call(
        "Bash", {"command": "make clean"}, timestamp=clock.get_time()
    )
    registry.set_status("waiting", "permission prompt", statusUpdatedAt=1000 * clock.get_time())
    board.wait_for_text("1 needs you", "make clean")
    home.run_text("notify", "After", **clock.variables)
    pane.close()
    board.wait_for_text("Stopped unexpectedly")
    assert home.get_totals(**clock.variables)["output"] == home.get_totals()["output"] == 200
    assert {item["body"] for item in list_items(home, "--type", "update")} == {"Before", "After"}


@require_programs("faketime")
def test_approval_expired_by_a_clock_change_is_rejected(home):
    clock = FakeClock(home)
    item_id = home.run_json("ask", "Deploy?", "--action", "deploy", "--risk", "downtime", "--expires", "1h")["id"]
    clock.set_offset(7200)
    assert home.run_command("answer", item_id, "--choice", "Approve", **clock.variables).returncode == 1
    assert (
        json.loads(home.run_command("inbox", "wait", item_id, "--json", **clock.variables).stdout)["status"]
        == "expired"
    )


@require_programs(*UNPRIVILEGED_WRAPPER[:1])
@pytest.mark.parametrize("path_kind", ["file", "directory"])
def test_unreadable_path_is_reported_and_indexed_once_readable(home, path_kind):
    CodexTranscript(home).add_prompt().add_usage().finish_turn()
    path = ClaudeTranscript(home).add_turn().path
    unreadable_path = path if path_kind == "file" else path.parent
    unreadable_path.chmod(0)
    assert home.get_diagnostics(wrapper=UNPRIVILEGED_WRAPPER) == {
        str(unreadable_path): "cannot be read: Permission denied"
    }
    report = home.run_json("usage", wrapper=UNPRIVILEGED_WRAPPER)
    assert (report["totals"]["output"], "could not be read" in str(report["coverage"])) == (100, True)
    unreadable_path.chmod(0o700)
    assert home.get_totals(wrapper=UNPRIVILEGED_WRAPPER)["output"] == 200


@pytest.mark.parametrize(
    "fifo_path",
    [
        ".claude/history.jsonl",
        ".claude/sessions/1.json",
        ".claude/settings.json",
        ".codex/session_index.jsonl",
        ".codex/config.toml",
        ".gemini/projects.json",
        ".gemini/settings.json",
        ".gemini/tmp/shop/.project_root",
        ".pi/agent/settings.json",
        "shop/.agent-inbox/runs.json",
        "shop/.git",
    ],
)
def test_fifo_at_an_input_path_does_not_block(home, fifo_path):
    ClaudeTranscript(home).add_turn()
    os.mkfifo(home.make_directory(os.path.dirname(fifo_path)) / os.path.basename(fifo_path))
    home.run_text("search", "--enable")
    assert home.run_json("sources")["sources"]
    assert home.get_only_card()["title"] == "Fix the cart"


@pytest.mark.parametrize("kind", ["fifo", "link"])
def test_fifo_or_symlink_that_replaces_a_transcript_is_not_opened(home, kind):
    session = ClaudeTranscript(home).add_turn()
    home.list_cards()
    credentials_path = home.write_file(".claude/.credentials.json", session.path.read_text().replace("Done.", SECRET))
    session.path.unlink()
    os.mkfifo(session.path) if kind == "fifo" else session.path.symlink_to(credentials_path)
    output = home.run_text("show", session.id, "--json")
    assert ("transcript gone" in output, SECRET in output) == (True, False)


def test_directory_symlink_cycle_is_traversed_once(home):
    session = ClaudeTranscript(home).add_turn()
    (session.path.parent / "again").symlink_to(session.path.parent.parent)
    assert (home.get_totals()["output"], home.get_diagnostics()) == (100, {})


@require_programs("unshare")
def test_board_polls_at_the_inotify_watch_limit(home, tmux):
    unshare_command = ["unshare", "--user", "--map-root-user", "sh", "-c"]
    set_limit_script = "echo 0 > /proc/sys/user/max_inotify_watches"
    if subprocess.run([*unshare_command, set_limit_script], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    ClaudeTranscript(home).add_turn("The first")
    board = tmux.start_pane(*unshare_command, f"{set_limit_script} && exec {home.command}")
    board.wait_for_text("The first")
    board.wait_for_stable_screen()
    CodexTranscript(home).add_prompt("The second").add_usage().finish_turn()
    ClaudeTranscript(home).add_turn("The third")
    board.wait_for_text("The second", "The third")
    assert not board.has_text("s sources")


def test_tmux_timeout_is_reported_and_cards_are_listed(home, tmux, fake_agents):
    session = ClaudeTranscript(home).add_prompt()
    fake_agents.start_claude_in_pane(tmux, session)[1].set_status("busy")
    os.kill(tmux.pid, signal.SIGSTOP)
    assert "timed out after" in home.get_diagnostics()[tmux.socket]
    assert home.get_only_card()["state"] == "working"


def test_git_timeout_is_reported(home):
    home.run_git("shop", "init")
    session = ClaudeTranscript(home).add_turn()
    home.write_file("bin/git", "#!/bin/sh\nsleep 600\n").chmod(0o755)
    details = home.run_json("show", session.id, PATH=f"{home.path}/bin:{os.environ['PATH']}")["session"]
    assert "git timed out after" in str(details["working_tree"])


def test_daemon_timeout_is_reported_and_open_files_are_used(home, fake_agents, monkeypatch):
    thread = CodexTranscript(home).add_prompt()
    # A socket's path must be short.
    monkeypatch.chdir(home.make_directory(".codex/app-server-control"))
    with socket.socket(socket.AF_UNIX) as unresponsive_socket, thread.path.open("a") as rollout:
        unresponsive_socket.bind("app-server-control.sock")
        unresponsive_socket.listen()
        fake_agents.start_process(
            "codex", ".codex/app-server-control", stdout=rollout, pass_fds=[unresponsive_socket.fileno()]
        )
    thread.add_event("turn_aborted").add_prompt()
    assert "open files are used instead" in str(home.get_diagnostics())
    assert home.get_only_card()["state"] == "working"


@pytest.mark.parametrize("exit_cause", ["closed", "killed"])
def test_board_exit_during_indexing_leaves_no_process(home, tmux, exit_cause):
    expected = home.generate_transcripts(150, 100)
    keepalive_pane = tmux.start_pane("sleep", "600")
    board = tmux.start_pane(home.command)
    process = psutil.Process(board.pid)
    processes = [process, *wait_until(process.children)]
    if exit_cause == "closed":
        board.close()
    else:
        process.kill()

    def has_exited(candidate):
        try:
            return candidate.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_exited, processes)), describe_failure=lambda: processes)
    assert (keepalive_pane.is_open, home.get_token_counts()) == (True, expected)


def test_board_that_ignores_sighup_exits_when_its_terminal_closes(home, tmux):
    tmux.start_pane("sleep", "600")
    board = tmux.start_pane("sh", "-c", f"trap '' HUP; exec {home.command}")
    board.wait_for_text("help")
    process = psutil.Process(board.pid)
    board.close()
    wait_until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("failing_function", "key", "expected_message"),
    [
        (
            "service.snapshots:SnapshotBuilder.build_snapshot",
            "R",
            "this board is not being updated: it failed with ValueError",
        ),
        ("service.queries:LocalQueries.get_details", "Enter", "It failed with ValueError"),
        ("service.queries:LocalQueries.build_economy_report", "e", "failed with ValueError"),
    ],
)
def test_worker_failure_is_shown_as_a_message(home, tmux, failing_function, key, expected_message):
    ClaudeTranscript(home).add_turn()
    board = tmux.start_pane(sys.executable, "-c", FAILURE_INJECTION_SCRIPT, failing_function)
    board.wait_for_text("help")
    board.press_keys(key)
    wait_until(
        lambda: expected_message.lower() in board.capture_screen().lower(), describe_failure=board.capture_screen
    )
    assert not board.has_text(SECRET)
    board.press_keys("?")
    board.wait_for_text("Move down")


@pytest.mark.parametrize(
    "command", ["tui.widgets.board:Board.build_content_row", "service.snapshots:SnapshotBuilder.build_snapshot list"]
)
def test_crash_report_contains_no_transcript_text(home, tmux, command):
    ClaudeTranscript(home).add_turn()
    script = home.write_file("broken.py", FAILURE_INJECTION_SCRIPT)
    pane = tmux.start_pane(
        "sh", "-c", f"{sys.executable} {script} {command}; echo status $?; sleep 600", size=(200, 200)
    )
    pane.wait_for_text("crashed with ValueError", "status 1")
    assert not pane.has_text(SECRET)


def test_pi_process_named_node_is_identified_by_its_extension(home, tmux, fake_agents):
    """On macOS, pi's process is named `node`, as is Gemini CLI's."""
    GeminiTranscript(home)
    session = PiTranscript(home).add_prompt()
    node = home.make_directory("bin") / "node"
    shutil.copy("/bin/sh", node)
    extension_script = (
        f"""(echo '{{"state": "busy"}}'; sleep 600) | {home.command} hook pi {session.session_id}; true"""
    )
    tmux.start_pane(node, "-c", extension_script, cwd="shop")
    wait_until(
        lambda: [(card["id"], card["state"]) for card in home.list_cards()] == [(session.id, "working")],
        describe_failure=home.list_cards,
    )


@pytest.mark.parametrize("name", ["node", "nodejs", "MainThread", "node-MainThread"])
def test_gemini_is_detected_under_each_node_process_name(home, tmux, fake_agents, name):
    pane = tmux.start_pane(*fake_agents.build_command(name), cwd="shop")
    tmux("select-pane", "-t", pane.id, "-T", "✦  Working… (shop)")
    session = GeminiTranscript(home).add_prompt()
    wait_until(
        lambda: [(card["id"], card["state"]) for card in home.list_cards()] == [(session.id, "working")],
        describe_failure=home.list_cards,
    )
