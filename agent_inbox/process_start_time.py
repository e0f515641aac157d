"""Process start times, which distinguish processes that reuse a pid. Hooks use this module, so it imports little."""

import os
import sys

lazy import psutil


def read_proc_stat(pid: int) -> list[bytes]:
    """Return the fields of `/proc/PID/stat`, from the third on."""
    with open(f"/proc/{pid}/stat", "rb") as stat_file:
        return stat_file.read().rpartition(b")")[2].split()


def read_start_ticks(pid: int) -> str | None:
    """Return field 22 (`starttime`) of `/proc/PID/stat`, which Claude Code also records."""
    try:
        return read_proc_stat(pid)[19].decode()
    except OSError:
        return None


def get_start_time(pid: int) -> float | None:
    """Return a start time that clock changes do not affect: seconds since boot on Linux, since the epoch on macOS."""
    if sys.platform == "linux":
        ticks = read_start_ticks(pid)
        return int(ticks) / os.sysconf("SC_CLK_TCK") if ticks else None
    try:
        return read_monotonic_create_time(pid)
    except psutil.Error:
        return None


def read_monotonic_create_time(pid: int) -> float:
    """The public method shifts the kernel's value by every clock adjustment since psutil was imported."""
    return float(psutil.Process(pid)._proc.create_time(monotonic=True))  # type: ignore[attr-defined]
