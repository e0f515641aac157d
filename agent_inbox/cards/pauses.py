"""Sessions that a usage limit has stopped and whose continue is scheduled. They need nothing from the user."""

from msgspec.structs import replace

from agent_inbox.model.answer import Receipt
from agent_inbox.model.ask import Choice
from agent_inbox.model.card import Card
from agent_inbox.model.states import Band

CONTINUE_TIMEOUT_SECONDS = 60
"""How long after its scheduled time a continue may take to resume the session before it is overdue."""


def find_scheduled_continue(card: Card) -> Receipt | None:
    """Return the receipt of the scheduled continue that answers the card's usage limit, unless it has failed."""
    if not (card.receipts and (ask := card.session_ask) and ask.usage_limit):
        return None
    return next(
        (
            receipt
            for receipt in reversed(card.receipts)
            if receipt.answer.choice is Choice.CONTINUE and receipt.answer.not_before and not receipt.needs_user
            if receipt.answer.ask and receipt.answer.ask.id == ask.id
        ),
        None,
    )


def get_resume_time(card: Card, now: float) -> float | None:
    """Return the time of the card's scheduled continue, or None if there is none or it is overdue."""
    receipt = find_scheduled_continue(card)
    scheduled_at = receipt.answer.not_before if receipt else None
    return scheduled_at if scheduled_at and now < scheduled_at + CONTINUE_TIMEOUT_SECONDS else None


def update_remote_pause(card: Card, now: float) -> Card:
    """Pause a card for a host whose release does not, and end an overdue pause for a host that is unreachable."""
    resumes_at = get_resume_time(card, now)
    if resumes_at and not card.resumes_at:
        needs_user = any(item.needs_answer for item in card.items) or any(
            receipt.needs_user for receipt in card.receipts
        )
        if needs_user or card.band is not Band.NEEDS_YOU:
            return replace(card, resumes_at=resumes_at)
        has_unread_item = any(item.unread for item in card.items)
        band = Band.REVIEW if has_unread_item else Band.RECENT
        return replace(card, resumes_at=resumes_at, band=band, unread=has_unread_item)
    if card.resumes_at and not resumes_at and card.stale_since is not None:
        if card.snoozed_until or card.dismissed:
            return replace(card, resumes_at=None)
        return replace(card, resumes_at=None, band=Band.NEEDS_YOU, unread=False)
    return card
