"""Find the executable of a tmux server. A client of another version, such as the one on PATH, may fail to connect."""

import os
import sys
from contextlib import suppress

import psutil

from agent_inbox.observe.processes import Process

DEFAULT_EXECUTABLE = "tmux"
SERVER_NAMES = ("tmux", "tmux: server")

_servers: dict[str, Process | None] = {}
"""Keyed by the socket's real path. `None` selects `DEFAULT_EXECUTABLE`."""


def register_server(socket: str, server: Process) -> None:
    _servers[os.path.realpath(socket)] = server if server.is_owned_by_user else None


def reject_executable(socket: str) -> None:
    """Stop using an executable that does not start here, for example without its server's LD_LIBRARY_PATH."""
    _servers[os.path.realpath(socket)] = None


def find_executable(socket: str) -> str:
    """Return the path of the executable that serves `socket`, or `DEFAULT_EXECUTABLE` if that is unknown."""
    real_path = os.path.realpath(socket)
    if real_path not in _servers:
        _servers[real_path] = _find_enclosing_server(real_path)
    server = _servers[real_path]
    with suppress(OSError, RuntimeError, psutil.Error):
        if server and server.refresh():
            path = server.get_executable()
            # A server that was started through a loader has the loader as its executable.
            if os.path.basename(path).startswith("tmux"):
                if sys.platform == "linux" and not _is_same_file(path, link := f"/proc/{server.pid}/exe"):
                    # An upgrade has replaced the file. The link still executes the server's version.
                    return link
                return path
    return DEFAULT_EXECUTABLE


def _find_enclosing_server(real_path: str) -> Process | None:
    """Return the server that $TMUX names, if it listens on `real_path`."""
    with suppress(ValueError, OverflowError, psutil.Error):
        _, pid, _ = os.environ.get("TMUX", "").rsplit(",", 2)
        server = Process(int(pid))
        sockets = server.list_socket_paths() if server.name in SERVER_NAMES and server.is_owned_by_user else ()
        if real_path in map(os.path.realpath, sockets):
            return server
    return None


def _is_same_file(first_path: str, second_path: str) -> bool:
    return os.path.exists(first_path) and os.path.samefile(first_path, second_path)
