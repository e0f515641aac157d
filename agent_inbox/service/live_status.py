"""Counting waiting and working sessions from live observations, without indexing."""

import time
from contextlib import closing
from typing import NamedTuple

from agent_inbox.cards.cache import CardCache
from agent_inbox.cards.inbox_state import InboxState
from agent_inbox.feed.workspaces import create_feed_reader
from agent_inbox.inbox.feeds import FeedRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.model.card import Card, is_in_directories
from agent_inbox.model.states import Band, SessionState
from agent_inbox.observe.monitor import SessionMonitor
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import find_roots
from agent_inbox.service.factories import create_probe
from agent_inbox.settings import Settings


class LiveCards(NamedTuple):
    cards: list[Card]
    """Every card that is waiting or working. Those of other bands may be missing."""
    is_fully_observed: bool
    lacks_waiting_cards: bool
    """A reply to a session that is not live has failed or is unconfirmed. Only history.db has that session."""


def is_fully_observing(monitor: SessionMonitor | None) -> bool:
    """Return whether the last poll of `monitor` covered every agent, so that a count of 0 is known."""
    return monitor is not None and not monitor.failures


def observe_live_cards(settings: Settings, directories: list[str]) -> LiveCards:
    roots = find_roots(settings.discovery)
    is_observing = bool(roots) and settings.observe.enabled
    with closing(open_inbox(get_data_directory())) as inbox_db:
        inbox_state, feed_repository = InboxState(inbox_db), FeedRepository(inbox_db)
        with closing(create_probe(roots, inbox_state.listeners)) as probe:
            observations, sessions = probe.observe_sessions() if is_observing else {}, probe.sessions
        feeds = create_feed_reader(directories, feed_repository)
        feeds.refresh_feeds((*sessions.list_workspaces(), *feed_repository.list_workspaces()))
        monitor = probe.monitor if is_observing else None
        card_cache = CardCache(sessions, roots, inbox_state, monitor=monitor)
        card_cache.update_cards(set(), observations, feeds.runs, time.time())
    cards = [card for card in card_cache.cards.values() if is_in_directories(card, directories)]
    lacks_waiting_cards = any(
        receipt.needs_user
        for card_id, receipts in inbox_state.receipts.items()
        if card_id not in card_cache.cards
        for receipt in receipts
    )
    return LiveCards(cards, is_fully_observing(monitor), lacks_waiting_cards)


def count_cards_by_status(cards: list[Card]) -> dict[str, int]:
    """Count the cards in the `needs_you` band, and those in the `working` band with a known and an unknown state."""
    has_known_state = [card.state is not SessionState.UNKNOWN for card in cards if card.band is Band.WORKING]
    return {
        "waiting": sum(card.band is Band.NEEDS_YOU for card in cards),
        "working": has_known_state.count(True),
        "unknown": has_known_state.count(False),
    }
