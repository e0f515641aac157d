"""Rendering a diff or a block of code. Every character is shown, and a highlight changes only the styles."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from agent_inbox.text import sanitize_text
from agent_inbox.views.highlighting.process import Highlight, split_rows
from agent_inbox.views.lines import Line, Span

_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
_MIN_WIDTH_FOR_BOTH_NUMBERS = 70
_MAX_PADDED_WIDTH = 1000
"""Piped output has a larger width, and no tint to extend."""
# By sign: the style of the gutter, of the sign and of plain text.
_ROW_STYLES = {
    "+": ("added on added_line", "bold added on added_line", "added on added_line"),
    "-": ("removed on removed_line", "bold removed on removed_line", "removed on removed_line"),
    " ": ("faint", "faint", ""),
}


class DiffRow(NamedTuple):
    text: str
    """The row with its sign, and with its tabs."""
    old_line_number: int | None = None
    new_line_number: int | None = None

    @property
    def line_number(self) -> int | None:
        """The line number after the edit, or before it for a removed line."""
        return self.new_line_number or self.old_line_number


@lru_cache(64)
def parse_diff_rows(diff: str, max_rows: int) -> tuple[DiffRow, ...]:
    rows: list[DiffRow] = []
    old_number = new_number = 0
    is_numbered = False
    for text in sanitize_text(diff).split("\n", max_rows)[:max_rows]:
        sign = text[:1]
        if sign not in "+- \\":
            hunk = _HUNK_HEADER.match(text)
            is_numbered, old_number, new_number = (True, int(hunk[1]), int(hunk[2])) if hunk else (False, 0, 0)
        if is_numbered and sign in "+- ":
            rows.append(DiffRow(text, None if sign == "+" else old_number, None if sign == "-" else new_number))
            old_number, new_number = old_number + (sign != "+"), new_number + (sign != "-")
        else:
            rows.append(DiffRow(text))
    return tuple(rows)


@lru_cache(64)
def render_diff_rows(
    diff: str, highlight: Highlight, width: int, max_rows: int, *, is_numbered: bool = True
) -> tuple[tuple[Line, ...], ...]:
    """Return the lines of each of the first `max_rows` rows of `diff`."""
    rows = parse_diff_rows(diff, max_rows)
    max_number = max(max(row.old_line_number or 0, row.new_line_number or 0) for row in rows)
    number_width = max(len(str(max_number)), 2) if max_number and is_numbered else 0
    has_both_numbers = width >= _MIN_WIDTH_FOR_BOTH_NUMBERS and bool(number_width)
    gutter_width = (number_width + 1) * (1 + has_both_numbers) if number_width else 0
    text_width, rendered_rows = max(width - gutter_width - 2, 2), list[tuple[Line, ...]]()
    for index, (row, old_number, new_number) in enumerate(rows):
        text = row.expandtabs(4)
        if (sign := text[:1] or " ") not in _ROW_STYLES:
            rendered_rows.append(_render_header_row(text, width))
            continue
        gutter_style, sign_style, text_style = _ROW_STYLES[sign]
        if has_both_numbers:
            gutter = f"{old_number or '':>{number_width}} {new_number or '':>{number_width}} "
        else:
            gutter = f"{new_number or old_number or ''} ".rjust(gutter_width) if gutter_width else ""
        margin, lines = ((gutter, gutter_style), (f"{sign} ", sign_style)), list[Line]()
        for spans, span_width in _chop_spans(text[1:], highlight.get_spans(index), text_style, text_width):
            padding = " " * (text_width - span_width) if text_style and width <= _MAX_PADDED_WIDTH else ""
            lines.append((*margin, *spans, (padding, text_style)))
            margin = (" " * gutter_width, gutter_style), ("┆ ", gutter_style)
        rendered_rows.append(tuple(lines))
    return tuple(rendered_rows)


def _render_header_row(text: str, width: int) -> tuple[Line, ...]:
    style = "muted" if text == "@@" or text.startswith(("@@ -", "\\")) else "bold"
    first, *rest = chop_cells(text, max(width - 2, 2)) if cell_len(text) > width else [text]
    return ((first, style),), *((("┆ ", "faint"), (part, style)) for part in rest)


def render_code(text: str, highlight: Highlight, width: int) -> Iterator[Line]:
    """Yield the lines of `text`, with a margin that distinguishes a new line from a continuation."""
    for index, row in enumerate(split_rows(text)):
        for part_index, (spans, _) in enumerate(_chop_spans(row, highlight.get_spans(index), "", max(width - 2, 2))):
            yield ("┆ " if part_index else "│ ", "faint"), *spans


def _chop_spans(text: str, spans: Line, plain_style: str, width: int) -> list[tuple[Line, int]]:
    """Split `text` into lines of at most `width` cells, each with its width. `spans` is empty, or spells `text`."""
    if (text_width := cell_len(text)) <= width:
        return [(spans or ((text, plain_style),), text_width)]
    lines, remaining_spans = list[tuple[Line, int]](), list(reversed(spans))
    for part in chop_cells(text, width):
        line: list[Span] = [] if spans else [(part, plain_style)]
        missing_length = len(part)
        while missing_length and remaining_spans:
            span_text, style = remaining_spans.pop()
            if len(span_text) > missing_length:
                remaining_spans.append((span_text[missing_length:], style))
            line.append((span_text[:missing_length], style))
            missing_length -= len(line[-1][0])
        lines.append((tuple(line), cell_len(part)))
    return lines
