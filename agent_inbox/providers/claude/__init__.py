"""Claude Code."""

from collections.abc import Callable, Sequence
from functools import partial
lazy import sqlite3

from agent_inbox.providers.base import Provider
lazy from agent_inbox.delivery.transport import Transport
lazy from agent_inbox.discovery.store import Root, TranscriptStore
lazy from agent_inbox.integration.away_hooks import emit_agent_notices
lazy from agent_inbox.integration.base import Integration
lazy from agent_inbox.model.usage import QuotaWindow
lazy from agent_inbox.observe.observer import ObserverContext, SessionObserver
lazy from agent_inbox.paths import get_data_directory
lazy from agent_inbox.providers.claude.hooks import handle_permission_request, handle_question, handle_session_start
lazy from agent_inbox.providers.claude.integration import ClaudeIntegration
lazy from agent_inbox.providers.claude.observer import ClaudeObserver
lazy from agent_inbox.providers.claude.quota import load_quota, record_quota
lazy from agent_inbox.providers.claude.store import ClaudeStore
lazy from agent_inbox.providers.claude.transports import (
    ClaudeHookTransport,
    ClaudeKeystrokeTransport,
    ClaudeSocketTransport,
)


class ClaudeProvider(Provider):
    name = "claude"
    display_name = "Claude Code"
    missing_quota_message = "To see the quota of a Claude subscription, run `agent-inbox connect`."
    tool_verbs = {"Bash": "Run"}  # noqa: RUF012

    def create_store(self) -> TranscriptStore:
        return ClaudeStore()

    def create_observer(self, context: ObserverContext) -> SessionObserver:
        return ClaudeObserver(context)

    def create_transports(self) -> Sequence[Transport]:
        return [ClaudeHookTransport(), ClaudeSocketTransport(), ClaudeKeystrokeTransport()]

    def create_integration(self, root: Root) -> Integration:
        return ClaudeIntegration(root)

    def get_hook(self, arguments: Sequence[str]) -> Callable[[], None] | None:
        match arguments:
            case ["claude-permission"]:
                return handle_permission_request
            case ["claude-start"]:
                return handle_session_start
            case ["claude-status", data_directory, root_path]:
                return partial(record_quota, data_directory, root_path)
            case ["question", self.name]:
                return handle_question
            case ["tell", self.name]:
                return partial(emit_agent_notices, self.name)
        return None

    def read_quota(self, root: Root, history_db: sqlite3.Connection) -> Sequence[QuotaWindow]:
        return load_quota(str(get_data_directory()), root.path)
