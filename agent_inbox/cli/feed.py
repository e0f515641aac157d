"""`feed`."""

import os
from typing import Annotated
lazy import json

import typer

from agent_inbox.cli.options import WorkspacesOption, get_workspace_directories
from agent_inbox.cli.parsing import CommandGroup, LocalCommand
from agent_inbox.errors import InboxError
from agent_inbox.text import sanitize_text
lazy from agent_inbox.feed.files import create_feed, get_feed_path
lazy from agent_inbox.feed.schema import build_json_schema
lazy from agent_inbox.inbox.feeds import FeedRepository
lazy from agent_inbox.inbox.schema import open_inbox
lazy from agent_inbox.paths import get_data_directory

app = typer.Typer(cls=CommandGroup, help="Show other tools' runs on the board.", rich_markup_mode=None)


def _resolve_workspaces(context: typer.Context, workspaces: list[str] | None) -> list[str]:
    directories = list(dict.fromkeys(map(os.path.realpath, get_workspace_directories(context, workspaces) or ["."])))
    for workspace in directories:
        if not os.path.isdir(workspace):
            raise InboxError(f"{workspace}: no such directory")
    return directories


@app.command("init", cls=LocalCommand)
def init_feed(context: typer.Context, workspaces: WorkspacesOption = None) -> None:
    """Create a feed in this directory.

    Writes .agent-inbox/runs.json, and a schema that editors use for completion.
    """
    for workspace in _resolve_workspaces(context, workspaces):
        status_text = "Created" if create_feed(workspace) else "Updated the schema, and kept"
        print(sanitize_text(f"{status_text} {get_feed_path(workspace)}"))


@app.command("trust", cls=LocalCommand)
def trust_feed(
    context: typer.Context,
    revoke: Annotated[bool, typer.Option("--revoke", help="Stop trusting the feed.")] = False,
    workspaces: WorkspacesOption = None,
) -> None:
    """Show a feed although git tracks it."""
    feeds = FeedRepository(open_inbox(get_data_directory()))
    for workspace in _resolve_workspaces(context, workspaces):
        if revoke:
            feeds.revoke_trust(workspace)
        elif os.path.lexists(get_feed_path(workspace)):
            feeds.trust_workspace(workspace)
        else:
            raise InboxError(f"{get_feed_path(workspace)}: no such file")
        print(sanitize_text(f"{'No longer trusted' if revoke else 'Trusted'}: {get_feed_path(workspace)}"))


@app.command("schema", cls=LocalCommand)
def print_schema() -> None:
    """Print the feed's JSON Schema."""
    print(json.dumps(build_json_schema(), indent=2))
