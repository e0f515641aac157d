"""Previewing a pending edit against the file's current content, so that an approval shows a real hunk."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
lazy import difflib

from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.discovery.edits import resolve_path
from agent_inbox.discovery.entries import PlannedChange, ToolCall, extract_text
from agent_inbox.discovery.fields import get_objects, parse_object
from agent_inbox.paths import is_safe_to_read
from agent_inbox.text import sanitize_text

_MAX_FILE_BYTES = 4 << 20


class EditPreview(Struct, frozen=True):
    """The effect of an edit. Both texts are `None` if the file is unreadable or lacks the text to replace."""

    old_text: str | None = None
    new_text: str | None = None
    diff: str | None = None
    note: str | None = None


def build_preview(call: ToolCall) -> EditPreview:
    if call.change is None:
        return EditPreview()
    path = resolve_path(call.change.path, call.directory)
    preview = _preview_file(call.change, path)
    if target := _find_link_target(path, call.directory):
        return replace(preview, note=f"The path leads through a link to {target}. {preview.note or ''}".rstrip())
    return preview


def _find_link_target(path: str, directory: str | None) -> str | None:
    """Return the real path, if a link below `directory` (or else the file itself) redirects the write."""
    base = directory if directory and Path(path).is_relative_to(directory) else os.path.dirname(path)
    with suppress(ValueError):
        real_path = os.path.realpath(path)
        if real_path != os.path.normpath(os.path.join(os.path.realpath(base), os.path.relpath(path, base))):
            return sanitize_text(real_path)
    return None


def _preview_file(change: PlannedChange, path: str) -> EditPreview:
    try:
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return _build_preview_cached(change, path, None)
    except OSError, ValueError:
        return EditPreview(note="The file cannot be read, so what this replaces is not shown.")
    return _build_preview_cached(change, path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(32)
def _build_preview_cached(change: PlannedChange, path: str, version: tuple[int, ...] | None) -> EditPreview:
    """Build the preview of `change`. `version` is a cache key, and is `None` if `path` does not exist."""
    content = _read_text(path, version[0]) if version else ""
    is_overwrite = version is not None and change.content is not None and change.cell_mode is None
    if content is None:
        action = "Overwrites an existing file" if is_overwrite else "Edits a file"
        return EditPreview(note=f"{action} that is not shown: it is binary, large, unreadable or may hold credentials.")
    old_text = _find_cell_source(content, change) if change.cell_mode else content
    if old_text is None:
        return EditPreview(note="The notebook has no cell with that id, so what this replaces is not shown.")
    if (new_text := _apply_change(old_text, change)) is None:
        return EditPreview(note="The file does not hold the exact text to replace, so this shows the call's arguments.")
    hunks = list(difflib.unified_diff(split_lines(old_text), split_lines(new_text), lineterm=""))[2:]
    note = "Overwrites an existing file." if is_overwrite else None
    return EditPreview(old_text, new_text, "\n".join(hunks) or "@@ Only line endings can change", note)


def split_lines(text: str) -> list[str]:
    """Split on newlines only: `str.splitlines` would drop the control characters that it also splits on."""
    return text.removesuffix("\n").split("\n") if text else []


def _read_text(path: str, size: int) -> str | None:
    if size > _MAX_FILE_BYTES or not is_safe_to_read(path):
        return None
    try:
        text = Path(path).read_text("utf-8-sig", "replace")
    except OSError:
        return None
    return None if "\0" in text else text


def _find_cell_source(notebook: str, change: PlannedChange) -> str | None:
    if change.cell_mode == "insert":
        return ""
    cells = get_objects(parse_object(notebook), "cells")
    by_id = {f"cell-{index}": cell for index, cell in enumerate(cells)} | {str(cell.get("id")): cell for cell in cells}
    if (cell := by_id.get(change.cell_id)) is None:
        return None
    source = cell.get("source")
    return "".join(map(extract_text, source)) if isinstance(source, list) else extract_text(source)


def _apply_change(text: str, change: PlannedChange) -> str | None:
    if change.content is not None:
        return change.content.replace("\r\n", "\n")
    for replacement in change.replacements:
        old, new = (part.replace("\r\n", "\n") for part in (replacement.old, replacement.new))
        # An empty `old` creates the file.
        if old not in text or (text and not old):
            return None
        text = text.replace(old, new, -1 if replacement.is_repeated else 1)
    return text
