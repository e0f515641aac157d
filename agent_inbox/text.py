"""Functions that make untrusted text from agents, repositories and feeds safe to store and render."""

import os
import re
from collections.abc import Callable, Collection
from typing import Any
lazy import json
lazy from urllib.parse import urlsplit

lazy import msgspec

# Controls other than newline and tab, bidi and invisible formatting marks, line separators and lone surrogates.
_UNSAFE_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)
_CONTROL_PICTURES_OFFSET = 0x2400


def _get_placeholder(match: re.Match[str]) -> str:
    code_point = ord(match.group())
    return chr(_CONTROL_PICTURES_OFFSET + code_point) if code_point < 0x20 else "\ufffd"


def sanitize_text(text: str) -> str:
    """Replace each character that a terminal would interpret with a visible placeholder, so nothing is hidden."""
    return text if text.isprintable() else _UNSAFE_CHARACTERS.sub(_get_placeholder, text.replace("\r\n", "\n"))


def replace_surrogates[T](value: T) -> T:
    """Return a copy of `value` with lone surrogates replaced. A command-line argument that is not UTF-8 has them."""
    encoded = json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")
    return msgspec.json.decode(encoded, type=type(value))


def map_strings(value: Any, transform: Callable[[str], str], skipped_keys: Collection[str] = ()) -> Any:
    """Return the JSON-like `value` with `transform` applied to each string, except those under `skipped_keys`."""
    match value:
        case str():
            return transform(value)
        case list() | tuple():
            return [map_strings(element, transform, skipped_keys) for element in value]
        case dict():
            return {
                key: element if key in skipped_keys else map_strings(element, transform, skipped_keys)
                for key, element in value.items()
            }
    return value


def truncate_line(text: str, max_length: int = 200) -> str:
    """Return the start of `text` as one sanitized line of at most `max_length` characters."""
    line = sanitize_text(" ".join(text.lstrip()[: max_length * 4].split()))
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def strip_ansi(output: str) -> str:
    """Return a command's `output` without ANSI control sequences, and with LF line endings."""
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", output).replace("\r\n", "\n")


def remove_whitespace(text: str) -> str:
    """Return `text` without whitespace, which line wrapping changes."""
    return "".join(text.split())


def abbreviate_path(path: str) -> str:
    """Return `path` with the home directory replaced by `~`."""
    home = os.path.expanduser("~")
    return "~" + path[len(home) :] if is_within_directory(path, home) and home != "/" else path


def is_within_directory(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_https_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" and bool(parts.hostname) and url.isprintable() and " " not in url


def truncate_middle(text: str, max_length: int) -> str:
    """Return `text` with its middle omitted if it is longer than `max_length`."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}\n… {len(text) - max_length:,} characters left out …\n{text[-max_length // 2 :]}"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
