"""The board's sections. They are the bands, with `recent` divided by what a session is doing."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from agent_inbox.model.card import Card
from agent_inbox.model.states import Band, SessionState


class Section(StrEnum):
    """Each value is the section's title."""

    NEEDS_YOU = "Needs you"
    REVIEW = "Review"
    WORKING = "Working"
    PAUSED = "Paused"
    IDLE = "Idle"
    UNKNOWN = "Unknown"
    HISTORY = "History"

    @property
    def style(self) -> str:
        return _STYLES.get(self, "muted")


BAND_SECTIONS = {Band.NEEDS_YOU: Section.NEEDS_YOU, Band.REVIEW: Section.REVIEW, Band.WORKING: Section.WORKING}
SECTION_DESCRIPTIONS = {
    Section.NEEDS_YOU: "Waiting for your answer, or a reply did not arrive",
    Section.REVIEW: "Finished, and not yet marked read",
    Section.WORKING: "Busy with a task",
    Section.PAUSED: "Snoozed, dismissed or rate limited",
    Section.IDLE: "Running, and free for a new task",
    Section.UNKNOWN: "Running, in a state that cannot be detected",
    Section.HISTORY: "Exited sessions",
}
_STYLES = {Section.NEEDS_YOU: "attention", Section.REVIEW: "review", Section.WORKING: "working", Section.IDLE: ""}
_LIVE_SECTIONS = {SessionState.IDLE: Section.IDLE, SessionState.UNKNOWN: Section.UNKNOWN}


def get_section(card: Card) -> Section:
    if card.band is not Band.RECENT:
        return BAND_SECTIONS[card.band]
    if card.archived:
        return Section.HISTORY
    if card.snoozed_until or card.resumes_at:
        return Section.PAUSED
    if not card.live:
        return Section.HISTORY
    # An unreachable host's session may no longer be idle.
    return Section.UNKNOWN if card.stale_since else _LIVE_SECTIONS.get(card.state, Section.PAUSED)


def split_into_sections(bands: Mapping[Band, Sequence[Card]]) -> dict[Section, Sequence[Card]]:
    recent_cards = bands.get(Band.RECENT, ())
    sections: dict[Section, list[Card]] = {section: [] for section in Section}
    history = sections[Section.HISTORY]
    for card in recent_cards:
        # There can be 20,000 old sessions, so they skip the call.
        (sections[get_section(card)] if card.live or card.snoozed_until else history).append(card)
    return {**sections, **{section: bands.get(band, ()) for band, section in BAND_SECTIONS.items()}}
