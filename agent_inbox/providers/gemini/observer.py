"""Observing Gemini CLI. Its pane title provides the state, and its transcript the ask."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from agent_inbox.discovery.sessions import Session
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import Evidence
from agent_inbox.observe import screens
from agent_inbox.observe.asks import GENERIC_DIALOG_TEXT, build_ask, format_ambiguity_note, list_pending_calls
from agent_inbox.observe.directory_observer import DirectoryObserver
from agent_inbox.observe.processes import Process
from agent_inbox.observe.state import Liveness, Observation, ReportedStatus
from agent_inbox.observe.tmux import PaneCapture
from agent_inbox.providers.gemini import dialogs as dialogs
from agent_inbox.providers.gemini.processes import GeminiProcessFinder

_STATUS_BY_ICON = {
    "◇": ReportedStatus.IDLE,
    "✦": ReportedStatus.BUSY,
    "⏲": ReportedStatus.BUSY,
    "✋": ReportedStatus.BLOCKED,
}
_TITLE = re.compile(r"◇ +Ready|✋ +Action Required|[✦⏲] ")
_DIALOG_TITLES = {
    "Do you trust the files in this folder": "Trust this folder?",
    "How would you like to authenticate": "Log in to Gemini CLI",
    "Enter Gemini API Key": "Log in to Gemini CLI",
    "Waiting for auth": "Log in to Gemini CLI",
}
_NO_TITLE_REASON = "Gemini CLI shows its state only in the title of a tmux pane, and this process has none."


class GeminiObserver(DirectoryObserver):
    provider = "gemini"
    process_names = ("node", "gemini")

    @cached_property
    def _finder(self) -> GeminiProcessFinder:
        return GeminiProcessFinder(lambda process: self.get_binding(process) is not None, self._has_title)

    def list_agent_processes(self) -> list[Process]:
        return self._finder.find_processes(list(self.processes.iter_by_name(*self.process_names)))

    def _has_title(self, process: Process) -> bool:
        return bool(_TITLE.match(self.tmux.get_cached_title(process)))

    def observe_live_session(self, process: Process | None, session: Session, evidence: Evidence) -> Observation:
        capture = self._capture_pane(process) if process else None
        if process and capture:
            return self.build_process_observation(
                process, session.session_id, **self._build_pane_fields(process, capture, session, evidence)
            )
        if process and self.get_binding(process):
            return self.build_process_observation(
                process, session.session_id, evidence=(evidence,), **_build_transcript_fields(process, session)
            )
        unknown_reason = (
            _NO_TITLE_REASON
            if process
            else "It is alive, but nothing tells which of its directory's panes shows its state."
        )
        return self.build_observation(
            session.session_id, Liveness.UNKNOWN, unknown_reason=unknown_reason, evidence=(evidence,)
        )

    def observe_unattached_process(self, process: Process, sessions: list[Session]) -> Iterator[Observation]:
        # Gemini CLI creates its session at launch, unless it shows a dialog first.
        if capture := self._capture_pane(process):
            fields = self._build_pane_fields(
                process, capture, None, Evidence("processes", f"pid {process.pid} has no session yet")
            )
            if fields["ask"]:
                yield self.build_process_observation(process, None, **fields)

    def _capture_pane(self, process: Process) -> PaneCapture | None:
        capture = self.tmux.capture_pane(process)
        return capture if capture and _TITLE.match(capture.title) else None

    def _build_pane_fields(
        self, process: Process, capture: PaneCapture, session: Session | None, process_evidence: Evidence
    ) -> dict[str, Any]:
        status, ask, reported_at = _STATUS_BY_ICON[capture.title[0]], None, None
        evidence = [process_evidence, Evidence("pane title", " ".join(capture.title.split()))]
        if status is ReportedStatus.BLOCKED:
            ask, reported_at = _build_pending_ask(process, session, capture.screen)
        elif ask := _parse_dialog(process, capture.screen):
            status = ReportedStatus.BLOCKED
            evidence.append(Evidence("pane", "shows a dialog"))
        return {"status": status, "ask": ask, "reported_at": reported_at, "evidence": tuple(evidence)}


def _parse_dialog(process: Process, screen: str) -> Ask | None:
    lines, top = dialogs.extract_dialog_box(screen) or ([], 0)
    if matched_ask := screens.match_dialog("\n".join(lines[top:]), process.pid, _DIALOG_TITLES):
        return matched_ask
    if not any(line.lstrip().startswith("● ") for line in lines[top:]):
        return None
    return screens.build_dialog_ask(process.pid, next(filter(None, (line.strip(">? ") for line in lines[top:]))))


def _build_pending_ask(process: Process, session: Session | None, screen: str) -> tuple[Ask, float | None]:
    calls = dialogs.filter_candidate_calls(list_pending_calls(session, process.started_at))
    if not calls:
        fallback_ask = Ask(f"wait-{process.pid}", AskKind.DIALOG, GENERIC_DIALOG_TEXT)
        return _parse_dialog(process, screen) or fallback_ask, None
    # Parallel calls are approved one at a time, and only the screen identifies the current one.
    menu = dialogs.find_menu(screen)
    displayed_call = dialogs.identify_call(menu, calls) if menu and len(calls) > 1 else None
    note = None if displayed_call or len(calls) == 1 else format_ambiguity_note(calls)
    call = displayed_call or calls[0]
    return build_ask(call.tool_call, note), call.call.started_at


def _build_transcript_fields(process: Process, session: Session) -> dict[str, Any]:
    """Return observation fields for a session that a hook identified. The transcript suffices if no call is pending."""
    calls = list_pending_calls(session, process.started_at)
    if question := next((call for call in calls if call.call.name == "ask_user"), None):
        return {
            "status": ReportedStatus.BLOCKED,
            "ask": build_ask(question.tool_call),
            "reported_at": question.call.started_at,
        }
    return {
        "status": ReportedStatus.AMBIGUOUS if calls else ReportedStatus.UNREPORTED,
        "unknown_reason": _NO_TITLE_REASON,
    }
