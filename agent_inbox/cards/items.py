"""A card's inbox entries: the items it has posted, and a notice for its session's ask or finished turn."""

from collections.abc import Sequence

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from agent_inbox.git import find_repository
from agent_inbox.inbox.alerts import EVENT_TOLERANCE_SECONDS
from agent_inbox.inbox.marks import Mark, get_notice_key
from agent_inbox.inbox.posters import Poster
from agent_inbox.inbox.validation import MAX_TITLE_LENGTH
from agent_inbox.model.card import SCRIPT_PROVIDER, UNTITLED, Card, Evidence
from agent_inbox.model.item import SESSION_SOURCE, Item, ItemContent, ItemStatus, ItemType
from agent_inbox.model.states import Band, SessionState
from agent_inbox.text import truncate_line


def build_poster_card(card_id: str, poster: Poster, items: Sequence[Item], *, is_awaited: bool) -> Card:
    """Build the card of a script, or of a session that is known only from its items."""
    provider, _, session_id = card_id.partition(":")
    workspace = poster.workspace
    updated_at = max(items[0].updated_at if items else 0, poster.status_line.updated_at if poster.status_line else 0)
    if is_awaited:
        state, reason = SessionState.WAITING, "A command is waiting for your answer."
    elif provider == SCRIPT_PROVIDER:
        state, reason = SessionState.UNKNOWN, "Scripts are not monitored; only their posted items are known."
    else:
        state, reason = (
            SessionState.UNKNOWN,
            "No transcript or process was found for this session, only its posted items.",
        )
    return Card(
        id=card_id,
        provider=provider,
        session_id=session_id,
        title=truncate_line(f"Script in {(workspace or 'a deleted directory').rpartition('/')[2] or '/'}")
        if provider == SCRIPT_PROVIDER
        else UNTITLED,
        state=state,
        band=Band.RECENT,
        reason=reason,
        evidence=(Evidence("inbox", "posted an item or a status line", updated_at),),
        state_started_at=updated_at,
        updated_at=updated_at,
        workspace=workspace,
        repository=workspace and find_repository(workspace),
    )


def build_notice_id(card_id: str, subject: str) -> str:
    """The id depends only on the card and the subject, so it is stable across restarts."""
    return "n-" + xxh3_64_hexdigest(f"{card_id} {subject}".encode(errors="replace"))[:10]


def attach_notice(card: Card, finished_at: float | None, mark: Mark) -> Card:
    """Return `card` with a notice for its ask or result. `finished_at` is when it produced a result to review."""
    ask = card.current_ask
    if ask:
        item_type = ItemType.ACTION_NEEDED
        timestamp = card.state_started_at or card.updated_at or 0
        body = ask.text
        subject = ask.id
    elif finished_at is not None and card.state is not SessionState.WORKING:
        item_type = ItemType.ACTION_NEEDED if card.stopped_unexpectedly else ItemType.FINISHED
        body = "Stopped unexpectedly" if card.stopped_unexpectedly else ""
        timestamp, subject = finished_at, str(finished_at)
    else:
        return card
    # A subject can recur in a later turn. Runs and non-blocking questions belong to no turn.
    has_turn = card.run is None and (ask is None or ask.is_blocking)
    notice = Item(
        id=build_notice_id(card.id, subject),
        card_id=card.id,
        content=ItemContent(
            type=item_type,
            title=truncate_line(card.title, MAX_TITLE_LENGTH),
            body=body,
            choices=ask.choices if ask else (),
        ),
        source="feed" if card.run and not card.live else SESSION_SOURCE,
        status=ItemStatus.ANSWERED if card.is_answered else ItemStatus.OPEN,
        unread=True,
        created_at=timestamp,
        updated_at=timestamp,
        version=str(card.turn_key) if has_turn else "",
    )
    # A finished turn may have been marked while it was listed as an earlier one.
    turn_key = get_notice_key(notice) if item_type is ItemType.FINISHED else None
    if _is_dismissed(notice, mark) or turn_key in mark.dismissed_turn_keys:
        return replace(card, notice=replace(notice, status=ItemStatus.DISMISSED, unread=False), dismissed=bool(ask))
    is_read = turn_key in mark.read_turn_keys or (
        mark.read_watermark is not None
        and timestamp <= mark.read_watermark
        and mark.read_key in (None, get_notice_key(notice))
    )
    return replace(card, notice=replace(notice, unread=not is_read))


def _is_dismissed(notice: Item, mark: Mark) -> bool:
    """Return True if `mark` dismisses `notice`.

    A dialog can recur with the same id within a turn. Then only its timestamp differs, in either direction.
    """
    return (
        mark.dismissed_notice_id == notice.id
        and mark.dismissed_key in (None, get_notice_key(notice))
        and (mark.dismissed_notice_at or 0) - EVENT_TOLERANCE_SECONDS
        <= notice.updated_at
        <= (mark.dismissed_watermark or 0)
    )


def attach_items(card: Card, items: tuple[Item, ...], poster: Poster) -> Card:
    updated_at = max(card.updated_at or 0, items[0].updated_at) if items else card.updated_at
    return replace(card, items=items, status_line=poster.status_line, updated_at=updated_at)


def select_primary_item(card: Card) -> Card:
    """Select by priority: the session's ask, an approval, the oldest question, a failed job, an unread item."""
    if not card.items:
        return card
    asking_items = [item for item in card.items if item.needs_answer]
    asking_items.sort(key=lambda item: (item.content.type is not ItemType.APPROVAL, item.created_at))
    unread_items = sorted((item for item in card.items if item.unread), key=lambda item: not item.is_unread_failure)
    primary_item = next(iter(asking_items or unread_items), None)
    if card.current_ask:
        return replace(card, primary_item=primary_item) if card.dismissed or card.resumes_at else card
    return select_item(card, primary_item) if primary_item else card


def select_item(card: Card, item: Item) -> Card:
    """Return `card` as it is displayed and answered while the user has `item` selected."""
    return replace(
        card, primary_item=item, ask=item.ask if item.needs_answer else None if card.current_ask else card.ask
    )
