"""The digest page and its selection."""

import time

from agent_inbox.cards.filters import CardFilter
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.views.absence_summary import (
    DigestEntry,
    collect_digest_entries,
    render_digest_entries,
    render_digest_header,
)
from agent_inbox.views.lines import Line

DIGEST_PAGE_NAME = "digest"


class DigestPage:
    """A `PageCursor`. Its entries follow the snapshot, so a request that is answered elsewhere leaves the page."""

    def __init__(self, state: ScreenState, screen: MainScreen, absent_since: float) -> None:
        self._state, self._screen = state, screen
        self._absent_since, self._returned_at = absent_since, time.time()
        self._snapshot = state.snapshot
        self._cost_text: str | None = None
        self._entries = collect_digest_entries(state.snapshot, absent_since, self._returned_at)
        self._selected_index = 0
        self._line_ranges: list[range] = []

    @property
    def has_content(self) -> bool:
        """Whether it is worth opening. A request that the user snoozed before the absence is not."""
        return any(entry.timestamp >= self._absent_since or not entry.card.snoozed_until for entry in self._entries)

    def open_page(self) -> None:
        self._screen.open_page(DIGEST_PAGE_NAME, self._format_lines)
        self._state.page_cursor = self

    def set_cost_text(self, text: str) -> None:
        self._cost_text = text

    def _refresh_entries(self) -> None:
        if self._state.snapshot is self._snapshot:
            return
        selected_key = _get_entry_key(self._entries[self._selected_index]) if self._entries else None
        self._snapshot = self._state.snapshot
        self._entries = collect_digest_entries(self._snapshot, self._absent_since, time.time())
        self._selected_index = next(
            (index for index, entry in enumerate(self._entries) if _get_entry_key(entry) == selected_key),
            max(min(self._selected_index, len(self._entries) - 1), 0),
        )

    def _format_lines(self, width: int) -> list[Line]:
        self._refresh_entries()
        header = render_digest_header(self._cost_text, self._absent_since, self._returned_at, width)
        lines, line_ranges = render_digest_entries(self._entries, self._selected_index, time.time(), width)
        self._line_ranges = [range(span.start + len(header), span.stop + len(header)) for span in line_ranges]
        return [*header, *lines]

    def try_move_selection(self, step: int) -> bool:
        index, page = self._selected_index + step, self._screen.page
        if not 0 <= index < len(self._line_ranges):
            return False
        self._selected_index, line_range = index, self._line_ranges[index]
        top = min(max(page.scroll_offset.y, line_range.stop - page.content_height), line_range.start)
        # The first entry brings the lines above it into view, if they fit.
        page.scroll_to_line(0 if not index and line_range.stop <= page.content_height else top)
        return True

    def open_selected_row(self) -> None:
        if not self._entries:
            return
        state, entry = self._state, self._entries[self._selected_index]
        state.selected_item = entry.card.id, entry.id
        if all(card.id != entry.card.id for card in state.filtered_cards):
            state.filter = CardFilter()
        self._screen.update_rows()
        self._screen.open_card(entry.card.id)


def _get_entry_key(entry: DigestEntry) -> tuple[str, str]:
    return entry.card.id, entry.id
