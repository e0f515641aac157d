"""The interface through which the application reaches other hosts. `remote.client` implements it."""

from typing import Protocol

from agent_inbox.cards.inbox_state import InboxState
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.service.actions import LocalActions
from agent_inbox.service.backend import Actions, Queries
from agent_inbox.service.queries import LocalQueries


class HostRouter(Protocol):
    def merge_with_local(self, local_snapshot: Snapshot, inbox_state: InboxState, now: float) -> Snapshot: ...
    def schedule_sync(self, inbox_state: InboxState) -> None: ...
    def route_actions(self, local_actions: LocalActions) -> Actions: ...
    def route_queries(self, local_queries: LocalQueries) -> Queries: ...
    def retry_connections(self) -> None: ...

    def propagate_away_mode(self, is_away: bool) -> dict[str, str]:
        """Send away mode to every host, and return the error of each one that was not reached, by host name."""

    def close(self) -> None: ...
