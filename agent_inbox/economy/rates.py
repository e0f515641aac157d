"""A model's token rates as a function of time and prompt size."""

from bisect import bisect_left, bisect_right

from msgspec import Struct

from agent_inbox.settings import PriceSettings

DAY_SECONDS = 86_400


class Rates(Struct, frozen=True, array_like=True):
    """USD per million tokens."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float

    def compute_cost(self, uncached: int, cache_read: int, cache_write: int, cache_write_1h: int, output: int) -> float:
        return (
            uncached * self.input
            + cache_read * self.cache_read
            + (cache_write - cache_write_1h) * self.cache_write
            + cache_write_1h * self.cache_write_1h
            + output * self.output
        ) / 1e6


class RateSchedule(Struct, frozen=True):
    """`rates` is indexed by date, time of day and prompt size. The first three fields hold each axis's boundaries."""

    dates: list[float]
    seconds_of_day: list[float]
    thresholds: list[int]
    rates: list[list[list[Rates | None]]]
    context_window: int | None = None
    is_fallback: bool = False
    """The rates are not those of the provider that served the response, so a recorded cost takes precedence."""

    def get_rates(self, timestamp: float, prompt_tokens: int) -> Rates | None:
        """Return the rates at `timestamp`. If `prompt_tokens` equals a threshold, the lower tier applies."""
        rates_by_tier = self.rates[bisect_right(self.dates, timestamp)][
            bisect_right(self.seconds_of_day, timestamp % DAY_SECONDS)
        ]
        return rates_by_tier[bisect_left(self.thresholds, prompt_tokens)]


UNPRICED_SCHEDULE = RateSchedule([], [], [], [[[None]]])


def build_flat_schedule(price: PriceSettings, context_window: int | None) -> RateSchedule:
    cache_write = price.input if price.write is None else price.write
    return RateSchedule(
        [], [], [], [[[Rates(price.input, price.cached, cache_write, cache_write, price.output)]]], context_window
    )
