"""Finding the live agents that away mode does not cover."""

from collections.abc import Callable, Iterable, Mapping

from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import AwayStatus, IntegrationStatus
from agent_inbox.observe.state import Observation
from agent_inbox.paths import get_data_directory
lazy from agent_inbox.integration.base import Integration


def get_away_status(
    observed_cards: Iterable[tuple[Card, Observation]],
    get_integrations: Callable[[], Mapping[Integration, IntegrationStatus]],
    listeners: ListenerRegistry,
) -> AwayStatus | None:
    since = get_away_start_time(get_data_directory())
    if since is None:
        return None
    reasons = (
        (card, _get_uncovered_reason(card, observation, get_integrations(), listeners))
        for card, observation in observed_cards
    )
    return AwayStatus(since, tuple((card, reason) for card, reason in reasons if reason))


def _get_uncovered_reason(
    card: Card,
    observation: Observation,
    integrations: Mapping[Integration, IntegrationStatus],
    listeners: ListenerRegistry,
) -> str | None:
    connected = {
        integration: status
        for integration, status in integrations.items()
        if status.provider == card.provider and status.connected
    }
    if all(status.stale for status in connected.values()):
        return f"Run `agent-inbox connect {card.provider}`, and start it again."
    reasons = [
        integration.get_uncovered_reason(observation, listeners, status.written_at or 0)
        for integration, status in connected.items()
    ]
    return reasons[0] if all(reasons) else None
