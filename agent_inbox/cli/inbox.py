"""`inbox` and `away`."""

import time
from enum import StrEnum
from typing import Annotated

import typer

from agent_inbox.cli import output
from agent_inbox.cli.items import TextArgument, distinguish_failures, open_shell_client, wait_and_print_item
from agent_inbox.cli.options import JsonOption, WorkspacesOption, read_text_argument
from agent_inbox.cli.parsing import CommandGroup, LocalCommand, MultiHostCommand
from agent_inbox.errors import UsageError
from agent_inbox.model.item import ItemStatus, ItemType
lazy from agent_inbox.cards.filters import find_item
lazy from agent_inbox.cli.context import open_snapshot, open_user_snapshot
lazy from agent_inbox.views import as_json as json_view
lazy from agent_inbox.views.items import render_away_state, render_item_list

app = typer.Typer(cls=CommandGroup, help="List and manage inbox items.", rich_markup_mode=None)
ItemIdArgument = Annotated[str, typer.Argument(metavar="ID", help="An item's id, or any unique part of it.")]


def _parse_item_types(type_lists: list[str]) -> set[ItemType]:
    """Return the types in `type_lists`, each of which is one comma-separated value of --type."""
    item_types = set()
    for name in (name.strip() for type_list in type_lists for name in type_list.split(",")):
        try:
            item_types.add(ItemType(name.lower().replace("-", "_")))
        except ValueError:
            cause = f"unknown type `{name}`" if name else "a type is empty"
            raise UsageError(f"--type: {cause}; use {', '.join(ItemType)}") from None
    return item_types


def _complete_item_types(incomplete: str) -> list[str]:
    previous_names, comma, _ = incomplete.rpartition(",")
    return [f"{previous_names}{comma}{item_type}" for item_type in ItemType]


@app.command("list", cls=MultiHostCommand)
def list_items(
    context: typer.Context,
    unread: Annotated[bool, typer.Option("--unread", help="Only unread items.")] = False,
    type_lists: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="TYPE,...",
            help=f"Only these types, separated by commas: {', '.join(ItemType)}. Repeatable.",
            autocompletion=_complete_item_types,
        ),
    ] = None,
    status: Annotated[
        ItemStatus | None,
        typer.Option("--status", case_sensitive=False, metavar="STATUS", help="Only items with this status."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--source",
            metavar="SOURCE",
            help="Only items from this source: session, feed, mcp, extension, shell, away, or an agent's name.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The maximum number of items.")] = 50,
    offset: Annotated[int, typer.Option("--offset", min=0, metavar="N", help="Skip this many items.")] = 0,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """List items, newest first.

    An agent sees only its own items, and a count of the others.
    """
    item_types = _parse_item_types(type_lists or [])
    with open_shell_client("list_inbox") as client:
        caller_card_id, other_item_count = (
            (client.caller.card_id, client.count_other_open_items()) if client.is_agent else (None, None)
        )
    with open_snapshot(context, workspaces) as (_, snapshot):
        matching = [
            (card, item)
            for card in snapshot.cards_with_archive
            for item in card.inbox_items
            if caller_card_id in (None, card.id) and item.unread >= unread and status in (None, item.status)
            if not item_types or item.content.type in item_types
            if source is None or source.casefold() in (item.source, card.provider.casefold())
        ]
    matching.sort(key=lambda pair: (-pair[1].updated_at, pair[1].id))
    page, next_offset = matching[offset : offset + limit], offset + limit if matching[offset + limit :] else None
    if as_json:
        items = [json_view.serialize_item(item, card) for card, item in page]
        output.print_json(
            items=items,
            next_offset=next_offset,
            open_items_of_others=other_item_count,
            incomplete=snapshot.incomplete_reason,
        )
    else:
        output.print_lines(render_item_list(page, next_offset, other_item_count, output.get_width(), time.time()))


@app.command("read", cls=MultiHostCommand)
def mark_item_read(context: typer.Context, item_id: ItemIdArgument) -> None:
    """Mark an item as read."""
    with open_user_snapshot(context, None) as (builder, snapshot):
        card, item = find_item(snapshot.cards_with_archive, item_id)
        builder.create_actions().mark_item_read(card, item)
    print(f"Marked {item.id} as read")


@app.command("dismiss", cls=MultiHostCommand)
def dismiss_item(context: typer.Context, item_id: ItemIdArgument) -> None:
    """Close an item without answering it."""
    with open_user_snapshot(context, None) as (builder, snapshot):
        card, item = find_item(snapshot.cards_with_archive, item_id)
        builder.create_actions().dismiss_item(card, item)
    print(f"Dismissed {item.id}")


@app.command("withdraw", cls=LocalCommand)
def withdraw_item(item_id: ItemIdArgument) -> None:
    """Withdraw an item that you posted."""
    with open_shell_client("withdraw_item") as client:
        print(f"Withdrew {client.withdraw_item(item_id).id}")


@app.command("wait", cls=LocalCommand)
def wait_for_answer(item_id: ItemIdArgument, as_json: JsonOption = False) -> None:
    """Wait for the answer to your item.

    Exits 0 if it is answered or approved, 1 if not, and 3 on an error.
    """
    with distinguish_failures(), open_shell_client("list_inbox") as client:
        item = wait_and_print_item(client, client.find_caller_item(item_id), as_json)
    raise typer.Exit(not item.is_granted)


@app.command("status", cls=LocalCommand)
def set_status(text: TextArgument) -> None:
    """Set the status line on your card.

    It announces finished work that the user can try, not routine progress. An empty TEXT clears it.
    """
    with open_shell_client("set_status") as client:
        client.set_status(read_text_argument(text))


class AwaySwitch(StrEnum):
    ON = "on"
    OFF = "off"


def switch_away_mode(
    context: typer.Context,
    switch: Annotated[
        AwaySwitch | None,
        typer.Argument(case_sensitive=False, metavar="MODE", help="Without it, print the current mode."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn away mode on or off.

    Connected agents are told that you are away, so they post questions to the inbox and keep working.
    """
    with (
        open_user_snapshot(context, None, affects_agent=True) if switch else open_snapshot(context, None) as (
            builder,
            _,
        )
    ):
        if switch:
            builder.create_actions().set_away(switch is AwaySwitch.ON)
        if switch and builder.hosts:
            for host_name, error in builder.hosts.propagate_away_mode(switch is AwaySwitch.ON).items():
                output.warn_if_incomplete(f"{host_name} was not notified: {error}")
        state = builder.build_snapshot().away
    if as_json:
        output.print_json(**json_view.serialize_away_state(state))
    else:
        output.print_lines(render_away_state(state, output.get_width(), time.time()))
