"""Tables that fill their width, with a bar for each row where it fits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from agent_inbox.views.charts import render_bar
from agent_inbox.views.columns import is_unlimited_width, pad_line
from agent_inbox.views.lines import Line, Span, justify_line, measure_width, truncate_spans

_GAP_WIDTH = 2
_MIN_BAR_WIDTH = 10
_MIN_NAME_WIDTH, _PREFERRED_NAME_WIDTH = 8, 28


class TableRow(NamedTuple):
    name: str
    cells: Sequence[Span]
    bar_value: float | None = None
    bar_style: str = "muted"
    """Colours are for providers."""
    name_style: str = ""


def render_bar_table(
    headers: Sequence[str],
    rows: Sequence[TableRow],
    width: int,
    format_value: Callable[[float], str],
    optional_headers: Sequence[str] = (),
) -> list[Line]:
    """Return a header line and a line for each of `rows`. The first column has the names, and the others are numbers.

    The header of the bars is their axis, labelled by `format_value`. The columns in `optional_headers` are left out,
    in that order, while the names have too little space. At an unlimited `width`, there are no bars.
    """
    rows = [TableRow(headers[0], [(header, "muted") for header in headers[1:]], name_style="muted"), *rows]
    names = [truncate_spans([(row.name, row.name_style)], width) for row in rows]
    max_name_width = max(map(measure_width, names))
    preferred_name_width = min(max_name_width, _PREFERRED_NAME_WIDTH)
    cell_widths = {
        index: _GAP_WIDTH + max(cell_len(row.cells[index][0]) for row in rows) for index in range(len(headers) - 1)
    }
    for header in optional_headers:
        if header in headers and width - sum(cell_widths.values()) < preferred_name_width:
            del cell_widths[headers.index(header) - 1]
    available_width = max(width - sum(cell_widths.values()), min(max_name_width, _MIN_NAME_WIDTH))
    max_value = max(row.bar_value or 0 for row in rows)
    max_bar_width = available_width - preferred_name_width - _GAP_WIDTH
    if is_unlimited_width(width):
        name_width, bar_width = max_name_width, 0
    elif max_value > 0 and max_bar_width >= _MIN_BAR_WIDTH:
        bar_width = max(available_width - max_name_width - _GAP_WIDTH, min(max_bar_width, width // 5), _MIN_BAR_WIDTH)
        name_width = available_width - bar_width - _GAP_WIDTH
    else:
        name_width, bar_width = available_width, 0
    lines: list[Line] = []
    for name, row in zip(names, rows, strict=True):
        spans = [*pad_line(name, name_width)]
        spans += ((row.cells[index][0].rjust(size), row.cells[index][1]) for index, size in cell_widths.items())
        if bar_width and not lines:
            axis = justify_line([("0", "muted")], [(format_value(max_value), "muted")], bar_width)
            spans += [(" " * _GAP_WIDTH, ""), *(_draw_axis_rule(*span) for span in axis)]
        elif bar_width:
            spans += [(" " * _GAP_WIDTH, ""), *render_bar((row.bar_value or 0) / max_value, bar_width, row.bar_style)]
        lines.append(truncate_spans(spans, width))
    return lines


def _draw_axis_rule(text: str, style: str) -> Span:
    """Replace the padding between the labels of an axis with a rule."""
    return (f" {'─' * (len(text) - 2)} ", "faint") if text.isspace() and len(text) > 2 else (text, style)
