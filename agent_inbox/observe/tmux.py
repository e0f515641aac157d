"""The panes that agents run in, on any tmux server. Each server is queried at most once per poll."""

import os
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from agent_inbox.errors import InboxError
from agent_inbox.model.card import Pane
from agent_inbox.observe.processes import Process, ProcessTable, is_terminal_idle
from agent_inbox.observe.tmux_executable import (
    DEFAULT_EXECUTABLE,
    SERVER_NAMES,
    find_executable,
    register_server,
    reject_executable,
)
from agent_inbox.text import truncate_line

_TIMEOUT_SECONDS = 2
_LIST_INTERVAL_SECONDS = 15
# The exit status when a shared library is missing.
_LOADER_FAILURE_STATUS = 127
_PANE_FIELDS = ("pane_id", "pane_pid", "pane_tty", "window_index", "pane_index", "session_name", "pane_title")


class PaneCapture(Struct, frozen=True):
    """The title and screen contents of a pane."""

    title: str
    screen: str


class _PaneRecord(Struct, frozen=True):
    pane: Pane
    pid: int
    title: str


def run_tmux(
    socket: str, *arguments: str, stdin: str | None = None, environment: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a command on the server at `socket`, with that server's executable, and pass it `stdin`."""

    def run_client(executable: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [executable, "-u", "-S", socket, *arguments],
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | environment if environment else None,
            timeout=_TIMEOUT_SECONDS,
        )

    try:
        if (executable := find_executable(socket)) != DEFAULT_EXECUTABLE:
            # Both failures occur before the client connects, so the command cannot run twice.
            with suppress(OSError):
                if (result := run_client(executable)).returncode != _LOADER_FAILURE_STATUS:
                    return result
            reject_executable(socket)
        return run_client(DEFAULT_EXECUTABLE)
    except subprocess.TimeoutExpired as error:
        raise InboxError(f"tmux on socket {socket} timed out after {_TIMEOUT_SECONDS} s") from error
    except OSError as error:
        raise InboxError(f"cannot run tmux for socket {socket}: {error.strerror}") from error


def join_commands(commands: Iterable[Sequence[str]]) -> list[str]:
    """Return the arguments that run `commands` in one invocation, which stops at the first failure."""
    return [argument for command in commands for argument in (";", *command)][1:]


def display_message(socket: str, client: str, pane_id: str, text: str) -> subprocess.CompletedProcess[str]:
    """Show `text` literally for three seconds on `client`, whose active pane is `pane_id`."""
    # tmux expands formats and dates in a message, and parses a trailing semicolon as the end of the command.
    text = truncate_line(text).replace("#", "##").replace("%", "%%") + " "
    result = run_tmux(socket, "display-message", "-c", client, "-d", "3000", text)
    if result.returncode and "usage:" in result.stderr:
        # tmux 3.2a rejects -c. It selects the most recently used client of the session that contains $TMUX_PANE.
        environment = {"TMUX": "", "TMUX_PANE": pane_id}
        return run_tmux(socket, "display-message", "-d", "3000", text, environment=environment)
    return result


class _TmuxServer:
    def __init__(self, socket: str) -> None:
        self.socket = socket
        self.panes: dict[str, _PaneRecord] = {}
        """Keyed by terminal path."""
        self.screens: dict[str, str] = {}
        self.queried_at = 0.0
        self.error: str | None = None

    def query_panes(self, terminals: set[str]) -> None:
        """List all panes, and capture those whose terminal is in `terminals`."""
        self.queried_at = time.time()
        # The delimiter is random, so that no screen content or title can imitate it.
        delimiter = os.urandom(8).hex()
        requested_terminals = [terminal for terminal in self.panes if terminal in terminals]
        command = ["list-panes", "-a", "-F", "".join(f"#{{{field}}}{delimiter}" for field in _PANE_FIELDS)]
        for terminal in requested_terminals:
            command += [";", "display-message", "-p", f"={delimiter}=", ";", "capture-pane", "-p", "-t"]
            command.append(self.panes[terminal].pane.id)
        try:
            result = run_tmux(self.socket, *command)
            listing, *screens = result.stdout.split(f"={delimiter}=\n")
            cause = f" ({truncate_line(result.stderr, 120)})" if result.stderr.strip() else ""
            self.error = None if listing else f"tmux list-panes returned no panes{cause}"
        except InboxError as error:
            listing, screens, self.error = "", [], str(error)
        # The command stops at the first pane that has closed.
        self.screens = {
            terminal: screen for terminal, screen in zip(requested_terminals, screens, strict=False) if screen
        }
        self.panes, executable = {}, find_executable(self.socket)
        for row in listing.split(f"{delimiter}\n")[:-1]:
            pane_id, pid, terminal, window, index, session, title = row.split(delimiter)
            pane = Pane(self.socket, pane_id, f"{session}:{window}.{index}", executable)
            self.panes[terminal] = _PaneRecord(pane, int(pid), title)


class Tmux:
    def __init__(self, processes: ProcessTable) -> None:
        self._processes = processes
        self._servers: dict[tuple[int, str | None], _TmuxServer | None] = {}
        self._poll_started_at = 0.0

    def begin_poll(self) -> None:
        self._poll_started_at = time.time()
        for server in filter(None, self._servers.values()):
            # The clock was set back.
            if server.queried_at > self._poll_started_at:
                server.queried_at = 0

    @property
    def errors(self) -> dict[str, str]:
        return {
            server.socket: server.error
            for server in self._servers.values()
            if server and server.error and self._poll_started_at - server.queried_at < 2 * _LIST_INTERVAL_SECONDS
        }

    def find_pane(self, process: Process) -> Pane | None:
        location = self._locate_pane(process)
        return location[1].pane if location else None

    def get_cached_title(self, process: Process) -> str:
        """Return the title of the pane of `process`, which may be several seconds old."""
        location = self._locate_pane(process)
        return location[1].title if location else ""

    def capture_pane(self, process: Process) -> PaneCapture | None:
        """Return the current capture of the pane of `process`. The last one is reused if the terminal has been idle."""
        location, terminal = self._locate_pane(process), process.terminal
        if location is None or terminal is None:
            return None
        server = location[0]
        may_be_stale = server.queried_at < self._poll_started_at and not is_terminal_idle(terminal, server.queried_at)
        if may_be_stale or terminal not in server.screens:
            server.query_panes(self._processes.list_terminals())
        if terminal not in server.screens or terminal not in server.panes:
            return None
        return PaneCapture(server.panes[terminal].title.strip(), server.screens[terminal])

    def _locate_pane(self, process: Process) -> tuple[_TmuxServer, _PaneRecord] | None:
        server = process.terminal and self._find_server(process)
        if not server or not process.terminal:
            return None
        if server.queried_at < max(
            min(process.started_at + 1, self._poll_started_at), self._poll_started_at - _LIST_INTERVAL_SECONDS
        ):
            server.query_panes(self._processes.list_terminals())
        record = server.panes.get(process.terminal)
        if record and any(candidate.pid == record.pid for candidate in (process, *process.ancestors)):
            return server, record
        return None

    def _find_server(self, process: Process) -> _TmuxServer | None:
        server_process = next((ancestor for ancestor in process.ancestors if ancestor.name in SERVER_NAMES), None)
        if server_process is None:
            return None
        key = server_process.pid, server_process.start_ticks
        if key not in self._servers:
            socket = min(server_process.list_socket_paths(), default=None)
            self._servers[key] = _TmuxServer(socket) if socket else None
            if socket:
                register_server(socket, server_process)
        return self._servers[key]
