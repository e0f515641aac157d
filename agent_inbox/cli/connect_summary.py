"""The text with which `connect` and `disconnect` describe their changes."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_inbox.cli.output import get_width
from agent_inbox.discovery.store import Root
from agent_inbox.integration.commands import INTEGRATION_NAME
from agent_inbox.integration.installer import DisconnectResult, PlannedChange
from agent_inbox.providers import find_provider
from agent_inbox.text import abbreviate_path, format_count


def format_changes(
    root: Root, changes: dict[Path, PlannedChange], *, verbose: bool, note: str | None = None
) -> Iterator[str]:
    yield _format_heading(root) + (f": {note}" if note else "")
    for summary in filter(None, (change.summary for change in changes.values())):
        yield from _wrap_item(summary)
    for verb, is_new in ("Creates", True), ("Edits", False):
        paths = [path for path, change in changes.items() if change.is_new is is_new]
        yield from _wrap_item(f"{verb} {_summarize_paths(root, paths)}") if paths else ()
    for path, change in changes.items():
        yield from _wrap_item(f"Backs up your edited {path.name} first") if change.needs_backup else ()
    for path, change in changes.items() if verbose else ():
        scope = "new file" if change.is_new else "existing file; our part"
        yield f"\n--- {abbreviate_path(str(path))} ({scope})\n{change.preview.rstrip()}"
    yield ""


def format_removals(root: Root, result: DisconnectResult, *, verbose: bool, dry_run: bool) -> Iterator[str]:
    if not (result.removed_paths or result.restored_paths or result.messages):
        return
    yield _format_heading(root)
    verbs = ("Would remove", "Would restore") if dry_run else ("Removed", "Restored")
    for verb, paths in zip(verbs, (result.removed_paths, result.restored_paths), strict=True):
        if verbose:
            yield from (f"  {verb} {abbreviate_path(str(path))}" for path in paths)
        elif paths:
            yield from _wrap_item(f"{verb} {_summarize_paths(root, paths)}")
    for message in result.messages:
        yield from _wrap_item(message)


def _format_heading(root: Root) -> str:
    provider = find_provider(root.provider)
    return f"{provider.display_name if provider else root.provider} ({abbreviate_path(root.path)})"


def _summarize_paths(root: Root, paths: Sequence[Path]) -> str:
    """Return `paths` relative to `root`. Several files in the plugin's own directory are only counted."""
    names_by_directory: dict[str, list[str]] = {}
    for name in (os.path.relpath(path, root.path) for path in paths):
        parent, separator, _ = name.partition(f"/{INTEGRATION_NAME}/")
        names_by_directory.setdefault(parent + separator, []).append(name)
    return ", ".join(
        f"{directory} ({format_count(len(names), 'file')})" if names[1:] else names[0]
        for directory, names in names_by_directory.items()
    )


def _wrap_item(text: str) -> list[str]:
    return textwrap.wrap(
        text, get_width(), initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
    )
