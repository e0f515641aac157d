"""Listing the files in a store's roots, with their versions."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product
from pathlib import PurePath
from typing import ClassVar

from agent_inbox.discovery.jsonl.files import get_file_version
from agent_inbox.discovery.store import Root, TranscriptListing, TranscriptRef
from agent_inbox.model.snapshot import Diagnostic

PathParts = tuple[str, ...]
"""The components of a path relative to a root."""

_FILE_LINK_MESSAGE = "a link to a single file; not read"
_DIRECTORY_LINK_MESSAGE = "a link to a directory inside a project's directory; not read"


class StoreLayout(ABC):
    """Where an agent's files are in a root."""

    on_demand_files: ClassVar[tuple[str, ...]] = ()
    """Glob patterns of the files that are read but have no reader. A skipped symlink to one is reported."""

    @abstractmethod
    def should_traverse(self, directory: PathParts) -> bool: ...

    @abstractmethod
    def find_reader_signature(self, file: PathParts) -> str | None:
        """Return the signature of the reader of `file`, or None if it is not indexed."""

    def can_follow_link(self, directory: PathParts) -> bool:
        """Return whether `directory` is a top directory of the root, or a project's directory in one."""
        return len(directory) <= 2


class DirectoryWalker:
    """Builds one listing."""

    def __init__(self, layout: StoreLayout) -> None:
        self._layout, self._listing = layout, TranscriptListing()
        self._visited_directories: set[str] = set()
        self._skipped_links: list[tuple[str, Diagnostic]] = []

    def walk_roots(self, roots: Sequence[Root]) -> TranscriptListing:
        for root in roots:
            if os.path.isdir(root.path):
                self._walk_directory(root, os.path.realpath(root.path), ())
        for target, diagnostic in self._skipped_links:
            if target not in self._listing.refs and target not in self._visited_directories:
                self._listing.diagnostics.append(diagnostic)
                self._listing.excluded_paths.append(target)
        return self._listing

    def list_paths(self, roots: Sequence[Root], paths: set[str]) -> TranscriptListing:
        """List those of `paths` that a walk of `roots` would find."""
        for root in roots:
            root_prefixes = {root.path.rstrip("/") + "/", os.path.realpath(root.path).rstrip("/") + "/"}
            for path, root_prefix in product(paths, root_prefixes):
                if path.startswith(root_prefix):
                    parts = tuple(path.removeprefix(root_prefix).split("/"))
                    is_reachable = all(self._layout.should_traverse(parts[:depth]) for depth in range(1, len(parts)))
                    if is_reachable and not self._has_skipped_link(root_prefix, parts):
                        self._add_file(root, os.path.realpath(path), parts)
        return self._listing

    def _has_skipped_link(self, root_path: str, file_parts: PathParts) -> bool:
        paths = (file_parts[:depth] for depth in range(1, len(file_parts) + 1))
        return any(
            os.path.islink(os.path.join(root_path, *path))
            for path in paths
            if path == file_parts or not self._layout.can_follow_link(path)
        )

    def _walk_directory(self, root: Root, directory: str, parts: PathParts) -> None:
        if directory in self._visited_directories:
            return
        self._visited_directories.add(directory)
        try:
            with os.scandir(directory) as entry_iterator:
                entries = list(entry_iterator)
        except OSError as error:
            self._report_error(directory, error)
            return
        for entry in entries:
            entry_parts, is_symlink = (*parts, entry.name), entry.is_symlink()
            if is_symlink:
                self._visit_link(root, entry.path, entry_parts)
            elif not entry.is_dir():
                self._add_file(root, entry.path, entry_parts)
            elif self._layout.should_traverse(entry_parts):
                self._walk_directory(root, entry.path, entry_parts)

    def _visit_link(self, root: Root, path: str, parts: PathParts) -> None:
        target = os.path.realpath(path)
        if not os.path.isdir(target):
            is_transcript = self._layout.find_reader_signature(parts) is not None
            if is_transcript or any(map(PurePath(*parts).full_match, self._layout.on_demand_files)):
                self._skipped_links.append(
                    (target, Diagnostic(path, _FILE_LINK_MESSAGE, is_harmless=not is_transcript))
                )
        elif self._layout.should_traverse(parts):
            if self._layout.can_follow_link(parts):
                self._walk_directory(root, target, parts)
            else:
                self._skipped_links.append((target, Diagnostic(path, _DIRECTORY_LINK_MESSAGE)))

    def _add_file(self, root: Root, path: str, parts: PathParts) -> None:
        signature = self._layout.find_reader_signature(parts)
        if signature is None:
            return
        try:
            stat_result = os.stat(path)
        except OSError as error:
            self._report_error(path, error)
            return
        if stat.S_ISREG(stat_result.st_mode):
            self._listing.refs.setdefault(path, TranscriptRef(path, root, signature, get_file_version(stat_result)))
        elif not stat.S_ISDIR(stat_result.st_mode):
            self._listing.diagnostics.append(Diagnostic(path, "not a regular file; not read"))

    def _report_error(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            self._listing.diagnostics.append(Diagnostic(path, f"cannot be read: {error.strerror}"))
