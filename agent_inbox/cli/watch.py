"""`watch` and `stream`: monitoring sessions without a user interface."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Annotated

import typer

from agent_inbox.cli.options import WorkspacesOption, get_workspace_directories, load_command_settings
from agent_inbox.credentials import mask_credentials
from agent_inbox.errors import InboxError
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.text import sanitize_text
lazy from agent_inbox.alerts import channels
lazy from agent_inbox.alerts.dispatcher import AlertDispatcher
lazy from agent_inbox.alerts.events import AlertEvent
lazy from agent_inbox.alerts.user_activity import get_user_activity
lazy from agent_inbox.cli.context import reject_agent_caller
lazy from agent_inbox.inbox.listeners import ListenerRegistry
lazy from agent_inbox.inbox.schema import open_inbox
lazy from agent_inbox.paths import get_data_directory
lazy from agent_inbox.remote.backend import create_poller
lazy from agent_inbox.remote.server import serve_stream
lazy from agent_inbox.settings import AlertSettings, load_settings


def watch_sessions(
    context: typer.Context,
    test: Annotated[
        bool, typer.Option("--test", help="Send a test alert on each channel, and print the results.")
    ] = False,
    workspaces: WorkspacesOption = None,
) -> None:
    """Send alerts without the board.

    Also delivers queued replies. Runs until it is interrupted.
    """
    settings, stop_requested, logged_lines = load_command_settings(context), threading.Event(), set[str]()
    if test:
        raise typer.Exit(not _test_channels(settings.alerts))

    def log_events(events: Sequence[AlertEvent]) -> None:
        for event in events:
            _log_line(f"{event.type}: {': '.join(channels.format_notification([event]))}")

    def log_channel_errors() -> None:
        for channel, error in dispatcher.channel_errors.items():
            _log_line(f"the alert's {channel} failed: {error}")

    def handle_snapshot(snapshot: Snapshot) -> None:
        dispatcher.submit_snapshot(snapshot)
        host_errors = {f"{host.name}: {host.error}" for host in snapshot.hosts if host.error and not host.is_connecting}
        lines = {"watching", *host_errors, *filter(None, [snapshot.incomplete_reason])}
        for line in sorted(lines - logged_lines):
            _log_line(line)
        logged_lines.intersection_update(lines)
        logged_lines.update(lines)

    poller = create_poller(
        settings, get_workspace_directories(context, workspaces), read_only=context.find_root().params["read_only"]
    )
    _write_escape_sequence(channels.SAVE_TITLE if settings.alerts.title else "")
    dispatcher = AlertDispatcher(
        settings.alerts, get_data_directory(), _write_escape_sequence, log_events, log_channel_errors, time.time()
    )
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: stop_requested.set())
    poller.start(handle_snapshot)
    try:
        stop_requested.wait()
    finally:
        dispatcher.stop()
        poller.stop()
        _write_escape_sequence(channels.RESTORE_TITLE if settings.alerts.title else "")


def _write_escape_sequence(sequence: str) -> None:
    if sys.stdout.isatty():
        print(sequence, end="", flush=True)


def _log_line(line: str) -> None:
    print(time.strftime("%H:%M:%S"), sanitize_text(mask_credentials(line)), flush=True)


def _test_channels(settings: AlertSettings) -> bool:
    """Send a test alert on each enabled channel, and print the results. Return False if any channel failed."""
    events, all_succeeded = [AlertEvent("test", "test", "Agent Inbox", "This is a test", time.time())], True
    clients = get_user_activity(get_data_directory(), ()).clients
    no_terminal_reason = not sys.stdout.isatty() and "this is not a terminal"
    channel_tests: dict[str, tuple[object, object, Callable[[], None]]] = {
        "bell": (settings.bell, no_terminal_reason, lambda: _write_escape_sequence(channels.BELL)),
        "title": (settings.title, no_terminal_reason, lambda: _write_escape_sequence(channels.build_title_sequence(1))),
        "terminal": (
            settings.terminal != "off",
            no_terminal_reason,
            lambda: _write_escape_sequence(channels.build_notification_sequence(events, settings.terminal)),
        ),
        "tmux": (
            settings.tmux,
            not clients and "no tmux client is attached",
            lambda: channels.notify_tmux(events, clients),
        ),
        "desktop": (
            settings.desktop,
            not channels.find_desktop_notifier() and "no local desktop with notify-send",
            lambda: channels.notify_desktop(events),
        ),
        "command": (
            settings.command,
            None,
            lambda: channels.run_alert_command(events, settings),
        ),
    }
    for name, (is_enabled, unavailable_reason, send) in channel_tests.items():
        try:
            if is_enabled and not unavailable_reason:
                send()
            outcome = "off" if not is_enabled else f"skipped: {unavailable_reason}" if unavailable_reason else "sent"
        except InboxError as error:
            outcome, all_succeeded = f"failed: {error}", False
        print(sanitize_text(f"{name}: {outcome}"), flush=True)
    return all_succeeded


def stream_snapshots() -> None:
    """Serve sessions to a remote board on stdio."""
    settings = load_settings()
    with closing(open_inbox(get_data_directory())) as db:
        reject_agent_caller(ListenerRegistry(db, get_data_directory()))
    serve_stream(settings)
