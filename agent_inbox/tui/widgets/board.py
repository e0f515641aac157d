"""The board pane: groups of cards, and a cursor that follows its card."""

import sys
from collections.abc import Callable, Sequence

from textual.message import Message

from agent_inbox.model.card import Card
from agent_inbox.tui.widgets.lines import ActionClicked, Row
from agent_inbox.tui.widgets.panels import Panel
from agent_inbox.tui.widgets.rows import BoardEntry, CardGroup, GroupHeader, RowLayout, UsageLimitGroup
from agent_inbox.views.cards import is_ask_fully_visible, render_card, render_usage_limit_group
from agent_inbox.views.lines import BLANK, Line, Span
from agent_inbox.views.sections import BAND_SECTIONS, Section


class Board(Panel):
    """The top row is the frame. It covers the first line in view, and shows the header of that line's group."""

    class Moved(Message):
        pass

    class Scrolled(Message):
        pass

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(id="board")
        self._clock = clock
        self._groups: Sequence[CardGroup] = ()
        self._row_layout, self._layout_height = RowLayout(), 0
        self._cursor_index: int | None = None
        self._is_cursor_pinned = False
        """Whether the cursor follows its entry. Until the user moves it, it stays on the first row."""
        self._is_scroll_pending = False
        """Whether the scroll to the card of `select_card` is still due. A hidden board cannot scroll."""
        self._expansion_overrides: dict[str, bool] = {}
        """By entry id, whether the user expanded or collapsed it."""
        self._is_all_expanded = self._is_full_height = False
        self._line_cache: dict[int, Sequence[Line]] = {}

    @property
    def header_height(self) -> int:
        return 0

    @property
    def selected_entry(self) -> BoardEntry | None:
        return None if self._cursor_index is None else self._row_layout.entries[self._cursor_index]

    @property
    def selected_card(self) -> Card | None:
        return self.selected_entry if isinstance(self.selected_entry, Card) else None

    def show_groups(self, groups: Sequence[CardGroup], *, expand_all: bool = False, full_height: bool = False) -> None:
        """Show `groups`. With `full_height`, no card is compacted, so each keeps its search snippet."""
        self._groups, self._is_all_expanded, self._is_full_height = groups, expand_all, full_height
        self.update_layout()

    def pin_cursor(self) -> None:
        self._is_cursor_pinned = self.selected_entry is not None

    def unpin_cursor(self) -> None:
        self._is_cursor_pinned = False

    def invalidate_lines(self) -> None:
        self._line_cache.clear()
        self.set_line_count(self._row_layout.line_count)

    def update_layout(self) -> None:
        self._rebuild_rows(self.selected_entry.id if self.selected_entry and self._is_cursor_pinned else None)

    def _is_expanded(self, entry_id: str) -> bool:
        if entry_id.startswith("limit:"):
            return self._expansion_overrides.get(entry_id, False)
        is_expanded_by_default = entry_id != Section.HISTORY or not any(
            section in group.cards for group in self._groups for section in BAND_SECTIONS.values()
        )
        return self._is_all_expanded or self._expansion_overrides.get(entry_id, is_expanded_by_default)

    def _rebuild_rows(self, selected_id: str | None) -> None:
        if selected_id and (card := self.selected_card) and card.id == selected_id:
            self._expand_history_for_card(selected_id)
        # A message that appears below the board must not push the cursor out of view.
        previous_height, self._layout_height = self._layout_height, self.content_height
        was_visible = self._is_cursor_within(max(previous_height, self.content_height))
        was_visible = was_visible or not self._is_cursor_pinned or self._is_scroll_pending
        self._row_layout = rows = RowLayout(
            self._groups, self._is_expanded, sys.maxsize if self._is_full_height else self.content_height
        )
        index = rows.find_index(selected_id) if selected_id else 0
        if index is None:
            index = min(self._cursor_index or 0, len(rows.entries) - 1)
        self._cursor_index = rows.find_selectable_index(index, 1)
        self.invalidate_lines()
        if was_visible:
            self._scroll_to_cursor()
        self.post_message(self.Moved())

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self._groups and self._groups[-1].unloaded_count:
            self.post_message(self.Scrolled())

    @property
    def is_history_expanded(self) -> bool:
        return self._is_expanded(Section.HISTORY)

    def count_rows_through_view(self, extra_screen_count: int) -> int:
        """Return at least the number of rows down to `extra_screen_count` screens below the view and the cursor."""
        location = self._row_layout.locate_line(self.scroll_offset.y)
        first_index = max(location[0] if location else 0, self._cursor_index or 0)
        return first_index + 1 + (1 + extra_screen_count) * self.app.size.height

    def _expand_history_for_card(self, card_id: str) -> None:
        """Expand History if it has `card_id`, unless the user collapsed it, so that the selected card stays visible."""
        is_collapsed_by_default = not (Section.HISTORY in self._expansion_overrides or self.is_history_expanded)
        if is_collapsed_by_default and any(
            group.id == Section.HISTORY and group.contains_card(card_id) for group in self._groups
        ):
            self._expansion_overrides[Section.HISTORY] = True

    def move_by(self, row_count: float) -> None:
        if self._cursor_index is not None:
            step = 1 if row_count > 0 else -1
            index = int(min(max(self._cursor_index + row_count, 0), len(self._row_layout.entries) - 1))
            selectable_index = self._row_layout.find_selectable_index(index, step)
            self._set_cursor(
                self._row_layout.find_selectable_index(index, -step) if selectable_index is None else selectable_index
            )

    def move_by_page(self, step: int) -> None:
        if self._cursor_index is not None:
            location = self._row_layout.locate_line(
                self._row_layout.get_line_range(self._cursor_index)[0] + step * (self.content_height - 1)
            )
            self.move_by(
                (location[0] - self._cursor_index or step) if location else step * len(self._row_layout.entries)
            )

    def select_next_in_section(self, section: Section) -> bool:
        """Select the next row of `section`, wrapping around. Return False if `section` is empty."""
        self._expansion_overrides |= {group.id: True for group in self._groups if section in group.cards}
        self._rebuild_rows(self.selected_entry.id if self.selected_entry else None)
        return self._select_next_index(self._row_layout.list_indexes(section))

    def select_next_unanswered(self, excluded_ids: set[str]) -> bool:
        """Select the next unanswered card that needs the user and is not in `excluded_ids`. Return False if none."""
        return self._select_next_index(
            [
                index
                for index in self._row_layout.list_indexes(Section.NEEDS_YOU)
                if isinstance(entry := self._row_layout.entries[index], Card)
                if entry.id not in excluded_ids and not entry.is_answered
            ]
        )

    def _select_next_index(self, indexes: list[int]) -> bool:
        if indexes:
            self._set_cursor(next((index for index in indexes if index > (self._cursor_index or 0)), indexes[0]))
        return bool(indexes)

    def select_card(self, card_id: str) -> None:
        self._expansion_overrides |= {group.id: True for group in self._groups if group.contains_card(card_id)}
        self._is_cursor_pinned = self._is_scroll_pending = True
        self._rebuild_rows(card_id)
        # The card may be in a collapsed usage limit group.
        for entry in self._row_layout.entries if self._row_layout.find_index(card_id) is None else ():
            if isinstance(entry, UsageLimitGroup) and any(card.id == card_id for card in entry.cards):
                self._expansion_overrides[entry.id] = True
                self._rebuild_rows(card_id)

    @property
    def is_ask_fully_visible(self) -> bool:
        lines = self._line_cache.get(self._cursor_index or 0)
        return bool(
            self.selected_card
            and lines
            and self.is_cursor_visible
            and is_ask_fully_visible(self.selected_card, lines, self._clock())
        )

    @property
    def is_cursor_visible(self) -> bool:
        return self._is_cursor_within(self.content_height)

    def _is_cursor_within(self, height: int) -> bool:
        """Return whether the last line of the selected row is in a view of `height` lines."""
        if self._cursor_index is None:
            return True
        top, last_line = self.scroll_offset.y, self._row_layout.get_line_range(self._cursor_index)[-1]
        return top + (not isinstance(self.selected_entry, GroupHeader)) <= last_line < top + height

    def select_adjacent_card(self) -> None:
        """Move the cursor from a card that is about to be removed to an adjacent one."""
        previous_index = self._cursor_index
        self.move_by(1)
        if not self.selected_card or self._cursor_index == previous_index:
            self._set_cursor(previous_index)
            self.move_by(-1)
        if self._cursor_index == previous_index:
            self.unpin_cursor()

    def toggle_selected_fold(self) -> None:
        if self._cursor_index is not None:
            self._toggle_fold(self._cursor_index)

    def _toggle_fold(self, index: int) -> None:
        """Collapse or expand the entry at `index`, or its group if it is a card."""
        entries = self._row_layout.entries
        key = entries[self._row_layout.get_header_index(index) if isinstance(entries[index], Card) else index].id
        self._expansion_overrides[key], self._is_cursor_pinned = not self._is_expanded(key), True
        self._is_all_expanded = False
        self._rebuild_rows(key)

    def _set_cursor(self, index: int | None) -> None:
        self._cursor_index, self._is_cursor_pinned = index, True
        self._scroll_to_cursor()
        self.refresh_changed_rows()
        self.post_message(self.Moved())

    def _scroll_to_cursor(self) -> None:
        if self._cursor_index is None or not self.content_height:
            return
        self._is_scroll_pending = False
        lines, top = self._row_layout.get_line_range(self._cursor_index), self.scroll_offset.y
        if (new_top := min(max(lines.start - 1, 0), max(top, lines.stop - self.content_height))) != top:
            self.scroll_to_line(new_top)

    def on_show(self) -> None:
        # `update_layout` is called only if the size differs from that of the last rendered frame.
        if self._is_scroll_pending:
            self.update_layout()

    def _locate_line(self, line_index: int) -> tuple[int, int, int] | None:
        """As `RowLayout.locate_line`, for the line that is drawn. Return None for a gap."""
        location = self._row_layout.locate_line(line_index)
        if location and line_index == self.scroll_offset.y:
            return self._row_layout.get_header_index(location[0]), 0, 1
        return location if location and location[1] < location[2] else None

    def handle_line_click(self, line_index: int) -> None:
        if location := self._locate_line(line_index):
            if not isinstance(self._row_layout.entries[location[0]], Card):
                self._toggle_fold(location[0])
            elif location[0] == self._cursor_index:
                self.post_message(ActionClicked("open"))
            else:
                self._set_cursor(location[0])

    def build_content_row(self, line_index: int) -> Row:
        if (location := self._locate_line(line_index)) is None:
            return Row(BLANK)
        row_index, line_offset, height = location
        entry, is_selected = self._row_layout.entries[row_index], row_index == self._cursor_index
        if isinstance(entry, GroupHeader):
            corners = "╭╮" if line_index == self.scroll_offset.y else "├┤"
            return self.build_rule(corners, *_format_header(entry), is_selected=is_selected)
        if row_index not in self._line_cache:
            width, now = max(self.width - 1 - self._has_frame, 1), self._clock()
            self._line_cache[row_index] = (
                render_card(entry, height, width, now)
                if isinstance(entry, Card)
                else render_usage_limit_group(entry.cards, entry.is_expanded, width, now)
            )
        line = self._line_cache[row_index][line_offset]
        return Row((("▌", "accent"), *line), "selected") if is_selected else Row(((" ", ""), *line))


def _format_header(header: GroupHeader) -> tuple[Line, Line]:
    """Return the title and the counts. A project has the colour of its most urgent section."""
    section, urgent_count = header.counts[0]
    counts: list[Span] = [(f" {header.count:,}", section.style)]
    if section is Section.NEEDS_YOU and header.id != section:
        counts = [(f" {header.count:,} · ", "muted"), (f"{urgent_count} waiting", section.style)]
    return ((header.title, f"bold {section.style}"),), (*counts, ("" if header.is_expanded else " ▸", "muted"))
