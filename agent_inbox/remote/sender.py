"""Sending an answer to a card on another host."""

import os
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from agent_inbox.delivery.sender import LOCK_TIMEOUT_SECONDS, acquire_sender_lock
from agent_inbox.errors import InboxError
from agent_inbox.inbox.answers import SENDING, AnswerRepository, DeliveryCheckpoint
from agent_inbox.inbox.drafts import DraftRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.model.answer import Answer, Receipt, ReceiptStatus
from agent_inbox.remote.connection import ConnectionLostError, HostConnection, HostUnreachableError
from agent_inbox.remote.host_service import HostService
from agent_inbox.remote.merge_snapshots import qualify_card_id, unqualify_card_id

_SEND_TIMEOUT_SECONDS = 120


def send_to_host(
    connection: HostConnection, data_directory: Path, card_id: str, answer: Answer, replaced_answer_id: int | None
) -> Receipt:
    """Store `answer` locally with a request id, by which the host can be asked about it later, and then send it.

    A negative `replaced_answer_id` names an answer that is stored locally.
    """
    if connection_error := connection.status.error:
        raise HostUnreachableError(f"{connection.name} cannot be reached, so nothing was sent: {connection_error}")
    qualified_id, request_id = qualify_card_id(connection.name, card_id), os.urandom(16).hex()
    checkpoint = DeliveryCheckpoint(request_id=request_id)
    local_replaced_id = -replaced_answer_id if replaced_answer_id and replaced_answer_id < 0 else None
    with (
        closing(open_inbox(data_directory)) as db,
        acquire_sender_lock(data_directory, qualified_id, LOCK_TIMEOUT_SECONDS) as is_acquired,
    ):
        if not is_acquired:
            raise InboxError(f"another answer to {card_id} is still being sent after {LOCK_TIMEOUT_SECONDS} s")
        answers = AnswerRepository(db)
        record = answers.store_answers(
            qualified_id,
            [answer],
            checkpoint,
            replaced_id=local_replaced_id,
            is_single_answer=True,
            validate=lambda: None,
        )
        if not answers.claim_answer(record, checkpoint):
            raise InboxError(f"the answer to {card_id} was cancelled before it was sent")
        try:
            receipt = connection.call_method(
                HostService.send_answer,
                _SEND_TIMEOUT_SECONDS,
                unqualify_card_id(card_id, connection.name),
                answer,
                None if local_replaced_id else replaced_answer_id,
                request_id,
            )
        except ConnectionLostError as error:
            detail = f"Its status will be checked later, because {error}."
            answers.update_receipt(record.id, SENDING, ReceiptStatus.UNCERTAIN, detail)
            return replace(record.receipt, id=-record.id, status=ReceiptStatus.UNCERTAIN, detail=detail)
        except InboxError:
            answers.delete_answer(record.id)
            if answer.free_text:
                DraftRepository(db).save_draft(qualified_id, answer.free_text)
            raise
        answers.delete_answer(record.id)
        return receipt
