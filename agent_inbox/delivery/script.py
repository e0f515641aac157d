"""Delivering an answer to the command that posted an item."""

import time

from agent_inbox.delivery.transport import DeliveryAttempt, DeliveryResult, Transport
from agent_inbox.inbox.answers import AnswerRecord, AnswerRepository
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.model.answer import Answer, Receipt, ReceiptStatus
from agent_inbox.model.card import Card

_WAITER_TIMEOUT_SECONDS = 3


class ScriptTransport(Transport):
    kind = "inbox"

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        return None if answer.item_id else "A script accepts only answers to its requests."

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        attempt.claim_answer()
        return ReceiptStatus.SENT, "No command is waiting, so it is stored for the script to read."


def wait_for_waiter_receipt(
    answers: AnswerRepository, listeners: ListenerRegistry, record: AnswerRecord
) -> Receipt | None:
    """Return the receipt if a command is waiting on the item, or None if the answer needs a transport.

    A waiting command collects the answer itself, and its agent must not receive it a second time.
    """
    item_id, deadline = record.answer.item_id, time.monotonic() + _WAITER_TIMEOUT_SECONDS
    while item_id and not record.answer.is_addendum:
        is_awaited, current_record = listeners.is_awaited(item_id), answers.get_answer(record.id) or record
        if current_record.status != ReceiptStatus.HELD or (is_awaited and time.monotonic() > deadline):
            return current_record.receipt
        if not is_awaited:
            break
        time.sleep(0.02)
    return None
