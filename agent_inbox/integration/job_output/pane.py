"""Reading a job's last lines from its tmux pane.

A job keeps its real terminal. A pseudo-terminal in between would consume typeahead, and hang up on background children.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from agent_inbox.errors import InboxError
lazy from agent_inbox.observe.navigation import get_current_socket
lazy from agent_inbox.observe.tmux import run_tmux

_ANCHOR_ROWS = 5
_MAX_HISTORY_ROWS = 200


class StartMark(NamedTuple):
    row: int
    """The cursor's row, counted from the start of the pane's history."""
    anchor_lines: list[str]
    """The lines above it, which find it again after tmux has trimmed or rewrapped the history."""


class PaneTail:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._pane_id = descriptor, os.environ.get("TMUX_PANE")
        self._start_mark: StartMark | None = None
        self.mark_start()

    def mark_start(self) -> None:
        """Treat what the pane shows now as not the job's. After a suspension, it has other commands' output."""
        self._start_mark = None
        with suppress(InboxError, OSError, ValueError):
            history_size, cursor_row = self._read_position()
            row = history_size + cursor_row
            self._start_mark = StartMark(row, self._capture_anchor(row, history_size))

    def read_tail(self) -> bytes:
        with suppress(InboxError, OSError, ValueError):
            if self._start_mark:
                return "\n".join(self._capture_job_lines(self._start_mark)).encode()
        return b""

    def _capture_job_lines(self, mark: StartMark) -> list[str]:
        history_size, _ = self._read_position()
        anchor_lines = mark.anchor_lines
        if (
            self._capture_anchor(mark.row, history_size) == anchor_lines
            and mark.row - history_size > -_MAX_HISTORY_ROWS
        ):
            return self._capture_lines(mark.row - history_size, "-")
        lines = self._capture_lines(-_MAX_HISTORY_ROWS, "-")
        # The first line of either capture may be the end of a wrapped line.
        lines, anchor_lines = lines[history_size > _MAX_HISTORY_ROWS :], anchor_lines[1:] or anchor_lines
        for end in range(len(lines), 0, -1) if any(anchor_lines) else ():
            if lines[max(end - len(anchor_lines), 0) : end] == anchor_lines:
                return lines[end:]
        return lines

    def _read_position(self) -> tuple[int, int]:
        """Return the pane's history size and cursor row. Raise `InboxError` unless the job is its foreground job."""
        if not self._pane_id or os.tcgetpgrp(self._descriptor) != os.getpgrp():
            raise InboxError("the job is not in the foreground of a tmux pane")
        output = self._run_tmux("display-message", "-p", "#{history_size} #{cursor_y} #{pane_tty}")
        history_size, cursor_row, terminal_path = output.split()
        if terminal_path != os.ttyname(self._descriptor):
            raise InboxError(f"the job's terminal is not that of pane {self._pane_id}")
        return int(history_size), int(cursor_row)

    def _capture_anchor(self, row: int, history_size: int) -> list[str]:
        return self._capture_lines(max(row - _ANCHOR_ROWS, 0) - history_size, row - 1 - history_size) if row else []

    def _capture_lines(self, start_row: int, end_row: int | str) -> list[str]:
        output = self._run_tmux("capture-pane", "-p", "-J", "-S", str(start_row), "-E", str(end_row))
        return [line.rstrip() for line in output.removesuffix("\n").split("\n")]

    def _run_tmux(self, command: str, *arguments: str) -> str:
        if not (socket := get_current_socket()):
            raise InboxError("TMUX is not set")
        result = run_tmux(socket, command, "-t", self._pane_id or "", *arguments)
        if result.returncode:
            raise InboxError(f"tmux {command} exited with status {result.returncode}")
        return result.stdout
