"""Building one up-to-date snapshot for a command."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import typer
from msgspec.structs import replace

from agent_inbox.cards.filters import CardFilter, find_card
from agent_inbox.cards.loader import CardRequest
from agent_inbox.cli.options import get_workspace_directories, load_command_settings
from agent_inbox.cli.output import show_progress, warn_if_incomplete
from agent_inbox.discovery.sessions import build_card_id
from agent_inbox.errors import InboxError
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.model.card import Card
from agent_inbox.model.details import SearchResults
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.service.caller import find_caller_card_id, get_claimed_session_ids, require_observers
from agent_inbox.service.snapshots import SnapshotBuilder
lazy from agent_inbox.remote.client import RoutingHosts


@contextmanager
def open_snapshot(
    context: typer.Context,
    workspaces: list[str] | None,
    request: CardRequest | None = None,
    *,
    allow_host_writes: bool = False,
    include_integrations: bool = False,
) -> Iterator[tuple[SnapshotBuilder, Snapshot]]:
    """Yield a builder and a new snapshot. Without `allow_host_writes`, it makes no remote host send a held answer."""
    settings, directories = load_command_settings(context), get_workspace_directories(context, workspaces)
    with ExitStack() as stack:
        hosts = None
        if settings.hosts:
            hosts = RoutingHosts(settings, directories, lambda: None, read_only=not allow_host_writes)
            stack.callback(hosts.close)
        builder = stack.enter_context(closing(SnapshotBuilder(settings, directories, hosts=hosts)))
        builder.card_request = request or CardRequest()
        builder.includes_integrations = include_integrations
        show_progress(builder.index_transcripts())
        if hosts:
            hosts.wait_for_initial_snapshots()
        snapshot = builder.build_snapshot()
        snapshot = replace(snapshot, incomplete_reason="; ".join(snapshot.all_incomplete_reasons) or None)
        warn_if_incomplete(snapshot.incomplete_reason)
        yield builder, snapshot


def load_matching_cards(builder: SnapshotBuilder, card_filter: CardFilter, results: SearchResults | None) -> list[Card]:
    """Return the cards of a new snapshot, which has every session that `card_filter` may match."""
    builder.card_request = CardRequest(limit=None, card_filter=card_filter, search_results=results)
    return builder.build_snapshot().cards_with_archive


def reject_agent_caller(listeners: ListenerRegistry) -> None:
    if caller_card_id := find_caller_card_id(listeners):
        raise _build_agent_caller_error(caller_card_id)


def _build_agent_caller_error(caller_card_id: str) -> InboxError:
    return InboxError(f"this runs inside the session {caller_card_id}, and only the user may answer agents")


@contextmanager
def open_user_snapshot(
    context: typer.Context,
    workspaces: list[str] | None,
    request: CardRequest | None = None,
    *,
    affects_agent: bool = False,
) -> Iterator[tuple[SnapshotBuilder, Snapshot]]:
    """Like `open_snapshot`, but raise `InboxError` for an agent caller, or for `affects_agent` with --read-only."""
    is_read_only = context.find_root().params["read_only"]
    if affects_agent and is_read_only:
        raise InboxError("--read-only forbids commands that affect an agent")
    with open_snapshot(context, workspaces, request, allow_host_writes=not is_read_only) as (builder, snapshot):
        reject_agent_caller(builder.listeners)
        # A sandbox may hide the ancestor processes.
        claimed_ids = get_claimed_session_ids()
        if builder.monitor:
            require_observers(claimed_ids.keys() & builder.monitor.failures)
        for provider_name, session_id in claimed_ids.items():
            if (card := builder.get_card(build_card_id(provider_name, session_id))) and card.live:
                raise _build_agent_caller_error(card.id)
        yield builder, snapshot


def find_snapshot_card(snapshot: Snapshot, card_id: str, extra_cards: Sequence[Card] = ()) -> Card:
    return find_card([*snapshot.cards_with_archive, *extra_cards], card_id)
