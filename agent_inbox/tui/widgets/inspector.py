"""The inspector pane: one tab of the card under the cursor."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.worker import Worker

from agent_inbox.errors import describe_error
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.service.backend import Backend
from agent_inbox.text import capitalize_first, format_count
from agent_inbox.tui.tabs import DetailsTab, InspectorTab, TranscriptTab
from agent_inbox.tui.tabs.base import END_TARGET
from agent_inbox.tui.widgets.bars import format_tab_bar
from agent_inbox.tui.widgets.lines import ActionClicked, BarSegment, Row, find_segment_action, join_segments
from agent_inbox.tui.widgets.panels import TextPanel
from agent_inbox.tui.widgets.rows import BoardEntry, GroupHeader, UsageLimitGroup
from agent_inbox.tui.workers import log_unexpected_error, run_in_worker, start_async_worker
from agent_inbox.views.card_details import render_ask
from agent_inbox.views.cards import format_usage_limit
from agent_inbox.views.lines import BLANK, Line, wrap_text
lazy from agent_inbox.service.backend import Queries

_LOAD_GROUP = "load-tab"
_MIN_SPACIOUS_HEIGHT = 26
_MIN_LINE_VISIBLE_SECONDS = 0.25


class Inspector(TextPanel):
    class Loaded(Message):
        def __init__(self, text: str | None) -> None:
            super().__init__()
            self.text = text

    def __init__(self, backend: Backend) -> None:
        super().__init__(id="inspector")
        self.tab_class: type[InspectorTab] = DetailsTab
        self.tab: InspectorTab | None = None
        self._tab_segments: Sequence[BarSegment] = ()
        self.ask_revealed_at = 0.0
        """The monotonic time at which a line of the ask was last drawn for the first time."""
        self._backend = backend
        self._entry: BoardEntry | None = None
        self._snapshot = Snapshot()
        self._loading_tab: InspectorTab | None = None
        self.disable_messages(Worker.StateChanged)
        self._targets: list[Hashable] = []
        self._cursor_index = 0
        self._pending_scroll_top: int | None = None
        self._layout_cache_entry: tuple[object, Sequence[Line]] = None, ()
        self._drawn_line_count = self._drawn_width = 0
        """The number of leading lines that have all been drawn."""
        self._recent_reveals: list[tuple[int, float]] = []
        """The first line index and the monotonic time of each recent increase of `_drawn_line_count`."""

    @property
    def header_height(self) -> int:
        """The title, the tabs and, if there is room, a blank row."""
        return 2 + (self.size.height >= _MIN_SPACIOUS_HEIGHT)

    @property
    def has_drawn_ask(self) -> bool:
        return (
            self.display and isinstance(self.tab, DetailsTab) and 0 < self.tab.ask_line_count <= self._drawn_line_count
        )

    @property
    def cursor_target(self) -> Hashable:
        """The target of the row under the cursor."""
        return self._targets[self._cursor_index] if self._cursor_index < len(self._targets) else None

    def show_more_of_ask(self) -> None:
        self.scroll_to_line(max(self._drawn_line_count - 2, 0))
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        strips, top = super().render_lines(crop), self.scroll_offset.y
        if self.width != self._drawn_width:
            self._drawn_line_count, self._drawn_width = 0, self.width
        start = top + max(crop.y - self.header_height, 0)
        stop = top + min(crop.bottom - self.header_height, self.content_height)
        self._discard_unread_lines(top)
        if start <= self._drawn_line_count < stop:
            self._recent_reveals.append((self._drawn_line_count, time.monotonic()))
            if isinstance(self.tab, DetailsTab) and self._drawn_line_count < self.tab.ask_line_count:
                self.ask_revealed_at = time.monotonic()
            self._drawn_line_count = stop
        return strips

    def _discard_unread_lines(self, top: int) -> None:
        """Count the lines above `top` as not drawn if they left the view too soon to be read."""
        min_time = time.monotonic() - _MIN_LINE_VISIBLE_SECONDS
        self._recent_reveals = [reveal for reveal in self._recent_reveals if reveal[1] > min_time]
        if unread_indexes := [index for index, _ in self._recent_reveals if index < top]:
            self._drawn_line_count, self._recent_reveals = min(self._drawn_line_count, *unread_indexes), []

    def build_header_row(self, y: int) -> Row:
        return Row(join_segments(self._tab_segments if y == 1 else ())) if y else super().build_header_row(y)

    def build_content_row(self, line_index: int) -> Row:
        row = super().build_content_row(line_index)
        if self.is_focused and self.tab_class.has_cursor and self.tab and line_index == self._cursor_index:
            return Row((("▌", "accent"), *row.line[1:]), "selected")
        return row

    def show_entry(self, entry: BoardEntry | None, snapshot: Snapshot) -> None:
        card = entry if isinstance(entry, Card) else None
        is_new_subject = _get_subject_key(entry) != _get_subject_key(self._entry)
        is_new_card = not (card and self.tab and self.tab.card.id == card.id)
        # Selecting a card with an ask or an item shows that. A new ask on the selected card does not change the tab.
        if card and (card.current_ask or card.primary_item) and is_new_card and self._entry is not None:
            self.tab_class = DetailsTab
        is_new_tab = is_new_card or type(self.tab) is not self.tab_class
        if is_new_tab:
            self.workers.cancel_group(self, _LOAD_GROUP)
            self.tab, self._targets, self._cursor_index = self.tab_class(self, card) if card else None, [], 0
        if (is_new_tab and card) or (is_new_subject and (self.tab_class is DetailsTab or not card)):
            self.scroll_to_line(0)
            self._drawn_line_count = 0
            if card and card.ask:
                # Unchanged lines must be drawn again too, to count as drawn for this ask.
                self.refresh()
        self._entry, self._snapshot = entry, snapshot
        self.title, self.title_suffix = _format_title(entry)
        if self.tab and card:
            self.tab.card = card
        self._update_content()

    def _update_content(self) -> None:
        self.show_content(self._format_content)
        if (
            (tab := self.tab)
            and self.display
            and tab is not self._loading_tab
            and tab.loaded_key != tab.get_reload_key()
        ):
            self._loading_tab = tab
            start_async_worker(self, partial(self._load_tab, tab), _LOAD_GROUP)

    async def _load_tab(self, tab: InspectorTab) -> None:
        while tab.loaded_key != tab.get_reload_key():
            tab.loaded_key, tab.error_message = tab.get_reload_key(), None
            try:
                await tab.load_content()
            except Exception as error:
                log_unexpected_error("tui.load_tab", error)
                tab.error_message = f"{capitalize_first(describe_error(error))}."
            tab.revision += 1
            self.show_content(self._format_content)
            text, tab.pending_message = tab.pending_message, None
            self.post_message(self.Loaded(text))
        self._loading_tab = None

    def get_time(self) -> float:
        return self._backend.get_current_time()

    async def run_query[T](self, query: Callable[[Queries], T]) -> T:
        return await run_in_worker(self.app, lambda: query(self._backend.queries))

    def redraw_tab(self) -> None:
        self.show_content(self._format_content)

    def _format_content(self, width: int) -> Sequence[Line]:
        entry, tab, now = self._entry, self.tab, self._backend.get_current_time()
        self._tab_segments = format_tab_bar(self.tab_class, tab.card, width) if tab else ()
        if tab:
            cache_key = tab, tab.revision, width
            if not tab.has_cursor or cache_key != self._layout_cache_entry[0]:
                rows = list(tab.format_rows(self._snapshot, width))
                self._layout_cache_entry = cache_key, [line for line, _ in rows]
                if tab.has_cursor:
                    self._restore_cursor(tab, [target for _, target in rows])
                elif isinstance(tab, DetailsTab) and tab.requested_line is not None:
                    self._pending_scroll_top, tab.requested_line = tab.requested_line, None
            return self._layout_cache_entry[1]
        if isinstance(entry, GroupHeader):
            return wrap_text(f"{format_count(entry.count, 'session')}, folded", width, "muted")
        if isinstance(entry, UsageLimitGroup) and (ask := entry.cards[0].ask):
            titles = (line for card in entry.cards for line in wrap_text(f"× {card.title}", width))
            return [
                *wrap_text(format_usage_limit(ask.resets_at, now), width, "failure"),
                *render_ask(ask, width),
                BLANK,
                *titles,
            ]
        return ()

    def _restore_cursor(self, tab: InspectorTab, targets: list[Hashable]) -> None:
        """Keep the cursor on the same target and screen row while rows are added and removed."""
        screen_row, previous_targets = self._cursor_index - self.scroll_offset.y, self._targets
        anchor_target = next((target for target in previous_targets[self._cursor_index :] if target is not None), None)
        if tab.requested_target == END_TARGET:
            self._cursor_index, screen_row = len(targets) - 1, self.content_height - 1
        elif tab.requested_target is not None and tab.requested_target in targets:
            self._cursor_index = targets.index(tab.requested_target)
            screen_row = (
                min(screen_row, 3)
                if tab.requested_target == anchor_target
                else min(self._cursor_index, 3)
                if self._cursor_index > self.content_height // 2
                else self._cursor_index
            )
        elif anchor_target is not None and anchor_target in targets:
            self._cursor_index += targets.index(anchor_target) - previous_targets.index(anchor_target)
        tab.requested_target, self._targets = None, targets
        self._cursor_index = max(min(self._cursor_index, len(targets) - 1), 0)
        self._pending_scroll_top = self._cursor_index - min(max(screen_row, 0), self.content_height - 1)

    def set_line_count(self, line_count: int) -> None:
        super().set_line_count(line_count)
        # The scroll range has only now been updated.
        if self._pending_scroll_top is not None:
            top, self._pending_scroll_top = self._pending_scroll_top, None
            self.scroll_to_line(top)

    def move_by(self, line_count: float) -> None:
        tab = self.tab
        if not (tab and tab.has_cursor):
            super().move_by(line_count)
            return
        last_index, height = max(len(self._targets) - 1, 0), self.content_height
        self._cursor_index = int(min(max(self._cursor_index + line_count, 0), last_index))
        top = self.scroll_offset.y + (line_count if 1 < abs(line_count) < math.inf else 0)
        self.scroll_to_line(min(max(top, self._cursor_index - height + 1, 0), self._cursor_index))
        self._handle_cursor_move(
            tab,
            1 if line_count > 0 else -1,
            self._cursor_index if line_count < 0 else last_index - self._cursor_index,
            math.isinf(line_count),
        )

    def _handle_cursor_move(self, tab: InspectorTab, step: int, distance: int, to_boundary: bool = False) -> None:
        if isinstance(tab, TranscriptTab):
            tab.is_following = tab.is_following and step > 0
        if distance <= (self.content_height if step < 0 else 0):
            tab.handle_edge(step, to_boundary=to_boundary)
        self._update_content()

    def on_mouse_scroll_up(self) -> None:
        if self.tab and self.tab.has_cursor:
            self._cursor_index = self.scroll_offset.y
            self._handle_cursor_move(self.tab, -1, self._cursor_index)

    def on_mouse_scroll_down(self) -> None:
        if self.tab and self.tab.has_cursor and self.is_vertical_scroll_end:
            self.move_by(len(self._targets))

    def handle_header_click(self, x: int, y: int) -> None:
        if y == 1 and (action_id := find_segment_action(self._tab_segments, x)):
            self.post_message(ActionClicked(action_id))

    def handle_line_click(self, line_index: int) -> None:
        if self.tab and self.tab.has_cursor and line_index < len(self._targets):
            is_repeat_click, self._cursor_index = self.is_focused and line_index == self._cursor_index, line_index
            self.refresh_changed_rows()
            if is_repeat_click or not self.is_focused:
                self.post_message(ActionClicked("open"))


def _format_title(entry: BoardEntry | None) -> tuple[str, str]:
    """Return the panel's title, and the part after it that is never truncated away."""
    if isinstance(entry, Card):
        return entry.title, f" · {entry.provider}" + (f" on {entry.host}" if entry.host else "")
    if isinstance(entry, UsageLimitGroup):
        return "Rate limit", f" · {entry.cards[0].provider}"
    return entry.title if entry else "", ""


def _get_subject_key(entry: BoardEntry | None) -> object:
    return entry and (
        entry.id,
        (entry.ask, entry.primary_item and entry.primary_item.id) if isinstance(entry, Card) else None,
    )
