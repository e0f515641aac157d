"""Applying `update_remote_pause` to a merged snapshot, which is cached and so does not change with time."""

from msgspec.structs import replace

from agent_inbox.cards.bands import update_bands
from agent_inbox.cards.pauses import find_scheduled_continue, update_remote_pause
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot


class RemotePauseTracker:
    def __init__(self) -> None:
        self._merged_snapshot = self._updated_snapshot = Snapshot()
        self._scheduled_cards: list[Card] = []
        self._updated_cards: list[Card] = []

    def update_snapshot(self, snapshot: Snapshot, now: float) -> Snapshot:
        """Return `snapshot` with the pauses of its remote cards as of `now`. An unchanged result is the same object."""
        if snapshot is not self._merged_snapshot:
            self._merged_snapshot = self._updated_snapshot = snapshot
            self._scheduled_cards = self._updated_cards = [
                card for card in snapshot.cards if card.host and find_scheduled_continue(card)
            ]
        updated_cards = [update_remote_pause(card, now) for card in self._scheduled_cards]
        if updated_cards != self._updated_cards:
            self._updated_cards = updated_cards
            bands = update_bands(snapshot.bands, self._scheduled_cards, updated_cards)
            self._updated_snapshot = replace(snapshot, bands=bands)
        return self._updated_snapshot
