"""Sending an answer: store it, claim it before the first side effect, and record an accurate receipt."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from agent_inbox.delivery.feed import is_for_feed
from agent_inbox.delivery.item_replies import build_item_reply
from agent_inbox.delivery.script import wait_for_waiter_receipt
from agent_inbox.delivery.selection import TransportSelector
from agent_inbox.delivery.transport import (
    DeliveryAttempt,
    DeliveryError,
    DeliveryResult,
    NotDeliveredError,
    RetryableDeliveryError,
    get_end_positions,
)
from agent_inbox.delivery.validation import validate_answer
from agent_inbox.discovery.sessions import Session
from agent_inbox.errors import InboxError
from agent_inbox.inbox.answers import SENDING, AnswerRecord, AnswerRepository, DeliveryCheckpoint
from agent_inbox.inbox.cleanup import try_clean_inbox, withdraw_abandoned_items
from agent_inbox.inbox.items import ItemRepository
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.model.answer import Answer, Receipt, ReceiptStatus
from agent_inbox.model.ask import Choice
from agent_inbox.model.card import SCRIPT_PROVIDER, Card
from agent_inbox.observe.probe import SessionProbe
from agent_inbox.storage.locks import FileLocks
from agent_inbox.text import capitalize_first

LOCK_TIMEOUT_SECONDS = 20
_LOCK_COUNT = 256


def acquire_sender_lock(data_directory: Path, card_id: str, timeout: float = 0) -> AbstractContextManager[bool]:
    """Return a context manager for the exclusive lock on sending to `card_id`. It yields whether it was acquired.

    If an answer is claimed while this lock is free, its sender has died.
    """
    return FileLocks(data_directory).acquire_lock(
        f"sender-{xxh3_64_intdigest(card_id.encode()) % _LOCK_COUNT}", timeout
    )


class AnswerSender:
    """Sends answers from any thread. Each call opens a separate database connection."""

    def __init__(
        self,
        data_directory: Path,
        transports: TransportSelector,
        create_probe: Callable[[str, ListenerRegistry], SessionProbe],
    ) -> None:
        """`create_probe` returns a probe for the sessions of one provider name."""
        self._data_directory, self._transports, self._create_probe = data_directory, transports, create_probe

    def send_answer(
        self,
        card: Card,
        session: Session | None,
        answer: Answer,
        replaced_answer_id: int | None = None,
        request_id: str | None = None,
    ) -> Receipt:
        if answer.is_redacted:
            raise InboxError("the answer contained a secret, which was erased after sending; enter it again")
        if answer.item_id:
            answer = build_item_reply(card, answer)
        validate_answer(card, answer)
        with self._open_locked_inbox(card, LOCK_TIMEOUT_SECONDS) as db:
            if db is None:
                raise InboxError(f"another answer to {card.id} is still being sent after {LOCK_TIMEOUT_SECONDS} s")
            withdraw_abandoned_items(db, self._data_directory)
            checkpoint = DeliveryCheckpoint(
                transcript_sizes=get_end_positions(session), pid=card.pid, request_id=request_id
            )
            record = AnswerRepository(db).store_answers(
                card.id,
                self._split_denial_reason(card, answer),
                checkpoint,
                replaced_id=replaced_answer_id,
                is_single_answer=not is_for_feed(card, answer),
                validate=lambda: ItemRepository(db).validate_answer(answer),
            )
            return self._attempt_delivery(db, record, card)

    def send_held_answer(self, card: Card, answer_id: int) -> None:
        with self._open_locked_inbox(card, 0) as db:
            if db and (record := AnswerRepository(db).get_answer(answer_id)) and record.status == ReceiptStatus.HELD:
                self._attempt_delivery(db, record, card)

    def _split_denial_reason(self, card: Card, answer: Answer) -> list[Answer]:
        if answer.choice is Choice.DENY and answer.text:
            with suppress(DeliveryError):
                if not self._transports.select_transport(card, answer).supports_denial_reason:
                    return [replace(answer, text=""), Answer(text=answer.text)]
        return [answer]

    @contextmanager
    def _open_locked_inbox(self, card: Card, timeout: float) -> Iterator[sqlite3.Connection | None]:
        with closing(open_inbox(self._data_directory)) as db:
            with acquire_sender_lock(self._data_directory, card.id, timeout) as is_acquired:
                yield db if is_acquired else None
            try_clean_inbox(db, self._data_directory)

    def _attempt_delivery(self, db: sqlite3.Connection, record: AnswerRecord, card: Card) -> Receipt:
        answers, listeners = AnswerRepository(db), ListenerRegistry(db, self._data_directory)
        if receipt := wait_for_waiter_receipt(answers, listeners, record):
            return receipt
        with closing(self._create_probe(card.provider, listeners)) as probe:
            attempt = DeliveryAttempt(answers, record, card, probe)
            try:
                enforce_prompt_order(answers, record)
                status, detail = self._transports.select_ready_transport(card, record.answer).deliver(attempt)
            except (DeliveryError, InboxError) as error:
                status, detail = _classify_error(error, attempt)
        answers.update_receipt(record.id, SENDING if attempt.is_claimed else ReceiptStatus.HELD, status, detail)
        return replace(record.receipt, status=status, detail=detail)


def enforce_prompt_order(answers: AnswerRepository, record: AnswerRecord) -> None:
    """Raise `DeliveryError` unless `record` is next. Prompts are sent one at a time, in creation order."""
    if record.predecessor_id:
        denial = answers.get_answer(record.predecessor_id)
        if denial is None or denial.status == ReceiptStatus.FAILED:
            raise DeliveryError("The denial that it explains did not arrive.")
        if denial.status not in (ReceiptStatus.SENT, ReceiptStatus.TAKEN):
            raise RetryableDeliveryError("This will be sent after the denial.")
    for other_record in (
        answers.list_by_card(record.card_id)
        if record.answer.is_prompt and not record.card_id.startswith(f"{SCRIPT_PROVIDER}:")
        else ()
    ):
        is_in_flight = (
            other_record.status in (ReceiptStatus.HELD, SENDING, ReceiptStatus.SENT)
            and not other_record.checkpoint.response_path
        )
        if other_record.id < record.id and other_record.answer.is_prompt and is_in_flight:
            raise RetryableDeliveryError("This will be sent after your earlier reply.")


def _classify_error(error: Exception, attempt: DeliveryAttempt) -> DeliveryResult:
    reason = str(error) if isinstance(error, DeliveryError) else f"{capitalize_first(str(error))}."
    if attempt.is_claimed and not isinstance(error, NotDeliveredError):
        return ReceiptStatus.UNCERTAIN, f"Sending was interrupted; check the agent's terminal. {reason}"
    if isinstance(error, RetryableDeliveryError) and attempt.answer.is_prompt:
        return ReceiptStatus.HELD, reason
    return ReceiptStatus.FAILED, f"Not sent. {reason}"
