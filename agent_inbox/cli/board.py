"""`agent-inbox` with no command."""

import sys
from typing import Annotated

import typer

from agent_inbox import __version__
from agent_inbox.cli.options import HostsOption, WorkspacesOption, get_workspace_directories, load_command_settings
from agent_inbox.errors import InboxError, UsageError
lazy from agent_inbox.tui.launch import launch_board


def open_board(
    context: typer.Context,
    workspaces: WorkspacesOption = None,
    hosts: HostsOption = None,
    demo: Annotated[bool, typer.Option("--demo", help="Open the board with sample data.")] = False,
    popup: Annotated[bool, typer.Option("--popup", help="Close the board after a jump to an agent's pane.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Disable everything that affects an agent.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --version: print JSON.")] = False,
) -> None:
    """See which coding agent needs you, and what the work costs.

    With no command, open the board.
    """
    context.obj = workspaces
    if version:
        print(f'{{"version": 1, "agent_inbox": "{__version__}"}}' if as_json else f"agent-inbox {__version__}")
        raise typer.Exit
    if as_json:
        raise UsageError("put --json after a command, as in `agent-inbox list --json`")
    if context.invoked_subcommand:
        if demo or popup:
            raise UsageError("--demo and --popup are for the board, and take no command")
        return
    settings = load_command_settings(context)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InboxError("the board needs a terminal; `agent-inbox list` prints the sessions")
    raise typer.Exit(
        launch_board(settings, get_workspace_directories(context, None), demo=demo, popup=popup, read_only=read_only)
    )
