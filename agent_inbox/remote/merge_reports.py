"""Merging the reports of several hosts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from agent_inbox.economy.daily_spend import select_top_sessions
from agent_inbox.economy.intervals import merge_intervals
from agent_inbox.economy.totals import CALENDAR_KEY_FUNCTIONS
from agent_inbox.errors import InboxError
from agent_inbox.model.reports import (
    CostBreakdown,
    CostChart,
    EconomyReport,
    ReportCoverage,
    TimeReport,
    TimeTotals,
    UsageReport,
    UsageRow,
)
from agent_inbox.model.usage import DailySpend, TopSession, Usage, sum_usage


def merge_economy_reports(
    local_report: EconomyReport, remote_reports: Mapping[str, EconomyReport | InboxError]
) -> EconomyReport:
    gaps, reports = list(local_report.report.coverage.incomplete_reasons), [local_report]
    for host_name, result in remote_reports.items():
        if isinstance(result, InboxError):
            gaps.append(f"{host_name} is left out: {result}")
        else:
            gaps += (f"on {host_name}, {gap}" for gap in result.report.coverage.incomplete_reasons)
            reports.append(result)
    time_saved = local_report.time_saved
    feed_minutes = [report.time_saved.feed_minutes for report in reports if report.time_saved]
    if time_saved:
        completions = sum(
            report.time_saved.completion_count if report.time_saved else len(report.time_report.completions)
            for report in reports
        )
        reported_minutes = [value for value in feed_minutes if value is not None]
        time_saved = replace(
            time_saved, completion_count=completions, feed_minutes=sum(reported_minutes) if reported_minutes else None
        )
    costs: dict[str, tuple[float, ...]] = defaultdict(tuple)
    labels = next((report.chart.labels for report in reports if report.chart.labels), ())
    for provider, provider_costs in (row for report in reports for row in report.chart.costs.items()):
        pairs = zip_longest(costs[provider] or [0] * len(labels), provider_costs[: len(labels)], fillvalue=0)
        costs[provider] = tuple(subtotal + max(cost, 0) for subtotal, cost in pairs)
    return EconomyReport(
        _merge_usage_reports([report.report for report in reports], gaps),
        CostChart(
            labels, dict(costs), tuple({provider for report in reports for provider in report.chart.unpriced_providers})
        ),
        _merge_time_reports([report.time_report for report in reports]),
        time_saved,
    )


def add_host_breakdowns(merged: DailySpend, host_spends: Sequence[tuple[DailySpend, frozenset[str]]]) -> DailySpend:
    """Return `merged` with the hourly costs and top sessions of all hosts.

    `host_spends` has each host's spend, with the ids of its sessions that another host counts.
    """
    hour_count = max(len(spend.by_hour) for spend, _ in host_spends)
    totals, top_sessions = [0.0] * hour_count, list[TopSession]()
    costs = defaultdict[str, list[float]](lambda: [0.0] * hour_count)
    for spend, duplicate_ids in host_spends:
        for hour, total in enumerate(spend.by_hour):
            totals[hour] += total
        for provider, provider_costs in spend.by_provider_and_hour.items():
            # Only `by_hour` is validated on receipt, so it bounds the other costs.
            for hour, (cost, total) in enumerate(zip(provider_costs, spend.by_hour, strict=False)):
                costs[provider][hour] += min(max(cost, 0), total)
        for card_id in duplicate_ids & spend.by_session.keys():
            for hour, cost in spend.by_session[card_id].by_hour:
                if 0 <= hour < hour_count:
                    provider_totals = costs[card_id.partition(":")[0]]
                    duplicate_cost = min(max(cost, 0), provider_totals[hour])
                    provider_totals[hour] -= duplicate_cost
                    totals[hour] -= duplicate_cost
        # A host with an older release has no `top_sessions`.
        sessions = spend.top_sessions or (
            TopSession(card_id, card_id.partition(":")[0], session.title, session.today)
            for card_id, session in spend.by_session.items()
            if card_id
        )
        top_sessions += (session for session in sessions if session.card_id not in duplicate_ids)
    return replace(
        merged,
        by_hour=_round_costs(totals),
        by_provider_and_hour={provider: _round_costs(values) for provider, values in sorted(costs.items())},
        top_sessions=select_top_sessions(top_sessions),
    )


def _round_costs(costs: Iterable[float]) -> tuple[float, ...]:
    """Remove the error that subtraction leaves, which a chart would draw as a bar."""
    return tuple(max(round(cost, 9), 0) for cost in costs)


def _merge_usage_reports(reports: list[UsageReport], gaps: list[str]) -> UsageReport:
    rows: dict[str, UsageRow] = {}
    for row in (row for report in reports for row in report.rows):
        rows[row.key] = replace(row, usage=row.usage + rows.get(row.key, UsageRow("", Usage())).usage)
    grouping, coverages = reports[0].grouping, [report.coverage for report in reports]
    sorted_rows = sorted(
        rows.values(), key=lambda row: (0 if grouping in CALENDAR_KEY_FUNCTIONS else -row.usage.cost, row.key)
    )
    first_days = sorted(
        (row for coverage in coverages for row in coverage.first_days.items()), key=lambda row: row[1], reverse=True
    )
    priced_coverage = next((coverage for coverage in coverages if coverage.price_list_name), ReportCoverage())
    coverage = replace(
        priced_coverage,
        first_days=dict(first_days),
        corrupt_line_count=sum(coverage.corrupt_line_count for coverage in coverages),
        incomplete_reasons=tuple(gaps),
    )
    feed_usages = [report.feed_usage for report in reports if report.feed_usage]
    return UsageReport(
        grouping,
        tuple(sorted_rows),
        sum_usage(feed_usages) if feed_usages else None,
        sum((report.cost_breakdown for report in reports), CostBreakdown()),
        coverage,
    )


def _merge_time_reports(reports: list[TimeReport]) -> TimeReport:
    """Merge `reports`. The observed share of the result is relative to the elapsed time summed over all hosts."""
    return TimeReport(
        sum((report.total for report in reports), TimeTotals()),
        tuple(merge_intervals(interval for report in reports for interval in report.busy_intervals)),
        sum(report.untimed_turn_count for report in reports),
        _sum_time_totals(report.by_day for report in reports),
        _sum_time_totals(report.by_project for report in reports),
        tuple(card_id for report in reports for card_id in report.completions),
    )


def _sum_time_totals(mappings: Iterable[dict[str, TimeTotals]]) -> dict[str, TimeTotals]:
    sums: dict[str, TimeTotals] = defaultdict(TimeTotals)
    for key, totals in (entry for mapping in mappings for entry in mapping.items()):
        sums[key] += totals
    return dict(sorted(sums.items()))
