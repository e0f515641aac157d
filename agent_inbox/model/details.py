"""Data that is loaded on demand, for the selected card or a search. Timestamps are seconds since the epoch."""

from enum import StrEnum

from msgspec import Struct, field

from agent_inbox.model.card import Card
from agent_inbox.model.usage import Usage
from agent_inbox.model.work import FileChange, TestRunStatus


class ToolCallCounts(Struct, frozen=True):
    name: str
    call_count: int = field(name="calls")
    failure_count: int = field(name="failures")


class Todo(Struct, frozen=True):
    text: str
    status: str
    id: str = ""


class SubAgent(Struct, frozen=True):
    name: str
    depth: int
    state: str
    model: str | None
    usage: Usage | None
    id: str = ""
    """Empty if it comes from a host whose release cannot read a sub-agent's transcript."""
    call_id: str | None = None
    """The call that started it, if its own files name that."""
    first_prompt: str | None = None

    @property
    def label(self) -> str:
        """The name to display. Some agents title a sub-agent with its result, as JSON."""
        return (self.name.startswith("{") and self.first_prompt) or self.name


class TestRun(Struct, frozen=True):
    command: str
    status: TestRunStatus = field(name="outcome")
    timestamp: float | None = field(name="at")
    exit_code: int | None
    output_tail: str = field(name="last_lines")


class SessionDetails(Struct, frozen=True, kw_only=True):
    last_message: str | None = None
    agent_version: str | None = None
    turn_count: int = field(name="turns", default=0)
    sub_agents: tuple[SubAgent, ...] = field(name="agents", default=())
    """Each sub-agent follows its parent."""
    tools: tuple[ToolCallCounts, ...] = ()
    files: tuple[FileChange, ...] = ()
    transcript_paths: tuple[str, ...] = field(name="transcripts", default=())
    """The transcript files that still exist."""
    is_transcript_missing: bool = field(name="transcript_gone", default=False)
    resume_command: str | None = None


class WorkSummary(Struct, frozen=True, kw_only=True):
    """The data that requires a scan of the complete transcript."""

    plan: str | None = None
    todos: tuple[Todo, ...] = ()
    test_status: TestRunStatus | None = field(name="tested", default=None)
    test_runs: tuple[TestRun, ...] = ()
    """The latest runs, newest first."""
    omitted_run_count: int = field(name="earlier_runs", default=0)


class FileDiff(Struct, frozen=True):
    change: FileChange
    diff: str = ""
    """The hunks of each edit, in order."""
    notes: tuple[str, ...] = ()


class WorkingTree(Struct, frozen=True, kw_only=True):
    error: str | None = field(name="problem", default=None)
    checkout: str | None = None
    branch: str | None = None
    is_worktree: bool = False
    changes: tuple[tuple[str, str], ...] = ()
    """The change type of each uncommitted file, and its path relative to `checkout`."""
    diffs: tuple[FileDiff, ...] = ()
    is_truncated: bool = field(name="is_cut", default=False)


class StepKind(StrEnum):
    PROMPT = "prompt"
    REPLY = "reply"
    CALL = "call"
    FAILURE = "failure"
    RELAYED = "relayed"


TranscriptPosition = tuple[int, int]
"""The index of a conversation's file, counted from the latest, and an offset in that file."""


class TranscriptStep(Struct, frozen=True):
    kind: StepKind
    text: str
    position: TranscriptPosition = field(name="place")
    index: int = 0
    """The index among the steps of the same record."""
    timestamp: float | None = field(name="at", default=None)
    tool: str = ""
    output: str | None = None
    """`None` while a call has no result."""
    failed: bool = False
    call_id: str | None = None
    """Set for a call that starts a sub-agent."""
    agent_id: str | None = None
    """The sub-agent that the call started, if this transcript names it."""


class TranscriptPage(Struct, frozen=True):
    steps: tuple[TranscriptStep, ...] = ()
    """Oldest first."""
    end: TranscriptPosition | None = None
    start: TranscriptPosition | None = None
    """The end of the previous page, if there is one."""


class SearchHit(Struct, frozen=True):
    card_id: str = field(name="card")
    kind: StepKind
    snippet: str
    timestamp: float = field(name="at")
    offset: int | None
    """`None` for a first prompt from the index, or a prompt that remains only in the agent's prompt history."""


class SearchResults(Struct, frozen=True, kw_only=True):
    """The search matches outside the text of the cards."""

    paths: dict[str, tuple[str, ...]] = {}
    """By card id, the changed files whose paths contain a search term."""
    hits: dict[str, tuple[SearchHit, ...]] = {}
    orphaned_cards: tuple[Card, ...] = field(name="lost", default=())
    """The sessions that have hits but no other remaining data."""
    is_full_text_enabled: bool = field(name="has_text", default=False)
    has_more: bool = False
    unreachable_hosts: tuple[str, ...] = field(name="missing", default=())
