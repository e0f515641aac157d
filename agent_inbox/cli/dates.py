"""Parsing dates and time zones from command-line arguments."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
lazy from zoneinfo import ZoneInfo, available_timezones

from agent_inbox.errors import UsageError
lazy from agent_inbox.economy.totals import Period

DATE_EXAMPLES = "2027-01-04, 4 Jan, monday, today, yesterday, week, month, or 7d for seven days ago"
_DATE_ALIASES = {"today": "0d", "yesterday": "1d"}
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")
_MONTH_FORMATS = ("%Y %m", "%b %Y", "%B %Y")


def parse_period(since: str | None, until: str | None, timezone: str | None) -> Period:
    """Parse the values of --since, --until and --timezone."""
    zone = parse_timezone(timezone)
    period = Period(parse_date_option("--since", since, zone), parse_date_option("--until", until, zone), zone)
    if period.start >= period.end:
        raise UsageError("--since is after --until")
    return period


def parse_timezone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    try:
        return ZoneInfo(name)
    except LookupError, ValueError, OSError:
        for zone_name in available_timezones():
            if zone_name.casefold() == name.casefold():
                return ZoneInfo(zone_name)
    raise UsageError(f"--timezone: unknown time zone `{name}`; use a name such as UTC or Asia/Tokyo")


def parse_date_option(option: str, text: str | None, zone: tzinfo | None) -> date | None:
    """Parse `text`, the value of `option`. A month or week is its first day, or its last for --until."""
    if text is None:
        return None
    dates = _parse_date_candidates(text.strip().lower(), datetime.now(zone).date(), use_last_day=option == "--until")
    if len(dates) > 1:
        raise UsageError(
            f"{option}: `{text}` is ambiguous: it may be {' or '.join(sorted(map(str, dates)))}; use one of these"
        )
    if not dates:
        raise UsageError(f"{option}: `{text}` is not a date; use {DATE_EXAMPLES}")
    return min(max(dates.pop(), date(1970, 1, 2)), date(9000, 1, 1))


def _parse_date_candidates(text: str, today: date, *, use_last_day: bool) -> set[date]:
    if relative_match := re.fullmatch(r"(\d{1,4}) ?(d|w|days?|weeks?)(?: ago)?", _DATE_ALIASES.get(text, text)):
        return {today - timedelta(int(relative_match[1]) * (7 if relative_match[2][0] == "w" else 1))}
    if text in ("week", "this week"):
        return {today + timedelta((6 if use_last_day else 0) - today.weekday())}
    if text in ("month", "this month"):
        text = f"{today:%Y %m}"
    for days_ago in range(7):
        if text in f"{(day := today - timedelta(days_ago)):%A %a}".lower().split():
            return {day}
    with suppress(ValueError):
        return {date.fromisoformat(text.upper())}
    normalized = " ".join(
        re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text).replace("sept ", "sep "))
    ).strip()
    if dates := _parse_with_formats(normalized, (*_DATE_FORMATS, "%d %m %Y", "%m %d %Y")):
        return dates
    if months := _parse_with_formats(normalized, _MONTH_FORMATS):
        return {day.replace(day=calendar.monthrange(day.year, day.month)[1]) if use_last_day else day for day in months}
    if dates := _parse_with_formats(normalized, ("%d %m %y", "%m %d %y", "%y %m %d")):
        return dates
    # Without a year, use the latest matching date that is not in the future.
    candidates = set()
    for date_format in (*_DATE_FORMATS[1:5], "%d %m %Y", "%m %d %Y"):
        past_dates = [
            day
            for year in (today.year, today.year - 1)
            for day in _parse_with_formats(f"{normalized} {year}", (date_format,))
            if day <= today
        ]
        candidates.update(past_dates[:1])
    return candidates


def _parse_with_formats(text: str, formats: tuple[str, ...]) -> set[date]:
    dates = set()
    for date_format in formats:
        with suppress(ValueError):
            dates.add(datetime.strptime(text, date_format).date())
    return dates
