"""The protocol between `agent-inbox stream` and its client: one JSON object per line."""

import json
import math
from collections.abc import Callable

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agent_inbox.model.card import MAX_TIMESTAMP, Card
from agent_inbox.model.item import DEFAULT_APPROVAL_CHOICES, Item, ItemType
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import SessionSpend
from agent_inbox.text import is_https_url

VERSION = 1
"""Increment for any change that the peer cannot ignore."""
GREETING = b"agent-inbox stream "
"""The first line is this prefix followed by `VERSION`. Login output before it is skipped."""
MAX_LINE_BYTES = 32 << 20
MAX_CARDS = 200_000
PING_INTERVAL_SECONDS = 4


class OpenRequest(Struct, tag="Open"):
    time_zone: str = field(name="zone")
    """A value for the TZ variable, so that both peers use the same day boundaries."""
    directories: list[str] = field(name="folders")
    read_only: bool
    include_month: bool = field(name="with_month")


class CallRequest(Struct, tag="Call"):
    id: int
    method: str
    arguments: dict[str, msgspec.Raw]


class Ping(Struct, tag="Ping"):
    pass


class SnapshotUpdate(Struct, tag="Update", omit_defaults=True):
    cards: list[Card] = []
    removed_ids: list[str] = field(name="gone", default=[])
    spend_changes: dict[str, SessionSpend | None] = field(name="spending", default={})
    metadata: Snapshot | None = field(name="rest", default=None)
    """The snapshot's other fields, or None if they are unchanged."""
    is_last: bool = True
    """A large update is split into several messages, and is published only after the last one."""


class CallResponse(Struct, tag="Result"):
    id: int
    value: msgspec.Raw
    error: str | None = None


Request = OpenRequest | CallRequest | Ping
Response = SnapshotUpdate | CallResponse | Ping
decode_request: Callable[[bytes], Request] = msgspec.json.Decoder(Request).decode
decode_response: Callable[[bytes], Response] = msgspec.json.Decoder(Response).decode


def encode_message(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # A path that is not valid Unicode.
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def prepare_outgoing_card(card: Card) -> Card:
    """Return `card` with an infinite `snoozed_until` replaced by `MAX_TIMESTAMP`, because JSON has no infinity."""
    return replace(card, snoozed_until=MAX_TIMESTAMP) if card.snoozed_until == math.inf else card


def validate_incoming_card(card: Card, host: str) -> Card:
    """Return `card`, received from `host`, in local form. Raise `ValueError` if it is well typed but invalid."""
    run = card.run
    if run and not (
        (run.url is None or is_https_url(run.url))
        and 0 <= (run.progress or 0) <= 100
        and min(run.history, default=0) >= 0
    ):
        raise ValueError("a run has an invalid url, progress or history")
    for item in (*card.inbox_items, *filter(None, [card.primary_item])):
        _validate_item(item)
    selected_item = card.primary_item and _upgrade_approval(card.primary_item)
    return replace(
        card,
        host=host,
        items=tuple(map(_upgrade_approval, card.items)),
        primary_item=selected_item,
        ask=selected_item.ask if selected_item and card.ask and card.ask.item_id == selected_item.id else card.ask,
        stale_since=None,
        snoozed_until=math.inf if card.snoozed_until == MAX_TIMESTAMP else card.snoozed_until,
    )


def _upgrade_approval(item: Item) -> Item:
    """Convert an approval from an older host, where the first choice approves. That is safe only for default labels."""
    content = item.content
    if not content.is_unstated_approval:
        return item
    if content.choices != DEFAULT_APPROVAL_CHOICES:
        # The first label may be a refusal, so it is not offered.
        return replace(item, content=replace(content, choices=content.choices[1:])) if item.is_open else item
    content = replace(content, approving_choices=content.choices[:1])
    replies = tuple(
        replace(reply, answer=replace(reply.answer, approves=content.is_approved_by(reply.answer)))
        for reply in item.replies
    )
    return replace(item, content=content, replies=replies)


def _validate_item(item: Item) -> None:
    content = item.content
    if (content.link and not is_https_url(content.link)) or (content.type is ItemType.APPROVAL and not content.choices):
        raise ValueError("an item has an invalid link, or is an approval without choices")


def validate_metadata(metadata: Snapshot) -> None:
    daily_spend = metadata.today
    values = (
        *daily_spend.by_hour,
        daily_spend.last_hour_cost,
        *(usage.cost for usage in daily_spend.by_provider.values()),
        *(quota.used_percent for quota in metadata.quotas),
    )
    if not all(-1e-6 <= value < MAX_TIMESTAMP for value in values) or len(daily_spend.by_hour) > 26:
        raise ValueError("a cost, a quota percentage or the number of hours is out of range")
