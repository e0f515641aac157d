"""Replies that are not sent yet. Each card has at most one."""

import sqlite3


class DraftRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def load_drafts(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT card, text FROM drafts"))

    def save_draft(self, card_id: str, text: str) -> None:
        if text.strip():
            self._db.execute("REPLACE INTO drafts VALUES (?, ?)", (card_id, text))
        else:
            self._db.execute("DELETE FROM drafts WHERE card = ?", (card_id,))
