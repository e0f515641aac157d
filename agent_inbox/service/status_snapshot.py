"""A snapshot for a status bar, which must not wait for a long indexing run."""

import time
from contextlib import closing

from agent_inbox.model.snapshot import Snapshot
from agent_inbox.service.live_status import is_fully_observing
from agent_inbox.service.snapshots import SnapshotBuilder
from agent_inbox.settings import Settings

_INDEX_TIMEOUT_SECONDS = 2


def build_status_snapshot(settings: Settings, directories: list[str]) -> tuple[Snapshot, bool]:
    """Return a local snapshot, and whether every agent was observed.

    After `_INDEX_TIMEOUT_SECONDS`, indexing stops and the snapshot is marked incomplete. The next call resumes it.
    """
    with closing(SnapshotBuilder(settings, directories)) as builder:
        with closing(builder.index_transcripts(back_up=False)) as updates:
            # The first update follows the first commit, so every call makes progress.
            next(updates, None)
            deadline = time.monotonic() + _INDEX_TIMEOUT_SECONDS
            progress = next((update for update in updates if time.monotonic() > deadline), None)
        return builder.build_snapshot(progress, max_scan_bytes=0), is_fully_observing(builder.monitor)
