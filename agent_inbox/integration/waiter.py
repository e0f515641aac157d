"""Blocking on a posted item until it closes, for `ask --wait` and `inbox wait`."""

import sqlite3
import time
from collections.abc import Callable

from agent_inbox.errors import InboxError
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.cleanup import try_clean_inbox
from agent_inbox.inbox.items import ItemRepository
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.schema import INBOX_SPEC
from agent_inbox.model.item import Item, ItemType
from agent_inbox.paths import get_data_directory
from agent_inbox.storage import is_busy_error, write_transaction

_POLL_SECONDS = 0.2


class NotGrantedError(InboxError):
    """The wait ended without an answer for this waiter. It counts as a refusal, not as an internal failure."""


def wait_for_item(db: sqlite3.Connection, posted_item: Item, on_ready: Callable[[], None], *, is_script: bool) -> Item:
    """Return `posted_item` once it has closed, and collect its answer. Call `on_ready` once the waiter is registered.

    A script's item is withdrawn when its last waiter exits. An agent's stays open: the answer is sent as a message.
    """
    items, path = ItemRepository(db), get_data_directory() / INBOX_SPEC.name
    inode = path.stat().st_ino
    try:
        with ListenerRegistry(db, get_data_directory()).register_waiter(posted_item.id):
            if is_script:
                items.bind_to_waiter(posted_item)
            on_ready()
            while True:
                try:
                    if not _reload_item(items, posted_item).is_open and (
                        item := _collect_answer(db, posted_item, is_script)
                    ):
                        return item
                except sqlite3.OperationalError as error:
                    if not is_busy_error(error):
                        raise
                # After a repair, this connection still reads the corrupt file that was renamed.
                if path.stat().st_ino != inode:
                    raise InboxError(f"{path} was replaced while waiting for {posted_item.id}; run this again")
                time.sleep(_POLL_SECONDS)
    finally:
        try_clean_inbox(db, get_data_directory())


def _reload_item(items: ItemRepository, posted_item: Item) -> Item:
    item = items.get_item(posted_item.id)
    if item is None:
        raise InboxError(f"{posted_item.id} is no longer in the inbox")
    if item.version != posted_item.version:
        raise NotGrantedError(f"{posted_item.id} was replaced by a newer version, so it has no answer")
    return item


def _collect_answer(db: sqlite3.Connection, posted_item: Item, is_script: bool) -> Item | None:
    """Return the closed item, or `None` if the user has meanwhile cancelled its answer."""
    items = ItemRepository(db)
    with write_transaction(db):
        item = _reload_item(items, posted_item)
        if item.decision is None:
            return None if item.is_open else item
        if item.content.type is ItemType.APPROVAL:
            if item.is_granted and not items.claim_approval(item):
                raise NotGrantedError(f"the approval {item.id} has already released another command; ask again")
        elif item.decision.answer.is_redacted:
            raise InboxError(f"the answer to {item.id} held a secret and was erased after delivery; ask again")
        AnswerRepository(db).mark_collected(item.decision.id, is_script=is_script)
    return item
