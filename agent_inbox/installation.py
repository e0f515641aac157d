"""Keeping a long-running process independent of its installation, which may be upgraded, moved or deleted.

Modules load on first use. Such a process therefore imports from a snapshot: a directory that all processes of one
installation share, with a copy of this package and hard links to its dependencies.
"""

import fcntl
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
lazy from importlib import metadata

from xxhash import xxh3_64_hexdigest

from agent_inbox.log import suppress_and_log
from agent_inbox.paths import get_snapshots_directory

_PACKAGE_DIRECTORY = Path(__file__).parent
_DISTRIBUTION = "agent-inbox"
_LOCK_NAME = "in-use.lock"
"""This file is created last, so it also marks a snapshot as complete."""
_start_lock = threading.Lock()


def pin_installation(timeout: float = 0) -> None:
    """Switch imports to the snapshot, on a thread that builds it if necessary. Wait at most `timeout` seconds."""
    if _start_lock.acquire(blocking=False):
        thread = threading.Thread(target=_switch_to_snapshot, name="installation", daemon=True)
        thread.start()
        thread.join(timeout)


def _switch_to_snapshot() -> None:
    # A signal must interrupt the main thread's system call.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT))
    # With no snapshot, imports continue from the installation.
    with suppress_and_log("pin the installation", OSError, ImportError):
        root = get_snapshots_directory()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Extension modules cannot be loaded from such a mount.
        if os.statvfs(root).f_flag & getattr(os, "ST_NOEXEC", 0):
            return
        snapshot = root / _compute_fingerprint()
        if not _acquire_snapshot(snapshot):
            with open(root / "build.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (snapshot / _LOCK_NAME).exists():
                    _delete_unused_snapshots(root)
                    _build_snapshot(snapshot)
                if not _acquire_snapshot(snapshot):
                    return
        _redirect_imports(snapshot)


def _compute_fingerprint() -> str:
    """Return a name that changes with any file of this package, and with the installed distributions."""
    parts: list[object] = [sys.version, sys.prefix]
    for directory, subdirectories, names in os.walk(_PACKAGE_DIRECTORY):
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for name in sorted(names):
            stat_result = os.stat(f"{directory}/{name}")
            parts.append((directory, name, stat_result.st_size, stat_result.st_mtime_ns))
    for directory in sys.path:
        if directory.endswith("-packages") and os.path.isdir(directory):
            parts += sorted(name for name in os.listdir(directory) if name.endswith("-info"))
    # Snapshots are not synced to disk, so one from before a power failure may have empty files.
    with suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_bytes())
    return xxh3_64_hexdigest(ascii(parts).encode())


def _acquire_snapshot(snapshot: Path) -> bool:
    """Hold a shared lock on `snapshot` until this process exits. Return False if it is incomplete or missing."""
    try:
        descriptor = os.open(snapshot / _LOCK_NAME, os.O_RDONLY)
    except FileNotFoundError:
        return False
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return (snapshot / _LOCK_NAME).exists()


def _delete_unused_snapshots(root: Path) -> None:
    for snapshot in filter(Path.is_dir, root.iterdir()):
        with suppress(BlockingIOError):
            with suppress(FileNotFoundError), open(snapshot / _LOCK_NAME, "r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (snapshot / _LOCK_NAME).unlink()
            shutil.rmtree(snapshot, ignore_errors=True)


def _build_snapshot(snapshot: Path) -> None:
    # An import in progress writes bytecode under such a temporary name.
    ignore = shutil.ignore_patterns("*.pyc.*")
    try:
        # Installers replace files, which leaves a hard link intact. An editor may overwrite a source file in place.
        shutil.copytree(_PACKAGE_DIRECTORY, snapshot / _PACKAGE_DIRECTORY.name, ignore=ignore)
        for path in set(_find_dependency_paths(_DISTRIBUTION, "", set())):
            if path.is_dir():
                shutil.copytree(
                    path, snapshot / path.name, ignore=ignore, copy_function=_link_or_copy, dirs_exist_ok=True
                )
            elif path.exists():
                _link_or_copy(str(path), str(snapshot / path.name))
        if _compute_fingerprint() != snapshot.name:
            raise OSError("the installation changed while it was copied")
        (snapshot / _LOCK_NAME).touch()
    except OSError:
        shutil.rmtree(snapshot, ignore_errors=True)
        raise


def _find_dependency_paths(name: str, extra: str, visited: set[tuple[str, str]]) -> Iterator[Path]:
    """Yield the top-level files and directories of all that the distribution `name` requires with `extra`."""
    if (name, extra) in visited:
        return
    visited.add((name, extra))
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return
    if name != _DISTRIBUTION and not extra:
        # `Distribution.files` would stat every file.
        records = (distribution.read_text("RECORD") or "").splitlines()
        names = {re.split("[/,]", record, maxsplit=1)[0] for record in records} - {"", "..", "__pycache__"}
        yield from (Path(str(distribution.locate_file(top_level))) for top_level in names)
    for requirement in distribution.requires or ():
        match = re.match(r"([\w.-]+) *(?:\[(.*?)\])?(?:.*extra == .([\w.-]+))?", requirement)
        if match and (match[3] or "") == extra:
            for required_extra in {"", *(match[2] or "").replace(" ", "").split(",")}:
                yield from _find_dependency_paths(match[1], required_extra, visited)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except FileExistsError:
        return
    except OSError:
        shutil.copy2(source, destination)


class _SnapshotFinder:
    """Finds a module in the snapshot, also if its package was imported from the installation."""

    def __init__(self, snapshot: Path) -> None:
        self._snapshot = str(snapshot)
        self._top_level_names = {name.partition(".")[0] for name in os.listdir(snapshot)}
        # `find_spec` runs under the global import lock. Resolving a lazy import there deadlocks with any thread that
        # is importing the same module, so these are resolved now.
        self._path_finder, self._source_loader_type = PathFinder, SourceFileLoader

    def find_spec(self, name: str, _path: Sequence[str] | None, _target: object = None, /) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._top_level_names:
            return None
        parent_name = name.rpartition(".")[0]
        self.relocate_package(parent_name, sys.modules.get(parent_name))
        return self._path_finder.find_spec(name, [os.path.join(self._snapshot, *name.split(".")[:-1])])

    def relocate_package(self, name: str, module: ModuleType | None) -> None:
        """Make the data files of an imported package resolve to the snapshot."""
        spec = getattr(module, "__spec__", None) if name.partition(".")[0] in self._top_level_names else None
        if spec and spec.submodule_search_locations and isinstance(spec.loader, self._source_loader_type):
            directory = os.path.join(self._snapshot, *name.split("."))
            spec.submodule_search_locations[:] = [directory]
            spec.origin = spec.loader.path = os.path.join(directory, "__init__.py")


def _redirect_imports(snapshot: Path) -> None:
    finder = _SnapshotFinder(snapshot)
    # Distribution metadata and child processes use `sys.path`. New lists do not disturb an import in progress.
    sys.path = [str(snapshot), *sys.path]
    sys.meta_path = [finder, *sys.meta_path]
    for name, module in sys.modules.copy().items():
        finder.relocate_package(name, module)
