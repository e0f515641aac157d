"""Review comments. They are paragraphs of a card's draft, so editing the draft edits them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agent_inbox.text import sanitize_text
from agent_inbox.views.code import DiffRow
from agent_inbox.views.review import format_relative_path

_MAX_QUOTATION_LENGTH = 200
_COMMENT = re.compile(
    r"^On (?P<path>[^\n]+?)(?::(?P<line_number>\d{1,9}))?\n(?:> (?P<quotation>[^\n]*)\n)?+(?P<text>[^\n]*\S[^\n]*)",
    re.MULTILINE,
)


class ReviewComment(NamedTuple):
    line_number: int | None
    quotation: str | None
    """`None` for a comment on the whole file."""
    text: str
    """The comment's first line."""


def format_comment(path: str, line_number: int | None, row: str | None, text: str) -> str:
    """Return a comment as it is appended to the draft. `row` is quoted, because later edits shift line numbers."""
    location = f"{path}:{line_number}" if line_number else path
    return f"On {location}\n{text}" if row is None else f"On {location}\n> {row[:_MAX_QUOTATION_LENGTH]}\n{text}"


class DraftComments:
    """The comments in a draft. One whose text has been deleted is omitted."""

    def __init__(self, draft: str = "", directory: str | None = None) -> None:
        """The paths in `draft` are relative to `directory`."""
        self._comments_by_path, self._directory = _parse_comments(draft), directory

    def list_comments(self, path: str) -> tuple[ReviewComment, ...]:
        if not self._comments_by_path:
            return ()
        return tuple(self._comments_by_path.get(sanitize_text(format_relative_path(path, self._directory)), ()))


def _parse_comments(draft: str) -> dict[str, list[ReviewComment]]:
    comments = defaultdict(list)
    for match in _COMMENT.finditer(sanitize_text(draft)):
        line_number = int(match["line_number"]) if match["line_number"] else None
        comments[match["path"]].append(ReviewComment(line_number, match["quotation"], match["text"].strip()))
    return dict(comments)


def find_commented_rows(comment: ReviewComment, rows: Sequence[DiffRow]) -> list[int]:
    """Return the indexes of the rows that `comment` quotes and that have the nearest line number.

    Two edits can add the same text at the same line, and then the comment does not say which it is about.
    """
    if comment.quotation is None:
        return []
    distances = {
        index: abs((row.line_number or 0) - (comment.line_number or 0))
        for index, row in enumerate(rows)
        if row.text[:_MAX_QUOTATION_LENGTH].rstrip() == comment.quotation.rstrip()
    }
    min_distance = min(distances.values(), default=0)
    return [index for index, distance in distances.items() if distance == min_distance]
