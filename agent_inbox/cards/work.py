"""A card's work fields: changed files, test status, and files that another live session also changes."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from agent_inbox.discovery.content.call_index_cache import CallIndexCache, compute_test_status
from agent_inbox.discovery.sessions import Session
from agent_inbox.discovery.tool_stats import load_tool_stats
from agent_inbox.model.card import UNTITLED, Card
from agent_inbox.model.work import FileChange, TestRunStatus


class CardWorkCache:
    def __init__(self, db: sqlite3.Connection, extra_test_commands: Sequence[str]) -> None:
        self.call_indexes = CallIndexCache(db, extra_test_commands)
        self.has_pending_test_status = False
        self._pending_card_ids: set[str] = set()
        """The cards whose test status has not been computed yet."""
        self._db = db
        self._cache: dict[str, tuple[Session, tuple[FileChange, ...], TestRunStatus | None]] = {}
        self._file_conflicts: dict[str, tuple[tuple[str, str], ...]] = {}

    def update_file_conflicts(self, live_sessions: Iterable[Session]) -> None:
        sessions_by_path: dict[str, list[Session]] = defaultdict(list)
        for session in live_sessions:
            for change in self._get_work(session)[0]:
                sessions_by_path[change.path].append(session)
        self._file_conflicts = defaultdict(tuple)
        for path, sessions in sessions_by_path.items():
            for session in sessions if len(sessions) > 1 else ():
                self._file_conflicts[session.id] += tuple(
                    (path, other_session.title or UNTITLED)
                    for other_session in sessions
                    if other_session is not session
                )

    def add_work_to_card(self, card: Card, session: Session) -> Card:
        changed_files, test_status = self._get_work(session)
        return replace(
            card,
            changed_files=changed_files,
            test_status=test_status,
            file_conflicts=self._file_conflicts.get(card.id, ()),
        )

    def _get_work(self, session: Session) -> tuple[tuple[FileChange, ...], TestRunStatus | None]:
        cached = self._cache.get(session.id)
        if cached is None or cached[0] is not session or session.id in self._pending_card_ids:
            _, tools, changed_files = load_tool_stats(self._db, session)
            calls = self.call_indexes.list_calls(session) if tools else []
            (self._pending_card_ids.add if calls is None else self._pending_card_ids.discard)(session.id)
            self.has_pending_test_status |= calls is None
            test_status = compute_test_status(calls, session, changed_files) if calls else None
            cached = self._cache[session.id] = session, changed_files, test_status
        return cached[1:]
