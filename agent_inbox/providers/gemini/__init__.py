"""Gemini CLI."""

from collections.abc import Callable, Sequence
from functools import partial

from agent_inbox.providers.base import Provider
lazy from agent_inbox.delivery.transport import Transport
lazy from agent_inbox.discovery.store import Root, TranscriptStore
lazy from agent_inbox.integration.away_hooks import emit_agent_notices
lazy from agent_inbox.integration.base import Integration
lazy from agent_inbox.observe.observer import ObserverContext, SessionObserver
lazy from agent_inbox.providers.gemini.hooks import handle_question, handle_session_start
lazy from agent_inbox.providers.gemini.integration import GeminiIntegration
lazy from agent_inbox.providers.gemini.observer import GeminiObserver
lazy from agent_inbox.providers.gemini.store import GeminiStore
lazy from agent_inbox.providers.gemini.transports import GeminiKeystrokeTransport


class GeminiProvider(Provider):
    name = "gemini"
    display_name = "Gemini CLI"
    tool_verbs = {"run_shell_command": "Run", "replace": "Edit"}  # noqa: RUF012

    def create_store(self) -> TranscriptStore:
        return GeminiStore()

    def create_observer(self, context: ObserverContext) -> SessionObserver:
        return GeminiObserver(context)

    def create_transports(self) -> Sequence[Transport]:
        return [GeminiKeystrokeTransport()]

    def create_integration(self, root: Root) -> Integration:
        return GeminiIntegration(root)

    def get_hook(self, arguments: Sequence[str]) -> Callable[[], None] | None:
        match arguments:
            case ["gemini-start"]:
                return handle_session_start
            case ["question", self.name]:
                return handle_question
            case ["tell", self.name]:
                return partial(emit_agent_notices, self.name)
        return None
