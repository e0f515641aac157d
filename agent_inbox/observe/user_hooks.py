"""Detecting user-configured hooks that could rewrite a tool call. The transcript records only the original call."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_inbox.discovery.fields import get_object, get_objects, get_text, parse_object
from agent_inbox.paths import is_safe_to_read


class HookLocations(NamedTuple):
    """Glob patterns of the files in which an agent's hooks are configured."""

    event: str
    project_directory: str
    patterns: tuple[str, ...]
    """Relative to the agent's root, and to `project_directory` in the workspace and its ancestors."""
    system_patterns: tuple[str, ...]


def find_rewriting_hook(locations: HookLocations, root: str, workspace: str | None, tool_name: str) -> str | None:
    """Return the path of a file that configures such a hook for `tool_name`. No file content is retained."""
    for path in _list_files(locations, root, workspace):
        with suppress(OSError):
            if is_safe_to_read(path) and _has_hook(Path(path).read_text("utf-8-sig", "replace"), locations, tool_name):
                return path
    return None


def _list_files(locations: HookLocations, root: str, workspace: str | None) -> Iterator[str]:
    projects = (Path(workspace), *Path(workspace).parents) if workspace else ()
    for directory in (root, *(str(project / locations.project_directory) for project in projects)):
        for pattern in locations.patterns:
            yield from glob.iglob(os.path.join(glob.escape(directory), pattern), include_hidden=True)
    for pattern in locations.system_patterns:
        yield from glob.iglob(pattern)


def _has_hook(text: str, locations: HookLocations, tool_name: str) -> bool:
    settings = parse_object(text)
    if not settings:
        # JSON with comments, or the front matter of a Markdown file.
        return bool(re.search(rf'^\s*{locations.event}:|"{locations.event}"\s*:', text, re.MULTILINE))
    matchers = (get_text(group, "matcher") for group in get_objects(get_object(settings, "hooks"), locations.event))
    return bool(settings.get("modules")) or any(_matches_tool(matcher, tool_name) for matcher in matchers)


def _matches_tool(matcher: str, tool_name: str) -> bool:
    try:
        return bool(re.search(matcher.replace(",", "|").replace(" ", ""), tool_name))
    except re.error:
        # `*` matches every tool, and any other pattern that Python rejects may.
        return True
