"""The options that several commands share."""

import sys
from typing import Annotated

import typer
lazy from msgspec.structs import replace

from agent_inbox.errors import UsageError
lazy from agent_inbox.cards.filters import resolve_directories
lazy from agent_inbox.settings import HostSettings, Settings, load_settings

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WorkspacesOption = Annotated[
    list[str] | None,
    typer.Option("--workspace", "-w", metavar="PATH", help="Only this directory and its subdirectories. Repeatable."),
]
CardIdArgument = Annotated[str, typer.Argument(metavar="ID", help="A session's id, or any unique part of it.")]


def get_workspace_directories(context: typer.Context, workspaces: list[str] | None) -> list[str]:
    """Return the directories from every `-w` option, before or after the command."""
    return resolve_directories([*(context.obj or ()), *(workspaces or ())])


def read_text_argument(text: str) -> str:
    """Return `text`, or the content of stdin if it is `-`."""
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if text == "-" else text


def _record_hosts(context: typer.Context, names: list[str] | None) -> None:
    context.meta.setdefault("hosts", []).extend(names or ())


HostsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--host",
        metavar="NAME",
        help="Include this host, over SSH. Repeatable.",
        callback=_record_hosts,
    ),
]


def load_command_settings(context: typer.Context) -> Settings:
    """Load the settings, and add the hosts from every --host option, before or after the command."""
    settings = load_settings()
    try:
        hosts_by_name = {name: HostSettings(name) for name in context.meta.get("hosts", ())}
    except ValueError as error:
        raise UsageError(f"--host: {error}") from error
    return replace(settings, hosts=list((hosts_by_name | {host.name: host for host in settings.hosts}).values()))
