"""Reads pi sessions. Spend is the sum over all branches and summaries."""

from typing import Annotated

from msgspec import Meta, Raw, Struct, field

from agent_inbox.discovery.edits import Edit, resolve_path
from agent_inbox.discovery.entries import CallResult, get_applied_edits
from agent_inbox.discovery.jsonl.reader import JsonlReader
from agent_inbox.discovery.reader import (
    RAW_NULL,
    TokenCount,
    decode_as,
    format_title,
    hash_identity,
    parse_timestamp,
    strip_diffs,
)
from agent_inbox.discovery.summary import INHERITED, UNKNOWN_ORIGIN, TurnOutcome
from agent_inbox.providers.pi import layout
from agent_inbox.providers.pi.edits import EDIT_TOOLS, parse_call_edits, parse_result_edits
from agent_inbox.providers.pi.prompts import extract_user_input
from agent_inbox.text import truncate_line

_OUTCOMES_BY_STOP_REASON = {
    "stop": TurnOutcome.FINISHED,
    "length": TurnOutcome.FINISHED,
    "error": TurnOutcome.FAILED,
    "aborted": TurnOutcome.INTERRUPTED,
}
_IGNORED_RECORD_TYPES = frozenset(
    {"thinking_level_change", "compaction", "branch_summary", "usage", "custom", "custom_message", "label"}
    | {"context_edit"}
)
_BUILT_IN_TOOLS = frozenset({"read", "bash", "powershell", "edit", "write", "grep", "find", "ls"})


class Cost(Struct, gc=False):
    # A router model with no fixed price records a negative cost.
    total: Annotated[float, Meta(lt=1e6)] | None = None


class Usage(Struct, gc=False, rename="camel"):
    input: TokenCount = None
    output: TokenCount = None
    cache_read: TokenCount = None
    cache_write: TokenCount = None
    cache_write1h: TokenCount = None
    cost: Cost | None = None


class Part(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    text: Raw = RAW_NULL
    arguments: Raw = RAW_NULL


class Message(Struct, gc=False, rename="camel"):
    role: str | None = None
    content: str | list[Part] | None = None
    provider: str | None = None
    model: str | None = None
    usage: Usage | None = None
    response_id: str | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    details: Raw = RAW_NULL


class Record(Struct, gc=False, rename="camel"):
    type: str | None = None
    id: str | None = None
    timestamp: str | None = None
    message: Message | None = None
    usage: Usage | None = None
    model: str | None = None
    provider: str | None = None
    model_id: str | None = None
    name: str | None = None
    cwd: str | None = None


class PiReaderState(Struct, omit_defaults=True):
    planned_edits: dict[str, list[Edit]] = field(name="writes", default={})
    """What each pending edit or write will change."""
    edited_path_hashes: set[int] = set()
    """A result does not say whether a write replaced a file, but a file that was edited before exists."""
    provider: str | None = None
    """The provider of the session's current model."""
    is_continuing: bool = False
    """A result of the latest response cannot end the turn, so the model will be called again."""


class PiReader(JsonlReader[Record, PiReaderState]):
    signature = layout.TRANSCRIPT_SIGNATURE
    record_type = Record
    state_type = PiReaderState
    private_state_fields = ("planned_edits",)

    def read_records(self, records: list[Record]) -> None:
        summary = self.summary
        for record in records:
            if summary.session_id is None:
                self._identify_session(record if record.type == "session" else Record())
            if record.type == "message" and record.message:
                self._read_message(record, record.message)
            elif record.type == "model_change":
                summary.model = record.model_id or summary.model
                self.state.provider = record.provider or self.state.provider
                summary.opened_at = parse_timestamp(record.timestamp)
            elif record.type == "session_info":
                summary.custom_title = format_title(record.name or "") or None
            elif record.type != "session" and record.type not in _IGNORED_RECORD_TYPES:
                self.count_unknown_record(record.type)
            if record.usage:
                self._record_usage(record, record.usage, None, record, self.record_activity(record.timestamp))
                if record.type == "compaction":
                    summary.context_tokens = None

    def _identify_session(self, header: Record) -> None:
        summary = self.summary
        summary.session_id = header.id or truncate_line(self.path.removesuffix(".jsonl").rpartition("_")[2])
        summary.workspace, summary.model, self.state.provider = header.cwd, header.model_id, header.provider
        summary.started_at = summary.updated_at = parse_timestamp(header.timestamp)

    def _get_origin_rank(self, timestamp: float) -> int:
        """Return the origin rank of a record. The records that a fork copies are older than its header."""
        return INHERITED if timestamp < (self.summary.started_at or 0) else UNKNOWN_ORIGIN

    def _read_message(self, record: Record, message: Message) -> None:
        timestamp = self.record_activity(record.timestamp)
        if message.role == "user":
            parts = message.content or ""
            text = parts if isinstance(parts, str) else "\n".join(decode_as(part.text, str) or "" for part in parts)
            self.record_prompt(extract_user_input(text))
            self.begin_turn(f"pi:{record.id}:{record.timestamp}", timestamp, self._get_origin_rank(timestamp))
        elif message.role == "assistant":
            self._read_assistant_message(record, message, timestamp)
        elif message.role == "toolResult":
            self._read_result(message, timestamp)
        if message.usage:
            self._record_usage(record, message.usage, message.response_id, message, timestamp)

    def _read_assistant_message(self, record: Record, message: Message, timestamp: float) -> None:
        summary, usage = self.summary, message.usage
        summary.model = message.model or summary.model
        self.state.provider, self.state.is_continuing = message.provider or self.state.provider, False
        if usage and (context_tokens := (usage.input or 0) + (usage.cache_read or 0) + (usage.cache_write or 0)):
            summary.context_tokens = context_tokens
        turn = self.get_open_turn() or self.begin_turn(
            f"pi:{record.id}:{record.timestamp}", timestamp, self._get_origin_rank(timestamp)
        )
        turn.has_reply, turn.possible_end_at = True, None
        for part in message.content if isinstance(message.content, list) else ():
            if part.type == "toolCall" and part.id:
                self.begin_call(turn, part.id, part.name or "tool", timestamp)
                if part.name in EDIT_TOOLS:
                    edits = parse_call_edits(part.name, decode_as(part.arguments, dict) or {})
                    self.state.planned_edits[part.id] = strip_diffs(edits)
        if outcome := _OUTCOMES_BY_STOP_REASON.get(message.stop_reason or ""):
            self.end_turn(outcome, timestamp)
            self.state.planned_edits = {}

    def _read_result(self, message: Message, timestamp: float) -> None:
        call = self.end_call(message.tool_call_id, failed=bool(message.is_error))
        planned_edits = self.state.planned_edits.pop(message.tool_call_id or "", None)
        if planned_edits and not message.is_error:
            path_hash = hash_identity(resolve_path(planned_edits[0].path, self.summary.workspace))
            edits = parse_result_edits(decode_as(message.details, dict) or {})
            is_overwrite = path_hash in self.state.edited_path_hashes
            self.state.edited_path_hashes.add(path_hash)
            result = CallResult("", edits=edits, is_applied=True, is_overwrite=is_overwrite)
            self.record_edits(get_applied_edits(planned_edits, result))
        # An extension can end the turn from one of its tools, or by blocking a call. That writes no record, and
        # happens only if every result of the response requests it.
        self.state.is_continuing |= bool(call and call.name in _BUILT_IN_TOOLS and not message.is_error)
        if (turn := self.get_open_turn()) and not turn.pending_calls and not self.state.is_continuing:
            turn.possible_end_at = timestamp

    def _record_usage(
        self, record: Record, usage: Usage, response_id: str | None, source: Record | Message, timestamp: float
    ) -> None:
        cache_write = usage.cache_write or 0
        tokens = (
            usage.input or 0,
            usage.cache_read or 0,
            cache_write,
            min(cache_write, usage.cache_write1h or 0),
            usage.output or 0,
        )
        # Entry ids are short enough to repeat, and the oldest files have none.
        identity = response_id or f"{record.id or tokens}:{record.timestamp}"
        self.record_response(
            f"pi:{identity}",
            timestamp,
            source.model or self.summary.model,
            tokens,
            origin_rank=self._get_origin_rank(timestamp),
            endpoint=source.provider or self.state.provider or "",
            recorded_cost=max((usage.cost and usage.cost.total) or 0, 0),
        )
