"""Away mode for agents: they are notified, and their native question prompts are deferred as inbox items."""

import sqlite3
from collections.abc import Sequence

from agent_inbox.inbox import validation
from agent_inbox.inbox.items import Caller
from agent_inbox.inbox.posters import PosterRepository
from agent_inbox.model.ask import Question
from agent_inbox.model.item import Item, ItemContent, ItemType
from agent_inbox.text import replace_surrogates, truncate_line

AWAY_SOURCE = "away"
_MAX_CHOICES = 9
_MAX_LABEL_LENGTH = 200


def format_agent_notices(notices: Sequence[str]) -> str:
    return " ".join(["Agent Inbox:", *notices])


def post_deferred_questions(
    db: sqlite3.Connection, card_id: str, workspace: str | None, questions: Sequence[Question]
) -> list[Item]:
    """Post `questions` as items of `card_id`. If the inbox rejects them, the agent opens its native dialog."""
    return PosterRepository(db).post_items(
        Caller(card_id, workspace, AWAY_SOURCE),
        list(map(_build_item_content, questions)),
        validation.MAX_LIFETIME_SECONDS,
    )


def format_deferral_message(items: Sequence[Item]) -> str:
    item_ids = ", ".join(item.id for item in items)
    return (
        f"The user is away, so this is not answered yet. It is now in their inbox as {item_ids}, and the answer will"
        " arrive as a message. Do not ask again or guess: go on with other work, or end your turn."
    )


def _build_item_content(question: Question) -> ItemContent:
    """Convert `question` with all of its options, although a tool may post only three short ones."""
    descriptions = [f"{option.label}: {option.description}" for option in question.options if option.description]
    multiple_choice_note = ["More than one may apply; reply to name several."] if question.is_multi_select else []
    labels = (truncate_line(option.label, _MAX_LABEL_LENGTH) for option in question.options[:_MAX_CHOICES])
    return replace_surrogates(
        ItemContent(
            type=ItemType.QUESTION,
            title=truncate_line(question.text, validation.MAX_TITLE_LENGTH),
            body="\n".join((question.text, *descriptions, *multiple_choice_note)),
            choices=tuple(dict.fromkeys(labels)),
            takes_text=True,
            is_secret=question.is_secret,
        )
    )
