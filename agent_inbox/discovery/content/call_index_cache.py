"""The call indexes of session transcripts, stored in history.db and updated on demand."""

import math
import sqlite3
from collections import OrderedDict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from agent_inbox.discovery.content.call_index import CallIndex, CallLocation, build_cache_key, is_call_index_current
from agent_inbox.discovery.content.call_tracker import update_call_index
from agent_inbox.discovery.sessions import Session, Transcript
from agent_inbox.log import suppress_and_log
from agent_inbox.model.work import FileChange, TestRunStatus
from agent_inbox.text import is_within_directory

_MAX_CACHED_INDEXES = 500
_SAVE_THRESHOLD_BYTES = 1 << 20
LocatedCalls = list[tuple[Transcript, CallLocation]]


class CallIndexCache:
    def __init__(self, db: sqlite3.Connection, extra_test_commands: Sequence[str]) -> None:
        self.remaining_bytes = math.inf
        """The number of transcript bytes that may still be read."""
        self._db, self._cache_key = db, build_cache_key(extra_test_commands)
        self._cache: OrderedDict[int, tuple[CallIndex, int]] = OrderedDict()
        """By transcript id: the index, and the offset at which it was last saved."""

    def list_calls(self, session: Session) -> LocatedCalls | None:
        """Return the calls of the session's original turns in time order, or None if `remaining_bytes` is exhausted."""
        calls: LocatedCalls = []
        agent_ids = {transcript.summary.agent_id for transcript in session.sub_agents}
        for transcript in session.transcripts:
            call_index = self._get_updated_index(transcript, session.workspace)
            if call_index is None:
                return None
            # A fork begins with copies of its parent's turns.
            last_copied_at, first_original_at = self._db.execute(
                "SELECT max(at) FILTER (WHERE NOT counted), min(at) FILTER (WHERE counted) FROM turns WHERE file = ?",
                (transcript.id,),
            ).fetchone()
            min_timestamp = 0 if last_copied_at is None else first_original_at or math.inf
            pending_tests = (
                CallLocation(
                    location.id,
                    location.timestamp,
                    location.call_offset,
                    test_command=location.test_command,
                    agent_id=location.agent_id,
                )
                for location in call_index.pending_calls.values()
                if location.test_command and location.test_command.is_known_runner
            )
            locations = (*call_index.calls.values(), *pending_tests)
            calls += (
                (transcript, location)
                for location in locations
                if location.timestamp >= min_timestamp and location.agent_id not in agent_ids
            )
        return sorted(calls, key=lambda pair: pair[1].timestamp)

    def _get_updated_index(self, transcript: Transcript, workspace: str | None) -> CallIndex | None:
        call_index, saved_offset = (
            self._cache.pop(transcript.id) if transcript.id in self._cache else self._load_index(transcript)
        )
        # An outdated index is all that is left of a deleted transcript.
        if transcript.is_present and call_index.cache_key != self._cache_key:
            call_index, saved_offset = CallIndex(self._cache_key), 0
        is_complete = True
        if transcript.is_present and not transcript.summary.is_auxiliary:
            with suppress_and_log("update a call index", Exception):
                is_complete = is_call_index_current(call_index, transcript) or (
                    self.remaining_bytes > 0
                    and update_call_index(call_index, transcript, workspace, self._consume_bytes)
                )
        if abs(call_index.offset - saved_offset) > _SAVE_THRESHOLD_BYTES * (1 if is_complete else 64) or (
            is_complete and call_index.offset and not saved_offset
        ):
            with suppress_and_log("store a call index", sqlite3.OperationalError):
                # The session may have been forgotten concurrently.
                query = "REPLACE INTO digests SELECT id, ? FROM files WHERE id = ? AND substr(path, 1, 1) = x'2f'"
                self._db.execute(query, (msgspec.json.encode(call_index), transcript.id))
                saved_offset = call_index.offset
        self._cache[transcript.id] = call_index, saved_offset
        if len(self._cache) > _MAX_CACHED_INDEXES:
            self._cache.popitem(last=False)
        return call_index if is_complete else None

    def _load_index(self, transcript: Transcript) -> tuple[CallIndex, int]:
        row = self._db.execute("SELECT digest FROM digests WHERE file = ?", (transcript.id,)).fetchone()
        with suppress_and_log("load a call index", msgspec.DecodeError):
            if row:
                call_index = msgspec.json.decode(row[0], type=CallIndex)
                return call_index, call_index.offset
        return CallIndex(self._cache_key), 0

    def _consume_bytes(self, byte_count: int) -> bool:
        self.remaining_bytes -= byte_count
        return self.remaining_bytes > 0


def select_test_runs(calls: LocatedCalls, *, is_live: bool) -> LocatedCalls:
    """Return the test runs among `calls`, each with its status.

    A run without a result is `RUNNING` only while its call is pending in a live session.
    """

    def mark_unfinished(transcript: Transcript, location: CallLocation) -> CallLocation:
        pending_call = transcript.summary.turn and transcript.summary.turn.pending_calls.get(location.id)
        return replace(
            location, test_status=TestRunStatus.RUNNING if is_live and pending_call else TestRunStatus.UNKNOWN
        )

    test_runs = (
        (transcript, location)
        for transcript, location in calls
        if location.test_status or (location.test_command and location.test_command.is_known_runner)
    )
    return [
        (transcript, location if location.test_status else mark_unfinished(transcript, location))
        for transcript, location in test_runs
    ]


def compute_test_status(calls: LocatedCalls, session: Session, changes: Sequence[FileChange]) -> TestRunStatus | None:
    """Return the status of the last finished test run, or `EDITED` if the project changed after it started."""
    # `changes` excludes the agent's plan files.
    changed_paths, later_paths = {change.path for change in changes}, list[str]()
    for _, location in reversed(calls):
        later_paths += location.list_later_writes()
        # A run's own recorded edits precede its tests or are their artifacts, unless another program follows them.
        if not location.test_status or (location.test_command and location.test_command.has_later_program):
            later_paths += changed_paths.intersection(location.edited_paths)
        if location.test_status:
            directories = [session.repository or "/", session.workspace or "/"]
            # Tests may run in another checkout. A top-level directory, such as `/tmp`, does not count as one.
            directories += (
                [location.test_directory] if location.test_directory and location.test_directory.count("/") > 1 else []
            )
            is_edited = any(is_within_directory(path, directory) for path in later_paths for directory in directories)
            return TestRunStatus.EDITED if is_edited else location.test_status
    return None
