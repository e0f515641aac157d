"""The edits in Codex's patches and change events. The reader and the transcript view share these."""

import os
import re
from collections.abc import Iterator

from agent_inbox.discovery.edits import (
    Edit,
    build_creation_edit,
    build_deletion_edit,
    build_diff_edit,
    strip_diff_header,
)
from agent_inbox.discovery.fields import Fields, get_object, get_text

PATCH_START = "*** Begin Patch"
_PATCH = re.compile(r"\*\*\* Begin Patch\n(.*?)\n\*\*\* End Patch", re.DOTALL)
_FILE_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)(?:\n\*\*\* Move to: (.+))?$", re.MULTILINE)
_PATCH_COMMAND = re.compile(r"(?:\A|[\n;&|(])\s*(?:\S*/)?apply_?patch\b")
_DIRECTORY_CHANGE = re.compile(r"""\A\s*cd\s+(?:"([^"]+)"|'([^']+)'|([^\s;&]+))\s*(?:&&|;|\n)""")


def parse_changes(changes: Fields) -> tuple[Edit, ...]:
    """Parse the `changes` of a `FileChange` item or a `patch_apply_end` event."""
    return tuple(_parse_change(path, get_object(changes, path)) for path in changes)


def _parse_change(path: str, change: Fields) -> Edit:
    if change.get("type") == "add":
        return build_creation_edit(path, get_text(change, "content"))
    if change.get("type") == "delete":
        return build_deletion_edit(path, get_text(change, "content"))
    new_path, diff = get_text(change, "move_path"), strip_diff_header(get_text(change, "unified_diff"))
    return build_diff_edit(new_path or path, diff, f"Renamed from {path}" if new_path else None)


def parse_patches(text: str, directory: str = "") -> Iterator[Edit]:
    """Yield the edits of each `apply_patch` document in `text`, with paths joined to `directory`."""
    for patch in _PATCH.findall(text.replace("\r\n", "\n")):
        _, *parts = _FILE_HEADER.split(patch)
        for action, old_path, new_path, body in zip(*[iter(parts)] * 4, strict=True):
            path = os.path.join(directory, (new_path or old_path).strip())
            diff = body.strip("\n").removesuffix("\n*** End of File")
            if action == "Delete":
                yield build_deletion_edit(path, None)
            else:
                note = f"Renamed from {old_path}" if new_path else None
                yield build_diff_edit(path, diff if diff.startswith("@@") or not diff else f"@@\n{diff}", note)


def parse_shell_patches(command: str, directory: str) -> tuple[Edit, ...]:
    """Return the edits of a shell command that runs `apply_patch`, as releases without that tool do."""
    if PATCH_START not in command or not _PATCH_COMMAND.search(_PATCH.sub("", command)):
        return ()
    if change := _DIRECTORY_CHANGE.match(command):
        directory = os.path.join(directory, change[1] or change[2] or change[3])
    return tuple(parse_patches(command, directory))
