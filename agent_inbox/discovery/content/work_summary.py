"""A session's diffs, test runs and plans, read from the transcript locations in its call indexes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from agent_inbox.discovery.content.call_index import CallLocation, read_call, read_edits
from agent_inbox.discovery.content.call_index_cache import LocatedCalls, compute_test_status, select_test_runs
from agent_inbox.discovery.edits import DELETED_NOTE, Edit
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.sessions import Session
from agent_inbox.log import suppress_and_log
from agent_inbox.model.details import FileDiff, TestRun, Todo, WorkSummary
from agent_inbox.model.work import FileChange, TestRunStatus
from agent_inbox.text import format_count, strip_ansi, truncate_middle

_MAX_TEST_RUNS = 30
_MAX_PLAN_CALLS = 500
_OUTPUT_TAIL_LINES = 12
_MAX_FILE_DIFF_CHARACTERS, _MAX_TOTAL_DIFF_CHARACTERS = 200_000, 4_000_000


def _iter_calls_with_handles(calls: LocatedCalls) -> Iterator[tuple[TranscriptHandle, CallLocation]]:
    for transcript, transcript_calls in groupby(calls, lambda pair: pair[0]):
        if transcript.is_present:
            with (
                suppress_and_log("read tool calls", Exception),
                transcript.store.open_transcript(transcript.path) as handle,
            ):
                yield from ((handle, location) for _, location in transcript_calls)


def build_work_summary(
    calls: LocatedCalls, session: Session, changes: tuple[FileChange, ...], *, is_live: bool
) -> WorkSummary:
    test_calls, test_runs = select_test_runs(calls, is_live=is_live), []
    for handle, location in _iter_calls_with_handles(test_calls[-_MAX_TEST_RUNS:]):
        call, result = read_call(handle, location)
        if call:
            output_lines = strip_ansi(result.text[-4000:] if result else "").rstrip().split("\n")
            command, output_tail = truncate_middle(call.subject, 2000), "\n".join(output_lines[-_OUTPUT_TAIL_LINES:])
            test_runs.append(
                TestRun(
                    command,
                    location.test_status or TestRunStatus.UNKNOWN,
                    location.timestamp or None,
                    location.exit_code,
                    output_tail,
                )
            )
    plan, todos = _read_plan_and_todos(
        [
            (transcript, location)
            for transcript, location in calls
            if location.is_plan and not transcript.summary.agent_id
        ]
    )
    return WorkSummary(
        plan=plan,
        todos=todos,
        test_status=compute_test_status(calls, session, changes),
        test_runs=tuple(reversed(test_runs)),
        omitted_run_count=len(test_calls) - len(test_runs),
    )


def _read_plan_and_todos(calls: LocatedCalls) -> tuple[str | None, tuple[Todo, ...]]:
    plan, todos = None, dict[str, Todo]()
    for handle, location in _iter_calls_with_handles(calls[-_MAX_PLAN_CALLS:]):
        call, result = read_call(handle, location)
        if call is None:
            continue
        plan = call.plan or plan
        if call.todos is not None:
            todos = {f"listed-{index}": todo for index, todo in enumerate(call.todos)}
        elif task := call.task:
            key = task.id or (result and result.task_id) or location.id
            previous_todo = todos.get(key, Todo(f"Task {key}", "pending"))
            todos[key] = replace(
                previous_todo, text=task.text or previous_todo.text, status=task.status or previous_todo.status
            )
    return plan, tuple(todo for todo in todos.values() if todo.status != "deleted")


def build_file_diffs(calls: LocatedCalls, changes: tuple[FileChange, ...]) -> tuple[FileDiff, ...]:
    """Return a diff for each of `changes`, with edits in time order. The size limits omit the oldest edits first."""
    edits_by_path = defaultdict[str, list[Edit]](list)
    remaining_characters = _MAX_TOTAL_DIFF_CHARACTERS
    omitted_counts = defaultdict[str, int](int)
    size_by_path = defaultdict[str, int](int)
    for handle, location in _iter_calls_with_handles([pair for pair in reversed(calls) if pair[1].edited_paths]):
        if remaining_characters <= 0 or all(
            size_by_path[path] >= _MAX_FILE_DIFF_CHARACTERS for path in location.edited_paths
        ):
            omitted_counts.update({path: omitted_counts[path] + 1 for path in location.edited_paths})
            continue
        for edit in read_edits(handle, location):
            edits_by_path[edit.path].insert(0, edit := _truncate_edit(edit))
            size_by_path[edit.path] += len(edit.diff)
            remaining_characters -= len(edit.diff)
    return tuple(
        _build_file_diff(change, edits_by_path[change.path], omitted_counts[change.path]) for change in changes
    )


def _truncate_edit(edit: Edit) -> Edit:
    if "\0" in edit.diff:
        return Edit(edit.path, "", "A binary file")
    if len(edit.diff) > _MAX_FILE_DIFF_CHARACTERS:
        return Edit(
            edit.path, edit.diff[:_MAX_FILE_DIFF_CHARACTERS], f"An edit of {len(edit.diff):,} characters is cut short"
        )
    return edit


def _build_file_diff(change: FileChange, edits: list[Edit], omitted_count: int) -> FileDiff:
    notes = [edit.note for edit in edits if edit.note]
    if omitted_count:
        notes.append(f"Too large: {format_count(omitted_count, 'earlier edit')} left out")
    elif not edits:
        notes.append("Its transcript no longer has this diff")
    if DELETED_NOTE not in notes and not os.path.lexists(change.path):
        notes.append("This file is no longer there")
    return FileDiff(change, "\n".join(edit.diff for edit in edits if edit.diff), tuple(dict.fromkeys(notes)))
