"""Scrollable panels with a title and a frame.

They draw their own frames, because a change of a CSS border's title repaints the whole widget.
"""

from collections.abc import Callable, Sequence

from textual import events
from textual.geometry import Size

from agent_inbox.tui.widgets.lines import LineView, Row
from agent_inbox.views.lines import BLANK, Line, measure_width, truncate_spans


class Panel(LineView):
    """The right edge is also the scrollbar."""

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.is_focused = False
        self._has_frame = True
        self._line_count = 0

    @property
    def width(self) -> int:
        """The width between the edges."""
        return self.size.width - 1 - self._has_frame

    @property
    def header_height(self) -> int:
        """The number of rows above the content. They do not scroll."""
        return 1

    @property
    def content_height(self) -> int:
        return max(self.size.height - self.header_height - self._has_frame, 0)

    def set_frame(self, *, has_frame: bool, is_focused: bool) -> None:
        """Without `has_frame`, the panel has only its title rule and its scrollbar."""
        if (has_frame, is_focused) != (self._has_frame, self.is_focused):
            if has_frame != self._has_frame:
                self.invalidate_layout()
            self._has_frame, self.is_focused = has_frame, is_focused
            self.refresh()

    def build_header_row(self, y: int) -> Row:
        raise NotImplementedError

    def build_content_row(self, line_index: int) -> Row:
        """Return the row of the content's line `line_index`. If it has no edges, it gets the frame's."""
        raise NotImplementedError

    def build_rule(self, corners: str, title: Line = BLANK, suffix: Line = BLANK, *, is_selected: bool = False) -> Row:
        """Return a horizontal rule between the two characters of `corners`. `title` is truncated before `suffix`."""
        style = self._frame_style
        suffix = truncate_spans(suffix, self.width // 2)
        title = (*truncate_spans(title, self.width - 4 - measure_width(suffix)), *suffix)
        start = ("▌", "accent") if is_selected else ("─", style)
        line = (start, (" ", ""), *title, (" ", "")) if title else (start,)
        left_corner, right_corner = tuple(corners) if self._has_frame else ("", "─")
        return Row(
            (*line, ("─" * (self.width - measure_width(line)), style)),
            "selected" if is_selected else "background",
            ((left_corner, style),),
            ((right_corner, style),),
        )

    @property
    def _frame_style(self) -> str:
        return "focus" if self.is_focused else "faint"

    def build_rows(self, y_range: range) -> list[Row]:
        top, height, style = self.scroll_offset.y, self.content_height, self._frame_style
        left_edge, right_edge = (("│" if self._has_frame else "", style),), (("│" if self._has_frame else " ", style),)
        thumb_range, thumb, rows = self._get_thumb_range(top, height), (("▐", style),), []
        for y in y_range:
            offset = y - self.header_height
            if offset >= height:
                rows.append(self.build_rule("╰╯"))
                continue
            row = self.build_header_row(y) if offset < 0 else self.build_content_row(top + offset)
            has_thumb = y > 0 and offset in thumb_range
            rows.append(Row(*row[:2], row.left_edge or left_edge, thumb if has_thumb else row.right_edge or right_edge))
        return rows

    def _get_thumb_range(self, top: int, height: int) -> range:
        if self._line_count <= height:
            return range(0)
        # With no header, the first row is the frame's corner.
        first_row = not self.header_height
        size = max((height - first_row) * height // self._line_count, 1)
        start = first_row + round((height - first_row - size) * top / (self._line_count - height))
        return range(start, start + size)

    def set_line_count(self, line_count: int) -> None:
        """Set the scroll range, and repaint the rows that have changed."""
        self._line_count, hidden_count = line_count, line_count - self.content_height
        virtual_height = self.size.height + hidden_count if hidden_count > 0 else 0
        if virtual_height != self.virtual_size.height:
            # Assigning it would lay out and paint the whole screen.
            self.set_reactive(LineView.virtual_size, Size(0, virtual_height))
            self.scroll_to_line(min(self.scroll_y, self.max_scroll_y))
        self.refresh_changed_rows()

    def scroll_to_line(self, index: float) -> None:
        self.scroll_to(y=index, animate=False, immediate=True)

    def on_click(self, event: events.Click) -> None:
        offset, height = event.y - self.header_height, self.content_height
        if event.x == self.size.width - 1 and self.max_scroll_y and 0 <= offset < height:
            self.scroll_to_line(round(self.max_scroll_y * offset / max(height - 1, 1)))
        elif offset < 0:
            self.handle_header_click(event.x - self._has_frame, event.y)
        elif offset < height:
            self.handle_line_click(self.scroll_offset.y + offset)

    def handle_header_click(self, x: int, y: int) -> None:
        pass

    def handle_line_click(self, line_index: int) -> None:
        pass


class TextPanel(Panel):
    """Text with a margin."""

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.title = self.title_suffix = ""
        self._format_lines: Callable[[int], Sequence[Line]] = lambda _: ()
        self._lines: Sequence[Line] = ()

    @property
    def text_width(self) -> int:
        return self.width - 1 - self._has_frame

    def show_content(self, format_lines: Callable[[int], Sequence[Line]]) -> None:
        """Show the lines that `format_lines` returns for the available width."""
        self._format_lines = format_lines
        self._lines = format_lines(self.text_width) if self.display and self.text_width > 1 else ()
        self.set_line_count(len(self._lines))

    def update_layout(self) -> None:
        self.show_content(self._format_lines)

    def build_header_row(self, y: int) -> Row:
        title = ((self.title, "bold accent" if self.is_focused else "bold"),)
        return self.build_rule("╭╮", title, ((self.title_suffix, "muted"),))

    def build_content_row(self, line_index: int) -> Row:
        return Row(((" ", ""), *self._lines[line_index]) if line_index < len(self._lines) else BLANK)

    def move_by(self, line_count: float) -> None:
        self.scroll_to_line(min(max(self.scroll_offset.y + line_count, 0), len(self._lines)))
