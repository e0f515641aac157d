"""Sample spend and quotas for the demo."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from agent_inbox.economy.daily_spend import select_top_sessions
from agent_inbox.economy.totals import HOUR_SECONDS, Period, list_hour_labels
from agent_inbox.model.card import Card
from agent_inbox.model.reports import CostChart
from agent_inbox.model.usage import DailySpend, QuotaWindow, TopSession, Usage

# The relative cost of each hour, the current one last.
_HOURLY_WEIGHTS = {
    "claude": (1, 4, 9, 7, 0.5, 3, 8, 12, 10, 7),
    "codex": (0, 1, 2, 5, 0.5, 2, 6, 3, 5, 4),
    "gemini": (0, 0, 0, 0, 0, 0, 0, 0, 2, 1),
}
_DEFAULT_HOURLY_WEIGHTS = (0, 0, 0, 0, 0, 2, 0, 0, 3, 0)


def _get_hour_index(now: float) -> int:
    return int(now - Period(date.fromtimestamp(now)).start) // HOUR_SECONDS


def build_demo_chart(cost_by_provider: dict[str, float], now: float) -> CostChart:
    """Return a chart of today that spreads each provider's cost over the hours up to `now`."""
    labels, hour_index = list_hour_labels(date.fromtimestamp(now)), _get_hour_index(now)
    costs = {}
    for provider, cost in sorted(cost_by_provider.items()):
        weights, hourly_costs = _HOURLY_WEIGHTS.get(provider, _DEFAULT_HOURLY_WEIGHTS), [0.0] * len(labels)
        for hours_ago, weight in enumerate(reversed(weights)):
            hourly_costs[max(hour_index - hours_ago, 0)] += cost * weight / sum(weights)
        costs[provider] = tuple(hourly_costs)
    return CostChart(labels, costs)


def build_demo_spend(cards: Sequence[Card], now: float) -> DailySpend:
    sessions = [TopSession(card.id, card.provider, card.title, card.usage) for card in cards if card.usage]
    by_provider = defaultdict[str, Usage](Usage)
    for session in sessions:
        by_provider[session.provider] += session.usage
    chart = build_demo_chart({provider: usage.cost for provider, usage in by_provider.items()}, now)
    hour_count, top_sessions = _get_hour_index(now) + 1, select_top_sessions(sessions)
    hourly_costs = {provider: costs[:hour_count] for provider, costs in chart.costs.items()}
    by_hour = tuple(map(sum, zip(*hourly_costs.values(), strict=True)))
    return DailySpend(
        by_provider=dict(by_provider),
        by_hour=by_hour,
        by_provider_and_hour=hourly_costs,
        top_sessions=top_sessions,
        last_hour_cost=by_hour[-1],
        top_session_title=top_sessions[0].title,
        remaining_hours=len(chart.labels) - hour_count + 1,
        budget=30,
    )


def build_demo_quotas(started_at: float) -> tuple[QuotaWindow, ...]:
    return (
        QuotaWindow("claude", "~/.claude", 300, 47, started_at + 11_400, started_at - 60),
        QuotaWindow("claude", "~/.claude", 10_080, 78, started_at + 190_000, started_at - 60),
        QuotaWindow("codex", "~/.codex", 300, 62, started_at + 7800, started_at - 120),
        QuotaWindow("codex", "~/.codex", 10_080, 23, started_at + 410_000, started_at - 120),
    )
