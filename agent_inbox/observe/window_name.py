"""Naming the board's tmux window. tmux would name it after the process, which is `python3`.

Only the format of automatic names changes, so a name that the user chose stays.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from agent_inbox.errors import InboxError
from agent_inbox.log import suppress_and_log
from agent_inbox.observe.navigation import get_current_socket
from agent_inbox.observe.tmux import join_commands, run_tmux

SIDE_PANE_OPTION = "@agent_inbox_side_pane"
"""Set on the side pane. Focusing that pane leaves the name of its window as it is."""
_PROCESS_OPTION = "@agent_inbox_process"
"""Set on a board's pane, to its process name. After a crash, the pane's next program therefore has its own name."""
_ORIGINAL_OPTION = "@agent_inbox_rename_format"
_FORMAT_OPTION = "automatic-rename-format"
_FORMAT = (
    f"#{{?{SIDE_PANE_OPTION},#{{window_name}},"
    f"#{{?#{{==:#{{pane_current_command}},#{{{_PROCESS_OPTION}}}}},agent-inbox,#{{E:{_ORIGINAL_OPTION}}}}}}}"
)


def build_naming_commands(target: str) -> list[list[str]]:
    """Return the commands that install the format in the window of `target`, unless it has a format of its own."""
    return [
        ["set-option", "-woqF", "-t", target, _ORIGINAL_OPTION, f"#{{{_FORMAT_OPTION}}}"],
        ["set-option", "-woq", "-t", target, _FORMAT_OPTION, _FORMAT],
    ]


def build_restore_command(target: str) -> list[str]:
    """Return the command that removes the format from the window of `target`, unless a board is still in it."""
    is_managed = f"#{{m:*{_ORIGINAL_OPTION}*,#{{{_FORMAT_OPTION}}}}}"
    has_no_board = f"#{{==:#{{P:#{{{SIDE_PANE_OPTION}}}#{{{_PROCESS_OPTION}}}}},}}"
    unset_options = " ; ".join(f"set-option -wu -t '{target}' {name}" for name in (_FORMAT_OPTION, _ORIGINAL_OPTION))
    return ["if-shell", "-F", "-t", target, f"#{{&&:{is_managed},{has_no_board}}}", unset_options]


@contextmanager
def name_board_window() -> Iterator[None]:
    """Name the current window `agent-inbox` while this process's pane is its active one."""
    socket, pane = get_current_socket(), os.environ.get("TMUX_PANE", "")
    if not (socket and pane.removeprefix("%").isdecimal()):
        yield
        return
    mark_pane = ["set-option", "-pF", "-t", pane, _PROCESS_OPTION, "#{pane_current_command}"]
    with suppress_and_log("name the tmux window", InboxError):
        run_tmux(socket, *join_commands([mark_pane, *build_naming_commands(pane)]))
    try:
        yield
    finally:
        unmark_pane = ["set-option", "-pu", "-t", pane, _PROCESS_OPTION]
        with suppress_and_log("restore the tmux window's name", InboxError):
            run_tmux(socket, *join_commands([unmark_pane, build_restore_command(pane)]))
