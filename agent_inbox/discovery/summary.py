"""The provider-independent data that readers extract from a transcript. It includes no message text."""

from enum import StrEnum
from typing import Final

from msgspec import Struct, field

# Origin ranks: the evidence that a response or turn originated in a transcript. The lowest rank among duplicates wins.
ORIGINAL: Final = 0
UNKNOWN_ORIGIN: Final = 1
INHERITED: Final = 2

AGENT_SEPARATOR: Final = "\0"
"""In a key of `Turn.call_counts` or `.edit_counts`, follows the id of a sub-agent whose transcript takes precedence."""


class TurnOutcome(StrEnum):
    OPEN = "open"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    QUIET = "quiet"
    """Ended without a final message."""


class PendingCall(Struct, omit_defaults=True, gc=False):
    """A tool call that has no result yet."""

    name: str
    started_at: float = field(name="at")
    is_running: bool = field(name="running", default=False)
    """Whether the call has passed its permission check."""


class Turn(Struct, omit_defaults=True):
    key: int
    started_at: float = field(name="started")
    origin_rank: int = field(name="standing", default=UNKNOWN_ORIGIN)
    outcome: TurnOutcome = TurnOutcome.OPEN
    ended_at: float | None = field(name="ended", default=None)
    has_reply: bool = field(name="replied", default=False)
    has_response_ids: bool = field(name="itemised", default=False)
    """Whether its responses have ids. If so, the counter-derived rows for this turn are ignored in every transcript."""
    pending_calls: dict[str, PendingCall] = field(name="pending", default={})
    call_counts: dict[str, list[int]] = field(name="calls", default={})
    """Call and failure counts, by tool. See `AGENT_SEPARATOR` for the keys."""
    edit_counts: dict[str, list[int | None]] = field(name="edits", default={})
    """Lines added and removed, by path."""
    possible_end_at: float | None = field(name="possible_end", default=None)
    """For an open turn: the timestamp of a final record that may have ended it without an end marker."""


class RateLimitWindow(Struct, frozen=True):
    used_percent: float | None = None
    window_minutes: int | None = None
    resets_at: float | None = None


class QuotaSample(Struct, frozen=True):
    timestamp: float = field(name="at")
    windows: tuple[RateLimitWindow, ...]
    name: str | None = None
    """The label of a separate quota, such as one model's."""


class TranscriptSummary(Struct, omit_defaults=True):
    """The session metadata extracted from one transcript."""

    session_id: str | None = None
    """For a sub-agent: the id of its parent session or parent sub-agent."""
    agent_id: str | None = None
    is_auxiliary: bool = field(name="side", default=False)
    """Whether it holds only the agent's internal requests, such as a warm-up or a review, and no conversation."""
    has_conversation: bool = field(name="conversation", default=False)
    is_scripted: bool = field(name="scripted", default=False)
    custom_title: str | None = field(name="name", default=None)
    """The title that the user set."""
    title: str | None = None
    first_prompt: str | None = None
    workspace: str | None = None
    workspace_keys: list[str] = field(name="workspace_hints", default=[])
    """Keys of the shared metadata that may name the workspace."""
    branch: str | None = None
    remote_hash: int | None = None
    """Identifies the workspace's git remote. The URL itself may hold credentials."""
    model: str | None = None
    version: str | None = None
    started_at: float | None = field(name="started", default=None)
    updated_at: float | None = field(name="updated", default=None)
    opened_at: float | None = field(name="touched", default=None)
    """When a process last opened the session, if the agent records that."""
    context_tokens: int | None = None
    context_window: int | None = None
    quota: QuotaSample | None = None
    """The account's quota."""
    other_quotas: dict[str, QuotaSample] = {}
    """Separate quotas, by limit id."""
    turn: Turn | None = None
    """The latest turn."""
    open_question_ids: list[str] = field(name="open_questions", default=[])
    """Ids of unanswered questions that do not block their turn."""
    are_approvals_disabled: bool = field(name="never_asks", default=False)
    """Whether the session's approval policy disables permission prompts."""
    is_forgotten: bool = field(name="forgotten", default=False)
    corrupt_line_count: int = field(name="damaged_lines", default=0)
    unknown_record_counts: dict[str, int] = field(name="unknown_records", default={})


ResponseRow = tuple[int, float, int, int, int, int, str, str, int, int, int, int, int, str, float]
"""A row of `responses`, without its file id. There can be millions, so it is a plain tuple, with 0 for NULL."""

TurnRow = tuple[int, float, int, int, bool, float | None, str, bytes, bytes]
"""A row of `turns`, without its file id."""
