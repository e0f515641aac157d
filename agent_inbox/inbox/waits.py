"""Recording each observed wait, and the intervals in which any process was polling."""

import sqlite3
from collections.abc import Iterable

from agent_inbox.model.ask import Ask
from agent_inbox.model.card import Card
from agent_inbox.model.states import SessionState
from agent_inbox.storage import write_transaction

_SAVE_INTERVAL_SECONDS = 30
# A longer gap between two polls means a suspended machine or a stopped process.
_MAX_POLL_GAP_SECONDS = 10


class WaitRecorder:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._open_waits: dict[tuple[str, float], Ask] = {}
        self._polling_started_at = self._polled_at = self._saved_at = 0.0

    def record_poll(self, cards: Iterable[Card], now: float) -> None:
        current_waits = {
            (card.id, card.state_started_at): card.ask
            for card in cards
            if card.state is SessionState.WAITING
            and card.live
            and card.ask
            and card.session_ask
            and card.state_started_at
        }
        is_gap = not 0 <= now - self._polled_at <= _MAX_POLL_GAP_SECONDS
        if is_gap or current_waits.keys() != self._open_waits.keys():
            if not is_gap:
                self._polled_at = now
            self.save_waits()
        if is_gap:
            self._polling_started_at = self._saved_at = now
        has_new_wait = bool(current_waits.keys() - self._open_waits.keys())
        self._open_waits, self._polled_at = current_waits, now
        if has_new_wait or now - self._saved_at > _SAVE_INTERVAL_SECONDS:
            self.save_waits()

    def save_waits(self) -> None:
        ended_at = self._saved_at = self._polled_at
        if not self._open_waits and ended_at == self._polling_started_at:
            return
        with write_transaction(self._db):
            self._db.executemany(
                """INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (card, started)
                DO UPDATE SET ended = max(ended, excluded.ended), kind = excluded.kind, ask = excluded.ask""",
                [(*key, ended_at, ask.kind.value, ask.usage_limit, ask.id) for key, ask in self._open_waits.items()],
            )
            if ended_at > self._polling_started_at:
                self._db.execute("INSERT OR REPLACE INTO watched VALUES (?, ?)", (self._polling_started_at, ended_at))

    def load_intervals(
        self, start: float, end: float
    ) -> tuple[list[tuple[str, float, float, bool]], list[tuple[float, float]]]:
        """Return the waits and the polling intervals that overlap the period from `start` to `end`."""
        where_clause = "WHERE ended > ? AND started < ?"
        return (
            self._db.execute(
                f"SELECT card, started, ended, usage_limit FROM waits {where_clause}", (start, end)
            ).fetchall(),
            self._db.execute(f"SELECT started, ended FROM watched {where_clause}", (start, end)).fetchall(),
        )

    def get_last_ask_id(self, card_id: str) -> str | None:
        row = self._db.execute("SELECT ask FROM waits WHERE card = ? ORDER BY started DESC", (card_id,)).fetchone()
        return row[0] if row else None
