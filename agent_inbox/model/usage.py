"""Tokens, cost and quota."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import astuple


class Grouping(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    PROJECT = "project"
    MODEL = "model"
    PROVIDER = "provider"
    SESSION = "session"


class Usage(Struct, frozen=True, gc=False):
    """Token counts and cost. `input` is uncached, `output` includes reasoning, and `cost` omits unpriced tokens."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cost: float = 0.0
    unpriced_tokens: int = 0
    recorded_cost: float = 0.0
    """The part of `cost` that the agent itself recorded, for responses with no listed rate."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
            self.cost + other.cost,
            self.unpriced_tokens + other.unpriced_tokens,
            self.recorded_cost + other.recorded_cost,
        )

    def __sub__(self, other: Usage) -> Usage:
        return self + Usage(*(-value for value in astuple(other)))

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    @property
    def cache_hit_rate(self) -> float | None:
        prompt_tokens = self.input + self.cache_read + self.cache_write
        return self.cache_read / prompt_tokens if prompt_tokens else None

    @property
    def cost_usd(self) -> float | None:
        """The cost of the priced tokens, or `None` if no token has a price."""
        return None if self.unpriced_tokens and self.unpriced_tokens == self.tokens else self.cost


def sum_usage(usages: Iterable[Usage]) -> Usage:
    return sum(usages, Usage())


class SessionSpend(Struct, frozen=True, omit_defaults=True):
    title: str | None = None
    today: Usage = Usage()
    earlier_in_month: Usage = Usage()
    last_hour_cost: float = field(name="burn", default=0)
    has_unpriced_last_hour: bool = field(name="has_unpriced_burn", default=False)
    by_hour: tuple[tuple[int, float], ...] = ()
    """The index and the cost of each of today's hours that has a cost."""


class TopSession(Struct, frozen=True):
    card_id: str
    provider: str
    title: str | None
    usage: Usage
    """Today's usage."""


class DailySpend(Struct, frozen=True, kw_only=True):
    by_provider: dict[str, Usage] = {}
    by_hour: tuple[float, ...] = ()
    """The recorded cost of each hour so far."""
    by_provider_and_hour: dict[str, tuple[float, ...]] = {}
    """`by_hour` for each provider. A host with an older release does not report it."""
    top_sessions: tuple[TopSession, ...] = ()
    """The sessions and feed runs with the highest cost today, in descending order."""
    last_hour_cost: float = field(name="burn", default=0)
    """The recorded cost of the last 60 minutes."""
    has_unpriced_last_hour: bool = field(name="has_unpriced_burn", default=False)
    top_session_title: str | None = field(name="burner", default=None)
    """The title of the session with the largest share of `last_hour_cost`."""
    remaining_hours: float = field(name="hours_left", default=0)
    budget: float | None = None
    is_monthly: bool = False
    earlier_in_month: Usage = Usage()
    by_session: dict[str, SessionSpend] = {}

    @property
    def usage(self) -> Usage:
        return sum_usage(self.by_provider.values())

    @property
    def hourly_costs(self) -> dict[str, tuple[float, ...]]:
        """`by_provider_and_hour`, with the part of `by_hour` that has no known provider under the key `other`."""
        costs = self.by_provider_and_hour
        remainders = tuple(
            round(total - sum(sum(values[hour : hour + 1]) for values in costs.values()), 6)
            for hour, total in enumerate(self.by_hour)
        )
        return costs | {"other": remainders} if any(remainder > 0 for remainder in remainders) else costs

    @property
    def budget_period_usage(self) -> Usage:
        return self.usage + self.earlier_in_month if self.is_monthly else self.usage

    @property
    def is_over_budget(self) -> bool:
        return self.budget is not None and self.budget_period_usage.cost > self.budget

    @property
    def last_hour_cost_usd(self) -> float | None:
        """`last_hour_cost`, or `None` if no token of the last hour has a price."""
        return None if self.has_unpriced_last_hour and not self.last_hour_cost else self.last_hour_cost

    @property
    def projected_cost(self) -> float | None:
        return None if self.usage.cost_usd is None else self.usage.cost + self.last_hour_cost * self.remaining_hours


class QuotaWindow(Struct, frozen=True):
    provider: str
    root: str
    minutes: int | None
    used_percent: float
    resets_at: float | None
    read_at: float
    limit_name: str | None = None
    """Set for a separate limit, such as one model's, and `None` for the account's."""

    def is_current(self, now: float) -> bool:
        """Return whether the window is not yet reset. Without `resets_at`, it resets `minutes` after `read_at`."""
        return now < (self.resets_at or self.read_at + 60 * (self.minutes or 0))


class QuotaStatus(Struct, frozen=True):
    """The current state of one account's quota, or of one of its separate limits."""

    provider: str
    root: str | None
    """The agent's directory, prefixed with `HOST:` on another host. `None` if no sample identifies the account."""
    limit_name: str | None = None
    host: str | None = None
    windows: tuple[QuotaWindow, ...] = ()
    stopped_session_count: int = 0
    """The number of sessions that a usage limit has stopped, and whose limit has not reset."""
    is_exhausted: bool = False
    resets_at: float | None = None
    """When an exhausted quota is available again, if that is known."""
    peak_window: QuotaWindow | None = None
    """The most used of the `windows` that have not reset."""

    @property
    def used_percent(self) -> float | None:
        """100 if exhausted. Otherwise that of `peak_window`, but at most 99, so that it never rounds to 100."""
        return 100 if self.is_exhausted else min(self.peak_window.used_percent, 99) if self.peak_window else None
