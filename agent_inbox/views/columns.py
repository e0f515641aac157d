"""Placing blocks of lines side by side."""

from collections.abc import Sequence
from itertools import zip_longest

from agent_inbox.views.lines import BLANK, Line, measure_width, truncate_spans

_MAX_TERMINAL_WIDTH = 2000


def is_unlimited_width(width: int) -> bool:
    """Return whether `width` is that of piped output, which no bar or padding should fill."""
    return width > _MAX_TERMINAL_WIDTH


def pad_line(line: Line, width: int) -> Line:
    padding = width - measure_width(line)
    return (*line, (" " * padding, "")) if padding >= 0 else truncate_spans(line, width)


def join_columns(columns: Sequence[tuple[Sequence[Line], int]], gap_width: int) -> list[Line]:
    """Return `columns` side by side. Each is its lines and its width."""
    gap, widths = (" " * gap_width, ""), [width for _, width in columns]
    return [
        tuple(span for line, width in zip(row, widths, strict=True) for span in (gap, *pad_line(line, width)))[1:]
        for row in zip_longest(*(lines for lines, _ in columns), fillvalue=BLANK)
    ]
