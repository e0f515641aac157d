"""The digest: every open request, and what failed or finished while the user was absent."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from agent_inbox.model.ask import AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.item import Item, ItemStatus, ItemType
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import truncate_line
from agent_inbox.views import formatting
from agent_inbox.views.cards import format_ask_summary
from agent_inbox.views.items import format_item_summary
from agent_inbox.views.lines import (
    BLANK,
    Line,
    Span,
    justify_line,
    measure_width,
    select_first_fitting,
    truncate_spans,
    wrap_text,
)

_MIN_TABLE_WIDTH = 110
"""From this width, an entry is one row of a table. Below it, an entry has two lines."""
_AGE_WIDTH = 4


class DigestSection(Enum):
    """The heading, icon and style of each section, in display order."""

    REQUESTS = "Needs you", "!", "attention"
    FAILED = "Failed", "×", "failure"
    PAUSED = "Paused", "‖", "working"
    FINISHED = "Finished", "●", "review"
    UPDATES = "Updates", "●", "working"


_SECTIONS_BY_ITEM_TYPE = {
    ItemType.JOB_FAILED: DigestSection.FAILED,
    ItemType.JOB_FINISHED: DigestSection.FINISHED,
    ItemType.UPDATE: DigestSection.UPDATES,
}


class DigestEntry(NamedTuple):
    section: DigestSection
    card: Card
    id: str
    """The id of its item, or the key of its receipt."""
    text: str
    timestamp: float


def collect_digest_entries(snapshot: Snapshot, since: float, now: float) -> list[DigestEntry]:
    """Return the entries by section. Requests are oldest first, as on the board, and the others newest first."""
    entries = [
        entry
        for card in snapshot.cards
        if card.notice or card.items or card.receipts or card.earlier_turns
        for entry in (*_iter_requests(card, now), *_iter_results(card, now))
        if entry.section is DigestSection.REQUESTS or entry.timestamp >= since
    ]
    sections = list(DigestSection)
    return sorted(
        entries,
        key=lambda entry: (
            sections.index(entry.section),
            entry.timestamp if entry.section is DigestSection.REQUESTS else -entry.timestamp,
        ),
    )


def _iter_requests(card: Card, now: float) -> Iterator[DigestEntry]:
    def create_entry(entry_id: str, text: str, timestamp: float) -> DigestEntry:
        text = formatting.join_fields("Snoozed" if card.snoozed_until else None, text)
        return DigestEntry(DigestSection.REQUESTS, card, entry_id, text, timestamp)

    failed_receipts = [receipt for receipt in card.receipts if receipt.needs_user]
    notice, ask = card.notice, card.session_ask
    # A usage limit that is answered but not paused has an overdue continue.
    if notice and ask and not (card.dismissed or card.resumes_at) and (notice.is_open or ask.usage_limit):
        summary = format_ask_summary(ask, card.workspace, now)
        is_error = ask.kind is AskKind.FAILURE and not ask.usage_limit
        yield create_entry(notice.id, f"Turn failed: {summary}" if is_error else summary, notice.updated_at)
    for item in card.items:
        if item.needs_answer:
            yield create_entry(item.id, format_item_summary(item), item.created_at)
    for receipt in failed_receipts:
        text = f"Reply {receipt.status.label.lower()}: {truncate_line(receipt.answer.display_text)}"
        yield create_entry(f"receipt:{receipt.id}", text, receipt.created_at)


def _iter_results(card: Card, now: float) -> Iterator[DigestEntry]:
    if (notice := card.notice) and card.resumes_at:
        text = f"Rate limited; resumes at {formatting.format_timestamp(card.resumes_at, now)}"
        yield DigestEntry(DigestSection.PAUSED, card, notice.id, text, notice.updated_at)
    elif notice and notice.is_open and not _is_request(notice, card):
        has_failed_tests = card.test_status is TestRunStatus.FAILED
        is_failure = card.stopped_unexpectedly or has_failed_tests or bool(card.run and card.run.failed)
        text = formatting.join_fields("Tests failed" if has_failed_tests else "", notice.content.body or card.activity)
        section = DigestSection.FAILED if is_failure else DigestSection.FINISHED
        yield DigestEntry(section, card, notice.id, text, notice.updated_at)
    for item in card.earlier_turns:
        if item.is_open:
            text = f"Earlier turn: {truncate_line(item.content.body)}"
            yield DigestEntry(DigestSection.FINISHED, card, item.id, text, item.updated_at)
    for item in card.items:
        if item.content.type in _SECTIONS_BY_ITEM_TYPE and item.status is not ItemStatus.DISMISSED:
            section = _SECTIONS_BY_ITEM_TYPE[item.content.type]
            yield DigestEntry(section, card, item.id, format_item_summary(item), item.updated_at)


def _is_request(notice: Item, card: Card) -> bool:
    return notice.content.type is ItemType.ACTION_NEEDED and not card.stopped_unexpectedly


def render_digest_header(cost: str | None, since: float, until: float, width: int) -> Sequence[Line]:
    period = f"Away {formatting.format_duration(until - since)}, since {formatting.format_timestamp(since, until)}"
    return [((" ", ""), *line) for line in wrap_text(f"{period} · cost {cost or '…'}", width - 2, "muted")]


def render_digest_entries(
    entries: Sequence[DigestEntry], selected_index: int, now: float, width: int
) -> tuple[list[Line], list[range]]:
    """Return the lines, and the range of each entry's lines."""
    if not entries:
        return [BLANK, truncate_spans([(" Nothing needs you.", "muted")], width)], []
    lines, line_ranges = list[Line](), list[range]()
    column_widths = _compute_column_widths(entries, width - 4) if width >= _MIN_TABLE_WIDTH else None
    if column_widths:
        header = [(name, "muted") for name in ("Session", "Source", "Summary", "Age")]
        lines += BLANK, (("   ", ""), *_join_columns(header, column_widths))
    for index, entry in enumerate(entries):
        heading, icon, style = entry.section.value
        if not index or entries[index - 1].section is not entry.section:
            entry_count = sum(other.section is entry.section for other in entries)
            lines += [BLANK] if index or not column_widths else []
            lines.append(_render_section_heading(f"{heading} {entry_count}", style, width))
        title, source, text, age = cells = _format_cells(entry, now)
        if column_widths:
            rows = [_join_columns(cells, column_widths)]
        else:
            # The source is shortened, then left out, where it would truncate the title.
            gap, agent = ("  ", ""), (entry.card.provider, "muted")
            free_width = width - 6 - measure_width([title])
            suffix = select_first_fitting(free_width, [source, gap, age], [agent, gap, age], [age])
            rows = [
                justify_line([title], suffix, width - 4),
                justify_line([text], [], width - 4),
            ]
        line_ranges.append(range(len(lines), len(lines) + len(rows)))
        is_selected = index == selected_index
        for row_index, row in enumerate(rows):
            line = (
                ("▌" if is_selected else " ", "accent"),
                ("  " if row_index else f"{icon} ", style),
                *row,
                (" ", ""),
            )
            lines.append(tuple((part, f"{name} on selected") for part, name in line) if is_selected else line)
    return lines, line_ranges


def _render_section_heading(title: str, style: str, width: int) -> Line:
    return truncate_spans([(f" {title} ", f"bold {style}"), ("─" * (width - len(title) - 3), "faint")], width)


def _format_source(card: Card) -> str:
    return formatting.join_fields(card.host, card.provider, card.project)


def _format_cells(entry: DigestEntry, now: float) -> list[Span]:
    return [
        (entry.card.title, "bold"),
        (_format_source(entry.card), "muted"),
        (entry.text, ""),
        (formatting.format_age(entry.timestamp, now), "muted"),
    ]


def _compute_column_widths(entries: Sequence[DigestEntry], width: int) -> tuple[int, int, int]:
    """Return the widths of the title, the source and the summary. The first two include a gap."""
    title_width = min(max(7, *(measure_width([(entry.card.title, "")]) for entry in entries)), width // 3) + 2
    source_width = (
        min(max(6, *(measure_width([(_format_source(entry.card), "")]) for entry in entries)), width // 5) + 2
    )
    return title_width, source_width, width - title_width - source_width - _AGE_WIDTH


def _join_columns(cells: Sequence[Span], column_widths: Sequence[int]) -> Line:
    *text_cells, age = cells
    spans = (
        span
        for cell, column_width in zip(text_cells, column_widths, strict=True)
        for span in (*justify_line([cell], [], column_width - 2), ("  ", ""))
    )
    return (*spans, *justify_line([], [age], _AGE_WIDTH))
