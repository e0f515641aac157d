"""Running the highlighting process.

A thread would not do: a lexer's regular expression holds the GIL for as long as it backtracks, and cannot be stopped.
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent_inbox.log import suppress_and_log
from agent_inbox.text import sanitize_text
from agent_inbox.views.lines import Line

MAX_HIGHLIGHTED_ROWS = 2000
_MAX_HIGHLIGHTED_CHARACTERS = 200_000
_TIMEOUT_SECONDS = 4
_PACKAGE_PARENT = str(Path(__file__).parents[3])
_BOOTSTRAP = "import sys; sys.path = sys.argv[1:]; from agent_inbox.views.highlighting.worker import main; main()"


class HighlightSource(NamedTuple):
    text: str
    path: str = ""
    language: str = ""
    is_diff: bool = False


class Highlight(msgspec.Struct, frozen=True, eq=False):
    """It compares by identity, so it is a cheap cache key."""

    rows: tuple[Line, ...] = ()
    """The spans of the source's first rows; in a diff, without the sign. A row with no spans stays plain."""

    def get_spans(self, row_index: int) -> Line:
        return self.rows[row_index] if row_index < len(self.rows) else ()


NO_HIGHLIGHT = Highlight()


def split_rows(text: str) -> list[str]:
    """Return the rows of `text` as they are displayed."""
    return sanitize_text(text).expandtabs(4).split("\n")


def compute_highlights(sources: Sequence[HighlightSource]) -> dict[HighlightSource, Highlight]:
    """Return the highlights of at least the first of `sources`. This blocks for up to `_TIMEOUT_SECONDS`.

    The source at which the process fails or times out gets `NO_HIGHLIGHT`, and the later ones are omitted.
    """
    source_rows = [split_rows(source.text[:_MAX_HIGHLIGHTED_CHARACTERS]) for source in sources]
    for source, rows in zip(sources, source_rows, strict=True):
        # The last row of a truncated text is incomplete.
        del rows[min(MAX_HIGHLIGHTED_ROWS, len(rows) - (len(source.text) > _MAX_HIGHLIGHTED_CHARACTERS)) :]
    requests = [
        (rows, sanitize_text(source.path), source.language, source.is_diff)
        for source, rows in zip(sources, source_rows, strict=True)
    ]
    highlights: dict[HighlightSource, Highlight] = {}
    with suppress_and_log("highlight text", OSError, subprocess.SubprocessError, msgspec.DecodeError):
        result = _run_process(msgspec.json.encode((_TIMEOUT_SECONDS, requests)))
        for source, rows, line in zip(sources, source_rows, result.stdout.splitlines(), strict=False):
            lines = msgspec.json.decode(line, type=tuple[Line, ...])
            highlights[source] = Highlight(lines) if _has_same_text(lines, rows, source.is_diff) else NO_HIGHLIGHT
        result.check_returncode()
    failed_sources = [source for source in sources if source not in highlights]
    return highlights | dict.fromkeys(failed_sources[:1], NO_HIGHLIGHT)


def _has_same_text(lines: Sequence[Line], rows: Sequence[str], is_diff: bool) -> bool:
    """Return whether `lines` can replace `rows` without changing a character, on which an approval relies."""
    return len(lines) == len(rows) and all(
        not line or "".join([text for text, _ in line]) == row[is_diff:] for line, row in zip(lines, rows, strict=True)
    )


def _run_process(request: bytes) -> subprocess.CompletedProcess[bytes]:
    # A virtual environment's interpreter is deleted on uninstall, so use the base interpreter and this `sys.path`.
    # -P keeps the working directory, which may be an untrusted repository, off the import path.
    interpreter = getattr(sys, "_base_executable", sys.executable)
    return subprocess.run(
        [interpreter, "-P", "-S", "-c", _BOOTSTRAP, *filter(None, sys.path), _PACKAGE_PARENT],
        input=request,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS * 2,
        start_new_session=True,
    )
