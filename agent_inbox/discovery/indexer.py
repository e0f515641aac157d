"""Incremental indexing of the transcript stores into history.db."""

import sqlite3
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing

from msgspec.structs import replace

from agent_inbox.discovery.batches import MAX_BATCH_BYTES, Cursor, TranscriptVersion
from agent_inbox.discovery.history import History
from agent_inbox.discovery.listing import CombinedListing, list_missing_roots
from agent_inbox.discovery.redaction import hash_path
from agent_inbox.discovery.store import Root, TranscriptRef
from agent_inbox.discovery.tasks import IndexResult, IndexTask, run_tasks
from agent_inbox.model.snapshot import Diagnostic, IndexProgress, Source
lazy from agent_inbox.discovery.pool import read_in_workers

# A backlog's cost is measured in bytes, and opening a file costs about as much as reading this many.
_FILE_OVERHEAD_BYTES = 50_000
_CHUNK_BYTES = 8 << 20
_WORKER_THRESHOLD_BYTES = 48 << 20
_COMMIT_INTERVAL_SECONDS = 0.5
_BULK_QUERY_THRESHOLD = 500


class Indexer:
    def __init__(self, db: sqlite3.Connection, roots: list[Root]) -> None:
        self._history = History(db)
        self._roots = roots
        self._read_diagnostics: dict[str, Diagnostic] = {}
        self._listing_diagnostics: list[Diagnostic] = []
        self._listing_failures: dict[str, Diagnostic] = {}
        self._indexed_versions: dict[str, TranscriptVersion] = {}
        self._listed_refs: dict[str, TranscriptRef] = {}
        self.sources: tuple[Source, ...] = ()
        self.walk_seconds = 0.0
        """The duration of the latest full listing, excluding any wait for a database lock."""

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (*self._listing_diagnostics, *self._listing_failures.values(), *self._read_diagnostics.values())

    def index_all(self) -> Generator[IndexProgress]:
        """Index all new content, newest transcripts first. Closing the generator early is safe."""
        started_at = time.monotonic()
        listing = CombinedListing(self._roots)
        self.walk_seconds = time.monotonic() - started_at
        self.sources, self._listing_failures, self._read_diagnostics = listing.list_sources(), listing.failures, {}
        self._listing_diagnostics = list_missing_roots(self.sources) + listing.diagnostics
        self._listed_refs, self._indexed_versions = dict(listing.refs), {}
        stored_versions = self._history.load_present_versions()
        # The key of a forgotten transcript is a hash.
        unlisted_keys = [key for key in stored_versions.keys() - listing.refs.keys() if key[:1] == "/"]
        providers = self._history.load_providers(unlisted_keys)
        if missing_keys := [key for key, provider in providers.items() if listing.is_missing(provider, key)]:
            self._history.mark_missing(missing_keys)
        refs = listing.refs.values()
        yield from self._index_transcripts(
            [
                ref
                for ref in refs
                if (stored_versions.get(ref.key) or stored_versions.get(hash_path(ref.key))) != _get_comparison_key(ref)
            ]
        )

    def index_paths(self, paths: set[str]) -> Generator[IndexProgress]:
        """Index only the new content of `paths`, which are transcript keys or changed files."""
        listed_keys = paths & self._listed_refs.keys()
        listing = CombinedListing(self._roots, paths - listed_keys)
        refs = listing.refs
        self._listed_refs |= refs
        for key in listed_keys - refs.keys():
            ref = self._listed_refs[key]
            try:
                refs[key] = replace(ref, version=ref.root.store.get_version(key))
            except OSError:
                continue  # The next full listing reports it, or marks it as missing.
            except Exception as error:
                listing.record_failure(ref.root.store, error)
        self._listing_failures |= listing.failures
        changed_refs = [ref for ref in refs.values() if self._indexed_versions.get(ref.key) != ref.version]
        cursors = self._history.load_cursors([ref.key for ref in changed_refs])
        yield from self._index_transcripts([ref for ref in changed_refs if not _is_current(cursors.get(ref.key), ref)])
        self._indexed_versions |= {ref.key: ref.version for ref in changed_refs}

    def _index_transcripts(self, refs: list[TranscriptRef]) -> Iterator[IndexProgress]:
        while refs:
            backlog = _Backlog(self._history, refs)
            conflicting_refs: dict[str, TranscriptRef] = {}
            pending_results: list[IndexResult] = []
            next_commit_at = 0.0
            with closing(backlog.iter_results()) as result_chunks:
                for chunk in result_chunks:
                    for result in chunk:
                        if isinstance(result, Diagnostic):
                            self._read_diagnostics[result.path] = result
                        else:
                            backlog.record_result(result)
                            pending_results.append(result)
                    if pending_results and time.monotonic() >= next_commit_at:
                        conflicting_refs |= self._commit_results(pending_results)
                        pending_results, next_commit_at = [], time.monotonic() + _COMMIT_INTERVAL_SECONDS
                    yield backlog.get_progress()
            conflicting_refs |= self._commit_results(pending_results)
            refs = list(conflicting_refs.values())

    def _commit_results(self, results: list[IndexResult]) -> dict[str, TranscriptRef]:
        conflicting_results = self._history.store_results(results) if results else []
        return {result.task.ref.key: result.task.ref for result in conflicting_results}


def _get_comparison_key(ref: TranscriptRef) -> object:
    return ref.version, ref.reader_signature


def _is_current(cursor: Cursor | None, ref: TranscriptRef) -> bool:
    return cursor is not None and (cursor.version, cursor.reader_signature) == _get_comparison_key(ref)


class _Backlog:
    """The transcripts that remain to be read, dispatched as chunks of tasks of similar cost."""

    def __init__(self, history: History, refs: list[TranscriptRef]) -> None:
        self._history = history
        self._queued_refs = deque(sorted(refs, key=lambda ref: -ref.version[1]))
        self._continuation_tasks: list[IndexTask] = []
        # Listing the indexed files is cheaper than looking up each file of a first index.
        indexed_keys = history.load_present_versions() if len(refs) > _BULK_QUERY_THRESHOLD else None
        cursors = history.load_cursors([ref.key for ref in refs if indexed_keys is None or ref.key in indexed_keys])
        self._remaining_bytes_by_key = {
            ref.key: _count_unread_bytes(IndexTask(ref, cursors.get(ref.key))) for ref in refs
        }
        self._total_bytes = self._remaining_bytes = sum(self._remaining_bytes_by_key.values())

    def iter_results(self) -> Generator[list[IndexResult | Diagnostic]]:
        if self._total_bytes + _FILE_OVERHEAD_BYTES * len(self._queued_refs) > _WORKER_THRESHOLD_BYTES:
            yield from read_in_workers(self._take_next_chunk)
        else:
            while tasks := self._take_next_chunk():
                yield run_tasks(tasks)

    def _take_next_chunk(self) -> list[IndexTask]:
        if self._continuation_tasks:
            return [self._continuation_tasks.pop()]
        refs, chunk_bytes = [], 0
        while self._queued_refs and chunk_bytes < _CHUNK_BYTES:
            refs.append(self._queued_refs.popleft())
            chunk_bytes += _FILE_OVERHEAD_BYTES + min(MAX_BATCH_BYTES, self._remaining_bytes_by_key[refs[-1].key])
        # The cursors are fetched late, because another process may be reading the same backlog.
        cursors = self._history.load_cursors([ref.key for ref in refs])
        return [IndexTask(ref, cursors.get(ref.key)) for ref in refs]

    def record_result(self, result: IndexResult) -> None:
        batch = result.batch
        continuation = IndexTask(result.task.ref, batch.cursor)
        remaining_bytes = (
            min(_count_unread_bytes(continuation), self._remaining_bytes_by_key[continuation.ref.key])
            if batch.has_more
            else 0
        )
        self._remaining_bytes -= self._remaining_bytes_by_key[continuation.ref.key] - remaining_bytes
        self._remaining_bytes_by_key[continuation.ref.key] = remaining_bytes
        if batch.has_more:
            self._continuation_tasks.append(continuation)

    def get_progress(self) -> IndexProgress:
        return IndexProgress(self._total_bytes - self._remaining_bytes, self._total_bytes)


def _count_unread_bytes(task: IndexTask) -> int:
    size, cursor = task.ref.version[0], task.cursor
    return task.ref.root.store.bytes_per_position * (
        size - cursor.offset
        if cursor and cursor.offset <= size and cursor.reader_signature == task.ref.reader_signature
        else size
    )
