"""The interface between the inspector and a tab."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import ClassVar, Protocol

from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.views.lines import Line, wrap_text
lazy from agent_inbox.service.backend import Queries

TabRows = Iterable[tuple[Line, Hashable]]
"""Each line with its cursor target, or `None` if it has none."""
END_TARGET = "end"


class TabHost(Protocol):
    def get_time(self) -> float: ...

    async def run_query[T](self, query: Callable[[Queries], T]) -> T:
        """Call `query` on a worker thread. It must not read or change the tab."""

    def redraw_tab(self) -> None: ...


class InspectorTab(ABC):
    """Every method runs on the event loop."""

    name: ClassVar[str]
    has_cursor: ClassVar[bool] = False

    def __init__(self, host: TabHost, card: Card) -> None:
        self.host, self._card = host, card
        self.error_message: str | None = None
        self.pending_message: str | None = None
        """A message to show once, after the current load."""
        self.requested_target: Hashable = None
        """The row target to move the cursor to at the next layout, or `END_TARGET`."""
        self.revision = 0
        """A tab with a cursor is laid out again only when this changes."""
        self.loaded_key: object = None

    @property
    def card(self) -> Card:
        return self._card

    @card.setter
    def card(self, card: Card) -> None:
        previous_key, self._card = self.get_layout_key(), card
        self.revision += self.get_layout_key() != previous_key

    def get_layout_key(self) -> object:
        """Return the fields of the card that the rows show. A change lays the tab out again, without a load."""
        return None

    def get_reload_key(self) -> object:
        """Return a value whose change makes the inspector load the tab again."""
        return self.card.updated_at, self.card.state

    @abstractmethod
    async def load_content(self) -> None:
        """Fetch the content with `host.run_query`. The load is cancelled when another tab replaces this one."""

    @abstractmethod
    def format_rows(self, snapshot: Snapshot, width: int) -> TabRows: ...

    def activate_target(self, target: Hashable) -> None:  # noqa: B027
        pass

    def try_go_back(self) -> bool:
        """Leave a nested view, such as a sub-agent's transcript. Return False if the tab is at its top level."""
        return False

    def handle_edge(self, step: int, *, to_boundary: bool) -> None:  # noqa: B027
        """Handle the cursor nearing the start (`step` is -1) or the end (1). `to_boundary` means a jump to it."""

    def format_placeholder(self, width: int) -> TabRows:
        return build_plain_rows(
            wrap_text(self.error_message or "Loading…", width, "attention" if self.error_message else "muted")
        )


def build_plain_rows(lines: Iterable[Line]) -> TabRows:
    return ((line, None) for line in lines)
