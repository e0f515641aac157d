"""The actions of the economy page."""

from collections.abc import Sequence

from msgspec.structs import replace

from agent_inbox.cards.filters import CardFilter
from agent_inbox.economy.reports import FORGOTTEN_KEY, UNKNOWN_PROJECT_KEY
from agent_inbox.errors import InboxError
from agent_inbox.model.card import Card
from agent_inbox.model.reports import EconomyReport, ReportFilter
from agent_inbox.model.usage import Grouping
from agent_inbox.service.backend import Backend
from agent_inbox.tui.controllers.filters import FilterController
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.widgets.economy import GROUPINGS, PERIODS, SORT_KEYS, EconomyView, get_row_name
from agent_inbox.views.spend import OTHERS_KEY

_RELOAD_INTERVAL_SECONDS = 5


def _get_cyclic_neighbour[T](values: Sequence[T], current: T, step: int = 1) -> T:
    return values[(values.index(current) + step) % len(values)]


def _apply_card_titles(economy: EconomyReport, cards: Sequence[Card]) -> EconomyReport:
    """Return `economy` with each session under the title that the board shows, which the user may have changed."""
    titles = {card.id: card.title for card in cards}
    rows = tuple(replace(row, title=titles[row.key]) if row.key in titles else row for row in economy.report.rows)
    return replace(economy, report=replace(economy.report, rows=rows))


class EconomyController:
    def __init__(
        self, state: ScreenState, screen: MainScreen, backend: Backend, tasks: TaskRunner, filters: FilterController
    ) -> None:
        self._state, self._screen, self._backend, self._tasks, self._filters = state, screen, backend, tasks, filters
        self._view = EconomyView()
        self._is_loading = False

    @property
    def is_open(self) -> bool:
        return self._state.page_name == "economy"

    def toggle_page(self) -> None:
        view = self._view
        if not self.is_open:
            view.update_options(scope=ReportFilter(), scope_name=None)
            view.result = None
        self._screen.toggle_page(
            "economy",
            lambda width: view.format_lines(
                self._state.snapshot, width, self._screen.page.content_height, self._backend.get_current_time()
            ),
            (_RELOAD_INTERVAL_SECONDS, self._load_report),
        )
        self._state.page_cursor = self if self.is_open else None

    def _load_report(self) -> None:
        if self._is_loading:
            return
        self._is_loading = True
        backend, options, cards = self._backend, self._view.options, self._state.snapshot.cards_with_archive

        def finish_loading() -> None:
            self._is_loading = False

        def store_report(economy: EconomyReport) -> None:
            self._view.result = options, economy
            if options != self._view.options:
                self._load_report()

        def build_report() -> EconomyReport:
            period = options.get_period(backend.get_current_time())
            economy = backend.queries.build_economy_report(options.grouping, period, options.scope, cards)
            return _apply_card_titles(economy, cards)

        self._tasks.run_query(build_report, store_report, on_finish=finish_loading)

    def _update_options(self, **changes: object) -> None:
        self._view.update_options(**changes)
        self._load_report()

    def switch_period(self, step: int) -> None:
        self._update_options(period_name=_get_cyclic_neighbour(list(PERIODS), self._view.options.period_name, step))

    def switch_grouping(self) -> None:
        self._update_options(grouping=_get_cyclic_neighbour(GROUPINGS, self._view.options.grouping))

    def switch_sort_order(self) -> None:
        self._view.sort_order = _get_cyclic_neighbour(list(SORT_KEYS), self._view.sort_order)
        self._view.selected_index = 0

    def try_move_selection(self, step: int) -> bool:
        """Move the table's selection by `step`. Return False if there is no such row, or the page must scroll first."""
        view, page = self._view, self._screen.page
        index, top = view.selected_index + step, page.scroll_offset.y
        if not 0 <= index < len(view.row_lines) or (step < 0 and view.row_lines[view.selected_index] < top):
            return False
        view.selected_index, line_index = index, view.row_lines[index]
        page.scroll_to_line(min(max(top, line_index - page.content_height + 1), line_index))
        return True

    def open_selected_row(self) -> None:
        """List the sessions of a project or model row, or open the card of a session row."""
        view = self._view
        if not (rows := view.list_rows()) or view.result is None:
            return
        row = rows[view.selected_index]
        grouping = view.result[0].grouping
        cards = self._state.snapshot.cards_with_archive
        if row.key == OTHERS_KEY:
            view.show_more_rows()
        elif grouping is Grouping.MODEL:
            self._update_options(grouping=Grouping.SESSION, scope=ReportFilter(model=row.key), scope_name=row.key)
        elif grouping is Grouping.PROJECT:
            card_ids = frozenset(card.id for card in cards if (card.repository or UNKNOWN_PROJECT_KEY) == row.key)
            self._tasks.run_query(
                lambda: self._backend.queries.list_project_sessions(row.key),
                lambda session_ids: self._update_options(
                    grouping=Grouping.SESSION,
                    scope=ReportFilter(card_ids=card_ids | session_ids),
                    scope_name=get_row_name(row),
                ),
            )
        elif card := next((card for card in cards if card.id == row.key), None):
            self._filters.apply_filter(CardFilter(archived=card.archived))
            self._screen.open_card(card.id)
        elif self._state.snapshot.unloaded and row.key not in (FORGOTTEN_KEY, UNKNOWN_PROJECT_KEY):
            self._filters.apply_filter(CardFilter())
            self._screen.open_card(row.key)
        else:
            raise InboxError(f"{row.key} is not a session that can be opened")

    def try_clear_scope(self) -> bool:
        """Go back from the sessions of one project or model. Return False if the page shows no such scope."""
        if has_scope := self.is_open and self._view.options.scope_name is not None:
            grouping = Grouping.MODEL if self._view.options.scope.model else Grouping.PROJECT
            self._update_options(grouping=grouping, scope=ReportFilter(), scope_name=None)
        return has_scope
