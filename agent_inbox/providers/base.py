"""The interface that each agent's package implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar
lazy import sqlite3

lazy from agent_inbox.delivery.transport import Transport
lazy from agent_inbox.discovery.store import Root, TranscriptStore
lazy from agent_inbox.integration.base import Integration
lazy from agent_inbox.model.usage import QuotaWindow
lazy from agent_inbox.observe.observer import ObserverContext, SessionObserver


class Provider(ABC):
    """One agent. Its capabilities are the methods that it overrides.

    Every hook imports all providers, so a subclass uses only `lazy` imports, inside method bodies. This is not a
    Struct, because a Struct evaluates its annotations, which resolves lazy imports.
    """

    name: ClassVar[str]
    """It is stored in card ids, so it never changes."""
    display_name: ClassVar[str]
    tool_verbs: ClassVar[Mapping[str, str]] = {}
    """What a card shows instead of a tool's name."""
    session_variable: ClassVar[str | None] = None
    """The environment variable in which the agent passes its session id to the commands that it runs."""
    missing_quota_message: ClassVar[str | None] = None
    """Shown while `read_quota` returns nothing, if the user can change that."""

    @cached_property
    def store(self) -> TranscriptStore:
        return self.create_store()

    @property
    def has_observer(self) -> bool:
        return type(self).create_observer is not Provider.create_observer

    @abstractmethod
    def create_store(self) -> TranscriptStore: ...

    def create_observer(self, context: ObserverContext) -> SessionObserver | None:
        """Return the source of live evidence. Without one, the state of every session is `unknown`."""
        return None

    def create_transports(self) -> Sequence[Transport]:
        """Return the transports that deliver answers, in order of preference."""
        return ()

    def create_integration(self, root: Root) -> Integration | None:
        """Return what `connect` installs in `root`, which exists."""
        return None

    def get_hook(self, arguments: Sequence[str]) -> Callable[[], None] | None:
        """Return the handler of `agent-inbox hook ARGUMENTS`. An installed command line must keep working."""
        return None

    def get_mcp_task(self) -> Callable[[Callable[[], list[Root]]], None] | None:
        """Return a function that each MCP server runs on a thread. Its argument returns the configured roots."""
        return None

    def read_quota(self, root: Root, history_db: sqlite3.Connection) -> Sequence[QuotaWindow]:
        return ()
