"""The interface that a board depends on, and its implementation for real sessions."""

from collections.abc import Callable
from typing import Protocol

from agent_inbox.model.snapshot import Snapshot
from agent_inbox.service.actions import Actions
from agent_inbox.service.poller import Poller
from agent_inbox.settings import Settings
lazy from agent_inbox.service.queries import Queries


class Backend(Protocol):
    actions: Actions
    is_indexing_text: bool
    label: str | None
    """A notice to the user that applies to the whole board, such as read-only or demo mode."""

    def start(self, on_snapshot: Callable[[Snapshot], None]) -> None:
        """Start polling. `on_snapshot` is called with each new snapshot, from any thread."""

    def stop(self) -> None: ...
    def wake(self) -> None: ...
    def refresh(self) -> None: ...
    def get_current_time(self) -> float: ...

    def request_text_indexing(self) -> None:
        """Schedule an update of the full-text index."""

    @property
    def queries(self) -> Queries: ...


class LiveBackend(Poller):
    def __init__(self, settings: Settings, directories: list[str], *, read_only: bool) -> None:
        super().__init__(settings, directories, read_only=read_only)
        self.label = "Read-only: nothing here reaches an agent" if read_only else None

    @property
    def queries(self) -> Queries:
        return self.builder.queries
