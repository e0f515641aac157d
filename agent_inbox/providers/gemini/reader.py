"""Reads Gemini CLI chats. Spend is the last version of every reply ever written, whatever was removed later."""

import os
import re
from typing import Any, TypedDict

from msgspec import Raw, Struct, field

from agent_inbox.discovery.jsonl.reader import JsonlReader
from agent_inbox.discovery.reader import (
    RAW_NULL,
    TokenCount,
    decode_as,
    decode_field,
    format_title,
    parse_timestamp,
)
from agent_inbox.discovery.shared_metadata import build_store_directory_key, build_workspace_hash_key
from agent_inbox.discovery.summary import Turn, TurnOutcome
from agent_inbox.providers.gemini import layout
from agent_inbox.providers.gemini.edits import EDIT_TOOLS, parse_edits
from agent_inbox.providers.gemini.prompts import SHELL_COMMAND, extract_user_input
from agent_inbox.text import sanitize_text

_PLAN_DIRECTORY = re.compile(r"/tmp/[^/]+/(?:[^/]+/)?plans/[^/]+\Z")
_MESSAGE_TYPES = frozenset({"user", "gemini", "info", "warning", "error"})
_FAILED_COMMAND = re.compile(rb"\\nExit Code: -?[1-9]")


class Tokens(Struct, gc=False):
    input: TokenCount = None
    cached: TokenCount = None
    output: TokenCount = None
    thoughts: TokenCount = None
    tool: TokenCount = None


class Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    function_response: Raw = RAW_NULL


class ToolCall(Struct, gc=False, rename="camel"):
    id: str | None = None
    name: str | None = None
    status: str | None = None
    timestamp: str | None = None
    args: Raw = RAW_NULL
    result: Raw = RAW_NULL
    result_display: Raw = RAW_NULL


class EditDisplay(TypedDict, total=False):
    """The keys of `resultDisplay` that describe an edit. The others include complete file contents."""

    filePath: Any
    fileDiff: Any


class Patch(Struct, rename="camel"):
    remove_ids: list[str] | None = None


class Record(Struct, gc=False, rename="camel"):
    """A header, a message or an update. A legacy file is one header that holds its messages."""

    id: str | None = None
    timestamp: str | None = None
    type: str | None = None
    content: str | list[Part | str] | Part | None = None
    display_content: str | list[Part | str] | Part | None = None
    model: str | None = None
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] | None = None
    session_id: str | None = None
    project_hash: str | None = None
    start_time: str | None = None
    last_updated: str | None = None
    kind: str | None = None
    summary: str | None = None
    messages: list[Record] | None = None
    update: Record | None = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")


class GeminiReaderState(Struct, omit_defaults=True):
    chat_id: str | None = field(name="own_id", default=None)
    prompt_id: str | None = None
    ended_call_ids: list[str] = field(name="ended_calls", default=[])
    previous_turn: Turn | None = field(name="turn_before", default=None)
    """Retained until a reply shows whether the latest prompt is user input or was restated by compression."""


class ChatReader(JsonlReader[Record, GeminiReaderState]):
    signature = layout.CHAT_SIGNATURE
    record_type = Record
    state_type = GeminiReaderState
    private_state_fields = ("previous_turn",)

    def read_records(self, records: list[Record]) -> None:
        for record in records:
            if self.state.chat_id is None:
                self._identify_session(record)
            if record.update:
                self._read_metadata(record.update)
                for message in record.update.messages or ():
                    self._record_usage(message, parse_timestamp(message.timestamp) or self.record_activity(None))
            elif record.id:
                self._read_message(record)
            elif record.session_id:
                self._read_metadata(record)
                for message in record.messages or ():
                    self._read_message(message)
            elif record.rewind_to:
                # An error or Esc removes the open turn's prompt. With no open turn, the user rewound the chat.
                self.summary.turn = self.get_open_turn()
                self.end_turn(TurnOutcome.INTERRUPTED, None)
            elif record.patch:
                if self.state.prompt_id in (record.patch.remove_ids or ()):
                    self.end_turn(TurnOutcome.INTERRUPTED, None)
            else:
                self.count_unknown_record(record.type)

    def is_plan_file(self, path: str) -> bool:
        store_root = self.path.rpartition("/chats/")[0].rpartition("/tmp/")[0]
        plan_directory = _PLAN_DIRECTORY.search(path)
        root = path[: plan_directory.start()] if plan_directory else None
        return root is not None and (root == store_root or root.endswith("/.gemini"))

    def _identify_session(self, header: Record) -> None:
        summary, (directory, name) = self.summary, os.path.split(self.path)
        self.state.chat_id = chat_id = header.session_id or sanitize_text(name.partition(".")[0])
        project_directory, _, subdirectory = f"{directory}/".rpartition("/chats/")
        parent_id = sanitize_text(subdirectory.partition("/")[0])
        summary.session_id, summary.agent_id = (parent_id, chat_id) if parent_id else (chat_id, None)
        summary.is_scripted = header.kind == "subagent"
        summary.workspace_keys = [
            build_workspace_hash_key(header.project_hash or ""),
            build_store_directory_key(project_directory),
        ]
        summary.started_at = summary.opened_at = parse_timestamp(header.start_time)

    def _read_metadata(self, update: Record) -> None:
        if update.summary:
            self.summary.title = format_title(update.summary)
        elif opened_at := parse_timestamp(update.last_updated):
            self.summary.opened_at = opened_at

    def _read_message(self, message: Record) -> None:
        timestamp = self.record_activity(message.timestamp)
        turn = self.summary.turn
        self._record_usage(message, timestamp)
        if message.type not in _MESSAGE_TYPES:
            self.count_unknown_record(message.type)
        if turn and timestamp < turn.started_at:
            return
        if message.type == "gemini":
            self._read_reply(message, timestamp)
        elif message.type == "user":
            text = _parse_user_input(message.display_content or message.content)
            if text is not None and not SHELL_COMMAND.match(text) and message.id != self.state.prompt_id:
                self._read_prompt(message, text, timestamp)
        elif message.type == "error":
            if turn and turn.outcome is TurnOutcome.INTERRUPTED and turn.ended_at is None:
                turn.outcome = TurnOutcome.OPEN  # Its prompt was removed because of this error.
            self.end_turn(TurnOutcome.FAILED, timestamp)
        elif message.type == "info" and message.content == "Request cancelled.":
            self.end_turn(TurnOutcome.INTERRUPTED, timestamp)
        elif isinstance(message.content, str) and message.content.endswith("The request has been halted."):
            self.end_turn(TurnOutcome.FAILED, timestamp)

    def _read_prompt(self, message: Record, text: str, timestamp: float) -> None:
        state = self.state
        state.previous_turn = self.summary.turn
        state.prompt_id, state.ended_call_ids = message.id, []
        self.record_prompt(text)
        self.begin_turn(f"gemini:{state.chat_id}:{message.id}", timestamp)

    def _read_reply(self, message: Record, timestamp: float) -> None:
        summary, state = self.summary, self.state
        turn = summary.turn
        if message.model is None and message.tokens is None:
            # Compression restates recent turns under new ids: the prompt before this reply was not typed.
            if turn and not turn.has_reply:
                summary.turn = state.previous_turn and self.set_current_turn(state.previous_turn)
            return
        turn = turn or self.begin_turn(f"gemini:{state.chat_id}:{message.id}", timestamp)
        turn.has_reply, state.previous_turn, turn.possible_end_at = True, None, None
        summary.model = message.model or summary.model
        summary.context_tokens = (message.tokens and message.tokens.input) or summary.context_tokens
        if turn.outcome in (TurnOutcome.FINISHED, TurnOutcome.QUIET):
            # A reply is first written without its calls, so the turn only appeared to have ended.
            turn.outcome, turn.ended_at = TurnOutcome.OPEN, None
        if not message.tool_calls:
            if message.content:
                self.end_turn(TurnOutcome.FINISHED, timestamp)
            elif turn.outcome is TurnOutcome.OPEN:
                turn.possible_end_at = timestamp
            return
        for call in message.tool_calls:
            if call.id and call.id not in state.ended_call_ids:
                self._read_call(turn, call.id, call, timestamp)
        # The model is not called again after every call of a reply was cancelled.
        if turn.outcome is TurnOutcome.OPEN and all(call.status == "cancelled" for call in message.tool_calls):
            turn.possible_end_at = self.summary.updated_at

    def _read_call(self, turn: Turn, call_id: str, call: ToolCall, timestamp: float) -> None:
        self.begin_call(turn, call_id, call.name or "tool", timestamp)
        if call.status not in ("success", "error", "cancelled"):
            return
        ended_at = self.record_activity(call.timestamp)
        self.state.ended_call_ids.append(call_id)
        # A command that exits non-zero still has the status "success".
        nonzero_exit_match = call.name == "run_shell_command" and _FAILED_COMMAND.search(bytes(call.result)[-400:])
        self.end_call(call_id, failed=call.status != "success" or bool(nonzero_exit_match))
        if call.status != "success":
            return
        if call.name in EDIT_TOOLS:
            arguments, display = decode_as(call.args, dict) or {}, decode_as(call.result_display, EditDisplay) or {}
            self.record_edits(parse_edits(call.name, arguments, decode_field(call.result), dict(display)))
        elif call.name == "complete_task":
            self.end_turn(TurnOutcome.FINISHED, ended_at)

    def _record_usage(self, message: Record, timestamp: float) -> None:
        if (tokens := message.tokens) and message.id:
            cached = min(tokens.cached or 0, tokens.input or 0)
            uncached = (tokens.input or 0) - cached + (tokens.tool or 0)
            counts = uncached, cached, 0, 0, (tokens.output or 0) + (tokens.thoughts or 0)
            # With equal completeness the last version wins, and a converted file outranks the legacy one.
            identity = f"gemini:{self.state.chat_id}:{message.id}"
            self.record_response(
                identity,
                timestamp,
                message.model or self.summary.model,
                counts,
                completeness=int(not self.is_single_document),
            )


class LegacyChatReader(ChatReader):
    signature = layout.LEGACY_CHAT_SIGNATURE
    is_single_document = True


def _parse_user_input(content: str | list[Part | str] | Part | None) -> str | None:
    """Return the text of a user message, or `None` if `content` holds tool results or injected context."""
    parts = [Part(part) if isinstance(part, str) else part for part in _list_parts(content)]
    if any(part.function_response != RAW_NULL for part in parts):
        return None
    return extract_user_input("\n".join(part.text for part in parts if part.text))


def _list_parts(content: str | list[Part | str] | Part | None) -> list[Part | str]:
    return content if isinstance(content, list) else [content] if content else []
