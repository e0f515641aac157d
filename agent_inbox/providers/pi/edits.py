"""The edits in pi's tool calls and results. The reader and the transcript view share these."""

import os

from agent_inbox.discovery.edits import Edit, build_creation_edit, build_diff_edit, strip_diff_header
from agent_inbox.discovery.fields import Fields, get_text

EDIT_TOOLS = ("edit", "write")


def parse_call_edits(tool_name: str, arguments: Fields) -> tuple[Edit, ...]:
    # pi drops a leading `@` and expands `~`.
    path = (get_text(arguments, "path") or get_text(arguments, "file_path")).removeprefix("@")
    if tool_name not in EDIT_TOOLS or not path:
        return ()
    path = os.path.expanduser(path) if path.startswith("~/") else path
    return (build_creation_edit(path, get_text(arguments, "content")) if tool_name == "write" else Edit(path),)


def parse_result_edits(details: Fields) -> tuple[Edit, ...]:
    """Only the call names the file. Older releases record a numbered `diff` and no `patch`."""
    diff = strip_diff_header(get_text(details, "patch")) or get_text(details, "diff")
    return (build_diff_edit("", diff),) if diff else ()
