"""Capturing an agent's tmux pane, and sending input to it."""

import os
import re

import psutil
from msgspec import Struct

from agent_inbox.delivery.transport import DeliveryError, RetryableDeliveryError
from agent_inbox.model.card import Pane
from agent_inbox.observe.processes import Process
from agent_inbox.observe.tmux import run_tmux

_PANE_FORMAT = (
    "#{pane_tty} #{cursor_x} #{cursor_y} #{pane_in_mode} #{pane_input_off} #{pane_synchronized} #{pane_title}"
)
_ESCAPE = re.compile(r"\x1b\[([\d;:]*)m|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x0e\x0f]")
_COLOUR = re.compile(r"\b[345]8;(?:5;\d+|2;\d+;\d+;\d+)")


class PaneScreen(Struct, frozen=True):
    styled_text: str
    cursor_x: int
    cursor_y: int
    title: str

    @property
    def text(self) -> str:
        return _ESCAPE.sub("", self.styled_text)

    @property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def get_undimmed_line(self, y: int) -> str:
        """Return line `y` with its dim characters replaced by spaces."""
        segments, is_dim, position = [], False, 0
        for escape in _ESCAPE.finditer(self.styled_text + "\x1b[m"):
            text = self.styled_text[position : escape.start()]
            segments.append(re.sub(r"[^\n]", " ", text) if is_dim else text)
            position = escape.end()
            for code in _COLOUR.sub("39", escape[1]).split(";") if escape[1] is not None else ():
                is_dim = code == "2" or (is_dim and code not in ("", "0", "22"))
        return "".join(segments).split("\n")[y]


class AgentPane:
    def __init__(self, pane: Pane, pid: int) -> None:
        self._pane = pane
        try:
            self._process = Process(pid)
        except psutil.Error:
            raise RetryableDeliveryError("The agent has exited.") from None

    def capture_screen(self) -> PaneScreen:
        """Capture the screen. Raise `DeliveryError` unless a key would now reach the agent and nothing else."""
        process, pane_id = self._process, self._pane.id
        if not process.refresh() or process.is_suspended or not process.is_in_foreground():
            raise RetryableDeliveryError("The agent is not the foreground process of its pane.")
        output = self._run_tmux(
            "display-message", "-p", "-t", pane_id, _PANE_FORMAT, ";", "capture-pane", "-p", "-e", "-t", pane_id
        )
        header, _, styled_text = output.partition("\n")
        terminal, x, y, in_mode, input_off, synchronized, title = header.split(" ", 6)
        if terminal != process.terminal:
            raise RetryableDeliveryError("The agent's pane now runs another program.")
        if in_mode != "0":
            raise RetryableDeliveryError("The agent's pane is in copy mode.")
        if input_off == "1" or synchronized == "1":
            raise RetryableDeliveryError("The agent's pane has input disabled, or is synchronized with other panes.")
        return PaneScreen(styled_text, int(x), int(y), title.strip())

    def press_key(self, key: str) -> None:
        self._run_tmux("send-keys", "-t", self._pane.id, key)

    def paste_text(self, text: str) -> None:
        buffer_arguments = "-b", f"agent-inbox-{os.urandom(4).hex()}"
        self._run_tmux(
            "load-buffer",
            *buffer_arguments,
            "-",
            ";",
            "paste-buffer",
            "-d",
            "-p",
            *buffer_arguments,
            "-t",
            self._pane.id,
            stdin=text,
        )

    def _run_tmux(self, *arguments: str, stdin: str | None = None) -> str:
        result = run_tmux(self._pane.socket, *arguments, stdin=stdin)
        if result.returncode:
            raise DeliveryError(f"tmux says: {result.stderr.strip()}.")
        return result.stdout
