"""The numbered options of a dialog on a captured screen."""

import re

from msgspec import Struct

_OPTION = re.compile(r"(\d)\. +(?:\[(.)\] )?")


class MenuRow(Struct, frozen=True):
    number: int | None
    """`None` for a button, such as Submit."""
    text: str
    """The label, joined with the lines that continue or describe it."""
    is_checked: bool
    x: int
    y: int
    """With `x`, the screen position at which the label starts."""


class Menu(Struct, frozen=True):
    body: str
    """The text above the options."""
    rows: tuple[MenuRow, ...]
    focused_row: MenuRow
    footer: str
    is_truncated: bool = False
    """Whether the top of the dialog's content is off the screen."""

    def find_row(self, pattern: str) -> MenuRow | None:
        """Return the numbered option whose text matches `pattern`, or None unless exactly one does."""
        matches = [row for row in self.rows if row.number and re.match(pattern, row.text)]
        return matches[0] if len(matches) == 1 else None


def parse_menu(lines: list[str], top: int, focus_marker: str) -> Menu | None:
    """Parse the dialog that starts at index `top` of the screen `lines`. Return None if no row has the focus."""
    focus_pattern = re.compile(rf" {{1,4}}{focus_marker} ")
    focus_y = next((y for y in reversed(range(top, len(lines))) if focus_pattern.match(lines[y])), None)
    if focus_y is None:
        return None
    start_column = lines[focus_y].index(focus_marker) + 2
    options: dict[int, re.Match[str] | None] = {}
    expected_number = None
    for y in reversed(range(top, len(lines))):
        option = _OPTION.match(lines[y], start_column) if y == focus_y or lines[y][:start_column].isspace() else None
        if option and expected_number in (None, int(option[1])):
            options[y], expected_number = option, int(option[1]) - 1
    options.setdefault(focus_y, None)
    rows, end = {}, focus_y
    for y, option in sorted(options.items()):
        end = next(
            (
                next_y
                for next_y in range(y + 1, len(lines))
                if next_y in options or not _is_continuation_line(lines, next_y, start_column)
            ),
            len(lines),
        )
        x = option.end() if option else start_column
        text = " ".join(" ".join((lines[y][x:], *lines[y + 1 : end])).split())
        rows[y] = MenuRow(int(option[1]) if option else None, text, bool(option and (option[2] or "").strip()), x, y)
    return Menu("\n".join(lines[top : min(rows)]), tuple(rows.values()), rows[focus_y], "\n".join(lines[end:]))


def _is_continuation_line(lines: list[str], y: int, start_column: int) -> bool:
    """Return whether line `y` continues an option. A blank line does if a text field continues below it."""
    next_nonblank_line = next((line for line in lines[y:] if line.strip()), "x")
    return next_nonblank_line[: start_column + 1].isspace()
