"""pi."""

from collections.abc import Callable, Sequence
from functools import partial

from agent_inbox.providers.base import Provider
lazy from agent_inbox.delivery.transport import Transport
lazy from agent_inbox.discovery.store import Root, TranscriptStore
lazy from agent_inbox.integration.base import Integration
lazy from agent_inbox.observe.observer import ObserverContext, SessionObserver
lazy from agent_inbox.providers.pi.hooks import serve_extension
lazy from agent_inbox.providers.pi.integration import PiIntegration
lazy from agent_inbox.providers.pi.observer import PiObserver
lazy from agent_inbox.providers.pi.store import PiStore
lazy from agent_inbox.providers.pi.transports import PiExtensionTransport, PiKeystrokeTransport


class PiProvider(Provider):
    name = "pi"
    display_name = "pi"

    def create_store(self) -> TranscriptStore:
        return PiStore()

    def create_observer(self, context: ObserverContext) -> SessionObserver:
        return PiObserver(context)

    def create_transports(self) -> Sequence[Transport]:
        return [PiExtensionTransport(), PiKeystrokeTransport()]

    def create_integration(self, root: Root) -> Integration | None:
        return PiIntegration(root) if PiStore().is_config_directory(root) else None

    def get_hook(self, arguments: Sequence[str]) -> Callable[[], None] | None:
        match arguments:
            case ["pi", session_id]:
                return partial(serve_extension, session_id)
        return None
