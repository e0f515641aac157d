"""Moving the cursor, scrolling, and moving between the board, the inspector and pages."""

import math

from agent_inbox.cards.filters import CardFilter
from agent_inbox.model.states import Band
from agent_inbox.tui.actions import ScreenMode
from agent_inbox.tui.controllers.economy import EconomyController
from agent_inbox.tui.controllers.filters import FilterController
from agent_inbox.tui.controllers.inspector import InspectorController
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tabs import TranscriptTab
from agent_inbox.tui.widgets.panels import TextPanel
from agent_inbox.views.sections import Section


class NavigationController:
    """It handles the actions whose target depends on the active pane."""

    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        filters: FilterController,
        economy: EconomyController,
        inspector: InspectorController,
    ) -> None:
        self._state, self._screen, self._board = state, screen, screen.board
        self._filters, self._economy, self._inspector = filters, economy, inspector

    @property
    def _active_page(self) -> TextPanel | None:
        if self._screen.page.display:
            return self._screen.page
        return self._screen.inspector if self._state.mode is ScreenMode.INSPECTOR else None

    def move_by_row(self, step: int) -> None:
        if not (self._state.page_cursor and self._state.page_cursor.try_move_selection(step)):
            (self._active_page or self._board).move_by(step)

    def move_by_page(self, step: int) -> None:
        if page := self._active_page:
            page.move_by(step * (page.content_height - 1))
        else:
            self._board.move_by_page(step)

    def move_to_start(self) -> None:
        (self._active_page or self._board).move_by(-math.inf)

    def move_to_end(self) -> None:
        if page := self._active_page:
            page.move_by(math.inf)
        else:
            self._screen.select_last_card()

    def select_next_ask(self) -> None:
        # The inspector would switch to another session with no sign on a screen that it fills.
        if not self._board.display:
            self._screen.set_mode(ScreenMode.BOARD)
        if not self._state.filtered_bands.get(Band.NEEDS_YOU) and self._state.snapshot.bands.get(Band.NEEDS_YOU):
            self._filters.apply_filter(CardFilter())
        if not (
            self._board.select_next_in_section(Section.NEEDS_YOU) or self._board.select_next_in_section(Section.REVIEW)
        ):
            self._screen.show_message("Nothing needs you", "muted")

    def open_selection(self) -> None:
        if self._state.page_cursor:
            self._state.page_cursor.open_selected_row()
        elif self._board.selected_card is None:
            self.toggle_fold()
        elif self._state.mode is ScreenMode.INSPECTOR:
            self._inspector.activate_target()
        else:
            self._inspector.open_selected_card()

    def navigate_back(self) -> None:
        if self._economy.try_clear_scope():
            return
        tab = self._screen.inspector.tab
        if self._state.mode is ScreenMode.INSPECTOR and tab and tab.try_go_back():
            return
        if self._state.mode is ScreenMode.BOARD:
            self._state.shows_setup_tip = False
            self._filters.apply_filter(CardFilter())
        elif self._state.selected_item:
            self._state.selected_item = None
            self._screen.update_rows()
        self._screen.set_mode(ScreenMode.BOARD)

    def toggle_fold(self) -> None:
        self._board.toggle_selected_fold()

    def switch_tab(self, step: int) -> None:
        if self._economy.is_open:
            self._economy.switch_period(step)
        else:
            self._inspector.switch_tab(step)

    def switch_grouping(self) -> None:
        if self._economy.is_open:
            self._economy.switch_grouping()
        else:
            self._filters.toggle_project_grouping()

    def start_search(self) -> None:
        if self._state.mode is ScreenMode.INSPECTOR and self._screen.inspector.tab_class is TranscriptTab:
            self._inspector.prompt_transcript_search()
        else:
            self._filters.open_search_field()
