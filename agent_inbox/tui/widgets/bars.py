"""The content of the header, the notices, the tab bar and the footer."""

from collections.abc import Iterator

from agent_inbox.cards.filters import CardFilter
from agent_inbox.model.ask import AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band, SessionState
from agent_inbox.text import abbreviate_path, format_count, truncate_line
from agent_inbox.tui.actions import ACTION_GROUPS, ACTIONS, ActionContext, ScreenMode, get_open_ask
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.tabs import TABS, FilesTab, InspectorTab
from agent_inbox.tui.widgets.lines import BarSegment
from agent_inbox.tui.yes_no import is_approval
from agent_inbox.views import formatting
from agent_inbox.views.economy import format_budget, get_provider_style
from agent_inbox.views.lines import (
    Line,
    Span,
    justify_line,
    measure_width,
    select_first_fitting,
    truncate_spans,
    wrap_text,
)
from agent_inbox.views.quota import format_quota_summary
from agent_inbox.views.sections import BAND_SECTIONS

TAB_ACTION_PREFIX = "tab:"
_STATE_FILTER_NAMES: dict[SessionState | None, str] = {SessionState.IDLE: "idle", SessionState.ENDED: "exited"}
_BAND_ICONS = {Band.NEEDS_YOU: "!", Band.REVIEW: "●", Band.WORKING: "›"}
_HINT_OVERRIDES: dict[tuple[str, AskKind | None], str] = {
    ("allow", AskKind.PLAN): "approve",
    ("allow", AskKind.FAILURE): "continue",
    ("allow_more", AskKind.PLAN): "auto-accept edits",
    ("reply", AskKind.PLAN): "request changes",
    ("reply", AskKind.PERMISSION): "deny with reason",
}
_HINT_ORDERS = {
    ScreenMode.BOARD: ("Answer", "Inbox", "Session", "Navigation", "Review", "General"),
    ScreenMode.INSPECTOR: ("Answer", "Review", "Inbox", "Session", "Navigation", "General"),
    ScreenMode.PAGE: ("Review", "General", "Economy", "Inbox", "Navigation"),
}
_LAST_HINT_IDS = ("back", "help", "quit")


def format_header(snapshot: Snapshot, width: int) -> list[BarSegment]:
    if not snapshot.bands:
        return [((("Agent Inbox", "bold"),), None)]
    counts = {band: len(snapshot.bands[band]) for band in _BAND_ICONS}

    def format_counts(names: dict[Band, str]) -> list[Span]:
        spans = [
            (f"{count} {names[band]}", f"bold {BAND_SECTIONS[band].style}") for band, count in counts.items() if count
        ]
        return [span for count_span in spans for span in ((" · ", "muted"), count_span)][1:] or [
            ("Nothing needs you", "muted")
        ]

    text_counts = format_counts(
        {band: BAND_SECTIONS[band].lower() for band in counts}
        | ({} if counts[Band.NEEDS_YOU] == 1 else {Band.NEEDS_YOU: "need you"})
    )
    icon_counts = [
        (f"{icon} {counts[band]}  ", f"bold {BAND_SECTIONS[band].style}") for band, icon in _BAND_ICONS.items()
    ]
    is_partial = bool(snapshot.all_incomplete_reasons)
    cost_text, style = format_budget(snapshot.today)
    cost_spans = [(f"≥ {cost_text}" if is_partial else cost_text, style)]
    today = [("Month " if snapshot.today.is_monthly else "Today ", "muted"), *cost_spans]
    hourly_costs = snapshot.today.by_hour[-12:]
    budget_label = [(" budget" if snapshot.today.budget else "", "muted")]
    chart = (
        [*today, *budget_label, (" " + formatting.format_sparkline(hourly_costs), "working")]
        if any(hourly_costs)
        else [*today, *budget_label]
    )
    name = [("Agent Inbox   ", "bold")]
    if snapshot.away:
        text_counts, icon_counts = ([("AWAY  ", "bold accent"), *spans] for spans in (text_counts, icon_counts))
    layouts = (
        (name + text_counts, chart),
        (name + text_counts, today + budget_label),
        (text_counts, today + budget_label),
        (text_counts, today),
        (text_counts, cost_spans),
        (text_counts, [(cost_spans[0][0].partition(" of ")[0], style)]),
        (icon_counts, today),
    )
    left, right = next(
        (pair for pair in layouts if measure_width(pair[0] + pair[1]) + 2 <= width), (icon_counts, cost_spans)
    )
    gap = " " * (width - measure_width(left + right))
    return [(tuple(left), "next_ask"), (((gap, ""),), None), (tuple(right), "economy")]


def format_spend_line(snapshot: Snapshot, width: int, now: float) -> list[BarSegment] | None:
    """Return the header's second line: cost by provider, cost per hour and the most used quota."""
    today = snapshot.today
    quota_summary = format_quota_summary(snapshot, now)
    if not (today.by_provider or today.last_hour_cost or quota_summary):
        return None
    provider_usages = sorted(today.by_provider.items(), key=lambda row: -row[1].cost)

    def format_providers(count: int) -> list[Span]:
        return [
            span
            for name, usage in provider_usages[:count]
            for span in (get_provider_style(name), (f" {name} {formatting.format_usage_cost(usage)}  ", "muted"))
        ]

    hourly_cost = (
        [(f"{formatting.format_cost(today.last_hour_cost, is_partial=today.has_unpriced_last_hour)}/h", "")]
        if today.last_hour_cost
        else []
    )
    top_session = [(f" · {truncate_line(today.top_session_title, 28)}", "muted")] if today.top_session_title else []
    quota = [("  Quota: ", "muted"), quota_summary] if quota_summary else []
    layouts = [
        (format_providers(9), hourly_cost + top_session + quota),
        *((format_providers(count), hourly_cost + quota) for count in (9, 3, 2, 1)),
        (format_providers(1), quota),
        (format_providers(1), quota[1:]),
        ([], quota),
    ]
    left, right = next(
        (pair for pair in layouts if measure_width(pair[0] + pair[1]) <= width), (format_providers(1), hourly_cost)
    )
    return [(truncate_spans([*left, (" " * (width - measure_width(left + right)), ""), *right], width), "economy")]


def format_notices(
    snapshot: Snapshot, card_filter: CardFilter, label: str | None, keymap: Keymap, width: int
) -> Iterator[list[BarSegment]]:
    def format_notice(style: str, action_id: str | None, *texts: str, hint: str = "") -> list[BarSegment]:
        """Return the first of `texts` that fits, and the key of `action_id` with `hint`, or else with the id."""
        key = keymap.get_primary_key(action_id) if action_id else ""
        key_spans = [(" · ", "muted"), (key, "key"), (f" {hint or action_id}", "muted")] if key else []
        available_width = width - measure_width(key_spans)
        spans = select_first_fitting(available_width, *([(text, style)] for text in texts))
        return [((*truncate_spans(spans, available_width), *key_spans), action_id)]

    if label:
        yield format_notice("accent", None, label)
    if card_filter:
        filter_text = formatting.join_fields(
            "archive" if card_filter.archived else None,
            card_filter.text and f"“{card_filter.text}”",
            card_filter.kind,
            "this machine" if card_filter.host == "" else card_filter.host,
            card_filter.provider,
            card_filter.repository and abbreviate_path(card_filter.repository),
            _STATE_FILTER_NAMES.get(card_filter.state)
            or (card_filter.band and BAND_SECTIONS[card_filter.band].lower()),
        )
        yield format_notice("accent", "back", f"Filter: {filter_text}", hint="clear")
    if snapshot.away and (uncovered_cards := [card for card, _ in snapshot.away.uncovered]):
        titles = ", ".join(truncate_line(card.title, 30) for card in uncovered_cards)
        count = format_count(len(uncovered_cards), "agent")
        yield format_notice(
            "attention", "uncovered", f"Away mode skips {titles}", f"Away mode skips {count}", hint="details"
        )
    for host in [host for host in snapshot.hosts if host.error][:3]:
        style = "muted" if host.is_connecting else "failure"
        yield format_notice(
            style, "sources", f"Totals exclude {host.name}: {host.error}", f"Totals exclude {host.name}"
        )
    if progress := snapshot.indexing:
        fraction = progress.done_bytes / max(progress.total_bytes, 1)
        filled_cells = round(12 * fraction)
        yield format_notice("working", None, f"Indexing {'█' * filled_cells}{'░' * (12 - filled_cells)} {fraction:.0%}")
    if snapshot.incomplete_reason:
        yield format_notice("failure", "sources", f"Incomplete: {snapshot.incomplete_reason}")
    if diagnostics := [diagnostic for diagnostic in snapshot.diagnostics if not diagnostic.is_harmless]:
        first, suffix = diagnostics[0], f" · {len(diagnostics) - 1} more" if len(diagnostics) > 1 else ""
        name = abbreviate_path(first.path)
        yield format_notice(
            "attention",
            "sources",
            truncate_line(f"{name}: {first.message}{suffix}", 400),
            truncate_line(f"{name.rpartition('/')[2]}: {first.message}{suffix}", 400),
            truncate_line(f"Cannot read {name.rpartition('/')[2]}" + suffix.replace(" · ", " and "), 400),
        )


def format_setup_tip(snapshot: Snapshot, keymap: Keymap, width: int) -> list[list[BarSegment]]:
    """Return the tip of the first launch, with one command on each line."""
    tips = [("agent-inbox connect", "answer without tmux"), ("agent-inbox tmux", "side pane and keys")]
    if any(integration.connected for integration in snapshot.integrations):
        del tips[0]
    close_hint = [(keymap.get_primary_key("back"), "key"), (" hide", "muted")]
    spans = [[(command, "accent"), (f": {purpose}", "muted")] for command, purpose in tips]
    single_line = [("Tip  ", "bold"), *(span for tip in spans for span in (*tip, ("   ", "")))]
    if measure_width(single_line + close_hint) <= width:
        return [[(justify_line(single_line, close_hint, width), "back")]]
    lines = [truncate_spans(tip, width) for tip in spans]
    return [[(line, "back")] for line in (justify_line([("Optional set-up", "bold")], close_hint, width), *lines)]


def format_message(text: str, style: str, width: int) -> list[list[BarSegment]]:
    return [[(line, None)] for line in wrap_text(text, width, style)[:5]]


def _get_hint_label(action_id: str, context: ActionContext) -> str | None:
    card = context.card
    if action_id == "next_tab" and context.page_name:
        return "period"
    if action_id == "open" and context.mode is ScreenMode.INSPECTOR and context.tab_name == "Details":
        return "session info"
    if action_id in ("allow", "deny") and card and card.ask and card.ask.questions:
        labels = ("approve", "deny") if is_approval(card) else ("yes", "no")
        return labels[action_id == "deny"]
    if action_id == "reply" and card and card.run and card.run.action_label:
        return truncate_line(card.run.action_label, 20)
    kind = AskKind.FAILURE if context.is_on_limit_group else ask.kind if (ask := get_open_ask(card)) else None
    return _HINT_OVERRIDES.get((action_id, kind), ACTIONS[action_id].hint)


def format_footer(context: ActionContext, keymap: Keymap, width: int) -> list[BarSegment]:
    def format_hint(action_id: str) -> Line:
        key = keymap.format_keys(action_id) if action_id == "option" else keymap.get_primary_key(action_id)
        if action_id == "next_tab":
            key = f"{keymap.get_primary_key('previous_tab')} {key}".strip()
        return (key, "key"), (f" {_get_hint_label(action_id, context)}  ", "muted")

    candidate_ids = [
        action.id
        for group in _HINT_ORDERS[context.mode]
        for action in ACTION_GROUPS[group]
        if action.hint and keymap.is_enabled(action) and action.is_available(context) and action.should_hint(context)
    ]
    candidate_ids.sort(key=lambda action_id: action_id in _LAST_HINT_IDS and 1 + _LAST_HINT_IDS.index(action_id))
    # These two hints are shown at any width.
    visible_ids = {"back", "help"} & set(candidate_ids)
    available_width = width + 2 - sum(measure_width(format_hint(action_id)) for action_id in visible_ids)
    for action_id in candidate_ids:
        if (
            action_id not in visible_ids
            and keymap.get_primary_key(action_id)
            and measure_width(format_hint(action_id)) <= available_width
        ):
            available_width -= measure_width(format_hint(action_id))
            visible_ids.add(action_id)
    return [(format_hint(action_id), action_id) for action_id in candidate_ids if action_id in visible_ids]


def format_search_field(text: str, width: int) -> list[BarSegment]:
    input_spans = truncate_spans([("/", "key"), (text[-(width - 3) :], "bold"), ("▏", "accent")], width)
    hint = [("enter", "key"), (" keep  ", "muted"), ("esc", "key"), (" clear", "muted")]
    gap = width - measure_width((*input_spans, *hint))
    return [((*input_spans, (" " * gap, ""), *hint) if gap > 1 else input_spans, None)]


def format_tab_bar(active_tab: type[InspectorTab], card: Card, width: int) -> list[BarSegment]:
    """Return the tabs. If they do not all fit, an ellipsis stands for those that are left out on each side."""
    file_count = f" {len(card.changed_files)}" if card.changed_files else ""
    names = [tab.name + (file_count if tab is FilesTab else "") for tab in TABS]

    def format_range(start: int, stop: int) -> list[BarSegment]:
        indexes = range(max(start - 1, 0), min(stop + 1, len(TABS)))
        labels = [names[index] if start <= index < stop else "…" for index in indexes]
        return [
            (((label, "current" if TABS[index] is active_tab else "muted"), ("  ", "")), f"{TAB_ACTION_PREFIX}{index}")
            for index, label in zip(indexes, labels, strict=True)
        ]

    active_index = TABS.index(active_tab)
    ranges = ((start, stop) for start in range(active_index + 1) for stop in range(len(TABS), active_index, -1))
    for start, stop in ranges:
        segments = format_range(start, stop)
        if sum(measure_width(line) for line, _ in segments) - 2 <= width:
            return segments
    return format_range(active_index, active_index + 1)
