"""Tracking how long an ask has been visible, so that typed-ahead or repeated keys do not answer it."""

import time

from agent_inbox.model.card import Card
from agent_inbox.tui.widgets.rows import BoardEntry

_MIN_VISIBLE_SECONDS = 0.5
_KEY_REPEAT_SECONDS = 0.25


class InputGuard:
    def __init__(self) -> None:
        self.subject: object = None
        self._drawn_at = float("inf")
        self._last_key_at = 0.0
        self._is_covered = False

    def set_subject(self, entry: BoardEntry | None, view: object) -> object | None:
        """Record what is about to be drawn. If it has changed, return the subject to pass to `mark_drawn`."""
        subject = entry and (entry.id, entry.ask if isinstance(entry, Card) else None, view)
        if subject == self.subject:
            return None
        self.subject, self._drawn_at = subject, float("inf")
        return subject

    def mark_drawn(self, subject: object) -> None:
        if subject is self.subject:
            self._drawn_at = time.monotonic()

    def restart_timer(self) -> None:
        self._drawn_at = max(self._drawn_at, time.monotonic())

    def mark_covered(self) -> None:
        self._is_covered = True

    def mark_uncovered(self) -> None:
        self._is_covered = False
        self.restart_timer()

    def record_reveal(self, revealed_at: float) -> None:
        """Restart the reading time at `revealed_at`, when more of the ask was drawn."""
        self._drawn_at = max(self._drawn_at, revealed_at)

    def was_readable(self, pressed_at: float) -> bool:
        """Return False for a key that was typed ahead of the ask."""
        return not self._is_covered and pressed_at - self._drawn_at >= _MIN_VISIBLE_SECONDS

    def is_key_repeat(self, pressed_at: float) -> bool:
        """Record an answer key, and return whether it follows the previous one as a held key would."""
        previous_at, self._last_key_at = self._last_key_at, pressed_at
        return pressed_at - previous_at < _KEY_REPEAT_SECONDS
