"""The turns that were observed to run with no terminal. pi and Gemini CLI do not record that in their transcripts."""

import sqlite3


class ScriptedTurnRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def load_start_times(self) -> dict[str, float]:
        """Return the start time of each card's latest scripted turn."""
        return dict(self._db.execute("SELECT card, started FROM scripted_turns"))

    def save_start_time(self, card_id: str, started_at: float) -> None:
        self._db.execute("REPLACE INTO scripted_turns VALUES (?, ?)", (card_id, started_at))
