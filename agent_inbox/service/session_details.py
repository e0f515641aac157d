"""A session's details from the index, and the command that resumes it."""

import shlex
import sqlite3
from collections.abc import Iterator, Sequence

from agent_inbox.discovery.content.excerpts import read_agent_description
from agent_inbox.discovery.entries import Reply
from agent_inbox.discovery.sessions import Session, Transcript
from agent_inbox.discovery.store import Root
from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.discovery.tool_stats import load_tool_stats
from agent_inbox.economy.totals import Period, RollupFilter, sum_usage_by_column
from agent_inbox.errors import InboxError
from agent_inbox.model.details import SessionDetails, SubAgent
from agent_inbox.model.usage import sum_usage
from agent_inbox.observe.asks import read_latest_entry
from agent_inbox.text import truncate_line

_STATE_BY_OUTCOME = {
    TurnOutcome.FINISHED: "finished",
    TurnOutcome.QUIET: "finished",
    TurnOutcome.INTERRUPTED: "interrupted",
    TurnOutcome.FAILED: "failed",
}


def build_details(db: sqlite3.Connection, session: Session, *, is_live: bool) -> SessionDetails:
    turn_count, tools, changed_files = load_tool_stats(db, session)
    reply = read_latest_entry(session.main_transcript, Reply)
    return SessionDetails(
        last_message=reply.text if reply else None,
        agent_version=session.main_transcript.summary.version,
        turn_count=turn_count,
        sub_agents=tuple(_iter_sub_agents(db, session, is_live)),
        tools=tools,
        files=changed_files,
        transcript_paths=tuple(transcript.path for transcript in session.transcripts if transcript.is_present),
        is_transcript_missing=not session.main_transcript.is_present,
        resume_command=build_resume_command(session),
    )


def _iter_sub_agents(db: sqlite3.Connection, session: Session, is_live: bool) -> Iterator[SubAgent]:
    transcripts_by_agent: dict[str, list[Transcript]] = {}
    for transcript in sorted(session.transcripts, key=lambda transcript: transcript.summary.started_at or 0):
        if transcript.summary.agent_id and not transcript.summary.is_auxiliary:
            transcripts_by_agent.setdefault(transcript.summary.agent_id, []).append(transcript)
    usage_by_transcript = (
        sum_usage_by_column(
            db,
            "file",
            Period(),
            RollupFilter(
                [transcript.id for transcripts in transcripts_by_agent.values() for transcript in transcripts]
            ),
        )
        if transcripts_by_agent
        else {}
    )
    descriptions = {
        agent_id: read_agent_description(transcripts[-1]) for agent_id, transcripts in transcripts_by_agent.items()
    }
    children: dict[str | None, list[str]] = {}
    earlier_ids: set[str] = set()
    for agent_id, description in descriptions.items():
        parent_id = description.parent_id or transcripts_by_agent[agent_id][-1].summary.session_id
        # Accept only a parent that started before its child, which rules out cycles.
        children.setdefault(parent_id if parent_id in earlier_ids else None, []).append(agent_id)
        earlier_ids.add(agent_id)
    stack = [(agent_id, 0) for agent_id in reversed(children.get(None, []))]
    while stack:
        agent_id, depth = stack.pop()
        summary = transcripts_by_agent[agent_id][-1].summary
        usages = [
            usage_by_transcript[key]
            for transcript in transcripts_by_agent[agent_id]
            if (key := str(transcript.id)) in usage_by_transcript
        ]
        state = (
            _STATE_BY_OUTCOME.get(summary.turn.outcome, "working" if is_live else "cut off")
            if summary.turn
            else "unknown"
        )
        if state == "cut off" and summary.turn and summary.turn.possible_end_at:
            state = "unknown"
        name = descriptions[agent_id].name or summary.title or summary.first_prompt or agent_id
        yield SubAgent(
            truncate_line(name, 80),
            depth,
            state,
            summary.model,
            sum_usage(usages) if usages else None,
            agent_id,
            descriptions[agent_id].call_id,
            summary.first_prompt,
        )
        stack += ((child_id, depth + 1) for child_id in reversed(children.get(agent_id, [])))


def find_sub_agent(sub_agents: Sequence[SubAgent], text: str) -> SubAgent:
    """Return the sub-agent whose id or name equals `text`, or else the only one whose id or name contains it."""
    fragment = text.strip().casefold()
    keys = [(agent, (agent.id.casefold(), agent.label.casefold())) for agent in sub_agents] if fragment else []
    matches = [agent for agent, names in keys if fragment in names] or [
        agent for agent, names in keys if any(fragment in name for name in names)
    ]
    if len(matches) == 1:
        return matches[0]
    if not sub_agents:
        raise InboxError("the session has no sub-agents")
    candidates = matches or sub_agents
    examples = ", ".join(f"{agent.id} ({agent.label})" for agent in candidates[:5]) + (", …" if candidates[5:] else "")
    raise InboxError(
        f"`{truncate_line(text, 80)}` matches {len(matches) or 'no'} sub-agents; use one of the ids {examples}"
    )


def build_resume_command(session: Session) -> str | None:
    """Return a shell command that resumes `session`, or None if its transcript no longer exists."""
    if not session.main_transcript.is_present or session.session_id.startswith("-"):
        return None
    store = session.main_transcript.store
    if not (arguments := store.build_resume_command(session.session_id)):
        return None
    root = Root(store, session.main_transcript.root, "history")
    variables = [f"{name}={shlex.quote(value)}" for name, value in store.build_environment(root).items()]
    command = " ".join((*variables, shlex.join(arguments)))
    command = f"cd {shlex.quote(session.workspace)} && {command}" if session.workspace else command
    # The text pasted into a shell must equal the text that was displayed.
    return command if command.isprintable() else None


def require_resume_command(details: SessionDetails) -> str:
    if details.resume_command is None:
        raise InboxError(
            "the session cannot be resumed: its transcript no longer exists"
            if details.is_transcript_missing
            else "the session cannot be resumed: it has no transcript"
        )
    return details.resume_command
