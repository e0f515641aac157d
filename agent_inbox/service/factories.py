"""Creating the lower layers' objects from the provider registry."""

import os
import sqlite3
from collections.abc import Iterator, Sequence

from agent_inbox.delivery.selection import TransportSelector
from agent_inbox.delivery.sender import AnswerSender
from agent_inbox.delivery.transport import Transport
from agent_inbox.discovery.store import Root
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.log import suppress_and_log
from agent_inbox.model.usage import QuotaWindow
from agent_inbox.observe.monitor import ObserverFactory
from agent_inbox.observe.probe import SessionProbe
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import PROVIDERS, find_provider
from agent_inbox.providers.base import Provider
lazy from agent_inbox.integration.installer import Installer


def get_observer_factories() -> dict[str, ObserverFactory]:
    return {provider.name: provider.create_observer for provider in PROVIDERS if provider.has_observer}


def create_probe(roots: list[Root], listeners: ListenerRegistry) -> SessionProbe:
    return SessionProbe(get_observer_factories(), roots, listeners)


def create_transport_selector() -> TransportSelector:
    def create_transports(provider_name: str) -> Sequence[Transport]:
        return provider.create_transports() if (provider := find_provider(provider_name)) else ()

    return TransportSelector(create_transports)


def create_sender(roots: list[Root]) -> AnswerSender:
    def create_provider_probe(provider_name: str, listeners: ListenerRegistry) -> SessionProbe:
        return create_probe([root for root in roots if root.provider == provider_name], listeners)

    return AnswerSender(get_data_directory(), create_transport_selector(), create_provider_probe)


def create_installers(roots: list[Root]) -> list[Installer]:
    """Return an installer for each existing root in which its provider has something to install."""
    integrations = (provider.create_integration(root) for provider, root in _iter_existing_roots(roots))
    return [Installer(integration) for integration in integrations if integration]


def read_quota_windows(roots: list[Root], history_db: sqlite3.Connection) -> tuple[QuotaWindow, ...]:
    windows: list[QuotaWindow] = []
    for provider, root in _iter_existing_roots(roots):
        with suppress_and_log("read a provider's quota", OSError, ValueError, LookupError, TypeError):
            windows += provider.read_quota(root, history_db)
    return tuple(windows)


def _iter_existing_roots(roots: list[Root]) -> Iterator[tuple[Provider, Root]]:
    for root in roots:
        if os.path.isdir(root.path) and (provider := find_provider(root.provider)):
            yield provider, root
