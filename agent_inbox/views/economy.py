"""Rendering economy reports, for the economy screen and for `usage`."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agent_inbox.model.reports import CostChart, UsageReport
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import DailySpend
from agent_inbox.text import format_count
from agent_inbox.views import formatting
from agent_inbox.views.charts import CostBarChart, render_gauge, render_legend
from agent_inbox.views.charts import get_provider_style as get_provider_style
from agent_inbox.views.lines import (
    Line,
    Span,
    measure_width,
    render_field,
    truncate_spans,
    wrap_text,
)
from agent_inbox.views.quota import format_window_name as format_window_name
from agent_inbox.views.quota import render_quotas as render_quotas
from agent_inbox.views.time_report import render_time_report as render_time_report
from agent_inbox.views.time_report import render_time_saved as render_time_saved

_LABEL_WIDTH = 14
_MIN_BUDGET_GAUGE_WIDTH, _MAX_BUDGET_GAUGE_WIDTH = 6, 40


def render_chart(chart: CostChart, title: str, width: int, height: int) -> Iterator[Line]:
    """Yield a heading with `title`, then bars and axes of `height` lines, then the legend."""
    if not (chart.labels and any(map(any, chart.costs.values()))):
        yield render_ruled_heading([(title, "bold")], "", width)
        text = "No price is known for these tokens." if chart.unpriced_providers else "No cost in this period."
        yield from wrap_text(text, width, "muted")
        return
    bar_chart = CostBarChart(chart.labels, chart.costs, width, height)
    yield render_ruled_heading([(title, "bold")], bar_chart.title.lower(), width)
    yield from bar_chart.render_lines()
    entries = []
    for provider, costs in sorted(chart.costs.items(), key=lambda row: -sum(row[1])):
        is_partial = provider in chart.unpriced_providers
        cost = None if is_partial and not any(costs) else sum(costs)
        entries.append((provider, formatting.format_cost(cost, is_partial=is_partial)))
    yield from render_legend(entries, width)


def render_ruled_heading(title: Sequence[Span], caption: str, width: int) -> Line:
    """Return `title` and a rule that fills `width`. The rule ends in `caption` if that fits."""
    rule_width = width - measure_width(title) - 1
    caption = f" {caption}" if caption and len(caption) + 2 <= rule_width else ""
    rule = [(" " + "─" * (rule_width - len(caption)), "faint"), (caption, "muted")] if rule_width > 0 else []
    return truncate_spans([*title, *rule], width)


def render_cost_breakdown(report: UsageReport, width: int) -> Iterator[Line]:
    breakdown, usage = report.cost_breakdown, report.total
    costs_by_kind = (
        {"input": breakdown.input, "cache": breakdown.cache, "output": breakdown.output}
        if report.has_listed_cost
        else {}
    )
    costs = [
        f"{name} {formatting.format_cost(cost, is_partial=usage.unpriced_tokens > 0)}"
        for name, cost in costs_by_kind.items()
    ]
    recorded = f"recorded by agents {formatting.format_dollars(breakdown.recorded)}" if breakdown.recorded else None
    yield from render_field(
        "Cost by type", formatting.join_fields(*costs, recorded) or "unpriced", width, label_width=_LABEL_WIDTH
    )
    yield from render_cache_savings(report, width)


def render_cache_savings(report: UsageReport, width: int) -> Iterator[Line]:
    breakdown, usage = report.cost_breakdown, report.total
    if usage.cache_hit_rate is not None:
        verb = "saved" if breakdown.cache_savings >= 0 else "cost an extra"
        effect = f"{verb} {formatting.format_dollars(abs(breakdown.cache_savings))}"
        text = formatting.join_fields(
            f"{usage.cache_hit_rate:.0%} of input", effect if report.has_listed_cost else None
        )
        yield from render_field("Cache hits", text, width, label_width=_LABEL_WIDTH)


def format_budget(daily_spend: DailySpend) -> Span:
    cost = formatting.format_usage_cost(daily_spend.budget_period_usage)
    if daily_spend.budget is None:
        return cost, "bold"
    limit = formatting.format_dollars(daily_spend.budget).removesuffix(".00")
    return (f"{cost} over {limit}", "bold failure") if daily_spend.is_over_budget else (f"{cost} of {limit}", "bold")


def render_spend_rate(daily_spend: DailySpend, width: int) -> Iterator[Line]:
    text, style = format_budget(daily_spend)
    *lines, last_line = render_field(
        "This month" if daily_spend.is_monthly else "Today", text, width, style, _LABEL_WIDTH
    )
    gauge_width = min(width - measure_width(last_line) - 2, _MAX_BUDGET_GAUGE_WIDTH)
    cost = daily_spend.budget_period_usage.cost_usd
    if daily_spend.budget and cost is not None and gauge_width >= _MIN_BUDGET_GAUGE_WIDTH:
        gauge_style = "failure" if daily_spend.is_over_budget else "review"
        last_line = (*last_line, ("  ", ""), *render_gauge(cost / daily_spend.budget, gauge_width, gauge_style))
    yield from (*lines, last_line)
    top_session = daily_spend.top_session_title and f"top: {daily_spend.top_session_title}"
    last_hour_cost = formatting.format_cost(
        daily_spend.last_hour_cost_usd, is_partial=daily_spend.has_unpriced_last_hour
    )
    yield from render_field(
        "Last hour", formatting.join_fields(last_hour_cost, top_session), width, label_width=_LABEL_WIDTH
    )
    projection = formatting.format_cost(daily_spend.projected_cost, is_partial=daily_spend.usage.unpriced_tokens > 0)
    yield from render_field("By midnight", f"{projection} at this rate", width, label_width=_LABEL_WIDTH)


def add_coverage_gaps(report: UsageReport, snapshot: Snapshot) -> UsageReport:
    """Return `report` with the gaps of `snapshot`, except for unreachable hosts, which `report` already lists."""
    gaps = (
        *report.coverage.incomplete_reasons,
        *replace(snapshot, hosts=tuple(host for host in snapshot.hosts if not host.error)).all_incomplete_reasons,
    )
    return replace(report, coverage=replace(report.coverage, incomplete_reasons=gaps))


def render_coverage(report: UsageReport, width: int) -> Iterator[Line]:
    coverage, unpriced_tokens = report.coverage, report.total.unpriced_tokens
    for gap in coverage.incomplete_reasons:
        yield from wrap_text(f"Incomplete: {gap}.", width, "attention")
    if unpriced_tokens:
        count = formatting.format_quantity(unpriced_tokens)
        message = f"{count} tokens have no known price. A cost that leaves them out ends in +."
        advice = "Run `agent-inbox prices update`, or give their models a price in the settings."
        yield from wrap_text(f"{message} {advice}", width, "attention")
    if recorded_cost := report.total.recorded_cost:
        amount = formatting.format_dollars(recorded_cost)
        yield from wrap_text(f"* Includes {amount} as recorded by the agent, where no rate is listed.", width, "muted")
    if coverage.corrupt_line_count:
        yield from wrap_text(
            f"{format_count(coverage.corrupt_line_count, 'invalid line')} may have held spend. "
            "Run `agent-inbox sources`.",
            width,
            "attention",
        )
    if coverage.first_days:
        first_days = ", ".join(f"{provider} {day}" for provider, day in coverage.first_days.items())
        yield from wrap_text(f"Recorded since: {first_days}.", width, "muted")
    if coverage.price_list_name:
        date_suffix = f", last changed {coverage.price_list_date}" if coverage.price_list_date else ""
        yield from wrap_text(f"Prices: {coverage.price_list_name}{date_suffix}.", width, "muted")
    yield from wrap_text("Costs are estimates at API prices, not a bill.", width, "muted")
