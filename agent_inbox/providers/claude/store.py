"""Claude Code's transcript store."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_inbox.discovery.entries import Entry, LoggedPrompt, extract_text
from agent_inbox.discovery.fields import get_object, get_text
from agent_inbox.discovery.handle import RecordLinks
from agent_inbox.discovery.jsonl.listing import PathParts
from agent_inbox.discovery.jsonl.reader import ReaderType
from agent_inbox.discovery.jsonl.store import JsonlStore
from agent_inbox.discovery.reader import decode_as
from agent_inbox.discovery.store import AgentDescription, Root
from agent_inbox.providers.claude import layout
from agent_inbox.providers.claude.entries import parse_entries
from agent_inbox.providers.claude.prompts import MessageKind, parse_user_message
from agent_inbox.providers.claude.reader import ClaudeReader
from agent_inbox.providers.claude.records import AgentMetadata

_PROMPT_LOG = "history.jsonl"


class ClaudeStore(JsonlStore):
    provider = "claude"
    default_root = "~/.claude"
    root_variable = ("CLAUDE_CONFIG_DIR", "")
    watched_directories = ("projects",)
    on_demand_files = (_PROMPT_LOG, "**/*.meta.json")
    resume_command = ("claude", "--resume")

    @property
    def reader_types(self) -> tuple[ReaderType, ...]:
        return (ClaudeReader,)

    def parse_entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        return parse_entries(record)

    def get_extra_default_roots(self) -> list[Root]:
        return [self.build_root(os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "claude"))]

    def parse_links(self, record: dict[str, Any]) -> RecordLinks:
        if record.get("isSidechain"):
            return RecordLinks(is_sidechain=True, started_agents=_list_started_agents(record))
        parent = record.get("parentUuid") or record.get("logicalParentUuid")
        return RecordLinks(
            record.get("uuid"),
            parent,
            "parentUuid" in record and not parent and _can_follow_rewind(record),
            started_agents=_list_started_agents(record),
        )

    def parse_agent_description(self, path: str, first_record: dict[str, Any]) -> AgentDescription:
        metadata_path = Path(path.removesuffix(".jsonl") + ".meta.json")
        with suppress(OSError):
            if (
                metadata_path.is_file()
                and not metadata_path.is_symlink()
                and (metadata := decode_as(metadata_path.read_text("utf-8-sig", "replace"), AgentMetadata))
            ):
                name = metadata.description or metadata.agent_type
                return AgentDescription(name, metadata.parent_agent_id, metadata.tool_use_id)
        return AgentDescription()

    def list_prompt_logs(self, root: Root) -> list[str]:
        # Only the root is resolved, because a file that is a symlink is rejected when opened.
        return [os.path.join(os.path.realpath(root.path), _PROMPT_LOG)]

    def parse_logged_prompt(self, record: Any) -> LoggedPrompt | None:
        match record:
            case {"display": str(text), "sessionId": str(session_id), "timestamp": int(time_ms) | float(time_ms)}:
                return LoggedPrompt(session_id, text, time_ms / 1000, str(record.get("project") or ""))
        return None

    def strip_worktree_suffix(self, path: str) -> str:
        # Claude Code deletes its worktrees, but their path still names the repository.
        return path.partition("/.claude/worktrees/")[0]

    def should_traverse(self, directory: PathParts) -> bool:
        return directory[0] == "projects" and (len(directory) <= 2 or directory[-1] not in ("tool-results", "memory"))

    def find_reader_signature(self, file: PathParts) -> str | None:
        name = file[-1]
        is_transcript = name.endswith(".jsonl") and name != "journal.jsonl"
        return (
            layout.TRANSCRIPT_SIGNATURE
            if len(file) > 1 and (is_transcript or name == layout.MODEL_CALLS_FILE)
            else None
        )


def _list_started_agents(record: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    match record:
        case {"toolUseResult": {"agentId": str(agent_id)}, "message": {"content": [{"tool_use_id": str(call_id)}, *_]}}:
            return ((call_id, agent_id),)
    return ()


def _can_follow_rewind(root: dict[str, Any]) -> bool:
    """Return whether a record with no parent may replace the first prompt. Clearing the context also starts a root."""
    if root.get("type") == "attachment":
        return not get_text(get_object(root, "attachment"), "type").startswith("hook_")
    kind, text = parse_user_message(extract_text(get_object(root, "message").get("content")), None)
    is_prompt = kind is MessageKind.USER_INPUT or (kind is MessageKind.SLASH_COMMAND and text != "/clear")
    return root.get("type") == "user" and is_prompt and bool(text) and not root.get("isMeta")
