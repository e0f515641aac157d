"""The per-card contents of inbox.db, reloaded only when they may have changed."""

import math
import sqlite3
import time
from collections import defaultdict

from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.cleanup import clean_inbox
from agent_inbox.inbox.drafts import DraftRepository
from agent_inbox.inbox.items import ItemRepository
from agent_inbox.inbox.jobs import JobRepository, RunningJob
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.marks import Mark, MarkRepository
from agent_inbox.inbox.posters import Poster, PosterRepository
from agent_inbox.inbox.scripted import ScriptedTurnRepository
from agent_inbox.inbox.waits import WaitRecorder
from agent_inbox.log import log_exception
from agent_inbox.model.answer import Receipt
from agent_inbox.model.item import Item
from agent_inbox.paths import get_data_directory
from agent_inbox.storage import read_transaction

_CLEANUP_INTERVAL_SECONDS = 3600
_CLEANUP_RETRY_SECONDS = 30


class InboxState:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.marks: dict[str, Mark] = {}
        self.receipts: dict[str, tuple[Receipt, ...]] = {}
        self.drafts: dict[str, str] = {}
        self.items: dict[str, tuple[Item, ...]] = {}
        self.posters: dict[str, Poster] = {}
        self.scripted_turns: dict[str, float] = {}
        self.jobs: dict[str, RunningJob] = {}
        self.listeners, self.waits = ListenerRegistry(db, get_data_directory()), WaitRecorder(db)
        self.first_launch_at = MarkRepository(db).get_first_launch_time()
        self._db, self._job_repository = db, JobRepository(db, get_data_directory())
        self._version: object = None
        self._next_refresh_at = math.inf
        self._awaited_item_ids: list[str] = []
        self._cleanup_failed_at = -math.inf

    def refresh(self) -> set[str]:
        """Reload the state if needed, and return the ids of the cards whose state changed."""
        db, changed_ids = self._db, set[str]()
        # A killed waiter or job changes nothing in the database.
        has_lost_process = not (
            all(map(self.listeners.is_awaited, self._awaited_item_ids))
            and all(map(self._job_repository.is_running, self.jobs.values()))
        )
        if self._get_version() == self._version and time.time() < self._next_refresh_at and not has_lost_process:
            return changed_ids
        is_clean = self._try_cleanup()
        version = self._get_version()

        def track_changes[T](previous: dict[str, T], current: dict[str, T]) -> dict[str, T]:
            changed_ids.update(
                card_id for card_id in previous.keys() | current.keys() if previous.get(card_id) != current.get(card_id)
            )
            return current

        with read_transaction(db):
            items, items_by_card = ItemRepository(db).list_all(), defaultdict(list)
            marks = MarkRepository(db).load_marks()
            receipts = AnswerRepository(db).load_receipts()
            drafts = DraftRepository(db).load_drafts()
            posters = PosterRepository(db).load_posters()
            scripted_turns = ScriptedTurnRepository(db).load_start_times()
            jobs = self._job_repository.load_running_jobs()
            awaited_items = ItemRepository(db).list_bound_to_waiter() if is_clean else []
        self.jobs = track_changes(self.jobs, jobs)
        self.scripted_turns = track_changes(self.scripted_turns, scripted_turns)
        for item in items:
            items_by_card[item.card_id].append(item)
        self.marks, self.receipts = track_changes(self.marks, marks), track_changes(self.receipts, receipts)
        self.drafts, self.posters = track_changes(self.drafts, drafts), track_changes(self.posters, posters)
        self.items = track_changes(
            self.items, {card_id: tuple(card_items) for card_id, card_items in items_by_card.items()}
        )
        self._awaited_item_ids = [item.id for item in awaited_items]
        next_cleanup_at = time.time() + (_CLEANUP_INTERVAL_SECONDS if is_clean else _CLEANUP_RETRY_SECONDS)
        self._next_refresh_at = min([next_cleanup_at, *(item.expires_at or math.inf for item in items if item.is_open)])
        self._version = version
        return changed_ids

    def needs_card(self, card_id: str) -> bool:
        """Return whether inbox.db holds something that shows on the card however old it is. A read mark does not."""
        mark = self.marks.get(card_id)
        tables = self.items, self.receipts, self.drafts, self.posters, self.jobs
        return any(card_id in table for table in tables) or bool(
            mark and (mark.name or mark.unread_at or mark.snoozed_until or mark.archived_watermark is not None)
        )

    def _get_version(self) -> object:
        return self._db.execute("PRAGMA data_version").fetchone(), self._db.total_changes

    def _try_cleanup(self) -> bool:
        """Return False if the database is locked, full or read-only. Reading it must still work then."""
        if time.monotonic() - self._cleanup_failed_at < _CLEANUP_RETRY_SECONDS:
            return False
        try:
            clean_inbox(self._db, get_data_directory())
        except (sqlite3.OperationalError, OSError) as error:
            log_exception("clean inbox.db", error)
            self._cleanup_failed_at = time.monotonic()
            return False
        return True

    def record_scripted_turn(self, card_id: str, started_at: float) -> None:
        if self.scripted_turns.get(card_id) != started_at:
            ScriptedTurnRepository(self._db).save_start_time(card_id, started_at)
