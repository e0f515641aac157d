"""The user's agent processes. Their arguments and environment are never read."""

import math
import os
import subprocess
import sys
import termios
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

import psutil

from agent_inbox.log import suppress_and_log
from agent_inbox.process_start_time import get_start_time, read_proc_stat, read_start_ticks

PROCESS_TREE_VARIABLE = "AGENT_INBOX_PROCESS_TREE"
"""When set to a process id, only that process's descendants are observed."""
# A new process may still change its name, by exec or by setting its title.
_NEW_PROCESS_SECONDS = 5
_FULL_SCAN_INTERVAL_SECONDS = 15
# The kernel updates a terminal's modification time with a granularity of eight seconds.
_TERMINAL_IDLE_SECONDS = 10
_OPEN_FILES_TTL_SECONDS = 5
# Some distributions install it as `nodejs`. On Linux, Node.js 24 and 26 show the name of their main thread.
_NODE_NAMES = ("nodejs", "MainThread", "node-MainThread")


class _ProcessWithoutCmdline(psutil.Process):
    def cmdline(self) -> list[str]:
        """Return no arguments. `name()` would otherwise read them to complete a truncated name."""
        return []


def clear_terminal_cache() -> None:
    """psutil lists the terminals once, so it misses any that is opened later. It has no public call for this."""
    with suppress_and_log("clear the terminal cache", AttributeError):
        psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]


class Process:
    """A process whose immutable attributes are cached. The constructor raises `psutil.Error` if it has exited."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._psutil_process = _ProcessWithoutCmdline(pid)
        name = self._psutil_process.name()
        self.name = "node" if name in _NODE_NAMES else name
        self.is_suspended = False
        self.cwd: str | None = None
        self._open_files: list[str] = []
        self._open_files_sampled_at = 0.0
        self._started_at = math.inf

    def refresh(self) -> bool:
        """Update the mutable attributes, and return whether the process is still running."""
        try:
            status = self._psutil_process.status()
            self.is_suspended = status == psutil.STATUS_STOPPED
            with suppress(psutil.AccessDenied):
                self.cwd = self._psutil_process.cwd()
            return status != psutil.STATUS_ZOMBIE and self._psutil_process.is_running()
        except psutil.Error:
            return False

    @cached_property
    def start_ticks(self) -> str | None:
        return read_start_ticks(self.pid)

    @cached_property
    def _raw_start_time(self) -> float | None:
        return get_start_time(self.pid)

    @property
    def started_at(self) -> float:
        """The start time, which is no later than any of the process's writes, even after the system clock changes."""
        started_at = time.time() if self._raw_start_time is None else self._raw_start_time
        # psutil would add a boot time that is truncated to whole seconds.
        if sys.platform == "linux" and self._raw_start_time is not None:
            started_at += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        if started_at < self._started_at - 1:
            self._started_at = started_at
        return self._started_at

    @cached_property
    def is_owned_by_user(self) -> bool:
        with suppress(psutil.Error):
            return self._psutil_process.uids().real == os.getuid()
        return False

    @cached_property
    def terminal(self) -> str | None:
        clear_terminal_cache()
        with suppress(psutil.Error):
            return self._psutil_process.terminal()
        return None

    @cached_property
    def ancestors(self) -> list[Process]:
        """The ancestor processes, parent first."""
        with suppress(psutil.Error):
            if (parent_pid := self._psutil_process.ppid()) not in (0, self.pid):
                parent_process = Process(parent_pid)
                return [parent_process, *parent_process.ancestors]
        return []

    def is_in_foreground(self) -> bool:
        """Return whether the process is in its terminal's foreground process group, and so receives its input."""
        try:
            if sys.platform == "linux":
                fields = read_proc_stat(self.pid)
                return fields[2] == fields[5]
            result = subprocess.run(["ps", "-o", "pgid=,tpgid=", "-p", str(self.pid)], capture_output=True, timeout=2)
        except OSError, subprocess.TimeoutExpired:
            return False
        return len(set(result.stdout.split())) == 1

    def has_raw_terminal(self) -> bool:
        """Return whether its terminal has canonical mode off, as a full-screen program sets it."""
        with (
            suppress(OSError, termios.error),
            open(os.open(self.terminal or "", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK), "rb", 0) as terminal,
        ):
            return not termios.tcgetattr(terminal)[3] & termios.ICANON
        return False

    def list_mapped_files(self) -> set[str]:
        """Return the paths of its executable and loaded libraries, including those that an upgrade has deleted."""
        with suppress(OSError, subprocess.TimeoutExpired):
            if sys.platform == "linux":
                with open(f"/proc/{self.pid}/maps", "rb") as maps:
                    paths = {line[line.index(b"/") :].rstrip(b"\n") for line in maps if b"/" in line}
            else:
                command = ["/usr/sbin/lsof", "-w", "-n", "-a", "-p", str(self.pid), "-d", "txt", "-Fn"]
                lines = subprocess.run(command, capture_output=True, timeout=2).stdout.splitlines()
                paths = {line[1:] for line in lines if line.startswith(b"n/")}
            return {os.fsdecode(path.removesuffix(b" (deleted)")) for path in paths}
        return set()

    def get_executable(self) -> str:
        return os.readlink(f"/proc/{self.pid}/exe") if sys.platform == "linux" else self._psutil_process.exe()

    def list_open_files(self) -> list[str]:
        now = time.time()
        if abs(now - self._open_files_sampled_at) > _OPEN_FILES_TTL_SECONDS or not (
            self.terminal and is_terminal_idle(self.terminal, now)
        ):
            with suppress(psutil.Error):
                self._open_files = [file.path for file in self._psutil_process.open_files()]
                self._open_files_sampled_at = now
        return self._open_files

    def list_socket_paths(self) -> set[str]:
        """Return the paths of the Unix sockets that the process has bound."""
        with suppress(psutil.Error):
            paths = {
                str(connection.laddr) for connection in self._psutil_process.net_connections("unix") if connection.laddr
            }
            return {path if path.startswith("/") else os.path.join(self._psutil_process.cwd(), path) for path in paths}
        return set()


def get_last_output_time(terminal: str) -> float:
    """Return the approximate time of the last output to `terminal`."""
    try:
        return os.stat(terminal).st_mtime
    except OSError:
        return time.time()


def is_terminal_idle(terminal: str, now: float) -> bool:
    return now - get_last_output_time(terminal) > _TERMINAL_IDLE_SECONDS


class ProcessTable:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._root_pid = int(root_pid) if (root_pid := os.environ.get(PROCESS_TREE_VARIABLE, "")).isdecimal() else None
        self._tracked: dict[int, Process] = {}
        self._discovery_times: dict[int, float] = {}
        self._last_full_scan_at = 0.0

    def track_names(self, names: Iterable[str]) -> None:
        """Track the processes with one of `names`, from the next scan on."""
        self._names.update(names)
        self._last_full_scan_at = -math.inf

    def scan_processes(self) -> None:
        now = time.monotonic()
        is_first_scan = not self._discovery_times
        self._discovery_times = {
            pid: self._discovery_times.get(pid, 0 if is_first_scan else now) for pid in psutil.pids()
        }
        self.refresh()
        is_full_scan = is_first_scan or now - self._last_full_scan_at > _FULL_SCAN_INTERVAL_SECONDS
        if is_full_scan:
            self._last_full_scan_at = now
        for pid, discovered_at in self._discovery_times.items():
            if is_full_scan or now - discovered_at < _NEW_PROCESS_SECONDS:
                self._scan_process(pid, now)

    def refresh(self) -> None:
        """Refresh the tracked processes, without scanning for new ones."""
        self._tracked = {pid: process for pid, process in self._tracked.items() if process.refresh()}

    def _scan_process(self, pid: int, now: float) -> None:
        with suppress(psutil.Error):
            process = Process(pid)
            if tracked_process := self._tracked.get(pid):
                tracked_process.name = process.name
            elif process.name in self._names:
                self._track_process(process)
            if (
                not self._discovery_times[pid]
                and pid in self._tracked
                and time.time() - process.started_at < _NEW_PROCESS_SECONDS
            ):
                self._discovery_times[pid] = now

    def _track_process(self, process: Process) -> Process | None:
        if self._root_pid is not None and all(ancestor.pid != self._root_pid for ancestor in process.ancestors):
            return None
        if not process.refresh():
            return None
        self._tracked[process.pid] = process
        return process

    def get(self, pid: int) -> Process | None:
        """Return the running process with `pid`, whatever its name, or None."""
        try:
            return self._tracked.get(pid) or self._track_process(Process(pid))
        except psutil.Error, ValueError, OverflowError:
            return None

    def iter_by_name(self, *names: str) -> Iterator[Process]:
        return (
            process for process in list(self._tracked.values()) if process.name in names and process.is_owned_by_user
        )

    def list_terminals(self) -> set[str]:
        return {process.terminal for process in self._tracked.values() if process.terminal}
