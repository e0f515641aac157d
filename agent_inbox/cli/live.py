"""`explain`, `jump` and `status`."""

import sys
import time
from typing import Annotated
lazy import shlex
lazy import subprocess

import typer

from agent_inbox.cli import output
from agent_inbox.cli.options import CardIdArgument, JsonOption, WorkspacesOption, get_workspace_directories
from agent_inbox.errors import InboxError, UsageError
from agent_inbox.model.card import Card, Pane
from agent_inbox.text import sanitize_text
lazy from agent_inbox.cards.loader import CardRequest
lazy from agent_inbox.cli import status_format
lazy from agent_inbox.cli.context import find_snapshot_card, open_snapshot
lazy from agent_inbox.cli.status import print_counts, print_formatted_status, print_status
lazy from agent_inbox.observe import navigation
lazy from agent_inbox.remote.ssh import build_remote_command
lazy from agent_inbox.service.live_status import count_cards_by_status, is_fully_observing
lazy from agent_inbox.views import as_json as json_view
lazy from agent_inbox.views.card_details import render_explanation


def explain_state(
    context: typer.Context, card_id: CardIdArgument, workspaces: WorkspacesOption = None, as_json: JsonOption = False
) -> None:
    """Show the evidence for a session's state."""
    with open_snapshot(context, workspaces, CardRequest(id_fragment=card_id)) as (_, snapshot):
        card, now = find_snapshot_card(snapshot, card_id), time.time()
    if as_json:
        output.print_json(**json_view.serialize_explanation(card, now))
    else:
        output.print_lines(render_explanation(card, output.get_width(), now))


def jump_to_session(
    context: typer.Context,
    card_id: CardIdArgument,
    pane: Annotated[
        str | None,
        typer.Option("--pane", metavar="PANE", help="The pane, if several are possible, such as %7 or work:1.0."),
    ] = None,
    workspaces: WorkspacesOption = None,
) -> None:
    """Go to a session's tmux pane."""
    with open_snapshot(context, workspaces, CardRequest(id_fragment=card_id)) as (_, snapshot):
        target = _select_pane(card := find_snapshot_card(snapshot, card_id), pane)
    if card.host:
        print(sanitize_text(build_remote_command(card.host, shlex.join(navigation.build_attach_command(target)))))
    elif navigation.get_current_socket():
        navigation.jump_to_pane(target)
    else:
        command = navigation.build_attach_command(target)
        if not sys.stdin.isatty():
            raise InboxError(f"stdin is not a terminal; run: {shlex.join(command)}")
        raise typer.Exit(subprocess.run(command).returncode)


def _select_pane(card: Card, pane_name: str | None) -> Pane:
    panes = navigation.get_card_panes(card)
    if card.pane and pane_name is None:
        return card.pane
    for pane in panes:
        if pane_name in (pane.id, pane.name):
            return pane
    choices = ", ".join(f"{pane.id} ({pane.name})" for pane in panes)
    reason = f"`{pane_name}` is not a pane of {card.id}" if pane_name else f"the pane of {card.id} is not certain"
    raise InboxError(f"{reason}; choose with --pane from: {choices}")


def show_status(
    context: typer.Context,
    template: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="TEXT",
            help="The line to print. {waiting}, {review}, {working} and {unknown} are counts, {cost} is today's, and"
            " {quota} is the highest used share of a quota. An unknown value is a dash.",
        ),
    ] = None,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print one line for a status bar."""
    if template is not None and as_json:
        raise UsageError("--format and --json cannot be combined")
    directories = get_workspace_directories(context, workspaces)
    if context.meta.get("hosts"):
        _print_multi_host_status(context, workspaces, template, as_json)
    elif template is None:
        print_status(directories, as_json=as_json)
    else:
        print_formatted_status(template, directories)


def _print_multi_host_status(
    context: typer.Context, workspaces: list[str] | None, template: str | None, as_json: bool
) -> None:
    status_format.parse_placeholders(template or "")
    with open_snapshot(context, workspaces) as (builder, snapshot):
        if template is None:
            cards = [card for card in snapshot.cards if card.stale_since is None]
            print_counts(count_cards_by_status(cards), as_json=as_json)
            return
        values = status_format.format_snapshot_values(
            snapshot,
            time.time(),
            is_fully_observed=is_fully_observing(builder.monitor),
            is_filtered=bool(get_workspace_directories(context, workspaces)),
            is_discovering=bool(builder.roots or snapshot.hosts),
        )
    print(template.format_map(values))
