"""A session, and how transcripts join into one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from agent_inbox.discovery.shared_metadata import build_repository_key, build_title_key
from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.discovery.summary import TranscriptSummary, Turn


class Transcript(Struct, frozen=True, gc=False):
    id: int
    path: str
    store: TranscriptStore
    root: str
    is_present: bool
    summary: TranscriptSummary

    @property
    def provider(self) -> str:
        return self.store.provider

    @property
    def parent_card_id(self) -> str | None:
        """The card id of its session or, for a sub-agent, of the session or sub-agent that started it."""
        return None if self.summary.session_id is None else build_card_id(self.provider, self.summary.session_id)

    @property
    def agent_card_id(self) -> str | None:
        summary = self.summary
        return build_card_id(self.provider, summary.agent_id) if summary.agent_id and summary.session_id else None


class Session(Struct, frozen=True, gc=False):
    """A top-level session with all of its transcripts."""

    id: str
    provider: str
    session_id: str
    main_transcript: Transcript
    """The transcript that holds the latest part of the conversation."""
    transcripts: tuple[Transcript, ...]
    title: str | None
    workspace: str | None
    repository: str | None
    started_at: float | None
    updated_at: float | None

    @property
    def turn(self) -> Turn | None:
        return self.main_transcript.summary.turn

    @property
    def has_conversation(self) -> bool:
        main_summary = self.main_transcript.summary
        return not main_summary.is_forgotten and any(
            transcript.summary.has_conversation and not transcript.summary.is_auxiliary
            for transcript in self.transcripts
        )

    @property
    def is_forgotten(self) -> bool:
        return self.main_transcript.summary.is_forgotten

    @property
    def first_prompt(self) -> str | None:
        return None if self.is_forgotten else _find_first_prompt(self.transcripts, self.main_transcript)

    @property
    def sub_agents(self) -> list[Transcript]:
        return [
            transcript
            for transcript in self.transcripts
            if transcript.summary.agent_id and transcript.is_present and not transcript.summary.is_auxiliary
        ]

    def find_agent_transcript(self, agent_id: str) -> Transcript | None:
        """Return the transcript that holds the latest part of a sub-agent's conversation. It may be missing."""
        transcripts = (transcript for transcript in self.transcripts if transcript.summary.agent_id == agent_id)
        return max(transcripts, key=_rank_transcript, default=None)


def build_card_id(provider: str, session_id: str) -> str:
    return f"{provider}:{session_id}"


class SessionLookup(Protocol):
    def get(self, card_id: str) -> Session | None: ...
    def list_workspaces(self) -> Iterable[str]: ...
    def list_workspace_sessions(self, provider: str, workspace: str) -> list[Session]: ...

    def find_root_session_id(self, provider: str, agent_id: str) -> str:
        """Return the id of the top-level session of `agent_id`, which may itself be that session's id."""


class InMemorySessions:
    """The sessions of a few transcripts that are not read from history.db."""

    def __init__(self) -> None:
        self._transcripts: dict[int, Transcript] = {}
        self._shared_metadata: dict[str, str] = {}
        self._parent_ids: dict[str, str] = {}
        self._sessions: dict[str, Session] = {}

    def add_transcripts(self, transcripts: Iterable[Transcript], shared_metadata: dict[str, str]) -> None:
        self._transcripts |= {transcript.id: transcript for transcript in transcripts}
        self._shared_metadata |= shared_metadata
        parents = [(transcript, transcript.parent_card_id) for transcript in self._transcripts.values()]
        self._parent_ids = {
            transcript.agent_card_id: parent_id
            for transcript, parent_id in parents
            if parent_id and transcript.agent_card_id
        }
        transcripts_by_card = defaultdict(list)
        for transcript, parent_id in parents:
            if parent_id:
                transcripts_by_card[find_root_card_id(parent_id, self._parent_ids.get)].append(transcript)
        self._sessions = {
            card_id: build_session(card_id, members, self._shared_metadata.get)
            for card_id, members in transcripts_by_card.items()
        }

    def get(self, card_id: str) -> Session | None:
        return self._sessions.get(card_id)

    def list_workspaces(self) -> Iterable[str]:
        return {session.workspace for session in self._sessions.values() if session.workspace}

    def list_workspace_sessions(self, provider: str, workspace: str) -> list[Session]:
        return [
            session
            for session in self._sessions.values()
            if (session.provider, session.workspace) == (provider, workspace)
        ]

    def find_root_session_id(self, provider: str, agent_id: str) -> str:
        return find_root_card_id(build_card_id(provider, agent_id), self._parent_ids.get).partition(":")[2]


def find_root_card_id(card_id: str, get_parent_id: Callable[[str], str | None]) -> str:
    """Follow `get_parent_id` from `card_id` to the top-level session. A cycle ends where it closes."""
    visited_ids = set()
    while card_id not in visited_ids and (parent_id := get_parent_id(card_id)):
        visited_ids.add(card_id)
        card_id = parent_id
    return card_id


def build_session(
    card_id: str, transcripts: Sequence[Transcript], get_metadata: Callable[[str], str | None]
) -> Session:
    """Join `transcripts`, of which there is at least one. `get_metadata` returns a value of the shared metadata."""
    provider, _, session_id = card_id.partition(":")
    ranked = sorted(transcripts, key=lambda transcript: (_rank_transcript(transcript), transcript.id), reverse=True)
    main_transcript, summaries = ranked[0], [transcript.summary for transcript in ranked]
    main_tier = _get_tier(main_transcript.summary)
    main_summaries = [summary for summary in summaries if _get_tier(summary) == main_tier]
    workspace = _find_first(summary.workspace for summary in main_summaries) or _find_first(
        get_metadata(key) for summary in summaries for key in summary.workspace_keys
    )
    title = (
        _find_first(summary.custom_title for summary in main_summaries)
        or get_metadata(build_title_key(provider, session_id))
        or _find_first(summary.title for summary in main_summaries)
        or _find_first_prompt(ranked, main_transcript)
    )
    return Session(
        card_id,
        provider,
        session_id,
        main_transcript,
        tuple(transcripts),
        None if main_transcript.summary.is_forgotten else title,
        workspace,
        workspace and (get_metadata(build_repository_key(workspace)) or workspace),
        min((summary.started_at for summary in summaries if summary.started_at), default=None),
        max((summary.updated_at for summary in summaries if summary.updated_at), default=None),
    )


def _find_first_prompt(transcripts: Iterable[Transcript], main_transcript: Transcript) -> str | None:
    tier = _get_tier(main_transcript.summary)
    summaries = [transcript.summary for transcript in transcripts if _get_tier(transcript.summary) == tier]
    return _find_first(
        summary.first_prompt for summary in sorted(summaries, key=lambda summary: summary.started_at or 0)
    )


def _find_first(values: Iterable[str | None]) -> str | None:
    return next(filter(None, values), None)


def _get_tier(summary: TranscriptSummary) -> int:
    return 0 if summary.is_auxiliary else 1 if summary.agent_id else 2


def _rank_transcript(transcript: Transcript) -> tuple[int, bool, bool, float, bool, str]:
    """Return a sort key. Time alone is not enough: on resume, Gemini CLI creates an empty file and then deletes it."""
    summary = transcript.summary
    return (
        _get_tier(summary),
        transcript.is_present,
        summary.has_conversation,
        summary.updated_at or 0,
        transcript.store.is_current_format(transcript.path),
        transcript.path,
    )
