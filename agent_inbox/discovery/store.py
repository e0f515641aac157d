"""The interface through which each provider lists and reads its transcripts, whatever their format.

A transcript is one session or sub-agent: a file, or rows of a database. Its key is an absolute path, with `#ID`
appended if that file holds several. A position is an integer that orders its records: a byte offset or a row ordinal.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from msgspec import Struct

from agent_inbox.discovery.batches import Cursor, IndexBatch, TranscriptVersion
from agent_inbox.discovery.entries import Entry, LoggedPrompt
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.reader import Reader
from agent_inbox.model.snapshot import Diagnostic

DEFAULT_ORIGIN = "default"


class Root(Struct, frozen=True):
    store: TranscriptStore
    path: str
    origin: str
    """Where the path was configured: `default`, `settings`, or the name of an environment variable."""

    @property
    def provider(self) -> str:
        return self.store.provider


class TranscriptRef(Struct, frozen=True, gc=False):
    key: str
    """Its symlinks are resolved, so that each transcript is read once."""
    root: Root
    reader_signature: str
    version: TranscriptVersion

    @property
    def reader_type(self) -> type[Reader[Any, Any]]:
        return next(reader for reader in self.root.store.reader_types if reader.signature == self.reader_signature)


class AgentDescription(Struct, frozen=True):
    """What a sub-agent's own files record about it."""

    name: str | None = None
    parent_id: str | None = None
    call_id: str | None = None
    """The id of the parent's call that started it."""


class TranscriptListing:
    def __init__(self) -> None:
        self.refs: dict[str, TranscriptRef] = {}
        """By key."""
        self.diagnostics: list[Diagnostic] = []
        self.excluded_paths: list[str] = []
        """Files and directories that must not be read, even if history.db has transcripts in them."""


class TranscriptStore(ABC):
    """A store is pickled for the index processes and shared between threads, so it keeps no open resource.

    A method raises `FileNotFoundError` for a transcript that no longer exists. Callers log any other exception.
    """

    provider: ClassVar[str]
    default_root: ClassVar[str]
    root_variable: ClassVar[tuple[str, str]]
    """The environment variable that overrides the root, and the suffix appended to its value."""
    resume_command: ClassVar[tuple[str, ...]] = ()
    """The command that resumes a session, without the session id."""
    polled_files: ClassVar[tuple[str, ...]] = ()
    """Files directly in a root, which changes too often to be watched."""
    bytes_per_position: ClassVar[int] = 1000
    """Converts a range of positions, or the size in a version, to an estimated cost of reading."""

    @property
    @abstractmethod
    def reader_types(self) -> Sequence[type[Reader[Any, Any]]]:
        """A property, so that finding roots imports no reader."""

    @abstractmethod
    def list_transcripts(self, roots: Sequence[Root], paths: set[str] | None = None) -> TranscriptListing:
        """List the transcripts in `roots`, or only those that `paths` may affect.

        `paths` holds keys and changed files, including those of other stores.
        """

    @abstractmethod
    def get_version(self, key: str) -> TranscriptVersion: ...

    @abstractmethod
    def read_batch(self, ref: TranscriptRef, cursor: Cursor | None) -> IndexBatch:
        """Return the rows that follow `cursor`, and the next cursor."""

    @abstractmethod
    def open_transcript(self, key: str) -> AbstractContextManager[TranscriptHandle]:
        """Open a transcript to read its text."""

    # Roots

    def find_roots(self) -> list[Root]:
        """Return the roots that the agent would use in this process's environment."""
        return self.read_root_variable(*self.root_variable) or [
            self.build_root(self.default_root),
            *self.get_extra_default_roots(),
        ]

    def get_extra_default_roots(self) -> list[Root]:
        return []

    def build_root(self, path: str, origin: str = DEFAULT_ORIGIN) -> Root:
        return Root(self, os.path.abspath(os.path.expanduser(path)), origin)

    def read_root_variable(self, name: str, suffix: str = "") -> list[Root]:
        value = os.environ.get(name)
        return [self.build_root(value + suffix, name)] if value else []

    def is_config_directory(self, root: Root) -> bool:
        """Return whether the agent also keeps its configuration in `root`."""
        return True

    def get_watch_paths(self, root: Root) -> list[str]:
        """Return the directories to watch recursively. `list_transcripts` receives the files that change in them."""
        return [root.path]

    def build_environment(self, root: Root) -> dict[str, str]:
        """Return the environment variables that make the agent use `root`; none for its default root."""
        name, suffix = self.root_variable
        is_default = root.path == self.build_root(self.default_root).path
        return {} if is_default else {name: root.path.removesuffix(suffix)}

    def build_resume_command(self, session_id: str) -> Sequence[str] | None:
        """Return the argument vector that resumes a session, in its workspace and with `build_environment`."""
        return (*self.resume_command, session_id) if self.resume_command else None

    # Reads that the abstract methods suffice for. Override them for speed.

    def has_transcript(self, key: str) -> bool:
        try:
            self.get_version(key)
        except FileNotFoundError:
            return False
        return True

    def read_tail(self, ref: TranscriptRef, cursor: Cursor | None) -> IndexBatch:
        """Return a batch whose summary is current. It is never stored, so it may omit rows."""
        batch = self.read_batch(ref, cursor)
        while batch.has_more:
            batch = self.read_batch(ref, batch.cursor)
        return batch

    def get_end_position(self, key: str) -> int:
        """Return the position from which `read_entries` finds the effect of an answer that is delivered now."""
        with self.open_transcript(key) as handle:
            return handle.get_end_position()

    def read_entries(self, key: str, start: int) -> tuple[list[Entry], int]:
        """Return the entries from the position `start` on, and the position at which the next call starts."""
        entries: list[Entry] = []
        with self.open_transcript(key) as handle:
            for records, end in handle.iter_blocks(start):
                entries += (entry for _, record in records for entry in handle.parse_entries(record))
                start = end
        return entries, start

    def iter_latest_entries(self, key: str, call_id: str = "") -> Iterator[Entry]:
        """Yield entries from the newest to the oldest. Records that do not mention `call_id` may be skipped."""
        with self.open_transcript(key) as handle:
            for _, record in handle.iter_records_before(handle.get_end_position()):
                yield from reversed(handle.parse_entries(record))

    # Features that only some agents have

    def describe_agent(self, key: str) -> AgentDescription:
        """Describe the sub-agent whose transcript is `key`."""
        return AgentDescription()

    def has_turn_end_marks(self, reader_state: bytes) -> bool:
        """Return whether the transcript with the stored `reader_state` marks when its turns end."""
        return True

    def is_transcript_path(self, path: str) -> bool:
        """Return whether renaming the file `path` may remove a transcript."""
        return False

    def is_current_format(self, key: str) -> bool:
        """Return False for an archived or legacy copy. Of two equally recent transcripts, the other one is shown."""
        return True

    def get_key_suffixes(self, base_name: str) -> tuple[str, ...]:
        """Return the possible ends of the key of the transcript that `RecordLinks.base_transcript` names."""
        return (base_name,)

    def list_prompt_logs(self, root: Root) -> list[str]:
        """Return the keys of the logs that hold the prompts of all sessions, even after a transcript is deleted."""
        return []

    def parse_logged_prompt(self, record: Any) -> LoggedPrompt | None:
        """Parse a record of one of `list_prompt_logs`."""
        return None

    def get_workspace_marker(self, workspace_key: str) -> str | None:
        """Return the key of the file that `is_workspace_marker` for one of a summary's `workspace_keys`."""
        return None

    def strip_worktree_suffix(self, path: str) -> str:
        """Return the repository of `path`, if that is a worktree that the agent keeps inside it; otherwise `path`."""
        return path

    def parse_worktree(self, path: str, root_path: str) -> tuple[str, str] | None:
        """If `path` is a worktree in the agent's own directory, return that directory and the repository's name."""
        return None
