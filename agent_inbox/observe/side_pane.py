"""A tmux server's single side pane, which moves to the window that the user is in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.observe.navigation import require_current_socket
from agent_inbox.observe.tmux import join_commands, run_tmux
from agent_inbox.observe.window_name import SIDE_PANE_OPTION, build_naming_commands, build_restore_command
from agent_inbox.paths import get_data_directory
from agent_inbox.storage.locks import FileLocks

WIDTH_OPTION = "@agent_inbox_side_width"
DEFAULT_WIDTH = 45
_LOCK_TIMEOUT_SECONDS = 5
# tmux takes a new pane's columns from all panes, but gives a removed pane's to one neighbour. Each window therefore
# stores its layouts with and without the side pane. A stored one is applied while the other still matches the window.
_LAYOUT_WITH_OPTION, _LAYOUT_WITHOUT_OPTION = "@agent_inbox_layout_with", "@agent_inbox_layout_without"

type _Command = list[str]


class _PaneRow(NamedTuple):
    id: str
    window_id: str
    session_id: str
    is_side_pane: str
    is_current_window: str
    is_attached: str
    is_zoomed: str
    window_width: str
    requested_width: str
    layout: str
    layout_with: str
    layout_without: str


_ROW_FORMATS = _PaneRow(
    "#{pane_id}",
    "#{window_id}",
    "#{session_id}",
    *(f"#{{?{flag},1,}}" for flag in (SIDE_PANE_OPTION, "window_active", "session_attached", "window_zoomed_flag")),
    *(
        f"#{{{name}}}"
        for name in ("window_width", WIDTH_OPTION, "window_layout", _LAYOUT_WITH_OPTION, _LAYOUT_WITHOUT_OPTION)
    ),
)


class SidePane:
    """The state of the side pane at one moment. Each method makes at most one change."""

    def __init__(self, socket: str) -> None:
        self._socket = socket
        listing = self._run_commands([["list-panes", "-a", "-F", "|".join(_ROW_FORMATS)]])
        self._rows = [
            _PaneRow(*fields) for line in listing.splitlines() if len(fields := line.split("|")) == len(_ROW_FORMATS)
        ]
        self._pane = next((row for row in self._rows if row.is_side_pane), None)

    def toggle(self, session_id: str, command: Sequence[str]) -> None:
        """Close the pane if it is visible in `session_id`. Otherwise focus it; a new one runs `command`."""
        target, pane = self._find_target(session_id), self._pane
        if target is None:
            raise InboxError(f"tmux has no session {session_id}")
        if pane is None:
            self._open(target, command)
        elif pane.window_id != target.window_id:
            self._run_commands([*self._build_move_commands(pane, target), ["select-pane", "-t", pane.id]])
        elif target.is_zoomed:
            self._run_commands([["resize-pane", "-Z", "-t", pane.id], ["select-pane", "-t", pane.id]])
        else:
            self.close()

    def move_to_session(self, session_id: str) -> None:
        """Move the pane to the current window of `session_id`, if a client shows it. Moving in would end a zoom."""
        target, pane = self._find_target(session_id), self._pane
        if pane and target and target.is_attached and not target.is_zoomed and pane.window_id != target.window_id:
            self._run_commands(self._build_move_commands(pane, target))

    def close(self) -> None:
        if self._pane:
            self._run_commands([["kill-pane", "-t", self._pane.id], *self._build_leave_commands(self._pane)])

    def _find_target(self, session_id: str) -> _PaneRow | None:
        """Return the last pane of the current window. `select-layout` assigns cells in the order of the panes."""
        return next(
            (row for row in reversed(self._rows) if row.session_id == session_id and row.is_current_window), None
        )

    def _open(self, target: _PaneRow, command: Sequence[str]) -> None:
        split = ["split-window", "-fh", "-l", _compute_width(target), "-t", target.id, *command]
        # The new pane is the window's active one. It is marked before tmux can rename the window after it.
        mark_pane = ["set-option", "-p", "-t", target.window_id, SIDE_PANE_OPTION, "1"]
        self._run_commands([split, mark_pane, *_build_enter_commands(target, target.window_id)])

    def _build_move_commands(self, pane: _PaneRow, target: _PaneRow) -> list[_Command]:
        width = _compute_width(target)
        return [
            ["join-pane", "-dfh", "-l", width, "-s", pane.id, "-t", target.id],
            *_build_enter_commands(target, pane.id),
            *self._build_leave_commands(pane),
        ]

    def _build_leave_commands(self, pane: _PaneRow) -> list[_Command]:
        """Return the commands that restore the window that `pane` has just left."""
        window = pane.window_id
        pane_ids = [row.id for row in self._rows if (row.session_id, row.window_id) == (pane.session_id, window)]
        if pane_ids == [pane.id]:
            return []  # The window has closed.
        # If the user has swapped the pane, its layout does not fit a pane that joins as the last one.
        layout_with = pane.layout if pane_ids[-1] == pane.id else ""
        is_unchanged = pane.layout == pane.layout_with and pane.layout_without
        return [
            *([["select-layout", "-t", window, pane.layout_without]] if is_unchanged else []),
            *_build_save_commands(window, _LAYOUT_WITH_OPTION, layout_with, _LAYOUT_WITHOUT_OPTION),
            build_restore_command(window),
        ]

    def _run_commands(self, commands: list[_Command]) -> str:
        if (result := run_tmux(self._socket, *join_commands(commands))).returncode:
            raise InboxError(f"cannot change the side pane: {result.stderr.strip()}")
        return result.stdout


def _build_enter_commands(target: _PaneRow, side_pane: str) -> list[_Command]:
    """Return the commands that arrange the window of `target`, which `side_pane` has just entered."""
    window = target.window_id
    is_unchanged = target.layout == target.layout_without and target.layout_with
    return [
        *build_naming_commands(window),
        *([["select-layout", "-t", window, target.layout_with]] if is_unchanged else []),
        ["resize-pane", "-t", side_pane, "-x", _compute_width(target)],
        *_build_save_commands(window, _LAYOUT_WITHOUT_OPTION, target.layout, _LAYOUT_WITH_OPTION),
    ]


def _build_save_commands(
    window: str, previous_option: str, previous_layout: str, current_option: str
) -> list[_Command]:
    return [
        ["set-option", "-w", "-t", window, previous_option, previous_layout],
        ["set-option", "-wF", "-t", window, current_option, "#{window_layout}"],
    ]


def _compute_width(target: _PaneRow) -> str:
    """Return the requested width, limited to half of the window."""
    requested_width = int(target.requested_width) if target.requested_width.isdecimal() else DEFAULT_WIDTH
    return str(max(min(requested_width, int(target.window_width) // 2), 1))


def follow_session(session_id: str) -> None:
    with lock_side_pane(require_current_socket()) as side_pane:
        side_pane.move_to_session(session_id)


@contextmanager
def lock_side_pane(socket: str) -> Iterator[SidePane]:
    """Yield the current state under a lock, because tmux runs the commands of keys and hooks concurrently."""
    get_data_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLocks(get_data_directory()).acquire_lock("side-pane", _LOCK_TIMEOUT_SECONDS) as is_acquired:
        if not is_acquired:
            raise InboxError(f"another process has held the side pane's lock for {_LOCK_TIMEOUT_SECONDS} s")
        yield SidePane(socket)
