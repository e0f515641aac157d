"""The transport for a feed's run, which writes a response file."""

import time
import uuid

from agent_inbox.delivery.transport import DeliveryAttempt, DeliveryResult, NotDeliveredError, Transport
from agent_inbox.errors import InboxError
from agent_inbox.feed.files import ASK_ID_PREFIX, build_response_path, write_response
from agent_inbox.model.answer import Answer, ReceiptStatus
from agent_inbox.model.card import Card


class FeedFileTransport(Transport):
    kind = "file"

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        return None if answer.stop_turn_key is None else "A feed's run cannot be stopped from here."

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        run, now = attempt.card.run, time.time()
        assert run
        try:
            path = build_response_path(run.workspace, now, str(uuid.uuid4()))
            attempt.claim_answer(response_path=str(path))
            write_response(run.workspace, path, run.id, attempt.answer.text, now)
        except InboxError as error:
            raise NotDeliveredError(f"{error}.") from error
        return ReceiptStatus.SENT, f"Written to {path}"


def is_for_feed(card: Card, answer: Answer) -> bool:
    """Return whether `answer` goes to the feed. If the run is also a live session, only answers to feed asks do."""
    if answer.ask:
        return answer.ask.id.startswith(ASK_ID_PREFIX)
    return card.run is not None and not card.live
