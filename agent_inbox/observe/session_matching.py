"""Matching processes to sessions, for agents that record no process id. An ambiguous match is never guessed."""

from collections import Counter

from msgspec import Struct

# The maximum delay between a process's start and the start of the session that it was launched with.
_LAUNCH_WINDOW_SECONDS = 20
CLOCK_TOLERANCE_SECONDS = 0.3


class ProcessCandidate(Struct, frozen=True):
    """An agent process in a directory."""

    pid: int
    started_at: float
    screen_match_counts: dict[str, int] | None = None
    """By session id, how many of the session's latest messages the pane shows; `None` without a pane."""
    previous_session_id: str | None = None
    """The session matched at the previous poll, unless a later write has invalidated that match."""


class SessionCandidate(Struct, frozen=True):
    """A session in the same directory."""

    id: str
    started_at: float
    written_at: float
    is_empty: bool = False


class SessionAssignment(Struct, frozen=True):
    session_ids_by_pid: dict[int, str]
    shared_session_ids: set[str]
    """Sessions that are all alive, although the process that owns each is unknown."""
    ambiguous_session_ids: set[str]
    unattached_pids: set[int]
    """Processes that have written to no session."""


def assign_sessions(processes: list[ProcessCandidate], sessions: list[SessionCandidate]) -> SessionAssignment:
    sessions_by_pid = {
        process.pid: [
            session for session in sessions if session.written_at >= process.started_at - CLOCK_TOLERANCE_SECONDS
        ]
        for process in processes
    }
    launch_session_ids = {
        process.pid: {session.id for session in _list_launch_sessions(process, sessions)} for process in processes
    }
    assigned: dict[int, str] = {}
    for matcher in (_match_by_screen, _match_previous_session, _match_only_session, _match_only_empty_session):
        while claims := _filter_unique_claims(
            {
                candidate.pid: matcher(candidate, sessions_by_pid[candidate.pid])
                for candidate in processes
                if candidate.pid not in assigned
            }
        ):
            assigned |= claims
            sessions_by_pid = {
                pid: [session for session in eligible_sessions if session.id not in assigned.values()]
                for pid, eligible_sessions in sessions_by_pid.items()
            }
    remaining = {
        pid: {session.id for session in eligible_sessions}
        for pid, eligible_sessions in sessions_by_pid.items()
        if pid not in assigned
    }
    remaining_session_ids = set[str]().union(*remaining.values())
    attached_pids = [pid for pid in remaining if remaining[pid]]
    unattached_pids = set(remaining) - set(attached_pids)
    # The sessions and processes are equal in number, and each process was launched with one of the sessions.
    initial_session_ids = {pid: launch_session_ids[pid] & remaining_session_ids for pid in attached_pids}
    if (
        len(remaining_session_ids) == len(attached_pids)
        and all(initial_session_ids.values())
        and set[str]().union(*initial_session_ids.values()) == remaining_session_ids
    ):
        assigned |= _filter_unique_claims(
            {pid: min(ids) if len(ids) == 1 else None for pid, ids in initial_session_ids.items()}
        )
        return SessionAssignment(assigned, remaining_session_ids - set(assigned.values()), set(), unattached_pids)
    if (
        len(remaining_session_ids) == 1
        and len(launcher_pids := [pid for pid in attached_pids if initial_session_ids[pid]]) == 1
    ):
        return SessionAssignment(
            assigned | {launcher_pids[0]: remaining_session_ids.pop()},
            set(),
            set(),
            set(remaining) - set(launcher_pids),
        )
    return SessionAssignment(assigned, set(), remaining_session_ids, unattached_pids)


def _list_launch_sessions(process: ProcessCandidate, sessions: list[SessionCandidate]) -> list[SessionCandidate]:
    return [
        session
        for session in sessions
        if -CLOCK_TOLERANCE_SECONDS <= session.started_at - process.started_at <= _LAUNCH_WINDOW_SECONDS
    ]


def _filter_unique_claims(claims: dict[int, str | None]) -> dict[int, str]:
    counts = Counter(claims.values())
    return {pid: session_id for pid, session_id in claims.items() if session_id and counts[session_id] == 1}


def find_best_screen_match(match_counts: dict[str, int]) -> str | None:
    """Return the session id with the highest positive count in `match_counts`, or None on a tie."""
    *_, (second_count, _), (best_count, session_id) = sorted(
        [(0, ""), (0, ""), *((count, key) for key, count in match_counts.items())]
    )
    return session_id if best_count > second_count else None


def _match_by_screen(process: ProcessCandidate, sessions: list[SessionCandidate]) -> str | None:
    return find_best_screen_match(
        {session.id: (process.screen_match_counts or {}).get(session.id, 0) for session in sessions}
    )


def _match_previous_session(process: ProcessCandidate, sessions: list[SessionCandidate]) -> str | None:
    return (
        process.previous_session_id if any(session.id == process.previous_session_id for session in sessions) else None
    )


def _match_only_session(process: ProcessCandidate, sessions: list[SessionCandidate]) -> str | None:
    return sessions[0].id if len(sessions) == 1 else None


def _match_only_empty_session(process: ProcessCandidate, sessions: list[SessionCandidate]) -> str | None:
    """Return the id of the only empty session, if the pane shows no text from any of `sessions`."""
    if process.screen_match_counts is None or any(process.screen_match_counts.get(session.id) for session in sessions):
        return None
    empty_session_ids = [session.id for session in sessions if session.is_empty]
    return empty_session_ids[0] if len(empty_session_ids) == 1 else None
