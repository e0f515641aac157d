"""The compact economy pane: today's cost by hour, the quotas and today's top sessions, side by side."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache

from agent_inbox.economy.quota_status import list_quota_statuses
from agent_inbox.economy.totals import HOUR_SECONDS, Period, list_hour_labels
from agent_inbox.model.card import UNTITLED, Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import DailySpend, TopSession
from agent_inbox.views import formatting
from agent_inbox.views.charts import CostBarChart, get_provider_style, render_bar, render_legend
from agent_inbox.views.columns import join_columns, pad_line
from agent_inbox.views.lines import BLANK, Line, justify_line, measure_width, truncate_spans, wrap_text
from agent_inbox.views.quota import render_compact_quotas

_MIN_HEIGHT_WITH_LEGEND = 7
_MIN_WIDTH_WITH_SESSION_BARS = 38
_MIN_WIDTH_WITH_RESET_TIMES = 88


def render_economy_pane(snapshot: Snapshot, width: int, height: int, now: float) -> list[Line]:
    """Return `height` lines of at most `width` cells.

    Times are absolute, so for one `snapshot` the lines change only on the hour, or as a quota nears its reset.
    """
    today, cards = snapshot.today, snapshot.cards_with_archive
    statuses = list_quota_statuses(snapshot.quotas, cards, now)
    has_legend = height >= _MIN_HEIGHT_WITH_LEGEND and bool(today.by_provider)
    body_height, gap_width = height - has_legend, 3 if width >= 96 else 2
    min_quota_width = 30 if width >= _MIN_WIDTH_WITH_RESET_TIMES else 22
    quota_width = min(max(width * 28 // 100, min_quota_width), 38) if statuses else 0
    sessions_width = min(width * (30 if statuses else 42) // 100, 52)
    chart_width = width - sessions_width - gap_width - (quota_width + gap_width if statuses else 0)
    is_incomplete = bool(snapshot.all_incomplete_reasons)
    columns = [(_render_chart(today, chart_width, body_height, now, is_incomplete=is_incomplete), chart_width)]
    if statuses:
        columns.append((render_compact_quotas(statuses, quota_width, body_height, now), quota_width))
    sessions = today.top_sessions[: max(body_height - 1, 0)]
    columns.append((_render_top_sessions(sessions, cards, sessions_width), sessions_width))
    lines = [*join_columns(columns, gap_width), *[BLANK] * body_height][:body_height]
    if has_legend:
        lines.append(_render_footer(today, width))
    return [line if measure_width(line) <= width else truncate_spans(line, width) for line in lines]


def _render_chart(today: DailySpend, width: int, height: int, now: float, *, is_incomplete: bool) -> list[Line]:
    total = [(("≥ " if is_incomplete else "") + formatting.format_usage_cost(today.usage), "bold")]
    if not any(today.by_hour):
        message = "No cost by hour is known." if today.by_provider or is_incomplete else "No cost is recorded today."
        return [justify_line([("Cost today", "heading")], total, width), *wrap_text(message, width, "muted")]
    day = date.fromtimestamp(now)
    hour_index = int(now - Period(day, day).start) // HOUR_SECONDS
    title, lines = _render_hourly_bars(tuple(today.hourly_costs.items()), day, hour_index, width, height - 1)
    if width >= len(title) + measure_width(total) + 8:
        total.insert(0, ("today ", "muted"))
    return [justify_line([(title, "heading")], total, width), *lines]


@lru_cache(4)
def _render_hourly_bars(
    costs: tuple[tuple[str, tuple[float, ...]], ...], day: date, hour_index: int, width: int, height: int
) -> tuple[str, list[Line]]:
    chart = CostBarChart(list_hour_labels(day), dict(costs), width, height, hour_index)
    return chart.title, chart.render_lines()


def _render_top_sessions(sessions: Sequence[TopSession], cards: Sequence[Card], width: int) -> list[Line]:
    lines = [justify_line([("Top sessions", "heading")], [("Cost" if sessions else "", "muted")], width)]
    if not sessions:
        return [*lines, truncate_spans([("None today", "muted")], width)]
    # A card has the name that the user gave the session.
    card_ids = {session.card_id for session in sessions}
    titles = {card.id: card.title for card in cards if card.id in card_ids}
    costs = [formatting.format_usage_cost(session.usage) for session in sessions]
    cost_width, max_cost = max(map(len, costs)), max(session.usage.cost for session in sessions)
    bar_width = width // 5 if width >= _MIN_WIDTH_WITH_SESSION_BARS else 0
    for session, cost in zip(sessions, costs, strict=True):
        style = get_provider_style(session.provider)[1]
        title = titles.get(session.card_id) or session.title or UNTITLED
        if bar_width:
            name = truncate_spans([(title, "")], width - bar_width - cost_width - 2)
            bar = render_bar(session.usage.cost / max_cost if max_cost else 0, bar_width, style)
            lines.append((*pad_line(name, width - bar_width - cost_width - 1), *bar, (cost.rjust(cost_width + 1), "")))
        else:
            lines.append(justify_line([("▪", style), (f" {title}", "")], [(cost, "")], width))
    return lines


def _render_footer(today: DailySpend, width: int) -> Line:
    usages = sorted(today.by_provider.items(), key=lambda row: -row[1].cost)
    legend = render_legend(((name, formatting.format_usage_cost(usage)) for name, usage in usages), width)[0]
    cost = formatting.format_cost(today.last_hour_cost_usd, is_partial=today.has_unpriced_last_hour)
    last_hour = ("last hour ", "muted"), (cost, "")
    return justify_line(legend, last_hour, width) if measure_width(legend + last_hour) + 2 <= width else legend
