"""Reading a directory's uncommitted changes, without running any program of the repository or taking a lock."""

import os
import re
from pathlib import Path

from agent_inbox.discovery.edits import count_changed_lines, strip_diff_header
from agent_inbox.git import GitError, find_checkout, is_worktree, read_branch, run_git
from agent_inbox.model.details import FileDiff, WorkingTree
from agent_inbox.model.work import FileChange

_STATUS_LABELS = {"?": "untracked", "U": "conflict", "R": "renamed", "C": "copied", "D": "deleted", "A": "added"}
_MAX_FILES = 1000
_MAX_DIFF_BYTES = 2 << 20
_DIFF_OPTIONS = ("-M", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=all")


def read_working_tree(directory: str | None, *, with_diffs: bool) -> WorkingTree:
    if not directory or not os.path.isdir(directory):
        return WorkingTree(error="The directory no longer exists." if directory else "The directory is unknown.")
    checkout = find_checkout(directory)
    if checkout is None:
        return WorkingTree(error="The directory is not in a git repository.")
    error_message, changes, diffs, is_truncated = None, [], list[FileDiff](), False
    try:
        overrides = _build_filter_overrides(checkout)
        changes = _parse_status(
            run_git(checkout, "status", "--porcelain", "-z", "--ignore-submodules=all", overrides=overrides)
        )
        if with_diffs:
            diffs, is_truncated = _read_diffs(checkout, overrides)
            untracked_paths = (path for label, path in changes[:_MAX_FILES] if label == "untracked")
            diffs += (
                FileDiff(FileChange(str(checkout / path), None, None), notes=("Untracked",)) for path in untracked_paths
            )
    except GitError as error:
        error_message = f"{error}."
    return WorkingTree(
        error=error_message,
        checkout=str(checkout),
        branch=read_branch(directory),
        is_worktree=is_worktree(checkout),
        changes=tuple(changes[:_MAX_FILES]),
        diffs=tuple(diffs),
        is_truncated=is_truncated or len(changes) > _MAX_FILES,
    )


def _build_filter_overrides(checkout: Path) -> dict[str, str]:
    """Return config overrides that disable the repository's filters, which git would run to compare a file."""
    keys = os.fsdecode(run_git(checkout, "config", "-z", "--list", "--name-only")).split("\0")
    filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
    disabled_settings = {"clean": "", "smudge": "", "process": "", "required": "false"}
    return {f"{name}.{key}": value for name in filters for key, value in disabled_settings.items()}


def _parse_status(output: bytes) -> list[tuple[str, str]]:
    fields, changes = iter(output.decode(errors="replace").split("\0")[:-1]), []
    for field in fields:
        label = next((label for code, label in _STATUS_LABELS.items() if code in field[:2]), "modified")
        changes.append((label, f"{next(fields, '')} → {field[3:]}" if label in ("renamed", "copied") else field[3:]))
    return changes


def _read_diffs(checkout: Path, overrides: dict[str, str]) -> tuple[list[FileDiff], bool]:
    try:
        base = run_git(checkout, "rev-parse", "--verify", "HEAD")
    except GitError:
        base = run_git(checkout, "hash-object", "-t", "tree", "--no-filters", os.devnull)
    # Unlike `git diff`, this never rewrites the index.
    output = run_git(
        checkout,
        "diff-index",
        "-p",
        *_DIFF_OPTIONS,
        base.decode().strip(),
        "--",
        overrides=overrides,
        max_bytes=_MAX_DIFF_BYTES,
    )
    sections = re.split(r"^diff --git ", output.decode(errors="replace"), flags=re.MULTILINE)[1:]
    return [_parse_file_diff(checkout, section) for section in sections], len(output) == _MAX_DIFF_BYTES


def _parse_file_diff(checkout: Path, section: str) -> FileDiff:
    header, separator, body = section.partition("\n@@")
    paths_line, *lines = header.split("\n")
    fields = {
        name: line.removeprefix(name)
        for line in lines
        for name in ("rename from ", "rename to ", "Binary", "deleted")
        if line.startswith(name)
    }
    # Without a rename, the line contains the same path twice.
    path = fields.get("rename to ") or paths_line[len(paths_line) // 2 + 1 :].replace("b/", "", 1)
    notes = {
        "Binary": "A binary file",
        "deleted": "Deleted",
        "rename from ": f"Renamed from {fields.get('rename from ')}",
    }
    diff = strip_diff_header(separator + body)
    line_counts = (None, None) if "Binary" in fields else count_changed_lines(diff)
    return FileDiff(
        FileChange(str(checkout / _unquote_path(path)), *line_counts),
        diff,
        tuple(note for name, note in notes.items() if name in fields),
    )


def _unquote_path(path: str) -> str:
    """Decode the C-style quoting that git applies to a path with a quote or a control character."""
    if not path.startswith('"'):
        return path
    return path[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
