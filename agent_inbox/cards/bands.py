"""Assigning cards to bands according to their state and the user's marks, and sorting each band."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from agent_inbox.cards.items import attach_notice, select_primary_item
from agent_inbox.cards.pauses import get_resume_time
from agent_inbox.discovery.summary import TranscriptSummary, TurnOutcome
from agent_inbox.inbox.marks import Mark, get_item_key, get_notice_key, get_receipt_key, get_turn_key, get_wait_keys
from agent_inbox.model.card import Card
from agent_inbox.model.states import Band, SessionState

DAY_SECONDS = 86_400
UNREAD_EXPIRY_SECONDS = 7 * DAY_SECONDS
OPEN_TURN_TIMEOUT_SECONDS = 30 * 60
_MAX_SORTED_INSERTS = 500


def assign_band(card: Card, summary: TranscriptSummary | None, mark: Mark, first_launch_at: float, now: float) -> Card:
    if resumes_at := get_resume_time(card, now):
        card = replace(card, resumes_at=resumes_at)
    card = select_primary_item(attach_notice(card, _get_finished_at(card, summary, first_launch_at, now), mark))
    turn = summary.turn if summary else None
    has_unread_item = any(item.unread for item in card.items)
    if mark.unread_at is None or mark.unread_key is None:
        is_marked_unread = mark.unread_at is not None and not (turn and turn.started_at > mark.unread_at)
    else:
        is_marked_unread = mark.unread_key == get_turn_key(card)
    is_unread = has_unread_item or is_marked_unread or bool(card.notice and card.notice.unread and not card.session_ask)
    is_snoozed, is_archived, receipt = _is_snoozed(card, mark, now), _is_archived(card, mark), card.primary_receipt
    is_session_asking = card.session_ask and not (card.dismissed or resumes_at)
    is_asking = is_session_asking or any(item.needs_answer for item in card.items)
    may_be_working = card.state is SessionState.UNKNOWN and turn is not None and turn.outcome is TurnOutcome.OPEN
    if is_snoozed or is_archived:
        band = Band.RECENT
    elif is_asking or (receipt and receipt.needs_user):
        band = Band.NEEDS_YOU
    elif has_unread_item:
        band = Band.REVIEW
    elif (
        (card.run and card.run.band is Band.WORKING)
        or card.state is SessionState.WORKING
        or (may_be_working and now - (card.updated_at or 0) < OPEN_TURN_TIMEOUT_SECONDS)
    ):
        band = Band.WORKING
    else:
        band = Band.REVIEW if is_unread else Band.RECENT
    if band is Band.RECENT and not (is_unread or is_snoozed or is_archived or mark.name) and card.band is band:
        return card
    return replace(
        card,
        title=mark.name or card.title,
        band=band,
        unread=is_unread and band in (Band.REVIEW, Band.RECENT),
        snoozed_until=mark.snoozed_until if is_snoozed else None,
        archived=is_archived,
    )


def _is_snoozed(card: Card, mark: Mark, now: float) -> bool:
    """Return True if the snooze is active. A new ask or a receipt that needs the user ends it."""
    if (mark.snoozed_until or 0) <= now:
        return False
    receipts = [receipt for receipt in card.receipts if receipt.needs_user]
    if mark.snoozed_keys is None:
        snoozed_at = mark.snoozed_at or 0
        has_new_receipt = any(receipt.created_at >= snoozed_at for receipt in receipts)
        return not (has_new_receipt or _has_later_ask(card, mark.snoozed_ask_id, snoozed_at))
    keys = {*map(get_receipt_key, receipts), *(get_item_key(item) for item in card.items if item.needs_answer)}
    marked_keys = set(mark.snoozed_keys.split())
    return keys <= marked_keys and not (card.session_ask and marked_keys.isdisjoint(get_wait_keys(card)))


def _is_archived(card: Card, mark: Mark) -> bool:
    if mark.archived_watermark is None or (card.updated_at or 0) > mark.archived_watermark:
        return False
    if card.primary_receipt and card.primary_receipt.needs_user:
        return False
    if mark.archived_keys is None:
        return not _has_later_ask(card, mark.archived_ask_id, mark.archived_watermark)
    keys = {get_turn_key(card), *(get_item_key(item) for item in card.items if item.is_open)}
    marked_keys = set(mark.archived_keys.split())
    if card.session_ask and marked_keys.isdisjoint(get_wait_keys(card)):
        return False
    # Ending the process of an archived session does not count as new activity.
    if card.notice and not (card.session_ask or card.stopped_unexpectedly):
        keys.add(get_notice_key(card.notice))
    return keys <= marked_keys


def _has_later_ask(card: Card, marked_ask_id: str | None, marked_at: float) -> bool:
    """Return True if `card` has an ask newer than `marked_at`. For marks in an earlier format, which has no keys."""
    has_new_session_ask = (
        card.session_ask is not None
        and card.session_ask.id != marked_ask_id
        and (card.state_started_at or 0) > marked_at
    )
    return has_new_session_ask or any(item.needs_answer and item.updated_at > marked_at for item in card.items)


def _get_finished_at(card: Card, summary: TranscriptSummary | None, first_launch_at: float, now: float) -> float | None:
    """Return when `card` produced a result to review, whether or not it has been read, or None."""
    turn = summary.turn if summary else None
    if card.run:
        return (card.run.updated_at or card.run.changed_at or 0) if card.run.band is Band.REVIEW else None
    if summary is None or turn is None or summary.is_scripted:
        return None
    if card.stopped_unexpectedly:
        finished_at = card.state_started_at or 0
    elif turn.outcome is TurnOutcome.FINISHED:
        finished_at = turn.ended_at or 0
    else:
        return None
    return finished_at if finished_at >= get_review_cutoff(card, first_launch_at, now) else None


def get_review_cutoff(card: Card, first_launch_at: float, now: float) -> float:
    """Return the time before which a finished turn of `card` is history, and not an inbox item."""
    grace_seconds = DAY_SECONDS if card.live or card.stopped_unexpectedly else 0
    return max(first_launch_at - grace_seconds, now - UNREAD_EXPIRY_SECONDS)


def group_by_band(cards: Iterable[Card]) -> dict[Band, tuple[Card, ...]]:
    bands: dict[Band, list[Card]] = {band: [] for band in Band}
    for card in cards:
        bands[card.band].append(card)
    return {band: tuple(sorted(band_cards, key=_get_sort_key_function(band))) for band, band_cards in bands.items()}


def update_bands(
    bands: dict[Band, tuple[Card, ...]], removed_cards: list[Card], added_cards: list[Card]
) -> dict[Band, tuple[Card, ...]]:
    """Return `bands` with the changes applied incrementally. An unaffected band keeps its tuple object."""
    modified_bands = {
        band: list(bands.get(band, ())) for band in {card.band for card in (*removed_cards, *added_cards)}
    }
    for card in removed_cards:
        sort_key, band_cards = _get_sort_key_function(card.band), modified_bands[card.band]
        del band_cards[bisect_left(band_cards, sort_key(card), key=sort_key)]
    for band, new_cards in group_by_band(added_cards).items():
        if len(new_cards) > _MAX_SORTED_INSERTS:
            modified_bands[band] = (
                sorted((*modified_bands[band], *new_cards), key=_get_sort_key_function(band))
                if modified_bands[band]
                else list(new_cards)
            )
        else:
            for card in new_cards:
                insort(modified_bands[band], card, key=_get_sort_key_function(band))
    return {band: tuple(modified_bands[band]) if band in modified_bands else bands.get(band, ()) for band in Band}


def _get_sort_key_function(band: Band) -> Callable[[Card], tuple[bool, float, str]]:
    return _get_wait_sort_key if band is Band.NEEDS_YOU else _get_recency_sort_key


def _get_wait_sort_key(card: Card) -> tuple[bool, float, str]:
    return bool(card.ask and card.ask.usage_limit), card.wait_started_at or 0, card.id


def _get_recency_sort_key(card: Card) -> tuple[bool, float, str]:
    # A working card is updated constantly, so it sorts by the start of its work to keep the row order stable.
    timestamp = card.state_started_at if card.band is Band.WORKING else card.updated_at
    return not card.live, -(timestamp or 0), card.id
