"""Which answers release a waiting script, and with what exit status."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.service.test_system_failures import FAILURE_INJECTION_SCRIPT
from tests.support.home import COMMAND
from tests.support.hosts import RemoteHost
from tests.support.inbox import execute_sql, list_items
from tests.support.waiting import wait_until

DEPLOY_ARGUMENTS = ("ask", "Ship it?", "--approve", "Deploy", "--choice", "Hold")


@pytest.fixture
def start_waiter(home):
    """Start a command that waits, and return its process and its item's id."""
    processes = []

    def start_process(*arguments, wrapper=(), stdout=subprocess.PIPE):
        process = subprocess.Popen(
            [*wrapper, COMMAND, *arguments],
            cwd=home.path,
            env=home.environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        first_line = process.stderr.readline()
        assert first_line.startswith("Waiting"), first_line
        return process, first_line.split()[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


def get_item(home, item_id):
    return next(item for item in list_items(home) if item["id"] == item_id)


@pytest.mark.parametrize(
    ("options", "choices", "label", "exit_status"),
    [
        ("--choice Skip --approve Deploy", ["Deploy", "Skip"], "Skip", 1),
        ("--choice Skip --choice Deploy --approve Deploy", ["Deploy", "Skip"], "Deploy", 0),
        ("--approve Now --approve Tonight --choice Never", ["Now", "Tonight", "Never"], "Tonight", 0),
        ("--approve Stop", ["Stop", "Deny"], "Stop", 0),
        ("--approve Stop", ["Stop", "Deny"], "Deny", 1),
        ("--approve No --choice Yes", ["No", "Yes"], "No", 0),
        ("--action deploy", ["Approve", "Deny"], "Approve", 0),
    ],
)
def test_only_an_approving_choice_approves(home, start_waiter, options, choices, label, exit_status):
    process, item_id = start_waiter("ask", "Ship it?", *options.split(), "--wait", "--json")
    item = get_item(home, item_id)
    assert (item["type"], item["choices"]) == ("approval", choices)
    home.run_text("answer", item_id, "--choice", label)
    assert process.wait(30) == exit_status
    assert json.load(process.stdout)["approved"] is get_item(home, item_id)["approved"] is (exit_status == 0)


def test_custom_labels_without_approve_are_rejected_with_a_corrected_command(home):
    arguments = "ask", "Ship it?", "--action", "make deploy", "--choice", "Do not deploy", "--choice", "Deploy"
    message = home.run_expecting_error(*arguments, exit_code=2)
    assert list_items(home) == []
    command = message.partition("run: ")[2].replace("LABEL", "Deploy").replace("agent-inbox", COMMAND, 1)
    subprocess.run(["sh", "-c", command], cwd=home.path, env=home.environment, check=True, capture_output=True)
    [item] = list_items(home)
    assert (item["action"], item["approving_choices"]) == ("make deploy", ["Deploy"])


@pytest.mark.parametrize("width", [120, 45])
def test_board_and_show_mark_the_approving_choices(home, tmux, start_waiter, width):
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS, "--approve", "Tonight", "--wait")
    output = home.run_text("show", item_id)
    assert "1  Deploy · approves\n2  Tonight · approves\n3  Hold · denies\n" in output
    board = tmux.start_board(size=(width, 40))
    board.wait_for_text("Deploy · approves", "Tonight · approves", "3  Hold")
    board.press_keys_when_stable("3")
    assert process.wait(30) == 1


@pytest.mark.parametrize(
    ("choices", "answer_arguments", "exit_status"),
    [
        (("Yes", "nO"), ("--choice", "nO"), 1),
        (("Yes", "No"), ("--text", " no "), 1),
        (("Yes", "No"), ("--choice", "No", "--text", "it is Friday"), 1),
        (("Yes", "No"), ("--choice", "Yes"), 0),
        (("Cache", "No cache"), ("--choice", "No cache"), 0),
        ((), ("--text", "NO"), 0),
    ],
)
def test_choice_labeled_no_exits_with_status_1(home, start_waiter, choices, answer_arguments, exit_status):
    process, item_id = start_waiter("ask", "Deploy?", *(f"--choice={label}" for label in choices), "--wait")
    home.run_text("answer", item_id, *answer_arguments)
    assert (process.wait(30), home.run_command("inbox", "wait", item_id).returncode) == (exit_status, exit_status)


def test_failure_before_the_wait_exits_with_status_3(home):
    assert "is not a time" in home.run_expecting_error(*DEPLOY_ARGUMENTS, "--expires", "6months", "--wait", exit_code=3)
    assert "matches 0 items" in home.run_expecting_error("inbox", "wait", "i-missing", exit_code=3)
    settings_path = home.write_settings("not TOML")
    assert "config.toml" in home.run_expecting_error(*DEPLOY_ARGUMENTS, "--wait", exit_code=3)
    settings_path.unlink()
    (home.data_directory / "inbox.db").unlink()
    (home.data_directory / "inbox.db").mkdir()
    assert "cannot be reached" in home.run_expecting_error(*DEPLOY_ARGUMENTS, "--wait", exit_code=3)
    assert "cannot be reached" in home.run_expecting_error(*DEPLOY_ARGUMENTS, exit_code=1)


@pytest.mark.parametrize("arguments", [(*DEPLOY_ARGUMENTS, "--wait"), ("inbox", "wait", "i-")])
def test_crash_exits_with_status_3(home, arguments):
    home.run_text(*DEPLOY_ARGUMENTS)
    command = [sys.executable, "-c", FAILURE_INJECTION_SCRIPT, "inbox.items.ItemRepository.get_item", *arguments]
    result = subprocess.run(command, cwd=home.path, env=home.environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "crashed with ValueError" in result.stderr) == (3, True)


@pytest.mark.parametrize("failure_mode", ["dropped table", "corrupt file", "replaced file", "deleted item"])
def test_database_error_during_the_wait_exits_with_status_3(home, start_waiter, failure_mode):
    process, _ = start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    path = home.data_directory / "inbox.db"
    if failure_mode == "corrupt file":
        with path.open("r+b") as file:
            file.write(b"\xff" * 100)
    elif failure_mode == "replaced file":
        home.write_file("copy.db", path.read_bytes()).replace(path)
    else:
        execute_sql(home, "DROP TABLE items" if failure_mode == "dropped table" else "DELETE FROM items")
    assert process.wait(30) == 3


def test_one_approval_releases_one_waiter(home, start_waiter):
    waiters = [start_waiter(*DEPLOY_ARGUMENTS, "--dedupe-key", "deploy", "--wait") for _ in range(2)]
    [item] = list_items(home)
    waiters.append(start_waiter("inbox", "wait", item["id"]))
    home.run_text("answer", item["id"], "--ask", item["ask"], "--choice", "Deploy")
    assert sorted(process.wait(30) for process, _ in waiters) == [0, 1, 1]
    late_waiter = home.run_command("inbox", "wait", item["id"], "--json")
    assert (late_waiter.returncode, late_waiter.stdout) == (1, "")
    assert "already released another command" in late_waiter.stderr


def test_approval_without_a_waiter_is_consumed_once(home):
    item_id = home.run_json(*DEPLOY_ARGUMENTS)["id"]
    home.run_text("answer", item_id, "--choice", "Deploy")
    assert [home.run_command("inbox", "wait", item_id).returncode for _ in range(2)] == [0, 1]


def test_item_closes_when_its_last_waiter_is_killed(home, tmux, start_waiter):
    first_waiter, item_id = start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    second_waiter, _ = start_waiter("inbox", "wait", item_id)
    first_waiter.terminate()
    first_waiter.wait(30)
    board = tmux.start_board()
    board.wait_for_text("Needs you 1")
    second_waiter.kill()
    board.wait_until_absent("Needs you 1")
    assert "is withdrawn" in home.run_expecting_error("answer", item_id, "--choice", "Deploy")


def test_status_does_not_count_a_killed_waiter(home, start_waiter):
    process, _ = start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    assert home.run_json("status")["waiting"] == 1
    process.kill()
    process.wait()
    assert home.run_json("status")["waiting"] == 0


def test_waiter_under_nohup_ignores_sighup(home, start_waiter):
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS, "--wait", wrapper=["nohup"])
    os.kill(process.pid, signal.SIGHUP)
    home.run_text("answer", item_id, "--choice", "Deploy")
    assert process.wait(30) == 0


def test_scripts_in_one_directory_have_separate_limits(home, start_waiter):
    def run_script(ask_count):
        script = f'for number in $(seq {ask_count}); do "$0" ask "Ship $number?" --approve Ship || exit; done'
        return home.run_command(wrapper=["sh", "-c", script])

    result = run_script(11)
    assert (len(result.stdout.split()), "you have 10 open items" in result.stderr) == (10, True)
    assert run_script(1).returncode == 0
    start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    assert len(list_items(home, "--status", "open")) == 13


def test_burst_of_script_posts_is_stored(home):
    script = 'set -e; for number in $(seq 12); do "$0" notify "Step $number"; done; "$0" ask Done; true'
    home.run_text(wrapper=["sh", "-c", script])
    assert {item["title"] for item in list_items(home, "--unread")} == {
        "Done",
        *(f"Step {number}" for number in range(1, 13)),
    }


def test_update_overflow_closes_only_items_of_the_posting_script(home):
    other_script_item_id = home.run_text("notify", "Quiet", wrapper=["sh", "-c", '"$0" "$@"; true']).strip()
    template_item_id = home.run_json("notify", "Flood")["id"]
    columns = "card, type, posting, version, source, script, created, updated, expires"
    execute_sql(
        home,
        f"INSERT INTO items (id, {columns}) SELECT 'i-copy' || key, {columns}"
        " FROM (SELECT * FROM items WHERE id = ?) AS flood JOIN (SELECT key FROM json_each(?))",
        template_item_id,
        str([0] * 1005),
    )
    latest_id = home.run_json("notify", "Latest")["id"]
    open_ids = {item["id"] for item in list_items(home, "--status", "open", "--limit", 5000)}
    assert (len(open_ids), {other_script_item_id, latest_id} <= open_ids) == (1000, True)
    home.run_text(*DEPLOY_ARGUMENTS)


def test_locked_database_does_not_end_the_wait(home, start_waiter):
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    with closing(sqlite3.connect(home.data_directory / "inbox.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        # A post has the waiter's lock timeout, so by its failure the waiter has timed out too.
        assert "locked" in home.run_expecting_error("notify", "Blocked")
    home.run_text("answer", item_id, "--choice", "Deploy")
    assert process.wait(30) == 0


@pytest.fixture
def older_host(home):
    """A host whose stream omits the approval fields, as the release with database format 2 does."""
    host = RemoteHost(home)
    expression = r's/,"approving_choices":\[[^]]*\]//g; s/,"approves":true//g; s/"approves"/""/g'
    command = host.write_file("older", f"{COMMAND} $1 | sed -u '{expression}'")
    command.chmod(0o755)
    home.write_settings(f"[[hosts]]\nname = 'far'\ncommand = '{command}'")
    return host


def test_custom_approval_label_is_not_sent_to_an_older_host(home, older_host):
    item_id = older_host.run_json("ask", "Ship it?", "--approve", "Do not deploy", "--choice", "Deploy")["id"]
    output = home.run_text("show", item_id)
    assert ("No choice approves" in output, "Do not deploy" in output) == (True, False)
    assert "runs an older Agent Inbox" in home.run_expecting_error("answer", item_id, "--choice", "Do not deploy")
    older_host.run_text("answer", item_id, "--choice", "Do not deploy")
    assert (get_item(home, item_id)["answer"], get_item(home, item_id)["approved"]) == ("Do not deploy", False)


def test_default_labels_approve_on_an_older_host(home, older_host):
    item_id = older_host.run_json("ask", "Ship it?", "--action", "deploy")["id"]
    assert "Approve · approves" in home.run_text("show", item_id)
    home.run_text("answer", item_id, "--choice", "Approve")
    wait_until(lambda: get_item(home, item_id)["approved"])


def test_text_typed_after_the_reply_key_selects_no_choice(home, tmux, start_waiter):
    process, _ = start_waiter(*DEPLOY_ARGUMENTS, "--wait")
    board = tmux.start_board(size=(45, 30))
    board.wait_for_text("Deploy · approves")
    board.press_keys_when_stable("r")
    board.wait_for_text("Draft only", "Choose an option first")
    board.press_keys_when_stable("1")
    board.press_keys("Enter")
    board.wait_for_text("Not sent, and kept as a draft")
    assert (process.poll(), list_items(home)[0]["status"]) == (None, "open")
    board.press_keys_when_stable("2")
    assert process.wait(30) == 1
