"""The highlighting process. It reads a JSON array of sources, and writes one line of JSON for each."""

import json
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby

from agent_inbox.views.highlighting.changed_words import pair_changed_lines
from agent_inbox.views.highlighting.syntax import MAX_LINE_LENGTH, compute_styles, find_lexer

_FILE_HEADER = re.compile(r"@@ (?:add|delete|update) (.+)")
_CHANGE_STYLES = {"+": "added", "-": "removed"}


def main() -> None:
    os.nice(5)
    timeout, sources = json.load(sys.stdin.buffer)
    # The default action ends this process even inside a regular expression, and even if its parent is gone.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.alarm(timeout)
    for rows, path, language, is_diff in sources:
        styles = _compute_diff_styles(rows, path) if is_diff else compute_styles(find_lexer(path, language), rows)
        texts = [row[1:] for row in rows] if is_diff else rows
        print(json.dumps(list(map(_build_spans, texts, styles, strict=True))), flush=True)


def _build_spans(text: str, styles: Sequence[str]) -> list[tuple[str, str]]:
    if len(text) > MAX_LINE_LENGTH:
        return []
    spans, start = [], 0
    for style, run in groupby(styles):
        end = start + len(list(run))
        spans.append((text[start:end], style))
        start = end
    return spans


def _compute_diff_styles(rows: Sequence[str], path: str) -> Iterator[list[str]]:
    """Yield the styles of each row after its sign. A row that is not part of a hunk's body has none."""
    for is_body, group in groupby(rows, lambda row: row[:1] in "+- \\"):
        group_rows = list(group)
        if is_body:
            yield from _compute_hunk_styles(group_rows, path)
        else:
            # In a patch of several files, a header with each file's path precedes its hunks.
            path = next((match[1] for row in reversed(group_rows) if (match := _FILE_HEADER.match(row))), path)
            yield from ([] for _ in group_rows)


def _compute_hunk_styles(rows: Sequence[str], path: str) -> list[list[str]]:
    """Lex the new version of the hunk. A removed line keeps one colour, which marks it where there is no tint."""
    styles = [["removed on removed_line"] * len(row[1:]) if row[:1] == "-" else [] for row in rows]
    indexes = [index for index, row in enumerate(rows) if row[:1] in "+ "]
    lexed_styles = compute_styles(find_lexer(path, ""), [rows[index][1:] for index in indexes])
    for index, row_styles in zip(indexes, lexed_styles, strict=True):
        is_added = rows[index].startswith("+")
        styles[index] = [f"{style or 'added'} on added_line" for style in row_styles] if is_added else row_styles
    for is_change, group in groupby(range(len(rows)), lambda index: rows[index][:1] not in " "):
        if is_change:
            _mark_changed_words(rows, [index for index in group if len(rows[index]) <= MAX_LINE_LENGTH], styles)
    return styles


def _mark_changed_words(rows: Sequence[str], indexes: Sequence[int], styles: list[list[str]]) -> None:
    removed, added = ([index for index in indexes if rows[index][0] == sign] for sign in "-+")
    for old_index, old_ranges, new_index, new_ranges in pair_changed_lines(
        [rows[index][1:] for index in removed], [rows[index][1:] for index in added]
    ):
        for index, ranges in (removed[old_index], old_ranges), (added[new_index], new_ranges):
            color = _CHANGE_STYLES[rows[index][0]]
            for start, end in ranges:
                styles[index][start:end] = [f"{color} on {color}_word"] * (end - start)
