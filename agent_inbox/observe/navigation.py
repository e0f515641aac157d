"""Switching the user's tmux client to a pane, and back."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.model.card import Card, Pane
from agent_inbox.observe.tmux import display_message, run_tmux
from agent_inbox.observe.tmux_executable import find_executable

RETURN_PANE_OPTION = "@agent_inbox_pane"
"""The tmux option that stores the most recently used board's pane, for a key binding that returns to it."""


class ClientPosition(NamedTuple):
    """A tmux client, and what it shows."""

    socket: str
    session_id: str
    pane_id: str
    name: str


def get_current_socket() -> str | None:
    """Return the socket of the tmux server that this process runs in, if any."""
    return os.environ.get("TMUX", "").rsplit(",", 2)[0] or None


def require_current_socket() -> str:
    if (socket := get_current_socket()) is None:
        raise InboxError("this command must run inside tmux; $TMUX is not set")
    return socket


def find_client(name: str | None) -> ClientPosition:
    """Return the client `name` of the current server. By default, the one that the user last typed in."""
    socket = require_current_socket()
    name = name or _find_active_client(socket)
    result = run_tmux(socket, "list-clients", "-F", "#{session_id} #{pane_id} #{client_name}")
    for client in (ClientPosition(socket, *line.split(" ", 2)) for line in result.stdout.splitlines()):
        if client.name == name:
            return client
    raise InboxError(f"no tmux client is named `{name}`; `tmux list-clients` shows the names")


def show_client_message(client: ClientPosition, text: str) -> None:
    display_message(client.socket, client.name, client.pane_id, text)


def find_next_pane(panes: Sequence[Pane], client: ClientPosition) -> Pane | None:
    """Return the pane that cyclically follows the one that `client` shows, or the first if that is not in `panes`."""
    socket = os.path.realpath(client.socket)
    for index, pane in enumerate(panes):
        if pane.id == client.pane_id and os.path.realpath(pane.socket) == socket:
            return next(iter((*panes[index + 1 :], *panes[:index])), None)
    return next(iter(panes), None)


def build_attach_command(pane: Pane) -> list[str]:
    return [pane.executable, "-S", pane.socket, *_build_select_commands(pane), "attach-session", "-t", pane.id]


def get_card_panes(card: Card) -> tuple[Pane, ...]:
    panes = (card.pane,) if card.pane else card.possible_panes
    if not panes:
        raise InboxError(f"no tmux pane was found for session {card.id}")
    return panes


def jump_to_pane(pane: Pane, client: str | None = None) -> None:
    """Show `pane` in `client`, by default the one that the user last typed in. This process must be inside tmux."""
    socket = require_current_socket()
    # A key's command has no pane of its own.
    return_target = ["-t", find_client(client).pane_id] if client else _build_current_pane_arguments()
    client = client or _find_active_client(socket)
    if os.path.realpath(socket) == os.path.realpath(pane.socket):
        command = [*_build_select_commands(pane), "switch-client", "-c", client, "-t", pane.id]
    else:
        # A client is bound to one server, so it is replaced. Detaching from the target server runs `return_command`.
        return_command = [find_executable(socket), "-S", socket, "attach-session", *return_target]
        command = [
            "detach-client",
            "-t",
            client,
            "-E",
            f"{shlex.join(build_attach_command(pane))}; {shlex.join(return_command)}",
        ]
    if (result := run_tmux(socket, *command)).returncode:
        raise InboxError(f"cannot switch to tmux pane {pane.name}: {result.stderr.strip()}")


def open_window(command: str, name: str) -> None:
    """Run `command` in a new window of the current tmux session. On failure, the window stays open to show why."""
    socket = get_current_socket()
    if socket is None:
        raise InboxError(f"this board is not in tmux; run: {command}")
    session = run_tmux(
        socket, "display-message", "-p", *_build_current_pane_arguments(), "#{session_id}"
    ).stdout.strip()
    script = f"{command} || {{ echo Press Enter to close; read _; }}"
    if (result := run_tmux(socket, "new-window", "-t", f"{session}:", "-n", name, "sh", "-c", script)).returncode:
        raise InboxError(f"cannot open tmux window {name!r}: {result.stderr.strip()}")


def _build_current_pane_arguments() -> list[str]:
    """Return the arguments that target the current pane. They are empty in a popup, which has no pane."""
    return ["-t", pane] if (pane := os.environ.get("TMUX_PANE")) else []


def _build_select_commands(pane: Pane) -> list[str]:
    return ["select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id, ";"]


def _find_active_client(socket: str) -> str:
    """Return the client that most recently received input, among those attached to the current session."""
    client = run_tmux(
        socket, "display-message", "-p", *_build_current_pane_arguments(), "#{client_name}"
    ).stdout.strip()
    if not client:
        raise InboxError(f"no tmux client is attached to the current session on socket {socket}")
    return client


def mark_return_pane() -> None:
    if (socket := get_current_socket()) and (pane := os.environ.get("TMUX_PANE")):
        run_tmux(socket, "set-option", "-g", RETURN_PANE_OPTION, pane)


def capture_screen(pane: Pane) -> str:
    result = run_tmux(pane.socket, "capture-pane", "-p", "-t", pane.id)
    if result.returncode:
        raise InboxError(f"cannot capture tmux pane {pane.name}: it has closed")
    return result.stdout.rstrip()
