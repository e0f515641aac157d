"""The diagnostic log, `agent-inbox.log` in the data directory.

An entry has an event name, exception types, error codes and stack frames. It never has an exception's message or a
variable's value, which could quote a transcript. Hooks import this module, so it loads little until something fails.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import LiteralString
lazy import traceback

lazy from agent_inbox.paths import get_data_directory

MAX_LOG_BYTES = 256 << 10
"""At this size the log replaces `agent-inbox.log.1`, and a new one starts."""
_REPEAT_INTERVAL_SECONDS = 600
_MAX_FRAMES = 30
_MAX_CAUSES = 5

_last_logged_at: dict[str, float] = {}


def get_log_path() -> Path:
    return get_data_directory() / "agent-inbox.log"


def log_exception(event: LiteralString, error: BaseException) -> None:
    """Append an entry for `error`, unless this process has just logged the same one. Never raise or print."""
    # The failure that is logged may also break logging and its lazy imports: a full disk, no free file descriptor,
    # a missing home directory or a deleted installation.
    with suppress(OSError, RuntimeError, ImportError):
        entry, now = f"{event}: {_format_exception(error)}", time.monotonic()
        if entry in _last_logged_at and now - _last_logged_at[entry] < _REPEAT_INTERVAL_SECONDS:
            return
        _last_logged_at[entry] = now
        _append(f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} pid {os.getpid()} {entry}")


@contextmanager
def suppress_and_log(event: LiteralString, *exception_types: type[BaseException]) -> Iterator[None]:
    """As `contextlib.suppress`, with a log entry for the suppressed exception."""
    try:
        yield
    except exception_types as error:
        log_exception(event, error)


def _format_exception(error: BaseException, depth: int = 0) -> str:
    code = (
        errno.errorcode.get(error.errno or 0)
        if isinstance(error, OSError)
        else getattr(error, "sqlite_errorname", None)
    )
    lines = [f"{type(error).__qualname__} {code}" if code else type(error).__qualname__]
    for frame, line_number in list(traceback.walk_tb(error.__traceback__))[-_MAX_FRAMES:]:
        lines.append(f"  {frame.f_globals.get('__name__')}:{line_number} {frame.f_code.co_qualname}")
    text = "\n".join(lines) + "\n"
    cause = error.__cause__ or error.__context__
    return f"{text}  caused by {_format_exception(cause, depth + 1)}" if cause and depth < _MAX_CAUSES else text


def _append(entry: str) -> None:
    """Open the file for each entry: `RotatingFileHandler` does not support several writing processes."""
    path = get_log_path()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(path, flags, 0o600), "ab", buffering=0) as file:
        file.write(entry.encode(errors="replace"))
        if file.tell() >= MAX_LOG_BYTES:
            path.replace(f"{path}.1")
