"""Codex's transcript store."""

import re
from collections.abc import Iterator
from typing import Any

from agent_inbox.discovery.entries import Entry
from agent_inbox.discovery.handle import RecordLinks
from agent_inbox.discovery.jsonl.listing import PathParts
from agent_inbox.discovery.jsonl.reader import ReaderType
from agent_inbox.discovery.jsonl.store import JsonlStore
from agent_inbox.discovery.store import AgentDescription
from agent_inbox.providers.codex import layout
from agent_inbox.providers.codex.entries import parse_entries
from agent_inbox.providers.codex.reader import LegacyRolloutReader, RolloutReader, TitleReader


class CodexStore(JsonlStore):
    provider = "codex"
    default_root = "~/.codex"
    root_variable = ("CODEX_HOME", "")
    watched_directories = ("sessions", "archived_sessions")
    polled_files = ("session_index.jsonl",)
    document_records_field = "items"
    resume_command = ("codex", "resume")

    @property
    def reader_types(self) -> tuple[ReaderType, ...]:
        return (RolloutReader, LegacyRolloutReader, TitleReader)

    def parse_entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        return parse_entries(record)

    def parse_links(self, record: dict[str, Any]) -> RecordLinks:
        match record.get("payload"):
            case {"history_base": {"thread_id": str(thread_id), "end_byte_offset": int(end_offset)}}:
                return RecordLinks(base_transcript=(thread_id, end_offset))
            case {"type": "thread_rolled_back", "num_turns": int(turn_count)}:
                return RecordLinks(rewound_turn_count=turn_count)
            case {"item": {"kind": "started", "id": str(call_id), "agent_thread_id": str(agent_id)}}:
                return RecordLinks(started_agents=((call_id, agent_id),))
        return RecordLinks()

    def parse_agent_description(self, path: str, first_record: dict[str, Any]) -> AgentDescription:
        metadata = first_record.get("payload") or {}
        task = str(metadata.get("agent_path") or "").rpartition("/")[2]
        name = ": ".join(filter(None, (metadata.get("agent_nickname"), task)))
        return AgentDescription(name or None, metadata.get("parent_thread_id"))

    def parse_worktree(self, path: str, root_path: str) -> tuple[str, str] | None:
        if "/worktrees/" not in path:
            return None
        match = re.match(rf"((?:.*/\.codex|{re.escape(root_path)})/worktrees)/[^/]+/([^/]+)", path)
        return (match[1], match[2]) if match else None

    def has_turn_end_marks(self, reader_state: bytes) -> bool:
        """Old releases have no turn events."""
        return b'"has_turn_events"' in reader_state

    def should_traverse(self, directory: PathParts) -> bool:
        return directory[0] in self.watched_directories

    def find_reader_signature(self, file: PathParts) -> str | None:
        if len(file) == 1:
            return layout.TITLES_SIGNATURE if file[0] == "session_index.jsonl" else None
        if file[-1].startswith("rollout-") and file[-1].endswith(".json"):
            return layout.LEGACY_ROLLOUT_SIGNATURE
        return layout.ROLLOUT_SIGNATURE if file[-1].endswith((".jsonl", ".jsonl.zst")) else None
