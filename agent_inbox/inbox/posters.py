"""The rate limits and status lines of the sessions and scripts that post items."""

import math
import os
import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.inbox import validation
from agent_inbox.inbox.items import Caller, ItemRepository
from agent_inbox.inbox.retention import delete_expired_rows
from agent_inbox.model.item import Item, ItemContent, ItemStatus, ItemType, StatusLine
from agent_inbox.storage import write_transaction
from agent_inbox.text import format_count, replace_surrogates
lazy from agent_inbox.credentials import mask_credentials

_MAX_OPEN_PER_CALLER, _MAX_OPEN_TOTAL = 10, 100
_MAX_DAILY_WRITES, _MAX_BURST_WRITES, _WRITE_INTERVAL_SECONDS = 60, 3, 5
_STATUS_INTERVAL_SECONDS = 30
_DAY_SECONDS = 86_400


class Poster(NamedTuple):
    workspace: str | None
    status_line: StatusLine | None


class PosterRepository:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._items = db, ItemRepository(db)

    def load_posters(self) -> dict[str, Poster]:
        return {
            card_id: Poster(workspace and os.fsdecode(workspace), StatusLine(status, updated_at) if status else None)
            for card_id, workspace, status, updated_at in self._db.execute(
                "SELECT card, workspace, status, status_at FROM posters WHERE status NOTNULL"
                " OR card IN (SELECT card FROM items)"
            )
        }

    def post_items(
        self, caller: Caller, contents: Sequence[ItemContent], lifetime_seconds: float, dedupe_key: str | None = None
    ) -> list[Item]:
        """Store `contents` atomically. They count as one write against the rate limit."""
        validation.validate_lifetime(lifetime_seconds)
        dedupe_key, posted_items = validation.validate_dedupe_key(dedupe_key), []
        with write_transaction(self._db):
            self._register_caller(caller)
            for content in contents:
                existing_item = self._items.find_item_to_update(caller.card_id, dedupe_key, content.type)
                # A script cannot read an error and retry, so its updates are never rejected.
                if content.type.is_answerable or (content.type is ItemType.UPDATE and not caller.script_id):
                    self._enforce_open_limits(caller, content, existing_item)
                posted_items.append(
                    self._items.upsert_item(caller, content, dedupe_key, time.time() + lifetime_seconds, existing_item)
                )
            if not (contents[0].type.is_job_result or caller.script_id):
                self._enforce_rate_limit(caller.card_id)
            delete_expired_rows(self._db)
        return posted_items

    def insert_item(self, caller: Caller, content: ItemContent) -> None:
        """Store an item that no limit applies to. The caller holds the write lock."""
        self._register_caller(caller)
        self._items.upsert_item(caller, content, None, time.time() + validation.MAX_LIFETIME_SECONDS, None)

    def _register_caller(self, caller: Caller) -> None:
        self._db.execute(
            """INSERT INTO posters (card, workspace, seen) VALUES (?1, ?2, ?3)
            ON CONFLICT (card) DO UPDATE SET workspace = coalesce(workspace, ?2), seen = ?3""",
            (caller.card_id, caller.workspace and os.fsencode(caller.workspace), time.time()),
        )

    def _enforce_open_limits(self, caller: Caller, content: ItemContent, existing_item: Item | None) -> None:
        """At the limit of open items, expire the oldest read update, or raise `InboxError` if there is none."""
        open_items = [item for item in self._items.list_limited() if item != existing_item]
        caller_item_ids = self._items.list_open_ids(caller)
        caller_items = [item for item in open_items if item.id in caller_item_ids]
        open_approval = next((item for item in caller_items if item.content.type is ItemType.APPROVAL), None)
        if open_approval and content.type is ItemType.APPROVAL and not caller.script_id:
            raise InboxError(
                f"you already have an open approval, {open_approval.id}; wait for its decision, or withdraw it"
            )
        if len(caller_items) < _MAX_OPEN_PER_CALLER and len(open_items) < _MAX_OPEN_TOTAL:
            return
        candidates = caller_items if len(caller_items) >= _MAX_OPEN_PER_CALLER else open_items
        if read_updates := [item for item in candidates if item.content.type is ItemType.UPDATE and not item.unread]:
            self._items.close_item(read_updates[-1], ItemStatus.EXPIRED)
        else:
            message_prefix = (
                f"you have {_MAX_OPEN_PER_CALLER}"
                if candidates is caller_items
                else f"the inbox is full, with {_MAX_OPEN_TOTAL}"
            )
            raise InboxError(
                f"{message_prefix} open items; withdraw one of yours, update one by its dedupe key, or wait"
            )

    def _enforce_rate_limit(self, card_id: str) -> None:
        now = time.time()
        # A timestamp in the future is from before the clock was set back.
        self._db.execute("DELETE FROM writes WHERE at NOT BETWEEN ? AND ?", (now - _DAY_SECONDS, now))
        write_count, first_write_at = self._db.execute(
            "SELECT count(*), min(at) FROM writes WHERE card = ?", (card_id,)
        ).fetchone()
        if write_count >= _MAX_DAILY_WRITES:
            retry_delay = format_count(math.ceil((first_write_at + _DAY_SECONDS - now) / 60), "minute")
            raise InboxError(
                f"you have made {_MAX_DAILY_WRITES} writes in a day; the next is possible in {retry_delay}"
            )
        [refilled_at] = self._db.execute("SELECT rested_at FROM posters WHERE card = ?", (card_id,)).fetchone()
        refill_seconds = max(refilled_at - now, 0) if write_count else 0
        if (retry_seconds := refill_seconds - (_MAX_BURST_WRITES - 1) * _WRITE_INTERVAL_SECONDS) > 0:
            raise InboxError(
                f"rate limit exceeded: {_MAX_BURST_WRITES} writes at once, then one every"
                f" {_WRITE_INTERVAL_SECONDS} seconds; try again in {format_count(math.ceil(retry_seconds), 'second')},"
                " or combine the updates in one item"
            )
        self._db.execute(
            "UPDATE posters SET rested_at = ? WHERE card = ?", (now + refill_seconds + _WRITE_INTERVAL_SECONDS, card_id)
        )
        self._db.execute("INSERT INTO writes VALUES (?, ?)", (card_id, now))

    def set_status(self, caller: Caller, text: str) -> None:
        """Set the caller's status line. An empty `text` clears it, which is not rate-limited."""
        line = validation.validate_length(
            "status", " ".join(replace_surrogates(text).split()), validation.MAX_STATUS_LENGTH
        )
        line = mask_credentials(line)
        with write_transaction(self._db):
            self._register_caller(caller)
            query = "SELECT status, status_at FROM posters WHERE card = ?"
            (previous_line, updated_at), now = self._db.execute(query, (caller.card_id,)).fetchone(), time.time()
            if line and not caller.script_id and 0 <= now - updated_at < _STATUS_INTERVAL_SECONDS:
                if line == previous_line:
                    return
                retry_delay = format_count(math.ceil(updated_at + _STATUS_INTERVAL_SECONDS - now), "second")
                raise InboxError(
                    f"the status may change once in {_STATUS_INTERVAL_SECONDS} seconds; try again in {retry_delay}"
                )
            query = "UPDATE posters SET status = ?, status_at = ? WHERE card = ?"
            self._db.execute(query, (line or None, now if line else updated_at, caller.card_id))

    def clear_status(self, card_id: str) -> None:
        """Clear the status line on behalf of the user, and queue a notice for the agent."""
        self._db.execute(
            "UPDATE posters SET status = NULL, owed_clearing = 1 WHERE card = ? AND status NOTNULL", (card_id,)
        )
