"""Codex."""

from collections.abc import Callable, Sequence
lazy import sqlite3

from agent_inbox.providers.base import Provider
lazy from agent_inbox.delivery.transport import Transport
lazy from agent_inbox.discovery.store import Root, TranscriptStore
lazy from agent_inbox.economy.quota import load_recorded_quota
lazy from agent_inbox.integration.base import Integration
lazy from agent_inbox.model.usage import QuotaWindow
lazy from agent_inbox.observe.observer import ObserverContext, SessionObserver
lazy from agent_inbox.providers.codex.away import run_away_service
lazy from agent_inbox.providers.codex.integration import CodexIntegration
lazy from agent_inbox.providers.codex.observer import CodexObserver
lazy from agent_inbox.providers.codex.store import CodexStore
lazy from agent_inbox.providers.codex.transports import CodexDaemonTransport, CodexQueueTransport


class CodexProvider(Provider):
    name = "codex"
    display_name = "Codex"
    session_variable = "CODEX_SESSION_ID"
    tool_verbs = {"shell": "Run", "apply_patch": "Edit"}  # noqa: RUF012

    def create_store(self) -> TranscriptStore:
        return CodexStore()

    def create_observer(self, context: ObserverContext) -> SessionObserver:
        return CodexObserver(context)

    def create_transports(self) -> Sequence[Transport]:
        return [CodexDaemonTransport(), CodexQueueTransport()]

    def create_integration(self, root: Root) -> Integration:
        return CodexIntegration(root)

    def get_mcp_task(self) -> Callable[[Callable[[], list[Root]]], None]:
        return run_away_service

    def read_quota(self, root: Root, history_db: sqlite3.Connection) -> Sequence[QuotaWindow]:
        return load_recorded_quota(root, history_db)
