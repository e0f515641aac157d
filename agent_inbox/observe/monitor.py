"""Polling every provider's observer for live sessions."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from agent_inbox.discovery.sessions import SessionLookup, build_card_id
from agent_inbox.discovery.store import Root
from agent_inbox.errors import describe_error
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.log import log_exception
from agent_inbox.model.snapshot import Diagnostic
from agent_inbox.observe.observer import PROCESS_ID_PREFIX, ObserverContext, SessionObserver
from agent_inbox.observe.processes import Process, ProcessTable, get_last_output_time
from agent_inbox.observe.state import Liveness, Observation
from agent_inbox.observe.tmux import Tmux

ObserverFactory = Callable[[ObserverContext], SessionObserver | None]


class SessionMonitor:
    """An observer that raises an exception becomes a diagnostic, and the other observers continue."""

    def __init__(
        self,
        factories: Mapping[str, ObserverFactory],
        roots: list[Root],
        sessions: SessionLookup,
        listeners: ListenerRegistry,
        request_poll: Callable[[], None],
    ) -> None:
        """`factories` has an entry for each provider that can be observed, by provider name."""
        self.failures: dict[str, str] = {}
        """The error of each observer that failed in the last poll, by provider name."""
        self._factories = factories
        self._processes = ProcessTable()
        self._tmux = Tmux(self._processes)
        self._contexts = {
            provider: ObserverContext(self._processes, self._tmux, sessions, listeners, provider_roots, request_poll)
            for provider in factories
            if (provider_roots := [root for root in roots if root.provider == provider])
        }
        self._observers_by_provider: dict[str, SessionObserver | None] = {}
        self._ask_timestamps: dict[tuple[str, str], float] = {}
        self.create_observers()

    @property
    def observers(self) -> list[SessionObserver]:
        """In the order of `factories`."""
        return list(filter(None, map(self._observers_by_provider.get, self._contexts)))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [
            *(Diagnostic(socket, f"{error}, so its panes are not read") for socket, error in self._tmux.errors.items()),
            *(
                Diagnostic(self._contexts[provider].roots[0].path, f"its live sessions cannot be observed: {error}")
                for provider, error in self.failures.items()
            ),
            *(diagnostic for observer in self.observers for diagnostic in observer.diagnostics),
        ]

    def get_unobserved_reason(self, provider: str) -> str | None:
        """Return why a missing observation does not prove that a session of `provider` has ended, or None."""
        if provider not in self._factories:
            return "Agent Inbox cannot observe this agent's processes."
        if error := self.failures.get(provider):
            return f"This agent's processes cannot be observed now: {error}."
        return None

    def list_watched_directories(self) -> list[str]:
        return [
            os.path.join(root.path, name)
            for observer in self.observers
            for root in observer.roots
            for name in observer.watched_directory_names
        ]

    def observe_sessions(self, read_transcripts: Callable[[set[str]], None] | None = None) -> dict[str, Observation]:
        """Return observations by card id.

        `read_transcripts` is called first, with the transcript paths that live processes may be writing.
        """
        self.failures = {}
        self.create_observers()
        self._processes.scan_processes()
        self._tmux.begin_poll()
        if read_transcripts:
            paths: set[str] = set()
            for observer in self.observers:
                with self._isolate_failure(observer.provider):
                    paths.update(observer.list_live_transcripts())
            read_transcripts(paths)
            # Reading takes time, and the delivery guard needs current process and pane data.
            self._processes.refresh()
            self._tmux.begin_poll()
        claims: list[Observation] = []
        for observer in self.observers:
            with self._isolate_failure(observer.provider):
                claims += [] if observer.provider in self.failures else list(observer.observe_sessions())
        observations: dict[str, Observation] = {}
        for observation in _resolve_claims(claims):
            observations.setdefault(build_card_id(observation.provider, observation.session_id), observation)
        return self._add_ask_timestamps(observations)

    def find_card_id(self, process: Process, claimed_session_ids: Mapping[str, str]) -> str | None:
        """Return the card id of `process`. `claimed_session_ids` has what its descendant claims, by provider name."""
        for observer in self.observers:
            if session_id := observer.find_session_id(process, claimed_session_ids.get(observer.provider)):
                return build_card_id(observer.provider, session_id)
        return None

    def close(self) -> None:
        for observer in self.observers:
            observer.close()

    def create_observers(self, *, include_unused: bool = False) -> None:
        """Create the missing observers. Without `include_unused`, a provider with no existing root costs no import."""
        for provider, context in self._contexts.items():
            if provider not in self._observers_by_provider and (
                include_unused or any(os.path.exists(root.path) for root in context.roots)
            ):
                with self._isolate_failure(provider):
                    observer = self._observers_by_provider[provider] = self._factories[provider](context)
                    self._processes.track_names(observer.process_names if observer else ())

    @contextmanager
    def _isolate_failure(self, provider: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error:
            # The databases are shared, and the caller repairs them.
            raise
        except Exception as error:
            log_exception("observe a provider's sessions", error)
            self.failures[provider] = describe_error(error)

    def _add_ask_timestamps(self, observations: dict[str, Observation]) -> dict[str, Observation]:
        """Set `reported_at` for asks that are known only from a screen. Each is no newer than the last output there."""
        previous_timestamps, self._ask_timestamps = self._ask_timestamps, {}
        for key, observation in observations.items():
            if observation.ask and observation.reported_at is None:
                process = self._processes.get(observation.pid) if observation.pid else None
                last_output_at = get_last_output_time(process.terminal) if process and process.terminal else time.time()
                asked_at = previous_timestamps.get((key, observation.ask.id)) or max(
                    last_output_at, observation.process_started_at or 0
                )
                self._ask_timestamps[key, observation.ask.id] = asked_at
                observations[key] = replace(observation, reported_at=asked_at)
        return observations


def _resolve_claims(claims: list[Observation]) -> list[Observation]:
    """Give each process to one provider. A claim that names a session wins over one that knows only the process."""
    owners: dict[int | None, str] = {}
    for claim in sorted(claims, key=lambda claim: claim.session_id.startswith(PROCESS_ID_PREFIX)):
        if claim.liveness is Liveness.ALIVE:
            owners.setdefault(claim.pid, claim.provider)
    return [
        claim
        for claim in claims
        if not claim.pid or claim.liveness is not Liveness.ALIVE or owners[claim.pid] == claim.provider
    ]
