"""The tabs that scroll and have no cursor."""

from collections.abc import Hashable

from msgspec.structs import replace

from agent_inbox.model.details import SessionDetails, WorkingTree, WorkSummary
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.tui.tabs.base import InspectorTab, TabRows, build_plain_rows
from agent_inbox.views.card_details import render_card_body, render_card_header, render_session_fields
from agent_inbox.views.lines import BLANK, render_field, render_heading, wrap_text
from agent_inbox.views.review import render_test_runs, render_workspace

TREE_RELOAD_SECONDS = 10
_MIN_UNFOLDED_WIDTH = 60


class DetailsTab(InspectorTab):
    name = "Details"
    ask_line_count = 0
    """The number of lines up to the end of the ask."""
    _details, _work = SessionDetails(), WorkSummary()
    requested_line: int | None = None
    """The index of the line to scroll to at the next layout."""
    _is_folded = _is_fold_toggled = False
    _fields_line_index = 0

    def get_reload_key(self) -> object:
        return super().get_reload_key(), self.card.usage

    async def load_content(self) -> None:
        card = self.card
        details = await self.host.run_query(lambda queries: queries.get_details(card))
        # The agent's message is not shown before the test status, which may contradict it.
        self._details = details if card.test_status else replace(details, last_message=self._details.last_message)
        self.host.redraw_tab()
        self._work = await self.host.run_query(lambda queries: queries.get_work_summary(card))
        self._details = details

    def activate_target(self, target: Hashable) -> None:
        self._is_fold_toggled = not self._is_fold_toggled
        self.requested_line = self._fields_line_index if self._is_folded else None

    def format_rows(self, snapshot: Snapshot, width: int) -> TabRows:
        card, now = self.card, self.host.get_time()
        lines = list(render_card_header(card, width, now))
        self.ask_line_count = len(lines)
        lines += (BLANK, *wrap_text(self.error_message, width, "attention")) if self.error_message else ()
        lines += render_card_body(card, self._details, self._work, width, now)
        self._is_folded, self._fields_line_index = (width < _MIN_UNFOLDED_WIDTH) != self._is_fold_toggled, len(lines)
        lines += BLANK, render_heading("Session info →" if self._is_folded else "Session info", width)
        if not self._is_folded:
            lines += render_field("Title", card.title if len(card.title) > width - 16 else None, width)
            lines += render_session_fields(card, self._details, self._work, width, now)
        return build_plain_rows(lines)


class TestsTab(InspectorTab):
    name = "Tests"
    _work: WorkSummary | None = None

    async def load_content(self) -> None:
        card = self.card
        self._work = await self.host.run_query(lambda queries: queries.get_work_summary(card))

    def format_rows(self, snapshot: Snapshot, width: int) -> TabRows:
        return (
            build_plain_rows(render_test_runs(self.card, self._work, width, self.host.get_time()))
            if self._work
            else self.format_placeholder(width)
        )


class WorkspaceTab(InspectorTab):
    name = "Workspace"
    _tree: WorkingTree | None = None

    def get_reload_key(self) -> object:
        return self.host.get_time() // TREE_RELOAD_SECONDS

    async def load_content(self) -> None:
        card = self.card
        self._tree = await self.host.run_query(lambda queries: queries.get_working_tree(card, with_diffs=False))

    def format_rows(self, snapshot: Snapshot, width: int) -> TabRows:
        if self._tree is None:
            return self.format_placeholder(width)
        return build_plain_rows(render_workspace(self.card, self._tree, snapshot, width, self.host.get_time()))
