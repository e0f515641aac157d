"""Observing pi's process and transcript. It asks for no permission, but it and its extensions open dialogs."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from agent_inbox.discovery.sessions import Session, build_card_id
from agent_inbox.inbox.listeners import ProcessBinding
from agent_inbox.model.card import Evidence
from agent_inbox.observe import screens
from agent_inbox.observe.directory_observer import DirectoryObserver
from agent_inbox.observe.processes import Process
from agent_inbox.observe.state import Liveness, Observation, ReportedStatus

_HORIZONTAL_RULE = re.compile(r"^─[^\w\n]*(\w[^─\n]*)?─+$", re.MULTILINE)
_DIALOG_FOOTER = re.compile(r"enter(?:select|submit|save).{0,60}cancel$")
_TITLE_PREFIX = "π - "
_UNUSED_CONTEXT = re.compile(r"^0\.0%/", re.MULTILINE)
_DIALOG_TITLES = {"Trust project folder?": "Trust this folder?", "Select authentication method": "Log in to pi"}


class PiObserver(DirectoryObserver):
    provider = "pi"
    process_names = ("pi", "node")

    def list_agent_processes(self) -> list[Process]:
        """Return pi's processes. On macOS they keep the name `node`, so the extension or pane title identifies them."""
        return [
            process
            for process in self.processes.iter_by_name(*self.process_names)
            if process.name == "pi"
            or self.get_binding(process)
            or (sys.platform == "darwin" and self._has_title(process))
        ]

    def _has_title(self, process: Process) -> bool:
        has_node_ancestor = any(
            ancestor.name == "node" and ancestor.terminal == process.terminal for ancestor in process.ancestors
        )
        return not has_node_ancestor and self.tmux.get_cached_title(process).startswith(_TITLE_PREFIX)

    def is_nested(self, process: Process) -> bool:
        return any(ancestor.name == "pi" or self.get_binding(ancestor) for ancestor in process.ancestors)

    def has_empty_conversation(self, process: Process) -> bool:
        capture = self.tmux.capture_pane(process)
        if capture is None:
            return False
        label, _, footer = parse_input_area(capture.screen)
        return not label and bool(_UNUSED_CONTEXT.search(footer))

    def observe_live_session(self, process: Process | None, session: Session, evidence: Evidence) -> Observation:
        if process is None:
            return self.build_observation(session.session_id, Liveness.ALIVE, evidence=(evidence,))
        return self.build_process_observation(
            process, session.session_id, **self._build_pane_fields(process, session, evidence)
        )

    def observe_bound_process(self, process: Process, binding: ProcessBinding) -> Observation:
        extensions = self.listeners.list_listeners(build_card_id(self.provider, binding.session_id))
        if not extensions:
            return super().observe_bound_process(process, binding)
        evidence = Evidence("pi's extension", f"pid {process.pid}, {binding.state}", binding.updated_at)
        status = ReportedStatus.BUSY if binding.state == "busy" else ReportedStatus.IDLE
        fields = {
            "status": status,
            "reported_at": binding.updated_at,
            "evidence": (evidence,),
            "endpoint": extensions[0].token,
        }
        # pi's built-in dialogs emit no event.
        if (
            ask := screens.build_dialog_ask(process.pid, binding.dialog)
            if binding.dialog
            else self._build_pane_fields(process, None, evidence).get("ask")
        ):
            fields |= {
                "status": ReportedStatus.BLOCKED,
                "ask": ask,
                "reported_at": binding.updated_at if binding.dialog else None,
            }
        return self.build_process_observation(process, binding.session_id, **fields)

    def observe_unattached_process(self, process: Process, sessions: list[Session]) -> Iterator[Observation]:
        if process.terminal is None or self.is_nested(process):
            return
        evidence = Evidence("processes", f"pid {process.pid} has written to no session")
        fields = self._build_pane_fields(process, None, evidence)
        yield self.build_process_observation(process, None, **fields)
        if not self.has_empty_conversation(process) and "ask" not in fields:
            unknown_reason = f"pi (pid {process.pid}) has written nothing yet, and may have reopened this session."
            for session in sessions:
                yield self.build_observation(
                    session.session_id, Liveness.UNKNOWN, unknown_reason=unknown_reason, evidence=(evidence,)
                )

    def _build_pane_fields(self, process: Process, session: Session | None, evidence: Evidence) -> dict[str, Any]:
        capture = self.tmux.capture_pane(process)
        label, content, footer = parse_input_area(capture.screen if capture else "")
        if _DIALOG_FOOTER.search(screens.extract_alphanumerics(content)):
            heading = content.strip().partition("\n")[0].strip()
            ask = screens.match_dialog(content, process.pid, _DIALOG_TITLES) or screens.build_dialog_ask(
                process.pid, heading
            )
            return {
                "status": ReportedStatus.BLOCKED,
                "ask": ask,
                "evidence": (evidence, Evidence("pane", "shows a dialog")),
            }
        if label.startswith(("Working", "Retrying", "Compacting")):
            return {"status": ReportedStatus.BUSY, "evidence": (evidence, Evidence("pane", "shows work"))}
        turn = session and session.turn
        # A tool can end the turn without any record in the transcript.
        if (
            capture
            and footer
            and turn
            and turn.has_reply
            and not turn.pending_calls
            and "Working" not in capture.screen
        ):
            return {
                "status": ReportedStatus.IDLE,
                "evidence": (evidence, Evidence("pane", "shows its prompt, and no work")),
            }
        return {"evidence": (evidence,)}


def parse_input_area(screen: str) -> tuple[str, str, str]:
    """Return the label in the upper of the last two horizontal rules, the text between them, and the footer."""
    parts = _HORIZONTAL_RULE.split(screen)
    return (parts[-4] or "", parts[-3], parts[-1]) if len(parts) >= 5 else ("", "", "")
