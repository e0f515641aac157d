"""Rate schedules from the genai-prices lists. Importing this module is slow, so the schedules are cached."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time

from genai_prices.data_snapshot import DataSnapshot
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)
from msgspec.structs import astuple

from agent_inbox.economy.price_sources import load_sources
from agent_inbox.economy.rates import DAY_SECONDS, UNPRICED_SCHEDULE, Rates, RateSchedule

_MODEL_ALIASES = {"gemini-3-flash": "gemini-3.5-flash"}
# pi's provider ids that the price list lacks or would match to another provider.
_PROVIDER_ALIASES = {"azure-openai-responses": "azure", "zai-coding-cn": "zhipuai"}
_LOCAL_PROVIDER = re.compile(r"ollama|lm-?studio|llama[._-]?(?:cpp|server|swap)|vllm|mlx|^(?:local|oss)$")
# Anthropic bills US-only inference at this multiple of every rate. The list has no entry for it.
_REGION_FACTORS = {"us": 1.1}
_BEDROCK_PREFIX = re.compile(
    r"(?:[a-z-]+\.)?(?:anthropic|openai|amazon|meta|mistral|deepseek|qwen|moonshotai)\.(?=[a-z])"
)
# What may follow a known name without making it another model: a date, a Bedrock version, or a release channel.
_RELEASE_SUFFIX = re.compile(
    r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|\d\d-\d\d|\d{3,4}|v\d|latest|preview|exp|customtools)|:\d)*"
)


def build_rate_schedule(model_name: str, speed: str, endpoint: str) -> RateSchedule:
    """Return the rates of the provider in `endpoint`, or else those that `model_name` implies."""
    provider, _, region = endpoint.lower().partition(":")
    name = re.sub(r"\[\w+\]$", "", model_name.strip().lower())
    served_model = _find_model(name, _PROVIDER_ALIASES.get(provider, provider)) if provider else None
    if served_model is None and _LOCAL_PROVIDER.search(provider):
        return UNPRICED_SCHEDULE
    model = served_model or _find_implied_model(name)
    if model is None:
        return UNPRICED_SCHEDULE
    vendor_model = _find_model(re.sub(r"@.*|-v\d(?::\d)?$", "", _BEDROCK_PREFIX.sub("", name.rpartition("/")[2])), None)
    context = {"speed": speed, "service_tier": speed} if speed else None
    dates, seconds = _list_change_times([model, vendor_model or model])
    sample_times = [[datetime.fromtimestamp(day + second, UTC) for second in (0, *seconds)] for day in (0, *dates)]
    prices = [[_get_prices(model, vendor_model, sample_time, context) for sample_time in row] for row in sample_times]
    thresholds = sorted(
        {start for row in prices for pair in row for price in pair for start in _list_thresholds(price)}
    )
    prompt_sizes, factor = [0, *(threshold + 1 for threshold in thresholds)], _REGION_FACTORS.get(region, 1)
    rates = [
        [[_compute_rates(*pair, prompt_tokens, factor) for prompt_tokens in prompt_sizes] for pair in row]
        for row in prices
    ]
    is_fallback = bool(provider) and served_model is None
    return RateSchedule(dates, seconds, thresholds, rates, model.context_window, is_fallback)


def count_priced_models(snapshot: DataSnapshot) -> int:
    """Count the models with token rates. Raise `ValueError` if any rate is not a finite, non-negative number."""
    model_count = 0
    for provider in snapshot.providers:
        for model in provider.models:
            conditional = model.prices if isinstance(model.prices, list) else None
            prices = [entry.prices for entry in conditional] if conditional is not None else [model.prices]
            variants = [variant.prices for variant in model.price_variants or ()]
            try:
                model.is_match(model.id)
                rates = [rate for price in (*prices, *variants) for rate in _list_all_rates(price)]
                model.get_prices(datetime.now(UTC))
            except (ValueError, TypeError, LookupError, re.error) as error:
                raise ValueError(f"the entry for {provider.id}/{model.id} is invalid: {error}") from error
            if not all(0 <= rate < math.inf for rate in rates):
                raise ValueError(f"{provider.id}/{model.id} has a negative or non-finite rate")
            model_count += bool(rates)
    return model_count


def _list_all_rates(price: ModelPrice | object) -> Iterator[float]:
    assert isinstance(price, ModelPrice)
    for prompt_tokens in (0, *(threshold + 1 for threshold in _list_thresholds(price))):
        yield from astuple(rates) if (rates := _get_rates(price, prompt_tokens)) else ()


def _list_change_times(models: list[ModelInfo]) -> tuple[list[float], list[float]]:
    """Return the dates, and the seconds of each day, at which a price changes."""
    conditional = [entry for model in models if isinstance(model.prices, list) for entry in model.prices]
    variants = [variant for model in models for variant in model.price_variants or ()]
    constraints = [entry.constraint for entry in conditional] + [variant.constraint for variant in variants]
    dates = {
        _get_start_timestamp(constraint) for constraint in constraints if isinstance(constraint, StartDateConstraint)
    }
    daily = (constraint for constraint in constraints if isinstance(constraint, TimeOfDateConstraint))
    seconds = {
        _get_second_of_day(boundary)
        for constraint in daily
        for boundary in (constraint.start_time, constraint.end_time)
    }
    return sorted(dates), sorted(seconds)


def _get_prices(
    model: ModelInfo, vendor_model: ModelInfo | None, sample_time: datetime, context: dict[str, str] | None
) -> tuple[ModelPrice, ModelPrice]:
    """Return the effective prices, and the vendor's prices if a reseller's entry lacks the long-context tier."""
    prices = model.get_prices(sample_time, context)
    # genai-prices returns the standard rates for a speed that it has no rates for. Treat that as unpriced.
    if context and prices == model.get_prices(sample_time):
        return ModelPrice(), ModelPrice()
    needs_tier = vendor_model and vendor_model is not model and not _list_thresholds(prices)
    return prices, vendor_model.get_prices(sample_time) if vendor_model and needs_tier else ModelPrice()


def _compute_rates(price: ModelPrice, vendor_price: ModelPrice, prompt_tokens: int, factor: float) -> Rates | None:
    rates = _get_rates(price, prompt_tokens)
    if rates is None:
        return None
    factors = [factor] * len(astuple(rates))
    if (base := _get_rates(vendor_price, 0)) and (tier := _get_rates(vendor_price, prompt_tokens)):
        factors = [factor * (high / low if low else 1) for low, high in zip(astuple(base), astuple(tier), strict=True)]
    return Rates(*(rate * multiplier for rate, multiplier in zip(astuple(rates), factors, strict=True)))


def _find_implied_model(name: str) -> ModelInfo | None:
    *route, name = name.split("/")
    provider = "aws" if _BEDROCK_PREFIX.match(name) else "google" if "@" in name else None
    return _find_model(name, provider) or (_find_model(f"{route[-1]}/{name}", "openrouter") if route else None)


def _find_model(name: str, provider: str | None) -> ModelInfo | None:
    name = _MODEL_ALIASES.get(name, name)
    for source in load_sources():
        with suppress(LookupError, re.error):
            model = source.snapshot.find_provider_model(name, None, provider, None)[1]
            if not _is_prefix_only_match(model, name) and _get_rates(model.get_prices(datetime.now(UTC)), 0):
                return model
    return None


def _is_prefix_only_match(model: ModelInfo, name: str) -> bool:
    """Return True if `model` matches only a prefix of `name`, whose suffix may denote another model."""
    if not model.is_match(f"{name}-unheard-of"):
        return False
    prefix_length = next(end for end in range(1, len(name) + 1) if model.is_match(name[:end]))
    return not _RELEASE_SUFFIX.fullmatch(name[prefix_length:])


def _get_start_timestamp(constraint: StartDateConstraint) -> float:
    return datetime.combine(constraint.start_date, time(), UTC).timestamp()


def _get_second_of_day(boundary: time) -> float:
    return datetime.combine(datetime(2000, 1, 1), boundary, boundary.tzinfo or UTC).timestamp() % DAY_SECONDS


def _list_thresholds(price: ModelPrice) -> list[int]:
    return [tier.start for rate in vars(price).values() if isinstance(rate, TieredPrices) for tier in rate.tiers]


def _get_rates(price: ModelPrice, prompt_tokens: int) -> Rates | None:
    def get_rate(key: str, default: float | None = None) -> float | None:
        value = getattr(price, f"{key}_mtok")
        if isinstance(value, TieredPrices):
            value = next((tier.price for tier in reversed(value.tiers) if prompt_tokens > tier.start), value.base)
        return default if value is None else float(value)

    uncached, output = get_rate("input"), get_rate("output")
    if uncached is None or output is None:
        return None
    cache_write = get_rate("cache_write", uncached)
    cache_read, cache_write_1h = get_rate("cache_read", uncached), get_rate("cache_write_1h", cache_write)
    assert cache_read is not None and cache_write is not None and cache_write_1h is not None
    return Rates(uncached, cache_read, cache_write, cache_write_1h, output)
