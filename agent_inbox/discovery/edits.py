"""Edits to files. The index stores their line counts, and the Files tab reads their diffs on demand."""

import os
from collections.abc import Sequence
lazy import difflib

from msgspec import Struct
from msgspec.structs import replace

DELETED_NOTE = "Deleted"


class Edit(Struct, frozen=True, omit_defaults=True):
    path: str
    diff: str = ""
    note: str | None = None
    added: int | None = None
    removed: int | None = None
    """A line count is `None` if the transcript does not record it."""
    is_whole_file: bool = False


def count_changed_lines(diff: str) -> tuple[int, int]:
    """Return the lines added and removed. `diff` holds hunks, with no file header."""
    added, removed = (diff.count(f"\n{sign}") + diff.startswith(sign) for sign in "+-")
    return added, removed


def build_diff_edit(path: str, diff: str, note: str | None = None) -> Edit:
    return Edit(path, diff, note, *count_changed_lines(diff))


def build_creation_edit(path: str, content: str) -> Edit:
    line_count, body = _prefix_lines(content, "+")
    return Edit(path, f"@@ -0,0 +1,{line_count} @@{body}", None, line_count, 0, is_whole_file=True)


def build_deletion_edit(path: str, content: str | None) -> Edit:
    if content is None:
        return Edit(path, "", DELETED_NOTE, 0, None)
    line_count, body = _prefix_lines(content, "-")
    return Edit(path, f"@@ -1,{line_count} +0,0 @@{body}", DELETED_NOTE, 0, line_count)


def build_replacement_edit(path: str, replacements: Sequence[tuple[str, str]], *, is_repeated: bool = False) -> Edit:
    """Build an edit from a call's arguments. They hold no line numbers, and no count of repeated matches."""
    edit = build_diff_edit(path, "\n".join(f"@@\n{format_replacement(old, new)}" for old, new in replacements))
    return Edit(path, edit.diff, "Replaced every occurrence") if is_repeated else edit


def build_cell_edit(path: str, old_source: str | None, new_source: str) -> Edit:
    """Build the edit of one notebook cell. `old_source` is `None` if it was not recorded."""
    edit = build_replacement_edit(path, [(old_source or "", new_source)])
    note = "The diff shows the source of each edited cell"
    return replace(edit, note=note, removed=None if old_source is None else edit.removed)


def mark_overwritten(edit: Edit) -> Edit:
    """Mark a write of a complete file as overwriting an existing one. Return any other `edit` unchanged."""
    note = "Overwritten; the previous content was not recorded"
    return replace(edit, note=note, removed=None) if edit.is_whole_file else edit


def _prefix_lines(content: str, sign: str) -> tuple[int, str]:
    body = f"\n{content.removesuffix('\n')}" if content else ""
    return body.count("\n"), body.replace("\n", f"\n{sign}")


def format_replacement(old: str, new: str) -> str:
    """Return the lines of a unified diff from `old` to `new`, with all context and no header."""
    old_lines, new_lines = old.splitlines(), new.splitlines()
    return "\n".join(list(difflib.unified_diff(old_lines, new_lines, lineterm="", n=len(old_lines)))[3:])


def strip_diff_header(diff: str) -> str:
    return diff[max(diff.find("@@"), 0) :].rstrip("\n")


def resolve_path(path: str, directory: str | None) -> str:
    """Return `path` normalised, and joined to `directory` if only that is absolute."""
    base = directory if directory and directory.startswith("/") else ""
    return os.path.normpath(os.path.join(base, path.encode(errors="replace").decode()))


def add_line_counts(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
