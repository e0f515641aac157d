"""One caller's access to the inbox, shared by the MCP server, pi's extension and the shell commands."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from agent_inbox.errors import InboxError
from agent_inbox.inbox.agent_notices import take_agent_notices
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.cleanup import try_clean_inbox
from agent_inbox.inbox.items import Caller, ItemRepository
from agent_inbox.inbox.jobs import get_script_card_id
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.posters import PosterRepository
from agent_inbox.inbox.schema import INBOX_SPEC, open_inbox
from agent_inbox.inbox.validation import MAX_LIFETIME_SECONDS
from agent_inbox.integration.waiter import wait_for_item
from agent_inbox.log import suppress_and_log
from agent_inbox.model.card import SCRIPT_PROVIDER
from agent_inbox.model.item import Item, ItemContent, ItemStatus
from agent_inbox.paths import get_data_directory
from agent_inbox.process_start_time import get_start_time
from agent_inbox.storage import is_corruption_error, repair_database
from agent_inbox.text import truncate_line

# Longer than the board's timeout: many callers may post concurrently, and none of them is interactive.
_BUSY_TIMEOUT_SECONDS = 15
SHELL_SOURCE = "shell"
CardIdFinder = Callable[[ListenerRegistry], str | None]
"""Returns the card id of the session that started this process, if any."""


class InboxUnreachableError(InboxError):
    pass


class InboxClient:
    def __init__(self, db: sqlite3.Connection, caller: Caller) -> None:
        self.caller, self.items = caller, ItemRepository(db)
        self._db, self._posters = db, PosterRepository(db)

    @property
    def is_agent(self) -> bool:
        return not self.caller.card_id.startswith(f"{SCRIPT_PROVIDER}:")

    def post_item(
        self,
        content: ItemContent,
        dedupe_key: str | None,
        ttl_seconds: float = MAX_LIFETIME_SECONDS,
        *,
        will_wait: bool = False,
    ) -> Item:
        # Each waiter is a separate process, so a script can run any number in parallel.
        caller = (
            self.caller._replace(script_id=_get_process_key(os.getpid()))
            if will_wait and self.caller.script_id
            else self.caller
        )
        return self._posters.post_items(caller, [content], ttl_seconds, dedupe_key)[0]

    def set_status(self, text: str) -> None:
        self._posters.set_status(self.caller, text)

    def list_caller_items(self) -> list[Item]:
        return self.items.list_by_card(self.caller.card_id)

    def count_other_open_items(self) -> int:
        return sum(item.card_id != self.caller.card_id for item in self.items.list_open())

    def find_caller_item(self, item_id: str) -> Item:
        id_fragment = item_id.strip().casefold()
        matches = [item for item in self.list_caller_items() if id_fragment and id_fragment in item.id]
        if len(matches) != 1:
            raise InboxError(
                f"id `{truncate_line(item_id, 40)}` matches {len(matches)} items that you posted; expected 1"
            )
        return matches[0]

    def withdraw_item(self, item_id: str) -> Item:
        item = self.find_caller_item(item_id)
        if not self.items.close_item(item, ItemStatus.WITHDRAWN):
            raise InboxError(f"{item.id} is already {self.find_caller_item(item.id).status}, so it cannot be withdrawn")
        try_clean_inbox(self._db, get_data_directory())
        return item

    def take_notices(self) -> list[str]:
        """Return the caller's pending notices, or none on a database error, so that a post is still acknowledged."""
        with suppress_and_log("read agent notices", sqlite3.Error):
            is_away = self.is_agent and get_away_start_time(get_data_directory()) is not None
            return take_agent_notices(self._db, self.caller.card_id, is_away=is_away)
        return []

    def wait_until_closed(self, posted_item: Item, on_ready: Callable[[], None]) -> Item:
        return wait_for_item(self._db, posted_item, on_ready, is_script=not self.is_agent)


@contextmanager
def open_inbox_client(source: str, find_card_id: CardIdFinder, caller: Caller | None = None) -> Iterator[InboxClient]:
    """Yield a client for `caller`. If it is `None`, identify the caller from `source` and `find_card_id`."""
    try:
        db = open_inbox(get_data_directory(), _BUSY_TIMEOUT_SECONDS)
    except InboxError as error:
        raise _build_unreachable_error(error) from error
    try:
        with closing(db):
            try_clean_inbox(db, get_data_directory())
            yield InboxClient(db, caller or _identify_caller(db, source, find_card_id))
    except sqlite3.Error as error:
        if is_corruption_error(error):
            with suppress_and_log("repair inbox.db", OSError, sqlite3.Error):
                repair_database(get_data_directory(), INBOX_SPEC)
                raise InboxUnreachableError(
                    "the inbox database was corrupt and has been repaired; try again"
                ) from error
        raise _build_unreachable_error(error) from error


def _build_unreachable_error(cause: Exception) -> InboxUnreachableError:
    return InboxUnreachableError(f"the inbox cannot be reached ({cause}), so go on without it")


def _identify_caller(db: sqlite3.Connection, source: str, find_card_id: CardIdFinder) -> Caller:
    directory = None
    # The working directory may have been deleted.
    with suppress(OSError):
        directory = os.getcwd()
    card_id = find_card_id(ListenerRegistry(db, get_data_directory()))
    if card_id:
        return Caller(card_id, directory, source)
    # A tool's caller is an agent, and has an agent's limits, even if its session is not found.
    script_key = _get_process_key(os.getppid()) if source == SHELL_SOURCE else None
    return Caller(get_script_card_id(directory), directory, source, script_key)


def _get_process_key(pid: int) -> str:
    return f"{pid}:{get_start_time(pid)}"
