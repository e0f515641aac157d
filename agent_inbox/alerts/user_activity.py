"""Whether the user is at the keyboard, which panes they are viewing, and when they return from an absence."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent_inbox.errors import InboxError
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.clock import ClockAnchor, create_clock_anchor
from agent_inbox.log import suppress_and_log
from agent_inbox.model.card import Card
from agent_inbox.observe.navigation import get_current_socket
from agent_inbox.observe.tmux import run_tmux
from agent_inbox.storage.locks import FileLocks

IDLE_TIMEOUT_SECONDS = 120
_SAVE_INTERVAL_SECONDS = 5


class TmuxClient(NamedTuple):
    socket: str
    name: str
    pane_id: str
    last_input_at: float


class UserActivity(NamedTuple):
    is_present: bool
    clients: list[TmuxClient]

    def is_viewing(self, card: Card | None) -> bool:
        pane = card.pane if card and self.is_present and card.host is None else None
        active_clients = (
            client for client in self.clients if time.time() - client.last_input_at < IDLE_TIMEOUT_SECONDS
        )
        return pane is not None and any(
            (client.socket, client.pane_id) == (os.path.realpath(pane.socket), pane.id) for client in active_clients
        )


def load_last_input_time(data_directory: Path) -> float | None:
    """Return the time of the user's last input that any board or `watch` has recorded."""
    try:
        last_input_at, encoded = (data_directory / "seen").stat().st_mtime, (data_directory / "seen").read_bytes()
    except OSError:
        return None
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(encoded, type=ClockAnchor).clamp_timestamp(last_input_at)
    return last_input_at if last_input_at <= time.time() else None


def save_last_input_time(data_directory: Path, input_at: float) -> None:
    with suppress_and_log("record user activity", OSError):
        (data_directory / "seen").touch(0o600)
        (data_directory / "seen").write_bytes(msgspec.json.encode(create_clock_anchor()))
        os.utime(data_directory / "seen", (input_at, input_at))


def record_user_input(data_directory: Path, input_at: float, min_absence_seconds: float) -> float | None:
    """Record input at `input_at`. If it ends an absence, return the start of that absence to exactly one caller."""
    if (
        get_away_start_time(data_directory) is not None
        or 0 <= input_at - (load_last_input_time(data_directory) or 0) < _SAVE_INTERVAL_SECONDS
    ):
        return None
    with FileLocks(data_directory).acquire_lock("arrival", timeout=0.2):
        previous_input_at = load_last_input_time(data_directory)
        if input_at > (previous_input_at or 0):
            save_last_input_time(data_directory, input_at)
    return (
        previous_input_at
        if previous_input_at and min_absence_seconds and input_at - previous_input_at >= min_absence_seconds
        else None
    )


def get_user_activity(data_directory: Path, cards: Iterable[Card]) -> UserActivity:
    sockets = {card.pane.socket for card in cards if card.pane and card.host is None} | {get_current_socket() or ""}
    clients = [
        client for socket in set(map(os.path.realpath, filter(None, sockets))) for client in _list_tmux_clients(socket)
    ]
    last_input_at = max([load_last_input_time(data_directory) or 0, *(client.last_input_at for client in clients)])
    return UserActivity(
        get_away_start_time(data_directory) is None and time.time() - last_input_at < IDLE_TIMEOUT_SECONDS, clients
    )


def _list_tmux_clients(socket: str) -> list[TmuxClient]:
    with suppress(InboxError, ValueError):
        # A control-mode client is a program, not the user.
        result = run_tmux(
            socket, "list-clients", "-F", "#{client_control_mode} #{client_activity} #{pane_id} #{client_name}"
        )
        rows = (line.split(" ", 3) for line in result.stdout.splitlines())
        # A timestamp in the future is from before the clock was set back, and is no evidence of activity.
        return [
            TmuxClient(socket, name, pane_id, float(last_input_at) if float(last_input_at) <= time.time() else 0)
            for control_mode, last_input_at, pane_id, name in rows
            if control_mode != "1"
        ]
    return []
