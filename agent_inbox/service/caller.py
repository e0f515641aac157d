"""Identifying the session, if any, that started this process."""

import os
from collections.abc import Collection
from contextlib import closing

from agent_inbox.errors import InboxError
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.observe.directory_observer import DirectoryObserver
from agent_inbox.observe.processes import Process
from agent_inbox.providers import PROVIDERS, find_roots
from agent_inbox.service.factories import create_probe
from agent_inbox.settings import load_settings


def get_claimed_session_ids() -> dict[str, str]:
    """Return the session ids that agents have put in this process's environment, by provider name."""
    return {
        provider.name: os.environ[provider.session_variable]
        for provider in PROVIDERS
        if provider.session_variable and provider.session_variable in os.environ
    }


def find_caller_card_id(listeners: ListenerRegistry, session_id: str | None = None) -> str | None:
    """Return the card id of the nearest ancestor session. `session_id` is the id that a tool call named."""
    claimed_ids = {provider.name: session_id for provider in PROVIDERS} if session_id else get_claimed_session_ids()
    with closing(create_probe(find_roots(load_settings().discovery), listeners)) as probe:
        monitor, ancestors = probe.monitor, Process(os.getpid()).ancestors
        card_ids = [monitor.find_card_id(ancestor, claimed_ids) for ancestor in ancestors]
        nearest_index = next((index for index, card_id in enumerate(card_ids) if card_id), len(card_ids))
        if not any(card_ids):
            # An agent may run although its root does not exist.
            monitor.create_observers(include_unused=True)
            require_observers(monitor.failures)
        names = {
            name
            for observer in monitor.observers
            if isinstance(observer, DirectoryObserver)
            for name in observer.process_names
        }
        # A nearer agent without an integration can be identified only by a full poll.
        if any(ancestor.name in names for ancestor in ancestors[:nearest_index]):
            card_ids_by_pid = {observation.pid: card_id for card_id, observation in probe.observe_sessions().items()}
            card_ids[:nearest_index] = (card_ids_by_pid.get(ancestor.pid) for ancestor in ancestors[:nearest_index])
            require_observers(monitor.failures)
    return next(filter(None, card_ids), None)


def require_observers(failed_providers: Collection[str]) -> None:
    """Raise `InboxError` if the observer of a provider has failed, because the caller may be one of its sessions."""
    if failed_providers:
        raise InboxError(f"cannot identify the caller: the observer of {', '.join(failed_providers)} failed")
