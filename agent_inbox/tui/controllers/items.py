"""Selecting which inbox item a card shows."""

from collections.abc import Callable, Sequence

from agent_inbox.cards.filters import CardFilter
from agent_inbox.model.card import Card
from agent_inbox.model.item import Item, ItemType
from agent_inbox.text import truncate_line
from agent_inbox.tui.actions import ScreenMode
from agent_inbox.tui.controllers.filters import FilterController
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.views.items import format_item_label


def _is_listed_as_closed(item: Item, card: Card) -> bool:
    """A session's own request is left out, because it waits in its terminal although it is dismissed."""
    return not item.is_open and (item is not card.notice or item.content.type is ItemType.FINISHED)


class ItemController:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        clock: Callable[[], float],
        prompter: Prompter,
        filters: FilterController,
    ) -> None:
        self._state, self._screen, self._clock, self._prompter, self._filters = state, screen, clock, prompter, filters

    def choose_card_item(self) -> None:
        card = self._screen.pin_selected_card()
        items = [card.notice] if card.notice and card.notice.is_open else []
        items += sorted(card.selectable_items, key=lambda item: (not item.needs_answer, not item.is_open))
        self._prompt_item("Inbox items", [(format_item_label(item, self._clock()), (card, item)) for item in items])

    def choose_closed_item(self) -> None:
        cards, now = self._state.snapshot.cards_with_archive, self._clock()
        pairs = [(card, item) for card in cards for item in card.inbox_items if _is_listed_as_closed(item, card)]
        pairs.sort(key=lambda pair: -pair[1].updated_at)
        if pairs:
            choices = [
                (f"{format_item_label(item, now)} · {truncate_line(card.title, 40)}", (card, item))
                for card, item in pairs
            ]
            self._prompt_item("Closed items", choices)
        else:
            self._screen.show_message("No item has been closed in the last 30 days", "muted")

    def _prompt_item(self, title: str, choices: Sequence[tuple[str, tuple[Card, Item]]]) -> None:
        self._prompter.prompt_choice(
            title, choices, lambda pair: self._show_item(*pair), is_searchable=len(choices) > 9
        )

    def _show_item(self, card: Card, item: Item) -> None:
        matches_filter = any(candidate.id == card.id for candidate in self._state.filtered_cards)
        self._state.selected_item = card.id, item.id
        self._filters.apply_filter(self._state.filter if matches_filter else CardFilter(archived=card.archived))
        self._screen.board.select_card(card.id)
        self._screen.set_mode(ScreenMode.INSPECTOR)
