"""The main screen, which lays out the panes and draws a `ScreenState`. It handles no actions."""

import math
from collections.abc import Callable, Iterable, Sequence

from textual.app import ComposeResult
from textual.containers import Container
from textual.geometry import Size
from textual.screen import Screen
from textual.timer import Timer

from agent_inbox.cards.filters import CardFilter
from agent_inbox.cards.items import select_item
from agent_inbox.errors import describe_error
from agent_inbox.model.card import Card
from agent_inbox.model.details import SearchResults
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band
from agent_inbox.service.backend import Backend
from agent_inbox.text import capitalize_first
from agent_inbox.tui.actions import ActionContext, ScreenMode
from agent_inbox.tui.card_pager import CardPager
from agent_inbox.tui.closed_requests import describe_closed_request
from agent_inbox.tui.input_guard import InputGuard
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tabs import InspectorTab
from agent_inbox.tui.tabs.basic import WorkspaceTab
from agent_inbox.tui.widgets import bars
from agent_inbox.tui.widgets.board import Board
from agent_inbox.tui.widgets.economy_panel import EconomyPanel
from agent_inbox.tui.widgets.inspector import Inspector
from agent_inbox.tui.widgets.lines import StatusBar
from agent_inbox.tui.widgets.pages import format_empty_page
from agent_inbox.tui.widgets.panels import TextPanel
from agent_inbox.tui.widgets.rows import UsageLimitGroup, group_cards
from agent_inbox.tui.workers import log_unexpected_error
from agent_inbox.views.lines import Line
from agent_inbox.views.sections import split_into_sections
lazy from agent_inbox.tui.dialogs.base import Dialog

_AGE_REFRESH_SECONDS = 10
_MESSAGE_TIMEOUT_SECONDS = 8
_MIN_SIDE_BY_SIDE_WIDTH = 80
_MIN_STACKED_HEIGHT = 24
_MIN_SPEND_LINE_HEIGHT = 20
_MIN_FRAMED_SIZE = Size(44, 20)
_MIN_ECONOMY_PANEL_SIZE = Size(140, 24)
_PAGE_TITLES = {
    None: "Sessions",
    "help": "Help",
    "sources": "Sources",
    "economy": "Economy",
    "away": "Away mode",
    "digest": "While you were away",
    "peek": "Live pane",
}


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    MainScreen {
        overflow: hidden hidden;
        StatusBar { overflow: hidden hidden; height: 1; }
        Panel { overflow: hidden scroll; scrollbar-size-vertical: 0; height: 1fr; }
        #panes { height: 1fr; }
        #side { height: 45%; }
        #panes.wide #side, #panes.reading #side { height: 100%; }
        #panes.wide { layout: horizontal; }
        #panes.wide #board { width: 42%; min-width: 40; max-width: 72; }
        #panes.wide #side { width: 1fr; }
    }
    """

    def __init__(self, state: ScreenState, backend: Backend, keymap: Keymap) -> None:
        super().__init__()
        self._state, self._backend, self._keymap = state, backend, keymap
        self.board = Board(backend.get_current_time)
        self.inspector = Inspector(backend)
        self.page = TextPanel(id="page")
        self._format_page: Callable[[int], Iterable[Line]] = lambda _: ()
        self._page_timer: Timer | None = None
        self._drawn_selection: object = None
        self._header = StatusBar(id="strip")
        self._notices = StatusBar(id="notices")
        self._footer = StatusBar(id="footer")
        self._economy_panel = EconomyPanel(id="economy")
        self._side_pane = Container(self.inspector, self._economy_panel, id="side")
        self._panes = Container(self.board, self._side_pane, id="panes")
        self._message: tuple[str, str] | None = None
        self._message_timer: Timer | None = None
        self.input_guard = InputGuard()
        self.card_pager = CardPager(
            state, backend, self.board, lambda: self.show_message("Older sessions are still loading", "attention")
        )

    def compose(self) -> ComposeResult:
        yield from (self._header, self._panes, self.page, self._notices, self._footer)

    def on_mount(self) -> None:
        self.set_interval(_AGE_REFRESH_SECONDS, self._refresh_ages)
        self.update_rows()
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_board_moved(self) -> None:
        if self._state.mode is ScreenMode.INSPECTOR and self.board.selected_card is None:
            self._state.mode = ScreenMode.BOARD
        # The selected item is reset when the cursor leaves its card.
        if self._state.selected_item and not (
            self.board.selected_card and self.board.selected_card.id == self._state.selected_item[0]
        ):
            self._state.selected_item = None
            self.update_rows()
        if self._drawn_selection != (self.board.selected_entry, self._state.mode):
            self.redraw()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        previous_snapshot, self._state.snapshot = self._state.snapshot, snapshot
        if snapshot.bands is not previous_snapshot.bands or snapshot.unloaded != previous_snapshot.unloaded:
            self.update_rows()
        if (card_id := self._state.pending_card_id) and any(card.id == card_id for card in snapshot.cards):
            self.open_card(card_id)
        if request := self._state.dialog_request:
            self._show_dialog_alert(describe_closed_request(snapshot, *request))
        self.redraw()

    def _show_dialog_alert(self, text: str | None) -> None:
        for screen in self.app.screen_stack[1:]:
            if isinstance(screen, Dialog):
                screen.show_alert(text)

    def on_board_scrolled(self) -> None:
        self.card_pager.update_request()

    def select_last_card(self) -> None:
        """Move the cursor to the last row. If that is in History, load its last rows, and then all others."""
        state = self._state
        loads_all = self.board.is_history_expanded and not state.filter

        def move_cursor() -> None:
            self.board.move_by(math.inf)
            if loads_all:
                state.card_limit = None
                self.card_pager.update_request()

        if loads_all:
            state.oldest_card_count = max(state.oldest_card_count, self.app.size.height)
        self.card_pager.run_when_loaded(move_cursor)

    def open_card(self, card_id: str) -> None:
        """Show the card `card_id` in the inspector, now or as soon as it is loaded."""
        is_loaded = any(card.id == card_id for card in self._state.snapshot.cards_with_archive)
        self._state.pending_card_id = None if is_loaded else card_id
        self.card_pager.update_request()
        if is_loaded:
            self.board.select_card(card_id)
            self.set_mode(ScreenMode.INSPECTOR)

    def update_rows(self) -> None:
        """Recompute the board's rows from the snapshot, the filter and the search results."""
        state, card_filter = self._state, self._state.filter
        if not (has_text := bool(card_filter.text.strip())):
            state.search_results, state.searched_text = SearchResults(), ""
        snapshot, results = state.snapshot, state.search_results
        bands = {Band.RECENT: snapshot.archived} if card_filter.archived else snapshot.bands
        if has_text and bands and not card_filter.archived:
            bands = bands | {Band.RECENT: (*bands[Band.RECENT], *snapshot.archived, *results.orphaned_cards)}
        state.filtered_bands = {
            band: self._select_items(card_filter.apply(cards, results)) for band, cards in bands.items()
        }
        groups = group_cards(
            split_into_sections(state.filtered_bands),
            0 if card_filter else snapshot.unloaded_count,
            by_project=state.is_grouped_by_project,
        )
        previous_card = self.board.selected_card
        self.board.show_groups(groups, expand_all=bool(card_filter), full_height=bool(results.hits or results.paths))
        card = self.board.selected_card
        # Otherwise the inspector would switch sessions with no sign, and the next reply would go to the wrong agent.
        if state.mode is ScreenMode.INSPECTOR and previous_card and not (card and card.id == previous_card.id):
            state.mode = ScreenMode.BOARD
        self.card_pager.update_request()

    def show_tab(self, tab_class: type[InspectorTab]) -> InspectorTab | None:
        if not self.inspector.display:
            self.set_mode(ScreenMode.INSPECTOR)
        self.inspector.tab_class = tab_class
        self.redraw()
        return self.inspector.tab

    def on_inspector_loaded(self, message: Inspector.Loaded) -> None:
        if message.text:
            self.show_message(message.text, "attention")

    def _select_items(self, cards: Sequence[Card]) -> tuple[Card, ...]:
        def select_card_item(card: Card) -> Card:
            item = card.primary_item
            if self._state.selected_item and self._state.selected_item[0] == card.id:
                item = next(
                    (candidate for candidate in card.selectable_items if candidate.id == self._state.selected_item[1]),
                    None,
                )
            return select_item(card, item) if item else card

        return tuple([select_card_item(card) if card.items or card.earlier_turns else card for card in cards])

    @property
    def action_context(self) -> ActionContext:
        card, entry = self.board.selected_card, self.board.selected_entry
        return ActionContext(
            self._state.mode,
            card,
            self._state.snapshot,
            not card and bool(entry),
            bool(self._state.filter),
            isinstance(entry, UsageLimitGroup),
            self.inspector.tab_class.name,
            self._state.page_name,
            self._state.page_cursor is not None,
        )

    def _refresh_ages(self) -> None:
        self.board.invalidate_lines()
        self.redraw()

    def redraw(self) -> None:
        (width, height), self._drawn_selection = self.app.size, (self.board.selected_entry, self._state.mode)
        is_wide, is_inspecting = width >= _MIN_SIDE_BY_SIDE_WIDTH, self._state.mode is ScreenMode.INSPECTOR
        self.page.display = self._state.mode is ScreenMode.PAGE or self.board.selected_entry is None
        self._panes.display = not self.page.display
        self._panes.set_class(is_wide, "wide").set_class(is_inspecting, "reading")
        self.board.display = is_wide or not is_inspecting
        self._side_pane.display = self.inspector.display = is_wide or is_inspecting or height >= _MIN_STACKED_HEIGHT
        self._economy_panel.display = (
            width >= _MIN_ECONOMY_PANEL_SIZE.width and height >= _MIN_ECONOMY_PANEL_SIZE.height
        )
        has_frame = is_wide or (width >= _MIN_FRAMED_SIZE.width and height >= _MIN_FRAMED_SIZE.height)
        for panel, is_focused in (self.board, not is_inspecting), (self.inspector, is_inspecting), (self.page, True):
            panel.set_frame(has_frame=has_frame, is_focused=is_focused)
        self.page.title = _PAGE_TITLES[self._state.page_name]
        if self._state.mode is ScreenMode.PAGE:
            self.page.show_content(lambda available_width: list(self._format_page(available_width)))
        elif self.page.display:
            self.page.show_content(
                lambda available_width: list(format_empty_page(self._state, self._keymap, available_width))
            )
        else:
            self.inspector.show_entry(self.board.selected_entry, self._state.snapshot)
            if self._economy_panel.display:
                self._economy_panel.show_snapshot(self._state.snapshot, height, self._backend.get_current_time())
        if subject := self.input_guard.set_subject(
            self.board.selected_entry, (self._state.mode, self.inspector.tab_class)
        ):
            self.call_after_refresh(self.input_guard.mark_drawn, subject)
        self._draw_bars(width - 2, height)
        card = self.board.selected_card if self.inspector.tab_class is WorkspaceTab else None
        self._state.inspected_workspace = card.workspace if card else None
        self.card_pager.update_request()

    def _draw_bars(self, available_width: int, height: int) -> None:
        spend_line = (
            bars.format_spend_line(self._state.snapshot, available_width, self._backend.get_current_time())
            if height >= _MIN_SPEND_LINE_HEIGHT and not (self._economy_panel.display and self._panes.display)
            else None
        )
        self._header.show_segments(
            [bars.format_header(self._state.snapshot, available_width), *filter(None, [spend_line])]
        )
        card_filter = CardFilter() if self._state.is_editing_search else self._state.filter
        notices = list(
            bars.format_notices(self._state.snapshot, card_filter, self._backend.label, self._keymap, available_width)
        )
        for channel, error_message in self._state.alert_errors.items():
            notices += bars.format_message(
                f"The alert's {channel} failed: {error_message}", "failure", available_width
            )[:2]
        if self._state.search_results.unreachable_hosts:
            notices += bars.format_message(
                f"Files and text were not searched on {', '.join(self._state.search_results.unreachable_hosts)}",
                "attention",
                available_width,
            )
        if self._state.search_results.is_full_text_enabled and self._backend.is_indexing_text:
            notices += bars.format_message("Still indexing text: more may be found", "working", available_width)
        rows = bars.format_message(*self._message, available_width) if self._message else notices
        if self._state.shows_setup_tip and self._state.mode is ScreenMode.BOARD:
            rows = bars.format_setup_tip(self._state.snapshot, self._keymap, available_width) + rows
        self._notices.show_segments(rows)
        search_field = (
            bars.format_search_field(self._state.filter.text, available_width)
            if self._state.is_editing_search
            else None
        )
        self._footer.show_segments(
            [search_field or bars.format_footer(self.action_context, self._keymap, available_width)]
        )

    def open_page(
        self,
        name: str,
        format_lines: Callable[[int], Iterable[Line]],
        poller: tuple[float, Callable[[], None]] | None = None,
    ) -> None:
        """Show the page `name`. `poller` is an interval and a callback, called now and then while the page is open."""
        self.set_mode(ScreenMode.PAGE)
        self._state.page_name, self._format_page = name, format_lines
        self.page.scroll_to_line(0)
        if poller:
            self._page_timer = self.set_interval(*poller)
            poller[1]()

    def toggle_page(
        self,
        name: str,
        format_lines: Callable[[int], Iterable[Line]],
        poller: tuple[float, Callable[[], None]] | None = None,
    ) -> None:
        """Close the page `name` if it is open. Otherwise open it, as `open_page` does."""
        if self._state.page_name == name:
            self.set_mode(ScreenMode.BOARD)
        else:
            self.open_page(name, format_lines, poller)

    def pin_selected_card(self) -> Card:
        """Return the card under the cursor, and make the cursor follow it when the rows are reordered."""
        assert self.board.selected_card
        self.board.pin_cursor()
        return self.board.selected_card

    def set_mode(self, mode: ScreenMode) -> None:
        if self._page_timer:
            self._page_timer.stop()
        if mode is ScreenMode.INSPECTOR:
            self.board.pin_cursor()
        self._state.mode, self._state.page_name, self._page_timer = mode, None, None
        self.page.title_suffix = ""
        self._state.pending_card_id = self._state.page_cursor = None

    def show_message(self, text: str | None, style: str = "review") -> None:
        """Show `text` until the next action or for `_MESSAGE_TIMEOUT_SECONDS`. `None` removes the message."""
        if self._message_timer:
            self._message_timer.stop()
        self._message = (text, style) if text else None
        self._message_timer = (
            self.set_timer(_MESSAGE_TIMEOUT_SECONDS, lambda: self.show_message(None)) if text else None
        )
        self.redraw()

    def clear_message(self) -> None:
        """Remove the message at the next redraw."""
        self._message = None

    def open_dialog[T](self, dialog: Screen[T], on_dismiss: Callable[[T | None], None]) -> None:
        self.input_guard.mark_covered()
        self.app.push_screen(dialog, on_dismiss)

    def on_screen_resume(self) -> None:
        # The next dialog of a chain may be open by now.
        if self.app.screen is self:
            self.input_guard.mark_uncovered()
            self._state.dialog_request = None

    def was_ask_readable(self, pressed_at: float) -> bool:
        """Return whether the selected ask, as far as it is drawn, could have been read before `pressed_at`."""
        self.input_guard.record_reveal(self.inspector.ask_revealed_at)
        return self.input_guard.was_readable(pressed_at)

    def run_callback(self, callback: Callable[[], object]) -> None:
        """Call `callback`, show any exception as a message, and redraw."""
        try:
            callback()
        except Exception as error:
            log_unexpected_error("tui.action", error)
            self.show_message(capitalize_first(describe_error(error)), "failure")
        self.redraw()
