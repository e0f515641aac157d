"""The transports for Codex. Keystrokes are never used: an approval dialog discards text and approves on Enter."""

import json
import os
import subprocess
from contextlib import closing
from typing import Any

import psutil

from agent_inbox.delivery.keystrokes.escaping import normalize_text
from agent_inbox.delivery.transport import (
    DeliveryAttempt,
    DeliveryError,
    DeliveryResult,
    NotDeliveredError,
    RetryableDeliveryError,
    Transport,
    is_same_ask,
    validate_rule,
)
from agent_inbox.discovery.reader import hash_identity
from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.model.answer import Answer, ReceiptStatus
from agent_inbox.model.ask import Ask, Choice
from agent_inbox.model.card import Card
from agent_inbox.observe.processes import Process
from agent_inbox.providers.codex.prompts import QUESTION_REPLY_TAG
from agent_inbox.providers.codex.requests import NO_ITEM_PREFIX, build_request_ask, find_amendment
lazy from agent_inbox.providers.codex.daemon import DaemonClient, DaemonError

Json = dict[str, Any]
_QUEUE_TIMEOUT_SECONDS = 20


class CodexDaemonTransport(Transport):
    kind = "daemon"

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        is_supported = answer.ask is None or answer.ask.choices or answer.ask.questions
        return None if card.endpoint and is_supported else "Codex's daemon cannot do this."

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        answer, endpoint = attempt.answer, attempt.resolve_target().observation.endpoint
        if endpoint is None:
            raise RetryableDeliveryError("Codex's daemon does not respond.")
        try:
            with closing(DaemonClient(endpoint, lambda: None)) as daemon:
                daemon.refresh()
                if answer.stop_turn_key is not None:
                    return _interrupt_turn(daemon, attempt)
                return _start_turn(daemon, attempt) if _is_message(answer) else _answer_request(daemon, attempt)
        except DaemonError as error:
            raise RetryableDeliveryError(f"Codex's daemon: {error}.") from error


class CodexQueueTransport(Transport):
    kind = "queue"

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        if card.endpoint:
            return "Answer this dialog in the agent's terminal."
        if card.pid and _is_message(answer):
            return None
        return (
            "This Codex runs without its daemon, so only its terminal can do that. Start it without --no-daemon or -c."
        )

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        target, text = attempt.resolve_target(), _format_message(attempt.answer)
        session = target.session
        if session is None or target.observation.pid is None:
            raise DeliveryError("Without its daemon, Codex takes its first prompt only in its terminal.")
        if session.turn and session.turn.outcome is TurnOutcome.INTERRUPTED:
            raise DeliveryError(
                "Without its daemon, Codex runs no queued message after an interrupt. Use its terminal."
            )
        try:
            command = [Process(target.observation.pid).get_executable(), "queue", f"--thread={session.session_id}"]
            attempt.claim_answer(text=text, confirmation_timeout=_QUEUE_TIMEOUT_SECONDS)
            result = subprocess.run(
                [*command, f"--message={text}"],
                env=os.environ | {"CODEX_HOME": session.main_transcript.root},
                cwd=session.main_transcript.root,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_QUEUE_TIMEOUT_SECONDS,
            )
        except (OSError, psutil.Error) as error:
            raise NotDeliveredError(f"`codex queue` cannot be run: {error}.") from error
        except subprocess.TimeoutExpired as error:
            raise DeliveryError("`codex queue` did not end.") from error
        if result.returncode:
            raise DeliveryError(f"`codex queue` says: {result.stderr.decode(errors='replace').strip()[-200:]}")
        return ReceiptStatus.SENT, "Codex reads it from its queue when it is idle."


def _is_message(answer: Answer) -> bool:
    return answer.is_prompt or (answer.ask is not None and not answer.ask.is_blocking)


def _format_message(answer: Answer) -> str:
    if answer.is_prompt or answer.ask is None:
        return normalize_text(answer.prompt)
    replies = [
        {
            "answer": normalize_text(", ".join(question_answer.values)),
            "question": question.text,
            "questionItemId": json.dumps(["request_user_input_async", answer.ask.id, index], separators=(",", ":")),
        }
        for index, (question, question_answer) in enumerate(
            zip(answer.ask.questions, answer.question_answers, strict=True)
        )
    ]
    return f"{QUESTION_REPLY_TAG}\n{json.dumps(replies, ensure_ascii=False)}\n{QUESTION_REPLY_TAG.replace('<', '</')}"


def _check_response(response: Json) -> DeliveryResult:
    if error := response.get("error"):
        raise NotDeliveredError(f"Codex's daemon says: {error.get('message') if isinstance(error, dict) else error}.")
    return ReceiptStatus.SENT, "Handed to Codex's daemon."


def _start_turn(daemon: DaemonClient, attempt: DeliveryAttempt) -> DeliveryResult:
    attempt.claim_answer(text=(text := _format_message(attempt.answer)))
    input_items = [{"type": "text", "text": text}]
    return _check_response(daemon.send_request("turn/start", threadId=attempt.card.session_id, input=input_items))


def _interrupt_turn(daemon: DaemonClient, attempt: DeliveryAttempt) -> DeliveryResult:
    thread_id = attempt.card.session_id
    turns = daemon.send_request("thread/turns/list", threadId=thread_id, limit=1).get("result", {}).get("data", ())
    for turn in turns:
        if turn["status"] == "inProgress" and hash_identity(f"codex:{turn['id']}") == attempt.answer.stop_turn_key:
            attempt.claim_answer()
            return _check_response(daemon.send_request("turn/interrupt", threadId=thread_id, turnId=turn["id"]))
    raise DeliveryError("That turn is no longer running.")


def _answer_request(daemon: DaemonClient, attempt: DeliveryAttempt) -> DeliveryResult:
    answer = attempt.answer
    for thread in daemon.threads.values():
        for request_id, request in thread.requests.items() if thread.root_id == attempt.card.session_id else ():
            if is_same_ask(answer.ask, current_ask := build_request_ask(request, thread.changes, None)):
                result = _build_request_result(request, current_ask, answer)
                attempt.claim_answer()
                if not daemon.send_response(thread, request_id, result):
                    raise DeliveryError("Codex's daemon did not confirm the answer.")
                stale_dialog_note = (
                    " Its terminal keeps the closed dialog until you press Esc there."
                    if thread.id != thread.root_id
                    else ""
                )
                # A request without an item is not recorded in the transcript.
                status = ReceiptStatus.TAKEN if current_ask.id.startswith(NO_ITEM_PREFIX) else ReceiptStatus.SENT
                return status, f"Codex's daemon has closed the request.{stale_dialog_note}"
    raise DeliveryError("That request is no longer open.")


def _build_request_result(request: Json, current_ask: Ask, answer: Answer) -> Json:
    is_allowed = answer.choice is not Choice.DENY
    if answer.question_answers:
        pairs = zip(current_ask.questions, answer.question_answers, strict=True)
        return {
            "answers": {
                question.id: {"answers": list(map(normalize_text, question_answer.values))}
                for question, question_answer in pairs
            }
        }
    if answer.choice is Choice.ALLOW_ALWAYS:
        validate_rule(answer, current_ask)
        return {"decision": find_amendment(request)}
    if request["method"].startswith("mcpServer/"):
        return {"action": "accept", "content": {}} if is_allowed else {"action": "decline"}
    if request["method"].startswith("item/permissions/"):
        return {"permissions": request["params"].get("permissions") if is_allowed else {}, "scope": "turn"}
    return {"decision": "accept" if is_allowed else "decline"}
