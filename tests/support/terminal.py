"""A private tmux server. It runs as a child process, so its panes are in the test's process tree."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.home import COMMAND
from tests.support.waiting import wait_until

_IGNORED_CHARACTERS = re.compile(r"[\s│┃▐]")
_SELECTED_LINE = re.compile(r"^[│┃├┣╭┏]?(▌[^│┃▐┤┫╮┓\n]*)", re.MULTILINE)


class TmuxServer:
    def __init__(self, home):
        self.home = home
        # The path of a Unix socket has a length limit.
        self._socket_directory = tempfile.mkdtemp(prefix="tmux-", dir="/tmp")
        self.socket = f"{self._socket_directory}/socket"
        self._process = subprocess.Popen(
            ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, "-D"],
            env=home.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self.pid = self._process.pid
        wait_until(
            lambda: (
                os.path.exists(self.socket) and self._run_command("-N", "set", "-g", "status", "off").returncode == 0
            )
        )
        self("set", "-s", "escape-time", "0")

    def _run_command(self, *arguments, stdin_text=""):
        command = ["tmux", "-u", "-S", self.socket, *map(str, arguments)]
        return subprocess.run(command, env=self.home.environment, input=stdin_text, capture_output=True, text=True)

    def __call__(self, *arguments, stdin_text=""):
        result = self._run_command(*arguments, stdin_text=stdin_text)
        assert result.returncode == 0, result.stderr
        return result.stdout.rstrip("\n")

    def start_pane(self, *command, size=(120, 40), cwd=".", **variables):
        """Run `command` in a new tmux session, and return its pane."""
        directory = self.home.make_directory(cwd)
        arguments = ["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, command)]
        session_options = ["-x", size[0], "-y", size[1], "-c", directory]
        return TmuxPane(
            self, self("new-session", "-d", "-P", "-F", "#{pane_id}", *session_options, f"exec {shlex.join(arguments)}")
        )

    def start_board(self, *arguments, **options):
        pane = self.start_pane(COMMAND, *arguments, **options)
        pane.wait_for_text("help")
        return pane

    def attach_client(self, pane, **options):
        """Return a pane of this server that runs a client attached to `pane`, which is on another server."""
        attach_command = ["tmux", "-u", "-S", pane.server.socket, "attach", "-t", pane.id]
        client = self.start_pane("env", "-u", "TMUX", *attach_command, **options)
        wait_until(
            lambda: client.get_variable("pane_tty") in pane.server("list-clients", "-F", "#{client_tty}").split()
        )
        return client

    def close(self):
        for process in [*psutil.Process(self.pid).children(recursive=True), self._process]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()
        shutil.rmtree(self._socket_directory)


class TmuxPane:
    def __init__(self, server, pane_id):
        self.server, self.id = server, pane_id
        self._last_screen, self._last_changed_at = None, 0

    def get_variable(self, name):
        return self.server("display", "-p", "-t", self.id, f"#{{{name}}}")

    @property
    def pid(self):
        return int(self.get_variable("pane_pid"))

    @property
    def is_open(self):
        return self.id in self.server._run_command("list-panes", "-a", "-F", "#{pane_id}").stdout.split()

    def capture_screen(self, *options):
        return self.server("capture-pane", "-p", *options, "-t", self.id)

    def has_text(self, text):
        """Return whether `text` is on the screen, ignoring whitespace, frames and line wrapping."""
        return _IGNORED_CHARACTERS.sub("", text) in _IGNORED_CHARACTERS.sub("", self.capture_screen())

    def wait_for_text(self, *texts, timeout=30):
        wait_until(lambda: all(map(self.has_text, texts)), timeout, lambda: f"{texts} not in:\n{self.capture_screen()}")

    def wait_until_absent(self, text):
        wait_until(
            lambda: not self.has_text(text), describe_failure=lambda: f"{text!r} still in:\n{self.capture_screen()}"
        )

    def press_keys(self, *keys):
        self.server("send-keys", "-t", self.id, *keys)

    def is_screen_stable(self, seconds):
        """Return whether every call in the last `seconds` seconds captured the same screen."""
        if (screen := self.capture_screen()) != self._last_screen:
            self._last_screen, self._last_changed_at = screen, time.monotonic()
        return time.monotonic() - self._last_changed_at > seconds

    def wait_for_stable_screen(self):
        """Return the screen once it is stable. The board's input guard ignores answer keys on a newly shown ask."""
        self._last_screen = None
        wait_until(lambda: self.is_screen_stable(0.7), describe_failure=self.capture_screen)
        return self._last_screen

    def press_keys_when_stable(self, *keys):
        self.wait_for_stable_screen()
        self.press_keys(*keys)

    def type_text(self, text):
        self.server("send-keys", "-t", self.id, "-l", "--", text)

    def paste_text(self, text):
        self.server("load-buffer", "-b", "typed", "-", stdin_text=text)
        self.server("paste-buffer", "-d", "-p", "-b", "typed", "-t", self.id)

    def click_text(self, text):
        """Click `text` on the last line that contains it."""
        row, line = max((row, line) for row, line in enumerate(self.capture_screen().split("\n")) if text in line)
        mouse_parameters = f"0;{line.index(text) + 1};{row + 1}"
        self.type_text(f"\x1b[<{mouse_parameters}M\x1b[<{mouse_parameters}m")

    def get_selected_lines(self):
        """Return the board's lines that have the cursor marker."""
        return "\n".join(_SELECTED_LINE.findall(self.capture_screen()))

    def wait_for_cursor(self, text):
        wait_until(lambda: text in self.get_selected_lines(), describe_failure=self.capture_screen)

    def close(self):
        self.server("kill-pane", "-t", self.id)

    def save_screen(self, path):
        Path(path).write_text(self.capture_screen("-e", "-N"))
