"""The interface of an open transcript, from which text is read on demand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from msgspec import Struct

from agent_inbox.discovery.entries import Entry


class RecordLinks(Struct, frozen=True):
    id: str | None = None
    """A later record with the same id replaces this one."""
    parent_id: str | None = None
    """Any turn between that record and this one was rewound."""
    is_root: bool = False
    rewind_to_id: str | None = None
    """This record removes the record with this id, and all later ones."""
    rewound_turn_count: int = 0
    is_sidechain: bool = False
    base_transcript: tuple[str, int] | None = None
    """The transcript that this one continues: a name for `get_key_suffixes`, and the end of the inherited part."""
    started_agents: tuple[tuple[str, str], ...] = ()
    """The id of each call that this record shows to have started a sub-agent, with that sub-agent's id."""


class TranscriptHandle[R = Any](ABC):
    """Callers treat a record, of type `R`, as opaque, and may read other records while they iterate.

    The first position is 0. Records may share a position.
    """

    @abstractmethod
    def get_end_position(self) -> int:
        """Return the position after the last record."""

    @abstractmethod
    def iter_blocks(self, start: int) -> Iterator[tuple[list[tuple[int, R]], int]]:
        """Yield blocks of `(position, record)` pairs from `start` on, each with the position at which it ends."""

    @abstractmethod
    def iter_records_before(self, end: int) -> Iterator[tuple[int, R]]:
        """Yield `(position, record)` for the records before `end`, in reverse order."""

    @abstractmethod
    def parse_entries(self, record: R) -> list[Entry]:
        """Return the entries in `record`, in order. They are never stored."""

    @abstractmethod
    def parse_timestamp(self, record: R) -> float | None:
        """Return the time of `record` and its entries."""

    def parse_links(self, record: R) -> RecordLinks:
        """Return the links from `record` to other records of the conversation."""
        return RecordLinks()

    def read_records_at(self, position: int) -> list[R]:
        pairs = takewhile(lambda pair: pair[0] == position, self.iter_records_before(position + 1))
        return [record for _, record in pairs][::-1]

    def find_record_span(self, record_id: str, end: int) -> tuple[int, int] | None:
        """Return the start and end positions of the last record before `end` whose links have `record_id`."""
        for position, record in self.iter_records_before(end):
            if self.parse_links(record).id == record_id:
                return position, position + 1
        return None

    def compute_fingerprint(self, position: int) -> int | None:
        """Return a hash that identifies the content before `position`, so that reading can resume there.

        Return None if earlier records can change. The transcript is then read from the start for each version.
        """
        return None

    def can_resume(self, position: int, fingerprint: int) -> bool:
        return position <= self.get_end_position() and self.compute_fingerprint(position) == fingerprint
