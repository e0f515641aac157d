"""The errors that are shown to the user."""

lazy import sqlite3
lazy import traceback


class InboxError(Exception):
    """An error that the user can act on. Its message is one line that names the cause."""

    exit_code = 1


class UsageError(InboxError):
    exit_code = 2


def describe_error(error: BaseException) -> str:
    """Return the message of an `InboxError`, `OSError` or `sqlite3.Error`, and only the type of any other error.

    Other messages could contain transcript text.
    """
    is_safe_to_quote = isinstance(error, InboxError | OSError | sqlite3.Error)
    return str(error) if is_safe_to_quote else f"it failed with {type(error).__name__}"


def format_crash_report(error: BaseException) -> str:
    """Return the traceback and type of `error`, without its message or any variable's value."""
    return f"{''.join(traceback.format_tb(error.__traceback__))}agent-inbox: crashed with {type(error).__name__}"
