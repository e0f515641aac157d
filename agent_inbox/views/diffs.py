"""Rendering changed files and their diffs, with the file and line number of each rendered line."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from agent_inbox.model.details import FileDiff, WorkingTree
from agent_inbox.model.work import FileChange
from agent_inbox.text import format_count
from agent_inbox.views.code import parse_diff_rows, render_diff_rows
from agent_inbox.views.comments import DraftComments, ReviewComment, find_commented_rows, format_comment
from agent_inbox.views.highlighting.cache import HIGHLIGHT_CACHE
from agent_inbox.views.highlighting.process import Highlight, HighlightSource
from agent_inbox.views.lines import (
    BLANK,
    Line,
    Span,
    justify_line,
    measure_width,
    truncate_spans,
    truncate_start,
    wrap_spans,
    wrap_text,
)
from agent_inbox.views.review import format_relative_path

COMMENT_MARKER = "◆"
_MARKER_SPAN, _NO_MARKER_SPAN = (COMMENT_MARKER, "bold attention"), (" ", "")
_MAX_DIFF_LINES = 5000
_PAGE_LINES = 1000
"""Laying out more at once would delay a key."""
_MAX_FILE_ROW_WIDTH = 160


class DiffPosition(NamedTuple):
    path: str
    row_index: int | None = None
    """The index of the line in the diff; `None` for the file's header row."""
    line_number: int | None = None
    """The line number after the edit, or before it for a removed line."""
    text: str = ""


@dataclass(frozen=True)
class NextPageTarget:
    """The row that shows more of a long diff."""

    first_position: DiffPosition


DiffTarget = DiffPosition | NextPageTarget | None


def render_file_rows(
    diffs: Sequence[FileDiff],
    expanded_paths: Collection[str],
    directory: str | None,
    width: int,
    draft_comments: DraftComments | None = None,
    page_counts: Mapping[str, int] | None = None,
) -> Iterator[tuple[Line, DiffTarget]]:
    """Yield a row for each file, and the diffs of `expanded_paths`. `page_counts` is by path, and 1 by default."""
    sources = [
        HighlightSource(file_diff.diff, file_diff.change.path, is_diff=True)
        for file_diff in diffs
        if file_diff.diff and file_diff.change.path in expanded_paths
    ]
    highlights = iter(HIGHLIGHT_CACHE.get_highlights(sources))
    for file_diff in diffs:
        path, diff = file_diff.change.path, file_diff.diff
        name, is_expanded = format_relative_path(path, directory), bool(diff) and path in expanded_paths
        comments = draft_comments.list_comments(path) if draft_comments else ()
        icon = "▾ " if is_expanded else "▸ " if diff else "  "
        yield _render_file_row(icon, name, file_diff.change, len(comments), width), DiffPosition(path)
        for note in file_diff.notes:
            yield from (((("  ", ""), *line), None) for line in wrap_text(note, width - 2, "attention"))
        if is_expanded:
            max_rows = min((page_counts or {}).get(path, 1) * _PAGE_LINES, _MAX_DIFF_LINES)
            yield from _render_file_diff(path, diff, next(highlights), comments, width, max_rows)
            yield from () if file_diff is diffs[-1] else ((BLANK, None),)


def render_expanded_diffs(
    diffs: Sequence[FileDiff], tree: WorkingTree | None, directory: str | None, width: int
) -> Iterator[Line]:
    """Yield the summary and every diff, for command output. `tree` is the source of `diffs`, if the session is not."""
    page_counts = {file_diff.change.path: _MAX_DIFF_LINES // _PAGE_LINES for file_diff in diffs}
    yield from (*render_diff_summary(diffs, tree, width), BLANK)
    yield from (line for line, _ in render_file_rows(diffs, page_counts, directory, width, page_counts=page_counts))


def render_diff_summary(diffs: Sequence[FileDiff], tree: WorkingTree | None, width: int) -> Iterator[Line]:
    """Yield the source of `diffs`, which is `tree` or else the session, and their totals."""
    source = "The working tree's git diff" if tree else "This session's own edits"
    title = source if tree and tree.error else f"{source}: {format_count(len(diffs), 'file')}"
    # A total is unknown if one of its terms is.
    added, removed = (
        None if None in counts else sum(filter(None, counts))
        for counts in ([diff.change.added for diff in diffs], [diff.change.removed for diff in diffs])
    )
    has_totals = len(diffs) > 1 and not (tree and tree.is_truncated)
    totals = [(" ", ""), *_format_line_counts(added, removed)] if has_totals else []
    yield from wrap_spans([(title, "bold attention" if tree else "bold"), *totals], width)
    if tree and tree.error:
        yield from wrap_text(tree.error, width, "attention")
    elif tree:
        yield from wrap_text("Includes changes by everyone who shares this directory.", width, "muted")
        yield from wrap_text("The diff is too large and is truncated.", width, "attention") if tree.is_truncated else ()
    elif not diffs:
        yield from wrap_text("No edits recorded. Changes by shell commands are only in the git diff.", width, "muted")


def render_file_header(width: int) -> Line:
    """Return the column headers of `render_file_rows`."""
    return justify_line([("  File", "muted")], [("Lines", "muted")], min(width, _MAX_FILE_ROW_WIDTH))


def _format_line_counts(added: int | None, removed: int | None) -> list[Span]:
    """An unknown count is omitted."""
    return [("" if added is None else f"+{added}", "added"), ("" if removed is None else f" −{removed}", "removed")]


def _render_file_row(icon: str, name: str, change: FileChange, comment_count: int, width: int) -> Line:
    right_spans = _format_line_counts(change.added, change.removed)
    marker = (f" {COMMENT_MARKER} {comment_count}" if comment_count else "", _MARKER_SPAN[1])
    name = truncate_start(name, width - measure_width([marker, *right_spans]) - 3)
    parent, separator, file_name = name.rpartition("/")
    left_spans = [(icon, "muted"), (parent + separator, "muted"), (file_name, "bold"), marker]
    return justify_line(left_spans, right_spans, min(width, _MAX_FILE_ROW_WIDTH))


@lru_cache(32)
def _render_file_diff(
    path: str, diff: str, highlight: Highlight, comments: tuple[ReviewComment, ...], width: int, max_rows: int
) -> tuple[tuple[Line, DiffTarget], ...]:
    rows = parse_diff_rows(diff, _MAX_DIFF_LINES if comments else max_rows + 1)
    comment_lines = defaultdict[int | None, list[Line]](list)
    for comment in comments:
        indexes = [index for index in find_commented_rows(comment, rows) if index < max_rows]
        line = truncate_spans([("  └ ", "attention"), (comment.text, "attention")], width)
        # A comment whose line is not shown joins those on the whole file.
        for comment_index in indexes or (None,):
            comment_lines[comment_index].append(line)
    lines: list[tuple[Line, DiffTarget]] = [(line, DiffPosition(path)) for line in comment_lines[None]]
    for index, row_lines in enumerate(render_diff_rows(diff, highlight, width - 1, max_rows)):
        position = DiffPosition(path, index, rows[index].line_number, rows[index].text)
        marker = _MARKER_SPAN if index in comment_lines else _NO_MARKER_SPAN
        for line in row_lines:
            lines.append(((marker, *line), position))
            marker = _NO_MARKER_SPAN
        if index in comment_lines:
            lines += [(line, position) for line in comment_lines[index]]
    if (omitted_count := diff.count("\n") + 1 - max_rows) > 0:
        label = f"… and {format_count(omitted_count, 'more line')}"
        if max_rows < _MAX_DIFF_LINES:
            first_position = DiffPosition(path, max_rows, rows[max_rows].line_number, rows[max_rows].text)
            line = truncate_spans([(label, "attention"), (" · show more →", "key")], width)
            lines.append((line, NextPageTarget(first_position)))
        else:
            lines += ((line, None) for line in wrap_text(label, width, "attention"))
    return tuple(lines)


def render_complete_diff(diff: str, width: int, path: str = "") -> tuple[Line, ...]:
    """Return every character of `diff`, as an approval needs. `path` selects the language."""
    [highlight] = HIGHLIGHT_CACHE.get_highlights([HighlightSource(diff, path, is_diff=True)])
    return _render_complete_diff(diff, highlight, width)


@lru_cache(16)
def _render_complete_diff(diff: str, highlight: Highlight, width: int) -> tuple[Line, ...]:
    return tuple(line for lines in render_diff_rows(diff, highlight, width, sys.maxsize) for line in lines)


def format_review_comment(position: DiffPosition, directory: str | None, comment: str) -> str:
    """Return `comment` as it is appended to the draft."""
    is_on_line = position.row_index is not None and not position.text.startswith("@@")
    path = format_relative_path(position.path, directory)
    return format_comment(path, position.line_number, position.text if is_on_line else None, comment.strip())
