"""Confirming the delivery of an answer from a transcript entry."""

import json
from collections.abc import Iterator
from contextlib import suppress

from agent_inbox.delivery.keystrokes.escaping import normalize_text
from agent_inbox.delivery.transport import DeliveryResult
from agent_inbox.discovery.entries import CallResult, Entry, Prompt, RelayedMessage
from agent_inbox.inbox.answers import AnswerRecord
from agent_inbox.model.answer import Answer, ReceiptStatus
from agent_inbox.model.ask import Choice
from agent_inbox.text import remove_whitespace

_TAKEN_RESULT = ReceiptStatus.TAKEN, "Confirmed by the transcript."


def confirm_delivery(entry: Entry, record: AnswerRecord) -> DeliveryResult | None:
    """Return the result that `entry` proves for the answer `record`, or None if it is unrelated."""
    if isinstance(entry, Prompt):
        return _TAKEN_RESULT if matches_sent_prompt(entry, record) else None
    if isinstance(entry, RelayedMessage):
        return (
            _TAKEN_RESULT
            if record.checkpoint.text and remove_whitespace(record.checkpoint.text) in remove_whitespace(entry.text)
            else None
        )
    if isinstance(entry, CallResult) and record.answer.ask and entry.id == record.answer.ask.call_id:
        return _compare_call_result(entry, record.answer) if not record.checkpoint.text else None
    return None


def matches_sent_prompt(prompt: Prompt, record: AnswerRecord) -> bool:
    sent_text = remove_whitespace(record.checkpoint.text)
    return bool(sent_text) and sent_text in (remove_whitespace(prompt.text), remove_whitespace(prompt.recorded_text))


def _compare_call_result(result: CallResult, answer: Answer) -> DeliveryResult:
    if result.is_denied != (answer.choice is Choice.DENY):
        outcome_text = "was refused" if result.is_denied else "was allowed"
        return ReceiptStatus.FAILED, f"Too late: the call {outcome_text} in its terminal."
    output = remove_whitespace("".join(_iter_strings(result.output)))
    parts = [answer.text, *(part for question_answer in answer.question_answers for part in question_answer.values)]
    if not all(remove_whitespace(normalize_text(part)).replace('"', "") in output.replace('"', "") for part in parts):
        return ReceiptStatus.FAILED, "Too late: another answer was given in the agent's terminal."
    return _TAKEN_RESULT


def _iter_strings(value: object) -> Iterator[str]:
    """Yield every string in `value`, including those inside JSON-encoded strings."""
    if isinstance(value, str):
        yield value
        with suppress(ValueError, RecursionError):
            yield from _iter_strings(json.loads(value)) if value.startswith("{") else ()
    elif isinstance(value, dict | list):
        for element in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(element)
