"""Reading a file's records by byte offset."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, Protocol, cast

from msgspec import convert, to_builtins

from agent_inbox.discovery.entries import Entry
from agent_inbox.discovery.fields import Fields
from agent_inbox.discovery.handle import RecordLinks, TranscriptHandle
from agent_inbox.discovery.jsonl.decoder import decode_objects, iter_blocks
from agent_inbox.discovery.jsonl.files import compute_fingerprint, iter_lines_before, open_transcript, open_zstd
from agent_inbox.log import suppress_and_log

MALFORMED_RECORD_ERRORS = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
_MAX_IN_MEMORY_BYTES = 32 << 20
_MAX_SEARCH_BYTES = 64 << 20


class RecordParser(Protocol):
    def list_entries(self, record: Fields) -> list[Entry]: ...
    def parse_links(self, record: Fields) -> RecordLinks: ...
    def parse_timestamp(self, record: Fields) -> float | None: ...


class JsonlHandle(TranscriptHandle[Fields]):
    def __init__(self, parser: RecordParser, lines: BinaryIO, *, is_append_only: bool) -> None:
        self._parser, self._lines, self._is_append_only = parser, lines, is_append_only

    def get_end_position(self) -> int:
        return self._lines.seek(0, 2)

    def iter_blocks(self, start: int) -> Iterator[tuple[list[tuple[int, Fields]], int]]:
        self._lines.seek(start)
        for block in iter_blocks(self._lines):
            records, position = [], start
            for line in block.split(b"\n"):
                records += [(position, record) for record in decode_objects(line)] if line else []
                position += len(line) + 1
            start += len(block)
            yield records, start
            # The caller may have read other records.
            self._lines.seek(start)

    def iter_records_before(self, end: int) -> Iterator[tuple[int, Fields]]:
        for offset, line in iter_lines_before(self._lines, end):
            yield from ((offset, record) for record in reversed(decode_objects(line) if line else ()))

    def read_records_at(self, position: int) -> list[Fields]:
        self._lines.seek(position)
        return decode_objects(self._lines.readline())

    def find_record_span(self, record_id: str, end: int) -> tuple[int, int] | None:
        encoded_id = record_id.encode(errors="replace")
        for offset, line in iter_lines_before(self._lines, end, max(0, end - _MAX_SEARCH_BYTES)):
            if encoded_id in line and any(self.parse_links(record).id == record_id for record in decode_objects(line)):
                return offset, offset + len(line) + 1
        return None

    def compute_fingerprint(self, position: int) -> int | None:
        return compute_fingerprint(self._lines, position) if self._is_append_only else None

    def parse_entries(self, record: Fields) -> list[Entry]:
        return self._parser.list_entries(record)

    def parse_timestamp(self, record: Fields) -> float | None:
        return self._parser.parse_timestamp(record)

    def parse_links(self, record: Fields) -> RecordLinks:
        try:
            return validate_as(self._parser.parse_links(record), RecordLinks)
        except MALFORMED_RECORD_ERRORS:
            return RecordLinks()


@contextmanager
def open_as_jsonl(path: str, records_field: str) -> Iterator[BinaryIO]:
    """Open the transcript at `path` as seekable JSON Lines. A `.json` document has its records in `records_field`."""
    with open_transcript(path) as file:
        if not path.endswith((".zst", ".json")):
            yield file
            return
        with SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as lines:
            # A corrupt file yields its readable prefix; the `sources` command reports the corruption.
            with suppress_and_log("unpack a transcript", Exception):
                if path.endswith(".zst"):
                    shutil.copyfileobj(open_zstd(file), lines)
                else:
                    records = (record for document in decode_objects(file.read()) for record in document[records_field])
                    lines.writelines(json.dumps(record).encode() + b"\n" for record in records)
            lines.seek(0)
            yield cast(BinaryIO, lines)


def validate_as[T](value: object, expected_type: type[T]) -> T:
    """Validate `value`: record fields can hold any type, and a struct's constructor does not check types."""
    return convert(to_builtins(value), expected_type)
