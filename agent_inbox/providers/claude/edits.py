"""The edits in Claude Code's tool calls and results. The reader and the transcript view share these."""

from agent_inbox.discovery.edits import (
    DELETED_NOTE,
    Edit,
    build_cell_edit,
    build_creation_edit,
    build_diff_edit,
)
from agent_inbox.discovery.entries import CallResult, PlannedChange, Replacement
from agent_inbox.discovery.fields import Fields, filter_items, get_integer, get_object, get_objects, get_text
from agent_inbox.discovery.reader import RAW_NULL

EDIT_TOOLS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})


def parse_planned_change(tool_name: str, arguments: Fields) -> PlannedChange | None:
    path = get_text(arguments, "file_path") or get_text(arguments, "notebook_path")
    if not path or tool_name not in EDIT_TOOLS:
        return None
    if tool_name == "Write":
        return PlannedChange(path, get_text(arguments, "content"))
    if tool_name == "NotebookEdit":
        mode = get_text(arguments, "edit_mode") or "replace"
        source = "" if mode == "delete" else get_text(arguments, "new_source")
        return PlannedChange(path, source, cell_mode=mode, cell_id=get_text(arguments, "cell_id"))
    replacements = (
        Replacement(get_text(edit, "old_string"), get_text(edit, "new_string"), bool(edit.get("replace_all")))
        for edit in get_objects(arguments, "edits") or [arguments]
    )
    return PlannedChange(path, replacements=tuple(replacements))


def parse_edit_result(call_id: str, details: Fields, text: str, *, is_error: bool) -> CallResult:
    """Return a result with its edit fields set. `details` is the record's `toolUseResult`."""
    is_applied = not (is_error or details.get("error") or text.startswith("<tool_use_error>"))
    edits = _parse_shell_edits(get_object(details, "bashEditDiff")) or (
        _parse_tool_edits(details) if is_applied else ()
    )
    is_overwrite = details.get("type") == "update" or (text.startswith("The file ") and "been updated" in text[:4096])
    return CallResult(call_id, failed=is_error, edits=edits, is_applied=is_applied, is_overwrite=is_overwrite)


def _parse_tool_edits(details: Fields) -> tuple[Edit, ...]:
    match details:
        case {"type": "create", "filePath": str(path), "content": str(content)}:
            return (build_creation_edit(path, content),)
        case {"type": "update", "structuredPatch": []} if details.get("originalFile") in (None, RAW_NULL):
            # The previous content was not kept, so only the call's arguments describe this write.
            return ()
        case {"filePath": str(path), "structuredPatch": list(hunks)}:
            return (build_diff_edit(path, _format_hunks(hunks)),)
        case {"notebook_path": str(path), "new_source": str(new_source)}:
            mode, old_source = details.get("edit_mode"), details.get("old_source")
            old_source = "" if mode == "insert" else old_source if isinstance(old_source, str) else None
            return (build_cell_edit(path, old_source, "" if mode == "delete" else new_source),)
    return ()


def _parse_shell_edits(shell_diff: Fields) -> tuple[Edit, ...]:
    """`files` holds hunks for the first few text files, and `changedFiles` the paths of up to 200."""
    deleted_paths = filter_items(shell_diff.get("deletedFiles"), str)
    edits = {
        path: build_diff_edit(path, diff, DELETED_NOTE if file.get("deleted") else None)
        for file in get_objects(shell_diff, "files")
        if (path := get_text(file, "filePath")) and (diff := _format_hunks(file.get("hunks")))
    }
    listed_paths = [get_text(file, "filePath") for file in get_objects(shell_diff, "files")]
    for path in filter(None, listed_paths + filter_items(shell_diff.get("changedFiles"), str)):
        note = DELETED_NOTE if path in deleted_paths else "Changed by a shell command; no diff was recorded"
        edits.setdefault(path, Edit(path, note=note))
    return tuple(edits.values())


def _format_hunks(hunks: object) -> str:
    lines = []
    for hunk in filter_items(hunks, dict):
        old_start, old_count, new_start, new_count = (
            get_integer(hunk, name) or 0 for name in ("oldStart", "oldLines", "newStart", "newLines")
        )
        lines.append(f"@@ -{old_start},{old_count} +{new_start},{new_count} @@")
        lines += filter_items(hunk.get("lines"), str)
    return "\n".join(lines)
