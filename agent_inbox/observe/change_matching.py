"""Comparing the file content in an agent's dialog with the pending call. A user's hook may have rewritten the call."""

import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple

from agent_inbox.discovery.entries import ToolCall
from agent_inbox.observe.previews import build_preview, split_lines

_LINE_NUMBER = re.compile(r"( *)(\d{1,9})(?: |$)")
_MARKER = re.compile(r"\s*(?:\.\.\.|═+|\\? ?No newline at end of file|\.\.\. .*hidden.* \.\.\.|\(No content\))\s*")
_NUMBERED_MARKER = "Nonewlineatendoffile"


class DialogMatch(IntEnum):
    DIFFERENT = 0
    PARTIAL = 1
    """The displayed content is consistent with the call, but incomplete."""
    COMPLETE = 2


class DialogDiffRow(NamedTuple):
    number: int
    sign: str
    text: str


def match_change(dialog_lines: list[str], call: ToolCall, *, is_truncated: bool, repeats_sign: bool) -> DialogMatch:
    """Compare `dialog_lines` with the change that `call` makes, ignoring whitespace, which wrapping alters.

    With `repeats_sign`, wrapped lines also start with a diff sign.
    """
    preview = build_preview(call)
    if preview.old_text is None or preview.new_text is None:
        return _match_arguments(dialog_lines, call, repeats_sign)
    old_lines, new_lines = (
        list(map(_normalize_screen_text, split_lines(text))) for text in (preview.old_text, preview.new_text)
    )
    matches = []
    # A new file is rendered as plain text, or in some dialogs as a diff.
    for has_signs in (True,) if old_lines else (False, True):
        rows = _parse_rows(dialog_lines, has_signs=has_signs, repeats_sign=repeats_sign)
        if old_lines or all(row.sign == "+" for row in rows):
            matches.append(_match_rows(rows, old_lines, new_lines, is_truncated))
    return max(matches)


def _match_rows(
    rows: list[DialogDiffRow], old_lines: list[str], new_lines: list[str], is_truncated: bool
) -> DialogMatch:
    removed_numbers = {row.number for row in rows if row.sign == "-"}
    added_rows = [row for row in rows if row.sign == "+"]
    displayed_result = [line for number, line in enumerate(old_lines, 1) if number not in removed_numbers]
    for row in added_rows:
        displayed_result.insert(row.number - 1, row.text)
    if "".join(displayed_result) == "".join(new_lines):
        return DialogMatch.COMPLETE
    lines_by_sign = {"+": new_lines, "-": old_lines}
    changed_rows = (row for row in rows if row.sign in lines_by_sign)
    is_consistent = all([row.text] == lines_by_sign[row.sign][row.number - 1 : row.number] for row in changed_rows)
    return DialogMatch.PARTIAL if is_truncated and is_consistent else DialogMatch.DIFFERENT


def _match_arguments(dialog_lines: list[str], call: ToolCall, repeats_sign: bool) -> DialogMatch:
    """Compare each added line with the arguments of `call`. This is the fallback when the file's text is unknown."""
    assert call.change
    new_texts = [call.change.content or "", *(replacement.new for replacement in call.change.replacements)]
    combined_text = _normalize_screen_text("".join(new_texts))
    # A replacement may begin or end within a line.
    edge_lines = [
        _normalize_screen_text(line) for text in new_texts[1:] for line in (text.split("\n")[0], text.split("\n")[-1])
    ]
    rows = _parse_rows(dialog_lines, has_signs=True, repeats_sign=repeats_sign)
    added_texts = (row.text for row in rows if row.sign == "+")
    is_consistent = all(text in combined_text or any(edge in text for edge in edge_lines) for text in added_texts)
    return DialogMatch.PARTIAL if is_consistent else DialogMatch.DIFFERENT


def _parse_rows(dialog_lines: list[str], *, has_signs: bool, repeats_sign: bool) -> list[DialogDiffRow]:
    """Parse the numbered rows. A wrapped line may also start with a digit, but to the right of the line numbers."""
    numbers = [_LINE_NUMBER.match(line) for line in dialog_lines]
    gutter_width = min((number.end(2) for number in numbers if number), default=0)
    rows: list[DialogDiffRow] = []
    for line, number in zip(dialog_lines, numbers, strict=True):
        if number and number.end(1) <= gutter_width:
            gutter_width, content = number.end(2), line[number.end() :]
            sign, text = (content[:1], content[1:]) if has_signs else ("+", content)
            rows.append(DialogDiffRow(int(number[2]), sign, _normalize_screen_text(text)))
        elif rows and not _MARKER.fullmatch(line):
            text = line[gutter_width + 2 :] if has_signs and repeats_sign else line
            rows[-1] = rows[-1]._replace(text=rows[-1].text + _normalize_screen_text(text))
    return [row for row in rows if row.text != _NUMBERED_MARKER]


def _normalize_screen_text(text: str) -> str:
    """Remove the characters that a screen capture does not preserve."""
    text = "".join(text.split())
    if text.isascii() and text.isprintable():
        return text
    return "".join(character for character in text if unicodedata.category(character) not in ("Cc", "Cf", "Mn"))
