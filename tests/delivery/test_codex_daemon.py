"""Observing and answering Codex through its daemon."""

import json
import socket
from itertools import dropwhile

import pytest

from tests.delivery.commands import assert_receipt, run_delivery, send_held_replies
from tests.support.fake_codex_daemon import COMMAND_APPROVAL, ELICITATION, FILE_APPROVAL, ITEM_ID, USER_INPUT
from tests.support.inbox import list_items
from tests.support.waiting import wait_until

AMENDMENT = {"acceptWithExecpolicyAmendment": {"execpolicy_amendment": ["/bin/bash", "-lc", "touch ~/approved_9"]}}
ACCEPT_RESPONSE = {"id": 7, "result": {"decision": "accept"}}
DECLINE_RESPONSE = {"id": 7, "result": {"decision": "decline"}}


def send_choice(daemon, choice, ask_id=ITEM_ID):
    return run_delivery(daemon, "answer", "--ask", ask_id, "--choice", choice)


def build_turn_start(daemon, text):
    return {"method": "turn/start", "params": {"threadId": daemon.thread_id, "input": [{"type": "text", "text": text}]}}


def drop_connection(connection, _message):
    connection.socket.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("status", "expected_state"),
    [("idle", "idle"), ("active", "working"), ("notLoaded", "ended"), ("addedInALaterRelease", "unknown")],
)
def test_thread_status_overrides_an_open_turn_in_the_rollout(home, daemon, status, expected_state):
    daemon.start_turn()
    daemon.set_status(status)
    assert home.get_only_card()["state"] == expected_state
    assert [message["method"] for message in daemon.messages] == [
        *("initialize", "initialized", "thread/loaded/list", "thread/read")
    ]


def test_pending_request_is_read_and_the_thread_is_unsubscribed(home, daemon):
    daemon.add_request(COMMAND_APPROVAL)
    card = home.get_only_card()
    assert (card["state"], card["route"], card["ask"]["id"]) == ("waiting", "daemon", ITEM_ID)
    assert (card["ask"]["text"], card["ask"]["choices"]) == ("touch ~/approved_9", ["allow", "allow_always", "deny"])
    initialize, *other_messages = daemon.messages
    assert initialize["params"]["clientInfo"]["name"] == "agent-inbox"
    assert initialize["params"]["capabilities"] == {"experimentalApi": True}
    assert [(message["method"], message.get("params")) for message in other_messages] == [
        ("initialized", None),
        ("thread/loaded/list", {}),
        ("thread/read", {"threadId": daemon.thread_id}),
        ("thread/resume", {"threadId": daemon.thread_id, "excludeTurns": True}),
        ("thread/unsubscribe", {"threadId": daemon.thread_id}),
    ]


def test_board_follows_status_notifications_on_one_connection(tmux, daemon):
    board = tmux.start_board()
    wait_until(lambda: any(message.get("method") == "thread/read" for message in daemon.messages))
    daemon.add_request(COMMAND_APPROVAL)
    board.wait_for_text("Needs you 1", "touch ~/approved_9")
    daemon.resolve_request(7, {"decision": "accept"})
    board.wait_until_absent("Needs you 1")
    assert (daemon.connection_count, daemon.get_mutations()) == (1, [])


@pytest.mark.parametrize(
    ("choice", "decision"), [("allow", "accept"), ("deny", "decline"), ("allow_always", AMENDMENT)]
)
def test_command_approval_sends_one_decision(daemon, choice, decision):
    daemon.add_request(COMMAND_APPROVAL, request_id=0)
    assert_receipt(send_choice(daemon, choice), "taken")
    assert daemon.get_mutations() == [{"id": 0, "result": {"decision": decision}}]


def test_denial_reason_follows_as_a_prompt(daemon):
    daemon.add_request(COMMAND_APPROVAL)
    receipt = run_delivery(daemon, "answer", "--ask", ITEM_ID, "--text", "Use make")
    assert (receipt.status, "The reason follows" in receipt.detail) == ("taken", False), receipt
    assert daemon.get_mutations() == [DECLINE_RESPONSE, build_turn_start(daemon, "Use make")]


def test_held_denial_reason_is_reported_and_sent_later(daemon):
    daemon.add_request(COMMAND_APPROVAL)
    # The second approval stays pending, which holds the reason.
    daemon.add_request(COMMAND_APPROVAL, request_id=8, itemId="item-2")
    receipt = run_delivery(daemon, "answer", "--ask", ITEM_ID, "--text", "Use make", timeout=3)
    assert_receipt(receipt, "taken", "The reason follows as a message, which is held.")
    assert receipt.detail.endswith("It can be sent only while a board is open.")
    assert daemon.get_mutations() == [DECLINE_RESPONSE]
    daemon.resolve_request(8, {"decision": "accept"})
    send_held_replies(daemon)
    assert daemon.get_mutations() == [DECLINE_RESPONSE, build_turn_start(daemon, "Use make")]


def test_file_change_is_shown_with_its_diff_and_approved(home, daemon):
    change = {"path": "cart.py", "kind": {"type": "update"}, "diff": "@@ -1 +1 @@\n-old\n+new\n"}
    daemon.turn_items = [{"type": "fileChange", "id": ITEM_ID, "changes": [change]}]
    daemon.add_request(FILE_APPROVAL)
    ask = home.get_only_card()["ask"]
    assert (ask["text"], ask["diff"]) == ("cart.py", "@@ update cart.py\n@@ -1 +1 @@\n-old\n+new")
    assert_receipt(send_choice(daemon, "allow", ask["id"]), "taken")
    assert daemon.get_mutations() == [ACCEPT_RESPONSE]


def test_file_change_without_a_diff_cannot_be_approved(home, daemon):
    daemon.add_request(FILE_APPROVAL)
    error = home.run_expecting_error("answer", daemon.transcript.id, "--ask", ITEM_ID, "--choice", "allow")
    assert error.endswith("takes one of: deny\n")
    assert daemon.get_mutations() == []


def test_mcp_tool_approval_sends_an_action(home, daemon):
    daemon.add_request(ELICITATION)
    assert_receipt(send_choice(daemon, "allow", home.get_only_card()["ask"]["id"]), "taken", "closed the request")
    assert daemon.get_mutations() == [{"id": 7, "result": {"action": "accept", "content": {}}}]


def test_answers_are_keyed_by_question_id(daemon):
    options = [{"label": "Euro"}, {"label": "Dollar"}]
    questions = [{"id": name, "question": f"Which {name}?", "options": options} for name in ("currency", "fallback")]
    daemon.add_request(USER_INPUT, questions=questions)
    assert_receipt(run_delivery(daemon, "answer", "--choice", "1=Dollar", "--text", "2=Yen"), "taken")
    answers = {"currency": {"answers": ["Dollar"]}, "fallback": {"answers": ["Yen"]}}
    assert daemon.get_mutations() == [{"id": 7, "result": {"answers": answers}}]


def test_non_blocking_question_is_answered_with_a_message(daemon):
    questions = [{"title": "Which currency?", "options": ["Euro", "Dollar"]}]
    item = {"type": "AgentMessage", "id": ITEM_ID, "delivery": "async", "questions": questions}
    daemon.transcript.add_prompt().add_event("item_completed", item=item).finish_turn()
    assert_receipt(run_delivery(daemon, "answer", "--choice", "Euro"), "taken")
    question_id = f'["request_user_input_async","{ITEM_ID}",0]'
    replies = json.dumps([{"answer": "Euro", "question": "Which currency?", "questionItemId": question_id}])
    text = f"<send_user_message_question_reply>\n{replies}\n</send_user_message_question_reply>"
    assert daemon.get_mutations() == [build_turn_start(daemon, text)]


def test_follow_up_is_sent_unescaped(daemon):
    assert_receipt(run_delivery(daemon, "send", "!ls @app.py\nthen stop"), "taken")
    assert daemon.get_mutations() == [build_turn_start(daemon, "!ls @app.py\nthen stop")]


def test_follow_up_is_held_during_an_approval(daemon):
    daemon.add_request(COMMAND_APPROVAL)
    assert_receipt(run_delivery(daemon, "send", "Hello", timeout=0), "held", "has an open request")
    assert daemon.get_mutations() == []


@pytest.mark.parametrize(
    "error", [{"code": -32600, "message": "thread not found"}, "thread not found"], ids=["object", "string"]
)
def test_rejected_follow_up_fails_with_the_error_message(daemon, error):
    daemon.overrides["turn/start"] = lambda connection, message: connection.send(
        json.dumps({"id": message["id"], "error": error})
    )
    assert_receipt(run_delivery(daemon, "send", "Hello"), "failed", "thread not found")
    assert daemon.get_mutations() == [build_turn_start(daemon, "Hello")]


def test_stop_interrupts_the_running_turn(daemon):
    daemon.start_turn()
    assert_receipt(run_delivery(daemon, "stop"), "taken", "The turn has stopped")
    params = {"threadId": daemon.thread_id, "turnId": daemon.transcript.turn_id}
    assert daemon.get_mutations() == [{"method": "turn/interrupt", "params": params}]


def test_stop_does_not_interrupt_a_later_turn(daemon):
    def start_next_turn(connection, message):
        daemon.transcript.finish_turn().add_prompt("Next task")
        daemon.handle_message(connection, message)

    daemon.start_turn()
    daemon.overrides["thread/turns/list"] = start_next_turn
    assert_receipt(run_delivery(daemon, "stop"), "failed", "no longer running")
    assert daemon.get_mutations() == []


# The command connects to build the card, to check the ask, and to send the answer.
@pytest.mark.parametrize("connection_number", [2, 3])
def test_request_resolved_elsewhere_does_not_approve_its_successor(daemon, connection_number):
    def replace_request(connection, message):
        if daemon.connection_count == connection_number:
            daemon.resolve_request(7, {"decision": "decline"})
            daemon.add_request(COMMAND_APPROVAL, request_id=8, itemId="item-2")
        daemon.handle_message(connection, message)

    daemon.add_request(COMMAND_APPROVAL)
    daemon.overrides["initialize"] = replace_request
    assert_receipt(send_choice(daemon, "allow"), "failed", "no longer open")
    assert daemon.get_mutations() == []


def test_approval_fails_after_a_concurrent_denial_in_the_terminal(daemon):
    daemon.add_request(COMMAND_APPROVAL)
    daemon.overrides[None] = lambda _connection, _message: daemon.resolve_request(7, {"decision": "decline"})
    assert_receipt(send_choice(daemon, "allow"), "failed", "was refused in its terminal")
    assert daemon.get_mutations() == [ACCEPT_RESPONSE]


@pytest.mark.parametrize(
    ("handler", "expected_detail"),
    [(drop_connection, "closed the connection"), (lambda _connection, _message: None, "did not confirm")],
    ids=["disconnect", "no-confirmation"],
)
def test_unconfirmed_response_is_uncertain_and_is_not_repeated(daemon, handler, expected_detail):
    daemon.add_request(COMMAND_APPROVAL)
    daemon.overrides[None] = handler
    assert_receipt(send_choice(daemon, "allow"), "uncertain", expected_detail)
    assert daemon.get_mutations() == [ACCEPT_RESPONSE]


@pytest.mark.parametrize(
    ("reply", "expected_diagnostic"),
    [
        ("not JSON", "closed the connection"),
        ("[]", "unexpected message format (neither `id` nor `method`)"),
        ("null", "unexpected message format (neither `id` nor `method`)"),
        ('{"id": 2, "result": {"threads": []}}', "unexpected message format (KeyError)"),
    ],
)
def test_malformed_reply_is_reported_and_open_files_are_used(home, daemon, reply, expected_diagnostic):
    daemon.overrides["thread/loaded/list"] = lambda connection, _message: connection.send(reply)
    [diagnostic] = home.get_diagnostics().values()
    assert diagnostic.endswith(f"{expected_diagnostic}; open files are used instead")
    card = home.get_only_card()
    assert (card["state"], card["route"]) == ("idle", "queue")


def test_null_message_after_a_response_makes_the_receipt_uncertain(daemon):
    daemon.add_request(COMMAND_APPROVAL)
    daemon.overrides[None] = lambda connection, _message: connection.send("null")
    assert_receipt(send_choice(daemon, "allow"), "uncertain", "unexpected message format")
    assert daemon.get_mutations() == [ACCEPT_RESPONSE]


def test_away_mode_unsubscribes_after_deferring_a_question(home, daemon):
    def list_messages_after_response():
        messages = dropwhile(lambda message: "method" in message, list(daemon.messages))
        return [(message["method"], message["params"]) for message in list(messages)[1:]]

    daemon.add_request(USER_INPUT)
    home.run_text("away", "on")
    daemon.start_mcp_server()
    wait_until(lambda: not daemon.pending_requests, 60, lambda: daemon.messages)
    expected_message = "thread/unsubscribe", {"threadId": daemon.thread_id}
    wait_until(lambda: expected_message in list_messages_after_response(), describe_failure=lambda: daemon.messages)


def test_away_mode_defers_a_question_and_leaves_an_approval_pending(home, daemon):
    def get_notices():
        return [message["params"] for message in daemon.get_mutations() if "method" in message]

    daemon.add_request(COMMAND_APPROVAL, request_id=6, itemId="item-0")
    daemon.add_request(USER_INPUT)
    home.run_text("away", "on")
    daemon.start_mcp_server()
    wait_until(lambda: 7 not in daemon.pending_requests, 60, lambda: daemon.messages)
    [item] = list_items(home, "--source", "away")
    assert (item["title"], item["choices"]) == ("Which currency should totals use?", ["Euro", "Dollar"])
    home.run_text("away", "off")
    wait_until(lambda: len(get_notices()) == 2, describe_failure=daemon.get_mutations)

    away_notice, response, return_notice = daemon.get_mutations()
    [answer] = response["result"]["answers"]["currency"]["answers"]
    assert (response["id"], f"in their inbox as {item['id']}" in answer) == (7, True)
    for notice, expected_prefix in (away_notice, "The user is away."), (return_notice, "The user is back"):
        [message] = notice["params"]["items"]
        assert (notice["method"], notice["params"]["threadId"]) == ("thread/inject_items", daemon.thread_id)
        assert message["role"] == "developer"
        assert message["content"][0]["text"].startswith(f"Agent Inbox: {expected_prefix}")
    assert list(daemon.pending_requests) == [6]
