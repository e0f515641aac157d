"""The table of commands. Only the one that runs is imported and built."""

import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import typer

from agent_inbox.cli.board import open_board
from agent_inbox.cli.parsing import CommandGroup, LocalCommand, MultiHostCommand
from agent_inbox.errors import UsageError, format_crash_report
from agent_inbox.log import log_exception
lazy from agent_inbox.cli import (
    answers,
    config,
    connect,
    feed,
    history,
    inbox,
    items,
    live,
    prices,
    sessions,
    tmux,
    usage,
    watch,
)


class _CommandEntry(NamedTuple):
    load: Callable[[], Callable[..., object]]
    """Import and return the command's function, or its group of subcommands."""
    command_class: type[LocalCommand] = MultiHostCommand
    context_settings: dict[str, bool] | None = None
    hidden: bool = False


_COMMANDS_BY_SECTION = {
    "Sessions": {
        "list": _CommandEntry(lambda: sessions.list_sessions),
        "show": _CommandEntry(lambda: sessions.show_session),
        "search": _CommandEntry(lambda: history.search_sessions, context_settings={"ignore_unknown_options": True}),
        "explain": _CommandEntry(lambda: live.explain_state),
        "jump": _CommandEntry(lambda: live.jump_to_session),
        "resume": _CommandEntry(lambda: history.print_resume_command),
        "forget": _CommandEntry(lambda: history.forget_session),
    },
    "Replies": {
        "answer": _CommandEntry(lambda: answers.answer_ask),
        "send": _CommandEntry(lambda: answers.send_follow_up),
        "stop": _CommandEntry(lambda: answers.stop_turn),
        "cancel": _CommandEntry(lambda: answers.cancel_replies),
        "away": _CommandEntry(lambda: inbox.switch_away_mode),
        "send-held": _CommandEntry(lambda: answers.send_held_replies, LocalCommand, hidden=True),
    },
    "Inbox and scripts": {
        "inbox": _CommandEntry(lambda: inbox.app),
        "notify": _CommandEntry(lambda: items.post_update, LocalCommand),
        "ask": _CommandEntry(lambda: items.post_ask, LocalCommand),
        "run": _CommandEntry(lambda: items.run_and_notify, LocalCommand, {"allow_interspersed_args": False}),
        "feed": _CommandEntry(lambda: feed.app),
    },
    "Monitoring": {
        "status": _CommandEntry(lambda: live.show_status),
        "usage": _CommandEntry(lambda: usage.show_usage),
        "watch": _CommandEntry(lambda: watch.watch_sessions),
        "prices": _CommandEntry(lambda: prices.app),
    },
    "Setup": {
        "connect": _CommandEntry(lambda: connect.connect_agents, LocalCommand),
        "disconnect": _CommandEntry(lambda: connect.disconnect_agents, LocalCommand),
        "tmux": _CommandEntry(lambda: tmux.app),
        "sources": _CommandEntry(lambda: sessions.show_sources),
        "config": _CommandEntry(lambda: config.show_config, LocalCommand),
    },
    "Called by other programs": {
        "mcp": _CommandEntry(lambda: items.serve_mcp, LocalCommand),
        "stream": _CommandEntry(lambda: watch.stream_snapshots, LocalCommand),
    },
}
COMMANDS = {name: entry for entries in _COMMANDS_BY_SECTION.values() for name, entry in entries.items()}


class _LazyCommandGroup(CommandGroup):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Listing the commands and suggesting one for a typo need only the names.
        self.commands = dict.fromkeys(COMMANDS, self)

    def list_sections(self, ctx: Any) -> dict[str, dict[str, Any]]:
        return {
            heading: {name: self.get_command(ctx, name) for name, entry in entries.items() if not entry.hidden}
            for heading, entries in _COMMANDS_BY_SECTION.items()
        }

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        entry = COMMANDS.get(cmd_name)
        if entry is None:
            return None
        target, wrapper_app = entry.load(), typer.Typer(rich_markup_mode=None)
        if isinstance(target, typer.Typer):
            wrapper_app.add_typer(target, name=cmd_name)
        else:
            wrapper_app.command(
                cmd_name, cls=entry.command_class, context_settings=entry.context_settings, hidden=entry.hidden
            )(target)
        return typer.main.get_group(wrapper_app).commands[cmd_name]


app = typer.Typer(
    cls=_LazyCommandGroup,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True)(open_board)


def _report_thread_failure(failure: threading.ExceptHookArgs) -> None:
    error = failure.exc_value or Exception()
    log_exception("run a thread", error)
    print(format_crash_report(error), file=sys.stderr)


def run_cli(arguments: list[str]) -> int:
    threading.excepthook = _report_thread_failure
    try:
        exit_code = app(arguments, prog_name="agent-inbox", standalone_mode=False)
    except typer.TyperException as error:
        command_path = context.command_path if (context := getattr(error, "ctx", None)) else "agent-inbox"
        message = error.format_message().replace(": Value error, ", ": ")
        ending = "" if message.endswith((".", "?")) else "."
        raise UsageError(f"{message}{ending} See `{command_path} --help`.") from error
    except typer.Abort:
        return 130
    return exit_code if isinstance(exit_code, int) else 0
