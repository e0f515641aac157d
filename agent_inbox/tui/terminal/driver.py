"""Textual's terminal driver, extended to handle invalid input and a closed terminal."""

import os
import select
import signal
import time
from typing import Any, TextIO

from textual.app import App
from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver

from agent_inbox.log import log_exception, suppress_and_log
from agent_inbox.tui.terminal.input_parser import InputParser
from agent_inbox.tui.textual_internals import wrap_output_stream

_READ_BYTES = 1 << 16


class _TerminalOutput:
    """Ignores write errors, which would end Textual's writer thread and then block the app on its full queue."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with suppress_and_log("tui.write_terminal", OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with suppress_and_log("tui.write_terminal", OSError):
            self._stream.flush()


class TerminalDriver(LinuxDriver):
    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        wrap_output_stream(self, _TerminalOutput)

    def run_input_thread(self) -> None:
        try:
            self._process_input()
        except Exception as error:
            log_exception("tui.input_thread", error)
            raise

    def _process_input(self) -> None:
        parser = InputParser()
        while not self.exit_event.is_set():
            is_readable = select.select([self.fileno], [], [], ESCAPE_DELAY)[0]
            data = self._read_input() if is_readable else None
            if data == b"":
                # A closed terminal's SIGHUP does not always reach us, and may be ignored.
                os.kill(os.getpid(), signal.SIGTERM)
                return
            received_at = time.monotonic()
            for message in parser.parse_bytes(data) if data else parser.flush_sequence():
                # The input guards compare this with draw times, so it must not include the time spent parsing.
                message.time = received_at
                self.process_message(message)

    def _read_input(self) -> bytes | None:
        """Return the available bytes, `None` if there are none, or `b""` if the terminal is closed."""
        try:
            return os.read(self.fileno, _READ_BYTES)
        except BlockingIOError:
            return None
        except OSError:
            return b""
