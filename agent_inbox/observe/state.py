"""Deriving a session's state from its evidence. The functions here are pure."""

from enum import Enum, auto

from msgspec import Struct

from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.model.ask import Ask
from agent_inbox.model.card import Evidence, Pane
from agent_inbox.model.states import SessionState


class Liveness(Enum):
    ALIVE = auto()
    DEAD = auto()
    UNKNOWN = auto()


class ReportedStatus(Enum):
    """The activity that the agent, or its screen, reports."""

    BUSY = auto()
    IDLE = auto()
    BLOCKED = auto()
    UNREPORTED = auto()
    """No status is reported, and an open turn means that the agent is working."""
    AMBIGUOUS = auto()
    """No status is reported, and an open turn may mean either working or waiting."""


class Observation(Struct, frozen=True, kw_only=True):
    """The evidence that the live sources provide about one session."""

    provider: str = ""
    session_id: str = ""
    liveness: Liveness
    status: ReportedStatus = ReportedStatus.UNREPORTED
    reported_at: float | None = None
    """When the agent began to report `status`."""
    ask: Ask | None = None
    unknown_reason: str = ""
    """Which evidence is missing, if the state turns out to be unknown."""
    is_suspended: bool = False
    is_scripted: bool = False
    """Whether the owning process has no terminal."""
    process_started_at: float | None = None
    """When the owning process started."""
    evidence: tuple[Evidence, ...] = ()
    labels: tuple[str, ...] = ()
    pid: int | None = None
    pane: Pane | None = None
    possible_panes: tuple[Pane, ...] = ()
    workspace: str | None = None
    title: str | None = None
    endpoint: str | None = None
    message_socket: str | None = None
    """The socket on which the session receives messages from other sessions."""


class TranscriptState(Struct, frozen=True, kw_only=True):
    """The state at the end of a session's transcripts."""

    outcome: TurnOutcome | None = None
    turn_started_at: float | None = None
    turn_ended_at: float | None = None
    updated_at: float | None = None
    may_have_ended: bool = False
    """The turn is open, but its last record may have ended it."""
    busy_sub_agent_count: int = 0
    failure: Ask | None = None
    question: Ask | None = None
    """An unanswered, non-blocking question."""


class DerivedState(Struct, frozen=True):
    state: SessionState
    reason: str
    started_at: float | None
    ask: Ask | None = None
    stopped_unexpectedly: bool = False


def derive_state(observation: Observation, transcript: TranscriptState) -> DerivedState:
    is_turn_open = transcript.outcome is TurnOutcome.OPEN
    if observation.liveness is Liveness.UNKNOWN:
        return DerivedState(
            SessionState.UNKNOWN,
            observation.unknown_reason,
            transcript.turn_started_at if is_turn_open else transcript.updated_at,
        )
    if observation.liveness is Liveness.DEAD:
        if (is_turn_open and not transcript.may_have_ended) or observation.status is ReportedStatus.BLOCKED:
            return DerivedState(
                SessionState.ENDED, "Its process went away in mid-turn.", transcript.updated_at, observation.ask, True
            )
        return DerivedState(SessionState.ENDED, "No live process can own it.", transcript.updated_at)
    if observation.status is ReportedStatus.BLOCKED:
        return DerivedState(
            SessionState.WAITING, "The agent shows that it waits for you.", observation.reported_at, observation.ask
        )
    # The current process is not running a turn that an earlier process left open.
    is_in_turn = (is_turn_open or transcript.busy_sub_agent_count > 0) and (transcript.updated_at or 0) >= (
        observation.process_started_at or 0
    )
    if observation.status is ReportedStatus.IDLE or not (is_in_turn or observation.status is ReportedStatus.BUSY):
        return _derive_state_at_prompt(observation, transcript)
    started_at = (
        (transcript.turn_started_at if is_turn_open else None) or observation.reported_at or transcript.updated_at
    )
    if observation.is_suspended:
        return DerivedState(SessionState.UNKNOWN, "Its process is suspended in mid-turn.", started_at)
    if observation.status is ReportedStatus.AMBIGUOUS:
        return DerivedState(SessionState.UNKNOWN, observation.unknown_reason, started_at, transcript.question)
    if observation.status is ReportedStatus.BUSY:
        return DerivedState(
            SessionState.WORKING,
            "The agent shows that it is busy.",
            observation.reported_at or started_at,
            transcript.question,
        )
    if transcript.may_have_ended and not transcript.busy_sub_agent_count:
        return DerivedState(
            SessionState.UNKNOWN, "Its last record may have ended the turn, which leaves no mark.", started_at
        )
    return DerivedState(
        SessionState.WORKING, "A live process owns it, and a turn is open.", started_at, transcript.question
    )


def _derive_state_at_prompt(observation: Observation, transcript: TranscriptState) -> DerivedState:
    if transcript.failure and (transcript.turn_ended_at or 0) >= (observation.process_started_at or 0):
        return DerivedState(
            SessionState.WAITING,
            "It is at its prompt, and its last turn failed.",
            transcript.turn_ended_at,
            transcript.failure,
        )
    if transcript.question:
        return DerivedState(
            SessionState.WAITING,
            "Its turn ended with a question unanswered.",
            transcript.turn_ended_at,
            transcript.question,
        )
    started_at = (
        observation.reported_at
        or max(transcript.turn_ended_at or transcript.updated_at or 0, observation.process_started_at or 0)
        or None
    )
    if observation.status is ReportedStatus.IDLE:
        return DerivedState(SessionState.IDLE, "The agent shows that it is at its prompt.", started_at)
    return DerivedState(SessionState.IDLE, "A live process owns it, and runs no turn.", started_at)
