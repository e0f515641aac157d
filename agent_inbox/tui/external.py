"""The user's clipboard, browser and editor, which may be behind tmux and SSH."""

import base64
import os
import shlex
import shutil
import subprocess
import sys
from typing import Any

from textual.app import App

from agent_inbox.log import suppress_and_log
from agent_inbox.observe.navigation import get_current_socket
from agent_inbox.observe.tmux import run_tmux
from agent_inbox.tui.textual_internals import write_to_terminal

# By the environment variable that indicates a local desktop: its clipboard command and its URL opener.
_DESKTOP_PROGRAMS = {
    "WAYLAND_DISPLAY": (("wl-copy",), "xdg-open"),
    "DISPLAY": (("xclip", "-selection", "clipboard"), "xdg-open"),
    "WSL_DISTRO_NAME": (("clip.exe",), "wslview"),
}
_EDITORS_WITH_LINE_ARGUMENT = {"vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx"}


def _list_desktop_programs() -> list[tuple[tuple[str, ...], str]]:
    if "SSH_CONNECTION" in os.environ or "SSH_TTY" in os.environ:
        return []
    if sys.platform == "darwin":
        return [(("pbcopy",), "open")]
    return [programs for variable, programs in _DESKTOP_PROGRAMS.items() if os.environ.get(variable)]


def copy_text(app: App[Any], text: str) -> bool:
    """Give `text` to tmux and to the desktop's clipboard program, and return whether tmux accepted it. It blocks.

    tmux drops a pane's OSC 52 by default, but sends its own. Some desktop terminals accept neither.
    """
    socket = get_current_socket()
    is_copied_by_tmux = socket is not None and _copy_with_tmux(app, socket, text)
    commands = [clipboard_command for clipboard_command, _ in _list_desktop_programs()]
    if command := next((candidate for candidate in commands if shutil.which(candidate[0])), None):
        # clip.exe decodes anything but UTF-16 with the console's code page.
        encoded_text = text.encode("utf-16-le" if command[0] == "clip.exe" else "utf-8", errors="replace")
        with suppress_and_log("tui.run_clipboard_program", OSError, subprocess.TimeoutExpired):
            subprocess.run(command, input=encoded_text, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=1)
    return is_copied_by_tmux


def _copy_with_tmux(app: App[Any], socket: str, text: str) -> bool:
    if not run_tmux(socket, "display-message", "-p", "#{version}").stdout.startswith("3.2"):
        return not run_tmux(socket, "load-buffer", "-w", "-", stdin=text).returncode
    # `-w` crashes the server in some builds of 3.2a. That version passes any wrapped sequence on to the terminal.
    encoded = base64.b64encode(text.encode(errors="replace")).decode()
    write_to_terminal(app, f"\x1bPtmux;\x1b\x1b]52;c;{encoded}\a\x1b\\")
    return not run_tmux(socket, "load-buffer", "-", stdin=text).returncode


def open_link(url: str) -> bool:
    """Open `url` in a local browser. Return False if there is none."""
    opener = next(filter(None, (shutil.which(program) for _, program in _list_desktop_programs())), None)
    if not opener:
        return False
    null_device = subprocess.DEVNULL
    subprocess.Popen([opener, url], stdin=null_device, stdout=null_device, stderr=null_device, start_new_session=True)
    return True


def run_editor(app: App[Any], path: str, line_number: int | None = None) -> None:
    """Suspend `app` and run the user's editor. `path` must be absolute, so that it is not parsed as an option."""
    try:
        editor = shlex.split(os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi")
    except ValueError as error:
        raise OSError(f"$VISUAL or $EDITOR cannot be parsed: {error}") from error
    line_arguments = (
        [f"+{line_number}"] if line_number and os.path.basename(editor[0]) in _EDITORS_WITH_LINE_ARGUMENT else []
    )
    launch_error = None
    # An exception must not propagate through `suspend`, which would not resume application mode.
    with app.suspend():
        try:
            subprocess.run([*editor, *line_arguments, path])
        except OSError as error:
            launch_error = error
    if launch_error:
        raise launch_error
