"""The `agent-inbox` command, with `SqliteProvider` in its registry."""

from agent_inbox import providers
from agent_inbox.__main__ import main
from tests.providers.sqlite_agent import SqliteProvider

providers.PROVIDERS += (SqliteProvider(),)
main()
