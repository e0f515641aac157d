"""The Textual application."""

import asyncio
import gc
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from textual import events
from textual.driver import Driver
from textual.message import Message
from textual.theme import Theme
from textual.worker import Worker

from agent_inbox.cards.filters import CardFilter
from agent_inbox.errors import InboxError, format_crash_report
from agent_inbox.log import log_exception, suppress_and_log
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.observe.navigation import mark_return_pane
from agent_inbox.service.backend import Backend
from agent_inbox.settings import AlertSettings
from agent_inbox.tui.controllers.wiring import create_dispatcher
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.preferences import SETUP_TIP, read_preferences
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import SerialExecutor, TaskRunner
from agent_inbox.tui.terminal.driver import TerminalDriver
from agent_inbox.tui.terminal.input_queue import InputQueue
from agent_inbox.tui.terminal.signals import install_exit_handlers
from agent_inbox.tui.textual_internals import CrashReportingApp
from agent_inbox.tui.widgets.lines import ActionClicked, LineView, StripRenderer
from agent_inbox.views.themes import THEME_NAMES, Palette, create_palette
lazy from agent_inbox.tui.alerts import AlertController

_FIRST_SNAPSHOT_TIMEOUT_SECONDS = 0.3
_INPUT_EVENTS = (events.Key, events.Paste, events.MouseDown, events.MouseUp)
# A dialog that opens while the app is blurred focuses no field, so a blur must not overtake the key that opens one.
_ORDERED_EVENTS = (*_INPUT_EVENTS, events.AppBlur, events.AppFocus)


class SnapshotPublished(Message):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self.snapshot = snapshot

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, SnapshotPublished)


class InboxApp(CrashReportingApp[bool], inherit_bindings=False):
    """The app's result is True if the user requested the demo."""

    TITLE = "Agent Inbox"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        backend: Backend,
        keymap: Keymap,
        theme: str = "dark",
        *,
        popup: bool = False,
        alerts: AlertSettings | None = None,
    ) -> None:
        # Textual treats an empty NO_COLOR as set, and renders greyscale unless it is in ANSI mode.
        if not os.environ.get("NO_COLOR"):
            os.environ.pop("NO_COLOR", None)
        # These override the terminal's size in Textual, so the input guard would count invisible lines as drawn.
        for variable in ("LINES", "COLUMNS"):
            os.environ.pop(variable, None)
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.animation_level = "none"
        color_system = None if self.no_color else self.console.color_system
        self._palettes = {name: create_palette(name, color_system) for name in THEME_NAMES}
        self.strip_renderer = StripRenderer(self._palettes[theme], is_monochrome=self.no_color)
        self._backend = backend
        # Results are awaited, so these messages would only keep the input queue waiting.
        self.disable_messages(Worker.StateChanged)
        actions_executor = SerialExecutor("actions")
        # The event loop has not started, and the first frame needs the preferences.
        preferences = actions_executor.submit(lambda: read_preferences(backend)).result()
        self._state = ScreenState(CardFilter(kind=preferences.filter_kind), is_popup=popup)
        self._state.is_grouped_by_project = preferences.is_grouped_by_project
        # The demo and a read-only board have a label.
        self._state.shows_setup_tip = not (preferences.has_seen_setup_tip or popup or backend.label)
        self.main_screen = MainScreen(self._state, backend, keymap)
        self.input_queue = InputQueue(self, self._dispatch_input)
        self._tasks = TaskRunner(self, actions_executor, self.main_screen.run_callback)
        self._dispatcher = create_dispatcher(
            self._state, self.main_screen, backend, keymap, self._tasks, self.input_queue
        )
        self._alert_controller: AlertController | None = None
        self._is_suspended = False
        self._has_shown_snapshot, self._snapshot_received, self._latest_snapshot = False, threading.Event(), Snapshot()
        self._alert_settings, self._started_at = alerts, time.time()
        for name, palette in self._palettes.items():
            self.register_theme(_build_theme(name, palette))
        self.theme = theme

    def get_default_screen(self) -> MainScreen:
        return self.main_screen

    def get_driver_class(self) -> type[Driver]:
        return TerminalDriver

    @contextmanager
    def suspend(self) -> Iterator[None]:
        self._is_suspended = True
        try:
            with super().suspend():
                yield
        finally:
            self._is_suspended = False

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, _ORDERED_EVENTS) and not event.is_forwarded:
            await self.input_queue.put_event(event)
        else:
            await super().on_event(event)

    async def _dispatch_input(self, event: events.Event) -> None:
        # A field is blurred when the terminal is, and input may be applied after that.
        if isinstance(event, _INPUT_EVENTS):
            self.app_focus = True
        if isinstance(event, events.Key) and self.screen is self.main_screen:
            if self._alert_controller and await self._alert_controller.intercept_key(event.time):
                self.input_queue.discard_type_ahead()
            else:
                self._dispatcher.handle_key(event)
        elif isinstance(event, events.Paste) and self.screen is self.main_screen:
            self._dispatcher.handle_paste(event.text)
        else:
            if isinstance(event, events.Key | events.MouseDown) and self._alert_controller:
                await self._alert_controller.record_input(event.time)
            await super().on_event(event)

    def on_action_clicked(self, message: ActionClicked) -> None:
        self._dispatcher.handle_click(message.action_id)

    async def on_unmount(self) -> None:
        if self._alert_controller:
            self._alert_controller.close()
        # Exiting waits for running queries, so the long ones are told to stop.
        self._backend.queries.stop_event.set()
        # The screens are already unmounted, so an open reply box has submitted its draft.
        await asyncio.to_thread(self._tasks.wait_for_writes)

    async def on_load(self) -> None:
        if not self.is_headless:
            install_exit_handlers(self, lambda: self._is_suspended)
        await asyncio.to_thread(self._backend.start, self._post_snapshot)
        # One frame with rows is drawn sooner than an empty frame and a second layout.
        if await asyncio.to_thread(self._snapshot_received.wait, _FIRST_SNAPSHOT_TIMEOUT_SECONDS):
            self._state.snapshot = self._latest_snapshot

    def _post_snapshot(self, snapshot: Snapshot) -> None:
        self._latest_snapshot = snapshot
        self._snapshot_received.set()
        # The event loop may have closed while the poller was building the snapshot.
        with suppress(RuntimeError):
            self.post_message(SnapshotPublished(snapshot))

    def on_snapshot_published(self, message: SnapshotPublished) -> None:
        self.main_screen.show_snapshot(message.snapshot)
        if self._alert_controller:
            self._alert_controller.handle_snapshot(message.snapshot)
        if not self._has_shown_snapshot:
            self._has_shown_snapshot = True
            self.call_after_refresh(self._finish_startup)

    def _finish_startup(self) -> None:
        gc.freeze()
        gc.enable()
        if self._alert_settings:
            self._alert_controller = AlertController(
                self._state, self.main_screen, self._backend, self._tasks, self._alert_settings, self._started_at
            )
            self._alert_controller.handle_snapshot(self._state.snapshot)
        if not self._state.is_popup and not self.is_headless:
            self._tasks.run_query(_mark_return_pane)
        if self._state.shows_setup_tip:
            self._tasks.submit_action(self._store_setup_tip_seen)

    def _store_setup_tip_seen(self) -> None:
        with suppress_and_log("tui.store_setup_tip", sqlite3.Error):
            self._backend.actions.marks.set_preference(SETUP_TIP, "shown")

    def watch_theme(self, name: str) -> None:
        if name in self._palettes:
            self.strip_renderer = StripRenderer(self._palettes[name], is_monochrome=self.no_color)
        for widget in self.main_screen.query(LineView):
            widget.refresh()

    def format_crash_report(self, error: BaseException) -> str:
        """Log `error`, and return a report without values, which can hold a transcript's text."""
        log_exception("tui.crash", error)
        return format_crash_report(error)


def _mark_return_pane() -> None:
    with suppress_and_log("tui.mark_return_pane", InboxError):
        mark_return_pane()


def _build_theme(name: str, palette: Palette) -> Theme:
    colors = palette.colors
    scrollbar_colors = {f"scrollbar-background{state}": colors["background"] for state in ("", "-hover", "-active")}
    return Theme(
        name,
        primary=colors["accent"],
        secondary=colors["muted"],
        accent=colors["accent"],
        error=colors["failure"],
        foreground=colors["text"],
        background=colors["background"],
        surface=colors["panel"],
        panel=colors["panel"],
        dark=palette.is_dark,
        variables={"scrollbar": colors["faint"], **scrollbar_colors},
    )
