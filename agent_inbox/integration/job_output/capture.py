"""Choosing how each output stream of a job is read, and formatting its last lines."""

import fcntl
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from agent_inbox.credentials import mask_credentials
from agent_inbox.integration.job_output.pane import PaneTail
from agent_inbox.integration.job_output.relay import TAIL_BYTES, PipeRelay
from agent_inbox.log import suppress_and_log
from agent_inbox.text import sanitize_text

STDIN, STDOUT, STDERR = 0, 1, 2
_MAX_LINES = 20
_MAX_LINE_LENGTH = 200
# Strings such as OSC and DCS, then CSI, then the other escape sequences.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:[\]PX^_][^\a\x1b\n]*(?:\a|\x1b\\)?|\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])")


class FileTail:
    """The end of a regular file. The job writes to the file itself, and it is read only after a failure."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        is_appending = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND
        self._start_offset = os.fstat(descriptor).st_size if is_appending else os.lseek(descriptor, 0, os.SEEK_CUR)

    def read_tail(self) -> bytes:
        # The descriptor is usually write-only, so the file is opened again.
        if sys.platform == "darwin":
            path = os.fsdecode(fcntl.fcntl(self._descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
        else:
            path = f"/proc/self/fd/{self._descriptor}"
        with open(path, "rb") as file:
            end_offset = os.lseek(self._descriptor, 0, os.SEEK_CUR)
            start_offset = max(self._start_offset, end_offset - TAIL_BYTES)
            return os.pread(file.fileno(), max(end_offset - start_offset, 0), start_offset)


class OutputCapture:
    """Call this before the job starts. A stream that cannot be read transparently is left alone."""

    def __init__(self) -> None:
        self.redirections: dict[int, int] = {}
        """The descriptor that the job gets in place of each relayed stream."""
        self._tails: list[FileTail | PaneTail | PipeRelay] = []
        for descriptors in _group_output_streams():
            with suppress_and_log("capture a job's output", OSError):
                self._add_stream(descriptors)

    def _add_stream(self, descriptors: list[int]) -> None:
        descriptor = descriptors[0]
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode):
            self._tails.append(FileTail(descriptor))
        elif os.isatty(descriptor):
            self._tails.append(PaneTail(descriptor))
        elif stat.S_ISFIFO(mode) or (stat.S_ISSOCK(mode) and not _is_same_file(descriptor, STDIN)):
            self._tails.append(relay := PipeRelay(descriptor))
            self.redirections |= dict.fromkeys(descriptors, relay.write_descriptor)

    def close_redirections(self) -> None:
        """Close this process's copies of the job's descriptors, so that a relay ends when the job closes them."""
        for descriptor in set(self.redirections.values()):
            os.close(descriptor)

    def handle_resume(self) -> None:
        for tail in self._tails:
            if isinstance(tail, PaneTail):
                tail.mark_start()

    def flush_relays(self, is_interrupted: Callable[[], bool]) -> None:
        """Wait until everything that the job has written is passed on, unless `is_interrupted()`."""
        for tail in self._tails:
            if isinstance(tail, PipeRelay):
                with suppress_and_log("flush a job's output", OSError):
                    tail.flush_output(is_interrupted)

    def read_last_lines(self, max_bytes: int) -> list[str]:
        """Return the last lines of stdout and then those of stderr, which gets at least half of the limits."""
        streams: list[list[str]] = []
        for tail in self._tails:
            with suppress_and_log("read a job's output", OSError):
                streams.append(_split_lines(tail.read_tail()))
        stdout_lines, stderr_lines = [[], [], *streams][-2:]
        reserved_lines = _select_last_lines(stdout_lines, _MAX_LINES // 2, max_bytes // 2)
        stderr_lines = _select_last_lines(
            stderr_lines, _MAX_LINES - len(reserved_lines), max_bytes - _count_bytes(reserved_lines)
        )
        stdout_lines = _select_last_lines(
            stdout_lines, _MAX_LINES - len(stderr_lines), max_bytes - _count_bytes(stderr_lines)
        )
        return stdout_lines + stderr_lines


def _is_same_file(descriptor: int, other_descriptor: int) -> bool:
    with suppress(OSError):
        return os.path.sameopenfile(descriptor, other_descriptor)
    return False


def _group_output_streams() -> Iterator[list[int]]:
    """Yield the open output descriptors. Two for the same file are read together, which keeps their order."""
    for descriptors in [[STDOUT, STDERR]] if _is_same_file(STDOUT, STDERR) else [[STDOUT], [STDERR]]:
        with suppress(OSError):
            # If a stream was closed at start-up, its number may now belong to a file of this process.
            if all(map(os.get_inheritable, descriptors)):
                yield descriptors


def _split_lines(output: bytes) -> list[str]:
    """Return the non-blank lines of `output` as a terminal would leave them, masked and sanitized."""
    if b"\0" in output:
        return []  # Binary data.
    lines = _ESCAPE_SEQUENCE.sub("", output.decode(errors="replace")).split("\n")
    # A truncated first line may start inside a credential, which would then not be recognised.
    lines = lines[1:] if len(output) >= TAIL_BYTES else lines
    text = mask_credentials("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))
    lines = [sanitize_text(line.rstrip()) for line in text.split("\n") if line.strip()][-_MAX_LINES:]
    return [line if len(line) <= _MAX_LINE_LENGTH else line[: _MAX_LINE_LENGTH - 1] + "…" for line in lines]


def _count_bytes(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _select_last_lines(lines: list[str], max_count: int, max_bytes: int) -> list[str]:
    lines = lines[-max_count:] if max_count else []
    while _count_bytes(lines) > max_bytes:
        lines = lines[1:]
    return lines
