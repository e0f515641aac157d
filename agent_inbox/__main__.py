"""The `agent-inbox` command."""

import gc
import io
import os
import sys
lazy import sqlite3

from agent_inbox.errors import InboxError, describe_error, format_crash_report
lazy from agent_inbox.cli.app import run_cli
lazy from agent_inbox.cli.status import print_formatted_status, print_status
lazy from agent_inbox.installation import pin_installation
lazy from agent_inbox.log import log_exception
lazy from agent_inbox.observe.side_pane import follow_session
lazy from agent_inbox.paths import get_data_directory
lazy from agent_inbox.service import hooks
lazy from agent_inbox.service.recovery import repair_after_error
lazy from agent_inbox.storage import is_corruption_error
lazy from agent_inbox.text import truncate_line

# These are tested with every import deferred. Other libraries may rely on the side effects of an import.
_LAZY_LIBRARIES = {"msgspec", "platformdirs", "psutil", "rich", "textual", "typer"}
_LAZY_IMPORTERS = {"agent_inbox", *_LAZY_LIBRARIES, *sys.stdlib_module_names}
# Any of these arguments marks a long-running command. Boards, `watch` and hooks pin the installation themselves.
_LONG_RUNNING_ARGUMENTS = {"run", "--wait", "wait", "mcp"}
_PIN_TIMEOUT_SECONDS = 2


def main() -> None:
    sys.set_lazy_imports_filter(lambda importer, *_: importer.partition(".")[0] in _LAZY_IMPORTERS)
    sys.set_lazy_imports("all")
    # Imports and the first snapshot allocate many long-lived objects, so frequent garbage collection is wasted.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        exit_code = _run_command(sys.argv[1:])
        sys.stdout.flush()
    except InboxError as error:
        exit_code = _report_error(str(error), error.exit_code)
    except KeyboardInterrupt:
        exit_code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_code = 141
    except Exception as error:
        log_exception("run a command", error)
        exit_code = _handle_unexpected_error(error)
    gc.freeze()
    sys.exit(exit_code)


def _run_command(arguments: list[str]) -> int:
    # Status bars, tmux hooks and agents run these often, and importing typer takes longer than the commands do.
    match arguments:
        case ["status"]:
            print_status([], as_json=False)
        case ["status", "--format", template]:
            print_formatted_status(template, [])
        case ["status", option] if option.startswith("--format="):
            print_formatted_status(option.removeprefix("--format="), [])
        case ["tmux", "follow", session_id] if session_id.startswith("$"):
            follow_session(session_id)
        case ["hook", *hook_arguments]:
            return hooks.run_hook(hook_arguments)
        case _:
            if not _LONG_RUNNING_ARGUMENTS.isdisjoint(arguments):
                # The job of `run` may itself be the upgrade.
                pin_installation(_PIN_TIMEOUT_SECONDS)
            return run_cli(arguments)
    return 0


def _handle_unexpected_error(error: Exception) -> int:
    try:
        if repair_after_error(error):
            return _report_error(
                "a corrupt database was quarantined and its readable rows recovered; run this again", 1
            )
    except (InboxError, OSError, sqlite3.Error) as repair_error:
        log_exception("repair the databases", repair_error)
        if is_corruption_error(error):
            return _report_error(
                f"a database in {get_data_directory()} is corrupt and cannot be repaired: {repair_error}", 1
            )
    if isinstance(error, sqlite3.DatabaseError):
        return _report_error(f"cannot use the databases in {get_data_directory()}: {error}", 1)
    if isinstance(error, OSError):
        return _report_error(describe_error(error), 1)
    print(format_crash_report(error), file=sys.stderr)
    return 1


def _report_error(message: str, exit_code: int) -> int:
    print(f"agent-inbox: {truncate_line(message, 1000)}", file=sys.stderr)
    return exit_code


if __name__ == "__main__":
    main()
