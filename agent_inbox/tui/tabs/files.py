"""The Files tab: the session's edits, or the diff of the working tree."""

from collections.abc import Hashable, Mapping
from types import MappingProxyType

from agent_inbox.model.details import FileDiff, WorkingTree
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.tui.tabs.base import InspectorTab, TabRows, build_plain_rows
from agent_inbox.tui.tabs.basic import TREE_RELOAD_SECONDS
from agent_inbox.views.comments import DraftComments
from agent_inbox.views.diffs import (
    DiffPosition,
    NextPageTarget,
    render_diff_summary,
    render_file_header,
    render_file_rows,
)
from agent_inbox.views.lines import BLANK
from agent_inbox.views.review import render_file_conflicts

_MAX_EXPANDED_LINES = 300


class FilesTab(InspectorTab):
    name = "Files"
    has_cursor = True
    is_showing_tree = False
    _content: tuple[tuple[FileDiff, ...], WorkingTree | None] | None = None
    _toggled_paths: frozenset[str] = frozenset()
    _page_counts: Mapping[str, int] = MappingProxyType({})

    def get_reload_key(self) -> object:
        return (
            ("tree", self.host.get_time() // TREE_RELOAD_SECONDS) if self.is_showing_tree else super().get_reload_key()
        )

    def get_layout_key(self) -> object:
        return self.card.draft, self.card.file_conflicts

    def toggle_diff_source(self) -> None:
        self.is_showing_tree, self._content, self._toggled_paths = not self.is_showing_tree, None, frozenset()
        self.revision += 1

    async def load_content(self) -> None:
        is_first_load, card, tree = self._content is None, self.card, None
        if self.is_showing_tree:
            tree = await self.host.run_query(lambda queries: queries.get_working_tree(card, with_diffs=True))
        diffs = tree.diffs if tree else await self.host.run_query(lambda queries: queries.get_diffs(card))
        if self.is_showing_tree == bool(tree):
            self._content = diffs, tree
            self.requested_target = DiffPosition(diffs[0].change.path) if is_first_load and diffs else None

    def activate_target(self, target: Hashable) -> None:
        if isinstance(target, NextPageTarget):
            path = target.first_position.path
            self._page_counts = {**self._page_counts, path: self._page_counts.get(path, 1) + 1}
            self.requested_target, self.revision = target.first_position, self.revision + 1
        elif isinstance(target, DiffPosition):
            self._toggled_paths ^= {target.path}
            self.requested_target, self.revision = DiffPosition(target.path), self.revision + 1

    def format_rows(self, snapshot: Snapshot, width: int) -> TabRows:
        if self._content is None:
            yield from self.format_placeholder(width)
            return
        diffs, tree = self._content
        yield from build_plain_rows(
            (*render_diff_summary(diffs, tree, width), *render_file_conflicts(self.card, width))
        )
        yield from build_plain_rows((BLANK, render_file_header(width)) if diffs else ())
        is_small = len(diffs) == 1 or sum(file_diff.diff.count("\n") for file_diff in diffs) < _MAX_EXPANDED_LINES
        expanded_paths = self._toggled_paths ^ {file_diff.change.path for file_diff in diffs if is_small}
        directory = tree.checkout if tree else self.card.workspace
        comments = DraftComments(self.card.draft or "", self.card.workspace)
        yield from render_file_rows(diffs, expanded_paths, directory, width, comments, self._page_counts)
