"""Finding the repository of a deleted worktree, whose path contains only the repository's name."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Worktree(NamedTuple):
    directory: str
    """The directory that holds all of the agent's worktrees."""
    name: str
    remote_hash: int | None


class RepositoryIndex:
    """The repositories of all other sessions, by name and by remote."""

    def __init__(self, repositories: Iterable[tuple[str, int | None]]) -> None:
        """`repositories` has the path and the remote hash of each session's repository."""
        self._remotes: dict[str, set[int]] = defaultdict(set)
        self._by_name: dict[str, set[str]] = defaultdict(set)
        self._by_remote: dict[int, set[str]] = defaultdict(set)
        for repository, remote_hash in repositories:
            self._by_name[os.path.basename(repository)].add(repository)
            if remote_hash is not None:
                self._remotes[repository].add(remote_hash)
                self._by_remote[remote_hash].add(repository)

    def find_repository(self, worktree: Worktree) -> str:
        """Match by remote, then by a unique name. Unmatched worktrees with the same name form a separate project."""
        same_name = self._by_name.get(worktree.name, set())
        if worktree.remote_hash is not None:
            if same_remote := self._by_remote.get(worktree.remote_hash):
                return min(same_remote & same_name or same_remote)
            same_name = {repository for repository in same_name if not self._remotes[repository]}
        return min(same_name) if len(same_name) == 1 else os.path.join(worktree.directory, worktree.name)
