"""Rendering the details of one card."""

from collections.abc import Iterator

from agent_inbox.model.answer import Receipt, ReceiptStatus
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import SCRIPT_PROVIDER, Card
from agent_inbox.model.details import FileDiff, SessionDetails, WorkSummary
from agent_inbox.model.feed_run import Run
from agent_inbox.model.states import SessionState
from agent_inbox.text import abbreviate_path, capitalize_first, format_count
from agent_inbox.views import formatting
from agent_inbox.views.cards import (
    TEST_STATUS_SPANS,
    format_ask_summary,
    format_card_cost,
    format_resume_time,
    format_staleness,
    format_usage_limit,
    get_status_icon,
    get_tool_verb,
    list_card_labels,
)
from agent_inbox.views.diffs import render_complete_diff, render_file_rows
from agent_inbox.views.items import (
    format_receipt,
    get_receipt_style,
    render_item,
    render_other_items,
    render_status_line,
)
from agent_inbox.views.lines import (
    BLANK,
    Line,
    render_field,
    render_heading,
    render_numbered_options,
    render_verbatim,
    truncate_spans,
    wrap_text,
)
from agent_inbox.views.markdown import render_markdown
from agent_inbox.views.review import render_file_conflicts, render_plan, render_test_runs, render_tool_usage

_WAIT_DESCRIPTIONS = {
    AskKind.PERMISSION: "permission",
    AskKind.QUESTION: "question",
    AskKind.PLAN: "plan",
    AskKind.FAILURE: "turn failed",
    AskKind.DIALOG: "dialog",
}
_TEST_STATUS_ICONS = {"review": "✓", "failure": "×", "working": "›"}
_MAX_SUMMARY_FILES = 8
_MAX_MESSAGE_LENGTH = 20_000


def format_headline(card: Card, now: float) -> str:
    age = "" if card.state_started_at is None else f" {formatting.format_age(card.state_started_at, now)}"
    if card.ask and card.ask.usage_limit and card.current_ask:
        resume_text = format_resume_time(card.resumes_at, now) if card.resumes_at else None
        return formatting.join_fields(format_usage_limit(card.ask.resets_at, now), resume_text)
    if card.state is SessionState.WAITING and card.ask:
        return f"Waiting for you{age}" + ("" if card.ask.item_id else f" · {_WAIT_DESCRIPTIONS[card.ask.kind]}")
    if card.provider == SCRIPT_PROVIDER and not card.is_running_job:
        return f"Script · last message{age} ago"
    is_unread = card.unread and bool(card.notice and card.notice.unread)
    if card.state is SessionState.ENDED:
        verb = "Stopped unexpectedly" if card.stopped_unexpectedly else "Exited"
        return verb + (age and f" · last active{age} ago")
    if card.state is SessionState.UNKNOWN:
        return "State unknown" + (" · last turn unread" if is_unread else "")
    return card.state.title() + age + (" · finished, unread" if is_unread else "")


def render_card_details(card: Card, details: SessionDetails, work: WorkSummary, width: int, now: float) -> list[Line]:
    """Return everything about `card`, for command output."""
    return [
        *wrap_text(card.title, width, "bold"),
        *render_card_header(card, width, now),
        *render_card_body(card, details, work, width, now, max_file_count=None),
        *((BLANK, render_heading("Tests", width), *render_test_runs(card, work, width, now)) if work.test_runs else ()),
        BLANK,
        render_heading("Session", width),
        *render_session_fields(card, details, work, width, now),
    ]


def render_card_header(card: Card, width: int, now: float) -> Iterator[Line]:
    """Yield the state and the complete ask of `card`."""
    icon, style = get_status_icon(card)
    status = formatting.join_fields(
        format_headline(card, now), format_staleness(card, now), *list_card_labels(card, now)
    )
    yield from wrap_text(f"{icon} {status}", width, style.removeprefix("bold "))
    if card.state is SessionState.UNKNOWN and card.provider != SCRIPT_PROVIDER:
        yield from wrap_text(card.reason, width, "muted")
    yield from wrap_text(f"Found: {card.search_snippet}", width, "accent") if card.search_snippet else ()
    if card.primary_item and not card.session_ask:
        yield from render_item(card.primary_item, width, now, number_choices=True)
    elif card.ask:
        yield from render_ask(card.ask, width, is_past=card.state is SessionState.ENDED)
    elif card.activity and not card.run and (card.state is SessionState.WORKING or card.stopped_unexpectedly):
        yield from wrap_text(card.activity, width)


def render_ask(ask: Ask, width: int, *, is_past: bool = False) -> Iterator[Line]:
    if is_past:
        yield render_heading("Last request", width)
    if ask.kind is AskKind.PERMISSION and ask.tool:
        yield from wrap_text(get_tool_verb(ask.tool), width, "muted")
        yield from render_verbatim(ask.text, width)
    elif ask.questions:
        for index, question in enumerate(ask.questions):
            yield from [BLANK] if index else []
            yield from wrap_text(question.text + (" (choose any)" if question.is_multi_select else ""), width, "bold")
            yield from render_numbered_options(
                (formatting.join_fields(option.label, option.description) for option in question.options), width
            )
    else:
        yield from (render_markdown if ask.kind is AskKind.PLAN else wrap_text)(ask.text.strip(), width)
    for name, value in ask.inputs:
        is_directory = name in ("directory", "cwd")
        yield from render_verbatim(
            f"{name}: {abbreviate_path(value) if is_directory else value}",
            width,
            style="muted" if is_directory else "attention",
        )
    if ask.diff:
        yield from render_complete_diff(ask.diff, width, ask.text)
    if ask.note:
        yield from wrap_text(ask.note, width, "muted")


def render_card_body(
    card: Card,
    details: SessionDetails,
    work: WorkSummary,
    width: int,
    now: float,
    max_file_count: int | None = _MAX_SUMMARY_FILES,
) -> Iterator[Line]:
    """Yield what is unresolved, then the recorded results, and only then what the agent says about them."""
    if card.no_transport_reason and card.provider != SCRIPT_PROVIDER and card.current_ask:
        yield from (BLANK, *wrap_text(card.no_transport_reason, width, "attention"))
    receipts = [receipt for receipt in card.receipts if not receipt.answer.item_id]
    for receipt in (receipt for receipt in receipts if receipt.status is not ReceiptStatus.TAKEN):
        yield from _render_receipt(card, receipt, width, now)
    if card.draft:
        yield from (BLANK, render_heading("Your draft", width), *wrap_text(card.draft, width))
    yield from _render_results(card, details, work, width, now, max_file_count)
    if card.run:
        yield from _render_feed_run(card, card.run, width)
    if message := details.last_message:
        omitted_count = len(message) - _MAX_MESSAGE_LENGTH
        yield from (BLANK, render_heading("Last message", width))
        yield from render_markdown(message[:_MAX_MESSAGE_LENGTH], width)
        yield from wrap_text(f"… and {omitted_count:,} more characters", width, "muted") if omitted_count > 0 else ()
    if details.is_transcript_missing:
        yield from (BLANK, *wrap_text("The transcript was deleted. Its usage is kept.", width, "attention"))
    yield from render_other_items(card, width, now)
    for receipt in (receipt for receipt in receipts if receipt.status is ReceiptStatus.TAKEN):
        # Below a new ask, this receipt would be mistaken for the answer to it.
        if not _is_for_earlier_ask(card, receipt):
            yield from _render_receipt(card, receipt, width, now)
    yield from render_plan(work, width)
    if card.no_transport_reason and card.provider != SCRIPT_PROVIDER and not card.current_ask:
        yield from (BLANK, *wrap_text(card.no_transport_reason, width, "muted"))


def _is_for_earlier_ask(card: Card, receipt: Receipt) -> bool:
    return card.ask is not None and not (receipt.answer.ask and receipt.answer.ask.id == card.ask.id)


def _render_receipt(card: Card, receipt: Receipt, width: int, now: float) -> Iterator[Line]:
    answered_ask, is_earlier = receipt.answer.ask, _is_for_earlier_ask(card, receipt)
    prefix = "Earlier request: " if answered_ask and is_earlier else ""
    yield from (BLANK, render_heading(prefix + format_receipt(receipt), width, f"bold {get_receipt_style(receipt)}"))
    if answered_ask and (is_earlier or not card.ask):
        yield truncate_spans([(format_ask_summary(answered_ask, card.workspace, now), "muted")], width)
    yield from wrap_text(receipt.answer.display_text, width)
    yield from wrap_text(f"{formatting.format_timestamp(receipt.created_at, now)} · {receipt.detail}", width, "muted")


def _render_results(
    card: Card, details: SessionDetails, work: WorkSummary, width: int, now: float, max_file_count: int | None
) -> Iterator[Line]:
    # The card's own values are there before `work` and `details` load, and so before the last message.
    if test_status := work.test_status or card.test_status:
        label, style = TEST_STATUS_SPANS[test_status]
        yield from [BLANK] if card.ask or card.primary_item else []
        yield from wrap_text(f"{_TEST_STATUS_ICONS.get(style, '▲')} {capitalize_first(label)}", width, f"bold {style}")
    yield from render_file_conflicts(card, width)
    yield from render_status_line(card, width, now)
    if files := details.files or card.changed_files or (card.run.files if card.run else ()):
        rows = render_file_rows([FileDiff(file) for file in files[:max_file_count]], (), card.workspace, width)
        yield from (BLANK, render_heading(f"{format_count(len(files), 'file')} changed", width))
        yield from (line for line, _ in rows)
        if omitted_count := len(files) - len(files[:max_file_count]):
            yield from wrap_text(f"… and {omitted_count:,} more in the Files tab", width, "muted")


def render_session_fields(
    card: Card, details: SessionDetails, work: WorkSummary, width: int, now: float
) -> Iterator[Line]:
    """Yield the identifiers, usage and evidence of `card`."""
    for label, value in _iter_detail_fields(card, details, work, now):
        yield from render_field(label, value, width)
    yield from render_tool_usage(details, width)
    yield from (BLANK, render_heading("How the state was detected", width))
    yield from _render_evidence(card, width, now)


def render_explanation(card: Card, width: int, now: float) -> Iterator[Line]:
    yield from wrap_text(card.title, width, "bold")
    yield from wrap_text(formatting.join_fields(card.id, format_headline(card, now), f"band {card.band}"), width)
    yield BLANK
    yield from _render_evidence(card, width, now, exact=True)
    yield from wrap_text(f"So {card.state}: {card.reason}", width, "muted")


def _render_evidence(card: Card, width: int, now: float, *, exact: bool = False) -> Iterator[Line]:
    for evidence in card.evidence:
        age_text = (
            "seen now"
            if evidence.timestamp is None
            else f"{formatting.format_age(evidence.timestamp, now, exact=exact)} ago"
        )
        yield from wrap_text(f"{capitalize_first(evidence.source)}: {evidence.finding} ({age_text})", width)


def _iter_detail_fields(
    card: Card, details: SessionDetails, work: WorkSummary, now: float
) -> Iterator[tuple[str, str | None]]:
    yield "Agent", " ".join(filter(None, (card.provider, details.agent_version)))
    yield "Model", card.model
    if card.context_tokens:
        context_usage = (
            card.context_percent is not None
            and f"{card.context_percent}% of {formatting.format_quantity(card.context_window or 0)}"
        )
        yield (
            "Context",
            formatting.join_fields(f"{formatting.format_quantity(card.context_tokens)} tokens", context_usage or None),
        )
    yield "Cost", _format_spend(card)
    if usage := card.usage:
        tokens_by_kind = {
            "in": usage.input,
            "cached": usage.cache_read,
            "cache write": usage.cache_write,
            "out": usage.output,
        }
        yield (
            "Tokens",
            formatting.join_fields(
                *(f"{formatting.format_quantity(count)} {kind}" for kind, count in tokens_by_kind.items() if count)
            ),
        )
    call_count = sum(tool.call_count for tool in details.tools)
    failure_count = sum(tool.failure_count for tool in details.tools)
    yield (
        "Work",
        formatting.join_fields(
            format_count(details.turn_count, "turn") if details.turn_count else None,
            format_count(call_count, "tool call") + (f", {failure_count:,} failed" if failure_count else "")
            if call_count
            else None,
            format_count(len(details.files), "file") + " changed" if details.files else None,
            TEST_STATUS_SPANS[work.test_status][0] if work.test_status else None,
        ),
    )
    yield "Host", card.host
    yield "Directory", card.workspace and abbreviate_path(card.workspace)
    yield "Branch", card.branch
    possible_panes = " or ".join(pane.name for pane in card.possible_panes)
    yield "Pane", card.pane.name if card.pane else possible_panes and f"probably {possible_panes}"
    yield "Started", formatting.format_timestamp(card.started_at, now) if card.started_at else None
    yield "Id", card.id
    if card.ask and card.ask.choices:
        yield "Request", card.ask.versioned_id
        yield "Choices", ", ".join(card.ask.choices)
        yield "Always", card.ask.rule
    yield "Resume", None if card.live else details.resume_command


def _format_spend(card: Card) -> str:
    if card.run and card.run.cost is not None:
        costs_by_kind = {"input": card.run.input_cost, "output": card.run.output_cost, "tools": card.run.tool_cost}
        cost_labels = (
            f"{name} {formatting.format_dollars(cost)}" for name, cost in costs_by_kind.items() if cost is not None
        )
        return formatting.join_fields(f"{format_card_cost(card)} as its feed reports", *cost_labels)
    if card.usage is None:
        return "unknown"
    unpriced = (
        card.is_partly_priced and f"{formatting.format_quantity(card.usage.unpriced_tokens)} tokens have no price"
    )
    recorded = (
        f"{formatting.format_dollars(card.recorded_cost)} as the agent recorded it" if card.recorded_cost else None
    )
    return formatting.join_fields(format_card_cost(card), recorded, unpriced or None)


def _render_feed_run(card: Card, run: Run, width: int) -> Iterator[Line]:
    yield from (BLANK, render_heading("Feed run", width))
    if run.stale:
        yield from wrap_text("The feed file is invalid. This is its last valid state.", width, "failure")
    if run.summary and not (card.ask and card.ask.text == run.summary):
        yield from wrap_text(run.summary, width)
    filled = round((run.progress or 0) / 10)
    minutes = {"elapsed": run.elapsed_minutes, "of attention": run.attention_minutes, "saved": run.saved_minutes}
    tokens = {"in": run.input_tokens, "out": run.output_tokens}
    for label, value in {
        "Stage": run.stage,
        "Progress": None if run.progress is None else f"{'█' * filled}{'░' * (10 - filled)} {run.progress:.0f}%",
        "Tests": formatting.join_fields(run.tests, run.test_summary),
        "Time": formatting.join_fields(
            *(f"{count:g} min {name}" for name, count in minutes.items() if count is not None)
        ),
        "Tokens": formatting.join_fields(
            *(f"{formatting.format_quantity(count)} {name}" for name, count in tokens.items() if count is not None)
        ),
        "Last hour": formatting.format_sparkline(run.history),
        "Tool calls": None if run.tool_calls is None else f"{run.tool_calls:,}",
        "Tags": ", ".join(run.tags),
        "Link": run.url,
    }.items():
        yield from render_field(label, value, width)
    for index, stage in enumerate(run.trace):
        duration = None if stage.minutes is None else f"{stage.minutes:g} min"
        yield from render_field(
            "" if index else "Trace", formatting.join_fields(stage.name, duration, stage.message), width
        )
