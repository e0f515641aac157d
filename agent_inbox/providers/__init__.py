"""The registry of supported agents."""

import os

from agent_inbox.log import log_exception
from agent_inbox.providers.base import Provider
from agent_inbox.providers.claude import ClaudeProvider
from agent_inbox.providers.codex import CodexProvider
from agent_inbox.providers.gemini import GeminiProvider
from agent_inbox.providers.pi import PiProvider
lazy from agent_inbox.discovery.store import Root, TranscriptStore
lazy from agent_inbox.settings import DiscoverySettings, build_setting_error

PROVIDERS: tuple[Provider, ...] = (ClaudeProvider(), CodexProvider(), GeminiProvider(), PiProvider())


def find_provider(name: str) -> Provider | None:
    return next((provider for provider in PROVIDERS if provider.name == name), None)


def list_provider_names() -> list[str]:
    return [provider.name for provider in PROVIDERS]


def get_stores() -> dict[str, TranscriptStore]:
    """Return the store of each provider, by provider name."""
    return {provider.name: provider.store for provider in PROVIDERS}


def find_roots(settings: DiscoverySettings) -> list[Root]:
    """Return each agent's standard roots and those in `settings`, whether or not they exist yet."""
    for name in settings.roots:
        if not find_provider(name):
            raise build_setting_error(
                f"discovery.roots.{name}", f"no such agent; use {', '.join(list_provider_names())}"
            )
    if not settings.enabled:
        return []
    roots: dict[tuple[str, str], Root] = {}
    for name, store in get_stores().items():
        configured_roots = [store.build_root(path, "settings") for path in settings.roots.get(name, ())]
        for real_path, root in _find_standard_roots(store) + _resolve_roots(configured_roots):
            roots.setdefault((name, real_path), root)
    return list(roots.values())


def _find_standard_roots(store: TranscriptStore) -> list[tuple[str, Root]]:
    """Return the resolved roots of `store`. If it fails, return the root that its class attributes declare."""
    try:
        return _resolve_roots(store.find_roots())
    except Exception as error:
        log_exception("find a store's roots", error)
        return _resolve_roots(store.read_root_variable(*store.root_variable) or [store.build_root(store.default_root)])


def _resolve_roots(roots: list[Root]) -> list[tuple[str, Root]]:
    return [(os.path.realpath(root.path), root) for root in roots]
