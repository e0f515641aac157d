"""Graceful exit on SIGTERM and SIGHUP, so that the terminal is restored."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from textual.app import App
lazy import psutil

_EXIT_TIMEOUT_SECONDS = 10


def install_exit_handlers(app: App[Any], is_suspended: Callable[[], bool]) -> None:
    """Make `app` exit with status 128 plus the signal's number. An ignored SIGHUP stays ignored."""
    loop = asyncio.get_running_loop()

    def handle_signal(number: int, _frame: object) -> None:
        # SIGALRM ends the process if the shutdown blocks, as on a terminal that takes no output.
        signal.alarm(signal.alarm(0) or _EXIT_TIMEOUT_SECONDS)
        # The loop is closed if the app has already exited.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(lambda: app.exit(return_code=128 + number))
        if is_suspended():
            _terminate_foreground_children()

    # The loop's own signal handlers would not run while an editor blocks it.
    signal.signal(signal.SIGTERM, handle_signal)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handle_signal)


def _terminate_foreground_children() -> None:
    """End the editor or `tmux attach` that has the terminal while the app is suspended."""
    for child in psutil.Process().children(recursive=True):
        with suppress(OSError, psutil.Error):
            if os.getpgid(child.pid) == os.getpgrp():
                child.terminate()
