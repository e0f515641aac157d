"""Line API widgets. They draw only the visible lines, and repaint only those that changed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol, cast

from rich.segment import Segment
from textual import events
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from agent_inbox.views.lines import BLANK, Line, measure_width
from agent_inbox.views.themes import Palette, apply_series_pattern

_MAX_CACHED_STRIPS = 300
_HEAVY_FRAME = str.maketrans("╭╮╰╯│─├┤", "┏┓┗┛┃━┣┫")


class Row(NamedTuple):
    """One row of a widget. `line` is padded or cropped to the width that the edges leave."""

    line: Line
    background: str = "background"
    """A colour of the palette."""
    left_edge: Line = BLANK
    right_edge: Line = BLANK


class StripRenderer:
    def __init__(self, palette: Palette, *, is_monochrome: bool) -> None:
        self._get_style, self._is_monochrome = palette.get_style, is_monochrome
        self._background = Color.parse(palette.colors["background"])
        self.render_strip = lru_cache(_MAX_CACHED_STRIPS)(self._build_strip)

    def _build_segments(self, line: Line, background: str = "background") -> list[Segment]:
        if self._is_monochrome:
            line = tuple(
                (text.translate(_HEAVY_FRAME) if style == "focus" else apply_series_pattern(text, style), style)
                for text, style in line
            )
        return [Segment(text, self._get_style(style, background)) for text, style in line]

    def _build_strip(self, row: Row, width: int, filters: tuple[LineFilter, ...]) -> Strip:
        content = Segment.adjust_line_length(
            self._build_segments(row.line, row.background),
            max(width - measure_width(row.left_edge + row.right_edge), 0),
            self._get_style("", row.background),
        )
        strip = Strip([*self._build_segments(row.left_edge), *content, *self._build_segments(row.right_edge)])
        for line_filter in filters:
            strip = strip.apply_filter(line_filter, self._background)
        return strip


class _RenderingApp(Protocol):
    strip_renderer: StripRenderer


class ActionClicked(Message):
    def __init__(self, action_id: str) -> None:
        super().__init__()
        self.action_id = action_id


class LineView(ScrollView, can_focus=False):
    ALLOW_SELECT = False

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._drawn_rows: dict[int, Row] = {}
        self._layout_size = Size(0, 0)

    def build_rows(self, y_range: range) -> list[Row]:
        """Return the rows at these offsets from the widget's top edge."""
        raise NotImplementedError

    def update_layout(self) -> None:
        """Lay out the content for a new size."""

    def invalidate_layout(self) -> None:
        self._layout_size = Size(0, 0)

    def render_lines(self, crop: Region) -> list[Strip]:
        # The resize event arrives a frame later, so that frame would have the old layout.
        if self.size != self._layout_size:
            self._layout_size = self.size
            self.update_layout()
        # These widgets have no CSS border or padding, so Textual's pass over each line for them is skipped.
        render_strip = cast(_RenderingApp, self.app).strip_renderer.render_strip
        filters, rows, width = tuple(self.get_line_filters()), self.build_rows(crop.line_range), self.size.width
        self._drawn_rows.update(zip(crop.line_range, rows, strict=True))
        return [render_strip(row, width, filters).crop(crop.x, crop.right) for row in rows]

    def refresh_changed_rows(self) -> None:
        width, height = self.size
        if not (self.display and height):
            # A layout computed while hidden is invalid, even if the widget reappears at the same size.
            self.invalidate_layout()
        changed_regions = []
        for y, row in enumerate(self.build_rows(range(height))):
            if (drawn_row := self._drawn_rows.get(y)) != row:
                has_same_edges = drawn_row is not None and drawn_row[2:] == row[2:]
                left, right = map(measure_width, row[2:]) if has_same_edges else (0, 0)
                changed_regions.append(Region(left, y, width - left - right, 1))
        if changed_regions:
            self.refresh(*changed_regions)


BarSegment = tuple[Line, str | None]
"""A segment of a bar, and the id of the action that a click on it runs."""


def join_segments(segments: Sequence[BarSegment]) -> Line:
    return (" ", ""), *(span for line, _ in segments for span in line)


def find_segment_action(segments: Sequence[BarSegment], x: int) -> str | None:
    """Return the action id of the segment at column `x` of `join_segments(segments)`."""
    end = 1
    for line, action_id in segments:
        end += measure_width(line)
        if x < end:
            return action_id
    return None


class StatusBar(LineView):
    """Clickable lines on the panel's colour. Its height is its line count."""

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._segment_rows: Sequence[Sequence[BarSegment]] = [()]

    def show_segments(self, segment_rows: Sequence[Sequence[BarSegment]]) -> None:
        if len(segment_rows) != len(self._segment_rows):
            self.display, self.styles.height = bool(segment_rows), len(segment_rows)
        self._segment_rows = segment_rows
        self.refresh_changed_rows()

    def _get_segments(self, y: int) -> Sequence[BarSegment]:
        return self._segment_rows[y] if y < len(self._segment_rows) else ()

    def build_rows(self, y_range: range) -> list[Row]:
        return [Row(join_segments(self._get_segments(y)), "panel") for y in y_range]

    def on_click(self, event: events.Click) -> None:
        if action_id := find_segment_action(self._get_segments(event.y), event.x):
            self.post_message(ActionClicked(action_id))
