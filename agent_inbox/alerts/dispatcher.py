"""Deciding which events alert, when, and on which channel. It runs on its own thread, so no channel blocks others."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from agent_inbox.alerts import channels
from agent_inbox.alerts.events import AlertEvent, iter_events
from agent_inbox.alerts.user_activity import UserActivity, get_user_activity
from agent_inbox.credentials import mask_credentials
from agent_inbox.errors import InboxError
from agent_inbox.inbox.alerts import AlertLog
from agent_inbox.inbox.clock import create_clock_anchor
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.log import log_exception
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band
from agent_inbox.settings import AlertChannel, AlertSettings

_DEBOUNCE_SECONDS = 0.7
_MIN_INTERVAL_SECONDS = 4
_COMMAND_DELAY_SECONDS = 20
_EVENT_TTL_SECONDS = 5
_MAX_CLOCK_SKEW_SECONDS = 300
_STARTUP_SECONDS = 5


class AlertDispatcher:
    def __init__(
        self,
        settings: AlertSettings,
        data_directory: Path,
        write_terminal: Callable[[str], None],
        on_alert: Callable[[Sequence[AlertEvent]], None],
        on_errors_changed: Callable[[], None],
        started_at: float,
    ) -> None:
        """`write_terminal` writes a control sequence. All three callbacks may be called on any thread."""
        self.channel_errors: dict[str, str] = {}
        """The last error of each channel, until it succeeds again."""
        self._settings = settings
        self._data_directory = data_directory
        self._write_terminal = write_terminal
        self._on_alert = on_alert
        self._on_errors_changed = on_errors_changed
        self._started_at, self._clock_anchor = started_at, create_clock_anchor()
        self._snapshot = Snapshot()
        self._wakeup, self._stopping = threading.Event(), threading.Event()
        self._current_events: dict[str, AlertEvent] = {}
        self._last_observed_at: dict[str, float] = {}
        """The monotonic time at which each event was last in a snapshot."""
        self._first_snapshot_at: dict[str | None, float] = {}
        """The monotonic time of each host's first complete snapshot. The events in that snapshot do not alert."""
        self._batched_keys: list[str] = []
        self._dispatch_at = self._last_dispatched_at = -math.inf
        self._pending_commands: dict[str, float] | None = None
        """The keys of the events for which the command has yet to run, and when each was enqueued."""
        self._title_count: int | None = None
        threading.Thread(target=self._run_loop, name="alerts", daemon=True).start()

    def submit_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._wakeup.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wakeup.set()

    def _run_loop(self) -> None:
        while True:
            self._wakeup.wait(0.1 if self._batched_keys else 1 if self._pending_commands else None)
            self._wakeup.clear()
            if self._stopping.is_set():
                return
            self._process_snapshot(self._snapshot, time.monotonic())
            # With many active sessions, the snapshot changes many times a second.
            self._stopping.wait(0.1)

    def _process_snapshot(self, snapshot: Snapshot, now: float) -> None:
        """`now` is monotonic, so that setting the clock delays no alert."""
        if not snapshot.bands:
            return
        if self._settings.title and self._title_count != (waiting_count := len(snapshot.bands[Band.NEEDS_YOU])):
            self._title_count = waiting_count
            self._write_terminal(channels.build_title_sequence(waiting_count))
        self._collect_new_events(snapshot, now)
        if self._batched_keys and now >= self._dispatch_at:
            self._dispatch_batch(now)
        if self._settings.command and self._pending_commands != {}:
            self._try_operation("command", self._run_due_commands, clears_error=False)

    def _collect_new_events(self, snapshot: Snapshot, now: float) -> None:
        previous_events = self._current_events
        self._current_events = {event.key: event for event in iter_events(snapshot, time.time())}
        self._last_observed_at |= dict.fromkeys(previous_events, now)
        self._last_observed_at = {
            key: observed_at
            for key, observed_at in self._last_observed_at.items()
            if now - observed_at < _EVENT_TTL_SECONDS
        }
        for key, event in self._current_events.items():
            if key not in self._last_observed_at and not self._is_preexisting(event, now):
                self._dispatch_at = (
                    self._dispatch_at
                    if self._batched_keys
                    else max(now + _DEBOUNCE_SECONDS, self._last_dispatched_at + _MIN_INTERVAL_SECONDS)
                )
                self._batched_keys.append(key)
        for host in snapshot.hosts:
            if not (host.error or host.incomplete_reason):
                self._first_snapshot_at.setdefault(host.name, now)
        if not snapshot.indexing and not any(host.is_connecting for host in snapshot.hosts):
            self._first_snapshot_at.setdefault(None, now)

    def _is_preexisting(self, event: AlertEvent, now: float) -> bool:
        """Compare timestamps only while a host's cards first arrive. After that, every unknown key is new."""
        host = event.card.host if event.card else None
        if now - self._first_snapshot_at.get(host, now) > _STARTUP_SECONDS:
            return False
        started_at = self._clock_anchor.clamp_timestamp(self._started_at)
        if host is None and event.timestamp is not None:
            return event.timestamp < started_at
        return (
            host not in self._first_snapshot_at
            or (event.timestamp or started_at) < started_at - _MAX_CLOCK_SKEW_SECONDS
        )

    def _get_user_activity(self) -> UserActivity:
        return get_user_activity(self._data_directory, self._snapshot.cards)

    def _dispatch_batch(self, now: float) -> None:
        settings, activity = self._settings, self._get_user_activity()
        conditions = ("always",) if activity.is_present else ("always", "absent")
        batch = [self._current_events[key] for key in dict.fromkeys(self._batched_keys) if key in self._current_events]
        self._batched_keys = []
        events = [
            event for event in batch if getattr(settings.events, event.type) in conditions and not _is_snoozed(event)
        ]
        if settings.command and (command_events := self._select_events(events, "command")):
            enqueue_commands = partial(self._enqueue_commands, command_events, time.time())
            self._try_operation("command", enqueue_commands, clears_error=False)
        if not (events := [event for event in events if not activity.is_viewing(event.card)]):
            return
        self._last_dispatched_at, has_desktop = now, settings.desktop and channels.find_desktop_notifier()
        desktop_events = self._select_events(events, "desktop") if has_desktop else []
        # A desktop notification replaces the terminal's, which would duplicate it.
        terminal_events = [event for event in self._select_events(events, "terminal") if event not in desktop_events]
        sequence = channels.BELL if settings.bell and self._select_events(events, "bell") else ""
        if settings.terminal != "off" and terminal_events:
            sequence += channels.build_notification_sequence(terminal_events, settings.terminal)
        self._write_terminal(sequence)
        self._on_alert(events)
        if settings.tmux and activity.clients and (tmux_events := self._select_events(events, "tmux")):
            self._send_once("tmux", tmux_events, lambda claimed: channels.notify_tmux(claimed, activity.clients))
        if desktop_events:
            self._send_once("desktop", desktop_events, channels.notify_desktop)

    def _select_events(self, events: list[AlertEvent], channel: AlertChannel) -> list[AlertEvent]:
        return [event for event in events if self._settings.channels.has_channel(event.type, channel)]

    def _enqueue_commands(self, events: list[AlertEvent], now: float) -> None:
        with closing(open_inbox(self._data_directory)) as db:
            AlertLog(db).enqueue_alerts("command", {event.key: event.timestamp for event in events}, now)
        self._pending_commands = None

    def _run_due_commands(self) -> None:
        """Run the command for the due events. The queue is stored, so a restart within the delay loses no alert."""
        if self._pending_commands is None:
            with closing(open_inbox(self._data_directory)) as db:
                self._pending_commands = AlertLog(db).list_pending_alerts("command")
        if None in self._first_snapshot_at:
            self._pending_commands = {
                key: enqueued_at for key, enqueued_at in self._pending_commands.items() if key in self._current_events
            }
        if events := [self._current_events[key] for key in self._pending_commands.keys() & self._current_events.keys()]:
            activity = self._get_user_activity()
            events = [event for event in events if not (_is_snoozed(event) or activity.is_viewing(event.card))]
            now = time.time()
            # An event that was enqueued in the future is overdue: the clock has been set back.
            ages = {
                key: now - enqueued_at if enqueued_at <= now else math.inf
                for key, enqueued_at in self._pending_commands.items()
            }
            if events and (
                not activity.is_present or max(ages[event.key] for event in events) >= _COMMAND_DELAY_SECONDS
            ):
                due_events = [
                    event
                    for event in events
                    if not activity.is_present or ages[event.key] >= _COMMAND_DELAY_SECONDS - _MIN_INTERVAL_SECONDS
                ]
                self._pending_commands = {
                    key: enqueued_at
                    for key, enqueued_at in self._pending_commands.items()
                    if all(event.key != key for event in due_events)
                }
                self._send_once("command", due_events, partial(channels.run_alert_command, settings=self._settings))

    def _send_once(
        self, channel: str, events: list[AlertEvent], notify: Callable[[Sequence[AlertEvent]], None]
    ) -> None:
        """Call `notify` on a new thread with the `events` that this process claims, so that only one board does."""

        def claim_and_notify() -> None:
            with closing(open_inbox(self._data_directory)) as db:
                claimed_keys = AlertLog(db).claim_alerts(channel, {event.key: event.timestamp for event in events})
            if claimed_keys:
                notify([event for event in events if event.key in claimed_keys])

        threading.Thread(target=self._try_operation, args=(channel, claim_and_notify), daemon=True).start()

    def _try_operation(self, channel: str, operation: Callable[[], None], *, clears_error: bool = True) -> None:
        """Run `operation` and record its error. With `clears_error`, success clears the error of `channel`."""
        previous_errors = self.channel_errors
        try:
            operation()
            self.channel_errors = {
                name: message for name, message in previous_errors.items() if name != channel or not clears_error
            }
        except (InboxError, sqlite3.Error) as error:
            log_exception("send an alert", error)
            self.channel_errors = previous_errors | {channel: mask_credentials(str(error))}
        if self.channel_errors != previous_errors:
            with suppress(RuntimeError):
                self._on_errors_changed()


def _is_snoozed(event: AlertEvent) -> bool:
    return bool(event.card and (event.card.snoozed_until or event.card.archived))
