"""Building the cards of feed runs."""

import os

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from agent_inbox.discovery.sessions import SessionLookup, build_card_id
from agent_inbox.feed.files import ASK_ID_PREFIX
from agent_inbox.git import find_repository
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import Card, Evidence
from agent_inbox.model.feed_run import Run, get_run_card_id
from agent_inbox.model.states import Band, SessionState
from agent_inbox.text import truncate_line

_STATE_BY_BAND = {
    Band.NEEDS_YOU: SessionState.WAITING,
    Band.WORKING: SessionState.WORKING,
    Band.REVIEW: SessionState.ENDED,
    Band.RECENT: SessionState.ENDED,
}
_FEED_STATUS_BY_BAND = {
    Band.NEEDS_YOU: "attention",
    Band.WORKING: "running",
    Band.REVIEW: "review",
    Band.RECENT: "recent",
}


def get_run_ask_id(run: Run) -> str:
    """Return an ask id that changes with the text shown to the user, but not with the run's totals."""
    return (
        ASK_ID_PREFIX
        + xxh3_64_hexdigest(repr((run.band.value, run.title, run.summary, run.action_label)).encode())[:12]
    )


def find_linked_session_id(run: Run, sessions: SessionLookup) -> str | None:
    """Return the card id of the discovered session that `run` refers to, if its workspace and provider match."""
    key = build_card_id(run.provider.strip().lower().partition(" ")[0], run.native_session_id or "")
    session = sessions.get(key)
    workspace = session.workspace if session and session.has_conversation else None
    return key if workspace and os.path.realpath(workspace) == run.workspace else None


def build_run_card(run: Run) -> Card:
    updated_at = run.updated_at or run.changed_at
    ask_kind = AskKind.FAILURE if run.failed else AskKind.QUESTION
    evidence_text = f"status {_FEED_STATUS_BY_BAND[run.band]}" + (
        "; the feed has since become invalid" if run.stale else ""
    )
    progress = None if run.progress is None or run.band is not Band.WORKING else f"{run.progress:.0f}%"
    return Card(
        id=get_run_card_id(run),
        provider=truncate_line(run.provider),
        session_id=run.id,
        title=truncate_line(run.title),
        state=_STATE_BY_BAND[run.band],
        band=run.band,
        reason="Reported by its feed.",
        evidence=(Evidence("feed", evidence_text, updated_at),),
        state_started_at=(run.started_at if run.band is Band.WORKING else None) or updated_at,
        started_at=run.started_at,
        updated_at=updated_at,
        workspace=run.workspace,
        repository=find_repository(run.workspace),
        ask=Ask(get_run_ask_id(run), ask_kind, run.summary or run.title) if run.band is Band.NEEDS_YOU else None,
        activity=truncate_line(" · ".join(filter(None, (progress, progress and run.stage, run.summary or run.stage))))
        or None,
        labels=(("failed",) if run.failed else ()) + (("stale",) if run.stale else ()),
        run=run,
    )


def merge_run_card(session_card: Card, feed_card: Card) -> Card:
    """Merge a run's card into that of its linked session. A live agent's ask takes precedence over the feed."""
    is_asking = session_card.live and session_card.ask is not None
    prefers_session = is_asking or (session_card.live and feed_card.ask is None)
    primary_card = session_card if prefers_session else feed_card
    return replace(
        session_card,
        title=feed_card.title,
        state=primary_card.state,
        band=feed_card.band,
        reason=primary_card.reason,
        evidence=(*session_card.evidence, *feed_card.evidence)
        if prefers_session
        else (*feed_card.evidence, *session_card.evidence),
        state_started_at=primary_card.state_started_at,
        updated_at=max(session_card.updated_at or 0, feed_card.updated_at or 0),
        ask=primary_card.ask,
        activity=feed_card.activity,
        labels=(*session_card.labels, *feed_card.labels),
        run=feed_card.run,
        stopped_unexpectedly=False,
    )
