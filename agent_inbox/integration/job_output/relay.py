"""Passing a job's output to a pipe or socket through a process that keeps its end.

The relay is a process, not a thread, because the job's children may write after `run` has exited or been killed.
"""

import fcntl
import os
import resource
import select
import signal
import socket
import sys
import termios
import time
from collections.abc import Callable
from contextlib import suppress

TAIL_BYTES = 64 << 10
_INTERRUPTED_FLUSH_TIMEOUT_SECONDS = 1
_HAS_EXITED, _IS_RUNNING = b"x", b"r"
# These reach the whole process group, and the job may handle them and write more.
_IGNORED_SIGNALS = (
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGPIPE),
)


class PipeRelay:
    def __init__(self, destination: int) -> None:
        self._tail = b""
        source, self.write_descriptor = os.pipe()
        self._control, relay_control = socket.socketpair()
        self._pid = os.fork()
        if not self._pid:
            try:
                _detach_process({source, destination, relay_control.fileno()})
                _relay_output(source, destination, relay_control)
            finally:
                os._exit(0)
        os.close(source)
        relay_control.close()

    def flush_output(self, is_interrupted: Callable[[], bool]) -> None:
        """Wait until the relay has passed on what it has received, and take its tail.

        If the reader is stalled, give up shortly after `is_interrupted()`. The relay then delivers the rest later.
        """
        with self._control as control:
            with suppress(OSError):  # On macOS, it fails if the relay has exited.
                control.shutdown(socket.SHUT_WR)
            control.settimeout(0.1)
            reply, deadline = b"", None
            while deadline is None or time.monotonic() < deadline:
                with suppress(TimeoutError):
                    if not (chunk := control.recv(TAIL_BYTES)):
                        self._tail = reply[1:]
                        break
                    reply += chunk
                if deadline is None and is_interrupted():
                    deadline = time.monotonic() + _INTERRUPTED_FLUSH_TIMEOUT_SECONDS
        if reply.startswith(_HAS_EXITED):
            os.waitpid(self._pid, 0)

    def read_tail(self) -> bytes:
        return self._tail


def _detach_process(retained_descriptors: set[int]) -> None:
    """Release the job's lock, the other streams and the working directory, which the relay must not keep in use."""
    for signal_number in _IGNORED_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    os.chdir("/")
    start = 0
    for end in (*sorted(retained_descriptors), min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 1 << 20)):
        if start < end:
            os.closerange(start, end)
        start = end + 1


def _relay_output(source: int, destination: int, control: socket.socket) -> None:
    """Copy `source` to `destination` until either closes. When `control` is shut down, flush and send it the tail."""
    tail, poller = b"", select.poll()
    for descriptor, event_mask in (source, select.POLLIN), (control.fileno(), select.POLLIN), (destination, 0):
        poller.register(descriptor, event_mask)

    def copy_chunk() -> int:
        nonlocal tail
        chunk = os.read(source, TAIL_BYTES)
        tail = (tail + chunk)[-TAIL_BYTES:]
        _write_all(destination, chunk)
        return len(chunk)

    # After an error on `destination`, closing `source` gives the job the SIGPIPE that it would have had.
    with suppress(OSError):
        while destination not in (events := dict(poller.poll())):
            if source in events and not copy_chunk():
                break
            if control.fileno() in events:
                pending_bytes = int.from_bytes(fcntl.ioctl(source, termios.FIONREAD, bytes(4)), sys.byteorder)
                while pending_bytes > 0:
                    pending_bytes -= copy_chunk()
                if dict(poller.poll(0)).get(source, 0) & select.POLLHUP:
                    continue  # No writer is left, so the end of the input follows.
                poller.unregister(control.fileno())
                with control, suppress(OSError):
                    control.sendall(_IS_RUNNING + tail)
    os.close(source)
    os.close(destination)
    with suppress(OSError):
        control.sendall(_HAS_EXITED + tail)


def _write_all(descriptor: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        try:
            remaining = remaining[os.write(descriptor, remaining) :]
        except BlockingIOError:
            poller = select.poll()
            poller.register(descriptor, select.POLLOUT)
            poller.poll()
