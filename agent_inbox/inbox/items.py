"""The items that agents and scripts post. An item's status derives from its first reply: a failed one reopens it."""

import os
import sqlite3
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from agent_inbox.errors import InboxError
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.model.answer import Answer
from agent_inbox.model.item import Item, ItemContent, ItemStatus, ItemType
from agent_inbox.storage import write_transaction

RETENTION_SECONDS = 30 * 86_400
_MAX_OPEN_JOB_RESULTS = 100
_MAX_OPEN_SCRIPT_UPDATES = 1000
_decode_content = msgspec.json.Decoder(ItemContent).decode
# ?1 is the current time.
ITEMS_SUBQUERY = """(
    SELECT *,
        coalesce(closed_as, iif(answered, 'answered', iif(expires <= ?1, 'expired', 'open'))) AS status,
        coalesce(closed, answered, expires) AS ended
    FROM (
        SELECT *, (
            SELECT min(created) FROM answers
            WHERE item = items.id AND ask = items.id || '~' || version
            AND closes AND NOT dismissed AND status NOT IN ('failed', 'uncertain')
        ) AS answered FROM items
    )
)"""
_JOB_RESULT_TYPES = f"('{ItemType.JOB_FINISHED}', '{ItemType.JOB_FAILED}')"
_SCRIPT_UPDATE_CONDITION = f"type = '{ItemType.UPDATE}' AND script NOTNULL"


class Caller(NamedTuple):
    card_id: str
    workspace: str | None
    source: str
    script_id: str | None = None
    """The id of the calling script's process. The scripts of one directory share `card_id`, but no limit."""


class ItemRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def list_all(self) -> list[Item]:
        """Return the items within the retention period, newest first."""
        return self._select_items(f"ended > ?1 - {RETENTION_SECONDS}")

    def list_open(self) -> list[Item]:
        return self._select_items("status = 'open'")

    def list_limited(self) -> list[Item]:
        """Return the open items that count against the limits: all but job results and scripts' updates."""
        return self._select_items(
            f"status = 'open' AND type NOT IN {_JOB_RESULT_TYPES} AND NOT ({_SCRIPT_UPDATE_CONDITION})"
        )

    def list_open_ids(self, caller: Caller) -> set[str]:
        query = f"SELECT id FROM {ITEMS_SUBQUERY} WHERE card = ?2 AND script IS ?3 AND status = 'open'"
        return {item_id for (item_id,) in self._db.execute(query, (time.time(), caller.card_id, caller.script_id))}

    def list_bound_to_waiter(self) -> list[Item]:
        return self._select_items("needs_waiter AND status = 'open'")

    def bind_to_waiter(self, item: Item) -> None:
        self._db.execute("UPDATE items SET needs_waiter = 1 WHERE id = ? AND version = ?", (item.id, item.version))

    def claim_approval(self, item: Item) -> bool:
        """Return True for the first caller only."""
        return bool(self._db.execute("UPDATE items SET claimed = 1 WHERE id = ? AND NOT claimed", (item.id,)).rowcount)

    def list_by_card(self, card_id: str) -> list[Item]:
        return self._select_items(f"card = ?2 AND ended > ?1 - {RETENTION_SECONDS}", card_id)

    def get_item(self, item_id: str) -> Item | None:
        return next(iter(self._select_items("id = ?2", item_id)), None)

    def find_item_to_update(self, card_id: str, dedupe_key: str | None, new_type: ItemType) -> Item | None:
        """Return the open item with `dedupe_key` that a new post replaces. Only a failure replaces an unread one."""
        items = self._select_items("card = ?2 AND dedupe_key = ?3 AND status = 'open'", card_id, dedupe_key)
        unread_failures = [item for item in items if item.is_unread_failure]
        if unread_failures and new_type is ItemType.JOB_FAILED:
            return unread_failures[0]
        return next((item for item in items if not item.is_unread_failure), None)

    def _select_items(self, condition: str, *parameters: object) -> list[Item]:
        rows = self._db.execute(
            f"""SELECT id, card, posting, source, status, unread, created, updated, expires, version
            FROM {ITEMS_SUBQUERY} WHERE {condition} ORDER BY updated DESC""",
            (time.time(), *parameters),
        ).fetchall()
        replies = AnswerRepository(self._db).load_replies([row[0] for row in rows]) if rows else {}
        return [
            Item(
                id=item_id,
                card_id=card_id,
                content=_decode_content(content),
                source=source,
                status=ItemStatus(status),
                unread=bool(unread) and status == ItemStatus.OPEN,
                created_at=created_at,
                updated_at=updated_at,
                expires_at=expires_at,
                version=version,
                replies=replies.get(item_id, ()),
            )
            for item_id, card_id, content, source, status, unread, created_at, updated_at, expires_at, version in rows
        ]

    def upsert_item(
        self,
        caller: Caller,
        content: ItemContent,
        dedupe_key: str | None,
        expires_at: float,
        existing_item: Item | None,
    ) -> Item:
        """Insert an item, or update `existing_item`. The caller holds the write lock."""
        now, encoded = time.time(), msgspec.json.encode(content)
        item_id = existing_item.id if existing_item else f"i-{os.urandom(5).hex()}"
        self._db.execute(
            """REPLACE INTO items (id, card, type, posting, version, source, script, dedupe_key, created, updated,
            expires) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            (
                *(item_id, caller.card_id, content.type.value, encoded, xxh3_64_hexdigest(encoded)[:10]),
                *(
                    caller.source,
                    caller.script_id,
                    dedupe_key,
                    existing_item.created_at if existing_item else now,
                    now,
                    expires_at,
                ),
            ),
        )
        self._close_excess(caller.card_id, now, f"type IN {_JOB_RESULT_TYPES}", _MAX_OPEN_JOB_RESULTS)
        self._close_excess(caller.card_id, now, _SCRIPT_UPDATE_CONDITION, _MAX_OPEN_SCRIPT_UPDATES)
        return self._select_items("id = ?2", item_id)[0]

    def _close_excess(self, card_id: str, now: float, condition: str, max_count: int) -> None:
        """Expire the open items that match `condition` beyond `max_count`, since no limit rejects them.

        The oldest items of the script with the most expire first, and failures last.
        """
        self._db.execute(
            f"""UPDATE items SET closed_as = 'expired', closed = ?1 WHERE id IN (
                SELECT id FROM {ITEMS_SUBQUERY} WHERE card = ?2 AND status = 'open' AND {condition}
                ORDER BY updated < ?1, type != '{ItemType.JOB_FAILED}', NOT unread,
                    row_number() OVER (PARTITION BY script ORDER BY updated DESC), updated DESC
                LIMIT -1 OFFSET {max_count}
            )""",
            (now, card_id),
        )

    def validate_answer(self, answer: Answer) -> None:
        """Raise `InboxError` if the item cannot accept `answer`. The caller holds the write lock and then stores it."""
        if answer.ask is None or answer.item_id is None:
            return
        item = self.get_item(answer.item_id)
        if item is None:
            raise InboxError(f"item {answer.item_id} is no longer in the inbox")
        if item.status is not (ItemStatus.ANSWERED if answer.is_addendum else ItemStatus.OPEN):
            decision_suffix = f": “{item.decision.answer.display_text}”" if item.decision else ""
            raise InboxError(f"item {item.id} is {item.status}{decision_suffix}, so nothing was sent")
        if item.ask.id != answer.ask.id:
            raise InboxError(f"item {item.id} has changed since you read it, so nothing was sent")

    def set_unread(self, items: Iterable[Item], *, unread: bool) -> None:
        """Set `unread` on `items`, except those that were updated after they were loaded."""
        with write_transaction(self._db):
            rows = [(unread, item.id, item.updated_at) for item in items]
            self._db.executemany("UPDATE items SET unread = ? WHERE id = ? AND updated = ?", rows)

    def close_item(self, item: Item, status: ItemStatus) -> bool:
        """Dismiss or withdraw `item`. Return whether it was still open and unchanged since it was loaded."""
        if status is ItemStatus.DISMISSED and item.content.type is ItemType.APPROVAL:
            raise InboxError("an approval cannot be dismissed: answer it, or let it expire")
        query = f"""UPDATE items SET closed_as = ?2, closed = ?1
            WHERE id IN (SELECT id FROM {ITEMS_SUBQUERY} WHERE id = ?3 AND updated = ?4 AND status = 'open')"""
        return bool(self._db.execute(query, (time.time(), status.value, item.id, item.updated_at)).rowcount)
