"""Choosing the sessions of history.db that need a card."""

from collections.abc import Collection, Iterator
from itertools import count, islice

from msgspec import Struct

from agent_inbox.cards.bands import UNREAD_EXPIRY_SECONDS
from agent_inbox.cards.filters import CardFilter, can_identify
from agent_inbox.discovery.session_repository import SessionRepository, SessionRow
from agent_inbox.model.card import is_in_directories
from agent_inbox.model.details import SearchResults
from agent_inbox.model.snapshot import SessionGroup

_ROWS_PER_QUERY = 1000
_WORKSPACE_CARD_LIMIT = 100


class CardRequest(Struct, frozen=True, kw_only=True):
    """The cards that are needed besides those that are live, recently active, or named in inbox.db or a feed."""

    limit: int | None = 0
    """The number of sessions that match `card_filter`, newest first. None requests all of them."""
    oldest_count: int = 0
    """Also request this many of the oldest sessions."""
    card_filter: CardFilter = CardFilter()
    search_results: SearchResults | None = None
    id_fragment: str | None = None
    """Also request every session that this id, or part of an id, could name."""
    workspace: str | None = None
    """Also request the newest sessions of this workspace."""


ALL_CARDS = CardRequest(limit=None)


class CardLoader:
    def __init__(self, sessions: SessionRepository, directories: list[str]) -> None:
        self._sessions, self._directories = sessions, directories
        self._request: CardRequest | None = None
        self._unloaded: tuple[SessionGroup, ...] = ()
        self._counted_card_count: int | None = None
        self._pending_changes: dict[str, float] = {}
        """The activity time of each changed session, until a call of `select_ids` succeeds."""

    def select_ids(self, request: CardRequest, loaded_ids: Collection[str], now: float) -> set[str]:
        """Return the ids of the cards to build or rebuild, for `request` or because their session has changed."""
        changes = self._pending_changes = self._pending_changes | self._sessions.take_changes()
        active_since = now - UNREAD_EXPIRY_SECONDS
        card_ids = {
            card_id for card_id, active_at in changes.items() if active_at >= active_since or card_id in loaded_ids
        }
        if self._request is None:
            card_ids.update(row.id for row in self._sessions.list_rows(active_since=active_since))
        if request != self._request or not changes.keys() <= card_ids:
            card_ids.update(card_id for card_id in self._iter_requested_ids(request) if card_id not in loaded_ids)
            self._request, self._counted_card_count = request, None
        self._pending_changes = {}
        return card_ids

    def count_unloaded(self, loaded_ids: Collection[str]) -> tuple[SessionGroup, ...]:
        if self._counted_card_count != len(loaded_ids):
            groups = self._sessions.count_sessions(loaded_ids)
            self._unloaded = tuple(group for group in groups if is_in_directories(group, self._directories))
            self._counted_card_count = len(loaded_ids)
        return self._unloaded

    def _iter_requested_ids(self, request: CardRequest) -> Iterator[str]:
        if fragment := request.id_fragment:
            session = self._sessions.get(fragment)
            if session and session.has_conversation:
                yield fragment
            else:
                yield from (card_id for card_id in self._sessions.list_card_ids() if can_identify(fragment, card_id))
        if request.workspace:
            yield from self._sessions.list_card_ids(request.workspace)[:_WORKSPACE_CARD_LIMIT]
        for limit, is_reversed in (request.limit, False), (request.oldest_count, True):
            matching_ids = (
                row.id
                for row in self._iter_rows(is_complete=limit is None, is_reversed=is_reversed)
                if row.has_conversation and is_in_directories(row, self._directories)
                if request.card_filter.can_match_session(row, request.search_results)
            )
            yield from islice(matching_ids, limit)

    def _iter_rows(self, *, is_complete: bool, is_reversed: bool) -> Iterator[SessionRow]:
        """Yield sessions, newest first unless `is_reversed`. Unless all are needed, query one page at a time."""
        if is_complete:
            yield from self._sessions.list_rows()
            return
        for offset in count(0, _ROWS_PER_QUERY):
            rows = self._sessions.list_rows(limit=_ROWS_PER_QUERY, offset=offset, is_reversed=is_reversed)
            yield from rows
            if len(rows) < _ROWS_PER_QUERY:
                return
