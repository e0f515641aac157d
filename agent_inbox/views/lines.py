"""Lines of styled text that fit a width. A style is a name that `themes.py` defines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from agent_inbox.text import sanitize_text

Span = tuple[str, str]
Line = tuple[Span, ...]
BLANK: Line = ()
_LABEL_WIDTH = 11
_MAX_RULE_WIDTH = 120
_MIN_VALUE_WIDTH = 22


def measure_width(spans: Iterable[Span]) -> int:
    width = 0
    for text, _ in spans:
        width += cell_len(text)
    return width


def truncate_spans(spans: Iterable[Span], width: int) -> Line:
    """Return `spans` as one sanitized line, truncated with an ellipsis if it exceeds `width`."""
    sanitized = [(sanitize_text(text).replace("\n", " ").replace("\t", " "), style) for text, style in spans if text]
    if measure_width(sanitized) <= width:
        return tuple(sanitized)
    line: list[Span] = []
    for text, style in sanitized:
        if cell_len(text) >= width:
            return (*line, (set_cell_size(text, width - 1) + "…", style)) if width > 0 else tuple(line)
        line.append((text, style))
        width -= cell_len(text)
    return tuple(line)


def justify_line(left: Iterable[Span], right: Iterable[Span], width: int) -> Line:
    """Return a line with `left` and `right` aligned to its ends. `left` is truncated first."""
    right_spans = truncate_spans(right, width)
    available_width = width - measure_width(right_spans)
    left_spans = truncate_spans(left, available_width - bool(right_spans))
    return (*left_spans, (" " * (available_width - measure_width(left_spans)), ""), *right_spans)


def select_first_fitting(width: int, *candidates: Sequence[Span]) -> Sequence[Span]:
    return next((candidate for candidate in candidates if measure_width(candidate) <= width), candidates[-1])


@cache
def _get_console() -> Console:
    return Console(width=80, color_system=None)


@lru_cache(256)
def wrap_text(text: str, width: int, style: str = "") -> tuple[Line, ...]:
    """Wrap `text` to `width` at word boundaries."""
    width, lines = max(width, 2), list[Line]()
    for paragraph in sanitize_text(text).expandtabs(4).split("\n"):
        parts = [paragraph] if cell_len(paragraph) <= width else map(str, Text(paragraph).wrap(_get_console(), width))
        lines += (((part.rstrip(), style),) for part in parts)
    return tuple(lines)


def wrap_spans(spans: Iterable[Span], width: int) -> list[Line]:
    """Wrap `spans` to `width` at word boundaries, preserving their styles."""
    parts = [(sanitize_text(text).expandtabs(4), style) for text, style in spans if text]
    styles = [style for text, style in parts for _ in text]
    full_text, position, lines = "".join(text for text, _ in parts), 0, []
    for ((text, _),) in wrap_text(full_text, width):
        position = full_text.find(text, position)
        runs = groupby(zip(text, styles[position : position + len(text)], strict=False), lambda pair: pair[1])
        lines.append(tuple(("".join(character for character, _ in run), style) for style, run in runs))
        position += len(text)
    return lines


def highlight_matches(line: Line, query: str) -> Line:
    if not query:
        return line
    pattern = re.compile(f"({re.escape(query)})", re.IGNORECASE)
    return tuple(
        (part, "found" if index % 2 else style)
        for span, style in line
        for index, part in enumerate(pattern.split(span))
    )


def truncate_start(text: str, width: int) -> str:
    """Truncate the start of `text` to fit `width`. This suits a path, whose end is most significant."""
    text = sanitize_text(text)
    return text if cell_len(text) <= width else "…" + set_cell_size(text[::-1], max(width - 1, 0))[::-1]


@lru_cache(64)
def render_verbatim(text: str, width: int, *, is_diff: bool = False, style: str = "code") -> tuple[Line, ...]:
    """Render every character of a command or diff. The margin distinguishes a new line from a continuation."""
    lines: list[Line] = []
    for row in sanitize_text(text).expandtabs(4).split("\n"):
        row_style = {"+": "added", "-": "removed", "@": "muted"}.get(row[:1], "") if is_diff else style
        for index, part in enumerate(chop_cells(row, max(width - 2, 2)) or [""]):
            lines.append((("┆ " if index else "│ ", "faint"), (part, row_style)))
    return tuple(lines)


def render_numbered_options(options: Iterable[str], width: int) -> Iterator[Line]:
    """Yield each of `options` beside the digit that selects it."""
    for number, option in enumerate(options, 1):
        for row, line in enumerate(wrap_text(option, width - 3)):
            yield (("   " if row else f"{number:<3}", "key"), *line)


def render_heading(title: str, width: int, style: str = "heading") -> Line:
    title_spans = truncate_spans([(title, style)], width)
    rule_width = min(width, _MAX_RULE_WIDTH) - measure_width(title_spans) - 1
    return (*title_spans, (" " + "─" * rule_width, "faint")) if rule_width > 0 else title_spans


def render_field(
    label: str, value: str | None, width: int, style: str = "", label_width: int = _LABEL_WIDTH
) -> list[Line]:
    """Return `value` beside its `label`, or no lines if `value` is empty."""
    if not value:
        return []
    value = _wrap_at_separators(value, width - label_width)
    if width - label_width < _MIN_VALUE_WIDTH or cell_len(label) >= label_width:
        return [
            truncate_spans([(label, "muted")], width),
            *((("  ", ""), *line) for line in wrap_text(value, width - 2, style)),
        ]
    lines = wrap_text(value, width - label_width, style)
    return [
        ((set_cell_size(sanitize_text("" if index else label), label_width), "muted"), *line)
        for index, line in enumerate(lines)
    ]


def _wrap_at_separators(value: str, width: int) -> str:
    """Wrap `value` to `width`, breaking only at the ` · ` separators."""
    first, *parts = value.split(" · ")
    lines = [first]
    for part in parts:
        if cell_len(joined := f"{lines[-1]} · {part}") <= width:
            lines[-1] = joined
        else:
            lines.append(part)
    return "\n".join(lines)


def render_table(
    header: Sequence[str],
    rows: Sequence[Sequence[Span]],
    width: int,
    *,
    text_column_count: int = 1,
    shrink_column: int = 0,
) -> list[Line]:
    """Return a table whose first `text_column_count` columns are left-aligned, and the others right-aligned.

    The column at index `shrink_column` is truncated to fit `width`.
    """
    cells = [
        [truncate_spans([cell], 1000) for cell in row] for row in ([(name, "muted") for name in header], *rows) if row
    ]
    widths = [max(map(measure_width, column)) for column in zip(*cells, strict=True)]
    if widths:
        widths[shrink_column] = max(
            min(widths[shrink_column], 8), widths[shrink_column] - max(0, sum(widths) + 2 * len(widths) - 2 - width)
        )
    lines: list[Line] = []
    for row in cells:
        line: list[Span] = []
        for index, (cell, column_width) in enumerate(zip(row, widths, strict=True)):
            text = truncate_spans(cell, column_width) if index == shrink_column else cell
            gap, padding = "  " if index else "", " " * (column_width - measure_width(text))
            line += [(gap, ""), *text, (padding, "")] if index < text_column_count else [(gap + padding, ""), *text]
        lines.append(tuple(line))
    return lines
