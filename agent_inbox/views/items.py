"""Rendering items, status lines and away mode."""

from collections.abc import Iterator, Sequence

from agent_inbox.model.answer import Receipt, ReceiptStatus
from agent_inbox.model.ask import Choice
from agent_inbox.model.card import Card
from agent_inbox.model.item import Item, ItemStatus, ItemType
from agent_inbox.model.snapshot import AwayStatus
from agent_inbox.text import format_count
from agent_inbox.views import formatting
from agent_inbox.views.lines import (
    BLANK,
    Line,
    justify_line,
    render_field,
    render_heading,
    render_numbered_options,
    render_verbatim,
    truncate_spans,
    wrap_text,
)

ITEM_TYPE_NAMES = {
    ItemType.ACTION_NEEDED: "Action needed",
    ItemType.QUESTION: "Question",
    ItemType.APPROVAL: "Approval",
    ItemType.UPDATE: "Update",
    ItemType.FINISHED: "Agent finished",
    ItemType.JOB_FINISHED: "Job finished",
    ItemType.JOB_FAILED: "Job failed",
}
_CHOICE_NAMES = {
    Choice.ALLOW: ("Allow", "Allowed"),
    Choice.ALLOW_ALWAYS: ("Always allow", "Always allowed"),
    Choice.DENY: ("Deny", "Denied"),
    Choice.APPROVE: ("Approve", "Approved"),
    Choice.APPROVE_EDITS: ("Approve", "Approved"),
    Choice.CONTINUE: ("Continue", "Continue"),
}
_MAX_EXPANDED_ITEMS = 12
_UNSTATED_APPROVAL_NOTE = (
    "No choice approves: an older release posted this without stating which does. Upgrade it, and ask again."
)


def get_item_style(item: Item) -> str:
    if not item.is_open:
        return "muted"
    if item.content.type is ItemType.JOB_FAILED:
        return "failure"
    return "attention" if item.needs_answer or item.content.type is ItemType.ACTION_NEEDED else "review"


def format_item_summary(item: Item) -> str:
    return f"{ITEM_TYPE_NAMES[item.content.type]}: {item.content.title}"


def _format_item_status(item: Item) -> str | None:
    return "unread" if item.unread else None if item.is_open else item.status


def format_item_label(item: Item, now: float) -> str:
    return ("● " if item.unread else "") + formatting.join_fields(
        format_item_summary(item), None if item.is_open else item.status, formatting.format_age(item.updated_at, now)
    )


def format_receipt(receipt: Receipt) -> str:
    """Return what the answer was and how far it got, such as `Allowed · sent`."""
    answer = receipt.answer
    if answer.stop_turn_key is not None:
        names = "Stop", "Stop"
    elif answer.approves:
        names = _CHOICE_NAMES[Choice.APPROVE]
    elif answer.choice:
        names = _CHOICE_NAMES[answer.choice]
    else:
        names = ("Answer", "Answered") if answer.question_answers else ("Reply", "Reply")
    # The past tense would claim a result that an undelivered answer does not have.
    is_sent = receipt.status in (ReceiptStatus.SENT, ReceiptStatus.TAKEN)
    return f"{names[is_sent]} · {receipt.status.label.lower()}"


def get_receipt_style(receipt: Receipt) -> str:
    return "failure" if receipt.needs_user else "review" if receipt.status is ReceiptStatus.TAKEN else "working"


def render_item(item: Item, width: int, now: float, *, number_choices: bool) -> Iterator[Line]:
    """Yield the content and the replies of `item`. `number_choices` shows each choice with its digit key."""
    content = item.content
    title = formatting.join_fields(
        ITEM_TYPE_NAMES[content.type], formatting.format_age(item.updated_at, now), _format_item_status(item)
    )
    yield render_heading(title, width, f"bold {get_item_style(item)}")
    # A job's body has its command on the second line.
    first_lines = (content.body or content.action or "").strip().split("\n", 2)[: 1 + content.type.is_job_result]
    if not any(line.startswith(content.title.removesuffix("…")) for line in first_lines):
        yield from wrap_text(content.title, width, "bold")
    yield from wrap_text(content.body.strip("\n"), width) if content.body.strip() else ()
    if content.action:
        yield from (*wrap_text("Action", width, "muted"), *render_verbatim(content.action, width))
    yield from render_field("Risk", content.risk, width, "attention", label_width=6)
    yield from render_field("Link", content.link, width, "accent", label_width=6)
    if item.needs_answer:
        yield from wrap_text(_UNSTATED_APPROVAL_NOTE, width, "attention") if content.is_unstated_approval else ()
        default_effect = "denies" if content.approving_choices else ""
        labels = [
            formatting.join_fields(option.label, option.description or default_effect) for option in content.options
        ]
        yield from (
            render_numbered_options(labels, width)
            if number_choices
            else wrap_text(" / ".join(labels), width)
            if labels
            else ()
        )
        yield from wrap_text(f"Expires at {formatting.format_timestamp(item.expires_at or 0, now)}", width, "muted")
    elif content.is_unstated_approval and item.decision:
        yield from wrap_text("Posted by an older release, which did not state the approving choice.", width, "muted")
    elif content.type is ItemType.APPROVAL:
        yield from wrap_text("Approved" if item.is_granted else "Not approved", width, "muted")
    for reply in item.replies:
        yield from wrap_text(f"You: {reply.answer.display_text}", width, "bold")
        detail = formatting.join_fields(
            reply.status.label, formatting.format_timestamp(reply.created_at, now), reply.detail
        )
        yield from wrap_text(detail, width, get_receipt_style(reply))


def render_status_line(card: Card, width: int, now: float) -> Iterator[Line]:
    if line := card.status_line:
        yield from wrap_text(f"Status, {formatting.format_age(line.updated_at, now)} ago: {line.text}", width, "muted")


def render_other_items(card: Card, width: int, now: float) -> Iterator[Line]:
    """Yield the open items other than `card.item`, then the most recently answered one."""
    others = [item for item in card.items if item != card.primary_item or card.session_ask]
    answered = [item for item in others if item.status is ItemStatus.ANSWERED][:1]
    visible_items = [
        *sorted((item for item in others if item.is_open), key=lambda item: not item.needs_answer),
        *answered,
    ]
    for item in visible_items[:_MAX_EXPANDED_ITEMS]:
        yield from (BLANK, *render_item(item, width, now, number_choices=False))
    if omitted_count := len(others) - len(visible_items[:_MAX_EXPANDED_ITEMS]):
        yield from (BLANK, *wrap_text(f"And {format_count(omitted_count, 'older or closed item')}", width, "muted"))


def render_item_list(
    page: Sequence[tuple[Card, Item]], next_offset: int | None, other_item_count: int | None, width: int, now: float
) -> Iterator[Line]:
    for card, item in page:
        title = [
            ("● " if item.unread else "  ", get_item_style(item)),
            (format_item_summary(item), "bold" if item.is_open else ""),
        ]
        yield justify_line(title, [(formatting.format_age(item.updated_at, now), "muted")], min(width, 160))
        metadata = formatting.join_fields(
            item.id, item.status, card.host, card.provider, card.project, f"from {item.source}"
        )
        yield from ((("  ", ""), *line) for line in wrap_text(metadata, width - 2, "muted"))
        for reply in item.replies:
            yield truncate_spans(
                [
                    (f"  Reply, {reply.status.label.lower()}: ", get_receipt_style(reply)),
                    (reply.answer.display_text, ""),
                ],
                width,
            )
    if not page:
        yield from wrap_text("No items.", width, "muted")
    if next_offset:
        yield from wrap_text(f"--offset {next_offset} shows more.", width, "muted")
    if other_item_count:
        yield from wrap_text(f"Others have {format_count(other_item_count, 'open item')}.", width, "muted")


def render_away_state(away: AwayStatus | None, width: int, now: float) -> Iterator[Line]:
    if away is None:
        yield from wrap_text("Away mode is off.", width)
        return
    yield from wrap_text(f"Away since {formatting.format_timestamp(away.started_at, now)}", width, "bold")
    yield from wrap_text(
        "Connected agents are told, and their questions become items. Permissions and plans still wait.", width
    )
    yield from (BLANK, render_heading("Not covered: their questions still wait", width)) if away.uncovered else ()
    for card, reason in away.uncovered:
        yield truncate_spans(
            [(card.title, "bold"), (f" · {formatting.join_fields(card.host, card.provider, card.project)}", "muted")],
            width,
        )
        yield from ((("  ", ""), *line) for line in wrap_text(reason, width - 2, "attention"))
