"""Merging the snapshots of several hosts. A session present on two hosts becomes one card and is counted once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from agent_inbox.cards.bands import group_by_band
from agent_inbox.model.answer import Receipt
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import AwayStatus, Diagnostic, HostStatus, Snapshot
from agent_inbox.model.states import Band
from agent_inbox.model.usage import DailySpend, SessionSpend, Usage
from agent_inbox.observe.observer import PROCESS_ID_PREFIX
from agent_inbox.providers import find_provider
from agent_inbox.remote.merge_reports import add_host_breakdowns


class HostSnapshot(NamedTuple):
    """One host's cards, and the other fields of its snapshot in `metadata`. `status` is None for the local host."""

    status: HostStatus | None
    cards: Sequence[Card]
    metadata: Snapshot

    @property
    def name(self) -> str | None:
        return self.status.name if self.status else None


def qualify_card_id(host: str, card_id: str) -> str:
    return f"{unqualify_card_id(card_id, host)}@{host}"


def unqualify_card_id(card_id: str, host: str) -> str:
    """Return `card_id` without its `@host` suffix, which is the card's id on `host`."""
    return card_id.removesuffix(f"@{host}")


def find_duplicate_sessions(host_snapshots: Sequence[HostSnapshot]) -> dict[str | None, frozenset[str]]:
    """Return, by host name, the ids of the sessions to exclude because another host has at least as much usage."""
    candidates_by_card: dict[str, list[tuple[bool, int, int, str | None]]] = defaultdict(list)
    for index, host_snapshot in enumerate(host_snapshots):
        is_stale = bool(host_snapshot.status and host_snapshot.status.error)
        for card in (card for card in host_snapshot.cards if card.usage):
            candidates_by_card[card.id].append((is_stale, -(card.usage or Usage()).tokens, index, host_snapshot.name))
    duplicates_by_host: dict[str | None, set[str]] = defaultdict(set)
    for card_id, candidates in candidates_by_card.items():
        for *_, host_name in sorted(candidates, key=lambda candidate: candidate[:3])[1:]:
            duplicates_by_host[host_name].add(card_id)
    return {host_snapshot.name: frozenset(duplicates_by_host[host_snapshot.name]) for host_snapshot in host_snapshots}


def merge_snapshots(
    host_snapshots: Sequence[HostSnapshot],
    receipts: Mapping[str, tuple[Receipt, ...]],
    drafts: Mapping[str, str],
    now: float,
) -> Snapshot:
    """Merge `host_snapshots`, of which the first is local. `receipts` and `drafts` are local rows for remote cards."""
    local_snapshot, cards = host_snapshots[0].metadata, dict[str, Card]()
    for host_snapshot in host_snapshots:
        for card in host_snapshot.cards:
            card = _apply_local_state(card, host_snapshot.status, receipts, drafts) if host_snapshot.status else card
            existing_card = cards.get(card.id)
            if existing_card and not _is_same_card(card, existing_card):
                card = replace(card, id=qualify_card_id(card.host or "", card.id))
            elif existing_card and _get_card_priority(existing_card) >= _get_card_priority(card):
                continue
            cards[card.id] = card
    remote_snapshots = [
        (host_snapshot.status.name, host_snapshot.metadata)
        for host_snapshot in host_snapshots[1:]
        if host_snapshot.status
    ]
    uncovered_cards = [
        (replace(card, host=host_name), reason)
        for host_name, metadata in remote_snapshots
        if metadata.away
        for card, reason in metadata.away.uncovered
    ]
    return replace(
        local_snapshot,
        bands=group_by_band(card for card in cards.values() if not card.archived),
        archived=group_by_band(card for card in cards.values() if card.archived)[Band.RECENT],
        today=_merge_daily_spend(host_snapshots, now),
        quotas=(
            *local_snapshot.quotas,
            *(
                replace(quota, root=f"{host_name}:{quota.root}")
                for host_name, metadata in remote_snapshots
                for quota in metadata.quotas
            ),
        ),
        diagnostics=(
            *local_snapshot.diagnostics,
            *(
                Diagnostic(f"{host_name}:{diagnostic.path}", diagnostic.message, diagnostic.is_harmless)
                for host_name, metadata in remote_snapshots
                for diagnostic in metadata.diagnostics
            ),
        ),
        away=local_snapshot.away
        and AwayStatus(local_snapshot.away.started_at, (*local_snapshot.away.uncovered, *uncovered_cards)),
        hosts=tuple(
            _add_incomplete_reason(host_snapshot.status, host_snapshot.metadata)
            for host_snapshot in host_snapshots
            if host_snapshot.status
        ),
    )


def _add_incomplete_reason(status: HostStatus, metadata: Snapshot) -> HostStatus:
    return replace(
        status, incomplete_reason=metadata.incomplete_reason or ("it is still indexing" if metadata.indexing else None)
    )


def _apply_local_state(
    card: Card, status: HostStatus, receipts: Mapping[str, tuple[Receipt, ...]], drafts: Mapping[str, str]
) -> Card:
    qualified_id = qualify_card_id(status.name, card.id)
    if status.error:
        card = replace(
            card,
            stale_since=status.last_message_at,
            transport_name=None,
            no_transport_reason=f"{status.name} cannot be reached, so this takes no answer.",
        )
    if qualified_id in drafts:
        card = replace(card, draft=drafts[qualified_id])
    if local_receipts := receipts.get(qualified_id):
        # A negative id marks a receipt that is stored locally.
        card = replace(
            card, receipts=(*card.receipts, *(replace(receipt, id=-receipt.id) for receipt in local_receipts))
        )
        card = (
            replace(card, band=Band.NEEDS_YOU, archived=False)
            if any(receipt.needs_user for receipt in local_receipts)
            else card
        )
    return card


def _is_same_card(card: Card, other: Card) -> bool:
    """Return True if two cards with equal ids are the same card.

    Session ids are globally unique. Process, script and run ids are unique only within a host.
    """
    if find_provider(card.id.partition(":")[0]) and f":{PROCESS_ID_PREFIX}" not in card.id:
        return True
    return bool(card.run or card.items) and (card.run, card.items) == (other.run, other.items)


def _get_card_priority(card: Card) -> tuple[bool, bool, float]:
    return card.live, card.stale_since is None, card.updated_at or 0


def _merge_daily_spend(host_snapshots: Sequence[HostSnapshot], now: float) -> DailySpend:
    day = date.fromtimestamp(now)
    host_snapshots = [
        host_snapshot
        for host_snapshot in host_snapshots
        if not (host_snapshot.status and host_snapshot.status.error)
        or date.fromtimestamp(host_snapshot.status.last_message_at or 0) == day
    ]
    duplicates_by_host, by_provider = find_duplicate_sessions(host_snapshots), defaultdict[str, Usage](Usage)
    earlier_in_month, session_spends = Usage(), list[SessionSpend]()
    for host_snapshot in host_snapshots:
        daily_spend = host_snapshot.metadata.today
        for provider, usage in daily_spend.by_provider.items():
            by_provider[provider] += usage
        earlier_in_month += daily_spend.earlier_in_month
        for card_id, session_spend in daily_spend.by_session.items():
            if card_id in duplicates_by_host[host_snapshot.name]:
                by_provider[card_id.partition(":")[0]] -= session_spend.today
                earlier_in_month -= session_spend.earlier_in_month
            elif not (host_snapshot.status and host_snapshot.status.error):
                session_spends.append(session_spend)
    top_session = max(session_spends, key=lambda spend: spend.last_hour_cost, default=SessionSpend())
    merged = replace(
        host_snapshots[0].metadata.today,
        by_provider={
            provider: usage for provider, usage in by_provider.items() if usage.tokens or abs(usage.cost) > 1e-9
        },
        last_hour_cost=sum(spend.last_hour_cost for spend in session_spends),
        has_unpriced_last_hour=any(spend.has_unpriced_last_hour for spend in session_spends),
        top_session_title=top_session.title if top_session.last_hour_cost else None,
        earlier_in_month=earlier_in_month,
    )
    return add_host_breakdowns(
        merged, [(host.metadata.today, duplicates_by_host[host.name]) for host in host_snapshots]
    )
