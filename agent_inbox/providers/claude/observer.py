"""Observing Claude Code. Its registry of live processes provides the state, and its transcript the ask."""

import glob
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from agent_inbox.discovery.sessions import build_card_id
from agent_inbox.model.ask import Ask, AskKind, Choice
from agent_inbox.model.card import Evidence
from agent_inbox.model.snapshot import Diagnostic
from agent_inbox.observe import screens
from agent_inbox.observe.asks import (
    GENERIC_DIALOG_TEXT,
    SUB_AGENT_NOTE,
    add_persistent_choice,
    build_ask,
    format_ambiguity_note,
    list_pending_calls,
)
from agent_inbox.observe.menus import Menu
from agent_inbox.observe.observer import ObserverContext, SessionObserver, list_files
from agent_inbox.observe.processes import Process
from agent_inbox.observe.state import Liveness, Observation, ReportedStatus
from agent_inbox.providers.claude import dialogs as dialogs

_REPORTED_STATUSES = {
    "busy": ReportedStatus.BUSY,
    "idle": ReportedStatus.IDLE,
    "shell": ReportedStatus.IDLE,
    "waiting": ReportedStatus.BLOCKED,
}
_QUESTION_TOOL = "AskUserQuestion"
_ASK_WAIT_REASONS = ("permission prompt", "input needed")
_UNRECORDED_CALL_NOTE = "Copied from the agent's terminal, since the transcript lacks this call. Answer it there."
_DIALOG_TITLES = {
    "Yes, I trust this folder": "Trust this folder?",
    "Select login method": "Log in to Claude Code",
    "Paste code here if prompted": "Log in to Claude Code",
    "Do you want to use this API key": "Use the API key in the environment?",
    "Choose the text style": "Finish setting up Claude Code",
}


class RegistryEntry(Struct, frozen=True, rename="camel"):
    """The content of one `sessions/<pid>.json` file."""

    pid: int
    session_id: str
    cwd: str | None = None
    started_at: float | None = None
    proc_start: str | int | None = None
    pid_domain: str | None = None
    kind: str | None = None
    name: str | None = None
    status: str | None = None
    waiting_for: str | None = None
    status_updated_at: float | None = None
    messaging_socket_path: str | None = None

    @property
    def status_timestamp(self) -> float | None:
        return self.status_updated_at and self.status_updated_at / 1000

    @property
    def evidence(self) -> Evidence:
        status = " for ".join(filter(None, (self.status or "no status", self.waiting_for)))
        return Evidence("Claude's registry", f"pid {self.pid}, {status}", self.status_timestamp)


class ClaudeObserver(SessionObserver):
    provider = "claude"
    process_names = ("claude", "claude.exe")
    watched_directory_names = ("sessions",)

    def __init__(self, context: ObserverContext) -> None:
        super().__init__(context)
        self._entries: dict[str, RegistryEntry] = {}

    def observe_sessions(self) -> Iterator[Observation]:
        entries = [(entry, self._find_process(entry)) for entry in self._read_registry()]
        # A session can be open in two processes. Prefer the one that is waiting, then the most recently updated.
        entries.sort(key=lambda pair: (pair[0].status == "waiting", pair[0].status_timestamp or 0), reverse=True)
        yield from (self._observe_registered_process(entry, process) for entry, process in entries if process)
        for entry, process in entries:
            if process is None and _has_foreign_pid_domain(entry):
                unknown_reason = (
                    "Its registry was written on another machine or in a container, whose processes we cannot see."
                )
                yield self.build_observation(
                    entry.session_id, Liveness.UNKNOWN, unknown_reason=unknown_reason, evidence=(entry.evidence,)
                )
        registered_pids = {process.pid for _, process in entries if process}
        for process in self.processes.iter_by_name(*self.process_names):
            if process.pid not in registered_pids and not self.is_nested(process):
                yield from self._observe_unregistered_process(process)
        yield from (self._observe_stale_entry(entry) for entry, process in entries if process is None)

    def list_live_transcripts(self) -> Iterator[str]:
        for entry in self._read_registry():
            if self._find_process(entry):
                for root in self.roots:
                    stem = f"{glob.escape(root.path)}/projects/*/{glob.escape(entry.session_id)}"
                    yield from glob.iglob(f"{stem}.jsonl")
                    if entry.status == "waiting":
                        yield from glob.iglob(f"{stem}/subagents/**/agent-*.jsonl", recursive=True)

    def find_session_id(self, process: Process, claimed_session_id: str | None) -> str | None:
        # The registry is updated on `/clear`, unlike the environment variables that a child process inherits.
        return next(
            (
                entry.session_id
                for entry in self._read_registry()
                if entry.pid == process.pid and self._find_process(entry)
            ),
            None,
        )

    def _read_registry(self) -> list[RegistryEntry]:
        previous_entries, self._entries, self.diagnostics = self._entries, {}, []
        for root in self.roots:
            # The `.key` files in this directory are secrets, so symbolic links are not followed either.
            for path in list_files(os.path.join(root.path, "sessions"), ".json"):
                if os.path.basename(path).removesuffix(".json").isdecimal() and not os.path.islink(path):
                    self._load_entry(path, previous_entries.get(path))
        return list(self._entries.values())

    def _load_entry(self, path: str, previous_entry: RegistryEntry | None) -> None:
        try:
            self._entries[path] = msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"), type=RegistryEntry)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, msgspec.DecodeError) as error:
            if previous_entry:
                self._entries[path] = previous_entry  # The file was read during a write.
            else:
                self.diagnostics.append(Diagnostic(path, f"cannot be read: {getattr(error, 'strerror', error)}"))

    def _find_process(self, entry: RegistryEntry) -> Process | None:
        process = None if _has_foreign_pid_domain(entry) else self.processes.get(entry.pid)
        if process is None:
            return None
        if process.start_ticks and entry.proc_start:
            return process if process.start_ticks == str(entry.proc_start) else None
        # A process that reuses the pid started after the entry was written.
        return process if process.started_at <= (entry.started_at or 0) / 1000 + 2 else None

    def _observe_registered_process(self, entry: RegistryEntry, process: Process) -> Observation:
        status = _REPORTED_STATUSES.get(entry.status or "", ReportedStatus.AMBIGUOUS)
        labels = {"background shell": entry.status == "shell", "background session": entry.kind == "bg"}
        ask, endpoint = self._build_ask(entry, process) if status is ReportedStatus.BLOCKED else (None, None)
        return self.build_process_observation(
            process,
            entry.session_id,
            status=status,
            reported_at=entry.status_timestamp,
            ask=ask,
            endpoint=endpoint,
            message_socket=entry.messaging_socket_path,
            unknown_reason="Its registry has no status that we know, so work cannot be told from a wait.",
            evidence=(entry.evidence,),
            labels=tuple(label for label, applies in labels.items() if applies),
            workspace=entry.cwd,
        )

    def _observe_stale_entry(self, entry: RegistryEntry) -> Observation:
        session = self.get_session(entry.session_id)
        # The session may have been resumed and ended since that process died.
        is_latest_status = session and session.turn and session.turn.started_at <= (entry.status_timestamp or 0)
        was_blocked = is_latest_status and entry.status == "waiting" and entry.waiting_for != "dialog open"
        return self.build_observation(
            entry.session_id,
            Liveness.DEAD,
            status=ReportedStatus.BLOCKED if was_blocked else ReportedStatus.UNREPORTED,
            ask=self._build_ask(entry, None)[0] if was_blocked else None,
            evidence=(entry.evidence, Evidence("processes", f"the process that had pid {entry.pid} is gone")),
        )

    def _observe_unregistered_process(self, process: Process) -> Iterator[Observation]:
        evidence = Evidence("processes", f"pid {process.pid} runs Claude Code, and is in no registry")
        capture = self.tmux.capture_pane(process)
        if capture and (
            ask := screens.match_dialog(
                screens.get_text_below(capture.screen, dialogs.HORIZONTAL_RULE), process.pid, _DIALOG_TITLES
            )
        ):
            pane_evidence = Evidence("pane", "shows a dialog")
            yield self.build_process_observation(
                process, None, status=ReportedStatus.BLOCKED, ask=ask, evidence=(evidence, pane_evidence)
            )
            return
        unknown_reason = (
            f"Claude Code (pid {process.pid}) runs in this directory, but no registry says which session it has."
        )
        for session in self.list_directory_sessions(process.cwd):
            if (session.updated_at or 0) >= process.started_at:
                yield self.build_observation(
                    session.session_id, Liveness.UNKNOWN, unknown_reason=unknown_reason, evidence=(evidence,)
                )

    def _build_ask(self, entry: RegistryEntry, process: Process | None) -> tuple[Ask, str | None]:
        """Return the pending ask, and the token of the Agent Inbox hook that is waiting for its answer, if any."""
        fallback_id = f"wait-{entry.pid}-{entry.status_updated_at or 0:.0f}"
        if entry.waiting_for not in _ASK_WAIT_REASONS:
            title = self._read_dialog_title(process) or GENERIC_DIALOG_TEXT
            return Ask(fallback_id, AskKind.DIALOG, title), None
        is_question = entry.waiting_for == "input needed"
        pending = list_pending_calls(self.get_session(entry.session_id), process.started_at if process else None)
        calls = dialogs.filter_candidate_calls(
            [candidate for candidate in pending if (candidate.call.name == _QUESTION_TOOL) == is_question]
        )
        kind = AskKind.QUESTION if is_question else AskKind.PERMISSION
        if not calls:
            return Ask(fallback_id, kind, "The request is not in the transcript. See the agent's terminal."), None
        capture = self.tmux.capture_pane(process) if process else None
        menu = dialogs.find_menu(capture.screen) if capture else None
        hooks = {
            listener.call_id: listener
            for listener in self.listeners.list_listeners(build_card_id(self.provider, entry.session_id))
        }
        if menu:
            # A dialog can open before its call is in the transcript, while an earlier call still has no result.
            calls = [call for call in calls if not dialogs.contradicts_call(menu, call, has_hook=call.id in hooks)]
            if not calls:
                return Ask(fallback_id, kind, dialogs.get_dialog_text(menu), note=_UNRECORDED_CALL_NOTE), None
        displayed_call = dialogs.identify_call(menu, calls) if menu else None
        call = (
            displayed_call
            or dialogs.find_first_sequential_call(calls)
            or next((candidate for candidate in calls if candidate.id in hooks), None)
        )
        ambiguity_note = None if call else format_ambiguity_note(calls)
        call = call or min(
            calls, key=lambda candidate: abs(candidate.call.started_at - (entry.status_timestamp or 0)) // 1
        )
        sub_agent_note = SUB_AGENT_NOTE if call.transcript.summary.agent_id else None
        ask = build_ask(call.tool_call, " ".join(filter(None, (sub_agent_note, ambiguity_note))) or None)
        if hook := hooks.get(call.id):
            return add_persistent_choice(ask, hook.rule, accepts_edits=True), hook.token
        return _add_menu_choices(ask, menu) if menu and displayed_call else ask, None

    def _read_dialog_title(self, process: Process | None) -> str | None:
        capture = process and self.tmux.capture_pane(process)
        if not capture or not process:
            return None
        dialog_text = screens.get_text_below(capture.screen, dialogs.HORIZONTAL_RULE)
        matched_ask = screens.match_dialog(dialog_text, process.pid, _DIALOG_TITLES)
        first_line = dialog_text.strip().partition("\n")[0].strip() if dialog_text != capture.screen else None
        return matched_ask.text if matched_ask else first_line


def _add_menu_choices(ask: Ask, menu: Menu) -> Ask:
    rule_row, accept_edits_row = (
        menu.find_row(dialogs.OPTION_PATTERNS[choice]) for choice in (Choice.ALLOW_ALWAYS, Choice.APPROVE_EDITS)
    )
    return add_persistent_choice(ask, rule_row.text if rule_row else None, accepts_edits=bool(accept_edits_row))


def _has_foreign_pid_domain(entry: RegistryEntry) -> bool:
    if not entry.pid_domain or not entry.pid_domain.startswith("linux:"):
        return False
    machine_id, namespace = _get_local_pid_domain()
    _, entry_machine_id, entry_namespace = [*entry.pid_domain.split(":", 2), ""][:3]
    return entry_namespace != namespace or bool(machine_id and entry_machine_id and entry_machine_id != machine_id)


@cache
def _get_local_pid_domain() -> tuple[str, str]:
    machine_id_path = Path("/etc/machine-id")
    namespace_path = Path("/proc/self/ns/pid")
    return (
        machine_id_path.read_text().strip() if os.access(machine_id_path, os.R_OK) else "",
        str(namespace_path.readlink()) if namespace_path.is_symlink() else "",
    )
