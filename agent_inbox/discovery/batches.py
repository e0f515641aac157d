"""What a store returns for history.db: the rows of a transcript, and the cursor at which reading continues."""

from enum import Enum, auto
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct

from agent_inbox.discovery.reader import Reader
from agent_inbox.discovery.summary import TurnRow

MAX_BATCH_BYTES = 32 << 20

TranscriptVersion = tuple[int, int, int]
"""A size, the modification time in nanoseconds, and a file's inode or 0. A write changes one of the first two.

The size is any count that grows with the content, such as bytes or an event sequence.
"""


class Cursor(Struct, frozen=True):
    version: TranscriptVersion
    reader_signature: str
    offset: int
    """The part of the version's size that has been read."""
    fingerprint: int
    """Identifies the content before `offset`, if the store needs that."""
    summary: bytes
    reader_state: bytes


class ReadMode(Enum):
    """How a batch relates to the rows already stored for its transcript."""

    APPEND = auto()
    """Rows are added. A row that is read again is counted once."""
    REPLACE = auto()
    """The key has different content now. The stored rows stay in history as a separate transcript."""
    REINDEX = auto()
    """A newer reader reads the same content from the start."""
    MERGE = auto()
    """Like `REINDEX`, if records may have been lost. Stored rows that are not read again are retained."""


class IndexBatch(Struct, frozen=True):
    mode: ReadMode
    cursor: Cursor
    responses: bytes
    """The rows, flattened and encoded as MessagePack to save memory: many batches are buffered for each commit."""
    turns: list[TurnRow]
    shared_metadata: dict[str, str]
    has_more: bool


def build_batch(
    reader: Reader[Any, Any],
    mode: ReadMode,
    version: TranscriptVersion,
    offset: int,
    fingerprint: int = 0,
    *,
    has_more: bool = False,
) -> IndexBatch:
    """Return what `reader` has read. With `has_more`, `version` must differ from the transcript's current version."""
    summary, reader_state = msgspec.json.encode(reader.summary), msgspec.json.encode(reader.state)
    cursor = Cursor(version, reader.signature, offset, fingerprint, summary, reader_state)
    responses = msgspec.msgpack.encode(list(chain.from_iterable(reader.responses)))
    return IndexBatch(mode, cursor, responses, reader.build_turn_rows(), reader.shared_metadata, has_more)
