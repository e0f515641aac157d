"""Escaping the user's text, so that an agent receives it literally."""

import re
from collections.abc import Iterator

from agent_inbox.text import sanitize_text

_COMMAND = re.compile(r"[/!#&?$]|(?:exit|quit|:w?q!?)$", re.IGNORECASE)
# Agents collapse a longer paste into an attachment, which the screen hides and the model gives less weight.
_PASTE_CHUNK = re.compile(r"[^\n]{1,400}(?:\s|$)|[^\n]{1,400}|\n")


def normalize_text(text: str) -> str:
    return sanitize_text(text).expandtabs(4).strip()


def escape_prompt(text: str, mention_pattern: re.Pattern[str] | None) -> str:
    """Return `text` escaped for an agent's prompt.

    A prefix prevents a command, and a backslash prevents a file mention that matches `mention_pattern`. A trailing
    space prevents both `\\` line continuation and completion.
    """
    text = normalize_text(text)
    text = mention_pattern.sub(r"\\@", text) if mention_pattern else text
    return f"Reply: {text} " if _COMMAND.match(text) else f"{text} "


def split_paste_chunks(text: str) -> Iterator[str]:
    return (match[0] for match in _PASTE_CHUNK.finditer(text))
