"""pi's transcript store."""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agent_inbox.discovery.entries import Entry
from agent_inbox.discovery.handle import RecordLinks
from agent_inbox.discovery.jsonl.files import open_transcript
from agent_inbox.discovery.jsonl.listing import PathParts
from agent_inbox.discovery.jsonl.reader import ReaderType
from agent_inbox.discovery.jsonl.store import JsonlStore
from agent_inbox.discovery.reader import decode_as
from agent_inbox.discovery.store import DEFAULT_ORIGIN, Root
from agent_inbox.providers.pi import layout
from agent_inbox.providers.pi.entries import parse_entries
from agent_inbox.providers.pi.reader import PiReader

_SESSIONS_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"


class PiSettings(Struct, rename="camel"):
    session_dir: str = ""


class PiStore(JsonlStore):
    """A root is a sessions directory, or pi's configuration directory that contains one."""

    provider = "pi"
    default_root = "~/.pi/agent"
    root_variable = ("PI_CODING_AGENT_DIR", "")
    watched_directories = ("sessions",)
    on_demand_files = ("settings.json",)
    resume_command = ("pi", "--session")

    @property
    def reader_types(self) -> tuple[ReaderType, ...]:
        return (PiReader,)

    def parse_entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        return parse_entries(record)

    def find_roots(self) -> list[Root]:
        if variable_roots := self.read_root_variable(_SESSIONS_VARIABLE):
            return variable_roots
        [config_root] = super().find_roots()
        return [config_root, *self._read_settings_root(config_root)]

    def _read_settings_root(self, config_root: Root) -> list[Root]:
        if not os.path.isfile(path := os.path.join(config_root.path, "settings.json")):
            return []
        try:
            # `open_transcript` rejects a symlink.
            with open_transcript(path) as file:
                directory = (decode_as(file.read().decode("utf-8-sig"), PiSettings) or PiSettings()).session_dir
        except OSError, UnicodeError:
            return []
        return [self.build_root(directory, "pi's sessionDir")] if directory.startswith(("/", "~")) else []

    def build_environment(self, root: Root) -> dict[str, str]:
        return super().build_environment(root) if self.is_config_directory(root) else {_SESSIONS_VARIABLE: root.path}

    def get_watch_paths(self, root: Root) -> list[str]:
        return super().get_watch_paths(root) if self.is_config_directory(root) else [root.path]

    def is_config_directory(self, root: Root) -> bool:
        return root.origin in (DEFAULT_ORIGIN, self.root_variable[0]) or os.path.isdir(
            os.path.join(root.path, "sessions")
        )

    def parse_links(self, record: dict[str, Any]) -> RecordLinks:
        return RecordLinks(record.get("id"), record.get("parentId"), "parentId" in record and not record["parentId"])

    def should_traverse(self, directory: PathParts) -> bool:
        return directory[0] == "sessions" or directory[0].startswith("--")

    def can_follow_link(self, directory: PathParts) -> bool:
        # A root may itself be the directory of sessions, in which a project's name starts with `--`.
        return len(directory) <= (1 if directory[0].startswith("--") else 2)

    def find_reader_signature(self, file: PathParts) -> str | None:
        return layout.TRANSCRIPT_SIGNATURE if file[-1].endswith(".jsonl") else None
