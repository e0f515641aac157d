"""Printing, and the progress of a long scan."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator

lazy from rich import progress
lazy from rich.console import Console
lazy from rich.segment import Segment, Segments

from agent_inbox.model.snapshot import IndexProgress
lazy from agent_inbox.views.as_json import format_json_document
lazy from agent_inbox.views.lines import Line
lazy from agent_inbox.views.themes import apply_series_pattern, create_terminal_palette

_PROGRESS_DELAY_SECONDS = 0.5
_UNLIMITED_WIDTH = 100_000


def get_width() -> int:
    """Return the terminal width. Piped output is neither truncated nor wrapped."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNLIMITED_WIDTH


def print_lines(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.writelines("".join([text for text, _ in line]) + "\n" for line in lines)
        return
    console, palette, segments = Console(), create_terminal_palette(), list[Segment]()
    for line in lines:
        segments += (
            Segment(apply_series_pattern(text, style) if console.no_color else text, palette.get_style(style))
            for text, style in line
        )
        segments.append(Segment.line())
    console.print(Segments(segments), crop=False, end="")


def print_json(**fields: object) -> None:
    print(format_json_document(**fields))


def warn_if_incomplete(reason: str | None) -> None:
    if reason:
        print(f"agent-inbox: incomplete: {reason}", file=sys.stderr)


def show_progress(updates: Iterator[IndexProgress]) -> None:
    """Exhaust `updates`, showing a progress bar on the terminal after `_PROGRESS_DELAY_SECONDS`."""
    show_at = time.monotonic() + _PROGRESS_DELAY_SECONDS
    for update in updates:
        if time.monotonic() > show_at and sys.stderr.isatty():
            _show_progress_bar(update, updates)


def _show_progress_bar(first_update: IndexProgress, updates: Iterator[IndexProgress]) -> None:
    columns = progress.TextColumn("Indexing"), progress.BarColumn(), progress.DownloadColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=first_update.total_bytes, completed=first_update.done_bytes)
        for update in updates:
            bar.update(task, total=update.total_bytes, completed=update.done_bytes)
