"""The terminal of a fake agent: a prompt, menu dialogs, and a log of the input that arrived.

The pane's foreground process is a placeholder with the agent's name. A thread of the test reads and writes the pane's
terminal device, so a test can change the fake's state directly.
"""

import codecs
import os
import re
import select
import threading
import tty
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from tests.support.waiting import wait_until

CURSOR = "\0"
"""Marks the cursor position in a rendered line."""
COLUMN_COUNT = 100
RULE = "─" * (COLUMN_COUNT - 1)
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_TOKEN = re.compile(r"\x1b\[200~.*?\x1b\[201~|\x1b\[[\d;]*[A-Z~]|.", re.DOTALL)
_KEY_NAMES = {"\r": "Enter", "\t": "Tab", "\x1b": "Escape", "\x1b[A": "Up", "\x1b[B": "Down"}
# F11 and F12 are control input from the test, and are not logged.
_CAPTURE_KEY, _FLUSH_KEY = "\x1b[23~", "\x1b[24~"


@dataclass(frozen=True)
class Paste:
    """One bracketed paste."""

    text: str


@dataclass
class MenuOption:
    label: str
    on_select: Callable[[MenuOption], object] | None = None
    """If `None`, selecting the option toggles `is_checked`."""
    is_checked: bool | None = None
    """`None` if the option has no checkbox."""
    is_field: bool = False
    is_button: bool = False
    amend_placeholder: str | None = None
    """If set, Tab turns the option into a text field with this placeholder."""
    prefix: str = ""
    text: str = ""


@dataclass
class Dialog:
    body: list[str]
    options: list[MenuOption]
    on_escape: Callable[[], object]
    focus_index: int | None = 0

    def handle_input(self, event):
        option = self.options[self.focus_index]
        if event in ("Up", "Down"):
            self.focus_index = (self.focus_index + (1 if event == "Down" else -1)) % len(self.options)
        elif event == "Escape":
            self.on_escape()
        elif event == "Enter":
            self._select_option(option)
        elif event == "Tab":
            if option.amend_placeholder:
                option.prefix, option.label, option.is_field = f"{option.label}, ", option.amend_placeholder, True
        elif option.is_field:
            option.text += event.text if isinstance(event, Paste) else event
            if option.is_checked is not None:
                option.is_checked = True
        elif event in [str(index + 1) for index in range(len(self.options))]:
            if self.options[int(event) - 1].is_field:
                self.focus_index = int(event) - 1
            else:
                self._select_option(self.options[int(event) - 1])

    def _select_option(self, option):
        if option.on_select:
            option.on_select(option)
        else:
            option.is_checked = not option.is_checked

    def render_options(self, marker, separator=" "):
        lines = []
        for index, option in enumerate(self.options):
            has_focus = index == self.focus_index
            cursor = CURSOR if has_focus and option.is_field else ""
            number = "  " if option.is_button else f"{index + 1}.{separator}"
            checkbox = {None: "", False: "[ ] ", True: "[✔] "}[option.is_checked]
            content = option.text + cursor if option.text else cursor + option.label
            first_line, *other_lines = (option.prefix + content).split("\n")
            lines.append(f"{marker if has_focus else ' '} {number}{checkbox}{first_line}")
            lines += [f"         {line}" for line in other_lines]
        return lines


class FakeTerminalAgent(ABC):
    process_name: str

    def __init__(self, tmux, fake_agents):
        self.home = tmux.home
        self.pane = tmux.start_pane(*fake_agents.build_command(self.process_name), cwd="shop", size=(COLUMN_COUNT, 30))
        wait_until(lambda: self.pane.get_variable("pane_current_command") == self.process_name)
        self.dialog, self.draft, self.is_busy = None, "", False
        self.static_screen = None
        """If set, these lines are drawn instead of the dialog or the prompt."""
        self.ignores_input = False
        self.after_input = lambda event: None
        self.submitted_prompts = []
        self._events, self._capture_callbacks = [], []
        self._error, self._is_closed = None, False
        self._flushed, self._draw_lock = threading.Event(), threading.Lock()
        self._descriptor = os.open(self.pane.get_variable("pane_tty"), os.O_RDWR | os.O_NOCTTY)
        tty.setraw(self._descriptor)
        self._thread = threading.Thread(target=self._read_input, daemon=True)

    @abstractmethod
    def render_screen(self):
        """Return the lines of the dialog if there is one, otherwise those of the prompt."""

    @abstractmethod
    def record_interrupt(self): ...

    def get_title(self):
        return self.process_name

    def start(self):
        self._thread.start()
        self.refresh_screen()
        return self

    def close(self):
        self._is_closed = True
        self._thread.join()
        os.close(self._descriptor)
        if self._error:
            raise self._error

    def set_state(self, dialog=None, is_busy=False):
        self.dialog, self.is_busy = dialog, is_busy

    def start_turn(self):
        self.transcript.add_prompt("Build the shop")
        self.set_state(is_busy=True)
        self.refresh_screen()

    def refresh_screen(self):
        """Draw the current state, and wait until tmux has processed the output."""
        token = os.urandom(4).hex()
        self._draw_screen(suffix=f"\x1b]7;{token}\x1b\\")
        wait_until(lambda: self.pane.get_variable("pane_path") == token)

    def get_input(self):
        """Return every key name and `Paste` that was sent to the pane before this call."""
        self._flushed.clear()
        self.pane.press_keys("F12")
        wait_until(self._flushed.is_set, describe_failure=lambda: repr(self._error))
        return self._events

    def run_after_capture(self, capture_count, callback):
        """Call `callback` after the sender's capture number `capture_count`, and block the sender until it returns."""
        version = re.search(r"(\d+)\.(\d+)", self.pane.get_variable("version"))
        if version and (int(version[1]), int(version[2])) < (3, 3):
            pytest.skip("needs the hook_flag formats of tmux 3.3")
        self._capture_callbacks = [None] * (capture_count - 1) + [callback]
        # Only the sender captures with -e.
        commands = f"send-keys -t {self.pane.id} F11 ; wait-for resume"
        self.pane.server("set-hook", "-g", "after-capture-pane", f"if -F '#{{hook_flag_e}}' '{commands}'")

    def _handle_capture(self):
        if callback := self._capture_callbacks.pop(0):
            self.pane.server("set-hook", "-gu", "after-capture-pane")
            callback()
            self._draw_screen()
        self.pane.server("wait-for", "-S", "resume")

    def _draw_screen(self, suffix=""):
        with self._draw_lock:
            lines = self.static_screen or self.render_screen()
            output, cursor = f"\x1b[?2004h\x1b]2;{self.get_title()}\x1b\\", f"\x1b[{len(lines) + 1};1H"
            for row, line in enumerate(lines, 1):
                output += f"\x1b[{row};1H\x1b[2K{line.replace(CURSOR, '')}"
                if CURSOR in line:
                    cursor = f"\x1b[{row};{line.index(CURSOR) + 1}H"
            os.write(self._descriptor, f"{output}\x1b[{len(lines) + 1};1H\x1b[J{cursor}{suffix}".encode())

    def _read_input(self):
        decoder, buffer = codecs.getincrementaldecoder("utf-8")(), ""
        try:
            while not self._is_closed:
                if select.select([self._descriptor], [], [], 0.05)[0]:
                    buffer += decoder.decode(os.read(self._descriptor, 65536))
                    if buffer.count(_PASTE_START) == buffer.count(_PASTE_END):
                        for token in _TOKEN.findall(buffer):
                            self._handle_token(token)
                        buffer = ""
        except Exception as error:
            self._error = error

    def _handle_token(self, token):
        if token == _FLUSH_KEY:
            self._flushed.set()
        elif token == _CAPTURE_KEY:
            self._handle_capture()
        else:
            event = _KEY_NAMES.get(token, token)
            if token.startswith(_PASTE_START):
                event = Paste(token.removeprefix(_PASTE_START).removesuffix(_PASTE_END).replace("\r", "\n"))
            self._events.append(event)
            if not self.ignores_input:
                self._handle_event(event)
                self.after_input(event)
                self._draw_screen()

    def _handle_event(self, event):
        if self.dialog and self.dialog.focus_index is not None:
            self.dialog.handle_input(event)
        elif event == "Enter":
            prompt, self.draft = self.draft.strip(), ""
            self.submitted_prompts.append(prompt)
            self.transcript.add_prompt(prompt)
            self.set_state(is_busy=True)
        elif event == "Escape":
            if self.is_busy:
                self.record_interrupt()
        else:
            self.draft += event.text if isinstance(event, Paste) else event

    def render_draft(self, first_prefix):
        first_line, *other_lines = (self.draft + CURSOR).split("\n")
        return [first_prefix + first_line, *(" " * len(first_prefix) + line for line in other_lines)]
