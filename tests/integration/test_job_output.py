"""A failed job keeps its last lines, and its streams and terminal behave as they do without `run`."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support.home import COMMAND
from tests.support.inbox import list_items, start_command
from tests.support.stored_data import list_files_containing
from tests.support.waiting import wait_until

TOKEN = "ghp_" + "A1b2C3d4" * 4
RUN = f"{COMMAND} run --"


def get_last_lines(home):
    [item] = wait_until(lambda: list_items(home, "--type", "job_failed"))
    assert len(item["body"].encode()) <= 2048
    return item["body"].partition("\n\nLast lines:\n")[2].splitlines()


def run_shell(home, script):
    command = ["bash", "-o", "pipefail", "-c", script]
    return subprocess.run(command, cwd=home.path, env=home.environment, capture_output=True, timeout=60)


def start_shell(tmux, **options):
    pane = tmux.start_pane("bash", "--norc", PS1="ready> ", **options)
    pane.wait_for_text("ready>")
    return pane


def enter_command(pane, command):
    pane.type_text(command)
    pane.press_keys("Enter")


def test_pipes_stay_separate_and_both_are_kept(home):
    result = home.run_command("run", "--", "sh", "-c", "echo broken >&2; seq 50000; exit 3")
    assert (result.returncode, result.stderr) == (3, "broken\n")
    assert result.stdout.split() == [str(number) for number in range(1, 50001)]
    assert get_last_lines(home) == [*map(str, range(49982, 50001)), "broken"]


def test_shared_pipe_keeps_the_order_of_both_streams(home):
    result = run_shell(
        home, f"{RUN} sh -c 'for n in $(seq 500); do echo o$n; echo e$n >&2; done; exit 1' 2>&1; echo end"
    )
    expected_lines = [f"{stream}{number}" for number in range(1, 501) for stream in "oe"]
    assert result.stdout.decode().split() == [*expected_lines, "end"]
    assert get_last_lines(home) == expected_lines[-20:]


@pytest.mark.parametrize("redirection", [">> log 2>&1", "2> log"])
def test_file_is_written_directly(home, redirection):
    home.write_file("log", "from an earlier job\n")
    run_shell(home, f"{RUN} sh -c 'test -f /dev/stderr && echo regular file >&2; exit 1' {redirection}")
    assert get_last_lines(home) == ["regular file"]


def test_successful_job_keeps_no_output(home):
    home.write_file("notes", "confidential\n")
    assert home.run_text("run", "--", "cat", "notes") == "confidential\n"
    assert not list_files_containing(home, "confidential")


def test_lines_are_masked_sanitized_and_bounded(home):
    key = "-----BEGIN PRIVATE KEY-----\n" + "A1b2keymaterial\n" * 40 + "-----END PRIVATE KEY-----\n"
    styled_token = f"\x1b]0;title\a\x1b[31mghp_\x1b[0m{TOKEN[4:]}"
    home.write_file("output", f"{key}{styled_token}\n10%\r100%\r\n{'x' * 190} {TOKEN}\nbell\a [b]\n{'é' * 900}")
    home.run_command("run", "--", "sh", "-c", "cat output; exit 1", "é" * 3000)
    expected_lines = ["[masked]", "[masked]", "100%", f"{'x' * 190} [masked]", "bell␇ [b]", "é" * 199 + "…"]
    assert get_last_lines(home) == expected_lines
    assert not list_files_containing(home, "A1b2C3d4") + list_files_containing(home, "keymaterial")


def test_binary_output_passes_through_and_is_not_kept(home):
    data = bytes(range(256)) * 4096
    home.write_file("data", data)
    assert run_shell(home, f"{RUN} sh -c 'cat data; echo full >&2; exit 1'").stdout == data
    assert get_last_lines(home) == ["full"]


def test_job_gets_sigpipe_when_its_reader_exits(home):
    result = run_shell(home, f"{RUN} yes | head -1")
    assert (result.returncode, result.stdout) == (128 + signal.SIGPIPE, b"y\n")


def test_closed_stream_stays_closed(home):
    assert run_shell(home, f"{RUN} sh -c 'test -e /dev/fd/2 || echo closed' 2>&-").stdout == b"closed\n"


@pytest.mark.parametrize("is_killed", [False, True])
def test_output_continues_after_run_has_exited(home, is_killed):
    os.mkfifo(home.path / "gate")
    script = "echo ready; cat gate" if is_killed else "echo ready; cat gate &"
    with start_command(home, "run", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "ready\n"
        if is_killed:
            process.kill()
        assert process.wait(30) == (-signal.SIGKILL if is_killed else 0)
        (home.path / "gate").write_text("late\n")
        assert process.stdout.read() == "late\n"


def test_sigterm_ends_a_job_whose_reader_is_stalled(home):
    with start_command(home, "run", "--", "sh", "-c", "head -c 100000 /dev/zero; echo full >&2; exec yes") as process:
        assert process.stderr.readline() == "full\n"
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


def test_job_has_the_real_terminal_and_its_lines_come_from_the_pane(home, tmux):
    pane = start_shell(tmux)
    enter_command(pane, "echo from an earlier command")
    script = "for n in 0 1 2; do tty <&$n; done; printf '\\033[31mName? \\033[0m'; read n; echo no $n >&2; exit 5"
    enter_command(pane, f"{RUN} sh {home.write_file('job', script)}; echo status $?")
    pane.wait_for_text("Name?")
    assert "\x1b[31mName?" in pane.capture_screen("-e")
    enter_command(pane, "Ada")
    pane.wait_for_text("status 5")
    assert get_last_lines(home) == [*[pane.get_variable("pane_tty")] * 3, "Name? Ada", "no Ada"]


@pytest.mark.parametrize("line_count", [0, 3, 75, 1000])
def test_pane_lines_are_found_after_the_history_is_trimmed(home, tmux, line_count):
    tmux("set", "-g", "history-limit", "20")
    pane = start_shell(tmux, size=(80, 24))
    enter_command(pane, f"seq -f old%g 100; {RUN} sh -c 'seq {line_count}; exit 1'")
    assert get_last_lines(home) == [str(number) for number in range(1, line_count + 1)][-20:]


def test_suspend_resize_interrupt_and_typeahead_work(home, tmux):
    script = "trap 'stty size' WINCH; trap 'echo caught; exit 9' INT; echo started; while :; do sleep 0.05; done"
    pane = start_shell(tmux)
    enter_command(pane, f"{RUN} sh {home.write_file('job', script)}")
    pane.wait_for_text("started")
    pane.press_keys("C-z")
    pane.wait_for_text("Stopped")
    assert (home.get_only_card()["state"], home.run_json("status")["working"]) == ("unknown", 0)
    enter_command(pane, "fg")
    wait_until(lambda: pane.get_variable("pane_current_command") != "bash")
    wait_until(lambda: home.get_only_card()["state"] == "working")
    tmux("resize-window", "-t", pane.id, "-x", "100", "-y", "30")
    pane.wait_for_text("30 100")
    pane.press_keys("C-c")
    assert "caught" in get_last_lines(home)[-1]
    enter_command(pane, "echo status $?")
    pane.wait_for_text("status 9")
    enter_command(pane, f"{RUN} sh -c 'until test -e stop; do sleep 0.05; done'")
    wait_until(lambda: any(card["state"] == "working" for card in home.list_cards()))
    enter_command(pane, "echo $((6 * 7)) typed ahead")
    home.write_file("stop", "")
    pane.wait_for_text("42 typed ahead")


def test_full_screen_job_reads_single_keys(home, tmux):
    script = "import curses; exit(curses.wrapper(lambda w: (w.addstr(5, 5, 'FULL' + 'SCREEN'), w.getch())[1]))"
    pane = start_shell(tmux)
    enter_command(pane, f"{RUN} {sys.executable} -c {shlex.quote(script)}; echo status $?")
    pane.wait_for_text("FULLSCREEN")
    pane.press_keys("a")
    pane.wait_for_text("status 97")
    assert get_last_lines(home) == []


@pytest.mark.parametrize("template", ["env -u TMUX {}", "{} &"])
def test_terminal_output_is_not_kept_outside_tmux_or_in_the_background(home, tmux, template):
    pane = start_shell(tmux)
    enter_command(pane, template.format(f"{RUN} sh -c 'test -t 1 && echo $((6 * 7)) on a terminal; exit 1'"))
    pane.wait_for_text("42 on a terminal")
    assert get_last_lines(home) == []
