"""The interface through which each provider collects evidence about its live sessions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

from msgspec import Struct

from agent_inbox.discovery.sessions import Session, SessionLookup, build_card_id
from agent_inbox.discovery.store import Root
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.model.snapshot import Diagnostic
from agent_inbox.observe.processes import Process, ProcessTable
from agent_inbox.observe.state import Liveness, Observation
from agent_inbox.observe.tmux import Tmux

PROCESS_ID_PREFIX = "pid-"
"""Starts the session id of a process that has no session yet."""


class ObserverContext(Struct, frozen=True):
    processes: ProcessTable
    tmux: Tmux
    sessions: SessionLookup
    listeners: ListenerRegistry
    roots: list[Root]
    """The roots of the observer's provider."""
    request_poll: Callable[[], None]
    """Requests another poll. It is safe to call from any thread."""


class SessionObserver(ABC):
    provider: ClassVar[str]
    process_names: ClassVar[tuple[str, ...]]
    watched_directory_names: ClassVar[tuple[str, ...]] = ()
    """The subdirectories of a root in which a file change triggers a poll."""

    def __init__(self, context: ObserverContext) -> None:
        self.processes, self.tmux, self.sessions = context.processes, context.tmux, context.sessions
        self.listeners, self.roots, self.request_poll = context.listeners, context.roots, context.request_poll
        self.diagnostics: list[Diagnostic] = []

    @abstractmethod
    def observe_sessions(self) -> Iterator[Observation]:
        """Yield observations. An omitted session has no live process; the first observation of a session wins."""

    @abstractmethod
    def list_live_transcripts(self) -> Iterable[str]:
        """Return the transcript paths that `observe_sessions` needs, without querying history."""

    @abstractmethod
    def find_session_id(self, process: Process, claimed_session_id: str | None) -> str | None:
        """Return the session id of `process`, if it can be determined without a transcript.

        `claimed_session_id` is the id that a descendant of `process` supplied, if any.
        """

    def close(self) -> None:  # noqa: B027
        pass

    def get_session(self, session_id: str) -> Session | None:
        return self.sessions.get(build_card_id(self.provider, session_id))

    def build_observation(self, session_id: str, liveness: Liveness, **fields: Any) -> Observation:
        return Observation(provider=self.provider, session_id=session_id, liveness=liveness, **fields)

    def build_process_observation(self, process: Process, session_id: str | None, **fields: Any) -> Observation:
        """Return an observation of a session that `process` owns. Without `session_id`, derive an id from the pid."""
        process_fields = {
            "pid": process.pid,
            "process_started_at": process.started_at,
            "is_suspended": process.is_suspended,
            "workspace": process.cwd,
            "pane": self.tmux.find_pane(process),
        }
        effective_session_id = (
            session_id or f"{PROCESS_ID_PREFIX}{process.pid}-{process.start_ticks or int(process.started_at)}"
        )
        return self.build_observation(effective_session_id, Liveness.ALIVE, **process_fields | fields)

    def list_directory_sessions(self, directory: str | None) -> list[Session]:
        """Return the sessions in `directory` whose main transcript still exists."""
        sessions = self.sessions.list_workspace_sessions(self.provider, directory or "")
        return [session for session in sessions if session.main_transcript.is_present]

    def is_nested(self, process: Process) -> bool:
        """Return whether another process of this agent is an ancestor of `process`."""
        return any(ancestor.name in self.process_names for ancestor in process.ancestors)


def list_files(directory: str, suffix: str) -> list[str]:
    try:
        return [entry.path for entry in os.scandir(directory) if entry.name.endswith(suffix) and entry.is_file()]
    except OSError:
        return []
