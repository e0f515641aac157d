"""A session's earlier finished turns as inbox items. They are derived from history.db; only their marks are stored."""

import math
import sqlite3
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.cards.bands import UNREAD_EXPIRY_SECONDS
from agent_inbox.cards.items import build_notice_id
from agent_inbox.cards.turn_messages import TurnMessages, read_turn_messages
from agent_inbox.discovery.sessions import Session
from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.inbox.marks import Mark, get_notice_key
from agent_inbox.inbox.validation import MAX_TITLE_LENGTH
from agent_inbox.model.card import Card
from agent_inbox.model.item import SESSION_SOURCE, Item, ItemContent, ItemStatus, ItemType
from agent_inbox.text import truncate_line

MAX_EARLIER_TURNS = 20
_MAX_SCAN_BYTES_PER_UPDATE = 4 << 20
_MISSING_REPLY_BODY = "Its final message is not loaded; see the session's transcript."


class FinishedTurn(NamedTuple):
    key: int
    started_at: float
    ended_at: float
    transcript_id: int


class _CardTurns(Struct):
    session: Session
    turns: list[FinishedTurn]
    """The session's last finished turns, newest first."""
    messages: dict[FinishedTurn, TurnMessages]
    listed_turns: list[FinishedTurn] = []
    """The turns that `items` stands for."""
    items: tuple[Item, ...] = ()
    cache_key: object = None


class EarlierTurnCache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._entries: dict[str, _CardTurns] = {}
        self._pending_ids: set[str] = set()
        """The cards that list a turn whose messages have not been read."""
        self._next_expiry_at = math.inf

    @property
    def has_pending_messages(self) -> bool:
        return bool(self._pending_ids)

    def add_earlier_turns(self, card: Card, session: Session, mark: Mark, cutoff: float, scripted_at: float) -> Card:
        """Add the turns that started after `scripted_at` and finished at or after `cutoff`."""
        if (session.updated_at or 0) < cutoff or session.main_transcript.summary.is_scripted or session.is_forgotten:
            self._entries.pop(card.id, None)
            self._pending_ids.discard(card.id)
            return card
        entry = self._entries.get(card.id)
        if entry is None or entry.session is not session:
            turns = self._query_turns(session, cutoff)
            messages = {turn: entry.messages[turn] for turn in turns if turn in entry.messages} if entry else {}
            entry = self._entries[card.id] = _CardTurns(session, turns, messages)
        notice = card.notice if card.notice and card.notice.content.type is ItemType.FINISHED else None
        listed_turns = [
            turn
            for turn in entry.turns
            if turn.ended_at >= cutoff and turn.started_at > scripted_at and not (notice and turn.key == card.turn_key)
        ][:MAX_EARLIER_TURNS]
        if (cache_key := (card.title, card.notice and card.notice.id, mark, listed_turns)) != entry.cache_key:
            entry.cache_key, entry.listed_turns = cache_key, listed_turns
            entry.items = tuple(_build_item(card, turn, entry, mark) for turn in listed_turns)
            if any(turn not in entry.messages for turn in listed_turns):
                self._pending_ids.add(card.id)
            self._next_expiry_at = min([self._next_expiry_at, *(item.expires_at or 0 for item in entry.items)])
        return replace(card, earlier_turns=entry.items) if entry.items else card

    def _query_turns(self, session: Session, cutoff: float) -> list[FinishedTurn]:
        # Both bounds keep the cost independent of the session's length.
        query = """SELECT key, at, ended, file FROM turns
            WHERE file = ? AND at > ? AND counted AND outcome = ? AND ended NOTNULL ORDER BY at DESC LIMIT ?"""
        parameters = cutoff - UNREAD_EXPIRY_SECONDS, TurnOutcome.FINISHED.value, MAX_EARLIER_TURNS + 1
        turns = [
            FinishedTurn(*row)
            for transcript in session.transcripts
            if not (transcript.summary.agent_id or transcript.summary.is_auxiliary)
            for row in self._db.execute(query, (transcript.id, *parameters))
        ]
        current_key = session.turn and session.turn.key
        turns.sort(key=lambda turn: (turn.ended_at, turn.key == current_key, turn.started_at, turn.key), reverse=True)
        return turns[: MAX_EARLIER_TURNS + 1]

    def update_turns(self, max_scan_bytes: int, now: float) -> set[str]:
        """Read pending messages, newest session first. Return the ids of the cards that this or an expiry changes."""
        changed_ids, remaining_bytes = set[str](), min(max_scan_bytes, _MAX_SCAN_BYTES_PER_UPDATE)
        for card_id in sorted(self._pending_ids, key=lambda card_id: -(self._entries[card_id].session.updated_at or 0)):
            if remaining_bytes <= 0:
                break
            remaining_bytes -= _load_messages(self._entries[card_id])
            self._pending_ids.discard(card_id)
            changed_ids.add(card_id)
        if now > self._next_expiry_at:
            expiry_times = [
                (card_id, item.expires_at or 0) for card_id, entry in self._entries.items() for item in entry.items
            ]
            changed_ids.update(card_id for card_id, expires_at in expiry_times if expires_at < now)
            self._next_expiry_at = min((time for _, time in expiry_times if time >= now), default=math.inf)
        return changed_ids


def _load_messages(entry: _CardTurns) -> int:
    """Read the missing messages of the entry's listed turns, and return the number of bytes read."""
    total_bytes = 0
    for transcript in entry.session.transcripts:
        turns = [turn for turn in entry.turns if turn.transcript_id == transcript.id]
        while turns and (turns[-1] in entry.messages or turns[-1] not in entry.listed_turns):
            turns.pop()
        if turns:
            intervals = [(turn.started_at, turn.ended_at) for turn in turns]
            # The scan passes an unfinished turn first, which may have started as the previous one ended.
            current_turn = transcript.summary.turn
            if current_turn and current_turn.outcome is not TurnOutcome.FINISHED:
                intervals.insert(0, (current_turn.started_at, math.inf))
            messages, byte_count = read_turn_messages(transcript, intervals)
            entry.messages = dict(zip(turns, messages[-len(turns) :], strict=True)) | entry.messages
            total_bytes += byte_count
    entry.cache_key = None
    return total_bytes


def _build_item(card: Card, turn: FinishedTurn, entry: _CardTurns, mark: Mark) -> Item:
    # The id is the one that the turn had as the card's notice, unless a later turn ended at the same timestamp.
    item_id = build_notice_id(card.id, str(turn.ended_at))
    is_last_at_timestamp = next(other for other in entry.turns if other.ended_at == turn.ended_at) == turn
    if not is_last_at_timestamp or (card.notice and card.notice.id == item_id):
        item_id = build_notice_id(card.id, f"{turn.ended_at} {turn.key}")
    messages = entry.messages.get(turn, TurnMessages())
    item = Item(
        id=item_id,
        card_id=card.id,
        content=ItemContent(
            type=ItemType.FINISHED,
            title=messages.prompt or truncate_line(card.title, MAX_TITLE_LENGTH),
            body=messages.reply or _MISSING_REPLY_BODY,
        ),
        source=SESSION_SOURCE,
        status=ItemStatus.OPEN,
        unread=False,
        created_at=turn.ended_at,
        updated_at=turn.ended_at,
        expires_at=turn.ended_at + UNREAD_EXPIRY_SECONDS,
        version=str(turn.key),
    )
    key = get_notice_key(item)
    if key in mark.dismissed_turn_keys or item.id in mark.dismissed_turn_keys:
        return replace(item, status=ItemStatus.DISMISSED)
    return replace(item, unread=key not in mark.read_turn_keys and turn.ended_at > (mark.turns_read_watermark or 0))
