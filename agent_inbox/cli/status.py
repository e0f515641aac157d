"""The line for a status bar. Its values are only numbers and fixed labels, so tmux finds no format sequence in them."""

import time

from agent_inbox.model.card import Card
from agent_inbox.service.live_status import count_cards_by_status, observe_live_cards
from agent_inbox.settings import Settings, load_settings
lazy from agent_inbox.cli import status_format
lazy from agent_inbox.cli.output import print_json
lazy from agent_inbox.service.status_snapshot import build_status_snapshot


def print_status(directories: list[str], *, as_json: bool) -> None:
    print_counts(count_cards_by_status(load_active_cards(load_settings(), directories)[0]), as_json=as_json)


def load_active_cards(settings: Settings, directories: list[str]) -> tuple[list[Card], bool]:
    """Return at least the waiting and working cards, and whether every agent was observed."""
    live_cards = observe_live_cards(settings, directories)
    if live_cards.lacks_waiting_cards:
        snapshot, is_fully_observed = build_status_snapshot(settings, directories)
        return snapshot.cards, is_fully_observed
    return live_cards.cards, live_cards.is_fully_observed


def print_counts(counts: dict[str, int], *, as_json: bool) -> None:
    if as_json:
        print_json(**counts)
    else:
        print(" · ".join(f"{count} {name}" for name, count in counts.items() if count or name != "unknown"))


def print_formatted_status(template: str, directories: list[str]) -> None:
    """Print `template` with its placeholders replaced. Transcripts are indexed only if a placeholder needs history."""
    names, settings = status_format.parse_placeholders(template), load_settings()
    if names <= status_format.LIVE_PLACEHOLDERS:
        cards, is_fully_observed = load_active_cards(settings, directories)
        values = status_format.format_live_values(cards, is_complete=is_fully_observed)
    else:
        snapshot, is_fully_observed = build_status_snapshot(settings, directories)
        values = status_format.format_snapshot_values(
            snapshot,
            time.time(),
            is_fully_observed=is_fully_observed,
            is_filtered=bool(directories),
            is_discovering=settings.discovery.enabled,
        )
    print(template.format_map(values))
