"""`search`, `resume` and `forget`."""

import os
import sys
import time
from typing import Annotated

import typer

from agent_inbox.cli import output
from agent_inbox.cli.options import CardIdArgument, JsonOption, WorkspacesOption, get_workspace_directories
from agent_inbox.errors import InboxError, UsageError
from agent_inbox.text import sanitize_text
lazy from agent_inbox.cards.filters import CardFilter
lazy from agent_inbox.cards.loader import CardRequest
lazy from agent_inbox.cli.context import find_snapshot_card, load_matching_cards, open_snapshot, open_user_snapshot
lazy from agent_inbox.discovery.content.search import find_index_only_cards
lazy from agent_inbox.discovery.content.text_index import TextIndex
lazy from agent_inbox.model.card import is_in_directories
lazy from agent_inbox.paths import get_data_directory
lazy from agent_inbox.service.session_details import require_resume_command
lazy from agent_inbox.views.as_json import serialize_search_result
lazy from agent_inbox.views.listing import render_search_results


def search_sessions(
    context: typer.Context,
    terms: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="Every word must match.")] = None,
    full_text: Annotated[
        bool | None,
        typer.Option(
            "--enable/--disable",
            help="Build the full-text index of prompts and replies, or delete it.",
            show_default=False,
        ),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The maximum number of sessions.")] = 50,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search sessions.

    Matches titles, projects, branches, changed files and tags. After --enable, also matches prompts and replies.
    """
    text, index = " ".join(terms or ()), TextIndex(get_data_directory())
    if full_text is None and not text.strip():
        raise UsageError("TEXT is required without --enable or --disable")
    if full_text is not None:
        index.enable() if full_text else index.disable()
    directories = get_workspace_directories(context, workspaces)
    with open_snapshot(context, workspaces) as (builder, snapshot):
        output.show_progress(builder.update_text_index())
        results = builder.queries.search(text)
        cards = load_matching_cards(builder, CardFilter(text), results) if text.strip() else []
        all_ids = [] if as_json else builder.list_card_ids()
    if not text.strip() and not as_json:
        print("Full-text search is on." if full_text else "Full-text search is off, and its index is deleted.")
        return
    cards += (card for card in results.orphaned_cards if is_in_directories(card, directories))
    matching_cards = sorted(CardFilter(text).apply(cards, results), key=lambda card: -(card.updated_at or 0))
    has_more = results.has_more or len(matching_cards) > limit
    if as_json:
        sessions = [serialize_search_result(card, results) for card in matching_cards[:limit]]
        output.print_json(
            sessions=sessions,
            more=has_more,
            full_text=results.is_full_text_enabled,
            incomplete=snapshot.incomplete_reason,
        )
    else:
        output.print_lines(
            render_search_results(
                matching_cards[:limit],
                {*all_ids, *(card.id for card in cards)},
                results,
                has_more,
                output.get_width(),
                time.time(),
            )
        )


def print_resume_command(
    context: typer.Context, card_id: CardIdArgument, workspaces: WorkspacesOption = None, as_json: JsonOption = False
) -> None:
    """Print the command that resumes a session."""
    with open_snapshot(context, workspaces, CardRequest(id_fragment=card_id)) as (builder, snapshot):
        card = find_snapshot_card(snapshot, card_id)
        command = require_resume_command(builder.queries.get_details(card))
    if card.live or not (card.host or os.path.isdir(card.workspace or ".")):
        warning = f"{card.id} is still running" if card.live else f"directory {card.workspace} does not exist"
        print(sanitize_text(f"agent-inbox: {warning}"), file=sys.stderr)
    if as_json:
        output.print_json(id=card.id, command=command, workspace=card.workspace)
    else:
        print(command)


def forget_session(
    context: typer.Context,
    card_id: CardIdArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    workspaces: WorkspacesOption = None,
) -> None:
    """Erase a session's text and paths.

    This cannot be undone. Its cost stays in the totals, and the agent's own files are not changed.
    """
    with open_user_snapshot(context, workspaces, CardRequest(id_fragment=card_id)) as (builder, snapshot):
        card = find_snapshot_card(snapshot, card_id, find_index_only_cards(card_id, builder.sessions))
        if not yes and sys.stdin.isatty() and not typer.confirm(sanitize_text(f"Forget “{card.title}” permanently?")):
            raise InboxError("nothing was forgotten")
        builder.create_actions().forget_card(card)
    print(sanitize_text(f"Forgot {card.id}"))
