"""Explaining why the request that a dialog answers is no longer open."""

from agent_inbox.model.ask import Ask
from agent_inbox.model.item import ItemStatus
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import SessionState

_ITEM_REASONS = {
    ItemStatus.WITHDRAWN: "This request was withdrawn.",
    ItemStatus.EXPIRED: "This request has expired.",
    ItemStatus.ANSWERED: "This request was answered elsewhere.",
    ItemStatus.DISMISSED: "This request was dismissed.",
}


def describe_closed_request(snapshot: Snapshot, card_id: str, ask: Ask) -> str | None:
    """Return None while `ask` is open on the card `card_id`."""
    card = next((card for card in snapshot.cards_with_archive if card.id == card_id), None)
    if card and (item := next((item for item in card.items if item.id == ask.item_id), None)):
        return _ITEM_REASONS.get(item.status) or (None if item.ask.id == ask.id else "This request has changed.")
    if card and card.session_ask and card.session_ask.id == ask.id:
        return None
    if card and card.state is SessionState.ENDED and not ask.item_id:
        return "The session has exited."
    return "This request is no longer open."
