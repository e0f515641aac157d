"""The edits in Gemini CLI's tool calls. The reader and the transcript view share these."""

from agent_inbox.discovery.edits import (
    Edit,
    build_diff_edit,
    mark_overwritten,
    strip_diff_header,
)
from agent_inbox.discovery.entries import PlannedChange, Replacement
from agent_inbox.discovery.fields import Fields, filter_items, get_integer, get_object, get_text

EDIT_TOOLS = ("replace", "write_file")


def get_responses(result: object) -> list[Fields]:
    parts = [result] if isinstance(result, dict) else filter_items(result, dict)
    return [get_object(get_object(part, "functionResponse"), "response") for part in parts]


def parse_edits(tool_name: str, arguments: Fields, result: object, display: Fields) -> tuple[Edit, ...]:
    """Return what a call with the status `success` changed. Older releases record no `display`, or no path in it."""
    path, responses = get_text(display, "filePath") or get_text(arguments, "file_path"), get_responses(result)
    output = "".join(get_text(response, "output") for response in responses)
    has_failed = any(response.get("error") for response in responses) or output.startswith(("Error", "Failed"))
    if tool_name not in EDIT_TOOLS or not path or has_failed:
        return ()
    if "@@" in (diff := get_text(display, "fileDiff")):
        return (build_diff_edit(path, strip_diff_header(diff)),)
    change = parse_planned_change(tool_name, arguments | {"file_path": path})
    assert change
    return (
        mark_overwritten(change.build_edit()) if output.startswith("Successfully overwrote") else change.build_edit(),
    )


def parse_planned_change(tool_name: str, arguments: Fields) -> PlannedChange | None:
    path = get_text(arguments, "file_path")
    if tool_name not in EDIT_TOOLS or not path:
        return None
    if tool_name == "write_file":
        return PlannedChange(path, get_text(arguments, "content"))
    is_repeated = (get_integer(arguments, "expected_replacements") or 1) > 1 or bool(arguments.get("allow_multiple"))
    replacement = Replacement(get_text(arguments, "old_string"), get_text(arguments, "new_string"), is_repeated)
    return PlannedChange(path, replacements=(replacement,))
