"""File locks that show which processes are running. The kernel releases a lock however its holder exits."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class FileLocks:
    def __init__(self, data_directory: Path) -> None:
        self._directory = data_directory / "locks"

    @contextmanager
    def acquire_lock(self, name: str, timeout: float = 0, poll_interval: float = 0.02) -> Iterator[bool]:
        """Yield True if the lock `name` was acquired within `timeout` seconds, otherwise False."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self._directory / name, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            deadline = time.monotonic() + timeout
            while not (is_acquired := _try_flock(descriptor, fcntl.LOCK_EX)) and time.monotonic() < deadline:
                time.sleep(poll_interval)
            yield is_acquired
        finally:
            os.close(descriptor)

    def is_held(self, name: str) -> bool:
        with suppress(FileNotFoundError), (self._directory / name).open("rb") as file:
            return not _try_flock(file.fileno(), fcntl.LOCK_SH)
        return False

    def has_lock_file(self, name: str) -> bool:
        return (self._directory / name).exists()

    def remove_lock(self, name: str) -> None:
        (self._directory / name).unlink(missing_ok=True)


def _try_flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
