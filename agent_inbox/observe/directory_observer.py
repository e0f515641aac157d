"""The base observer for agents whose processes can be matched to sessions only by working directory."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from agent_inbox.discovery.entries import Prompt, Reply
from agent_inbox.discovery.listing import CombinedListing
from agent_inbox.discovery.sessions import Session
from agent_inbox.inbox.listeners import ProcessBinding
from agent_inbox.model.card import Evidence
from agent_inbox.observe import screens
from agent_inbox.observe.asks import list_pending_calls, read_latest_entry
from agent_inbox.observe.observer import ObserverContext, SessionObserver
from agent_inbox.observe.processes import Process
from agent_inbox.observe.session_matching import (
    CLOCK_TOLERANCE_SECONDS,
    ProcessCandidate,
    SessionCandidate,
    assign_sessions,
    find_best_screen_match,
)
from agent_inbox.observe.state import Liveness, Observation

_MAX_RESUME_CANDIDATES = 50


class DirectoryObserver(SessionObserver):
    def __init__(self, context: ObserverContext) -> None:
        super().__init__(context)
        self._assignments: dict[Process, tuple[str, dict[str, float]]] = {}
        """Each process's session at the previous poll, and the write times of the sessions that were unassigned."""

    @abstractmethod
    def list_agent_processes(self) -> list[Process]: ...

    @abstractmethod
    def observe_live_session(self, process: Process | None, session: Session, evidence: Evidence) -> Observation:
        """Return an observation of the live `session`. `process` is None if the owning process is unknown."""

    @abstractmethod
    def observe_unattached_process(self, process: Process, sessions: list[Session]) -> Iterator[Observation]:
        """Yield observations for `process`, which has written to none of its directory's unassigned `sessions`."""

    def has_empty_conversation(self, process: Process) -> bool:
        """Return whether the pane of `process` proves that it has no conversation."""
        return False

    def get_binding(self, process: Process) -> ProcessBinding | None:
        return self.listeners.find_binding(process.pid, self.provider)

    def find_session_id(self, process: Process, claimed_session_id: str | None) -> str | None:
        binding = self.get_binding(process) if process.name in self.process_names else None
        return binding.session_id if binding else None

    def observe_sessions(self) -> Iterator[Observation]:
        processes_by_directory: dict[str | None, list[Process]] = defaultdict(list)
        bound_session_ids = set()
        for process in self.list_agent_processes():
            if binding := self.get_binding(process):
                bound_session_ids.add(binding.session_id)
                yield _mark_scripted(self.observe_bound_process(process, binding), [process])
            else:
                processes_by_directory[process.cwd].append(process)
        previous_assignments, self._assignments = self._assignments, {}
        for directory, processes in processes_by_directory.items():
            sessions = [
                session
                for session in self.list_directory_sessions(directory)
                if session.session_id not in bound_session_ids
            ]
            yield from self._observe_directory(processes, sessions, previous_assignments)

    def observe_bound_process(self, process: Process, binding: ProcessBinding) -> Observation:
        """Return an observation of the session that the integration has bound to `process`."""
        evidence = Evidence("bridge", f"pid {process.pid} has this session", binding.updated_at)
        session = self.get_session(binding.session_id)
        return (
            self.observe_live_session(process, session, evidence)
            if session
            else self.build_process_observation(process, binding.session_id, evidence=(evidence,))
        )

    def list_live_transcripts(self) -> Iterator[str]:
        if start_times := [process.started_at for process in self.list_agent_processes()]:
            min_write_time = min(start_times) - CLOCK_TOLERANCE_SECONDS
            for key, ref in CombinedListing(self.roots).refs.items():
                if ref.version[1] / 1e9 >= min_write_time or not ref.reader_type.has_sessions:
                    yield key

    def _observe_directory(
        self,
        processes: list[Process],
        sessions: list[Session],
        previous_assignments: dict[Process, tuple[str, dict[str, float]]],
    ) -> Iterator[Observation]:
        min_start_time = min(process.started_at for process in processes) - CLOCK_TOLERANCE_SECONDS
        recent_sessions = {
            session.id: session for session in sessions if _get_last_write_time(session) >= min_start_time
        }
        empty_processes = [process for process in processes if self.has_empty_conversation(process)]
        by_pid = {process.pid: process for process in processes if process not in empty_processes}
        is_ambiguous = len(by_pid) > 1 or len(recent_sessions) > 1
        assigned_ids = {
            previous_assignments[process][0] for process in by_pid.values() if process in previous_assignments
        }
        unassigned_write_times = {
            key: _get_last_write_time(session) for key, session in recent_sessions.items() if key not in assigned_ids
        }
        assignment = assign_sessions(
            [
                ProcessCandidate(
                    process.pid,
                    process.started_at,
                    self._count_screen_matches(process, recent_sessions) if is_ambiguous else None,
                    # A write to an unassigned session may mean that this process has switched to it.
                    previous_assignments[process][0]
                    if process in previous_assignments
                    and unassigned_write_times.items() <= previous_assignments[process][1].items()
                    else None,
                )
                for process in by_pid.values()
            ],
            [
                SessionCandidate(
                    key, session.started_at or 0, _get_last_write_time(session), not session.has_conversation
                )
                for key, session in recent_sessions.items()
            ],
        )
        unassigned_write_times = {
            key: _get_last_write_time(session)
            for key, session in recent_sessions.items()
            if key not in assignment.session_ids_by_pid.values()
        }
        for pid, key in assignment.session_ids_by_pid.items():
            self._assignments[by_pid[pid]] = key, unassigned_write_times
            evidence = Evidence("processes", f"pid {pid} runs in its directory, and can have no other session")
            yield _mark_scripted(self.observe_live_session(by_pid[pid], recent_sessions[key], evidence), [by_pid[pid]])
        possible_owners = [
            process
            for pid, process in by_pid.items()
            if pid not in assignment.session_ids_by_pid and pid not in assignment.unattached_pids
        ]
        evidence = Evidence(
            "processes", f"pid {', '.join(str(process.pid) for process in possible_owners)} in its directory"
        )
        for key in assignment.shared_session_ids:
            yield _mark_scripted(self.observe_live_session(None, recent_sessions[key], evidence), possible_owners)
        panes = (
            self.tmux.find_pane(process) for pid, process in by_pid.items() if pid not in assignment.session_ids_by_pid
        )
        possible_panes = tuple(filter(None, panes))
        for key in assignment.ambiguous_session_ids:
            unknown_reason = (
                "Several sessions in this directory could belong to one process, and nothing tells which does."
            )
            observation = self.build_observation(
                recent_sessions[key].session_id,
                Liveness.UNKNOWN,
                unknown_reason=unknown_reason,
                evidence=(evidence,),
                possible_panes=possible_panes,
            )
            yield _mark_scripted(observation, possible_owners)
        unassigned_sessions = [
            session for session in sessions if session.id not in assignment.session_ids_by_pid.values()
        ]
        for process in (*empty_processes, *(by_pid[pid] for pid in assignment.unattached_pids)):
            if process not in empty_processes and (
                resumed_session := self._find_resumed_session(process, unassigned_sessions)
            ):
                yield self.observe_live_session(
                    process, resumed_session, Evidence("pane", f"pid {process.pid} shows its last message")
                )
            else:
                yield from self.observe_unattached_process(process, unassigned_sessions)

    def _find_resumed_session(self, process: Process, sessions: list[Session]) -> Session | None:
        """Return the session that the pane shows. A resumed session is displayed before anything is written to it."""
        recent_sessions = {
            session.id: session
            for session in sorted(sessions, key=_get_last_write_time, reverse=True)[:_MAX_RESUME_CANDIDATES]
        }
        return recent_sessions.get(
            find_best_screen_match(self._count_screen_matches(process, recent_sessions) or {}) or ""
        )

    def _count_screen_matches(self, process: Process, sessions: dict[str, Session]) -> dict[str, int] | None:
        capture = self.tmux.capture_pane(process)
        if capture is None:
            return None
        return {
            key: sum(screens.contains_text(capture.screen, text) for text in _list_latest_texts(session))
            for key, session in sessions.items()
        }


def _mark_scripted(observation: Observation, possible_owners: list[Process]) -> Observation:
    is_scripted = bool(possible_owners) and not any(process.terminal for process in possible_owners)
    return replace(observation, is_scripted=True) if is_scripted else observation


def _get_last_write_time(session: Session) -> float:
    return max(session.updated_at or 0, session.main_transcript.summary.opened_at or 0)


def _list_latest_texts(session: Session) -> list[str]:
    prompt = read_latest_entry(session.main_transcript, Prompt)
    reply = read_latest_entry(session.main_transcript, Reply)
    call_subjects = [pending.tool_call.subject for pending in list_pending_calls(session)[:1]]
    return [entry.text for entry in (prompt, reply) if entry] + call_subjects
