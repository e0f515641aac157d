"""The base class of stores that keep each transcript in a JSON Lines file."""

import json
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import ClassVar

from agent_inbox.discovery.batches import Cursor, IndexBatch, TranscriptVersion
from agent_inbox.discovery.entries import Entry
from agent_inbox.discovery.fields import Fields, get_text
from agent_inbox.discovery.handle import RecordLinks, TranscriptHandle
from agent_inbox.discovery.jsonl.decoder import (
    decode_objects,
    iter_blocks,
)
from agent_inbox.discovery.jsonl.files import get_file_version, iter_tail_lines, open_transcript
from agent_inbox.discovery.jsonl.handle import MALFORMED_RECORD_ERRORS, JsonlHandle, open_as_jsonl, validate_as
from agent_inbox.discovery.jsonl.listing import DirectoryWalker, StoreLayout
from agent_inbox.discovery.jsonl.reader import read_file_batch, read_file_tail
from agent_inbox.discovery.reader import parse_timestamp
from agent_inbox.discovery.store import AgentDescription, Root, TranscriptListing, TranscriptRef, TranscriptStore
from agent_inbox.log import suppress_and_log


class JsonlStore(TranscriptStore, StoreLayout):
    """A key is a file's path, and a position is a byte offset.

    A `.zst` file is compressed JSON Lines, and a `.json` file is one document with a list of records.
    """

    bytes_per_position = 1
    watched_directories: ClassVar[tuple[str, ...]]
    """The subdirectories of a root in which transcripts are written."""
    document_records_field: ClassVar[str] = ""
    """The field of a `.json` transcript that holds its records."""

    @abstractmethod
    def parse_entries(self, record: Fields) -> Iterator[Entry]:
        """Yield the entries in `record`, in order."""

    def parse_links(self, record: Fields) -> RecordLinks:
        return RecordLinks()

    def parse_timestamp(self, record: Fields) -> float | None:
        return parse_timestamp(get_text(record, "timestamp"))

    def parse_agent_description(self, path: str, first_record: Fields) -> AgentDescription:
        """Return the result of `describe_agent`. The caller validates its types."""
        return AgentDescription()

    def get_watch_paths(self, root: Root) -> list[str]:
        return [os.path.join(root.path, name) for name in self.watched_directories]

    def list_transcripts(self, roots: Sequence[Root], paths: set[str] | None = None) -> TranscriptListing:
        walker = DirectoryWalker(self)
        return walker.walk_roots(roots) if paths is None else walker.list_paths(roots, paths)

    def get_version(self, key: str) -> TranscriptVersion:
        return get_file_version(os.stat(key))

    def has_transcript(self, key: str) -> bool:
        return not os.path.islink(key) and os.path.isfile(key)

    def read_batch(self, ref: TranscriptRef, cursor: Cursor | None) -> IndexBatch:
        return read_file_batch(ref, cursor)

    def read_tail(self, ref: TranscriptRef, cursor: Cursor | None) -> IndexBatch:
        return read_file_tail(ref, cursor)

    @contextmanager
    def open_transcript(self, key: str) -> Iterator[TranscriptHandle]:
        with open_as_jsonl(key, self.document_records_field) as lines:
            yield JsonlHandle(self, lines, is_append_only=self.is_current_format(key))

    def get_end_position(self, key: str) -> int:
        return os.path.getsize(key)

    def read_entries(self, key: str, start: int) -> tuple[list[Entry], int]:
        entries: list[Entry] = []
        with open_transcript(key) as file:
            file.seek(start)
            for block in iter_blocks(file):
                entries += (entry for line in block.split(b"\n") for entry in self._parse_line(line))
                start += len(block)
        return entries, start

    def iter_latest_entries(self, key: str, call_id: str = "") -> Iterator[Entry]:
        required_bytes = json.dumps(call_id)[1:-1].encode() if call_id else b""
        for line in iter_tail_lines(key):
            if required_bytes in line:
                yield from reversed(self._parse_line(line))

    def _parse_line(self, line: bytes) -> list[Entry]:
        return [entry for record in decode_objects(line) for entry in self.list_entries(record)]

    def list_entries(self, record: Fields) -> list[Entry]:
        entries: list[Entry] = []
        # Formatting an argument can exhaust the stack. `extend` keeps the entries before it.
        with suppress_and_log("parse a record", RecursionError):
            entries.extend(self.parse_entries(record))
        return entries

    def describe_agent(self, key: str) -> AgentDescription:
        with suppress(OSError, *MALFORMED_RECORD_ERRORS), self.open_transcript(key) as handle:
            description = self.parse_agent_description(key, next(iter(handle.read_records_at(0)), {}))
            return validate_as(description, AgentDescription)
        return AgentDescription()

    def is_transcript_path(self, path: str) -> bool:
        return path.endswith(".jsonl")

    def is_current_format(self, key: str) -> bool:
        return key.endswith(".jsonl")

    def get_key_suffixes(self, base_name: str) -> tuple[str, ...]:
        return f"{base_name}.jsonl", f"{base_name}.jsonl.zst"
