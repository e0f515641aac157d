"""The user's answers and their receipts. An answer is stored before it is sent."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agent_inbox.errors import InboxError
from agent_inbox.model.answer import Answer, Receipt, ReceiptStatus
from agent_inbox.model.card import SCRIPT_PROVIDER
from agent_inbox.storage import IN_JSON_ARRAY, encode_json_array, write_transaction

SENDING = "sending"
"""The status during a delivery attempt. It is shown as `held`, and becomes `uncertain` if the sender dies."""
# There is no confirmation that a script has read its answer.
DELIVERED_CONDITION = f"(status = 'taken' OR status = 'sent' AND card GLOB '{SCRIPT_PROVIDER}:*')"
_COLUMNS = "id, card, answer, created, changed, status, detail, trace, follows"


class DeliveryCheckpoint(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The state before a delivery, from which its confirmation is searched for."""

    transcript_sizes: dict[str, int] = field(name="sizes", default={})
    """The size of each of the session's transcripts, by path."""
    text: str = ""
    """The message as it was sent."""
    response_path: str | None = field(name="file", default=None)
    pid: int | None = None
    request_id: str | None = field(name="request", default=None)
    """The id of an answer that is forwarded between hosts."""
    confirmation_timeout: float = field(name="patience", default=6)
    """The seconds that an idle agent may take to record the answer."""


class AnswerRecord(Struct, frozen=True):
    id: int
    card_id: str
    answer: Answer
    created_at: float
    updated_at: float
    status: str
    detail: str
    checkpoint: DeliveryCheckpoint
    predecessor_id: int | None
    """The id of an answer that must be delivered first."""

    @property
    def receipt(self) -> Receipt:
        status = ReceiptStatus.HELD if self.status == SENDING else ReceiptStatus(self.status)
        return Receipt(self.id, status, self.detail, self.answer, self.created_at)


class AnswerRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def store_answers(
        self,
        card_id: str,
        answers: list[Answer],
        checkpoint: DeliveryCheckpoint,
        *,
        replaced_id: int | None,
        is_single_answer: bool,
        validate: Callable[[], None],
    ) -> AnswerRecord:
        """Store `answers`, which are delivered in order, and return the first.

        With `is_single_answer`, an ask accepts no second answer. `validate` runs in the same transaction, and may raise
        to reject them.
        """
        now, ask = time.time(), answers[0].ask
        with write_transaction(self._db):
            if replaced_id is not None and not self._dismiss_answer(replaced_id, "failed", "uncertain"):
                raise InboxError(f"answer {replaced_id} was already delivered, or was handled on another board")
            validate()
            for previous in (
                ()
                if answers[0].is_addendum
                else self._select_undismissed("card = ? AND ask = ?", card_id, ask and ask.id)
            ):
                if previous.status == ReceiptStatus.FAILED:
                    self._dismiss_answer(previous.id, "failed")
                elif not previous.answer.is_addendum and (is_single_answer or previous.status != ReceiptStatus.TAKEN):
                    raise InboxError(
                        f"this request has been answered: “{previous.answer.display_text}”"
                        f" is {previous.receipt.status.label.lower()}"
                    )
            answer_ids: list[int | None] = [None]
            for answer in answers:
                encoded = msgspec.json.encode(replace(answer, ask=answer.ask and replace(answer.ask, diff=None)))
                row = (
                    card_id,
                    answer.ask and answer.ask.id,
                    encoded,
                    now,
                    now,
                    _encode_checkpoint(checkpoint),
                    answer_ids[-1],
                )
                cursor = self._db.execute(
                    """INSERT INTO answers (card, ask, answer, created, changed, trace, follows, item, closes, status,
                    detail) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'held', 'About to be sent.')""",
                    (*row, answer.item_id, bool(answer.item_id) and not answer.is_addendum),
                )
                answer_ids.append(cursor.lastrowid)
                # A form saves the text of each question as the draft in turn.
                for text in {answer.free_text, *(question_answer.text for question_answer in answer.question_answers)}:
                    self._db.execute("DELETE FROM drafts WHERE card = ? AND text = ?", (card_id, text))
            if checkpoint.request_id and not self._insert_request(checkpoint.request_id, answer_ids[1]):
                raise InboxError(f"request {checkpoint.request_id} was abandoned, so nothing was sent")
            return self._select_undismissed("id = ?", answer_ids[1])[0]

    def _insert_request(self, request_id: str, answer_id: int | None) -> bool:
        return bool(
            self._db.execute(
                "INSERT OR IGNORE INTO requests VALUES (?, ?, ?)", (request_id, answer_id, time.time())
            ).rowcount
        )

    def resolve_request(self, request_id: str) -> bool:
        """Return whether an answer with `request_id` was stored. If not, reject any that arrives later."""
        with write_transaction(self._db):
            self._insert_request(request_id, None)
            return bool(
                self._db.execute("SELECT answer NOTNULL FROM requests WHERE id = ?", (request_id,)).fetchone()[0]
            )

    def delete_answer(self, answer_id: int) -> None:
        """Delete the local copy of an answer that the card's host has stored."""
        self._db.execute("DELETE FROM answers WHERE id = ?", (answer_id,))

    def get_answer(self, answer_id: int) -> AnswerRecord | None:
        """Return the record, or `None` if the user has cancelled or discarded the answer."""
        return next(iter(self._select_undismissed("id = ?", answer_id)), None)

    def claim_answer(self, record: AnswerRecord, checkpoint: DeliveryCheckpoint) -> bool:
        """Mark a held answer as being sent. Return False if it is dismissed or no longer held.

        Call this before the first side effect that the agent could observe.
        """
        query = "UPDATE answers SET status = ?, detail = 'Being sent.', trace = ?, changed = ?"
        parameters = SENDING, _encode_checkpoint(checkpoint), time.time(), record.id
        return bool(
            self._db.execute(f"{query} WHERE id = ? AND status = 'held' AND NOT dismissed", parameters).rowcount
        )

    def update_receipt(self, answer_id: int, expected_status: str, status: ReceiptStatus, detail: str) -> None:
        """Set `status` and `detail`, unless another process has changed the status from `expected_status`."""
        self._db.execute(
            """UPDATE answers SET status = ?1, detail = ?2, changed = ?3, handoff = NULL
            WHERE id = ?4 AND status = ?5 AND (status, detail) != (?1, ?2)""",
            (status.value, detail, time.time(), answer_id, expected_status),
        )

    def mark_collected(self, answer_id: int, *, is_script: bool) -> None:
        """Record that a waiter has read the answer. One that is in flight to an agent keeps that delivery's receipt."""
        for status in (ReceiptStatus.HELD, SENDING, ReceiptStatus.SENT) if is_script else (ReceiptStatus.HELD,):
            self.update_receipt(answer_id, status, ReceiptStatus.TAKEN, "The waiting command received it.")

    def list_by_ids(self, answer_ids: Iterable[int]) -> list[AnswerRecord]:
        """Return the answers with `answer_ids`, including dismissed ones."""
        return self._select_records(f"id {IN_JSON_ARRAY}", encode_json_array(answer_ids))

    def list_by_item(self, item_id: str) -> list[AnswerRecord]:
        """Return the answers to `item_id`, including dismissed ones."""
        return self._select_records("item = ?", item_id)

    def update_content(self, answer_id: int, answer: Answer) -> None:
        self._db.execute("UPDATE answers SET answer = ? WHERE id = ?", (msgspec.json.encode(answer), answer_id))

    def save_redacted(self, answer_id: int, answer: Answer, checkpoint: DeliveryCheckpoint, detail: str) -> None:
        query = "UPDATE answers SET answer = ?, trace = ?, detail = ?, handoff = NULL, redacted = 1 WHERE id = ?"
        self._db.execute(query, (msgspec.json.encode(answer), _encode_checkpoint(checkpoint), detail, answer_id))

    def move_answer(self, answer_id: int, card_id: str) -> None:
        self._db.execute("UPDATE answers SET card = ? WHERE id = ?", (card_id, answer_id))

    def discard_answer(self, answer_id: int) -> bool:
        """Cancel a held answer, or dismiss a failed or uncertain one."""
        return self._dismiss_answer(answer_id, "held", "failed", "uncertain")

    def _dismiss_answer(self, answer_id: int, *statuses: str) -> bool:
        query = f"UPDATE answers SET dismissed = 1 WHERE id = ? AND status IN ({', '.join('?' * len(statuses))})"
        return bool(self._db.execute(f"{query} AND NOT dismissed", (answer_id, *statuses)).rowcount)

    def list_unconfirmed(self) -> list[AnswerRecord]:
        return self._select_undismissed(f"status != 'failed' AND NOT {DELIVERED_CONDITION}")

    def list_by_card(self, card_id: str) -> list[AnswerRecord]:
        return self._select_undismissed("card = ?", card_id)

    def load_receipts(self) -> dict[str, tuple[Receipt, ...]]:
        by_card: dict[str, tuple[Receipt, ...]] = defaultdict(tuple)
        for record in self._select_undismissed(
            f"(NOT {DELIVERED_CONDITION} OR id IN (SELECT max(id) FROM answers GROUP BY card))"
        ):
            by_card[record.card_id] += (record.receipt,)
        return dict(by_card)

    def load_replies(self, item_ids: list[str]) -> dict[str | None, tuple[Receipt, ...]]:
        """Return the receipts by item id. A failed or uncertain answer is included even if it was dismissed."""
        by_item: dict[str | None, tuple[Receipt, ...]] = defaultdict(tuple)
        condition = f"item {IN_JSON_ARRAY} AND NOT (dismissed AND status = 'held')"
        for record in self._select_records(condition, encode_json_array(item_ids)):
            by_item[record.answer.item_id] += (record.receipt,)
        return by_item

    def _select_undismissed(self, condition: str, *parameters: object) -> list[AnswerRecord]:
        return self._select_records(f"NOT dismissed AND {condition}", *parameters)

    def _select_records(self, condition: str, *parameters: object) -> list[AnswerRecord]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM answers WHERE {condition} ORDER BY id", parameters)
        return [_decode_record(*row) for row in rows.fetchall()]

    def save_handoff(self, answer_id: int, listener_token: str, message: object) -> None:
        query = "UPDATE answers SET listener = ?, handoff = ? WHERE id = ?"
        self._db.execute(query, (listener_token, json.dumps(message), answer_id))

    def is_handoff_taken(self, answer_id: int) -> bool:
        return not self._db.execute("SELECT 1 FROM answers WHERE id = ? AND handoff NOTNULL", (answer_id,)).fetchall()

    def clear_handoff(self, answer_id: int) -> bool:
        """Clear the handoff message. Return whether it was still pending, in which case no other process has it."""
        query = "UPDATE answers SET handoff = NULL WHERE id = ? AND handoff NOTNULL"
        return bool(self._db.execute(query, (answer_id,)).rowcount)

    def take_handoff(self, listener_token: str) -> str | None:
        query = "SELECT id, handoff FROM answers WHERE listener = ? AND handoff NOTNULL ORDER BY id"
        rows = self._db.execute(query, (listener_token,)).fetchall()
        return next((message for answer_id, message in rows if self.clear_handoff(answer_id)), None)


def _encode_checkpoint(checkpoint: DeliveryCheckpoint) -> str:
    """Encode with `json`, which unlike msgspec accepts a path that is not valid Unicode."""
    return json.dumps(msgspec.to_builtins(checkpoint))


def _decode_record(answer_id: int, card_id: str, encoded_answer: bytes, *columns: Any) -> AnswerRecord:
    created_at, updated_at, status, detail, checkpoint, predecessor_id = columns
    answer = msgspec.json.decode(encoded_answer, type=Answer)
    return AnswerRecord(
        answer_id,
        card_id,
        answer,
        created_at,
        updated_at,
        status,
        detail,
        msgspec.convert(json.loads(checkpoint), DeliveryCheckpoint),
        predecessor_id,
    )
