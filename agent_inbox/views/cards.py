"""Rendering a card as one to three lines."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from agent_inbox import providers
from agent_inbox.model.answer import ReceiptStatus
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import SCRIPT_PROVIDER, Card
from agent_inbox.model.states import Band, SessionState
from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import format_count, truncate_line
from agent_inbox.views import formatting
from agent_inbox.views.items import format_item_summary, get_item_style
from agent_inbox.views.lines import Line, Span, justify_line, measure_width, select_first_fitting, truncate_spans

STATUS_ICONS = {
    "!": "Waiting for you",
    "×": "Failed, or stopped unexpectedly",
    "●": "Unread result or update",
    "›": "Working",
    "‖": "Rate limited, and will continue by itself",
    "?": "State unknown",
    "○": "Idle",
    "·": "Exited, or a script",
}
_PLAN_HEADING = re.compile(r"\A[#\s]*(?:Plan(?::| *\n)[#\s]*)?")
_MIN_TITLE_WIDTH = 16
_MIN_LOCATION_WIDTH = 7
_MIN_SUMMARY_WIDTH = 14
_MIN_COST_LINE_WIDTH = 56
TEST_STATUS_SPANS = {
    TestRunStatus.PASSED: ("tests passed", "review"),
    TestRunStatus.FAILED: ("tests failed", "failure"),
    TestRunStatus.UNKNOWN: ("tests unknown", "attention"),
    TestRunStatus.RUNNING: ("tests running", "working"),
    TestRunStatus.EDITED: ("edited since last test run", "attention"),
}


def get_status_icon(card: Card) -> Span:
    if card.resumes_at and card.band is Band.RECENT:
        return "‖", "working"
    has_failed = (card.ask and card.ask.kind is AskKind.FAILURE) or (card.run and card.run.failed)
    has_failed = has_failed or (
        not card.ask and any(item.unread and get_item_style(item) == "failure" for item in card.items)
    )
    if (
        has_failed
        or (card.primary_receipt and card.primary_receipt.needs_user)
        or (card.stopped_unexpectedly and card.unread and not card.current_ask)
    ):
        return "×", "bold failure"
    if card.current_ask:
        return "!", "bold attention"
    if card.unread:
        return "●", "review"
    if card.provider == SCRIPT_PROVIDER and not card.is_running_job:
        return "·", "muted"
    return {
        SessionState.WORKING: ("›", "bold working"),
        SessionState.UNKNOWN: ("?", "bold muted"),
        SessionState.IDLE: ("○", "muted"),
    }.get(card.state, ("·", "muted"))


def get_tool_verb(tool: str) -> str:
    """Look up `tool` by name, which is all that an ask from another host has."""
    return next((provider.tool_verbs[tool] for provider in providers.PROVIDERS if tool in provider.tool_verbs), tool)


def format_ask_summary(ask: Ask, workspace: str | None, now: float) -> str:
    text = ask.text
    if ask.kind is AskKind.PERMISSION and ask.tool and text != ask.tool:
        if ask.diff is not None and workspace:
            text = text.replace(workspace.rstrip("/") + "/", "")
        text = f"{get_tool_verb(ask.tool)}: {text}"
    elif ask.kind is AskKind.PLAN:
        text = "Plan: " + _PLAN_HEADING.sub("", text)
    elif ask.usage_limit:
        text = format_usage_limit(ask.resets_at, now)
    return truncate_line(text, 300)


def is_ask_fully_visible(card: Card, lines: Sequence[Line], now: float) -> bool:
    """Return whether `lines`, the rendered `card`, show everything that allowing its ask would approve."""
    ask = card.ask
    if ask is None or ask.kind is not AskKind.PERMISSION or ask.diff or ask.inputs or ask.note:
        return False
    if ask.text != truncate_line(ask.text, 300):
        return False
    return any(
        text.endswith(f": {ask.text}") and text.strip() == format_ask_summary(ask, None, now) for text, _ in lines[-1]
    )


def format_usage_limit(resets_at: float | None, now: float) -> str:
    if resets_at is None:
        return "Rate limited, reset time unknown"
    reset_time = formatting.format_timestamp(resets_at, now)
    return f"Rate limited until {reset_time}" if resets_at > now else f"Rate limit ended at {reset_time}"


def format_resume_time(resumes_at: float, now: float) -> str:
    return f"resumes {formatting.format_timestamp(resumes_at, now)}"


def format_card_summary(card: Card, now: float) -> Span:
    """Return the most important fact about `card`, with its style."""
    if card.search_snippet:
        return card.search_snippet, "accent"
    if card.resumes_at and not card.primary_item:
        return f"{format_resume_time(card.resumes_at, now)} · rate limited", "working"
    ask_summary = card.ask and format_ask_summary(card.ask, card.workspace, now)
    receipt = card.primary_receipt
    if (
        receipt
        and receipt.status is not ReceiptStatus.TAKEN
        and (receipt.needs_user or card.is_answered or not (ask_summary or card.primary_item))
    ):
        receipt_summary = f"{receipt.status.label}: {truncate_line(receipt.answer.display_text)}"
        return receipt_summary, "failure" if receipt.needs_user else "working"
    if card.primary_item and not card.session_ask:
        return format_item_summary(card.primary_item), get_item_style(card.primary_item)
    if card.stopped_unexpectedly:
        return formatting.join_fields("Stopped unexpectedly", ask_summary or card.activity), "failure"
    if ask_summary:
        return ask_summary, "failure" if get_status_icon(card)[0] == "×" else "attention"
    if card.state is SessionState.UNKNOWN and card.band is Band.WORKING:
        return formatting.join_fields("Working or waiting", card.activity), "muted"
    if card.status_line and not card.unread:
        return f"{card.status_line.text} · {formatting.format_age(card.status_line.updated_at, now)}", "muted"
    return card.activity or "", "" if card.band is Band.REVIEW else "muted"


def format_card_cost(card: Card) -> str:
    return formatting.format_cost(card.cost_usd, is_partial=card.is_partly_priced, has_recorded=card.recorded_cost > 0)


def format_location(card: Card) -> str:
    return (f"{card.host}:" if card.host else "") + "/".join(filter(None, (card.project, card.branch)))


def _format_short_origin(card: Card) -> str:
    location = (f"{card.host}:" if card.host else "") + (card.branch or card.project or "")
    return formatting.join_fields(card.provider, location)


def _format_origin(card: Card, width: int) -> str:
    """Return the agent and location of `card` in `width` cells. The project is left out before the branch is cut."""
    origin = formatting.join_fields(card.provider, format_location(card))
    if cell_len(origin) > width:
        origin = _format_short_origin(card)
    has_room = width >= cell_len(card.provider) + _MIN_LOCATION_WIDTH or cell_len(origin) <= width
    return "".join(text for text, _ in truncate_spans([(origin, "")], width)) if has_room else card.provider


def format_staleness(card: Card, now: float) -> str:
    return f"stale {formatting.format_age(card.stale_since, now)}" if card.stale_since else ""


def list_card_labels(card: Card, now: float) -> list[str]:
    snooze_labels = [formatting.format_snooze_end(card.snoozed_until, now)] if card.snoozed_until else []
    unread_count, ask_count = sum(item.unread for item in card.items), sum(item.needs_answer for item in card.items)
    item_labels = [format_count(ask_count, "request")] if ask_count > (0 if card.session_ask else 1) else []
    item_labels += [f"{unread_count} unread"] if unread_count else []
    return [
        *snooze_labels,
        *item_labels,
        *(["file conflict"] if card.file_conflicts else []),
        *(["dismissed"] if card.dismissed else []),
        *(["archived"] if card.archived else []),
        *(["draft"] if card.draft else []),
        *card.labels,
    ]


def _format_line_total(line_counts: list[int | None]) -> str:
    """Return the sum of `line_counts`, with a `?` if any count was not recorded."""
    recorded_total = sum(filter(None, line_counts))
    return f"{recorded_total or ''}?" if None in line_counts else str(recorded_total)


def _render_work_summary(card: Card) -> list[Span]:
    """Return the test status of `card`, and its added and removed line counts."""
    added = _format_line_total([file.added for file in card.changed_files])
    removed = _format_line_total([file.removed for file in card.changed_files])
    sizes = [(f"+{added}", "added"), (f" −{removed}", "removed"), (" · ", "muted")] if card.changed_files else []
    return [*([TEST_STATUS_SPANS[card.test_status], (" · ", "muted")] if card.test_status else []), *sizes]


def render_card(card: Card, height: int, width: int, now: float) -> list[Line]:
    """Return `height` lines for `card`, without the margin that marks the selection.

    The cost is shown only where it displaces neither the agent nor the branch.
    """
    title = [get_status_icon(card), (" ", ""), (card.title, "" if card.band is Band.RECENT else "bold")]
    age = formatting.format_age(card.wait_started_at, now), "attention" if card.band is Band.NEEDS_YOU else "muted"
    if card.stale_since:
        age = format_staleness(card, now), "failure"
    if height == 1:
        return [_render_single_line(card, title, age, width, now)]
    # The history has only exited sessions.
    has_exited = card.state is SessionState.ENDED and card.band is not Band.RECENT and not card.run
    title_line = justify_line(title, [("exited · " if has_exited else "", "muted"), age], width)
    summary = [
        *(() if card.current_ask or card.primary_item or card.search_snippet else _render_work_summary(card)),
        format_card_summary(card, now),
    ]
    if not summary[-1][0]:
        summary = summary[:-2]
    if height == 3:
        return [title_line, _render_origin_line(card, width, now), truncate_spans([("  ", ""), *summary], width)]
    if card.band is Band.RECENT and not (card.search_snippet or card.resumes_at):
        return [title_line, _render_origin_line(card, width, now)]
    origin = _format_origin(card, width - min(measure_width(summary), _MIN_SUMMARY_WIDTH) - 5)
    line = [(f"  {origin}" + (" · " if summary else ""), "muted"), *summary]
    cost = [(format_card_cost(card), "")]
    return [title_line, justify_line(line, cost if measure_width(line + cost) < width else (), width)]


def _render_single_line(card: Card, title: list[Span], age: Span, width: int, now: float) -> Line:
    if card.resumes_at:
        age = format_resume_time(card.resumes_at, now), "working"
    elif card.snoozed_until:
        age = "snoozed", "accent"
    age_spans = [(" " + age[0].rjust(4), age[1])]
    shared_width = width - measure_width(age_spans) - 2
    # The title gives up cells for the agent and the branch, but not for the project or the cost.
    branch_width = min(cell_len(_format_short_origin(card)), shared_width - _MIN_TITLE_WIDTH)
    available_width = max(shared_width - measure_width(title), branch_width)
    origin, cost = _format_origin(card, available_width), " " + format_card_cost(card).rjust(7)
    full_width = cell_len(formatting.join_fields(card.provider, format_location(card)) + cost)
    has_cost = width >= _MIN_COST_LINE_WIDTH and full_width <= available_width
    return justify_line(title, [(origin + (cost if has_cost else ""), "muted"), *age_spans], width)


def _render_origin_line(card: Card, width: int, now: float) -> Line:
    labels = [(f" · {label}", "accent") for label in list_card_labels(card, now)]
    origin = _format_origin(card, max(width - 2 - measure_width(labels), width // 2))
    line = [(f"  {origin}", "muted"), *labels]
    context_usage = [] if card.context_percent is None else [(f"{card.context_percent}% context  ", "muted")]
    cost = [(format_card_cost(card), "")]
    return justify_line(
        line, select_first_fitting(width - measure_width(line) - 2, context_usage + cost, cost, []), width
    )


def render_usage_limit_group(cards: tuple[Card, ...], is_expanded: bool, width: int, now: float) -> list[Line]:
    """Return the row that groups `cards`, the sessions that one usage limit stopped."""
    first_card = cards[0]
    assert first_card.ask
    title = [
        ("× ", "bold failure"),
        (f"{format_count(len(cards), f'{first_card.provider} session')} rate limited", "bold"),
    ]
    is_held = all(card.is_answered for card in cards)
    projects = ", ".join(dict.fromkeys(card.project or card.title for card in cards))
    return [
        justify_line(title, [(formatting.format_age(first_card.state_started_at, now), "attention")], width),
        truncate_spans([("  ▾ " if is_expanded else "  ▸ ", "muted"), (projects, "muted")], width),
        truncate_spans(
            [
                ("  " + format_usage_limit(first_card.ask.resets_at, now), "failure"),
                (" · queued" if is_held else "", "working"),
            ],
            width,
        ),
    ]
