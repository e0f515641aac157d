"""The static pages, the theme and refreshing."""

from agent_inbox.service.backend import Backend
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.widgets.pages import format_help_page
from agent_inbox.views.items import render_away_state
from agent_inbox.views.sources import render_sources
from agent_inbox.views.themes import THEME_NAMES


class ViewController:
    def __init__(
        self, state: ScreenState, screen: MainScreen, backend: Backend, keymap: Keymap, tasks: TaskRunner
    ) -> None:
        self._state, self._screen, self._backend, self._keymap, self._tasks = state, screen, backend, keymap, tasks

    def toggle_sources_page(self) -> None:
        self._screen.toggle_page("sources", lambda width: render_sources(self._state.snapshot, width))

    def toggle_help_page(self) -> None:
        self._screen.toggle_page("help", lambda width: format_help_page(self._keymap, width))

    def open_away_page(self) -> None:
        self._screen.open_page(
            "away", lambda width: render_away_state(self._state.snapshot.away, width, self._backend.get_current_time())
        )

    def refresh_sources(self) -> None:
        self._tasks.run_query(self._backend.refresh)
        self._screen.show_message("Refreshing", "muted")

    def switch_theme(self) -> None:
        app, names = self._screen.app, THEME_NAMES
        app.theme = names[(names.index(app.theme) + 1) % len(names)]
        self._screen.show_message(f'To keep this theme, put theme = "{app.theme}" in the settings', "muted")
