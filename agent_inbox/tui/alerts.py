"""The board's alerts, and the absence summary that opens when the user returns."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import Future

from agent_inbox.alerts import channels
from agent_inbox.alerts.dispatcher import AlertDispatcher
from agent_inbox.alerts.user_activity import get_user_activity, record_user_input, save_last_input_time
from agent_inbox.inbox.clock import ClockAnchor, create_clock_anchor
from agent_inbox.log import suppress_and_log
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.paths import get_data_directory
from agent_inbox.service.backend import Backend
from agent_inbox.settings import AlertSettings
from agent_inbox.tui.actions import ScreenMode
from agent_inbox.tui.digest_page import DIGEST_PAGE_NAME, DigestPage
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import SerialExecutor, TaskRunner
from agent_inbox.tui.textual_internals import write_to_terminal
from agent_inbox.tui.workers import wait_for_future
from agent_inbox.views import formatting

_POLL_INTERVAL_SECONDS = 20
_INPUT_RECORD_INTERVAL_SECONDS = 0.25
_INPUT_RECORD_TIMEOUT_SECONDS = 0.5


class AlertController:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        backend: Backend,
        tasks: TaskRunner,
        settings: AlertSettings,
        started_at: float,
    ) -> None:
        self._state, self._screen, self._backend, self._tasks = state, screen, backend, tasks
        self._settings, self._data_directory = settings, get_data_directory()
        # Keys wait for this thread, so it is not shared with writes or queries, which can block for seconds.
        self._activity_executor = SerialExecutor("user-activity")
        self._input_recorded_at = -math.inf
        self._absent_since: float | None = None
        """The start of an absence whose summary has not been shown."""
        self._away_since: float | None = None
        self._away_anchor: ClockAnchor | None = None
        self._write_sequence(channels.SAVE_TITLE if settings.title else "")
        self._alerter = AlertDispatcher(
            settings, self._data_directory, self._write_sequence, lambda _: None, self._show_errors, started_at
        )
        self._deliver_absence(self._submit_activity(started_at), self._try_open_summary)
        screen.set_interval(_POLL_INTERVAL_SECONDS, self._poll_tmux_activity)

    def _write_sequence(self, sequence: str) -> None:
        if sequence:
            with suppress_and_log("tui.write_alert_sequence", Exception):
                write_to_terminal(self._screen.app, sequence)

    def _show_errors(self) -> None:
        """Schedule a redraw with the errors of the alert channels. Any thread may call this."""

        def update_errors() -> None:
            self._state.alert_errors = self._alerter.channel_errors
            self._screen.redraw()

        self._screen.call_later(update_errors)

    def _record_activity(self, timestamp: float) -> float | None:
        """Store that the user typed at `timestamp`, and return the start of the absence that this ends. It blocks."""
        with suppress_and_log("tui.record_activity", OSError):
            return record_user_input(self._data_directory, timestamp, 60 * self._settings.digest_after_minutes)
        return None

    def _submit_activity(self, timestamp: float) -> Future[float | None]:
        return self._activity_executor.submit(lambda: self._record_activity(timestamp))

    def _store_absence(self, absent_since: float | None) -> None:
        self._absent_since = absent_since or self._absent_since

    def _deliver_absence(self, future: Future[float | None], on_stored: Callable[[], object] = lambda: None) -> None:
        def handle_result(absent_since: float | None) -> None:
            self._store_absence(absent_since)
            on_stored()

        self._tasks.run_async(lambda: wait_for_future(future), handle_result)

    def handle_snapshot(self, snapshot: Snapshot) -> None:
        self._alerter.submit_snapshot(snapshot)
        if self._away_since and self._away_anchor and not snapshot.away:
            away_since, now = self._away_anchor.clamp_timestamp(self._away_since), time.time()
            self._absent_since = away_since if self._settings.digest_after_minutes else None
            self._activity_executor.submit(lambda: save_last_input_time(self._data_directory, now))
        self._away_since = snapshot.away.started_at if snapshot.away else None
        self._away_anchor = (self._away_anchor or create_clock_anchor()) if snapshot.away else None
        self._try_open_summary()

    async def record_input(self, received_at: float) -> None:
        """Record input that arrived at the monotonic time `received_at`. A burst is recorded once."""
        if received_at - self._input_recorded_at < _INPUT_RECORD_INTERVAL_SECONDS:
            return
        self._input_recorded_at, future = received_at, self._submit_activity(time.time())
        try:
            self._store_absence(await asyncio.wait_for(wait_for_future(future), _INPUT_RECORD_TIMEOUT_SECONDS))
        except TimeoutError:
            self._deliver_absence(future)

    async def intercept_key(self, received_at: float) -> bool:
        """Return True if the key is the first after an absence, and has opened the summary in place of its action."""
        page_name = self._state.page_name
        await self.record_input(received_at)
        # A callback may have opened the summary during the wait.
        return self._try_open_summary() or self._state.page_name == DIGEST_PAGE_NAME != page_name

    def _poll_tmux_activity(self) -> None:
        cards = self._state.snapshot.cards

        def get_last_input_time() -> float | None:
            return max(
                (client.last_input_at for client in get_user_activity(self._data_directory, cards).clients),
                default=None,
            )

        def record_input_time(timestamp: float | None) -> None:
            if timestamp is None:
                self._try_open_summary()
            else:
                self._deliver_absence(self._submit_activity(timestamp), self._try_open_summary)

        self._tasks.run_query(get_last_input_time, record_input_time)

    def _try_open_summary(self) -> bool:
        """Open the summary of a finished absence, if there is one and the screen is free. Return whether it opened."""
        state, screen, snapshot, absent_since = self._state, self._screen, self._state.snapshot, self._absent_since
        is_complete = snapshot.bands and not (snapshot.indexing or any(host.is_connecting for host in snapshot.hosts))
        if absent_since is None or not is_complete or screen.app.screen is not screen or state.is_editing_search:
            return False
        self._absent_since = None
        if state.is_popup or state.mode is ScreenMode.PAGE:
            return False
        if not (page := DigestPage(state, screen, absent_since)).has_content:
            return False
        missing_hosts = "".join(f", without {host.name}" for host in snapshot.hosts if host.error)

        def format_cost() -> str:
            queries = self._backend.queries
            amount, has_unpriced = queries.get_cost_since(absent_since), queries.has_unpriced_usage_since(absent_since)
            return (
                formatting.format_cost(None if has_unpriced and not amount else amount, is_partial=has_unpriced)
                + missing_hosts
            )

        page.open_page()
        self._tasks.run_query(format_cost, page.set_cost_text)
        screen.redraw()
        return True

    def close(self) -> None:
        self._alerter.stop()
        self._write_sequence(channels.RESTORE_TITLE if self._settings.title else "")
