"""Sending held answers and waiting for receipts without a running board."""

import time
from contextlib import closing

from agent_inbox.model.answer import Receipt, ReceiptStatus
from agent_inbox.model.card import SCRIPT_PROVIDER, Card
from agent_inbox.model.states import SessionState
from agent_inbox.service.snapshots import SnapshotBuilder
from agent_inbox.settings import load_settings

_POLL_INTERVAL_SECONDS = 0.1
_LIVENESS_TIMEOUT_SECONDS, _STARTUP_TIMEOUT_SECONDS = 20, 120
NO_SENDER_MESSAGE = "It can be sent only while a board is open."


def _poll_and_send_held(builder: SnapshotBuilder, card_ids: set[str]) -> None:
    are_indexed = all(
        (card := builder.get_card(card_id)) and card.live and builder.sessions.get(card_id) for card_id in card_ids
    )
    for _ in builder.index_transcripts(builder.get_live_paths() if are_indexed else None):
        pass
    builder.build_snapshot()
    for card, answer_id in builder.due_answers:
        if card.id in card_ids:
            builder.create_sender().send_held_answer(card, answer_id)


def wait_for_receipt(builder: SnapshotBuilder, card_id: str, receipt: Receipt, timeout: float) -> Receipt:
    """Return the receipt once its status is final or cannot progress, or after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while receipt.status in (ReceiptStatus.HELD, ReceiptStatus.SENT) and time.monotonic() < deadline:
        card = builder.get_card(card_id)
        if card and (
            card.state is SessionState.ENDED
            or ((card.run or card.provider == SCRIPT_PROVIDER) and not card.live)
            or receipt.answer.not_before
        ):
            break
        time.sleep(_POLL_INTERVAL_SECONDS)
        _poll_and_send_held(builder, {card_id})
        receipt = answer_record.receipt if (answer_record := builder.answers.get_answer(receipt.id)) else receipt
    return receipt


def wait_for_denial_reason(builder: SnapshotBuilder, card_id: str, denial: Receipt, timeout: float) -> Receipt | None:
    """Wait for the prompt that carries the reason of `denial`. Return its receipt if it is not taken."""
    for record in builder.answers.list_by_card(card_id):
        if record.predecessor_id == denial.id:
            receipt = wait_for_receipt(builder, card_id, record.receipt, timeout)
            return None if receipt.status is ReceiptStatus.TAKEN else receipt
    return None


def wait_for_remote_receipt(builder: SnapshotBuilder, card: Card, receipt: Receipt, timeout: float) -> Receipt:
    """Wait up to `timeout` seconds for the card's host, which tracks the delivery, to report a final status."""
    deadline = time.monotonic() + (timeout if card.live and not receipt.answer.not_before else 0)
    while receipt.status in (ReceiptStatus.HELD, ReceiptStatus.SENT) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
        matching_receipts = (
            polled_card.receipts
            for polled_card in builder.build_snapshot().cards_with_archive
            if polled_card.id == card.id
        )
        receipt = next(
            (polled_receipt for polled_receipt in next(matching_receipts, ()) if polled_receipt.id == receipt.id),
            receipt,
        )
    return receipt


def send_held_answers(card_id_prefix: str) -> None:
    """Poll and send while a starting session whose id begins with `card_id_prefix` has held answers."""
    with closing(SnapshotBuilder(load_settings(), [])) as builder:
        started_at = time.monotonic()
        while (card_ids := builder.listeners.list_cards_with_held_answers(card_id_prefix)) and (
            elapsed_seconds := time.monotonic() - started_at
        ) < _STARTUP_TIMEOUT_SECONDS:
            _poll_and_send_held(builder, card_ids)
            if elapsed_seconds > _LIVENESS_TIMEOUT_SECONDS and not any(
                (card := builder.get_card(card_id)) and card.live for card_id in card_ids
            ):
                return
            time.sleep(5 * _POLL_INTERVAL_SECONDS)
