"""The notices that are pending for an agent. A hook checks at each prompt, so this module imports little."""

import sqlite3
import time

from agent_inbox.storage import write_transaction

_AWAY_NOTICE = (
    "The user is away. Do not wait on a question in this terminal: use ask_human, then go on with other work"
    " or end your turn. Use notify_human for what they should see. Permission prompts still wait for them."
)
_RETURNED_NOTICE = "The user is back, and you can ask in this terminal again."
_STATUS_CLEARED_NOTICE = "The user has cleared your status line. Set one again only if you have news."


def take_agent_notices(db: sqlite3.Connection, card_id: str, *, is_away: bool) -> list[str]:
    """Return the pending notices and mark them as delivered. The caller must deliver them."""
    if not _list_pending_notices(db, card_id, is_away):
        return []
    with write_transaction(db):
        notices = _list_pending_notices(db, card_id, is_away)
        db.execute(
            """INSERT INTO posters (card, seen, told_away) VALUES (?1, ?2, ?3)
            ON CONFLICT (card) DO UPDATE SET seen = ?2, told_away = ?3, owed_clearing = 0""",
            (card_id, time.time(), is_away),
        )
    return notices


def _list_pending_notices(db: sqlite3.Connection, card_id: str, is_away: bool) -> list[str]:
    query = "SELECT owed_clearing, told_away FROM posters WHERE card = ?"
    is_status_cleared, was_notified_away = db.execute(query, (card_id,)).fetchone() or (False, False)
    notices = [_AWAY_NOTICE if is_away else _RETURNED_NOTICE] if is_away != was_notified_away else []
    return [*notices, _STATUS_CLEARED_NOTICE] if is_status_cleared else notices
