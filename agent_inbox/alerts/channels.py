"""The notification channels. Each raises `InboxError` on failure."""

import html
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from agent_inbox.alerts.events import AlertEvent
from agent_inbox.alerts.user_activity import TmuxClient
from agent_inbox.credentials import mask_credentials
from agent_inbox.errors import InboxError
from agent_inbox.observe.navigation import get_current_socket
from agent_inbox.observe.tmux import display_message
from agent_inbox.settings import AlertSettings
from agent_inbox.text import truncate_line
from agent_inbox.views.as_json import format_json_document, serialize_timestamp

BELL = "\a"
SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"
# By event category, in order of urgency: the phrase for one event, and the words after a larger count.
_BATCH_PHRASES = {
    "needs_you": ("1 needs input", "need input"),
    "job_failed": ("1 job failed", "jobs failed"),
    "stopped": ("1 stopped unexpectedly", "stopped unexpectedly"),
    "finished": ("1 finished", "finished"),
    "update": ("1 update", "updates"),
    "budget": ("budget exceeded", "budgets exceeded"),
    "quota": ("1 quota warning", "quota warnings"),
}
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def format_notification(events: Sequence[AlertEvent]) -> tuple[str, str]:
    """Return one title and one text for a batch of `events`."""
    first_event = events[0]
    if len(events) == 1:
        return first_event.title + (
            f" on {first_event.card.host}" if first_event.card and first_event.card.host else ""
        ), first_event.text
    return _format_batch_title(events), truncate_line(", ".join(dict.fromkeys(event.title for event in events)))


def _format_batch_title(events: Sequence[AlertEvent]) -> str:
    counts = Counter(event.category or event.type for event in events)
    if counts.keys() == {"needs_you"}:
        return f"{len(events)} need you"
    return ", ".join(
        singular if counts[category] == 1 else f"{counts[category]} {plural}"
        for category, (singular, plural) in _BATCH_PHRASES.items()
        if counts[category]
    )


def build_title_sequence(waiting_count: int) -> str:
    prefix = f"({waiting_count}) " if waiting_count else ""
    return f"\x1b]2;{prefix}Agent Inbox\a"


def build_notification_sequence(events: Sequence[AlertEvent], protocol: str) -> str:
    title, text = (truncate_line(part).replace(";", ",") for part in format_notification(events))
    sequence = f"\x1b]9;Agent Inbox: {title}: {text}\a" if protocol == "osc9" else f"\x1b]777;notify;{title};{text}\a"
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if get_current_socket() else sequence


def notify_tmux(events: Sequence[AlertEvent], clients: Sequence[TmuxClient]) -> None:
    if not clients:
        raise InboxError("no tmux client is attached")
    text = "Agent Inbox: " + ": ".join(format_notification(events))
    for client in clients:
        if (result := display_message(client.socket, client.name, client.pane_id, text)).returncode:
            raise InboxError(f"tmux display-message failed: {result.stderr.strip()}")


def find_desktop_notifier() -> str | None:
    if "SSH_CONNECTION" in os.environ:
        return None
    has_desktop = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return (
        shutil.which("osascript") if sys.platform == "darwin" else shutil.which("notify-send") if has_desktop else None
    )


def notify_desktop(events: Sequence[AlertEvent]) -> None:
    program, (title, text) = find_desktop_notifier(), format_notification(events)
    if program is None:
        raise InboxError("there is no local desktop, or notify-send is not installed")
    if sys.platform == "darwin":
        _run_process([program, "-e", _APPLESCRIPT, "--", title, text], b"", 10)
    else:
        _run_process(
            [program, "--app-name=Agent Inbox", "--", title, html.escape(text, quote=False).replace("\\", "\\\\")],
            b"",
            10,
        )


def run_alert_command(events: Sequence[AlertEvent], settings: AlertSettings) -> None:
    if not settings.command_content:
        events = [replace(event, shows_content=False) for event in events]

    def serialize_event(event: AlertEvent) -> dict[str, object]:
        card = event.card
        card_fields = (
            {"session": card.id, "provider": card.provider, "host": card.host, "workspace": card.workspace}
            if card
            else {}
        )
        return {
            "id": event.key,
            "type": event.type,
            "title": event.title,
            "text": event.text,
            "at": serialize_timestamp(event.timestamp),
            **card_fields,
        }

    title, text = format_notification(events)
    payload = format_json_document(
        type=events[0].type, title=title, text=text, events=list(map(serialize_event, events))
    )
    _run_process(["sh", "-c", settings.command], payload.encode() + b"\n", settings.command_seconds)


def _run_process(command: list[str], stdin_data: bytes, timeout: float) -> None:
    try:
        with (
            tempfile.TemporaryFile() as stderr_file,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=stderr_file, start_new_session=True
            ) as process,
        ):
            try:
                process.communicate(stdin_data, timeout)
            except subprocess.TimeoutExpired:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise InboxError(f"{command[0]} timed out after {timeout:g} s and was killed") from None
            if process.returncode:
                stderr_file.seek(0)
                message = truncate_line(mask_credentials(stderr_file.read(1 << 16).decode(errors="replace")), 120)
                raise InboxError(f"exit status {process.returncode}" + (f": {message}" if message else ""))
    except OSError as error:
        raise InboxError(str(error.strerror)) from error
