"""Polling the feeds of multiple workspaces."""

import os
import time
from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.errors import InboxError
from agent_inbox.feed.files import get_feed_path, is_feed_tracked, read_feed
from agent_inbox.model.feed_run import Run
from agent_inbox.model.snapshot import Diagnostic, Source
lazy from agent_inbox.feed.schema import parse_feed

_SEARCH_INTERVAL_SECONDS = 5


class FeedStore(Protocol):
    """The feed state that persists across processes."""

    def list_trusted_workspaces(self) -> set[str]: ...
    def load_last_valid_runs(self, workspace: str) -> tuple[Run, ...]: ...
    def redact_runs(self, runs: Iterable[Run]) -> tuple[Run, ...]: ...
    def save_runs(self, workspace: str, runs: tuple[Run, ...]) -> None: ...


class _CachedFeed(Struct, frozen=True):
    cache_key: object
    runs: tuple[Run, ...] = ()
    error: str | None = None
    is_untrusted: bool = False


class FeedReader:
    def __init__(self, store: FeedStore, explicit_workspaces: list[str]) -> None:
        """Each refresh checks `explicit_workspaces`. Others are checked at intervals until they have a feed."""
        self._store = store
        self._explicit_workspaces = explicit_workspaces
        self._feeds: dict[str, _CachedFeed] = {}
        self._searched_workspaces: set[str] = set()
        self._searched_at = 0.0

    def reset_search(self) -> None:
        self._searched_workspaces = set()

    def refresh_feeds(self, workspaces: Iterable[str]) -> None:
        if time.monotonic() - self._searched_at > _SEARCH_INTERVAL_SECONDS:
            self._searched_workspaces, self._searched_at = set(), time.monotonic()
        unsearched = set(workspaces) - self._searched_workspaces
        self._searched_workspaces |= unsearched
        feed_workspaces = {
            os.path.realpath(workspace)
            for workspace in (*self._explicit_workspaces, *self._feeds, *unsearched)
            if workspace.startswith("/") and os.path.lexists(get_feed_path(workspace))
        }
        trusted_workspaces = self._store.list_trusted_workspaces() if feed_workspaces else set()
        self._feeds = {
            workspace: self._load_feed(workspace, workspace in trusted_workspaces)
            for workspace in sorted(feed_workspaces)
        }

    def _load_feed(self, workspace: str, is_trusted: bool) -> _CachedFeed:
        try:
            stat_result = os.stat(get_feed_path(workspace))
            cache_key: object = (
                is_trusted,
                stat_result.st_size,
                stat_result.st_mtime_ns,
                stat_result.st_ctime_ns,
                stat_result.st_ino,
            )
            modified_at = stat_result.st_mtime
        except OSError as error:
            cache_key, modified_at = (is_trusted, error.errno), time.time()
        if (cached := self._feeds.get(workspace)) and cached.cache_key == cache_key:
            return cached
        if not is_trusted and is_feed_tracked(workspace):
            return _CachedFeed(cache_key, is_untrusted=True)
        last_valid_runs = self._store.load_last_valid_runs(workspace)
        try:
            runs = self._store.redact_runs(parse_feed(read_feed(workspace), workspace))
        except InboxError as error:
            return _CachedFeed(cache_key, tuple(replace(run, stale=True) for run in last_valid_runs), str(error))
        previous_runs = {replace(run, changed_at=None): run for run in last_valid_runs}
        runs = tuple(previous_runs.get(run) or replace(run, changed_at=modified_at) for run in runs)
        self._store.save_runs(workspace, runs)
        return _CachedFeed(cache_key, runs)

    @property
    def directories(self) -> list[str]:
        return [os.path.dirname(get_feed_path(workspace)) for workspace in self._feeds]

    @property
    def runs(self) -> list[Run]:
        return [run for feed in self._feeds.values() for run in feed.runs]

    @property
    def untrusted_workspaces(self) -> tuple[str, ...]:
        return tuple(workspace for workspace, feed in self._feeds.items() if feed.is_untrusted)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        untrusted_message = (
            "git tracks this feed, so it is ignored until you run `agent-inbox feed trust` in its workspace"
        )
        return [
            Diagnostic(get_feed_path(workspace), feed.error or untrusted_message)
            for workspace, feed in self._feeds.items()
            if feed.error or feed.is_untrusted
        ]

    @property
    def sources(self) -> list[Source]:
        return [
            Source(
                "feed", get_feed_path(workspace), "workspace", workspace in self._feeds, int(workspace in self._feeds)
            )
            for workspace in dict.fromkeys((*self._explicit_workspaces, *self._feeds))
        ]
