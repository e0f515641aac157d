"""Listing the transcripts of several stores, so that one that fails does not affect the others."""

import os
from collections import Counter
from collections.abc import Sequence

from agent_inbox.discovery.store import DEFAULT_ORIGIN, Root, TranscriptRef, TranscriptStore
from agent_inbox.log import log_exception
from agent_inbox.model.snapshot import Diagnostic, Source
from agent_inbox.text import is_within_directory


class CombinedListing:
    def __init__(self, roots: Sequence[Root], paths: set[str] | None = None) -> None:
        """List the transcripts in `roots`, or only those that `paths` may affect."""
        self.refs: dict[str, TranscriptRef] = {}
        self.diagnostics: list[Diagnostic] = []
        self.failures: dict[str, Diagnostic] = {}
        """By provider: the exception of its store."""
        self._roots, self._excluded_paths = roots, list[str]()
        self._stores = {root.provider: root.store for root in roots}
        for provider, store in self._stores.items() if paths is None or paths else ():
            try:
                listing = store.list_transcripts([root for root in roots if root.provider == provider], paths)
            except Exception as error:
                self.record_failure(store, error)
                continue
            self.refs = listing.refs | self.refs
            self.diagnostics += listing.diagnostics
            self._excluded_paths += listing.excluded_paths

    def record_failure(self, store: TranscriptStore, error: Exception) -> None:
        log_exception("list transcripts", error)
        paths = [root.path for root in self._roots if root.provider == store.provider]
        # Report only the exception type: its message could quote a transcript.
        message = f"cannot be listed: the {store.provider} store failed with {type(error).__name__}"
        self.failures[store.provider] = Diagnostic(next(filter(os.path.exists, paths), paths[0]), message)

    def list_sources(self) -> tuple[Source, ...]:
        counts = Counter(ref.root for ref in self.refs.values())
        return tuple(
            Source(root.provider, root.path, root.origin, os.path.isdir(root.path), counts[root])
            for root in self._roots
        )

    def is_missing(self, provider: str, key: str) -> bool:
        """Return whether the unlisted transcript `key` is known to be unreadable. It may only be in another root."""
        store = self._stores.get(provider)
        if store is None or provider in self.failures:
            return False
        # An earlier release may have stored the target of a symlink that is now skipped.
        if any(is_within_directory(key, path) for path in self._excluded_paths):
            return True
        try:
            return not store.has_transcript(key)
        except Exception as error:
            log_exception("find a transcript", error)
            return False


def list_missing_roots(sources: Sequence[Source]) -> list[Diagnostic]:
    return [
        Diagnostic(source.path, f"no such directory (from {source.origin})")
        for source in sources
        if not source.exists and source.origin != DEFAULT_ORIGIN
    ]
