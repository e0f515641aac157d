"""Parsing a captured pane. Agents wrap and decorate text, so only its letters and digits are compared."""

import re

from xxhash import xxh3_64_hexdigest

from agent_inbox.model.ask import Ask, AskKind

_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_MIN_MATCH_LENGTH = 6
_MAX_MATCH_LENGTH = 80


def extract_alphanumerics(text: str) -> str:
    return _NON_ALPHANUMERIC.sub("", text).casefold()


def contains_text(screen: str, text: str) -> bool:
    """Return whether the end of `text` is on `screen`. Long text scrolls off the top; very short text never matches."""
    suffix = extract_alphanumerics(text[-4 * _MAX_MATCH_LENGTH :])[-_MAX_MATCH_LENGTH:]
    return len(suffix) >= _MIN_MATCH_LENGTH and suffix in extract_alphanumerics(screen)


def get_text_below(screen: str, pattern: re.Pattern[str]) -> str:
    """Return the text after the last match of `pattern`, or all of `screen` if there is none."""
    return pattern.split(screen)[-1]


def build_dialog_ask(pid: int, text: str) -> Ask:
    return Ask(f"dialog-{pid}-{xxh3_64_hexdigest(text.encode(errors='replace'))[:8]}", AskKind.DIALOG, text)


def match_dialog(screen: str, pid: int, dialog_titles: dict[str, str]) -> Ask | None:
    """Return an ask for the first dialog that is on `screen`. `dialog_titles` maps marker text to the ask's title."""
    screen_text = extract_alphanumerics(screen)
    return next(
        (
            build_dialog_ask(pid, title)
            for marker, title in dialog_titles.items()
            if extract_alphanumerics(marker) in screen_text
        ),
        None,
    )
