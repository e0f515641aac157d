"""Running a job for `run`, and describing its result as an item."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

lazy import psutil

from agent_inbox.credentials import mask_command, mask_credentials
from agent_inbox.inbox import validation
from agent_inbox.inbox.jobs import register_job
from agent_inbox.integration.job_output.capture import STDERR, STDOUT, OutputCapture
from agent_inbox.model.item import ItemContent, ItemType
from agent_inbox.paths import get_data_directory
from agent_inbox.text import replace_surrogates, sanitize_text, truncate_line

_FORWARDED_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# The terminal sends these to the job itself.
_TERMINAL_SIGNALS = (signal.SIGINT, signal.SIGQUIT)
_OUTPUT_HEADING = "Last lines:"
_MAX_HEADER_BYTES = 512
"""The part of a body that the status and the command line may take if there is also output."""


class JobResult(NamedTuple):
    exit_code: int
    """The exit status as a shell would report it."""
    description: str
    last_lines: Sequence[str] = ()
    """The end of a failed job's output, masked and sanitized."""


def run_job(command: list[str], title: str | None = None) -> JobResult:
    """Run `command`, and show it as a working card with `title` until it exits."""
    workspace = None
    # The working directory may have been deleted.
    with suppress(OSError):
        workspace = os.getcwd()
    command_line = validation.truncate_bytes(replace_surrogates(mask_command(command)))
    with register_job(get_data_directory(), _format_title(command, title), command_line, workspace):
        return _run_process(command)


def _run_process(command: list[str]) -> JobResult:
    processes, pending_signals, received_signals = list[subprocess.Popen[bytes]](), list[int](), set[int]()

    def forward_signals(signal_number: int = 0, _frame: object = None) -> None:
        if signal_number:
            received_signals.add(signal_number)
        if signal_number in _FORWARDED_SIGNALS:
            pending_signals.append(signal_number)
        while processes and pending_signals:
            processes[0].send_signal(pending_signals.pop())

    # While SIGCHLD is ignored, the job's exit status is discarded and reads as 0.
    inherited_handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    capture, started_at = OutputCapture(), time.monotonic()
    handlers: dict[int, Callable[[int, object], None]] = {
        **dict.fromkeys((*_FORWARDED_SIGNALS, *_TERMINAL_SIGNALS), forward_signals),
        signal.SIGCONT: lambda _signal_number, _frame: capture.handle_resume(),
    }
    for signal_number, handler in handlers.items():
        # A signal that is ignored, as under nohup, must stay ignored in the job.
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, handler)
    try:
        # `preexec_fn` also rules out glibc's posix_spawn, which leaves two real-time signals ignored in the child.
        processes.append(
            subprocess.Popen(
                command,
                stdout=capture.redirections.get(STDOUT),
                stderr=capture.redirections.get(STDERR),
                env=_read_initial_environment(),
                close_fds=False,
                preexec_fn=lambda: signal.signal(signal.SIGCHLD, inherited_handler),
            )
        )
    except OSError as error:
        print(sanitize_text(f"agent-inbox: {command[0]}: {error.strerror}"), file=sys.stderr)
        return JobResult(
            127 if isinstance(error, FileNotFoundError) else 126, f"Could not be started: {error.strerror}"
        )
    finally:
        capture.close_redirections()
    forward_signals()  # Forward the signals that arrived while the job was starting.
    return_code = processes[0].wait()
    duration = timedelta(seconds=round(time.monotonic() - started_at))
    capture.flush_relays(lambda: bool(received_signals))
    if not return_code:
        return JobResult(0, f"Exit status 0 after {duration}")
    description = (
        f"Exit status {return_code}"
        if return_code > 0
        else f"Ended by signal {-return_code} ({signal.strsignal(-return_code)})"
    )
    return JobResult(
        return_code if return_code > 0 else 128 - return_code,
        f"{description} after {duration}",
        capture.read_last_lines(validation.MAX_BODY_BYTES - _MAX_HEADER_BYTES - len(f"\n\n{_OUTPUT_HEADING}")),
    )


def _read_initial_environment() -> dict[bytes, bytes]:
    """Return the environment as it was at exec. In `os.environ`, Python has coerced the C locale to UTF-8."""
    if sys.platform != "linux":
        with suppress(psutil.Error, OSError):
            return {os.fsencode(name): os.fsencode(value) for name, value in psutil.Process().environ().items()}
    with suppress(OSError):
        environment: dict[bytes, bytes] = {}
        for entry in Path("/proc/self/environ").read_bytes().split(b"\0"):
            name, separator, value = entry.partition(b"=")
            if name and separator:
                environment.setdefault(name, value)
        return environment
    return dict(os.environb)


def _format_title(command: list[str], title: str | None) -> str:
    return truncate_line(mask_credentials((title or "").strip() or mask_command(command)), validation.MAX_TITLE_LENGTH)


def build_job_item(command: list[str], result: JobResult, title: str | None, link: str | None) -> ItemContent:
    item_type = ItemType.JOB_FAILED if result.exit_code else ItemType.JOB_FINISHED
    output = "\n".join(("", "", _OUTPUT_HEADING, *result.last_lines)) if result.last_lines else ""
    header = validation.truncate_bytes(
        f"{result.description}\n{mask_command(command)}", validation.MAX_BODY_BYTES - len(output.encode())
    )
    return validation.build_update(header + output, _format_title(command, title), link, item_type)
