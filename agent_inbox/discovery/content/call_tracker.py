"""Updating a `CallIndex` from its transcript."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from agent_inbox.discovery.content.call_index import CallIndex, CallLocation, read_entries_at
from agent_inbox.discovery.content.test_detection import derive_test_status, parse_test_command
from agent_inbox.discovery.content.test_summaries import parse_test_summary
from agent_inbox.discovery.edits import Edit, resolve_path
from agent_inbox.discovery.entries import CallResult, ToolCall, ToolKind, get_applied_edits
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.sessions import Transcript
from agent_inbox.discovery.shell import split_command
from agent_inbox.discovery.shell_edits import find_writes, list_directories
from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import sanitize_text

_MAX_TRACKED_CALLS = 200
_MAX_RECENT_CALLS = 20
_MAX_WRITES = 20


def update_call_index(
    call_index: CallIndex, transcript: Transcript, workspace: str | None, should_continue: Callable[[int], bool]
) -> bool:
    """Index new blocks while `should_continue(byte_count)` is true. Return whether the end was reached."""
    store = transcript.store
    version = store.get_version(transcript.path)
    with store.open_transcript(transcript.path) as handle:
        needs_full_read, end_position = handle.compute_fingerprint(0) is None, handle.get_end_position()
        if not handle.can_resume(call_index.offset, call_index.fingerprint):
            call_index.offset = 0
            for calls in (
                call_index.calls,
                call_index.pending_calls,
                call_index.recent_calls,
                call_index.background_calls,
                call_index.early_results,
            ):
                calls.clear()
        tracker, is_done = _CallTracker(call_index, handle, transcript.summary.workspace or workspace), True
        for records, end in handle.iter_blocks(call_index.offset):
            for offset, record in records:
                for entry in handle.parse_entries(record):
                    if isinstance(entry, ToolCall):
                        tracker.add_call(entry, offset, entry.started_at or handle.parse_timestamp(record) or 0)
                    elif isinstance(entry, CallResult) and entry.has_ended:
                        tracker.add_result(entry, offset)
            byte_count, call_index.offset = (end - call_index.offset) * store.bytes_per_position, end
            if not (should_continue(byte_count) or needs_full_read or end >= end_position):
                is_done = False
                break
        call_index.fingerprint = handle.compute_fingerprint(call_index.offset) or 0
    call_index.file_version = version[:2] if is_done else (0, 0)
    return is_done


class _CallTracker:
    """Pairs calls with their results, in whatever order and however often they are recorded."""

    def __init__(self, call_index: CallIndex, handle: TranscriptHandle, workspace: str | None) -> None:
        self._call_index, self._handle, self._workspace = call_index, handle, workspace

    def add_call(self, call: ToolCall, offset: int, timestamp: float) -> None:
        call_index, call_id = self._call_index, sanitize_text(call.id)
        if call.is_wrapper or call_id in call_index.pending_calls:
            return
        if (ended_call := call_index.recent_calls.get(call_id)) and (
            call.is_completion_event or ended_call.timestamp == timestamp
        ):
            # An agent may write a call again with each change to its message.
            if call.is_completion_event:
                call_index.pending_calls[call_id] = ended_call
            return
        location = CallLocation(call_id, timestamp, offset, polled_id=call.polled_id, agent_id=call.agent_id)
        location.is_plan = call.plan is not None or call.todos is not None or bool(call.task)
        location.edited_paths = self._resolve_paths([Edit(call.change.path)] if call.change else call.edits)
        if call.kind is ToolKind.SHELL:
            self._read_command(location, call)
        elif call.is_completion_event and call.kind is ToolKind.EDIT:
            # The event of a patch supersedes the pending script that applied it.
            for pending_call in call_index.pending_calls.values():
                pending_call.edited_paths = []
        _insert_bounded(call_index.pending_calls, call_id, location, _MAX_TRACKED_CALLS)
        if (result_offset := call_index.early_results.pop(call_id, None)) is not None:
            for entry in read_entries_at(self._handle, result_offset):
                if isinstance(entry, CallResult) and entry.id == call.id:
                    self.add_result(entry, result_offset)

    def _read_command(self, location: CallLocation, call: ToolCall) -> None:
        location.test_command = parse_test_command(call.subject, self._call_index.cache_key[1:])
        directory = resolve_path(call.directory or ".", self._workspace)
        if location.test_command and location.test_command.is_known_runner:
            location.test_directory = list_directories(call.subject, directory)[location.test_command.last_index]
        if (
            location.test_command is None
            and (commands := split_command(call.subject))
            and commands[-1].program in ("cat", "tail")
        ):
            printed_paths = (resolve_path(argument, directory) for argument in commands[-1].arguments[1:])
            location.polled_id = next(
                (path for path in printed_paths if path in self._call_index.background_calls), location.polled_id
            )
        # The result of a patch says whether it applied.
        if not call.edits or location.test_directory:
            location.writes = find_writes(call.subject, directory)[-_MAX_WRITES:]
            location.last_index = len(split_command(call.subject)) - 1

    def add_result(self, result: CallResult, offset: int) -> None:
        call_index, call_id = self._call_index, sanitize_text(result.id)
        location = call_index.pending_calls.pop(call_id, None)
        if location is None:
            if call_id in call_index.background_calls:
                self._add_background_result(call_id, result, offset)
            elif call_id not in call_index.recent_calls:
                _insert_bounded(call_index.early_results, call_id, offset, _MAX_RECENT_CALLS)
            return
        _insert_bounded(call_index.recent_calls, call_id, location, _MAX_RECENT_CALLS)
        if location.polled_id in call_index.background_calls:
            # The exit status of a command that prints a log is not the run's.
            is_log = location.polled_id.startswith("/")
            self._add_background_result(
                location.polled_id, replace(result, exit_code=None) if is_log else result, offset
            )
        elif result.is_denied or result.is_cancelled:
            call_index.calls.pop(location.key, None)
        else:
            location.result_offset, location.result_id = offset, None
            location.edited_paths = self._resolve_paths(
                get_applied_edits([Edit(path) for path in location.edited_paths], result)
            )
            location.is_plan &= not result.failed
            if result.failed:
                location.writes = [(index, path) for index, path in location.writes if index < location.last_index]
            self._update_test_status(location, result)

    def _add_background_result(self, background_id: str, result: CallResult, offset: int) -> None:
        location = self._call_index.background_calls[background_id]
        if result.text.strip() and not location.edited_paths:
            location.result_offset, location.result_id = offset, sanitize_text(result.id)
        self._update_test_status(location, result)

    def _update_test_status(self, location: CallLocation, result: CallResult) -> None:
        if location.test_command:
            if location.reported_status is not TestRunStatus.FAILED:
                location.reported_status = (
                    parse_test_summary(result.text, is_test_command=location.test_command.is_known_runner)
                    or location.reported_status
                )
            location.exit_code = result.exit_code if location.exit_code is None else location.exit_code
            # One suite's summary does not cover the suites that are still running.
            is_running = result.background_id is not None and location.reported_status is TestRunStatus.PASSED
            test_status = derive_test_status(
                location.test_command, location.exit_code, location.reported_status, result.text
            )
            location.test_status = TestRunStatus.UNKNOWN if is_running else test_status
            if location.test_command.log_path:
                log_path = resolve_path(location.test_command.log_path, location.test_directory)
                _insert_bounded(self._call_index.background_calls, log_path, location, _MAX_RECENT_CALLS)
            elif result.background_id:
                _insert_bounded(
                    self._call_index.background_calls, sanitize_text(result.background_id), location, _MAX_RECENT_CALLS
                )
        if location.edited_paths or location.writes or location.test_status or location.is_plan:
            self._call_index.calls[location.key] = location

    def _resolve_paths(self, edits: Sequence[Edit]) -> list[str]:
        return [resolve_path(edit.path, self._workspace) for edit in edits]


def _insert_bounded[T](table: dict[str, T], key: str, value: T, max_size: int) -> None:
    table[key] = value
    if len(table) > max_size:
        del table[next(iter(table))]
