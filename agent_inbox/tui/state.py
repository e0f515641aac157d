"""The state that the main screen draws and the controllers change. Only the event loop's thread accesses it."""

from collections.abc import Mapping
from typing import Protocol

from agent_inbox.cards.filters import CardFilter
from agent_inbox.cards.loader import CardRequest
from agent_inbox.model.ask import Ask
from agent_inbox.model.card import Card
from agent_inbox.model.details import SearchResults
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band
from agent_inbox.tui.actions import ScreenMode

CARDS_PER_PAGE = 200


class PageCursor(Protocol):
    """The selection of a page that has rows to open."""

    def try_move_selection(self, step: int) -> bool:
        """Move the selection by `step`. Return False to scroll the page instead."""

    def open_selected_row(self) -> None: ...


class ScreenState:
    def __init__(self, card_filter: CardFilter, *, is_popup: bool) -> None:
        self.is_popup = is_popup
        self.snapshot = Snapshot()
        self.filter = card_filter
        self.filtered_bands: dict[Band, tuple[Card, ...]] = {}
        """The cards of `snapshot` that match `filter`."""
        self.search_results = SearchResults()
        self.searched_text = ""
        """The text that `search_results` are for."""
        self.is_editing_search = self.is_grouped_by_project = self.shows_setup_tip = False
        self.dialog_request: tuple[str, Ask] | None = None
        """The card id and the ask that the open dialog answers."""
        self.mode = ScreenMode.BOARD
        self.page_name: str | None = None
        self.page_cursor: PageCursor | None = None
        self.selected_item: tuple[str, str] | None = None
        """The card id and item id of the item that the user selected, in place of the card's default item."""
        self.option_number: int | None = None
        """The 1-based position of the last key among the keys of the `option` action."""
        self.card_limit: int | None = CARDS_PER_PAGE
        """How many of the newest sessions are loaded while there is no filter. None loads all of them."""
        self.oldest_card_count = 0
        """How many of the oldest sessions are loaded too."""
        self.pending_card_id: str | None = None
        """The card to select as soon as it is loaded."""
        self.inspected_workspace: str | None = None
        """The workspace whose sessions the inspector lists."""
        self.alert_errors: Mapping[str, str] = {}
        """The last error message of each failing alert channel."""

    @property
    def card_request(self) -> CardRequest:
        return CardRequest(
            limit=None if self.filter else self.card_limit,
            oldest_count=self.oldest_card_count,
            card_filter=self.filter,
            search_results=self.search_results,
            id_fragment=self.pending_card_id,
            workspace=self.inspected_workspace,
        )

    @property
    def filtered_cards(self) -> list[Card]:
        return [card for cards in self.filtered_bands.values() for card in cards]
