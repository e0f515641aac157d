"""Building the card of a discovered session, before the user's marks are applied."""

from agent_inbox.discovery.entries import Reply
from agent_inbox.discovery.sessions import Session, build_card_id
from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.git import find_repository, read_branch
from agent_inbox.model.card import UNTITLED, Card, Evidence
from agent_inbox.model.states import Band, SessionState
from agent_inbox.model.usage import Usage
from agent_inbox.observe.asks import (
    build_transcript_evidence,
    list_busy_sub_agents,
    list_pending_calls,
    read_latest_entry,
)
from agent_inbox.observe.state import DerivedState, Liveness, Observation
from agent_inbox.text import format_count, truncate_line

_NO_PROCESS_EVIDENCE = Evidence("processes", "no process owns this session")


def build_session_card(
    session: Session | None,
    observation: Observation,
    derived_state: DerivedState,
    usage: Usage | None,
    context_window: int | None,
) -> Card:
    """Build a session's card. `session` is None for a live agent that has no transcript yet."""
    is_live = observation.liveness is Liveness.ALIVE
    evidence = observation.evidence or ((_NO_PROCESS_EVIDENCE,) if observation.liveness is Liveness.DEAD else ())
    workspace = (session and session.workspace) or observation.workspace
    summary = session.main_transcript.summary if session else None
    provider, session_id = (
        (session.provider, session.session_id) if session else (observation.provider, observation.session_id)
    )
    is_new = not (session and session.has_conversation)
    return Card(
        id=build_card_id(provider, session_id),
        provider=provider,
        session_id=session_id,
        title=(session and session.title)
        or truncate_line(observation.title or "")
        or ("New session" if is_new else UNTITLED),
        state=derived_state.state,
        band=Band.RECENT,
        reason=derived_state.reason,
        evidence=(*evidence, build_transcript_evidence(session)) if session else evidence,
        state_started_at=derived_state.started_at,
        started_at=(session and session.started_at) or observation.process_started_at,
        updated_at=(session and (session.updated_at or session.started_at))
        or observation.process_started_at
        or derived_state.started_at,
        workspace=workspace,
        repository=(session and session.repository) or (workspace and find_repository(workspace)),
        branch=(read_branch(workspace) if is_live and workspace else None) or (summary and summary.branch) or None,
        model=summary.model if summary else None,
        usage=usage,
        context_tokens=summary.context_tokens if summary else None,
        context_window=(summary and summary.context_window) or context_window,
        ask=derived_state.ask,
        labels=observation.labels
        + (("suspended",) if observation.is_suspended else ())
        + _get_transcript_labels(session),
        live=is_live,
        endpoint=observation.endpoint,
        turn_key=session.turn.key if session and session.turn else None,
        pid=observation.pid,
        pane=observation.pane,
        possible_panes=observation.possible_panes,
        stopped_unexpectedly=derived_state.stopped_unexpectedly,
    )


def _get_transcript_labels(session: Session | None) -> tuple[str, ...]:
    if session is None or session.main_transcript.is_present:
        return ()
    return ("forgotten",) if session.is_forgotten else ("transcript gone",)


def describe_activity(card: Card, session: Session, observation: Observation) -> str | None:
    """Return the agent's current activity, or its last reply. Reads the transcript."""
    is_turn_open = session.turn and session.turn.outcome is TurnOutcome.OPEN and not session.turn.possible_end_at
    if card.state is SessionState.WORKING or (is_turn_open and card.state is not SessionState.IDLE):
        sub_agent_count = len(list_busy_sub_agents(session, observation.process_started_at)) if card.live else 0
        calls = [
            pending_call.tool_call for pending_call in list_pending_calls(session, observation.process_started_at)[-1:]
        ]
        call_descriptions = [
            truncate_line(f"{call.name}: {call.subject}" if call.subject else call.name) for call in calls
        ]
        parts = ([format_count(sub_agent_count, "sub-agent")] if sub_agent_count else []) + call_descriptions
        return " · ".join(parts) or ("Thinking" if card.state is SessionState.WORKING else None)
    if session.turn and session.turn.outcome is TurnOutcome.INTERRUPTED:
        return "Interrupted"
    if session.turn and session.turn.outcome is TurnOutcome.FAILED:
        return "Last turn failed"
    reply = read_latest_entry(session.main_transcript, Reply)
    return truncate_line(reply.text) if reply else None
