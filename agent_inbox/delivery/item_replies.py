"""Formatting the answer to a posted item as a self-contained message, which an agent may read days later."""

import json
import time

from msgspec.structs import replace

from agent_inbox.errors import InboxError
from agent_inbox.model.answer import Answer
from agent_inbox.model.card import Card
from agent_inbox.model.item import UNSTATED_APPROVAL_MESSAGE, ItemContent, ItemType


def build_item_reply(card: Card, answer: Answer) -> Answer:
    item = next((candidate for candidate in card.items if candidate.id == answer.item_id), None)
    if item is None:
        raise InboxError(f"item {answer.item_id} is no longer in the inbox")
    content = item.content
    # A board of an older release omits the secret flag from the ask that it sends back.
    if content.is_secret and answer.ask:
        answer = replace(answer, ask=replace(answer.ask, questions=item.ask.questions))
    _validate_item_answer(content, answer)
    # The title is written by the agent, so it is quoted to distinguish it from the user's text.
    item_reference = f"inbox item {item.id} ({json.dumps(content.title, ensure_ascii=False)})"
    is_approved, text = content.is_approved_by(answer), answer.delivered_text
    if answer.is_addendum:
        message = f"More from me on {item_reference}: {text}"
    elif content.type is ItemType.APPROVAL:
        decision = (
            "APPROVED"
            if is_approved
            else UNSTATED_APPROVAL_MESSAGE
            if content.is_unstated_approval
            else "NOT approved as asked"
        )
        message = (
            f"My decision on {item_reference}, at {time.strftime('%Y-%m-%d %H:%M %Z')}: {decision}. I chose: {text}"
        )
    else:
        message = f"My answer to {item_reference}: {text}"
    return replace(answer, message=message, approves=is_approved)


def _validate_item_answer(content: ItemContent, answer: Answer) -> None:
    labels, has_text = answer.labels, bool(answer.free_text.strip())
    if answer.is_addendum and labels:
        raise InboxError("this item was closed by an earlier choice; a follow-up accepts only text")
    if not labels and not has_text:
        raise InboxError("the answer text is empty")
    accepts_text = answer.is_addendum or content.takes_text
    if len(labels) > 1 or not set(labels) <= set(content.choices) or (has_text and not accepts_text):
        accepted_values = f"one of: {', '.join(content.choices)}" if content.choices else "only text"
        raise InboxError(
            f"this item takes {accepted_values}" + ("" if accepts_text else "; text can follow the choice")
        )
