"""Which of a question's options mean yes, and which mean no."""

import re
from collections.abc import Sequence

_FIRST_WORD_PATTERN = re.compile(r"\s*(yes|no)(?![\w-])", re.IGNORECASE)
# "No preference" starts with the word, and does not mean no.
_PLAIN_NO_PATTERN = re.compile(r"\s*no\s*(?:$|[,.:;!(–—]|-\s)", re.IGNORECASE)


def is_plain_no(label: str) -> bool:
    return bool(_PLAIN_NO_PATTERN.match(label))


def select_yes_no_labels(labels: Sequence[str], *, is_yes: bool) -> list[str]:
    """Return those of `labels` that start with yes, or with no. The list is empty unless the question has both."""
    words = {label: match[1].lower() for label in labels if (match := _FIRST_WORD_PATTERN.match(label))}
    if "yes" not in words.values() or not any(map(is_plain_no, labels)):
        return []
    return [label for label, word in words.items() if (word == "yes") is is_yes]
