"""Changed files and test results."""

from enum import StrEnum

from msgspec import Struct


class TestRunStatus(StrEnum):
    """The status of a test run, or of a session's tests."""

    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    RUNNING = "running"
    EDITED = "edited"
    """Files were edited after the last run started."""


class FileChange(Struct, frozen=True):
    path: str
    added: int | None
    removed: int | None
