"""Opening transcript files, identifying their content, and reading their lines backwards."""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO, cast
lazy from compression import zstd

from xxhash import xxh3_64_intdigest

from agent_inbox.discovery.batches import TranscriptVersion

_FINGERPRINT_BYTES = 1024
_MAX_TAIL_BYTES = 64 << 20
_MAX_COMPRESSED_TAIL_LINES = 100


def open_transcript(path: str, buffering: int = -1) -> BinaryIO:
    """Open a regular file. Stored paths are resolved, so a symlink or FIFO has replaced the file and is rejected."""

    def open_regular_file(name: str, flags: int) -> int:
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "not a regular file", name)
        return descriptor

    return open(path, "rb", buffering, opener=open_regular_file)


def open_zstd(file: BinaryIO) -> BinaryIO:
    return cast(BinaryIO, zstd.ZstdFile(file))


def get_file_version(stat_result: os.stat_result) -> TranscriptVersion:
    """Return size, modification time and inode. Any one of them can stay the same while a file changes."""
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ino & (1 << 63) - 1


def compute_fingerprint(file: BinaryIO, offset: int) -> int:
    """Hash the first and last bytes before `offset`, which identifies `file` independently of its inode."""
    size = min(offset, _FINGERPRINT_BYTES)
    return xxh3_64_intdigest(os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, offset - size)) >> 1


def iter_lines_before(file: BinaryIO, end: int, min_offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield `(offset, line)` for the lines between `min_offset` and `end`, in reverse order."""
    position, partial_line = end, b""
    while position > min_offset:
        size = min(max(1 << 16, len(partial_line)), position - min_offset)
        position = file.seek(position - size)
        partial_line, *lines = (file.read(size) + partial_line).split(b"\n")
        for line in reversed(lines):
            end -= len(line) + 1
            yield end + 1, line
    if not position:
        yield 0, partial_line


def iter_lines_reversed(file: BinaryIO, max_bytes: int) -> Iterator[bytes]:
    """Return an iterator over the lines in the last `max_bytes` of `file`, in reverse order."""
    end = file.seek(0, 2)
    return (line for _, line in iter_lines_before(file, end, max(0, end - max_bytes)))


def iter_tail_lines(path: str) -> Iterator[bytes]:
    """Yield the last lines of the transcript at `path` in reverse order. A `.json` document is one line."""
    with open_transcript(path) as file:
        if path.endswith(".json"):
            yield file.read()
        elif path.endswith(".zst"):
            yield from reversed(deque(open_zstd(file), _MAX_COMPRESSED_TAIL_LINES))
        else:
            yield from iter_lines_reversed(file, _MAX_TAIL_BYTES)
