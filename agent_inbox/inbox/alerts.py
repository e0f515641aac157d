"""The log of fired alerts, so that each fires once however many boards are open."""

import sqlite3
import time
from collections.abc import Mapping

from agent_inbox.storage import write_transaction

_RETENTION_SECONDS = 35 * 86_400
# Two boards' timestamps for one dialog can differ by seconds. A larger difference is a new dialog with the same key.
EVENT_TOLERANCE_SECONDS = 15


class AlertLog:
    """In each method, `events` maps an event's key to its timestamp."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def enqueue_alerts(self, channel: str, events: Mapping[str, float | None], now: float) -> None:
        with write_transaction(self._db):
            self._upsert_alerts(channel, events, now)

    def _upsert_alerts(self, channel: str, events: Mapping[str, float | None], now: float) -> None:
        self._db.execute("DELETE FROM alerts WHERE seen < ?", (now - _RETENTION_SECONDS,))
        self._db.executemany(
            f"""INSERT INTO alerts VALUES (?, ?, ?, ?, 0) ON CONFLICT (channel, key)
            DO UPDATE SET at = excluded.at, seen = excluded.seen, fired = 0
            WHERE abs(excluded.at - at) > {EVENT_TOLERANCE_SECONDS}""",
            [(channel, key, timestamp, now) for key, timestamp in events.items()],
        )

    def list_pending_alerts(self, channel: str) -> dict[str, float]:
        """Return the time at which each unfired alert of `channel` was enqueued, by key."""
        return dict(self._db.execute("SELECT key, seen FROM alerts WHERE channel = ? AND NOT fired", (channel,)))

    def claim_alerts(self, channel: str, events: Mapping[str, float | None]) -> set[str]:
        """Mark `events` as fired on `channel`. Return the keys that no process had claimed before."""
        query = "UPDATE alerts SET fired = 1 WHERE channel = ? AND key = ? AND NOT fired"
        with write_transaction(self._db):
            self._upsert_alerts(channel, events, time.time())
            return {key for key in events if self._db.execute(query, (channel, key)).rowcount}
