"""Bar charts and gauges, drawn to an eighth of a cell."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from itertools import accumulate, batched, groupby

from agent_inbox.providers import list_provider_names
from agent_inbox.views.lines import Line, Span, measure_width, truncate_spans
from agent_inbox.views.themes import SERIES_COUNT

_VERTICAL_EIGHTHS, _HORIZONTAL_EIGHTHS = " ▁▂▃▄▅▆▇█", " ▏▎▍▌▋▊▉█"
_ROUND_MANTISSAS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
_MIN_SEPARATED_SLOT_WIDTH = 3
_MAX_BAR_WIDTH = 24
_MIN_VISIBLE_HOURS, _MAX_ZOOMED_SLOT_WIDTH = 10, 4


@cache
def _get_series_styles() -> dict[str, str]:
    return {name: f"series{index % (SERIES_COUNT - 1)}" for index, name in enumerate(list_provider_names())}


def get_provider_style(provider: str) -> Span:
    """Return the legend marker of `provider`. The last series is for names that are not in the registry."""
    return "█", _get_series_styles().get(provider, f"series{SERIES_COUNT - 1}")


def render_bar(fraction: float, width: int, style: str) -> Line:
    """Return a horizontal bar over `fraction` of `width`, with padding. A positive `fraction` is always visible."""
    eighths = _count_steps(fraction, width * 8)
    bar = "█" * (eighths // 8) + _HORIZONTAL_EIGHTHS[eighths % 8].strip()
    return (bar, style), (" " * (width - len(bar)), "")


def render_gauge(fraction: float, width: int, style: str) -> Line:
    """Return a thick line over `fraction` of a thin one. It is full only if `fraction` is at least 1."""
    halves = min(_count_steps(fraction, width * 2), max(width * 2 - (fraction < 1), 0))
    bar = "━" * (halves // 2) + ("╾" if halves % 2 else "")
    return (bar, style), ("─" * (width - len(bar)), "faint")


def _count_steps(fraction: float, step_count: int) -> int:
    return max(round(min(fraction, 1) * step_count), 1) if fraction > 0 and step_count > 0 else 0


def render_legend(entries: Iterable[tuple[str, str]], width: int) -> list[Line]:
    """Return each provider in `entries` with its marker and its value, wrapped to `width`."""
    rows: list[list[Span]] = []
    for provider, value in entries:
        entry = [get_provider_style(provider), (f" {provider} ", "muted"), (value, "")]
        if rows and measure_width(rows[-1] + entry) + 2 <= width:
            rows[-1] += [("  ", ""), *entry]
        else:
            rows.append(entry)
    return [truncate_spans(row, width) for row in rows]


class CostBarChart:
    """Stacked bars that fill `width` by `height` cells, including both axes.

    `labels` are the bars' start times, as `HH:MM` or ISO dates. `costs` has one value for each label, by provider.
    An hourly chart may leave out empty hours at its ends, but not the bar at `current_index`.
    """

    def __init__(
        self,
        labels: Sequence[str],
        costs: Mapping[str, Sequence[float]],
        width: int,
        height: int,
        current_index: int | None = None,
    ) -> None:
        self._row_count, self._is_hourly = max(height - 1, 1), ":" in labels[0]
        self._styles = [get_provider_style(provider)[1] for provider in costs]
        all_bars = [
            [max(values[index], 0) if index < len(values) else 0 for values in costs.values()]
            for index in range(len(labels))
        ]
        # The width of the cost axis depends on the scale, and the scale on how many bars must be merged to fit.
        for merge_count in range(1, len(labels) + 1):
            bars = [list(map(sum, zip(*batch, strict=True))) for batch in batched(all_bars, merge_count, strict=False)]
            self._row_cost = _round_up(max(map(sum, bars)) / self._row_count)
            self._axis_labels = self._format_cost_labels()
            self._axis_width = max(map(len, self._axis_labels))
            self._plot_width = max(width - self._axis_width - 2, 1)
            visible = self._select_visible_bars(bars, None if current_index is None else current_index // merge_count)
            if len(visible) <= self._plot_width:
                break
        self._bars = bars[visible.start : visible.stop]
        self._labels = labels[::merge_count][visible.start : visible.stop]
        self._label_offset, self._width = visible.start, width
        self._units_per_bar = merge_count * (1 if self._is_hourly else _count_days_per_label(labels))

    @property
    def title(self) -> str:
        unit = "hour" if self._is_hourly else "day"
        return f"Cost per {unit}" if self._units_per_bar == 1 else f"Cost per {self._units_per_bar} {unit}s"

    def render_lines(self) -> list[Line]:
        slot_width = self._plot_width // len(self._bars)
        # Where the remainder is small, equal slots look better than a plot that is filled to its last cell.
        bars_width = slot_width * len(self._bars)
        bars_width = bars_width if self._plot_width - bars_width <= slot_width else self._plot_width
        starts = [index * bars_width // len(self._bars) for index in range(len(self._bars) + 1)]
        bar_width = min(slot_width - 1 - slot_width // 8, _MAX_BAR_WIDTH)
        columns = list(map(self._stack_cells, self._bars))
        lines: list[Line] = []
        for row in reversed(range(self._row_count)):
            spans: list[Span] = []
            for start, end, cells in zip(starts, starts[1:], columns, strict=False):
                glyph, style = cells[row] if row < len(cells) else (" ", "")
                if slot_width < _MIN_SEPARATED_SLOT_WIDTH:
                    spans.append((glyph * (end - start), style))
                else:
                    spans += [(glyph * bar_width, style), (" " * (end - start - bar_width), "")]
            label = self._axis_labels[row + 1]
            axis = (label.rjust(self._axis_width), "muted"), (" ┤" if label else " │", "faint")
            lines.append((*axis, *_merge_spans(spans)))
        lines.append((("$0".rjust(self._axis_width), "muted"), (" └", "faint"), *self._render_time_axis(starts)))
        return lines if self._plot_width > 1 else [truncate_spans(line, self._width) for line in lines]

    def _format_cost_labels(self) -> list[str]:
        """Return the cost at the baseline and at the top of each row. Alternate rows of a tall chart have no label."""
        interval = 1 if self._row_count <= 5 else 2
        values = {row: round(row * self._row_cost, 6) for row in range(interval, self._row_count + 1, interval)}
        divisor, suffix = (1000, "k") if self._row_cost >= 1000 else (1, "")
        decimals = 0 if all(value % divisor == 0 for value in values.values()) else 1 if suffix else 2
        labels = {row: f"${value / divisor:,.{decimals}f}{suffix}" for row, value in values.items()}
        return ["$0", *(labels.get(row, "") for row in range(1, self._row_count + 1))]

    def _select_visible_bars(self, bars: Sequence[Sequence[float]], current_index: int | None) -> range:
        """Return the indexes to draw. A narrow hourly chart leaves out empty hours, so that its bars are wider."""
        required = [index for index, bar in enumerate(bars) if any(bar) or index == current_index]
        if not (self._is_hourly and required) or self._plot_width >= _MAX_ZOOMED_SLOT_WIDTH * len(bars):
            return range(len(bars))
        required_count = min(max(required[-1] - required[0] + 1, _MIN_VISIBLE_HOURS), len(bars))
        if not (slot_width := min(self._plot_width // required_count, _MAX_ZOOMED_SLOT_WIDTH)):
            return range(len(bars))
        count = min(self._plot_width // slot_width, len(bars))
        start = min(max(required[-1] + 2 - count, 0), required[0], len(bars) - count)
        return range(start, start + count)

    def _stack_cells(self, costs: Sequence[float]) -> list[Span]:
        """Return a bar's cells from the bottom up. A cell shows at most two providers, those that cover most of it."""
        if not (total := sum(costs)):
            return []
        height = max(round(total / self._row_cost * 8), 1)
        tops = [round(subtotal / total * height) for subtotal in accumulate(costs)]
        cells: list[Span] = []
        for bottom in range(0, height, 8):
            eighths = [
                min(top, bottom + 8) - max(previous_top, bottom)
                for previous_top, top in zip((0, *tops), tops, strict=False)
            ]
            largest, *others = sorted(range(len(costs)), key=lambda index: -eighths[index])
            if height - bottom < 8 or not others or eighths[others[0]] <= 0:
                cells.append((_VERTICAL_EIGHTHS[min(height - bottom, 8)], self._styles[largest]))
            else:
                lower, upper = sorted((largest, others[0]))
                cells.append(
                    (_VERTICAL_EIGHTHS[tops[lower] - bottom], f"{self._styles[lower]} on {self._styles[upper]}")
                )
        return cells

    def _render_time_axis(self, starts: Sequence[int]) -> list[Span]:
        """Return the baseline, with evenly spaced labels that each begin under their bar."""
        labels = self._labels if self._is_hourly else _format_date_labels(self._labels)
        min_interval = (max(map(len, labels)) + 3) / (self._plot_width / len(labels))
        intervals = (1, 2, 3, 4, 6, 12) if self._is_hourly else (1, 2, 3, 5, 7, 10, 14)
        interval = next((interval for interval in intervals if interval >= min_interval), len(labels))
        spans, position = list[Span](), 0
        for index in range(-self._label_offset % interval, len(labels), interval):
            if (end := starts[index] + len(labels[index])) <= self._plot_width:
                spans += [("─" * (starts[index] - position), "faint"), (labels[index], "muted")]
                position = end
        return [*truncate_spans([*spans, ("─" * (self._plot_width - position), "faint")], self._plot_width)]


def _round_up(cost: float) -> float:
    """Return the smallest round number of whole cents that is at least `cost`."""
    cents = max(cost * 100, 1)
    magnitude = 10 ** math.floor(math.log10(cents))
    candidates = (mantissa * magnitude for mantissa in _ROUND_MANTISSAS)
    return float(next(value for value in candidates if value >= cents - 1e-9 and value % 1 == 0) / 100)


def _parse_dates(labels: Sequence[str]) -> list[date]:
    """Return `labels` as dates, or no dates if one is malformed, as a label from another host can be."""
    try:
        return list(map(date.fromisoformat, labels))
    except ValueError:
        return []


def _count_days_per_label(labels: Sequence[str]) -> int:
    days = _parse_dates(labels[:2])
    return (days[1] - days[0]).days if len(days) == 2 else 1


def _format_date_labels(labels: Sequence[str]) -> Sequence[str]:
    if not (days := _parse_dates(labels)):
        return labels
    has_year = (days[-1] - days[0]).days > 300
    return [f"{day:%b} {day.day}" + (f" {day.year}" if has_year else "") for day in days]


def _merge_spans(spans: Iterable[Span]) -> list[Span]:
    runs = groupby(spans, lambda span: (span[0][:1], span[1]))
    return [("".join(text for text, _ in run), style) for (_, style), run in runs]
