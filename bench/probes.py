"""External measurements of a process: time, memory, CPU and terminal output."""

import contextlib
import fcntl
import os
import re
import select
import statistics
import struct
import subprocess
import termios
import time

import psutil

_ESCAPES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")


def time_command(command, stdin_bytes=b""):
    started_at = time.perf_counter()
    subprocess.run(command, input=stdin_bytes, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started_at


def measure_peak_memory_mb(command):
    """Return the peak total RSS of `command` and its descendants. Sampling adds overhead, so this run is not timed."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, get_memory_mb(_list_process_tree(process)))
        time.sleep(0.01)
    return peak


def _list_process_tree(process):
    with contextlib.suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def _sum_metric(processes, get_metric):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += get_metric(process)
    return total


def get_memory_mb(processes):
    return _sum_metric(processes, lambda process: process.memory_info().rss) / 1e6


def get_cpu_seconds(processes):
    return _sum_metric(processes, lambda process: sum(process.cpu_times()[:4]))


class Terminal:
    """A full-screen program on a pseudo-terminal."""

    def __init__(self, command, columns=160, rows=45):
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self._preexisting_pids = set(psutil.pids())
        self.started_at = time.perf_counter()
        self.process = subprocess.Popen(["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def read_output(self, duration):
        """Return all output of the next `duration` seconds."""
        output, deadline = b"", time.perf_counter() + duration
        while (
            select.select([self._master], [], [], max(deadline - time.perf_counter(), 0))[0]
            and time.perf_counter() < deadline
        ):
            output += os.read(self._master, 1 << 16)
        return output

    def wait_for_pattern(self, pattern, timeout=120):
        """Wait until new output matches `pattern`, and return the `perf_counter` time of the match."""
        output, deadline = b"", time.perf_counter() + timeout
        while not re.search(pattern, _ESCAPES.sub(b"", output).decode(errors="replace")):
            if time.perf_counter() > deadline or not select.select([self._master], [], [], timeout)[0]:
                raise TimeoutError(f"{pattern!r} is not in: {_ESCAPES.sub(b'', output).decode(errors='replace')}")
            output = output[-(1 << 16) :] + os.read(self._master, 1 << 16)
        return time.perf_counter()

    def press_keys(self, keys):
        os.write(self._master, keys.encode())
        return time.perf_counter()

    def measure_key_latency(self, keys, pattern):
        """Return the seconds from pressing `keys` until the output matches `pattern`."""
        pressed_at = self.press_keys(keys)
        return self.wait_for_pattern(pattern, 20) - pressed_at

    def measure_quit(self):
        """Press `q`, and return the seconds until the process exits."""
        pressed_at = self.press_keys("q")
        # Reading raises OSError once no process has the terminal open.
        with contextlib.suppress(OSError):
            self.read_output(30)
        self.process.wait(30)
        return time.perf_counter() - pressed_at

    def list_processes(self):
        """Return the sandbox's processes that are newer than this terminal: 4top's tmux server is not a descendant."""
        return [process for process in psutil.process_iter() if process.pid not in self._preexisting_pids]


def compute_95th_percentile(samples):
    return statistics.quantiles(samples, n=20)[-1]
