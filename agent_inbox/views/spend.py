"""Rendering usage reports as tables."""

from collections.abc import Iterator, Sequence

from agent_inbox.model.reports import UsageReport, UsageRow
from agent_inbox.model.usage import Grouping, Usage
from agent_inbox.providers import find_provider
from agent_inbox.text import abbreviate_path
from agent_inbox.views import formatting
from agent_inbox.views.bar_table import TableRow, render_bar_table
from agent_inbox.views.charts import get_provider_style
from agent_inbox.views.lines import Line, wrap_text

OTHERS_KEY = "others"
"""The key of a row that sums the rows that are not shown."""
_MIN_WIDTH_WITH_TOKEN_TYPES = 72
_TOKEN_TYPE_HEADERS = ("Input", "Cache read", "Cache write", "Output")


def format_row_name(row: UsageRow, grouping: Grouping) -> str:
    if grouping is Grouping.SESSION:
        return f"{shorten_card_id(row.key)} {row.title or ''}"
    return abbreviate_path(row.key) if grouping is Grouping.PROJECT else row.key


def shorten_card_id(card_id: str) -> str:
    """Return a suffix of `card_id`, because time-ordered ids share their prefix."""
    return card_id.split(":", 2)[2] if card_id.startswith("feed:") else card_id[-8:]


def render_usage_table(report: UsageReport, width: int) -> Iterator[Line]:
    named_rows = [(format_row_name(row, report.grouping), row) for row in report.rows]
    yield from render_usage_rows(report, named_rows, width, has_token_types=width >= _MIN_WIDTH_WITH_TOKEN_TYPES)
    if report.feed_usage:
        message = f"Feeds report another {formatting.format_usage_cost(report.feed_usage)}, which is not in this total."
        yield from wrap_text(message, width, "muted")


def render_usage_rows(
    report: UsageReport, named_rows: Sequence[tuple[str, UsageRow]], width: int, *, has_token_types: bool
) -> list[Line]:
    """Return a header, a line for each of `named_rows`, and the total of `report`."""
    total = report.total

    def build_row(name: str, usage: Usage, bar_style: str | None, style: str = "") -> TableRow:
        counts = (
            (usage.input, usage.cache_read, usage.cache_write, usage.output) if has_token_types else (usage.tokens,)
        )
        cells = [
            (text, style or "muted") for text in (*map(formatting.format_quantity, counts), _format_share(usage, total))
        ]
        cells.append((formatting.format_usage_cost(usage), style))
        return TableRow(name, cells, usage.cost if bar_style else None, bar_style or "", style)

    rows = [build_row(name, row.usage, _get_bar_style(row, report.grouping)) for name, row in named_rows]
    headers = (report.grouping.title(), *(_TOKEN_TYPE_HEADERS if has_token_types else ("Tokens",)), "Share", "Cost")
    rows.append(build_row("Total", total, None, "bold"))
    return render_bar_table(headers, rows, width, formatting.format_dollars, ("Share",))


def render_token_type_table(report: UsageReport, width: int) -> list[Line]:
    """Return the tokens and cost of each token type, and the cost that agents recorded without a type."""
    breakdown, usage = report.cost_breakdown, report.total
    token_types = (
        ("Input", usage.input, breakdown.input),
        ("Cache", usage.cache_read + usage.cache_write, breakdown.cache),
        ("Output", usage.output, breakdown.output),
    )
    rows = []
    for name, token_count, cost in token_types:
        is_partial = usage.unpriced_tokens > 0
        text = formatting.format_cost(cost if report.has_listed_cost else None, is_partial=is_partial)
        rows.append(TableRow(name, [(formatting.format_quantity(token_count), "muted"), (text, "")], cost))
    if breakdown.recorded:
        cells = [(formatting.UNKNOWN_VALUE, "muted"), (f"{formatting.format_dollars(breakdown.recorded)}*", "")]
        rows.append(TableRow("Not split", cells, breakdown.recorded))
    return render_bar_table(("Type", "Tokens", "Cost"), rows, width, formatting.format_dollars)


def _format_share(usage: Usage, total: Usage) -> str:
    if not total.cost or usage.cost_usd is None:
        return formatting.UNKNOWN_VALUE
    return "<1%" if 0 < usage.cost / total.cost < 0.005 else f"{usage.cost / total.cost:.0%}"


def _get_bar_style(row: UsageRow, grouping: Grouping) -> str | None:
    """Return None for the sum of the hidden rows, whose bar would dwarf the others."""
    if row.key == OTHERS_KEY:
        return None
    provider = row.key.partition(":")[0]
    is_provider = grouping is Grouping.PROVIDER or (grouping is Grouping.SESSION and find_provider(provider))
    return get_provider_style(provider)[1] if is_provider else "muted"
