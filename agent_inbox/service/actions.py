"""The user's actions on cards. They use separate connections, so a board can call them while the poller runs."""

import math
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agent_inbox.errors import InboxError
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.away import set_away
from agent_inbox.inbox.cleanup import try_clean_inbox
from agent_inbox.inbox.drafts import DraftRepository
from agent_inbox.inbox.feeds import FeedRepository
from agent_inbox.inbox.items import ItemRepository
from agent_inbox.inbox.marks import MarkRepository
from agent_inbox.inbox.posters import PosterRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.model.answer import Answer, Receipt
from agent_inbox.model.ask import Choice
from agent_inbox.model.card import MAX_TIMESTAMP, Card
from agent_inbox.model.item import Item, ItemStatus, ItemType
from agent_inbox.storage import write_transaction
from agent_inbox.text import replace_surrogates
lazy from agent_inbox.discovery.content.text_index import TextIndex
lazy from agent_inbox.service.forget import forget_card

CONTINUE_TEXT = "Continue"
_RESET_MARGIN_SECONDS = 30


SendFunction = Callable[[Card, Answer, int | None, str | None], Receipt]
"""Takes the arguments of `LocalActions.send_answer`."""


class LocalActions:
    def __init__(self, data_directory: Path, send_answer: SendFunction) -> None:
        self.data_directory, self._send_answer = data_directory, send_answer

    @cached_property
    def _inbox_db(self) -> sqlite3.Connection:
        return open_inbox(self.data_directory)

    @property
    def marks(self) -> MarkRepository:
        return MarkRepository(self._inbox_db)

    @property
    def feeds(self) -> FeedRepository:
        return FeedRepository(self._inbox_db)

    @property
    def text_index(self) -> TextIndex:
        return TextIndex(self.data_directory)

    def get_draft(self, card: Card) -> str:
        return DraftRepository(self._inbox_db).load_drafts().get(card.id, "")

    def save_draft(self, card: Card, text: str) -> None:
        DraftRepository(self._inbox_db).save_draft(card.id, text)

    def mark_unread(self, card: Card) -> None:
        self.marks.mark_unread(card)

    def snooze_card(self, card: Card, until: float | None) -> None:
        self.marks.snooze_card(card, math.inf if until and until >= MAX_TIMESTAMP else until)

    def archive_card(self, card: Card) -> None:
        self.marks.archive_card(card)

    def restore_card(self, card: Card) -> None:
        self.marks.restore_card(card)

    def rename_card(self, card: Card, name: str) -> None:
        self.marks.rename_card(card, name)

    def forget_card(self, card: Card) -> None:
        forget_card(card, self.data_directory)

    def has_request(self, request_id: str) -> bool:
        return AnswerRepository(self._inbox_db).resolve_request(request_id)

    def mark_read(self, cards: Sequence[Card]) -> None:
        self.marks.mark_read(cards)
        if unread_turns := [item for card in cards for item in card.earlier_turns if item.unread]:
            with write_transaction(self._inbox_db):
                self.marks.mark_turns(unread_turns, dismissed=False)
        ItemRepository(self._inbox_db).set_unread(
            (item for card in cards for item in card.items if item.unread), unread=False
        )

    def mark_item_read(self, card: Card, item: Item) -> None:
        if item == card.notice:
            self.marks.mark_read([card])
        elif item.content.type is ItemType.FINISHED:
            self.marks.mark_turns([item], dismissed=False)
        else:
            ItemRepository(self._inbox_db).set_unread([item], unread=False)

    def dismiss_item(self, card: Card, item: Item) -> None:
        self._close_item(card, item)
        try_clean_inbox(self._inbox_db, self.data_directory)

    def _close_item(self, card: Card, item: Item) -> None:
        if item == card.notice:
            self.marks.dismiss_notice(card)
        elif item.content.type is ItemType.FINISHED and item.is_open:
            self.marks.mark_turns([item], dismissed=True)
        elif not ItemRepository(self._inbox_db).close_item(item, ItemStatus.DISMISSED):
            raise InboxError(
                f"item {item.id} has changed or been closed"
                if item.is_open
                else f"item {item.id} is already {item.status}"
            )

    def dismiss_read_items(self, cards: Sequence[Card]) -> int:
        """Dismiss the open items that are read and need no answer. Return the number dismissed."""
        dismissed_count = 0
        with write_transaction(self._inbox_db):
            entries = [(card, item) for card in cards for item in card.inbox_items]
            for card, item in entries:
                if item.is_open and not (
                    item.unread or item.needs_answer or (item == card.notice and card.session_ask)
                ):
                    with suppress(InboxError):
                        self._close_item(card, item)
                        dismissed_count += 1
        try_clean_inbox(self._inbox_db, self.data_directory)
        return dismissed_count

    def clear_status_line(self, card: Card) -> None:
        PosterRepository(self._inbox_db).clear_status(card.id)

    def set_away(self, is_away: bool) -> None:
        set_away(self.data_directory, is_away)

    def send_answer(
        self, card: Card, answer: Answer, replaced_answer_id: int | None = None, request_id: str | None = None
    ) -> Receipt:
        """Send `answer` and return its receipt. Blocks on the agent, so a UI must call it from a worker thread."""
        return self._send_answer(card, replace_surrogates(answer), replaced_answer_id, request_id)

    def discard_answer(self, card: Card, receipt: Receipt) -> None:
        if not AnswerRepository(self._inbox_db).discard_answer(receipt.id):
            raise InboxError("too late to discard the answer: its delivery has started")
        try_clean_inbox(self._inbox_db, self.data_directory)


def build_continue_answer(card: Card) -> Answer:
    """Return the answer that continues after a failure. After a usage limit, it is held until the limit resets."""
    resets_at = card.ask.resets_at if card.ask and card.ask.usage_limit else None
    not_before = resets_at and resets_at + _RESET_MARGIN_SECONDS
    return Answer(ask=card.ask, choice=Choice.CONTINUE, text=CONTINUE_TEXT, not_before=not_before)
