"""Masking credentials in the text that earlier formats stored unmasked."""

import sqlite3
from typing import Any

import msgspec

from agent_inbox.credentials import MASK, mask_credentials
from agent_inbox.text import map_strings

_ELLIPSIS = "…"
_TITLE_FIELDS = ("name", "title", "first_prompt")
_FILLER = "0" * 64
# Each completes some truncated form: a token, a quoted value, a URL's password, a JWT, or a key of fixed length.
_COMPLETIONS = (
    (_FILLER, ""),
    (f'{_FILLER}"', ""),
    (f"{_FILLER}'", ""),
    (_FILLER, "@host"),
    (f"{_FILLER}.{_FILLER}", ""),
    (f"{_FILLER}.eyJ{_FILLER}.{_FILLER}", ""),
    *(("0" * length, "") for length in range(1, 16)),
)


def mask_truncated(text: str) -> str:
    """Like `mask_credentials`, for a `text` that may end in the middle of a credential."""
    for completion, context in _COMPLETIONS:
        masked = mask_credentials(text + completion + context)
        if masked.endswith(MASK + context):
            return masked.removesuffix(context)
    return mask_credentials(text)


def mask_stored_history(db: sqlite3.Connection) -> None:
    """Mask credentials in titles, shared title metadata and reader states. This is a migration step of history.db."""
    for file_id, summary, reader_state in db.execute("SELECT id, summary, memory FROM files").fetchall():
        masked = _mask_json(summary, _TITLE_FIELDS), _mask_json(reader_state)
        if masked != (summary, reader_state):
            db.execute("UPDATE files SET summary = ?, memory = ? WHERE id = ?", (*masked, file_id))
    for key, title in db.execute("SELECT key, value FROM notes WHERE key GLOB 'title:*'").fetchall():
        if (masked_title := map_strings(title, _mask_stored_text)) != title:
            db.execute("UPDATE notes SET value = ? WHERE key = ?", (masked_title, key))


def _mask_json(encoded: bytes, field_names: tuple[str, ...] | None = None) -> bytes:
    """Mask `field_names`, by default all fields, of a JSON object."""
    try:
        fields = msgspec.json.decode(encoded, type=dict[str, Any])
    except msgspec.DecodeError, UnicodeError, TypeError:
        # Recovery migrates corrupt rows before it deletes them.
        return encoded
    masked = fields | {
        name: map_strings(fields[name], _mask_stored_text) for name in field_names or fields if name in fields
    }
    return encoded if masked == fields else msgspec.json.encode(masked)


def _mask_stored_text(text: str) -> str:
    """Mask `text`. A final ellipsis shows that it was truncated."""
    if text.endswith(_ELLIPSIS):
        return mask_truncated(text.removesuffix(_ELLIPSIS)) + _ELLIPSIS
    return mask_credentials(text)
