"""Posting items from a shell, and the user's actions on them."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from agent_inbox.inbox.schema import INBOX_SPEC
from agent_inbox.storage import open_database
from tests.service.test_mcp_server import register_as_claude
from tests.support.inbox import execute_sql, expire_items, list_items, reset_rate_limits, start_command
from tests.support.transcripts import UNSAFE_TEXT, ClaudeTranscript
from tests.support.waiting import wait_until

DEPLOY_ARGUMENTS = (
    "ask",
    "Ship it?",
    "--action",
    "make deploy",
    "--risk",
    "Downtime",
    "--approve",
    "Deploy",
    "--choice",
    "Hold",
)
REGION_ARGUMENTS = ("ask", "Which region?", "--choice", "Frankfurt", "--choice", "Dublin")


def post_item(home, *arguments, **options):
    item_id = home.run_json(*arguments, **options)["id"]
    reset_rate_limits(home)
    return item_id


def get_item(home, item_id):
    return next(item for item in list_items(home) if item["id"] == item_id)


def copy_item(home, copy_count, card_expression="card"):
    """Insert `copy_count` copies of the first item with SQL, which bypasses the rate and item limits."""
    columns = "type, posting, version, source, script, created, updated, expires, unread, closed_as, closed"
    execute_sql(
        home,
        f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {copy_count})
        INSERT INTO items (id, card, {columns})
        SELECT 'i-copy' || i, {card_expression}, {columns} FROM n, (SELECT * FROM items LIMIT 1)""",
    )


@pytest.fixture
def start_waiter(home):
    """Return a function that starts `ask --wait` and returns the process and the item's id."""
    processes = []

    def start_process(*arguments):
        processes.append(process := start_command(home, *arguments, "--wait", "--json"))
        item_id = process.stderr.readline().split()[-1]
        wait_until(lambda: home.get_only_card()["state"] == "waiting")
        return process, item_id

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def wait_for_result(process):
    stdout, _ = process.communicate(timeout=30)
    return process.returncode, *(json.loads(stdout or "{}").get(name) for name in ("status", "answer"))


def test_script_gets_a_separate_card(home):
    text = "Backup done\n  12 GB,  [b]verbatim[/b] *as is*"
    item_id = post_item(home, "notify", "-", "--link", "https://example.com/log", stdin_text=text)
    card, item = home.get_only_card(), get_item(home, item_id)
    assert (card["provider"], card["band"], card["unread_items"], card["cost_usd"]) == ("script", "review", 1, None)
    assert item.items() >= {"type": "update", "title": "Backup done", "body": text, "session": card["id"]}.items()
    assert (item["unread"], item["status"], item["source"]) == (True, "open", "shell")
    assert "  12 GB,  [b]verbatim[/b] *as is*" in home.run_text("show", item_id)
    home.run_text("inbox", "read", item_id)
    assert (home.get_only_card()["band"], list_items(home, "--unread")) == ("recent", [])


def test_unsafe_text_is_sanitized(home):
    text = UNSAFE_TEXT.replace("\ud83d", "\udcff")
    post_item(home, "ask", text, "--title", text, "--choice", "\x1b[2J[/b]", "--dedupe-key", text)
    home.run_text("inbox", "status", text)
    [item_fields] = list_items(home)
    item_text = "".join((item_fields["title"], item_fields["body"], *item_fields["choices"]))
    for output in (home.run_text("inbox", "list"), home.run_text("list"), home.run_text("show", "script"), item_text):
        assert "[red]a[/tmp/x]" in output
        assert not {"\x1b", "\x9b", "\u202e"} & set(output)


def test_dedupe_key_updates_the_open_item_and_invalidates_its_ask_id(home):
    item_id = post_item(home, *REGION_ARGUMENTS, "--dedupe-key", "region")
    stale_ask_id = get_item(home, item_id)["ask"]
    home.run_text("inbox", "read", item_id)
    assert post_item(home, "ask", "Which zone?", "--choice", "Dublin", "--dedupe-key", "region") == item_id
    assert [(item["title"], item["unread"]) for item in list_items(home)] == [("Which zone?", True)]
    assert "has changed since you read it" in home.run_expecting_error(
        "answer", item_id, "--ask", stale_ask_id, "--choice", "Dublin"
    )
    home.run_text("answer", item_id, "--ask", get_item(home, item_id)["ask"], "--choice", "dublin")
    assert post_item(home, *REGION_ARGUMENTS, "--dedupe-key", "region") != item_id


def test_first_choice_closes_an_item_and_text_replies_can_follow(home):
    item_id = post_item(home, *REGION_ARGUMENTS, "--no-reply")
    assert (home.get_only_card()["band"], home.run_json("status")["waiting"]) == ("needs_you", 1)
    assert "takes one of: Frankfurt, Dublin" in home.run_expecting_error("answer", item_id, "--text", "Paris")
    assert "takes one of" in home.run_expecting_error("answer", item_id, "--choice", "Paris")
    assert home.run_json("answer", "script", "--choice", "Dublin")["receipt"] == "sent"
    assert "accepts only text" in home.run_expecting_error("answer", item_id, "--choice", "Frankfurt")
    for text in ("Zone b", "And tell me"):
        home.run_text("answer", item_id, "--text", text)
    closed_item = get_item(home, item_id)
    assert (closed_item["status"], closed_item["answer"], home.get_only_card()["band"]) == (
        "answered",
        "Dublin",
        "recent",
    )
    assert [reply["text"] for reply in closed_item["replies"]] == ["Dublin", "Zone b", "And tell me"]
    assert "already answered" in home.run_expecting_error("inbox", "withdraw", item_id)
    assert home.run_text("inbox", "wait", item_id) == "Dublin\n"


@pytest.mark.parametrize(("choice", "exit_code"), [("Deploy", 0), ("Hold", 1)])
def test_approval_determines_the_exit_code_of_a_waiting_script(home, start_waiter, choice, exit_code):
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS)
    assert "needs --ask" in home.run_expecting_error("answer", "script", "--choice", choice, exit_code=2)
    assert "takes one of" in home.run_expecting_error("answer", item_id, "--text", "Deploy")
    assert home.run_json("answer", item_id, "--choice", choice)["receipt"] == "taken"
    assert wait_for_result(process) == (exit_code, "answered", choice)


def test_expiry_never_approves(home, start_waiter):
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS)
    expire_items(home)
    assert wait_for_result(process) == (1, "expired", None)
    assert "is expired" in home.run_expecting_error("answer", item_id, "--choice", "Deploy")
    assert home.get_only_card()["band"] == "recent"


def test_approval_can_be_withdrawn_but_not_dismissed(home):
    item_id = post_item(home, *DEPLOY_ARGUMENTS)
    assert "cannot be dismissed" in home.run_expecting_error("inbox", "dismiss", item_id)
    assert "matches 0 items that you posted" in home.run_expecting_error(
        "inbox", "withdraw", item_id, cwd=home.make_directory("other")
    )
    home.run_text("inbox", "withdraw", item_id)
    assert get_item(home, item_id)["status"] == "withdrawn"


def test_approval_of_another_version_does_not_approve_a_waiting_script(home, start_waiter):
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS, "--dedupe-key", "deploy")
    post_item(home, *DEPLOY_ARGUMENTS, "--action", "make preview", "--dedupe-key", "deploy")
    assert "needs --ask" in home.run_expecting_error("answer", item_id, "--choice", "Deploy", exit_code=2)
    home.run_text("answer", item_id, "--ask", get_item(home, item_id)["ask"], "--choice", "Deploy")
    assert wait_for_result(process) == (1, None, None)


def test_dismissal_ends_a_wait_and_sigterm_withdraws_the_item(home, start_waiter):
    process, item_id = start_waiter(*REGION_ARGUMENTS)
    home.run_text("inbox", "dismiss", item_id)
    assert wait_for_result(process) == (1, "dismissed", None)
    process, item_id = start_waiter(*DEPLOY_ARGUMENTS)
    process.terminate()
    assert (wait_for_result(process)[0], get_item(home, item_id)["status"]) == (143, "withdrawn")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("notify", " "), "text is empty"),
        (("notify", "é" * 1025), "2,050 bytes; shorten it to 2,048"),
        (("notify", "a", "--title", "t" * 141), "141 characters; shorten it to 140"),
        (("notify", "a", "--link", "http://example.com"), "https://"),
        (("notify", "a", "--link", "https://example.com/" + "a" * 1005), "shorten it to 1,024"),
        (("ask", "a", *("--choice", "1", "--choice", "2", "--choice", "3", "--choice", "4")), "at most 3"),
        (("ask", "a", "--choice", "c" * 25), "shorten it to 24"),
        (("ask", "a", "--choice", "Yes", "--choice", "yes"), "same label"),
        (("ask", "a", "--no-reply"), "accepts no answer"),
        (("ask", "a", "--expires", "299s"), "from 5 minutes to 7 days"),
        (("ask", "a", "--expires", "7d1s"), "from 5 minutes to 7 days"),
        (("ask", "a", "--expires", "soon"), "is not a time"),
        (("ask", "a", "--expires", "6months"), "is not a time"),
        (("ask", "a", "--approve", "1", "--approve", "2", "--approve", "3"), "at least one that refuses"),
        (("ask", "a", "--approve", "Go", "--choice", "go"), "same label"),
        (("ask", "a", "--approve", "Go\udcfe", "--choice", "go\udcff"), "same label"),
        (("ask", " ", "--approve", "Go"), "text is empty"),
        (("inbox", "status", "s" * 281), "shorten it to 280"),
    ],
)
def test_validation_error_names_the_required_change(home, arguments, expected_message):
    assert expected_message in home.run_expecting_error(*arguments)
    assert home.list_cards() == []


def test_item_at_the_size_limits_is_accepted(home):
    link = "https://example.com/" + "a" * 1004
    post_item(home, "ask", "é" * 1024, "--title", "é" * 140, "--choice", "é" * 24, "--link", link, "--expires", "5m")
    assert list_items(home)[0]["body"] == "é" * 1024


@pytest.fixture
def agent_variables(home):
    """Environment variables that attribute a command to an agent. The test process is registered as that agent."""
    with register_as_claude(home, ClaudeTranscript(home)):
        yield {"AGENT_INBOX_PROCESS_TREE": str(os.getppid())}


def test_agent_rate_limit_exempts_job_results_and_withdrawals(home, agent_variables):
    item_id = home.run_json("notify", "One", **agent_variables)["id"]
    execute_sql(home, "UPDATE posters SET rested_at = ?", time.time() + 600)
    assert "then one every 5 seconds; try again in" in home.run_expecting_error("notify", "Two", **agent_variables)
    reset_rate_limits(home)
    execute_sql(
        home,
        "INSERT INTO writes SELECT card, at FROM writes, json_each(?)",
        str([0] * 58),
    )
    post_item(home, "notify", "The sixtieth", **agent_variables)
    assert "60 writes in a day" in home.run_expecting_error("notify", "One more", **agent_variables)
    home.run_text("run", "--", "true", **agent_variables)
    home.run_text("inbox", "withdraw", item_id, **agent_variables)
    assert [item["type"] for item in list_items(home, "--status", "open", **agent_variables)] == [
        "job_finished",
        "update",
    ]


def test_agent_open_item_limit_evicts_a_read_update(home, agent_variables):
    item_id = post_item(home, "notify", "One", "--dedupe-key", "one", **agent_variables)
    copy_item(home, 9)
    assert "you have 10 open items; withdraw one" in home.run_expecting_error(*REGION_ARGUMENTS, **agent_variables)
    post_item(home, "notify", "Again", "--dedupe-key", "one", **agent_variables)
    execute_sql(home, "UPDATE items SET unread = 0 WHERE id = ?", item_id)
    post_item(home, *REGION_ARGUMENTS, **agent_variables)
    assert len(list_items(home, "--status", "open", **agent_variables)) == 10


def test_agent_is_limited_to_one_open_approval(home, agent_variables):
    item_id = post_item(home, *DEPLOY_ARGUMENTS, **agent_variables)
    assert f"already have an open approval, {item_id}" in home.run_expecting_error(*DEPLOY_ARGUMENTS, **agent_variables)


def test_total_open_item_count_is_limited(home):
    post_item(home, *REGION_ARGUMENTS)
    copy_item(home, 99, "'script:' || i")
    assert "full, with 100 open items" in home.run_expecting_error(*REGION_ARGUMENTS)
    home.run_text("run", "true")
    home.run_text("notify", "Done")


def test_closed_item_retention_is_30_days_and_2000_items(home):
    home.run_text("inbox", "dismiss", old_item_id := post_item(home, "notify", "Old"))
    copy_item(home, 2005)
    execute_sql(home, "UPDATE items SET closed = closed - 31 * 86400 WHERE id = ?", old_item_id)
    listed_ids = {item["id"] for item in list_items(home, "--limit", 5000)}
    assert (len(listed_ids), old_item_id in listed_ids) == (2000, False)
    post_item(home, "notify", "New")
    assert execute_sql(home, "SELECT count(*) FROM items") == [(2001,)]
    page = home.run_json("inbox", "list", "--limit", 1000, "--offset", 1000)
    assert (len(page["items"]), page["next_offset"]) == (1000, 2000)


def test_script_status_shows_the_latest_text_and_creates_no_item(home):
    home.run_text("inbox", "status", "Starting")
    home.run_text("inbox", "status", "Step 1 of 3")
    card = home.get_only_card()
    assert (card["status_line"]["text"], card["band"], card["unread"], list_items(home)) == (
        "Step 1 of 3",
        "recent",
        False,
        [],
    )
    home.run_text("inbox", "status", "")
    assert home.list_cards() == []


def test_agent_status_is_limited_to_one_change_per_30_seconds(home, agent_variables):
    home.run_text("inbox", "status", "Step 1 of 3", **agent_variables)
    home.run_text("inbox", "status", "", **agent_variables)
    assert "once in 30 seconds" in home.run_expecting_error("inbox", "status", "Step 2 of 3", **agent_variables)


@pytest.mark.parametrize(
    ("script", "exit_code", "expected_type", "expected_text"),
    [
        ("cat; echo oops >&2", 0, "job_finished", "Exit status 0"),
        ("cat; echo oops >&2; exit 3", 3, "job_failed", "Exit status 3"),
        ("cat; echo oops >&2; kill -9 $$", 137, "job_failed", "signal 9"),
    ],
)
def test_run_forwards_streams_and_exit_code(home, script, exit_code, expected_type, expected_text):
    result = home.run_command(
        "run", "--title", "Nightly", "--", "sh", "-c", script, "--help", "é" * 3000, stdin_text="in\x1b[0m"
    )
    assert (result.returncode, result.stdout, result.stderr) == (exit_code, "in\x1b[0m", "oops\n")
    [job_item] = list_items(home)
    assert (job_item["type"], job_item["title"]) == (expected_type, "Nightly")
    assert expected_text in job_item["body"]


def test_run_posts_a_failure_for_a_missing_or_terminated_job(home):
    assert home.run_command("run", "--", "no-such-program").returncode == 127
    process = start_command(home, "run", "--", "sh", "-c", "echo ready; exec sleep 600")
    process.stdout.readline()
    process.terminate()
    process.communicate(timeout=30)
    assert (process.returncode, [item["type"] for item in list_items(home)]) == (143, ["job_failed"] * 2)


def test_inaccessible_inbox_is_reported_and_does_not_stop_a_job(home):
    home.make_directory(".local/share/agent-inbox/inbox.db")
    assert "cannot be reached" in home.run_expecting_error("notify", "Hello")
    assert "use the MCP tool ask_human" in home.run_expecting_error("ask", "Hello?", CODEX_SESSION_ID="1")
    result = home.run_command("run", "--", "sh", "-c", "echo done; exit 4")
    assert (result.returncode, result.stdout) == (4, "done\n")
    assert "was not posted" in result.stderr


def test_session_id_variables_do_not_change_the_caller_identity(home, fake_agents):
    fake_agents.start_claude(session := ClaudeTranscript(home).add_turn())
    variable_names = ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "PI_SESSION_ID", "GEMINI_SESSION_ID")
    item_id = post_item(home, "notify", "Hello", **dict.fromkeys(variable_names, session.session_id))
    assert get_item(home, item_id)["provider"] == "script"


def test_session_asks_and_finished_turns_are_listed_once_and_can_be_dismissed(home, fake_agents):
    home.list_cards()
    ClaudeTranscript(home).add_turn("Tidy up", "All tidy.")
    waiting_session = ClaudeTranscript(home)
    registry = fake_agents.start_claude(waiting_session)
    waiting_session.add_prompt("Build").add_call("Bash", {"command": "make"})
    registry.set_status("waiting", "permission prompt")
    items = list_items(home)
    assert [(item["type"], item["body"], item["source"]) for item in items] == [
        ("action_needed", "make", "session"),
        ("finished", "All tidy.", "session"),
    ]
    assert list_items(home) == items
    home.run_text("inbox", "read", items[1]["id"])
    home.run_text("inbox", "dismiss", items[0]["id"])
    assert [(item["status"], item["unread"]) for item in list_items(home)] == [("dismissed", False), ("open", False)]
    card = home.run_json("show", waiting_session.id)["session"]
    assert (card["state"], card["band"], card["answer"]) == ("waiting", "recent", None)
    waiting_session.add_result().add_call("Bash", {"command": "make clean"}, "toolu_2")
    registry.set_status("waiting", "permission prompt")
    assert home.run_json("show", waiting_session.id)["session"]["band"] == "needs_you"


def test_fifty_concurrent_posters_lose_no_acknowledged_item(home):
    def start_poster(number):
        """Start a process that imports its modules, prints an empty line, and posts when its stdin closes."""
        imports = "import agent_inbox.integration.inbox_client, agent_inbox.cli.app as app"
        program = f"{imports}; print(flush=True); app.run_cli(['notify', '-'])"
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=home.make_directory(f"job-{number}"),
            env=home.environment,
            text=True,
            **pipes,
        )

    processes = [start_poster(number) for number in range(50)]
    for process in processes:
        process.stdout.readline()
    for number, process in enumerate(processes):
        with process.stdin:
            process.stdin.write(f"Post {number}")
    processes_to_kill = random.Random(5).sample(processes, 15)
    for process in processes_to_kill:
        # Kill each process during a write transaction, or after all writers have exited.
        while not (home.data_directory / "inbox.db-journal").exists() and any(
            writer.poll() is None for writer in processes
        ):
            pass
        if process.poll() is None:
            os.kill(process.pid, signal.SIGKILL)
    acknowledged = {}
    for number, process in enumerate(processes):
        with process.stdout:
            acknowledged[process.stdout.read().strip()] = f"Post {number}"
        assert process.wait() == 0 or process in processes_to_kill
    acknowledged.pop("", None)
    assert 35 <= len(acknowledged) < 50
    assert acknowledged.items() <= {(item["id"], item["body"]) for item in list_items(home)}
    assert execute_sql(home, "PRAGMA integrity_check") == [("ok",)]


def test_format_1_inbox_migrates_without_data_loss(home):
    session = ClaudeTranscript(home).add_turn()
    with closing(open_database(home.data_directory, INBOX_SPEC._replace(migrations=INBOX_SPEC.migrations[:1]))) as db:
        db.execute("INSERT INTO marks (card, name) VALUES (?, 'Mine')", (session.id,))
        db.execute("INSERT INTO drafts VALUES (?, 'Half a thought')", (session.id,))
        db.execute(
            """INSERT INTO answers (card, answer, created, changed, status, detail, trace)
            VALUES (?, CAST('{"text":"Later"}' AS BLOB), 1, 1, 'failed', 'Not sent.', '{}')""",
            (session.id,),
        )
    card = home.get_only_card()
    assert (card["title"], card["draft"], card["answer"]["text"]) == ("Mine", "Half a thought", "Later")
    post_item(home, "notify", "Hello")


def test_narrow_board_answers_reads_filters_and_browses_items(home, tmux, start_waiter):
    post_item(home, "notify", "Backup done")
    home.run_command("run", "--title", "Nightly", "false")
    question_id = post_item(home, *REGION_ARGUMENTS)
    process, _ = start_waiter(*DEPLOY_ARGUMENTS)
    board = tmux.start_board(size=(45, 40))
    board.wait_for_text("Needs you 1", "Approval: Ship it?", "make deploy", "Downtime", "4 unread")
    board.press_keys("d")
    board.wait_for_text("cannot be dismissed")
    board.press_keys_when_stable("1")
    assert wait_for_result(process) == (0, "answered", "Deploy")
    board.wait_for_text("Question: Which region?")
    board.press_keys("r")
    board.type_text("Paris")
    board.press_keys("Enter")
    board.wait_for_text("Review 1", "Job failed: Nightly")
    board.press_keys("f", "4")
    board.wait_for_text("4 Update")
    board.press_keys("4")
    board.wait_for_text("Filter: update", "Update: Backup done")
    board.press_keys("q")
    board = tmux.start_board(size=(45, 40))
    board.wait_for_text("Filter: update")
    board.press_keys("Escape")
    board.wait_until_absent("Filter: update")
    board.press_keys("M")
    board.wait_for_text("History 1 ")
    board.press_keys("X")
    board.wait_for_text("2 read items")
    wait_until(lambda: not list_items(home, "--status", "open"))
    board.press_keys("I")
    board.wait_for_text("Update: Backup done · dismissed", "2 Question: Which region?")
    board.press_keys("2")
    board.wait_for_text("You: Paris")
    board.press_keys("r")
    board.type_text("or Lyon")
    board.press_keys("Enter")
    board.wait_for_text("You: Paris", "You: or Lyon")
    assert get_item(home, question_id)["answer"] == "Paris"


def test_board_shows_away_mode_and_uncovered_sessions(home, tmux, fake_agents):
    fake_agents.start_claude(ClaudeTranscript(home).add_turn("Fix the cart"))
    board = tmux.start_board()
    board.wait_for_text("Fix the cart")
    board.press_keys("w")
    board.wait_for_text("AWAY")
    board.press_keys("W")
    board.wait_for_text("Not covered", "Run `agent-inbox connect claude`")
    assert home.run_json("away")["away"] is True
    home.run_text("away", "off")
    board.wait_until_absent("AWAY")
