"""Finding the words that differ between the removed and the added lines of one change."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

_TOKEN = re.compile(r"\w+|\s+|.")
_MAX_TOKEN_COUNT = 400
_MAX_CANDIDATE_COUNT = 8
_MIN_SIMILARITY = 0.5
"""Below it, a line is rewritten rather than edited, and marks would cover most of it."""
Ranges = list[tuple[int, int]]


def pair_changed_lines(removed: Sequence[str], added: Sequence[str]) -> Iterator[tuple[int, Ranges, int, Ranges]]:
    """Pair similar lines in order. Yield the index and the changed ranges of the removed line, then of the added."""
    added_tokens, first_index = [_TOKEN.findall(line) for line in added], 0
    for removed_index, line in enumerate(removed):
        tokens = _TOKEN.findall(line)
        comparisons = (
            (*_compare_tokens(tokens, added_tokens[index]), index)
            for index in range(first_index, min(first_index + _MAX_CANDIDATE_COUNT, len(added)))
        )
        best_match = max(comparisons, key=lambda comparison: comparison[0], default=None)
        if best_match and best_match[0] >= _MIN_SIMILARITY:
            _, removed_ranges, added_ranges, added_index = best_match
            yield removed_index, removed_ranges, added_index, added_ranges
            first_index = added_index + 1


def _compare_tokens(old_tokens: list[str], new_tokens: list[str]) -> tuple[float, Ranges, Ranges]:
    """Return the share of non-space characters that are unchanged, and the changed ranges of each line."""
    character_count = _count_visible_characters([*old_tokens, *new_tokens])
    if not character_count or max(len(old_tokens), len(new_tokens)) > _MAX_TOKEN_COUNT:
        return 0, [], []
    old_offsets, new_offsets = (list(accumulate(map(len, tokens), initial=0)) for tokens in (old_tokens, new_tokens))
    old_ranges, new_ranges, unchanged_count = Ranges(), Ranges(), 0
    opcodes = SequenceMatcher(None, old_tokens, new_tokens, autojunk=False).get_opcodes()
    for index, (tag, old_start, old_end, new_start, new_end) in enumerate(opcodes):
        visible_count = _count_visible_characters(old_tokens[old_start:old_end]) if tag == "equal" else 0
        unchanged_count += 2 * visible_count
        # A space between two changed words joins them into one mark.
        if tag != "equal" or (not visible_count and 0 < index < len(opcodes) - 1):
            old_ranges.append((old_offsets[old_start], old_offsets[old_end]))
            new_ranges.append((new_offsets[new_start], new_offsets[new_end]))
    return unchanged_count / character_count, old_ranges, new_ranges


def _count_visible_characters(tokens: Sequence[str]) -> int:
    return sum(len(token) for token in tokens if not token.isspace())
