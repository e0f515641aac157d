"""Fast decoding of JSON Lines, with recovery of the complete records in a corrupt line."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO, cast

import msgspec

BLOCK_BYTES = 1 << 19
# msgspec rejects some text that `json` accepts, such as a lone surrogate.
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_OBJECT_START = re.compile(r'\{\s*["}]')
# A byte-order mark may come first, and a network file system shows unwritten bytes as NUL.
_RECORD_START = re.compile(rb"[\s\x00\xef\xbb\xbf]*(?:\{|\Z)")
_RECORD_END = re.compile(r"\s*(?:[{\x00]|$)")
_PATH_SEGMENT = re.compile(r"\.([^.\[`]+)|\[(\d+)\]")
# Each failed attempt may cost a pass over the line. A torn write fails once per nesting level that it left open.
_MAX_ATTEMPTS = 200
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class RecordDecoder[R]:
    def __init__(self, record_type: type[R]) -> None:
        self._decoder = msgspec.json.Decoder(record_type, strict=False)

    def decode_lines(self, block: bytes) -> tuple[list[R], int]:
        """Return the records in `block`, which holds complete lines, and the number of corrupt lines."""
        with suppress(*_DECODE_ERRORS):
            return self._decoder.decode_lines(block), 0
        records: list[R] = []
        corrupt_line_count = 0
        for line in block.split(b"\n"):
            try:
                records += self._decoder.decode_lines(line)
            except _DECODE_ERRORS:
                recovered_records, is_corrupt = self.decode_document(line)
                records += recovered_records
                corrupt_line_count += is_corrupt
        return records, corrupt_line_count

    def decode_document(self, data: bytes) -> tuple[list[R], bool]:
        """Return the complete records in `data`, and whether any content was discarded."""
        with suppress(*_DECODE_ERRORS):
            return [self._decoder.decode(data)], False
        objects, is_corrupt = recover_objects(data)
        records = []
        for json_object in objects:
            record, is_complete = self._convert_leniently(json_object)
            is_corrupt = is_corrupt or not is_complete
            if record is not None:
                records.append(record)
        return records, is_corrupt

    def _convert_leniently(self, json_object: dict[str, Any]) -> tuple[R | None, bool]:
        """Convert `json_object`, dropping fields of an unexpected type. Also return whether no field was dropped."""
        for removed_count in range(_MAX_ATTEMPTS):
            try:
                return self._decoder.decode(
                    json.dumps(json_object, ensure_ascii=False).encode(errors="replace")
                ), not removed_count
            except msgspec.ValidationError as error:
                if not _remove_field(json_object, str(error).rpartition(" - at `$")[2]):
                    break
            except _DECODE_ERRORS:
                break
        return None, False


get_decoder = cast(Callable[[type[Any]], RecordDecoder[Any]], cache(RecordDecoder))


def _remove_field(container: Any, path: str) -> bool:
    segments = [name or int(index) for name, index in _PATH_SEGMENT.findall(path)]
    try:
        for segment in segments[:-1]:
            container = container[segment]
        del container[segments[-1]]
    except LookupError, TypeError:
        return False
    return True


def recover_objects(data: bytes) -> tuple[list[dict[str, Any]], bool]:
    """Return the complete JSON objects in a corrupt line, and whether any other content was discarded."""
    text = data.decode("utf-8-sig", errors="replace")
    non_finite_constants: list[str] = []
    decoder = json.JSONDecoder(parse_constant=non_finite_constants.append)
    objects: list[dict[str, Any]] = []
    position = recovered_end = failure_count = 0
    is_corrupt = False
    while failure_count < _MAX_ATTEMPTS and (start := _OBJECT_START.search(text, position)):
        try:
            json_object, position = decoder.raw_decode(text, start.start())
        except ValueError:
            position = start.start() + 1
            failure_count += 1
            continue
        except RecursionError:
            break
        # An object followed by a comma or bracket is a fragment of a truncated record.
        if _RECORD_END.match(text, position):
            is_corrupt = is_corrupt or bool(text[recovered_end : start.start()].strip())
            recovered_end = position
            objects.append(json_object)
    return objects, is_corrupt or bool(non_finite_constants or text[recovered_end:].strip())


def iter_blocks(file: BinaryIO) -> Iterator[bytes]:
    """Yield blocks of complete lines. An unterminated last line is omitted while it may still become a record."""
    while block := file.read(BLOCK_BYTES):
        if not block.endswith(b"\n"):
            block += file.readline()
        if not block.endswith(b"\n"):
            end = block.rfind(b"\n") + 1
            is_incomplete = not block.rstrip().endswith(b"}") or recover_objects(block[end:])[1]
            if is_incomplete and _RECORD_START.match(block, end):
                block = block[:end]
            yield block
            return
        yield block


def decode_objects(line: bytes) -> list[dict[str, Any]]:
    try:
        return [_decode_object(line)]
    except _DECODE_ERRORS:
        return recover_objects(line)[0]
