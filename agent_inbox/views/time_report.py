"""Rendering how long agents worked and waited, and the estimate of the time saved."""

from collections.abc import Iterator

from agent_inbox.model.card import get_project_name
from agent_inbox.model.reports import TimeReport, TimeSavedEstimate, TimeTotals
from agent_inbox.text import format_count
from agent_inbox.views import formatting
from agent_inbox.views.bar_table import TableRow, render_bar_table
from agent_inbox.views.lines import BLANK, Line, render_field, render_heading, wrap_text

_LABEL_WIDTH = 17


def render_time_report(report: TimeReport, width: int, *, max_rows: int) -> Iterator[Line]:
    total = report.total
    parallel = report.parallelism and f"{report.parallelism:.1f} sessions in parallel"
    unknown = report.untimed_turn_count and f"{format_count(report.untimed_turn_count, 'turn')} of unknown length"
    work = formatting.format_total_time(total.work) if total.work or not report.untimed_turn_count else "unknown"
    fields = (
        ("Working", formatting.join_fields(work, parallel or None, unknown or None), ""),
        ("Waiting for you", _format_waiting_time(total, total, "unknown"), "bold"),
        ("Board open", f"{total.observed_fraction:.0%} of the period", ""),
    )
    for label, value, style in fields:
        yield from render_field(label, value, width, style, _LABEL_WIDTH)
    if total.observed < total.elapsed:
        yield from wrap_text("While no board is open, waiting time is counted as working time.", width, "muted")
    projects = sorted(report.by_project.items(), key=lambda row: (-row[1].blocked, -row[1].work))[:max_rows]
    if rows := [_build_row(get_project_name(key), totals, total) for key, totals in projects]:
        yield BLANK
        yield from render_bar_table(("Project", "Waiting", "Working"), rows, width, formatting.format_total_time)
    if len(report.by_day) > 1:
        rows = [
            _build_row(day, totals, totals, f"{totals.observed_fraction:.0%}")
            for day, totals in list(report.by_day.items())[-max_rows:]
        ]
        yield BLANK
        headers = "Day", "Board open", "Waiting", "Working"
        yield from render_bar_table(headers, rows, width, formatting.format_total_time, ("Board open",))


def _build_row(name: str, totals: TimeTotals, period_totals: TimeTotals, *leading_cells: str) -> TableRow:
    cells = (
        *((text, "muted") for text in leading_cells),
        (_format_waiting_time(totals, period_totals, formatting.UNKNOWN_VALUE), ""),
        (formatting.format_total_time(totals.work), ""),
    )
    return TableRow(name, cells, totals.work)


def _format_waiting_time(totals: TimeTotals, period_totals: TimeTotals, unknown_text: str) -> str:
    """Return `unknown_text` if `totals` has no wait and `period_totals` was never monitored."""
    return formatting.format_total_time(totals.blocked) if period_totals.observed or totals.blocked else unknown_text


def render_time_saved(estimate: TimeSavedEstimate, cost: float, width: int) -> Iterator[Line]:
    yield render_heading("Time saved (an assumption)", width)
    minutes_per_task = f"{estimate.manual_minutes:g} min by hand − {estimate.review_minutes:g} min to review"
    formula = f"{format_count(estimate.completion_count, 'finished task')} × ({minutes_per_task})"
    sign = "−" if estimate.saved_minutes < 0 else ""
    yield from wrap_text(f"{sign}{formatting.format_total_time(abs(estimate.saved_minutes) * 60)} = {formula}", width)
    if (ratio := estimate.compute_return_on_spend(cost)) is not None:
        yield from wrap_text(
            f"At {formatting.format_dollars(estimate.hourly_rate or 0)} an hour, that is {ratio:.1f}× the cost.", width
        )
    if estimate.feed_minutes is not None:
        yield from wrap_text(f"Feeds report another {estimate.feed_minutes:g} min.", width)
