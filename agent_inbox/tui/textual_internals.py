"""Every use of a private part of Textual. tests/tui/test_textual_internals.py fails if one of them changes."""

from collections.abc import Callable
from typing import Any, TextIO

from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
lazy from rich.text import Text


def create_xterm_parser() -> XTermParser:
    return XTermParser()


def write_to_terminal(app: App[Any], sequence: str) -> None:
    """Queue the control sequence `sequence` behind the app's own output. Any thread may call this."""
    if driver := app._driver:
        driver.write(sequence)
        driver.flush()


def wrap_output_stream(driver: LinuxDriver, wrap_stream: Callable[[TextIO], Any]) -> None:
    """Replace the stream that `driver` writes to. Call this before the driver starts."""
    stream: Any = driver._file
    driver._file = wrap_stream(stream)


class CrashReportingApp[T](App[T], inherit_bindings=False):
    """An app that prints `format_crash_report` in place of Textual's traceback, which has local variables' values."""

    def format_crash_report(self, error: BaseException) -> str:
        raise NotImplementedError

    def _fatal_error(self) -> None:
        if self._exception:
            self._exit_renderables.append(Text(self.format_crash_report(self._exception)))
        self._close_messages_no_wait()
