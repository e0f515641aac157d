"""The state that a blocking hook monitors, so that it outlives neither its ask nor its agent."""

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent_inbox.discovery.content import excerpts
from agent_inbox.discovery.entries import ToolCall
from agent_inbox.discovery.store import Root
from agent_inbox.discovery.summary import TranscriptSummary, Turn
from agent_inbox.log import suppress_and_log
from agent_inbox.observe.processes import Process
from agent_inbox.providers.claude.store import ClaudeStore


class PermissionMonitor:
    def __init__(self, transcript_path: str, pid: int) -> None:
        self._transcript_path, self._process = transcript_path, Process(pid)
        self._root = Root(ClaudeStore(), str(Path(transcript_path).parents[2]), "hook")
        self._registry_path = Path(self._root.path, "sessions", f"{pid}.json")
        self._was_waiting = False
        self._transcript_size: int | None = None
        self._undecided_call_ids: list[str] = []

    def is_waiting(self) -> bool:
        if not self._process.refresh():
            return False
        # The registry file may be partially written.
        with suppress(ValueError):
            self._was_waiting = json.loads(self._registry_path.read_bytes()).get("status") == "waiting"
        return self._was_waiting

    def is_undecided(self, call_id: str) -> bool:
        return call_id in self._list_undecided_call_ids()

    def find_call_id(self, requested_call: ToolCall) -> str | None:
        """Return the id of the first undecided call that matches `requested_call`.

        The hook's input has no call id. Claude Code requests permission for equal calls in order.
        """
        for call_id in self._list_undecided_call_ids():
            call = excerpts.find_tool_call(self._root.store, self._transcript_path, call_id)
            if call and _build_comparison_key(call) == _build_comparison_key(requested_call):
                return call_id
        return None

    def _list_undecided_call_ids(self) -> list[str]:
        size = os.path.getsize(self._transcript_path) if os.path.exists(self._transcript_path) else 0
        if size != self._transcript_size:
            turn = self._read_latest_turn()
            pending_calls = turn.pending_calls.items() if turn else ()
            self._transcript_size = size
            self._undecided_call_ids = [call_id for call_id, call in pending_calls if not call.is_running]
        return self._undecided_call_ids

    def _read_latest_turn(self) -> Turn | None:
        store = self._root.store
        with suppress_and_log("summarize a live transcript", OSError):
            for ref in store.list_transcripts([self._root], {self._transcript_path}).refs.values():
                return msgspec.json.decode(store.read_tail(ref, None).cursor.summary, type=TranscriptSummary).turn
        return None


def _build_comparison_key(call: ToolCall) -> ToolCall:
    return replace(call, id="", reason=None, plan=None, plan_file=None, directory=None)
