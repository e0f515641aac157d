"""Extracting the events that may alert from a snapshot."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.cards.pauses import CONTINUE_TIMEOUT_SECONDS, find_scheduled_continue
from agent_inbox.credentials import mask_credentials
from agent_inbox.inbox.marks import get_item_key, get_notice_key
from agent_inbox.model.answer import Receipt
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.item import ItemType
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band
from agent_inbox.text import truncate_line
from agent_inbox.views.cards import format_ask_summary
from agent_inbox.views.economy import format_budget, format_window_name
from agent_inbox.views.items import ITEM_TYPE_NAMES, format_item_summary

QUOTA_ALERT_PERCENT = 90
_EVENT_TYPES_BY_ITEM_TYPE = {
    ItemType.UPDATE: "update",
    ItemType.JOB_FINISHED: "update",
    ItemType.JOB_FAILED: "job_failed",
}
_ASK_SUMMARIES = {
    AskKind.PERMISSION: "Permission request",
    AskKind.QUESTION: "Question",
    AskKind.PLAN: "Plan to approve",
    AskKind.FAILURE: "Turn failed",
    AskKind.DIALOG: "Dialog open",
}
_PRINTABLE_ASCII = "".join(map(chr, range(0x21, 0x7F)))


class AlertEvent(Struct, frozen=True):
    key: str
    """It is the same in every process, and after a restart."""
    type: str
    """The name of the field of `AlertEventSettings` that controls it."""
    subject: str
    """This and `summary` hold no command line, diff or message text, so they may leave the machine."""
    summary: str
    timestamp: float | None = None
    card: Card | None = None
    format_content: Callable[[], str] | None = None
    """Returns the command line or message. Few events alert, so it is formatted and masked on demand."""
    shows_content: bool = True
    """If False, `title` and `text` are `subject` and `summary`. A card's title is often its first prompt."""
    category: str | None = None
    """What a batch's title counts it as, if not as its `type`."""

    @property
    def title(self) -> str:
        return _mask_line(self.card.title, 80) if self.card and self.shows_content else self.subject

    @property
    def text(self) -> str:
        return _mask_line(self.format_content(), 200) if self.format_content and self.shows_content else self.summary


def _mask_line(text: str, max_length: int) -> str:
    text = mask_credentials(text)
    if text.endswith("…"):
        # It was already truncated, so its last word may be a credential that is no longer recognisable.
        text = text[:-1].rstrip(_PRINTABLE_ASCII) + "…"
    return truncate_line(text, max_length)


def iter_events(snapshot: Snapshot, now: float) -> Iterator[AlertEvent]:
    for band, cards in snapshot.bands.items():
        for card in cards if band is not Band.RECENT else (card for card in cards if card.snoozed_until):
            yield from _iter_card_events(card, now)
    # These never alert, but their keys must be tracked, or restoring a card would alert.
    for card in snapshot.archived:
        yield from _iter_card_events(card, now) if card.notice or card.items else ()
    today = snapshot.today
    if today.is_over_budget:
        period = date.fromtimestamp(now).isoformat()[: 7 if today.is_monthly else 10]
        yield AlertEvent(f"budget:{period}", "budget", "Budget exceeded", format_budget(today)[0])
    for window in snapshot.quotas:
        if window.is_current(now) and window.used_percent >= QUOTA_ALERT_PERCENT:
            # The reset time of one window can differ by seconds between samples.
            key = f"quota:{window.root}:{window.minutes}:{(window.resets_at or 0) // 3600}"
            yield AlertEvent(
                f"{key}:{window.limit_name}" if window.limit_name else key,
                "quota",
                f"{window.limit_name or window.provider} quota",
                f"{window.used_percent:.0f}% of the {format_window_name(window)} window",
            )


def _iter_card_events(card: Card, now: float) -> Iterator[AlertEvent]:
    subject = truncate_line(f"{card.provider} in {card.project}" if card.project else card.provider, 80)

    def create_event(
        key: str,
        event_type: str,
        summary: str,
        timestamp: float,
        format_content: Callable[[], str],
        category: str | None = None,
    ) -> AlertEvent:
        return AlertEvent(key, event_type, subject, summary, timestamp, card, format_content, category=category)

    notice, receipt, ask = card.notice, card.primary_receipt, card.session_ask
    if notice and ask:
        if notice.is_open:
            summary = "Usage limit" if ask.usage_limit else _ASK_SUMMARIES[ask.kind]
            format_ask = partial(_format_ask, ask, card.workspace, now)
            yield create_event(notice.id, "needs_you", summary, notice.updated_at, format_ask)
        elif not (card.resumes_at or card.dismissed) and (scheduled := find_scheduled_continue(card)):
            overdue_at = (scheduled.answer.not_before or 0) + CONTINUE_TIMEOUT_SECONDS
            # A continue that is requested after the reset is sent at once, so it is not late.
            if overdue_at > scheduled.created_at:
                key, overdue_text = f"{card.id}:{scheduled.id}:overdue", f"Continue is overdue: {scheduled.detail}"
                yield create_event(key, "needs_you", "Continue is overdue", overdue_at, lambda: overdue_text)
    elif notice and notice.unread:
        summary = "Stopped unexpectedly" if card.stopped_unexpectedly else "Finished"
        text = notice.content.body or f"Finished: {card.activity or ''}"
        category = "stopped" if card.stopped_unexpectedly else None
        yield create_event(get_notice_key(notice), "finished", summary, notice.updated_at, lambda: text, category)
    if receipt and receipt.needs_user:
        summary = f"Reply {receipt.status.label.lower()}"
        format_receipt = partial(_format_receipt, receipt, summary)
        yield create_event(f"{card.id}:{receipt.id}", "needs_you", summary, receipt.created_at, format_receipt)
    for item in card.items:
        if item.needs_answer:
            key, event_type = item.ask.id, "needs_you"
        elif item.unread and item.content.type in _EVENT_TYPES_BY_ITEM_TYPE:
            key, event_type = get_item_key(item), _EVENT_TYPES_BY_ITEM_TYPE[item.content.type]
        else:
            continue
        summary = ITEM_TYPE_NAMES[item.content.type]
        category = "finished" if item.content.type is ItemType.JOB_FINISHED else None
        yield create_event(key, event_type, summary, item.updated_at, partial(format_item_summary, item), category)


def _format_ask(ask: Ask, workspace: str | None, now: float) -> str:
    # Mask first, because the formatter truncates.
    return format_ask_summary(replace(ask, text=mask_credentials(ask.text)), workspace, now)


def _format_receipt(receipt: Receipt, summary: str) -> str:
    return summary if receipt.answer.secret_indexes else f"{summary}: {receipt.answer.display_text}"
