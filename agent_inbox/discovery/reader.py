"""The base class of readers, which convert one transcript's records into a summary, responses and turns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from agent_inbox.credentials import mask_credentials
from agent_inbox.discovery.edits import Edit, add_line_counts, resolve_path
from agent_inbox.discovery.summary import (
    UNKNOWN_ORIGIN,
    PendingCall,
    ResponseRow,
    TranscriptSummary,
    Turn,
    TurnOutcome,
    TurnRow,
)
from agent_inbox.text import truncate_line

TokenCount = Annotated[int, Meta(ge=0, le=1 << 40)] | None
RAW_NULL = msgspec.Raw(b"null")
UNKNOWN_MODEL = "unknown"
MAX_TITLE_LENGTH = 120
_MAX_UNKNOWN_RECORD_TYPES = 20
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MAX_TIMESTAMP = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


def hash_identity(identity: str) -> int:
    """Return the deduplication key for `identity`. Stored history depends on this hash, so it must never change."""
    return xxh3_64_intdigest(identity.encode(errors="replace")) - (1 << 63)


def parse_timestamp(text: str | None) -> float | None:
    try:
        parsed_datetime = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    seconds = (parsed_datetime - (_EPOCH if parsed_datetime.tzinfo else _NAIVE_EPOCH)).total_seconds()
    return seconds if 0 <= seconds < _MAX_TIMESTAMP else None


def decode_as[T](raw: msgspec.Raw | bytes | str, expected_type: type[T]) -> T | None:
    """Decode a deferred field as `expected_type`, or return `None` if it does not match."""
    try:
        return msgspec.json.decode(raw, type=expected_type, strict=False)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return None


def format_title(text: str) -> str:
    """Return `text` as a title. Credentials are masked before truncation, since a partial one is not detected."""
    return truncate_line(mask_credentials(text.lstrip()[: MAX_TITLE_LENGTH * 8]), MAX_TITLE_LENGTH)


def decode_field(raw: msgspec.Raw) -> Any:
    """Decode a deferred field of any type."""
    return decode_as(raw, object)


def strip_diffs(edits: Iterable[Edit]) -> list[Edit]:
    """Keep only paths and line counts: reader state is stored in history.db, which must hold no file content."""
    return [replace(edit, diff="", note=None) for edit in edits]


class EmptyReaderState(Struct):
    pass


class Reader[R, S: Struct](ABC):
    """Reads one transcript, independently of all others. Only `summary` and `state` persist between reads."""

    signature: ClassVar[str]
    """`NAME/VERSION`, as history.db stores it. Raise the version to have existing transcripts read again."""
    has_sessions: ClassVar[bool] = True
    """Whether it reads a transcript, instead of metadata about other transcripts."""
    is_workspace_marker: ClassVar[bool] = False
    """Whether its key contains the name of the workspace that it reads, so that `forget` must hash the key too."""
    private_state_fields: ClassVar[tuple[str, ...] | None] = None
    """The attributes of `state` that can hold text or paths. If None, `forget` keeps only numbers and flags."""
    state_type: type[S]

    def __init__(self, path: str, modified_at: float, summary: bytes | None = None, state: bytes | None = None) -> None:
        self.path = path
        self.modified_at = modified_at
        self.summary = msgspec.json.decode(summary, type=TranscriptSummary) if summary else TranscriptSummary()
        self.state = msgspec.json.decode(state, type=self.state_type) if state else self.state_type()
        self.responses: list[ResponseRow] = []
        self.turns: list[Turn] = []
        self.shared_metadata: dict[str, str] = {}
        """Metadata that this transcript holds for other transcripts, such as their titles."""
        if self.summary.turn:
            self.set_current_turn(self.summary.turn)

    @abstractmethod
    def read_records(self, records: list[R]) -> None: ...

    def record_activity(self, record_time: str | float | None) -> float:
        """Update the summary's activity times with `record_time`, in ISO 8601 or epoch seconds.

        Return it in seconds, by default the latest time so far.
        """
        summary = self.summary
        timestamp = parse_timestamp(record_time) if isinstance(record_time, str) else record_time
        if timestamp is None:
            timestamp = summary.updated_at or summary.started_at or self.modified_at
        if summary.updated_at is None or timestamp > summary.updated_at:
            summary.updated_at = timestamp
            if summary.started_at is None:
                summary.started_at = timestamp
        return timestamp

    def count_unknown_record(self, record_type: str | None) -> None:
        counts = self.summary.unknown_record_counts
        type_name = truncate_line(record_type or "(no type)", 40)
        if type_name in counts or len(counts) < _MAX_UNKNOWN_RECORD_TYPES:
            counts[type_name] = counts.get(type_name, 0) + 1

    def record_prompt(self, text: str) -> None:
        self.summary.has_conversation = True
        if not self.summary.first_prompt:
            self.summary.first_prompt = format_title(text) or None

    def record_response(
        self,
        identity: str,
        timestamp: float,
        model: str | None,
        tokens: tuple[int, int, int, int, int],
        *,
        origin_rank: int = UNKNOWN_ORIGIN,
        speed: str = "",
        endpoint: str = "",
        recorded_cost: float = 0,
        completeness: int | None = None,
        line_hash: int | None = None,
        placeholder_turn_key: int | None = None,
    ) -> None:
        """Record a response. `tokens` is uncached input, cache read, cache write, its one-hour part, and output.

        Of several versions with one `identity`, the one with the highest `completeness` counts; it defaults to the
        output token count. schema.py describes `endpoint` and `recorded_cost`.
        """
        if any(tokens):
            self.summary.has_conversation = True
            completeness = tokens[4] if completeness is None else completeness
            self.responses.append(
                (
                    hash_identity(identity),
                    timestamp,
                    origin_rank,
                    completeness,
                    line_hash or 0,
                    placeholder_turn_key or 0,
                    model or UNKNOWN_MODEL,
                    speed,
                    *tokens,
                    endpoint,
                    recorded_cost,
                )
            )

    def begin_turn(self, identity: str, timestamp: float, origin_rank: int = UNKNOWN_ORIGIN) -> Turn:
        self.end_turn(TurnOutcome.QUIET, self.summary.turn.possible_end_at if self.summary.turn else None)
        return self.set_current_turn(Turn(hash_identity(identity), timestamp, origin_rank))

    def set_current_turn(self, turn: Turn) -> Turn:
        self.summary.turn = turn
        self.turns.append(turn)
        return turn

    def get_open_turn(self) -> Turn | None:
        turn = self.summary.turn
        return turn if turn and turn.outcome is TurnOutcome.OPEN else None

    def end_turn(self, outcome: TurnOutcome, timestamp: float | None) -> None:
        if turn := self.get_open_turn():
            turn.outcome, turn.ended_at, turn.pending_calls, turn.possible_end_at = outcome, timestamp, {}, None

    def begin_call(self, turn: Turn, call_id: str, tool_name: str, timestamp: float) -> None:
        if call_id not in turn.pending_calls:
            turn.pending_calls[call_id] = PendingCall(tool_name, timestamp)
            self.count_call(tool_name)

    def end_call(self, call_id: str | None, *, failed: bool = False) -> PendingCall | None:
        turn = self.summary.turn
        call = turn.pending_calls.pop(call_id, None) if turn and call_id else None
        if call and failed:
            self.count_call(call.name, call_count=0, failed=True)
        return call

    def count_call(self, tool_name: str, *, call_count: int = 1, failed: bool = False) -> None:
        if turn := self.summary.turn:
            counts = turn.call_counts.setdefault(tool_name, [0, 0])
            counts[0] += call_count
            counts[1] += failed

    def record_edits(self, edits: Iterable[Edit], key_prefix: str = "") -> None:
        turn = self.summary.turn
        if turn is None:
            return
        for edit in edits:
            path = resolve_path(edit.path, self.summary.workspace)
            if not self.is_plan_file(path):
                added, removed = turn.edit_counts.get(key_prefix + path, (0, 0))
                counts = [add_line_counts(added, edit.added), add_line_counts(removed, edit.removed)]
                turn.edit_counts[key_prefix + path] = counts

    def is_plan_file(self, path: str) -> bool:
        """Return whether `path` is the agent's plan file, which does not count as a project edit."""
        return False

    def build_turn_rows(self) -> list[TurnRow]:
        """Return a row for each changed turn, except an open turn that has no reply yet."""
        encode = msgspec.json.encode
        return [
            (
                turn.key,
                turn.started_at,
                turn.origin_rank,
                sum(call_count + failure_count for call_count, failure_count in turn.call_counts.values())
                + len(turn.edit_counts),
                turn.has_response_ids,
                turn.ended_at or turn.possible_end_at,
                turn.outcome.value,
                encode(turn.call_counts),
                encode(turn.edit_counts),
            )
            for turn in self.turns
            if turn.has_reply or turn.outcome is not TurnOutcome.OPEN
        ]
