"""Rendering quotas: the full gauges, the compact ones, and the one-line summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime

from agent_inbox.economy.quota_status import find_most_used_quota, list_quota_statuses
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import QuotaStatus, QuotaWindow
from agent_inbox.providers import PROVIDERS
from agent_inbox.text import abbreviate_path, format_count, truncate_line
from agent_inbox.views import formatting
from agent_inbox.views.charts import render_gauge
from agent_inbox.views.columns import is_unlimited_width
from agent_inbox.views.lines import Line, Span, justify_line, measure_width, truncate_spans, wrap_text

_WARNING_PERCENT, _CRITICAL_PERCENT = 75, 90
_MIN_GAUGE_WIDTH, _MAX_GAUGE_WIDTH = 5, 60
_SIX_DAYS_SECONDS = 6 * 86_400


def format_window_name(window: QuotaWindow) -> str:
    minutes = window.minutes or 0
    return (
        "week" if minutes == 10_080 else f"{minutes // 60}h" if minutes and not minutes % 60 else f"{minutes or '?'}m"
    )


def format_quota_summary(snapshot: Snapshot, now: float) -> Span | None:
    """Return the account that is nearest its limit, such as `codex 5h 62%` or `claude exhausted until 18:09`."""
    if (status := find_most_used_quota(snapshot, now)) is None:
        return None
    if status.is_exhausted or (window := status.peak_window) is None:
        return f"{_format_account_name(status)} {_format_exhaustion(status, now)}", "bold failure"
    text = f"{_format_account_name(status)} {format_window_name(window)} {_format_percent(window)}"
    return text, "bold failure" if window.used_percent >= _CRITICAL_PERCENT else "muted"


def render_quotas(windows: Sequence[QuotaWindow], width: int, now: float, cards: Iterable[Card] = ()) -> Iterator[Line]:
    """Yield each account with a gauge for each of its `windows`. `cards` show which accounts are exhausted."""
    statuses = list_quota_statuses(windows, cards, now)
    current_windows = [window for window in windows if window.is_current(now)]
    reset_width = max((len(_format_reset(window, now)) for window in current_windows), default=0)
    gauge_width = min(
        max(width - reset_width - 13, _MIN_GAUGE_WIDTH), 20 if is_unlimited_width(width) else _MAX_GAUGE_WIDTH
    )
    for status in statuses:
        source = status.limit_name or (status.root and abbreviate_path(status.root)) or status.host
        age = f"updated {formatting.format_age(status.windows[0].read_at, now)} ago" if status.windows else None
        yield truncate_spans(
            [(status.provider, "bold"), (f" {formatting.join_fields(source, age)}".rstrip(), "muted")], width
        )
        if status.is_exhausted:
            text = "E" + _format_exhaustion(status, now)[1:] + ("" if status.resets_at else ", reset time unknown")
            count = status.stopped_session_count
            text = formatting.join_fields(text, f"{format_count(count, 'session')} stopped" if count else None)
            parts = [text] if len(text) <= width - 2 else text.split(" · ")
            yield from ((("  ", ""), *line) for part in parts for line in wrap_text(part, width - 2, "bold failure"))
        for window in status.windows:
            name = (f"  {format_window_name(window):<5}", "")
            if window.is_current(now):
                gauge = _render_used_percent(window, gauge_width, is_outdated=status.is_exhausted)
                yield truncate_spans([name, *gauge, (f" {_format_reset(window, now)}".rstrip(), "muted")], width)
            else:
                yield truncate_spans([name, ("unknown: reset since last read", "muted")], width)
    messages = [
        provider.missing_quota_message
        for provider in PROVIDERS
        if provider.missing_quota_message and not any(window.provider == provider.name for window in windows)
    ]
    for message in messages:
        yield from wrap_text(message, width, "muted")


def render_compact_quotas(statuses: Sequence[QuotaStatus], width: int, height: int, now: float) -> list[Line]:
    """Return a header and the rows that fit in `height`, the most used first. No text depends on the current minute."""
    names = _format_unique_names(statuses)
    exhausted_rows, windows = list[list[Line]](), list[tuple[str, QuotaWindow]]()
    for name, status in zip(names, statuses, strict=True):
        if status.is_exhausted:
            exhausted_rows.append(_render_compact_exhaustion(name, status, width, now))
        else:
            windows += ((name, window) for window in status.windows)
    windows.sort(key=lambda pair: -pair[1].used_percent if pair[1].is_current(now) else 1)
    suffixes = [f" {format_window_name(window)}" for _, window in windows]
    labels = [
        (*truncate_spans([(name, "")], width - _MIN_GAUGE_WIDTH - 6 - len(suffix)), (suffix, "muted"))
        for (name, _), suffix in zip(windows, suffixes, strict=True)
    ]
    label_width = max(map(measure_width, labels), default=0) + 1
    resets = [
        _format_reset_time(window.resets_at, now, is_short=True) if window.resets_at and window.is_current(now) else ""
        for _, window in windows
    ]
    reset_width = 7 if any(resets) and width - label_width - 12 >= _MIN_GAUGE_WIDTH else 0
    rows = exhausted_rows
    for label, (_, window), reset in zip(labels, windows, resets, strict=True):
        if window.is_current(now):
            gauge = _render_used_percent(window, width - label_width - reset_width - 5)
            value = [*gauge, (reset.rjust(reset_width) if reset_width else "", "muted")]
        else:
            value = [("unknown", "muted")]
        rows.append([truncate_spans([*label, (" " * (label_width - measure_width(label)), ""), *value], width)])
    header = ("Used Resets" if reset_width else "Used") if windows else ""
    lines = [justify_line([("Quota", "heading")], [(header, "muted")], width)]
    for index, row in enumerate(rows):
        if len(lines) + sum(map(len, rows[index:])) > height and len(lines) + len(row) >= height:
            return [*lines, truncate_spans([(f"+{len(rows) - index} more", "muted")], width)]
        lines += row
    return lines


def _render_compact_exhaustion(name: str, status: QuotaStatus, width: int, now: float) -> list[Line]:
    text = _format_exhaustion(status, now)
    if measure_width(line := ((f"{name} ", ""), (text, "bold failure"))) <= width:
        return [truncate_spans(line, width)]
    first_word, _, remainder = text.partition(" ")
    lines = [(*truncate_spans([(name, "")], width - len(first_word) - 1), (f" {first_word}", "bold failure"))]
    return [*lines, truncate_spans([(f"  {remainder}", "failure")], width)] if remainder else lines


def _render_used_percent(window: QuotaWindow, width: int, *, is_outdated: bool = False) -> list[Span]:
    """Return the bar and the percentage. `is_outdated` mutes a sample that is below a limit known to be reached."""
    percent = window.used_percent
    style = "failure" if percent >= _CRITICAL_PERCENT else "attention" if percent >= _WARNING_PERCENT else "review"
    is_muted = is_outdated and percent < 100
    return [
        *render_gauge(percent / 100, width, "muted" if is_muted else style),
        (_format_percent(window).rjust(5), "muted" if is_muted else ""),
    ]


def _format_percent(window: QuotaWindow) -> str:
    # Rounding must not show a quota that has capacity as full.
    return f"{min(window.used_percent, 99) if window.used_percent < 100 else window.used_percent:.0f}%"


def _format_account_name(status: QuotaStatus) -> str:
    return truncate_line(status.provider + (f"@{status.host}" if status.host else ""))


def _format_unique_names(statuses: Sequence[QuotaStatus]) -> list[str]:
    """Return a short name for each of `statuses`. Accounts of one provider are named by their directories."""
    names = [status.limit_name or _format_account_name(status) for status in statuses]
    counts = Counter(names)
    return [
        status.root.rpartition("/")[2] if counts[name] > 1 and status.root and not status.limit_name else name
        for name, status in zip(names, statuses, strict=True)
    ]


def _format_exhaustion(status: QuotaStatus, now: float) -> str:
    return f"exhausted until {_format_reset_time(status.resets_at, now)}" if status.resets_at else "exhausted"


def _format_reset(window: QuotaWindow, now: float) -> str:
    return f"resets in {formatting.format_duration(window.resets_at - now)}" if window.resets_at else ""


def _format_reset_time(resets_at: float, now: float, *, is_short: bool = False) -> str:
    """Format `resets_at` as `18:09`, `Mon 18:09` or a full date. `is_short` limits it to six characters."""
    try:
        local_time = datetime.fromtimestamp(resets_at)
    except OverflowError, ValueError, OSError:
        return formatting.UNKNOWN_VALUE if is_short else "an unknown time"
    if local_time.date() == date.fromtimestamp(now) or (is_short and resets_at - now < 43_200):
        return f"{local_time:%H:%M}"
    if resets_at - now < _SIX_DAYS_SECONDS:
        return f"{local_time:%a}" if is_short else f"{local_time:%a %H:%M}"
    return f"{local_time:%b} {local_time.day}" + ("" if is_short else f" {local_time:%H:%M}")
