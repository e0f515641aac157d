"""The data types of the economy reports. Durations are in seconds, and costs are in USD."""

from datetime import date
from typing import Self

from msgspec import Struct, field
from msgspec.structs import astuple

from agent_inbox.model.usage import Grouping, Usage, sum_usage


class _AdditiveStruct(Struct, frozen=True):
    def __add__(self, other: Self) -> Self:
        return type(self)(*(left + right for left, right in zip(astuple(self), astuple(other), strict=True)))


class CostBreakdown(_AdditiveStruct, frozen=True):
    """A cost by token type."""

    input: float = 0
    cache: float = 0
    output: float = 0
    cache_savings: float = field(name="saved", default=0)
    """The cost of the cached tokens at the uncached input rate, minus the cost of the cache reads and writes."""
    recorded: float = 0
    """The cost that agents recorded for responses with no listed rate. It is not split by token type."""


class TimeTotals(_AdditiveStruct, frozen=True):
    work: float = 0
    blocked: float = 0
    observed: float = 0
    elapsed: float = 0

    @property
    def observed_fraction(self) -> float:
        return self.observed / self.elapsed if self.elapsed else 0


class TimeReport(Struct, frozen=True):
    total: TimeTotals = TimeTotals()
    busy_intervals: tuple[tuple[float, float], ...] = field(name="busy", default=())
    """The intervals in which at least one session was working."""
    untimed_turn_count: int = field(name="unknown_turns", default=0)
    by_day: dict[str, TimeTotals] = {}
    by_project: dict[str, TimeTotals] = {}
    completions: tuple[str, ...] = ()
    """One card id for each day on which that card finished a turn."""

    @property
    def parallelism(self) -> float | None:
        busy_seconds = sum(end - start for start, end in self.busy_intervals)
        return self.total.work / busy_seconds if busy_seconds else None


class TimeSavedEstimate(Struct, frozen=True):
    """An estimate from the settings. Only `feed_minutes` is reported data."""

    completion_count: int = field(name="completions")
    manual_minutes: float
    review_minutes: float
    hourly_rate: float | None
    feed_minutes: float | None

    @property
    def saved_minutes(self) -> float:
        return self.completion_count * (self.manual_minutes - self.review_minutes)

    def compute_return_on_spend(self, cost: float) -> float | None:
        return self.saved_minutes / 60 * self.hourly_rate / cost if self.hourly_rate and cost > 0 else None


class ReportCoverage(Struct, frozen=True):
    first_days: dict[str, date] = {}
    """The first day with data, by provider."""
    corrupt_line_count: int = field(name="damaged_lines", default=0)
    price_list_name: str | None = field(name="prices", default=None)
    price_list_date: date | None = field(name="prices_dated", default=None)
    incomplete_reasons: tuple[str, ...] = field(name="gaps", default=())
    """The reasons why the totals may be too low."""


class UsageRow(Struct, frozen=True):
    key: str
    usage: Usage
    title: str | None = None


class UsageReport(Struct, frozen=True):
    grouping: Grouping
    rows: tuple[UsageRow, ...] = ()
    feed_usage: Usage | None = field(name="feeds", default=None)
    """The usage that feeds report for runs that match no discovered session."""
    cost_breakdown: CostBreakdown = field(name="parts", default=CostBreakdown())
    coverage: ReportCoverage = ReportCoverage()

    @property
    def total(self) -> Usage:
        return sum_usage(row.usage for row in self.rows)

    @property
    def has_listed_cost(self) -> bool:
        """Whether `cost_breakdown` is known. It is not if no token has a listed rate."""
        usage = self.total
        return not (usage.unpriced_tokens or usage.recorded_cost) or usage.cost - usage.recorded_cost > 1e-12


class ReportFilter(Struct, frozen=True):
    """The filters of a report, other than its period."""

    provider: str | None = None
    model: str | None = None
    card_ids: frozenset[str] | None = field(name="cards", default=None)
    excluded_ids: frozenset[str] = field(name="without", default=frozenset())
    """The sessions that another host counts."""
    chart_start: float | None = field(name="earliest", default=None)
    """The timestamp at which an all-time chart starts."""

    @property
    def has_session_filter(self) -> bool:
        return self.card_ids is not None or bool(self.excluded_ids)


class CostChart(Struct, frozen=True):
    labels: tuple[str, ...] = ()
    costs: dict[str, tuple[float, ...]] = {}
    """By provider, one cost for each label."""
    unpriced_providers: tuple[str, ...] = ()
    """The providers whose costs omit unpriced tokens."""


class EconomyReport(Struct, frozen=True):
    report: UsageReport
    chart: CostChart = CostChart()
    time_report: TimeReport = field(name="times", default=TimeReport())
    time_saved: TimeSavedEstimate | None = field(name="attention", default=None)
