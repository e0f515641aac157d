"""Compact formatting of numbers and times, and parsing of durations."""

import math
import re
from datetime import date, datetime, timedelta

from agent_inbox.errors import InboxError
from agent_inbox.model.usage import Usage

UNKNOWN_VALUE = "–"
_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("", "m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7 * 86_400),
}


def format_duration(seconds: float, *, exact: bool = False) -> str:
    """Format `seconds` compactly. Without `exact`, the result changes at most once a minute."""
    minutes = int(max(seconds, 0) // 60)
    if minutes < 1:
        return f"{max(seconds, 0):.0f}s" if exact else "<1m"
    if minutes < 60:
        return f"{minutes}m"
    if minutes < 600:
        return f"{minutes // 60}h{minutes % 60:02}"
    return f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // 1440}d"


def format_age(timestamp: float | None, now: float, *, exact: bool = False) -> str:
    return UNKNOWN_VALUE if timestamp is None else format_duration(now - timestamp, exact=exact)


def format_timestamp(timestamp: float, now: float) -> str:
    """Format `timestamp` as a time of day, with the date unless it is today."""
    try:
        local_time = datetime.fromtimestamp(timestamp)
    except OverflowError, ValueError, OSError:
        return "an unknown time"
    return f"{local_time:%H:%M}" if local_time.date() == date.fromtimestamp(now) else f"{local_time:%Y-%m-%d %H:%M}"


def format_snooze_end(until: float, now: float) -> str:
    return "snoozed until " + ("the next request" if math.isinf(until) else format_timestamp(until, now))


def parse_end_time(text: str, now: float) -> float:
    """Return the timestamp after a duration such as `1h30m`, or of the next time of day such as `16:30`."""
    normalized = "".join(text.lower().split())
    if clock_match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", normalized):
        end = datetime.fromtimestamp(now).replace(hour=int(clock_match[1]), minute=int(clock_match[2]), second=0)
        return (end if end.timestamp() > now else end + timedelta(1)).timestamp()
    return now + parse_duration(text, "45m, 2h, 3d or 16:30")


def parse_duration(text: str, examples: str = "45m, 2h or 3d") -> float:
    """Return the duration `text` in seconds. A number without a unit is minutes."""
    normalized = text.strip().lower()
    terms = re.findall(r"([\d.]+)\s*([a-z]*)", normalized)
    is_well_formed = re.fullmatch(r"(?:\d{1,7}(?:\.\d+)?(?:\s*[a-z]+\s*|$))+", normalized)
    # `6M` is months in ISO 8601 and in systemd.
    is_ambiguous = re.search(r"\d\s*M(?![A-Za-z])", text)
    if not is_well_formed or is_ambiguous or any(unit not in _UNIT_SECONDS for _, unit in terms):
        raise InboxError(f"`{text}` is not a time; use {examples}")
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in terms)


def format_dollars(amount: float) -> str:
    if 0 < amount < 0.005:
        return "<$0.01"
    return f"${amount:,.2f}" if amount < 10_000 else f"${amount:,.0f}"


def format_cost(amount: float | None, *, is_partial: bool, has_recorded: bool = False) -> str:
    """Format `amount`, with `*` if it includes agent-recorded costs and `+` if it excludes unpriced tokens."""
    if amount is None:
        return "unpriced" if is_partial else UNKNOWN_VALUE
    return format_dollars(amount) + ("*" if has_recorded else "") + ("+" if is_partial else "")


def format_usage_cost(usage: Usage) -> str:
    # Subtracting another host's copy of a session can leave a rounding error.
    return format_cost(usage.cost_usd, is_partial=usage.unpriced_tokens > 0, has_recorded=usage.recorded_cost > 1e-12)


def format_quantity(count: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.{1 if count < size * 99.95 else 0}f}{suffix}"
    return f"{count:.0f}"


def format_sparkline(values: tuple[float, ...]) -> str:
    max_value = max(values, default=0)
    return "".join("▁▂▃▄▅▆▇█"[math.ceil(7 * (value / max_value))] if max_value > 0 else "▁" for value in values)


def join_fields(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def format_total_time(seconds: float) -> str:
    """Format a total of `seconds` in hours and minutes, never in days."""
    minutes = round(seconds / 60)
    return (
        f"{minutes // 60:,}h{minutes % 60:02}" if minutes >= 60 else f"{minutes}m" if minutes or not seconds else "<1m"
    )
