"""The options of a question or an approval that the `allow` and `deny` keys stand for."""

from agent_inbox.model.card import Card
from agent_inbox.model.item import ItemType
from agent_inbox.model.yes_no import select_yes_no_labels


def is_approval(card: Card) -> bool:
    item = card.primary_item
    return bool(card.ask and item and item.id == card.ask.item_id and item.content.type is ItemType.APPROVAL)


def list_yes_no_labels(card: Card, *, is_yes: bool) -> list[str]:
    """Return the labels of the options of `card`'s ask that mean yes, or no. The list is empty unless it is binary."""
    ask = card.ask
    if ask is None or len(ask.questions) != 1 or ask.questions[0].is_multi_select:
        return []
    labels = [option.label for option in ask.questions[0].options]
    if is_approval(card) and card.primary_item:
        approving_labels = card.primary_item.content.approving_choices
        return [label for label in labels if (label in approving_labels) is is_yes] if approving_labels else []
    return select_yes_no_labels(labels, is_yes=is_yes)
