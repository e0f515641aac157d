"""Gemini CLI's transcript store."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from agent_inbox.discovery.entries import Entry
from agent_inbox.discovery.fields import get_objects, get_text
from agent_inbox.discovery.handle import RecordLinks
from agent_inbox.discovery.jsonl.listing import PathParts
from agent_inbox.discovery.jsonl.reader import ReaderType
from agent_inbox.discovery.jsonl.store import JsonlStore
from agent_inbox.discovery.store import Root
from agent_inbox.providers.gemini import layout
from agent_inbox.providers.gemini.entries import parse_entries
from agent_inbox.providers.gemini.projects import ProjectListReader, ProjectMarkerReader
from agent_inbox.providers.gemini.reader import ChatReader, LegacyChatReader


class GeminiStore(JsonlStore):
    provider = "gemini"
    default_root = "~/.gemini"
    root_variable = ("GEMINI_CLI_HOME", "/.gemini")
    watched_directories = ("tmp",)
    document_records_field = "messages"
    resume_command = ("gemini", "--resume")

    @property
    def reader_types(self) -> tuple[ReaderType, ...]:
        return (ChatReader, LegacyChatReader, ProjectListReader, ProjectMarkerReader)

    def parse_entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        return parse_entries(record)

    def get_extra_default_roots(self) -> list[Root]:
        """Return the root that Gemini CLI uses under the macOS sandbox."""
        return [self.build_root("~/.cache/.gemini")] if sys.platform == "darwin" else []

    def parse_links(self, record: dict[str, Any]) -> RecordLinks:
        # Compression restates recent replies under new ids, without their model.
        is_restated = record.get("type") == "gemini" and not (record.get("model") or record.get("tokens"))
        started_agents = tuple(
            (get_text(call, "id"), agent_id)
            for call in get_objects(record, "toolCalls")
            if (agent_id := get_text(call, "agentId"))
        )
        return RecordLinks(
            record.get("id"),
            rewind_to_id=record.get("$rewindTo"),
            rewound_turn_count=int(is_restated),
            started_agents=started_agents,
        )

    def get_workspace_marker(self, workspace_key: str) -> str | None:
        directory = workspace_key.partition(":")[2]
        return os.path.join(directory, layout.PROJECT_MARKER) if directory.startswith("/") else None

    def should_traverse(self, directory: PathParts) -> bool:
        return directory[0] == "tmp" and directory[2:3] in ((), ("chats",))

    def find_reader_signature(self, file: PathParts) -> str | None:
        name = file[-1]
        if file == ("projects.json",):
            return layout.PROJECT_LIST_SIGNATURE
        if file[2:] == (layout.PROJECT_MARKER,):
            return layout.PROJECT_MARKER_SIGNATURE
        if len(file) < 4 or ".unreadable-" in name or ".tmp-" in name:
            return None
        return (
            layout.CHAT_SIGNATURE
            if name.endswith(".jsonl")
            else layout.LEGACY_CHAT_SIGNATURE
            if name.endswith(".json")
            else None
        )
