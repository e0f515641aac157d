"""Read marks, snoozes, archiving and names.

A mark stores the keys of what the user saw, so anything else is shown, even if its timestamp is earlier.
"""

import sqlite3
import time
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.inbox.clock import ClockAnchor, create_clock_anchor
from agent_inbox.log import suppress_and_log
from agent_inbox.model.answer import Receipt
from agent_inbox.model.card import Card
from agent_inbox.model.item import SESSION_SOURCE, Item, ItemType
from agent_inbox.storage import write_transaction
from agent_inbox.text import truncate_line


class Mark(Struct, frozen=True):
    read_watermark: float | None = None
    unread_at: float | None = None
    snoozed_at: float | None = None
    snoozed_until: float | None = None
    snoozed_ask_id: str | None = None
    archived_watermark: float | None = None
    archived_ask_id: str | None = None
    name: str | None = None
    dismissed_notice_id: str | None = None
    """A later dialog may reuse this id."""
    dismissed_watermark: float | None = None
    read_key: str | None = None
    """The key of the notice that was read; empty if the card had none."""
    unread_key: str | None = None
    """The key of the turn in which the card was marked unread."""
    snoozed_keys: str | None = None
    """This and `archived_keys` hold the card's keys at the time of the mark, separated by spaces."""
    archived_keys: str | None = None
    dismissed_key: str | None = None
    dismissed_notice_at: float | None = None
    """The timestamp of the dismissed notice."""
    turns_read_watermark: float | None = None
    """`read_watermark` as an earlier format left it. The earlier turns that finished by then are read."""
    read_turn_keys: frozenset[str] = frozenset()
    dismissed_turn_keys: frozenset[str] = frozenset()


def get_turn_key(card: Card) -> str:
    return f"turn:{card.turn_key}"


def get_notice_key(notice: Item) -> str:
    return f"{notice.id}~{notice.version}"


def get_item_key(item: Item) -> str:
    return f"{item.id}:{item.updated_at}"


def get_receipt_key(receipt: Receipt) -> str:
    return f"receipt:{receipt.id}:{receipt.status}"


def get_wait_keys(card: Card) -> set[str]:
    """Return the keys of `card.session_ask`, either of which identifies it.

    Its id can change within one wait, once the transcript has the call.
    """
    if card.notice is None:
        return set()
    return {get_notice_key(card.notice), *([f"since:{card.state_started_at}"] if card.state_started_at else [])}


def _join_keys(card: Card) -> str:
    keys = [get_turn_key(card), *(get_item_key(item) for item in card.items if item.is_open)]
    return " ".join((*keys, *get_wait_keys(card), *map(get_receipt_key, card.receipts)))


class MarkRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get_first_launch_time(self) -> float:
        """Return the time of the first launch, moved back as far as the clock has been set back since."""
        stored_at: float = self._db.execute("SELECT first_at FROM launch").fetchone()[0]
        anchor = create_clock_anchor()
        # Hosts can share a home directory, and each has its own uptime.
        name = f"launch_anchor@{anchor.host}"
        if encoded := self.get_preference(name):
            anchor = msgspec.json.decode(encoded, type=ClockAnchor)
        launched_at = anchor.clamp_timestamp(stored_at)
        # If the database is locked, the next process stores these.
        with suppress_and_log("store the first launch", sqlite3.OperationalError):
            if not encoded:
                self.set_preference(name, msgspec.json.encode(anchor).decode())
            if launched_at < stored_at:
                self._db.execute("UPDATE launch SET first_at = min(first_at, ?)", (launched_at,))
        return launched_at

    def load_marks(self) -> dict[str, Mark]:
        # The columns are in the order of the fields of `Mark`.
        rows = self._db.execute(
            """SELECT card, read_to, unread_at, snoozed_at, snoozed_until, snoozed_ask, archived_to, archived_ask, name,
            dismissed, dismissed_to, read_key, unread_key, snoozed_keys, archived_keys, dismissed_key, dismissed_from,
            turns_read_to FROM marks"""
        )
        marks = {card_id: Mark(*fields) for card_id, *fields in rows}
        for card_id, is_dismissed, keys in self._db.execute(
            "SELECT card, dismissed, group_concat(key, ' ') FROM turn_marks GROUP BY card, dismissed"
        ):
            field_name = "dismissed_turn_keys" if is_dismissed else "read_turn_keys"
            marks[card_id] = replace(marks.get(card_id, Mark()), **{field_name: frozenset(keys.split())})
        return marks

    def mark_turns(self, items: Iterable[Item | None], *, dismissed: bool) -> None:
        """Mark those of `items` that are finished turns as read, or as dismissed. A dismissal is final."""
        self._db.executemany(
            """INSERT INTO turn_marks VALUES (?, ?, ?, ?)
            ON CONFLICT (card, key) DO UPDATE SET dismissed = max(dismissed, excluded.dismissed)""",
            [
                (item.card_id, get_notice_key(item), item.updated_at, dismissed)
                for item in items
                if item and item.content.type is ItemType.FINISHED and item.source == SESSION_SOURCE
            ],
        )

    def mark_read(self, cards: Iterable[Card]) -> None:
        with write_transaction(self._db):
            for card in cards:
                last_activity_at = max(card.updated_at or 0, card.notice.updated_at if card.notice else 0)
                self._upsert_columns(card, read_to=last_activity_at, unread_at=None)
                self.mark_turns([card.notice], dismissed=False)
                # A working card has no notice, and its last one may reappear.
                self._db.execute(
                    "UPDATE marks SET read_key = coalesce(?, read_key, '') WHERE card = ?",
                    (card.notice and get_notice_key(card.notice), card.id),
                )

    def dismiss_notice(self, card: Card) -> None:
        """Dismiss the session's ask or finished turn."""
        if notice := card.notice:
            self.mark_turns([notice], dismissed=True)
            self._upsert_columns(
                card,
                dismissed=notice.id,
                dismissed_key=get_notice_key(notice),
                dismissed_from=notice.updated_at,
                dismissed_to=max(time.time(), notice.updated_at),
                unread_at=None,
            )

    def get_preference(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM preferences WHERE name = ?", (name,)).fetchone()
        return (row[0] or None) if row else None

    def set_preference(self, name: str, value: str | None) -> None:
        self._db.execute("REPLACE INTO preferences VALUES (?, ?)", (name, value or ""))

    def mark_unread(self, card: Card) -> None:
        self._upsert_columns(
            card, unread_at=time.time(), unread_key=get_turn_key(card), snoozed_until=None, archived_to=None
        )

    def snooze_card(self, card: Card, until: float | None) -> None:
        """Snooze `card`. If `until` is `None`, end its snooze."""
        self._upsert_columns(card, snoozed_at=time.time(), snoozed_until=until, snoozed_keys=_join_keys(card))

    def archive_card(self, card: Card) -> None:
        self._upsert_columns(card, archived_to=card.updated_at or 0, archived_keys=_join_keys(card))

    def restore_card(self, card: Card) -> None:
        self._upsert_columns(card, archived_to=None)

    def rename_card(self, card: Card, name: str) -> None:
        """Set the card's title to `name`. An empty `name` restores the agent's title."""
        self._upsert_columns(card, name=truncate_line(name, 120) or None)

    def _upsert_columns(self, card: Card, **columns: object) -> None:
        """Write the card's row. The keywords are SQL column names, not fields of `Mark`."""
        self._db.execute(
            f"""INSERT INTO marks (card, {", ".join(columns)}) VALUES (?{", ?" * len(columns)})
            ON CONFLICT (card) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in columns)}""",
            (card.id, *columns.values()),
        )
