"""Recognise Gemini CLI's processes without reading their arguments. All of them have the name of Node.js."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from agent_inbox.observe.processes import Process

_PTY_MODULE = "/pty.node"
_PACKAGE_NAMES = "gemini-cli", "gemini-cli-core"
# The module is loaded during start-up, before the session is created.
_STARTUP_SECONDS = 60
_RECHECK_SECONDS = 30


class GeminiProcessFinder:
    def __init__(self, is_bound: Callable[[Process], bool], has_title: Callable[[Process], bool]) -> None:
        self._is_bound, self._has_title = is_bound, has_title
        self._launchers: set[Process] = set()
        self._title_owners: set[Process] = set()
        self._checked_at: dict[Process, float] = {}

    def find_processes(self, node_processes: list[Process]) -> list[Process]:
        """Return one process for each run. The evidence is the Agent Inbox hook, a loaded module, or the pane title."""
        by_pid = {process.pid: process for process in node_processes}
        self._checked_at = {
            process: checked_at for process, checked_at in self._checked_at.items() if process.pid in by_pid
        }
        chains = {process: _list_node_ancestors(process, by_pid) for process in node_processes}
        matches = list(filter(self._is_bound, node_processes))

        def is_new_run(process: Process) -> bool:
            return not any(
                match is process or match in chains[process] or process in chains[match] for match in matches
            )

        for child, chain in chains.items():
            if (
                chain
                and is_new_run(chain[0])
                and (chain[0] in self._launchers or self._is_gemini_child(child, chain[0]))
            ):
                self._launchers.add(chain[0])
                matches.append(chain[0])
        for process, chain in chains.items():
            if not chain and is_new_run(process) and self._is_title_owner(process):
                self._title_owners.add(process)
                matches.append(process)
        self._launchers.intersection_update(node_processes)
        self._title_owners.intersection_update(node_processes)
        return matches

    def _is_gemini_child(self, child: Process, launcher: Process) -> bool:
        """Return whether `child` is a Gemini CLI that `launcher` started. Many other programs run as such a pair."""
        if child.cwd != launcher.cwd:
            return False
        if "gemini" in (child.name, launcher.name):
            return True
        now, checked_at = time.monotonic(), self._checked_at.get(child)
        if checked_at and now - checked_at < _RECHECK_SECONDS and time.time() - child.started_at > _STARTUP_SECONDS:
            return False
        self._checked_at[child] = now
        return any(path.endswith(_PTY_MODULE) and _is_gemini_module(path) for path in child.list_mapped_files())

    def _is_title_owner(self, process: Process) -> bool:
        """Return whether `process` set its pane's Gemini CLI title.

        The title persists after Gemini CLI is killed, and background jobs share it. Only the owner is in the
        foreground with a raw terminal.
        """
        return self._has_title(process) and (
            process in self._title_owners or (process.is_in_foreground() and process.has_raw_terminal())
        )


def _list_node_ancestors(process: Process, by_pid: dict[int, Process]) -> list[Process]:
    """Return the consecutive ancestors in `by_pid` that share the terminal of `process`, parent first."""
    chain = takewhile(
        lambda ancestor: ancestor.pid in by_pid and ancestor.terminal == process.terminal, process.ancestors
    )
    return [by_pid[ancestor.pid] for ancestor in chain]


@lru_cache(maxsize=64)
def _is_gemini_module(path: str) -> bool:
    """Return whether the node-pty addon at `path` is installed for Gemini CLI and for no other program."""
    prefix, separator, suffix = path.rpartition("/node_modules/")
    if not separator:
        return False
    if Path(prefix).name in _PACKAGE_NAMES:
        return True
    package = "@lydell/node-pty" if suffix.startswith("@lydell/") else "node-pty"
    dependents = set(_list_dependents(Path(prefix), package)) - {package}
    return bool(dependents) and dependents <= {f"@google/{name}" for name in _PACKAGE_NAMES}


def _list_dependents(directory: Path, package: str) -> Iterator[str]:
    """Yield the packages that share the copy of `package` in `directory/node_modules`."""
    if directory.parent.name == ".pnpm":
        for link in directory.parent.glob(f"*/node_modules/{package}"):
            entry = link.relative_to(directory.parent).parts[0]
            yield entry[: entry.find("@", 1)].replace("+", "/")
        return
    modules = directory / "node_modules"
    if not (modules / "@google/gemini-cli").is_dir():
        return
    for manifest in (directory / "package.json", *modules.glob("*/package.json"), *modules.glob("@*/*/package.json")):
        with suppress(OSError):
            if manifest.is_file() and f'"{package}":'.encode() in manifest.read_bytes():
                name = str(manifest.parent).rpartition("/node_modules/")[2]
                # A package with a nested copy does not load the shared one.
                if manifest.parent == directory or not (manifest.parent / "node_modules" / package).exists():
                    yield name
