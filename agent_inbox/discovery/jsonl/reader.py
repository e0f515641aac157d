"""The base class of JSON Lines readers, and reading a file with one from its cursor."""

import os
from typing import Any, BinaryIO, ClassVar, cast
lazy from compression import zstd

import msgspec
from msgspec import Struct

from agent_inbox.discovery.batches import MAX_BATCH_BYTES, Cursor, IndexBatch, ReadMode, TranscriptVersion, build_batch
from agent_inbox.discovery.jsonl.decoder import get_decoder, iter_blocks
from agent_inbox.discovery.jsonl.files import (
    compute_fingerprint,
    get_file_version,
    iter_lines_reversed,
    open_transcript,
    open_zstd,
)
from agent_inbox.discovery.reader import Reader
from agent_inbox.discovery.store import TranscriptRef
from agent_inbox.discovery.summary import TranscriptSummary

_BUFFER_BYTES = 1 << 16
_MAX_CATCH_UP_BYTES = 4 << 20
_TAIL_BYTES = 1 << 20


class JsonlReader[R, S: Struct](Reader[R, S]):
    is_single_document: ClassVar[bool] = False
    """Whether the file is one document that is rewritten, instead of append-only lines."""
    record_type: type[R]

    def read_block(self, block: bytes) -> None:
        records, corrupt_line_count = get_decoder(self.record_type).decode_lines(block)
        self.summary.corrupt_line_count += corrupt_line_count
        self.read_records(records)

    def read_document(self, data: bytes) -> None:
        """Read the content of a file for which `is_single_document` is true."""
        records, is_corrupt = get_decoder(self.record_type).decode_document(data)
        self.summary.corrupt_line_count += is_corrupt
        self.read_records(records)


ReaderType = type[JsonlReader[Any, Any]]


def read_file_batch(ref: TranscriptRef, cursor: Cursor | None) -> IndexBatch:
    with open_transcript(ref.key, _BUFFER_BYTES) as file:
        version = get_file_version(os.fstat(file.fileno()))
        if cast(ReaderType, ref.reader_type).is_single_document or ref.key.endswith(".zst"):
            return _read_entire_file(ref, cursor, file, version)
        mode, resume_cursor = _choose_read_mode(ref, cursor, file, version)
        reader = _create_reader(ref, resume_cursor)
        start_offset = offset = file.seek(resume_cursor.offset if resume_cursor else 0)
        has_more = False
        for block in iter_blocks(file):
            reader.read_block(block)
            offset += len(block)
            if has_more := offset - start_offset >= MAX_BATCH_BYTES and offset < version[0]:
                version = (offset, *version[1:])  # Until the rest is read, the file appears to have grown.
                break
        return build_batch(reader, mode, version, offset, compute_fingerprint(file, offset), has_more=has_more)


def read_file_tail(ref: TranscriptRef, cursor: Cursor | None) -> IndexBatch:
    """Read from `cursor` if it is near the end, otherwise only the first block and the last lines."""
    if 0 <= ref.version[0] - (cursor.offset if cursor else 0) <= _MAX_CATCH_UP_BYTES or not ref.key.endswith(".jsonl"):
        return read_file_batch(ref, cursor)
    reader = _create_reader(ref)
    with open_transcript(ref.key) as file:
        reader.read_block(next(iter_blocks(file), b""))
        reader.summary.turn, reader.summary.open_question_ids = None, []
        tail_lines = list(iter_lines_reversed(file, _TAIL_BYTES))
        reader.read_block(b"\n".join(reversed(tail_lines)))
    return build_batch(reader, ReadMode.APPEND, ref.version, ref.version[0])


def _create_reader(ref: TranscriptRef, cursor: Cursor | None = None) -> JsonlReader[Any, Any]:
    saved_state = (cursor.summary, cursor.reader_state) if cursor else ()
    return cast(ReaderType, ref.reader_type)(ref.key, ref.version[1] / 1e9, *saved_state)


def _choose_read_mode(
    ref: TranscriptRef, cursor: Cursor | None, file: BinaryIO, version: TranscriptVersion
) -> tuple[ReadMode, Cursor | None]:
    if cursor is None:
        return ReadMode.APPEND, None
    if version[0] < cursor.offset or compute_fingerprint(file, cursor.offset) != cursor.fingerprint:
        return ReadMode.REPLACE, None
    if cursor.reader_signature != ref.reader_signature:
        return ReadMode.REINDEX, None
    # A file that changed without growing was rewritten somewhere in the middle.
    is_rewritten = version != cursor.version and version[0] <= cursor.version[0]
    return ReadMode.APPEND, None if is_rewritten else cursor


def _read_entire_file(
    ref: TranscriptRef, cursor: Cursor | None, file: BinaryIO, version: TranscriptVersion
) -> IndexBatch:
    reader = _create_reader(ref)
    if reader.is_single_document:
        reader.read_document(file.read())
    else:
        _read_compressed(reader, file)
    if cursor and not reader.summary.session_id:
        # A file that is read during a rewrite keeps the session that its stored rows belong to.
        previous_summary = msgspec.json.decode(cursor.summary, type=TranscriptSummary)
        reader.summary = previous_summary if previous_summary.session_id else reader.summary
    mode = ReadMode.APPEND
    if cursor and cursor.reader_signature != ref.reader_signature:
        is_same_content = (
            not reader.is_single_document and cursor.version == version and not reader.summary.corrupt_line_count
        )
        mode = ReadMode.REINDEX if is_same_content else ReadMode.MERGE
    return build_batch(reader, mode, version, version[0])


def _read_compressed(reader: JsonlReader[Any, Any], file: BinaryIO) -> None:
    try:
        for block in iter_blocks(open_zstd(file)):
            reader.read_block(block)
    except EOFError, zstd.ZstdError:
        reader.summary.corrupt_line_count += 1
