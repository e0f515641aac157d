"""The board's filter, and the search field that edits its text."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from textual import events

from agent_inbox.cards.filters import ITEM_TYPES_BY_KIND, CardFilter
from agent_inbox.model.details import SearchResults
from agent_inbox.model.states import Band, SessionState
from agent_inbox.service.backend import Backend
from agent_inbox.text import abbreviate_path
from agent_inbox.tui import preferences
from agent_inbox.tui.actions import ScreenMode
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.terminal.input_queue import InputQueue
from agent_inbox.views.sections import BAND_SECTIONS

_STATUS_FILTERS = {
    **{section.value: (band, None) for band, section in BAND_SECTIONS.items()},
    "Idle": (Band.RECENT, SessionState.IDLE),
    "Exited": (None, SessionState.ENDED),
}
_SEARCH_RETRY_SECONDS = 0.5


class FilterController:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        backend: Backend,
        tasks: TaskRunner,
        input_queue: InputQueue,
        prompter: Prompter,
    ) -> None:
        self._state, self._screen, self._backend, self._tasks = state, screen, backend, tasks
        self._input_queue, self._prompter = input_queue, prompter
        self._searched_text: str | None = ""
        """The text of the last finished search, or `None` while one is running."""

    def apply_filter(self, card_filter: CardFilter) -> None:
        if card_filter and card_filter != self._state.filter:
            self._screen.board.unpin_cursor()
        if card_filter.kind != self._state.filter.kind:
            self._tasks.run_action(
                lambda: self._backend.actions.marks.set_preference(preferences.FILTER_KIND, card_filter.kind)
            )
        self._state.filter = card_filter
        self._screen.update_rows()
        self._run_search()

    def toggle_project_grouping(self) -> None:
        self._state.is_grouped_by_project = not self._state.is_grouped_by_project
        grouping = "project" if self._state.is_grouped_by_project else "status"
        self._tasks.run_action(lambda: self._backend.actions.marks.set_preference(preferences.GROUPING, grouping))
        self._screen.board.pin_cursor()
        self._screen.update_rows()
        self._screen.show_message(f"Grouped by {grouping}", "muted")

    def _run_search(self) -> None:
        """Run at most one search at a time. The next one uses the text that is current when this one finishes."""
        text = self._state.filter.text.strip()
        if self._searched_text in (None, text):
            return
        self._searched_text = None if text else ""

        def finish_search() -> None:
            self._searched_text = text
            self._run_search()

        # If indexing ends during the query, the results may still lack its last rows.
        was_indexing = self._backend.is_indexing_text
        if text:
            self._tasks.run_query(
                lambda: self._backend.queries.search(text),
                lambda results: self._show_results(text, results, was_indexing=was_indexing),
                on_finish=finish_search,
            )

    def _show_results(self, text: str, results: SearchResults, *, was_indexing: bool) -> None:
        self._state.search_results, self._state.searched_text = results, text
        self._screen.update_rows()
        if (was_indexing or self._backend.is_indexing_text) and results.is_full_text_enabled:
            self._screen.set_timer(_SEARCH_RETRY_SECONDS, self._repeat_search)

    def _repeat_search(self) -> None:
        if self._searched_text is not None:
            self._searched_text = ""
            self._run_search()

    def open_search_field(self) -> None:
        self._backend.request_text_indexing()
        self._screen.set_mode(ScreenMode.BOARD)
        self._state.is_editing_search = True

    def handle_search_key(self, event: events.Key) -> bool:
        """Apply `event` to the search field. Return False for a key that the field leaves to the keymap."""
        text = self._state.filter.text
        edited_texts = {
            "enter": text,
            "escape": "",
            "ctrl+u": "",
            "backspace": text[:-1],
            "ctrl+w": text.rstrip().rpartition(" ")[0],
        }
        if not (event.is_printable or event.key in edited_texts):
            return False
        self._state.is_editing_search = event.key not in ("enter", "escape")
        self._set_search_text(edited_texts.get(event.key, text + (event.character or "")))
        return True

    def paste_search_text(self, text: str) -> None:
        if (line := " ".join(text.split())).isprintable():
            self._set_search_text(self._state.filter.text + line)

    def _set_search_text(self, text: str) -> None:
        self.apply_filter(replace(self._state.filter, text=text))
        self._screen.redraw()

    def choose_filter(self) -> None:
        snapshot, current_filter = self._state.snapshot, self._state.filter

        def build_submenu(field: str, title: str, choices: Sequence[tuple[str, object]]) -> Callable[[], None]:
            return lambda: self._prompter.prompt_choice(
                title,
                [("All", None), *choices],
                lambda value: self.apply_filter(replace(current_filter, **{field: value})),
                is_searchable=len(choices) > 8,
            )

        providers = Counter(card.provider.lower() for card in snapshot.cards)
        projects = Counter(card.repository for card in snapshot.cards if card.repository)
        for group in snapshot.unloaded:
            providers[group.provider] += group.count
            projects.update({group.repository: group.count} if group.repository else {})
        menu: dict[str, Callable[[], None]] = {
            "Agent…": build_submenu(
                "provider", "Agent", [(f"{name} ({count})", name) for name, count in providers.most_common()]
            ),
            "Project…": build_submenu(
                "repository",
                "Project",
                [(f"{abbreviate_path(path)} ({count})", path) for path, count in projects.items()],
            ),
            "Status…": lambda: self._prompter.prompt_choice(
                "Status",
                [("All", (None, None)), *_STATUS_FILTERS.items()],
                lambda status: self.apply_filter(replace(current_filter, band=status[0], state=status[1])),
            ),
            "Type…": build_submenu("kind", "Type", [(name.capitalize(), name) for name in ITEM_TYPES_BY_KIND]),
            f"Archive ({len(snapshot.archived)})": lambda: self.apply_filter(CardFilter(archived=True)),
            "Clear filter": lambda: self.apply_filter(CardFilter()),
        }
        if hosts := [(host.name, host.name) for host in snapshot.hosts]:
            menu["Host…"] = build_submenu("host", "Host", [("This machine", ""), *hosts])
        self._screen.set_mode(ScreenMode.BOARD)
        self._prompter.prompt_choice("Filter", list(menu.items()), lambda handler: handler())

    def toggle_full_text(self) -> None:
        self._tasks.run_query(
            lambda: self._backend.actions.text_index.is_enabled,
            self._confirm_full_text,
            on_finish=self._input_queue.pause(),
        )

    def _confirm_full_text(self, is_enabled: bool) -> None:
        def switch_index() -> None:
            index = self._backend.actions.text_index
            index.disable() if is_enabled else index.enable()
            self._backend.request_text_indexing()
            self._backend.refresh()

        def show_result(_: object) -> None:
            self._screen.show_message(message)
            self._repeat_search()

        message = "Full-text index deleted" if is_enabled else "Indexing prompts and replies"
        title, note = (
            ("Turn full-text search off?", "This removes the stored text.")
            if is_enabled
            else ("Turn full-text search on?", "A copy of all prompts and replies is then kept in your data directory.")
        )
        self._prompter.prompt_confirmation(title, note, lambda: self._tasks.run_action(switch_index, show_result))
