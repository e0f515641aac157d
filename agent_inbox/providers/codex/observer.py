"""Observing Codex: exact status from its shared daemon, or else from open files, the transcript and the pane title."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agent_inbox.discovery.sessions import Session
from agent_inbox.discovery.store import Root
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import Evidence, Pane
from agent_inbox.model.snapshot import Diagnostic
from agent_inbox.observe import screens
from agent_inbox.observe.asks import SUB_AGENT_NOTE, build_ask, list_pending_calls
from agent_inbox.observe.observer import ObserverContext, SessionObserver
from agent_inbox.observe.processes import Process
from agent_inbox.observe.state import Liveness, Observation, ReportedStatus
from agent_inbox.providers.codex.reader import THREAD_ID_PATTERN
from agent_inbox.providers.codex.requests import build_request_ask
from agent_inbox.text import is_within_directory
lazy from agent_inbox.providers.codex.daemon import CodexThread, DaemonClient, DaemonError

_SOCKET_PATH = "app-server-control/app-server-control.sock"
_RETRY_SECONDS = 5
_REPORTED_STATUSES = {"active": ReportedStatus.BUSY, "idle": ReportedStatus.IDLE, "systemError": ReportedStatus.IDLE}
_WAITING_TITLE = re.compile(r"\[ . \] Action Required(?: \| |$)")
_SPINNER_TITLE = re.compile(r"[\u2801-\u28ff] ")
_MENU = re.compile(r"^\s*[›>] \d\. ", re.MULTILINE)
_PROMPT = re.compile(r"^› (?!\d\. )", re.MULTILINE)
_DIALOG_TITLES = {
    "Trust this folder?": "Trust this folder?",
    "Do you trust the contents of this directory": "Trust this folder?",
    "Sign in with ChatGPT": "Log in to Codex",
    "Hooks need review": "Review changed hooks",
}


class CodexObserver(SessionObserver):
    provider = "codex"
    process_names = ("codex", "codex-x86_64-un", "codex-aarch64-u", "codex-aarch64-a", "codex-x86_64-ap")
    watched_directory_names = ("thread-writer-locks",)

    def __init__(self, context: ObserverContext) -> None:
        super().__init__(context)
        self._root_directories = [os.path.realpath(root.path) for root in self.roots]
        self._daemons: dict[int, DaemonClient] = {}
        self._connection_failures: dict[int, tuple[float, Diagnostic | None]] = {}

    def observe_sessions(self) -> Iterator[Observation]:
        thread_ids_by_process = self._collect_open_threads()
        interactive_processes = [
            process for process in self._list_processes() if process.terminal and not self.is_nested(process)
        ]
        clients = [process for process in interactive_processes if process not in thread_ids_by_process]
        for daemon in self._daemons.values():
            yield from self._observe_daemon_threads(daemon, clients)
        for process, thread_ids in thread_ids_by_process.items():
            yield from self._observe_open_threads(process, thread_ids)
        for process in clients:
            yield from self._observe_startup_dialog(process)

    def list_live_transcripts(self) -> Iterator[str]:
        for process in self._collect_open_threads():
            yield from (path for path in process.list_open_files() if path.endswith(".jsonl"))
        for daemon in self._daemons.values():
            yield from (thread.path for thread in daemon.threads.values() if thread.path)

    def find_session_id(self, process: Process, claimed_session_id: str | None) -> str | None:
        """Return `claimed_session_id` if `process` has that thread open. A daemon has many, so the claim is needed."""
        return (
            claimed_session_id
            if process.name in self.process_names and claimed_session_id in self._list_open_thread_ids(process)
            else None
        )

    def close(self) -> None:
        for daemon in self._daemons.values():
            daemon.close()

    def _list_processes(self) -> list[Process]:
        return list(self.processes.iter_by_name(*self.process_names))

    def _collect_open_threads(self) -> dict[Process, set[str]]:
        """Return the ids of the threads that each process has open, except for connected daemons, which report them."""
        processes = self._list_processes()
        for pid in self._daemons.keys() - {process.pid for process in processes}:
            self._daemons.pop(pid).close()
        self._connection_failures = {
            process.pid: self._connection_failures[process.pid]
            for process in processes
            if process.pid in self._connection_failures
        }
        thread_ids_by_process = {}
        for process in processes:
            thread_ids = set() if self._refresh_daemon(process) else self._list_open_thread_ids(process)
            # Later sessions inherit the name of a daemon's first client, so connect only once it has a thread.
            if thread_ids and not (process.terminal is None and self._connect_daemon(process)):
                thread_ids_by_process[process] = thread_ids
        self.diagnostics = [diagnostic for _, diagnostic in self._connection_failures.values() if diagnostic]
        return thread_ids_by_process

    def _list_open_thread_ids(self, process: Process) -> set[str]:
        return {
            match[0]
            for path in process.list_open_files()
            if path.endswith((".jsonl", ".lock"))
            and any(is_within_directory(path, directory) for directory in self._root_directories)
            if (match := THREAD_ID_PATTERN.search(os.path.basename(path)))
        }

    def _connect_daemon(self, process: Process) -> bool:
        if time.monotonic() < self._connection_failures.get(process.pid, (0, None))[0]:
            return False
        self._connection_failures[process.pid] = time.monotonic() + _RETRY_SECONDS, None
        socket = find_daemon_socket(process, self.roots)
        return socket is not None and self._refresh_daemon(process, socket)

    def _refresh_daemon(self, process: Process, socket: str | None = None) -> bool:
        """Refresh the client of `process`, and return whether it responded. With `socket`, connect first."""
        if socket is None and process.pid not in self._daemons:
            return False
        try:
            if socket:
                self._daemons[process.pid] = DaemonClient(socket, self.request_poll)
            self._daemons[process.pid].refresh()
        except DaemonError as error:
            if daemon := self._daemons.pop(process.pid, None):
                daemon.close()
            diagnostic = Diagnostic(f"Codex's daemon (pid {process.pid})", f"{error}; open files are used instead")
            self._connection_failures[process.pid] = time.monotonic() + _RETRY_SECONDS, diagnostic
            return False
        return True

    def _observe_daemon_threads(self, daemon: DaemonClient, clients: list[Process]) -> Iterator[Observation]:
        threads_by_root_id: dict[str, list[CodexThread]] = defaultdict(list)
        for thread in daemon.threads.values():
            threads_by_root_id[thread.root_id].append(thread)
        for root_id, threads in threads_by_root_id.items():
            if (
                (session := self.get_session(root_id))
                and session.main_transcript.summary.is_auxiliary
                and not session.main_transcript.summary.agent_id
            ):
                continue
            threads.sort(key=lambda thread: (not thread.flags, thread.status != "active", thread.id != root_id))
            reporting_thread, main_thread = threads[0], daemon.threads.get(root_id, threads[0])
            ask, reported_at = (
                self._build_pending_ask(reporting_thread)
                if reporting_thread.flags
                else (None, reporting_thread.status_changed_at)
            )
            if len(reporting_thread.requests) > 1:
                daemon.invalidate_requests(reporting_thread)
            evidence_prefix = "" if reporting_thread.id == root_id else "a sub-agent is "
            pane, possible_panes = self._find_panes(main_thread, clients, daemon)
            yield self.build_observation(
                root_id,
                Liveness.ALIVE,
                status=ReportedStatus.BLOCKED
                if ask
                else _REPORTED_STATUSES.get(reporting_thread.status, ReportedStatus.AMBIGUOUS),
                reported_at=reported_at,
                ask=ask,
                unknown_reason="Its daemon reports a status that we do not know.",
                evidence=(
                    Evidence(
                        "Codex's daemon",
                        evidence_prefix + ", ".join((reporting_thread.status, *reporting_thread.flags)),
                        reported_at,
                    ),
                ),
                workspace=main_thread.cwd,
                title=main_thread.name,
                endpoint=daemon.socket,
                pane=pane,
                possible_panes=possible_panes,
            )

    def _build_pending_ask(self, thread: CodexThread) -> tuple[Ask, float | None]:
        note = SUB_AGENT_NOTE if thread.id != thread.root_id else None
        pending = list_pending_calls(self.get_session(thread.root_id))
        reported_at = thread.status_changed_at or (pending[-1].call.started_at if pending else None)
        for request in thread.requests.values():
            return build_request_ask(request, thread.changes, note), request["params"].get(
                "startedAtMs", 0
            ) / 1000 or reported_at
        kind = AskKind.PERMISSION if "waitingOnApproval" in thread.flags else AskKind.QUESTION
        return Ask(
            f"wait-{thread.id}", kind, "Codex's daemon does not report the request. See the agent's terminal."
        ), reported_at

    def _find_panes(
        self, thread: CodexThread, clients: list[Process], daemon: DaemonClient
    ) -> tuple[Pane | None, tuple[Pane, ...]]:
        """Return the pane of `thread`, or else its possible panes. Only the title, which can repeat, identifies one."""
        titles = {
            pane: _SPINNER_TITLE.sub("", _WAITING_TITLE.sub("", self._read_pane_title(client, thread)), 1)
            for client in clients
            if (pane := self.tmux.find_pane(client))
        }
        matching_panes = tuple(pane for pane, title in titles.items() if _matches_title(title, thread))
        if len(matching_panes) == 1:
            other_root_threads = (other for other in daemon.threads.values() if other.id == other.root_id != thread.id)
            if not any(_matches_title(titles[matching_panes[0]], other) for other in other_root_threads):
                return matching_panes[0], ()
        same_directory_panes = (self.tmux.find_pane(client) for client in clients if client.cwd == thread.cwd)
        return None, matching_panes or tuple(
            pane
            for pane in same_directory_panes
            if pane and not any(_matches_title(titles[pane], other) for other in daemon.threads.values())
        )

    def _read_pane_title(self, client: Process, thread: CodexThread) -> str:
        capture = self.tmux.capture_pane(client) if client.cwd == thread.cwd else None
        return capture.title if capture else self.tmux.get_cached_title(client).strip()

    def _observe_open_threads(self, process: Process, thread_ids: set[str]) -> Iterator[Observation]:
        root_ids = {self.sessions.find_root_session_id(self.provider, thread_id) for thread_id in thread_ids}
        for root_id in root_ids:
            session = self.get_session(root_id)
            if session.main_transcript.summary.is_auxiliary if session else process.terminal is None:
                continue
            evidence = Evidence("open files", f"pid {process.pid} holds this thread open")
            fields = self._build_activity_fields(process, session, evidence, is_only_session=len(root_ids) == 1)
            yield self.build_process_observation(process, root_id, **fields)

    def _build_activity_fields(
        self, process: Process, session: Session | None, evidence: Evidence, *, is_only_session: bool
    ) -> dict[str, Any]:
        pending = list_pending_calls(session, process.started_at)
        pending = [candidate for candidate in pending if candidate.call.started_at >= process.started_at]
        if not pending or session is None:
            return {"evidence": (evidence,)}
        last_call = pending[-1]
        for candidate in pending:
            if candidate.call.name == "request_user_input":
                return {
                    "status": ReportedStatus.BLOCKED,
                    "ask": build_ask(candidate.tool_call),
                    "reported_at": candidate.call.started_at,
                    "evidence": (evidence,),
                }
        capture = self.tmux.capture_pane(process) if is_only_session else None
        if capture and _WAITING_TITLE.match(capture.title):
            ask = build_ask(
                last_call.tool_call, "Without Codex's daemon, this is a summary of the call. Its terminal has it all."
            )
            title_evidence = Evidence("pane title", "Action Required")
            return {
                "status": ReportedStatus.BLOCKED,
                "ask": ask,
                "reported_at": last_call.call.started_at,
                "evidence": (evidence, title_evidence),
            }
        if capture and _SPINNER_TITLE.match(capture.title):
            return {"status": ReportedStatus.BUSY, "evidence": (evidence, Evidence("pane title", "shows work"))}
        if session.main_transcript.summary.are_approvals_disabled or session.main_transcript.summary.is_scripted:
            return {"evidence": (evidence,)}
        unknown_reason = (
            "A turn is open, but without Codex's daemon a running command cannot be told from a wait for approval."
        )
        return {"status": ReportedStatus.AMBIGUOUS, "unknown_reason": unknown_reason, "evidence": (evidence,)}

    def _observe_startup_dialog(self, process: Process) -> Iterator[Observation]:
        capture = self.tmux.capture_pane(process)
        text_below_prompt = screens.get_text_below(capture.screen, _PROMPT) if capture else ""
        # In a conversation, any text that resembles a dialog is above the prompt.
        if _MENU.search(text_below_prompt) and not (capture and " | " in capture.title):
            ask = screens.match_dialog(text_below_prompt, process.pid, _DIALOG_TITLES)
            if ask:
                evidence = Evidence("pane", f"pid {process.pid} shows a dialog")
                yield self.build_process_observation(
                    process, None, status=ReportedStatus.BLOCKED, ask=ask, evidence=(evidence,)
                )


def find_daemon_socket(process: Process, roots: list[Root]) -> str | None:
    """Return the control socket of `process`, if it is the daemon for one of `roots`."""
    expected_paths = {os.path.realpath(os.path.join(root.path, _SOCKET_PATH)) for root in roots}
    return min(expected_paths & set(map(os.path.realpath, process.list_socket_paths())), default=None)


def _matches_title(title: str, thread: CodexThread) -> bool:
    """Return whether `title` identifies `thread`. Codex truncates each long part of a title with an ellipsis."""
    name, _, directory = title.rpartition(" | ")
    pairs = (name, thread.name or ""), (directory, os.path.basename(thread.cwd or ""))
    return all(
        displayed == expected or (displayed.endswith(("…", "...")) and expected.startswith(displayed.rstrip("….")))
        for displayed, expected in pairs
    )
