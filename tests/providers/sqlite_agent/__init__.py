"""A provider that has only a store. Its fictional agent keeps all sessions in one SQLite database."""

from agent_inbox.providers.base import Provider
lazy from tests.providers.sqlite_agent.store import SqliteStore


class SqliteProvider(Provider):
    name = "lite"
    display_name = "SQLite agent"

    def create_store(self):
        return SqliteStore()
