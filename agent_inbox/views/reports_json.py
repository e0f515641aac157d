"""Economy reports as JSON. Each list of rows is also a table for CSV."""

from collections.abc import Sequence

from agent_inbox.model.reports import TimeReport, TimeSavedEstimate, TimeTotals, UsageReport
from agent_inbox.model.usage import DailySpend, QuotaWindow
from agent_inbox.views.as_json import Json, round_cost, serialize_timestamp, serialize_usage


def serialize_usage_report(report: UsageReport) -> Json:
    coverage = report.coverage
    breakdown = report.cost_breakdown if report.has_listed_cost else None
    return {
        "by": report.grouping,
        "totals": serialize_usage(report.total),
        "rows": [
            {"key": row.key, **serialize_usage(row.usage), **({"title": row.title} if row.title else {})}
            for row in report.rows
        ],
        "feeds": report.feed_usage and serialize_usage(report.feed_usage),
        "parts": {
            "input_usd": round_cost(breakdown.input if breakdown else None),
            "cache_usd": round_cost(breakdown.cache if breakdown else None),
            "output_usd": round_cost(breakdown.output if breakdown else None),
            "cache_saved_usd": round_cost(breakdown.cache_savings if breakdown else None),
            "cache_hit_rate": report.total.cache_hit_rate,
        },
        "coverage": {
            "first_days": {provider: day.isoformat() for provider, day in coverage.first_days.items()},
            "damaged_lines": coverage.corrupt_line_count,
            "prices": coverage.price_list_name,
            "prices_dated": coverage.price_list_date and coverage.price_list_date.isoformat(),
            "gaps": coverage.incomplete_reasons,
            "unpriced_tokens": report.total.unpriced_tokens,
            "is_estimate": True,
        },
    }


def serialize_spend_rate(daily_spend: DailySpend) -> Json:
    return {
        "today_usd": round_cost(daily_spend.usage.cost_usd),
        "budget_usd": daily_spend.budget,
        "budget_per": daily_spend.budget and ("month" if daily_spend.is_monthly else "day"),
        "against_budget_usd": round_cost(daily_spend.budget_period_usage.cost_usd),
        "last_hour_usd": round_cost(daily_spend.last_hour_cost_usd),
        "projected_today_usd": round_cost(daily_spend.projected_cost),
    }


def serialize_quotas(windows: Sequence[QuotaWindow], now: float) -> list[Json]:
    return [
        {
            "provider": window.provider,
            "root": window.root,
            "window_minutes": window.minutes,
            "used_percent": window.used_percent if window.is_current(now) else None,
            "resets_at": serialize_timestamp(window.resets_at),
            "read_at": serialize_timestamp(window.read_at),
            "limit_name": window.limit_name,
        }
        for window in windows
    ]


def _serialize_time_totals(totals: TimeTotals, is_observed: object) -> Json:
    return {
        "work_seconds": round(totals.work, 1),
        "blocked_seconds": round(totals.blocked, 1) if is_observed or totals.blocked else None,
    }


def serialize_time_report(report: TimeReport) -> Json:
    def serialize_with_observed_share(totals: TimeTotals) -> Json:
        return _serialize_time_totals(totals, totals.observed) | {"observed_share": round(totals.observed_fraction, 4)}

    return {
        **serialize_with_observed_share(report.total),
        **({"work_seconds": None} if report.untimed_turn_count and not report.total.work else {}),
        "parallelism": report.parallelism and round(report.parallelism, 3),
        "turns_of_unknown_length": report.untimed_turn_count,
        "by_day": [{"key": day, **serialize_with_observed_share(totals)} for day, totals in report.by_day.items()],
        "by_project": [
            {"key": key, **_serialize_time_totals(totals, report.total.observed)}
            for key, totals in sorted(report.by_project.items())
        ],
    }


def serialize_time_saved(estimate: TimeSavedEstimate, cost: float) -> Json:
    return {
        "completions": estimate.completion_count,
        "manual_minutes": estimate.manual_minutes,
        "review_minutes": estimate.review_minutes,
        "hourly_rate": estimate.hourly_rate,
        "feed_minutes": estimate.feed_minutes,
        "saved_minutes": estimate.saved_minutes,
        "return_on_spend": estimate.compute_return_on_spend(cost),
        "is_assumption": True,
    }
