"""Reconciling receipts with transcripts after a sender has finished or died."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from agent_inbox.delivery.confirmation import confirm_delivery, matches_sent_prompt
from agent_inbox.delivery.selection import TransportSelector
from agent_inbox.delivery.sender import acquire_sender_lock, enforce_prompt_order
from agent_inbox.delivery.transport import DeliveryError, DeliveryResult, RetryableDeliveryError
from agent_inbox.discovery.content import excerpts
from agent_inbox.discovery.entries import CallResult, Entry, Prompt
from agent_inbox.discovery.sessions import Session, SessionLookup
from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.inbox.answers import SENDING, AnswerRecord, AnswerRepository
from agent_inbox.model.answer import ReceiptStatus
from agent_inbox.model.ask import AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.states import SessionState
from agent_inbox.observe.observer import PROCESS_ID_PREFIX
from agent_inbox.text import remove_whitespace
lazy from agent_inbox.credentials import mask_credentials

HELD, SENT, UNCERTAIN = ReceiptStatus.HELD, ReceiptStatus.SENT, ReceiptStatus.UNCERTAIN
_OffsetKey = tuple[int, str]


class ReceiptReconciler:
    def __init__(
        self,
        answers: AnswerRepository,
        data_directory: Path,
        sessions: SessionLookup,
        transports: TransportSelector,
    ) -> None:
        self._transports = transports
        self._answers, self._data_directory, self._sessions = answers, data_directory, sessions
        self._offsets: dict[_OffsetKey, dict[str, int]] = {}
        self.ready_answers: list[tuple[Card, int]] = []
        """The card and id of each held answer that is ready to be sent."""

    def reconcile_receipts(self, cards: Mapping[str, Card]) -> None:
        previous_offsets, self._offsets, self.ready_answers = self._offsets, {}, []
        for record in self._answers.list_unconfirmed():
            card = cards.get(record.card_id) or self._move_to_session_card(record, cards)
            offsets = previous_offsets.get((record.id, record.status)) or {}
            if result := self._reconcile_answer(record, card, offsets):
                self._answers.update_receipt(record.id, record.status, *result)
            # Save the offsets last, so that a confirmation that could not be recorded is read again.
            self._offsets[record.id, record.status] = offsets

    def _move_to_session_card(self, record: AnswerRecord, cards: Mapping[str, Card]) -> Card | None:
        """Move `record` from a process's card to the live card with the same pid, and return that card.

        An agent's card is identified by its process until the first prompt creates a session.
        """
        if f":{PROCESS_ID_PREFIX}" not in record.card_id or record.checkpoint.pid is None:
            return None
        card = next((card for card in cards.values() if card.live and card.pid == record.checkpoint.pid), None)
        if card:
            self._answers.move_answer(record.id, card.id)
        return card

    def _reconcile_answer(
        self, record: AnswerRecord, card: Card | None, offsets: dict[str, int]
    ) -> DeliveryResult | None:
        if record.status == SENDING or (
            record.status == HELD and (_is_for_remote_host(record) or not record.answer.is_prompt)
        ):
            self._expire_orphaned_claim(record)
            return None
        if record.checkpoint.response_path:
            is_taken = record.status == SENT and not os.path.lexists(record.checkpoint.response_path)
            return (ReceiptStatus.TAKEN, "The run has read the response file.") if is_taken else None
        if card is None:
            return None
        session = self._sessions.get(card.id)
        entries = _read_new_entries(record, session, offsets)
        if record.status == HELD:
            return self._reconcile_held_answer(record, card, entries)
        confirmation = _confirm_stop(record, card, session) or next(
            filter(None, (confirm_delivery(entry, record) for entry in entries)), None
        )
        return confirmation or (_check_confirmation_timeout(record, card, session) if record.status == SENT else None)

    def _expire_orphaned_claim(self, record: AnswerRecord) -> None:
        with acquire_sender_lock(self._data_directory, record.card_id) as is_orphaned:
            if is_orphaned and record.status == SENDING:
                self._answers.update_receipt(
                    record.id, SENDING, UNCERTAIN, "Agent Inbox stopped while it was sending this."
                )
            elif is_orphaned:
                self._answers.update_receipt(
                    record.id, HELD, ReceiptStatus.FAILED, "Not sent. Agent Inbox stopped too early."
                )

    def _reconcile_held_answer(self, record: AnswerRecord, card: Card, entries: list[Entry]) -> DeliveryResult | None:
        for prompt in (entry for entry in entries if isinstance(entry, Prompt) and not entry.is_command):
            if not any(
                _is_delivered_prompt(prompt, other_record) for other_record in self._answers.list_by_card(card.id)
            ):
                return ReceiptStatus.FAILED, "Not sent. You prompted this session meanwhile, so it may no longer apply."
        try:
            enforce_prompt_order(self._answers, record)
            self._transports.select_ready_transport(card, record.answer)
        except RetryableDeliveryError as error:
            return HELD, str(error)
        except DeliveryError as error:
            # A starting session may have no pane or integration yet, and an unknown state may be temporary.
            return (HELD, str(error)) if not record.predecessor_id else (ReceiptStatus.FAILED, f"Not sent. {error}")
        self.ready_answers.append((card, record.id))
        return None


def _is_delivered_prompt(prompt: Prompt, record: AnswerRecord) -> bool:
    """Return whether `prompt` is the answer `record`, whose text is masked or erased once it is taken."""
    if matches_sent_prompt(prompt, record):
        return True
    if record.status != ReceiptStatus.TAKEN:
        return False
    answer, texts = record.answer, (prompt.text, prompt.recorded_text)
    if answer.ask and (answer.item_id or answer.secret_indexes):
        # The message contains the id of its item, or of the call that it answers.
        return any(answer.ask.call_id in text for text in texts)
    return bool(record.checkpoint.text) and remove_whitespace(record.checkpoint.text) in (
        remove_whitespace(mask_credentials(text)) for text in texts
    )


def _is_for_remote_host(record: AnswerRecord) -> bool:
    """Return whether `record` is for a remote host, which holds the answer itself if it must wait."""
    return bool(record.checkpoint.request_id) and "@" in record.card_id


def _read_new_entries(record: AnswerRecord, session: Session | None, offsets: dict[str, int]) -> list[Entry]:
    """Return the entries written since `record` was stored or sent, starting at `offsets`, which are advanced."""
    end_positions, entries = record.checkpoint.transcript_sizes, list[Entry]()
    for transcript in session.transcripts if session else ():
        is_new = not end_positions or (transcript.summary.started_at or 0) >= record.created_at
        if transcript.is_present and (transcript.path in end_positions or is_new):
            start = offsets.get(transcript.path, end_positions.get(transcript.path, 0))
            new_entries, offsets[transcript.path] = excerpts.read_entries_since(
                transcript.store, transcript.path, start
            )
            entries += (
                entry for entry in new_entries if not (transcript.summary.agent_id and isinstance(entry, Prompt))
            )
    return entries


def _confirm_stop(record: AnswerRecord, card: Card, session: Session | None) -> DeliveryResult | None:
    turn = session.turn if session else None
    if record.answer.stop_turn_key is None or (
        card.state is not SessionState.IDLE and turn and turn.outcome is TurnOutcome.OPEN
    ):
        return None
    if turn and turn.outcome is TurnOutcome.FINISHED:
        return ReceiptStatus.FAILED, "The turn had already finished. Sub-agents may still be running."
    return ReceiptStatus.TAKEN, "The turn has stopped."


def _check_confirmation_timeout(record: AnswerRecord, card: Card, session: Session | None) -> DeliveryResult | None:
    """Return an `uncertain` result if a `sent` answer is still unconfirmed after its timeout."""
    answer, now = record.answer, time.time()
    if now - record.updated_at < record.checkpoint.confirmation_timeout:
        return None
    if answer.stop_turn_key is not None:
        return UNCERTAIN, "The turn is still running."
    if card.state is SessionState.ENDED:
        return UNCERTAIN, "The session ended before its transcript showed this."
    if answer.ask and not record.checkpoint.text and card.ask and card.ask.id == answer.ask.id:
        call_results = (entry for entry in _read_new_entries(record, session, {}) if isinstance(entry, CallResult))
        if other_result := next(call_results, None):
            return (
                UNCERTAIN,
                f"Another call ({other_result.id}) was answered instead. Check the agent's terminal.",
            )
        return UNCERTAIN, "The agent is still waiting, so the answer may not have arrived."
    is_at_prompt = card.state is SessionState.IDLE or (card.ask and card.ask.kind is AskKind.FAILURE)
    if is_at_prompt and now - (card.state_started_at or 0) > record.checkpoint.confirmation_timeout:
        return UNCERTAIN, "The agent is idle, and its transcript does not show this."
    return None
