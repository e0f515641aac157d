"""Rendering a session's to-dos, tools, sub-agents, tests and working tree."""

import os
import re
from collections.abc import Iterator

from agent_inbox.model.card import Card
from agent_inbox.model.details import SessionDetails, WorkingTree, WorkSummary
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import SessionState
from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import abbreviate_path, format_count, is_within_directory, truncate_line
from agent_inbox.views import formatting
from agent_inbox.views.cards import TEST_STATUS_SPANS, format_card_summary, get_status_icon
from agent_inbox.views.lines import (
    BLANK,
    Line,
    render_field,
    render_heading,
    render_table,
    render_verbatim,
    truncate_spans,
    truncate_start,
    wrap_text,
)
from agent_inbox.views.markdown import render_markdown
from agent_inbox.views.sub_agents import render_agent_table

_TODO_ICONS = {"completed": ("✓", "review"), "in_progress": ("›", "bold working"), "cancelled": ("×", "muted")}
_TEST_ICONS = {
    TestRunStatus.PASSED: "✓",
    TestRunStatus.FAILED: "×",
    TestRunStatus.UNKNOWN: "?",
    TestRunStatus.RUNNING: "›",
    TestRunStatus.EDITED: "▲",
}
_CHANGE_STYLES = {"added": "added", "untracked": "added", "deleted": "removed", "conflict": "failure"}
_STATE_LABELS = {SessionState.ENDED: "exited"}
_FAILURE_LINE = re.compile(r"\b(?:FAIL(?:ED|URES?)?|ERROR|panicked|[1-9]\d* (?:failed|failing|errors?))\b|^E  |^not ok")
_MAX_ROWS, _MAX_TABLE_RUNS = 50, 8
_MAX_TABLE_WIDTH, _MIN_WIDTH_FOR_AGENT = 120, 56


def format_relative_path(path: str, directory: str | None) -> str:
    return (
        os.path.relpath(path, directory)
        if directory and path.startswith("/") and is_within_directory(path, directory)
        else abbreviate_path(path)
    )


def render_file_conflicts(card: Card, width: int) -> Iterator[Line]:
    for path, title in card.file_conflicts[:5]:
        yield from wrap_text(
            f"{format_relative_path(path, card.workspace)} is also changed by “{title}”", width, "attention"
        )
    yield from (
        wrap_text(f"… and {len(card.file_conflicts) - 5} more", width, "attention") if card.file_conflicts[5:] else ()
    )


def render_plan(work: WorkSummary, width: int) -> Iterator[Line]:
    if work.todos:
        completed_count = sum(todo.status == "completed" for todo in work.todos)
        yield from (BLANK, render_heading(f"To do · {completed_count} of {len(work.todos)} done", width))
        for todo in work.todos:
            icon, style = _TODO_ICONS.get(todo.status, ("○", "muted"))
            for row, line in enumerate(wrap_text(todo.text, width - 2, "muted" if todo.status == "completed" else "")):
                yield (("  " if row else f"{icon} ", style), *line)
    if work.plan:
        yield from (BLANK, render_heading("Plan", width), *render_markdown(work.plan, width))


def render_tool_usage(details: SessionDetails, width: int) -> Iterator[Line]:
    width = min(width, 72)
    if details.tools:
        rows = [
            [(tool.name, ""), (f"{tool.call_count:,}", ""), (f"{tool.failure_count or ''}", "failure")]
            for tool in details.tools
        ]
        yield from (BLANK, *render_table(("Tool", "Calls", "Failed"), rows, width))
    if agents := details.sub_agents:
        yield from (BLANK, render_heading(format_count(len(agents), "sub-agent"), width))
        yield from render_agent_table(agents[:_MAX_ROWS], width)
        yield from _render_omitted_count(len(agents) - _MAX_ROWS, width)


def _render_omitted_count(count: int, width: int) -> tuple[Line, ...]:
    return wrap_text(f"… and {count:,} more", width, "muted") if count > 0 else ()


def render_test_runs(card: Card, work: WorkSummary, width: int, now: float) -> Iterator[Line]:
    if card.run and (reported := formatting.join_fields(card.run.tests, card.run.test_summary)):
        yield from (*wrap_text(f"Reported by the feed: {reported}", width), BLANK)
    if work.test_status:
        label, style = TEST_STATUS_SPANS[work.test_status]
        yield from wrap_text(f"{_TEST_ICONS[work.test_status]} {label.capitalize()}", width, f"bold {style}")
    elif not work.test_runs:
        yield from wrap_text("No test runs found.", width)
        yield from wrap_text("Add your own test commands to tests.commands in the settings.", width, "muted")
    if len(work.test_runs) > 1:
        yield from (BLANK, *_render_run_table(work, width, now))
    for index, run in enumerate(work.test_runs):
        number = len(work.test_runs) + work.omitted_run_count - index
        title = formatting.join_fields(
            f"Run {number}",
            run.status.capitalize(),
            None if run.exit_code is None else f"exit {run.exit_code}",
            formatting.format_timestamp(run.timestamp, now) if run.timestamp else None,
        )
        yield from (BLANK, render_heading(title, width, f"bold {TEST_STATUS_SPANS[run.status][1]}"))
        yield from render_verbatim(run.command, width)
        if run.status is TestRunStatus.UNKNOWN:
            yield from wrap_text("The transcript has no test summary or exit status for this run.", width, "attention")
        for row in run.output_tail.split("\n") if run.output_tail else ():
            style = "failure" if run.status is TestRunStatus.FAILED and _FAILURE_LINE.search(row) else "muted"
            yield from ((("  ", ""), *line) for line in wrap_text(row, width - 2, style))
    if work.omitted_run_count:
        yield from (
            BLANK,
            *wrap_text(f"{format_count(work.omitted_run_count, 'earlier run')} not shown", width, "muted"),
        )


def _render_run_table(work: WorkSummary, width: int, now: float) -> list[Line]:
    rows = [
        [
            (str(len(work.test_runs) + work.omitted_run_count - index), "muted"),
            (f"{_TEST_ICONS[run.status]} {run.status}", TEST_STATUS_SPANS[run.status][1]),
            (truncate_line(run.command), ""),
            (formatting.format_age(run.timestamp, now), "muted"),
        ]
        for index, run in enumerate(work.test_runs[:_MAX_TABLE_RUNS])
    ]
    header = "Run", "Result", "Command", "Age"
    return render_table(header, rows, min(width, _MAX_TABLE_WIDTH), text_column_count=3, shrink_column=2)


def render_workspace(card: Card, tree: WorkingTree, snapshot: Snapshot, width: int, now: float) -> Iterator[Line]:
    yield from render_field("Directory", abbreviate_path(card.workspace) if card.workspace else "unknown", width)
    branch_note = tree.branch and card.branch and tree.branch != card.branch and f"the session was on {card.branch}"
    branch = formatting.join_fields(tree.branch or card.branch, branch_note or None)
    yield from render_field("Branch", branch, width, "attention" if branch_note else "")
    if tree.is_worktree:
        yield from render_field("Worktree", f"of {abbreviate_path(card.repository or '')}", width)
    elif tree.checkout != card.workspace:
        yield from render_field("Repository", tree.checkout and abbreviate_path(tree.checkout), width)
    yield BLANK
    yield from wrap_text(tree.error, width, "attention") if tree.error else _render_changes(tree, width)
    yield from render_file_conflicts(card, width)
    yield from (BLANK, *_render_other_sessions(card, snapshot, width, now))


def _render_changes(tree: WorkingTree, width: int) -> Iterator[Line]:
    title = format_count(len(tree.changes), "uncommitted change") + (" or more" if tree.is_truncated else "")
    yield render_heading(title, width)
    if changes := tree.changes[: 4 * _MAX_ROWS]:
        path_width = width - max(len("Status"), *(len(change) for change, _ in changes)) - 2
        rows = [
            [(change, _CHANGE_STYLES.get(change, "attention")), (truncate_start(path, path_width), "")]
            for change, path in changes
        ]
        yield from render_table(("Status", "File"), rows, width, text_column_count=2, shrink_column=1)
        yield from _render_omitted_count(len(tree.changes) - len(changes), width)


def _render_other_sessions(card: Card, snapshot: Snapshot, width: int, now: float) -> Iterator[Line]:
    other_cards = snapshot.list_sibling_cards(card)
    session_count = len(other_cards) + sum(
        group.count for group in snapshot.unloaded if card.workspace and group.workspace == card.workspace
    )
    yield render_heading(f"{format_count(session_count, 'other session')} here", width)
    if not (visible_cards := other_cards[:_MAX_ROWS]):
        return
    has_agent = width >= _MIN_WIDTH_FOR_AGENT
    rows = [
        [
            (other_card.title, ""),
            *([(other_card.provider, "muted")] if has_agent else []),
            (_STATE_LABELS.get(other_card.state, other_card.state), "" if other_card.live else "muted"),
            (formatting.format_age(other_card.state_started_at, now), "muted"),
        ]
        for other_card in visible_cards
    ]
    columns = ("Session", *(["Agent"] if has_agent else []), "State", "Time")
    header, *lines = render_table(columns, rows, min(width, _MAX_TABLE_WIDTH) - 2, text_column_count=len(columns) - 1)
    yield ("  ", ""), *header
    for other_card, line in zip(visible_cards, lines, strict=True):
        yield get_status_icon(other_card), (" ", ""), *line
        if other_card.live:
            yield truncate_spans([("    ", ""), format_card_summary(other_card, now)], width)
    yield from _render_omitted_count(session_count - len(visible_cards), width)
