"""An index of a transcript's edits, test runs, plans and to-do lists. It holds positions and paths, but no text."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from agent_inbox.discovery.edits import Edit
from agent_inbox.discovery.entries import CallResult, Entry, ToolCall, get_applied_edits
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.sessions import Transcript
from agent_inbox.log import suppress_and_log
from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import sanitize_text

CALL_INDEX_VERSION = 2
"""Increment it when a change indexes more calls or classifies them differently."""


class TestCommand(Struct, frozen=True, omit_defaults=True):
    last_index: int
    """The index of the simple command that ends the last pipeline with a runner."""
    is_known_runner: bool = field(name="is_known", default=False)
    """Whether it names a runner or a test task. Any other command is a test run only if it prints a summary."""
    is_status_visible: bool = False
    """Whether exit status 0 is attributable to the runner."""
    is_failure_attributable: bool = field(name="owns_failure", default=False)
    """Whether a non-zero exit status is attributable to the runner, provided that the runner started."""
    ends_with_runner: bool = False
    has_later_program: bool = False
    """Another program runs after the tests."""
    max_lines: int | None = None
    """With this many lines of output, a `head` or a filter may have dropped a failure."""
    log_path: str | None = None
    """The file that its output is redirected to."""
    is_configured: bool = False
    """Whether the user's settings list it as a test command."""


class CallLocation(Struct, omit_defaults=True):
    """The offsets and derived attributes of one tool call."""

    id: str
    timestamp: float = field(name="at")
    call_offset: int = field(name="call")
    result_offset: int | None = field(name="result", default=None)
    result_id: str | None = None
    """The id of the result, if a later call fetched it."""
    edited_paths: list[str] = field(name="paths", default=[])
    """The files of its recorded edits."""
    writes: list[tuple[int, str]] = []
    """The paths that its shell command writes: see `find_writes`."""
    last_index: int = 0
    """The index of its last simple command."""
    test_directory: str | None = None
    test_status: TestRunStatus | None = field(name="tested", default=None)
    test_command: TestCommand | None = field(name="test", default=None)
    reported_status: TestRunStatus | None = field(name="summary", default=None)
    """The test status that its output has reported so far."""
    exit_code: int | None = None
    polled_id: str | None = None
    agent_id: str | None = None
    is_plan: bool = False

    def list_later_writes(self) -> list[str]:
        """Return the paths that the command wrote after its tests, or all written paths if it ran none."""
        if not (self.test_status and self.test_command):
            return [path for _, path in self.writes]
        return [path for index, path in self.writes if index > self.test_command.last_index]

    @property
    def key(self) -> str:
        return f"{self.call_offset}:{self.id}"


class CallIndex(Struct):
    cache_key: list[str] = field(name="basis")
    """`CALL_INDEX_VERSION` and the test commands that were configured when the index was built."""
    offset: int = 0
    fingerprint: int = 0
    file_version: tuple[int, int] = field(name="stamp", default=(0, 0))
    """The size and modification time of the transcript's version, set once it is completely read."""
    calls: dict[str, CallLocation] = field(name="spots", default={})
    pending_calls: dict[str, CallLocation] = field(name="open", default={})
    """Calls with no result yet."""
    recent_calls: dict[str, CallLocation] = field(name="recent", default={})
    """The most recently ended calls. A later record may repeat one."""
    background_calls: dict[str, CallLocation] = field(name="background", default={})
    """Commands that outlived their call, by background id, and those that wrote a log, by its path."""
    early_results: dict[str, int] = {}
    """The offsets of results that were written before their call."""


def build_cache_key(configured_commands: Sequence[str]) -> list[str]:
    return [str(CALL_INDEX_VERSION), *configured_commands]


def is_call_index_current(call_index: CallIndex, transcript: Transcript) -> bool:
    return call_index.file_version == transcript.store.get_version(transcript.path)[:2]


def read_entries_at(handle: TranscriptHandle, offset: int) -> list[Entry]:
    with suppress_and_log("read a tool call", Exception):
        return [entry for record in handle.read_records_at(offset) for entry in handle.parse_entries(record)]
    return []


def read_call(handle: TranscriptHandle, location: CallLocation) -> tuple[ToolCall | None, CallResult | None]:
    offsets = dict.fromkeys(offset for offset in (location.call_offset, location.result_offset) if offset is not None)
    entries = [entry for offset in offsets for entry in read_entries_at(handle, offset)]
    calls = [entry for entry in entries if isinstance(entry, ToolCall) and sanitize_text(entry.id) == location.id]
    result_id = location.result_id or location.id
    results = [entry for entry in entries if isinstance(entry, CallResult) and sanitize_text(entry.id) == result_id]
    return next(iter(calls), None), next(reversed(results), None)


def read_edits(handle: TranscriptHandle, location: CallLocation) -> list[Edit]:
    call, result = read_call(handle, location)
    edits = get_applied_edits(call.build_planned_edits() if call else (), result) if result else ()
    return [replace(edit, path=path) for path, edit in zip(location.edited_paths, edits, strict=False)]
