"""Reading a live session's pending calls, asks and latest messages from the end of its transcripts."""

from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from agent_inbox.discovery.content import excerpts
from agent_inbox.discovery.edits import resolve_path
from agent_inbox.discovery.entries import Entry, Failure, ToolCall, ToolKind
from agent_inbox.discovery.sessions import Session, Transcript
from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.discovery.summary import PendingCall, TurnOutcome
from agent_inbox.model.ask import Ask, AskKind, Choice
from agent_inbox.model.card import Evidence
from agent_inbox.observe.previews import build_preview
from agent_inbox.observe.state import TranscriptState

GENERIC_DIALOG_TEXT = "A dialog is open in the agent's terminal."
SUB_AGENT_NOTE = "A sub-agent asks."
_MAX_PLAN_BYTES = 1 << 20
_OUTCOME_DESCRIPTIONS = {
    TurnOutcome.OPEN: "a turn is open",
    TurnOutcome.FINISHED: "the last turn finished",
    TurnOutcome.INTERRUPTED: "the last turn was interrupted",
    TurnOutcome.FAILED: "the last turn failed",
    TurnOutcome.QUIET: "the last turn ended with no message",
}


class PendingCallRef(Struct, frozen=True):
    """A tool call that has no result yet, and the transcript that records it."""

    transcript: Transcript
    id: str
    call: PendingCall
    workspace: str | None

    @property
    def tool_call(self) -> ToolCall:
        """The call, with an absolute `directory` where the workspace is known."""
        call = read_tool_call(self.transcript, self.id) or ToolCall(self.id, self.call.name, "")
        return replace(call, directory=resolve_path(call.directory or ".", self.workspace)) if self.workspace else call


def read_tool_call(transcript: Transcript, call_id: str) -> ToolCall | None:
    return _read_tool_call_cached(transcript.store, transcript.path, call_id)


@lru_cache(256)
def _read_tool_call_cached(store: TranscriptStore, path: str, call_id: str) -> ToolCall | None:
    return excerpts.find_tool_call(store, path, call_id)


def read_latest_entry[E: Entry](transcript: Transcript, entry_type: type[E]) -> E | None:
    # The update time alone would not change after the clock is set back.
    turn = transcript.summary.turn
    version = transcript.summary.updated_at, turn and (turn.key, turn.outcome, turn.ended_at)
    return (
        cast("E | None", _read_latest_entry_cached(transcript.store, transcript.path, cast(Any, entry_type), version))
        if transcript.is_present
        else None
    )


@lru_cache(1024)
def _read_latest_entry_cached(store: TranscriptStore, path: str, entry_type: type[Any], _version: object) -> Any:
    return excerpts.find_latest_entry(store, path, entry_type)


def list_busy_sub_agents(session: Session, process_started_at: float | None) -> list[Transcript]:
    """Return the sub-agent transcripts that have an open turn and were written since `process_started_at`."""
    return [
        transcript
        for transcript in session.sub_agents
        if transcript.summary.turn
        and transcript.summary.turn.outcome is TurnOutcome.OPEN
        and (transcript.summary.updated_at or 0) >= (process_started_at or 0)
    ]


def list_pending_calls(session: Session | None, process_started_at: float | None = None) -> list[PendingCallRef]:
    """Return the pending calls, the main conversation's first, in call order within each transcript."""
    if session is None:
        return []
    transcripts = [
        session.main_transcript,
        *(
            transcript
            for transcript in list_busy_sub_agents(session, process_started_at)
            if transcript is not session.main_transcript
        ),
    ]
    return [
        PendingCallRef(transcript, call_id, call, transcript.summary.workspace or session.workspace)
        for transcript in transcripts
        for call_id, call in (transcript.summary.turn.pending_calls if transcript.summary.turn else {}).items()
    ]


def format_ambiguity_note(calls: list[PendingCallRef]) -> str:
    return f"{len(calls)} calls are pending, and it may be asking about another."


def build_ask(call: ToolCall, note: str | None = None) -> Ask:
    if call.questions:
        choices = tuple(option.label for option in call.questions[0].options)
        text = "\n".join(question.text for question in call.questions)
        return Ask(call.id, AskKind.QUESTION, text, choices, questions=call.questions, note=note)
    if call.plan is not None:
        plan = _read_plan(call)
        ask_id = f"{call.id}~{_hash_text(plan)}"
        return Ask(ask_id, AskKind.PLAN, plan, (Choice.APPROVE, Choice.DENY), note=note, inputs=call.inputs)
    preview = build_preview(call)
    diff = preview.diff or (call.change.format_diff() if call.change else call.diff)
    return Ask(
        call.id,
        AskKind.PERMISSION,
        call.subject or call.name,
        (Choice.ALLOW, Choice.DENY),
        call.name,
        diff,
        note=" ".join(filter(None, (note, preview.note, call.reason))) or None,
        inputs=(("directory", call.directory), *call.inputs)
        if call.kind is ToolKind.SHELL and call.directory
        else call.inputs,
        diff_hash=_hash_text(f"{preview.note}{diff}") if diff else "",
    )


def _hash_text(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))[:8]


def add_persistent_choice(ask: Ask, rule: str | None, *, accepts_edits: bool = False) -> Ask:
    """Return `ask` with the "allow always" or "approve and accept edits" choice, if its transport offers one."""
    if ask.kind is AskKind.PERMISSION and rule:
        return replace(ask, choices=(Choice.ALLOW, Choice.ALLOW_ALWAYS, Choice.DENY), rule=rule)
    if ask.kind is AskKind.PLAN and accepts_edits:
        return replace(ask, choices=(Choice.APPROVE, Choice.APPROVE_EDITS, Choice.DENY))
    return ask


def _read_plan(call: ToolCall) -> str:
    """Return the plan file's current content, which is what an approval applies to, or else the recorded plan."""
    if call.plan_file and call.plan_file.endswith(".md"):
        path = Path(call.plan_file)
        try:
            if path.is_file() and not path.is_symlink() and path.stat().st_size < _MAX_PLAN_BYTES:
                return path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError, ValueError:
            pass
    return call.plan or "The plan is not in the transcript."


def get_transcript_state(
    session: Session | None, *, is_alive: bool, process_started_at: float | None = None
) -> TranscriptState:
    """Return the state at the end of the transcripts of `session`. Their text is read only if `is_alive`."""
    if session is None:
        return TranscriptState()
    turn = session.turn
    return TranscriptState(
        outcome=turn.outcome if turn else None,
        turn_started_at=turn.started_at if turn else None,
        turn_ended_at=turn.ended_at if turn else None,
        updated_at=session.updated_at,
        may_have_ended=bool(turn and turn.possible_end_at),
        busy_sub_agent_count=len(list_busy_sub_agents(session, process_started_at)) if is_alive else 0,
        failure=build_failure_ask(session) if is_alive else None,
        question=_find_open_question(session) if is_alive else None,
    )


def build_failure_ask(session: Session) -> Ask | None:
    turn = session.turn
    if turn is None or turn.outcome is not TurnOutcome.FAILED:
        return None
    failure = read_latest_entry(session.main_transcript, Failure) or Failure("The request failed.")
    resets_at = failure.resets_at
    if failure.is_usage_limit and resets_at is None:
        quotas = filter(
            None, (session.main_transcript.summary.quota, *session.main_transcript.summary.other_quotas.values())
        )
        windows = (window for quota in quotas for window in quota.windows)
        reset_times = [window.resets_at or 0 for window in windows if (window.used_percent or 0) >= 100]
        resets_at = max(reset_times, default=None) or None
    ask_id = f"failure-{turn.key & 0xFFFFFFFFFFFF:x}"
    return Ask(
        ask_id,
        AskKind.FAILURE,
        failure.text,
        (Choice.CONTINUE,),
        usage_limit=failure.is_usage_limit,
        resets_at=resets_at,
    )


def _find_open_question(session: Session) -> Ask | None:
    calls = (
        read_tool_call(session.main_transcript, call_id)
        for call_id in session.main_transcript.summary.open_question_ids
    )
    call = next(filter(None, calls), None)
    return replace(build_ask(call, "The agent does not stop for this question."), is_blocking=False) if call else None


def build_transcript_evidence(session: Session) -> Evidence:
    turn = session.turn
    finding = _OUTCOME_DESCRIPTIONS[turn.outcome] if turn else "no turn yet"
    if turn and turn.possible_end_at:
        finding = "the last turn has no end mark"
    if turn and turn.pending_calls:
        finding += ", with no result yet for " + ", ".join(call.name for call in turn.pending_calls.values())
    if not session.main_transcript.is_present:
        finding += "; the file has since been deleted"
    return Evidence("transcript", finding, session.updated_at)
