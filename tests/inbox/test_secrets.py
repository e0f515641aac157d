"""Masking and retention of secrets in inbox.db. The token values are placeholders, not real keys."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pytest
from xxhash import xxh3_64_hexdigest

from tests.delivery.test_answers import PermissionRequest
from tests.service.test_mcp_server import register_as_claude
from tests.support.home import DATA_DIRECTORY
from tests.support.inbox import execute_sql, expire_items, list_items
from tests.support.stored_data import list_files_containing
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

TOKEN = "ghp_" + "a1B2" * 9
REPLY_TOKEN = "npm_" + "c3D4" * 9
# A title is truncated inside the token, where the remainder is too short to be recognised.
LONG_LINE = f"{'x' * 120} {TOKEN}"
AGENT_VARIABLES = {"AGENT_INBOX_PROCESS_TREE": str(os.getppid())}


def is_stored(home, text):
    """Return True if inbox.db contains the first 12 characters of `text`, including in free pages."""
    return text[:12].encode() in (home.data_directory / "inbox.db").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "secret"),
    [
        (("--title", f"Sync {TOKEN}", "--", "true"), TOKEN),
        (("--", "true", "x" * 115, TOKEN), TOKEN),
        (("--", "true", "x" * 1995, TOKEN), TOKEN),
        (("--", "env", "DB_PASSWORD=it's a horse staple", "true"), "horse staple"),
        (("--", "true", "--password", "horse staple"), "horse staple"),
        (("--", "sh", "-c", "true curl -u dev:hunter2 example.test"), "hunter2"),
    ],
)
def test_job_record_is_masked_before_truncation(home, arguments, secret):
    home.run_text("run", *arguments)
    [item] = list_items(home)
    assert "[masked]" in item["title"] + item["body"]
    assert not is_stored(home, secret)


def test_status_line_is_masked(home):
    home.run_text("inbox", "status", f"Using {TOKEN}")
    assert (home.get_only_card()["status_line"]["text"], is_stored(home, TOKEN)) == ("Using [masked]", False)


@pytest.mark.parametrize("close_action", ["dismiss", "withdraw", "expire"])
def test_item_is_verbatim_until_it_closes(home, close_action):
    link = f"https://example.test/?token={TOKEN}"
    item_id = home.run_json("ask", LONG_LINE, "--link", link, "--dedupe-key", TOKEN)["id"]
    assert (list_items(home)[0]["body"], list_items(home)[0]["link"]) == (LONG_LINE, link)
    if close_action == "expire":
        expire_items(home)
        home.run_text("status")
    else:
        home.run_text("inbox", close_action, item_id)
    assert not is_stored(home, TOKEN)
    assert list_items(home)[0]["title"] == list_items(home)[0]["body"] == f"{'x' * 120} [masked]"


def test_answer_is_verbatim_until_its_waiter_consumes_it(home):
    item_id = home.run_json("ask", LONG_LINE)["id"]
    home.run_text("answer", item_id, "--text", REPLY_TOKEN)
    assert (is_stored(home, TOKEN), list_items(home)[0]["answer"]) == (False, REPLY_TOKEN)
    assert home.run_text("inbox", "wait", item_id) == f"{REPLY_TOKEN}\n"
    assert not is_stored(home, REPLY_TOKEN)
    repeated_result = home.run_command("inbox", "wait", item_id)
    assert (repeated_result.returncode, repeated_result.stdout) == (3, "")


@pytest.mark.parametrize(("label", "exit_status"), [("TOKEN=aaaa", 0), ("TOKEN=bbbb", 1)])
def test_masking_does_not_change_the_approval_result(home, label, exit_status):
    item_id = home.run_json("ask", "Use it?", "--approve", "TOKEN=aaaa", "--choice", "TOKEN=bbbb")["id"]
    home.run_text("answer", item_id, "--choice", label)
    assert list_items(home)[0]["choices"] == ["TOKEN=[masked]"] * 2
    assert home.run_command("inbox", "wait", item_id).returncode == exit_status


def test_queued_reply_and_its_item_are_verbatim_until_the_reply_is_cancelled(home):
    session = ClaudeTranscript(home).add_turn()
    with register_as_claude(home, session):
        item_id = home.run_json("ask", f"Use {TOKEN}?", **AGENT_VARIABLES)["id"]
    assert home.run_json("answer", item_id, "--text", REPLY_TOKEN)["receipt"] == "held"
    assert home.get_only_card()["answer"]["text"] == REPLY_TOKEN
    home.run_text("cancel", session.id)
    assert not is_stored(home, REPLY_TOKEN)
    assert list_items(home, "--type", "question", "--status", "open")[0]["body"] == f"Use {TOKEN}?"


def test_ask_in_an_answer_is_masked_after_confirmed_delivery(home, fake_agents):
    agent = PermissionRequest(home, fake_agents, tool_input={"command": f"deploy {TOKEN}"}).wait_until_ready()
    agent.send_answer("--choice", "allow")
    assert agent.read_decision() == {"behavior": "allow"}
    agent.session.add_result()
    assert agent.get_card()["answer"]["receipt"] == "taken"
    assert not is_stored(home, TOKEN)


def test_masked_reply_is_not_classified_as_a_user_prompt(home):
    session = ClaudeTranscript(home).add_turn()
    for text in (f"Use {TOKEN}", "Then deploy"):
        home.run_text("send", session.id, text)
    checkpoint = json.dumps({"text": f"Use {TOKEN}"})
    execute_sql(home, "UPDATE answers SET status = 'taken', trace = ? WHERE id = 1", checkpoint)
    home.run_text("status")
    assert not is_stored(home, TOKEN)
    session.add_turn(f"Use {TOKEN}")
    assert home.get_only_card()["answer"]["receipt"] == "held"


def test_secret_dialog_answer_is_delivered_but_not_shown_or_stored(home, tmux, fake_agents):
    questions = [{"question": "Passphrase?", "isSecret": True}, {"question": "Account?"}]
    agent = PermissionRequest(home, fake_agents, "AskUserQuestion", {"questions": questions}).wait_until_ready()
    board = tmux.start_board()
    board.wait_for_text("Passphrase?")
    board.press_keys("r")
    for title, text in (("Question 1 of 2", "open sesame"), ("Question 2 of 2", "billing")):
        board.wait_for_text(title)
        board.press_keys("1")
        board.wait_for_text("ctrl+j new line")
        board.type_text(text)
        board.wait_for_text(text)
        board.press_keys("Enter")
    board.wait_for_text("Send answers")
    board.press_keys("Enter")
    answers = agent.read_decision()["updatedInput"]["answers"]
    assert answers == {"Passphrase?": "open sesame", "Account?": "billing"}
    board.wait_for_text("[secret]; billing")
    wait_until(lambda: not is_stored(home, "open sesame"))
    assert (agent.get_card()["draft"], "open sesame" in board.capture_screen()) == (None, False)


def test_secret_answer_to_a_deferred_question_is_stored_only_until_consumed(home):
    session = ClaudeTranscript(home).add_turn()
    home.run_text("away", "on")
    tool_input = {"questions": [{"question": "Passphrase?", "isSecret": True}]}
    home.run_text(
        "hook",
        "question",
        "claude",
        stdin_text=json.dumps({"session_id": session.session_id, "tool_input": tool_input}),
    )
    [item] = list_items(home, "--type", "question")
    home.run_text("answer", item["id"], "--text", "open sesame")
    assert "open sesame" not in home.run_text("show", session.id) + json.dumps([home.list_cards(), list_items(home)])
    with register_as_claude(home, session):
        assert home.run_text("inbox", "wait", item["id"], **AGENT_VARIABLES) == "open sesame\n"
    assert not is_stored(home, "open sesame")


@pytest.mark.parametrize("command", [("inbox", "list"), ("list",), ("status",)])
def test_old_rows_are_deleted_without_a_new_post(home, command):
    item_id = home.run_json("ask", "Which marker?")["id"]
    home.run_text("answer", item_id, "--text", "answer-marker")
    home.run_text("inbox", "status", "status-marker")
    age = 31 * 86_400
    execute_sql(home, "UPDATE items SET created = created - ?1, closed = closed - ?1, expires = expires - ?1", age)
    execute_sql(home, "UPDATE answers SET created = created - ?1, changed = changed - ?1", age)
    execute_sql(home, "UPDATE posters SET seen = seen - ?", age)
    home.run_text(*command)
    assert [text for text in ("Which marker?", "answer-marker", "status-marker") if is_stored(home, text)] == []


class Format2Inbox:
    """Creates a format 2 inbox.db, and inserts rows as the release with that format wrote them."""

    def __init__(self, home):
        self.home, self.script_card = home, f"script:{xxh3_64_hexdigest(os.fsencode(home.path))[:12]}"
        with closing(sqlite3.connect(home.make_directory(".local/share/agent-inbox") / "inbox.db")) as db:
            db.executescript((DATA_DIRECTORY / "format-2/inbox.sql").read_text())

    def add_item(self, item_id, card=None, **content):
        card, encoded = card or self.script_card, json.dumps(content).encode()
        execute_sql(self.home, "INSERT OR IGNORE INTO posters (card, seen) VALUES (?, ?)", card, time.time())
        query = "INSERT INTO items VALUES (?, ?, ?, ?, 'v', 'shell', NULL, ?5, ?5, ?5 + 3600, 1, NULL, NULL)"
        execute_sql(self.home, query, item_id, card, content["type"], encoded, time.time())

    def add_approval(self, item_id, choices, card=None):
        self.add_item(item_id, card, type="approval", title="Ship it?", action="deploy", risk="None", choices=choices)

    def add_answer(self, item_id, question_answer, status, card=None, ask_text="deploy", message=""):
        ask = {"id": f"{item_id}~v", "kind": "question", "text": ask_text, "item": item_id}
        encoded = json.dumps({"ask": ask, "picks": [question_answer], "message": message}).encode()
        query = """INSERT INTO answers (card, ask, answer, item, status, created, changed, detail, trace, closes)
            VALUES (?, ?, ?, ?, ?, ?6, ?6, '', '{}', 1)"""
        execute_sql(self.home, query, card or self.script_card, ask["id"], encoded, item_id, status, time.time())


def test_migration_masks_closed_rows_and_clears_free_pages(home):
    inbox = Format2Inbox(home)
    inbox.add_item("i-job", type="job_finished", title=f"{LONG_LINE[:139]}…", body=f"Exit status 0\n{LONG_LINE}")
    inbox.add_item("i-closed", type="question", title="Key?", body=TOKEN)
    inbox.add_answer("i-closed", {"text": TOKEN}, "taken", ask_text=TOKEN, message=TOKEN)
    inbox.add_item("i-open", type="question", title="Key?", body=REPLY_TOKEN)
    execute_sql(home, "UPDATE posters SET status = ?", TOKEN)
    with closing(sqlite3.connect(home.data_directory / "inbox.db", isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("INSERT INTO drafts VALUES ('deleted', ?)", ("deleted-draft " * 5000,))
        db.execute("DELETE FROM drafts")
    assert is_stored(home, "deleted-draft")
    items_by_id = {item["id"]: item for item in list_items(home)}
    assert (items_by_id["i-open"]["body"], items_by_id["i-closed"]["answer"]) == (REPLY_TOKEN, "[masked]")
    assert (items_by_id["i-job"]["status"], is_stored(home, TOKEN), is_stored(home, "deleted-draft")) == (
        "open",
        False,
        False,
    )


def test_migrated_approval_approves_only_with_the_default_labels(home):
    inbox = Format2Inbox(home)
    for item_id, choices in (("i-own", ["Skip", "Deploy"]), ("i-default", ["Approve", "Deny"])):
        inbox.add_approval(f"{item_id}-open", choices)
        inbox.add_approval(f"{item_id}-answered", choices)
        inbox.add_answer(f"{item_id}-answered", {"labels": choices[:1]}, "sent")
    inbox.add_approval("i-used", ["Approve", "Deny"])
    inbox.add_answer("i-used", {"labels": ["Approve"]}, "taken")
    assert "No choice approves" in home.run_text("show", "i-own-open")
    home.run_text("answer", "i-own-open", "--choice", "Skip")
    home.run_text("answer", "i-default-open", "--choice", "Approve")
    expected = {"i-own-open": 1, "i-own-answered": 1, "i-default-open": 0, "i-default-answered": 0, "i-used": 1}
    assert {item_id: home.run_command("inbox", "wait", item_id).returncode for item_id in expected} == expected


def test_migrated_queued_reply_does_not_report_a_refusal_as_approved(home):
    inbox, session = Format2Inbox(home), ClaudeTranscript(home).add_turn()
    inbox.add_approval("i-queued", ["Skip", "Deploy"], session.id)
    message = "My decision on inbox item i-queued, at 09:30: APPROVED. I chose: Skip"
    inbox.add_answer("i-queued", {"labels": ["Skip"]}, "held", session.id, message=message)
    assert list_items(home, "--type", "approval")[0]["approved"] is False
    assert (is_stored(home, "APPROVED."), is_stored(home, "NOT approved")) == (False, True)


def test_secret_is_removed_from_the_corrupt_database_copy_with_the_live_row(home):
    item_id = home.run_json("ask", f"Use {TOKEN}?", "--choice", "Yes")["id"]
    with (home.data_directory / "inbox.db").open("r+b") as file:
        file.write(bytes(100))
    assert [item["id"] for item in list_items(home)] == [item_id]
    assert len(list_files_containing(home, TOKEN)) == 2
    home.run_text("inbox", "dismiss", item_id)
    list_items(home)
    assert list_files_containing(home, TOKEN) == []


def test_feed_run_is_masked_unless_it_needs_the_user(home):
    run = {"id": "sync", "title": f"Sync with {TOKEN}", "summary": f"Used {TOKEN}"}
    home.write_feed(".", run | {"status": "attention"})
    assert TOKEN in home.get_only_card()["title"]
    home.write_feed(".", run | {"status": "review"})
    assert home.get_only_card()["title"] == "Sync with [masked]"
    assert list_files_containing(home, TOKEN) == []


def test_file_contents_in_a_preview_are_never_stored(home, fake_agents):
    path = home.write_file("shop/settings.ini", "login = wombat\nport = 1\n")
    agent = PermissionRequest(
        home, fake_agents, "Edit", {"file_path": str(path), "old_string": "1", "new_string": "2"}
    ).wait_until_ready()
    assert "wombat" in agent.get_card()["ask"]["diff"]
    agent.send_answer("--choice", "allow")
    assert agent.read_decision() == {"behavior": "allow"}
    assert list_files_containing(home, "wombat") == []
