"""Reading single entries on demand. An unreadable transcript has none; the `sources` command reports the cause."""

from agent_inbox.discovery.entries import Entry, ToolCall
from agent_inbox.discovery.sessions import Transcript
from agent_inbox.discovery.store import AgentDescription, TranscriptStore
from agent_inbox.log import suppress_and_log


def find_latest_entry[E: Entry](store: TranscriptStore, key: str, entry_type: type[E]) -> E | None:
    with suppress_and_log("read the end of a transcript", Exception):
        return next((entry for entry in store.iter_latest_entries(key) if isinstance(entry, entry_type)), None)
    return None


def find_tool_call(store: TranscriptStore, key: str, call_id: str) -> ToolCall | None:
    with suppress_and_log("read a tool call", Exception):
        entries = store.iter_latest_entries(key, call_id)
        return next((entry for entry in entries if isinstance(entry, ToolCall) and entry.id == call_id), None)
    return None


def read_entries_since(store: TranscriptStore, key: str, position: int) -> tuple[list[Entry], int]:
    """Return the entries written from `position` on, and the position at which they end."""
    with suppress_and_log("read new entries", Exception):
        return store.read_entries(key, position)
    return [], position


def read_agent_description(transcript: Transcript) -> AgentDescription:
    if transcript.is_present:
        with suppress_and_log("describe a sub-agent", Exception):
            return transcript.store.describe_agent(transcript.path)
    return AgentDescription()
