"""The handlers of Claude Code's hooks."""

import json
import os
import sys
import time
from typing import Any

lazy from agent_inbox.discovery.entries import ToolCall
lazy from agent_inbox.inbox.answers import AnswerRepository
lazy from agent_inbox.inbox.listeners import ListenerRegistry
lazy from agent_inbox.inbox.schema import open_inbox
lazy from agent_inbox.installation import pin_installation
lazy from agent_inbox.integration import away_hooks
lazy from agent_inbox.integration.session_start import open_listener_registry, spawn_held_answer_sender
lazy from agent_inbox.paths import get_data_directory
lazy from agent_inbox.providers.claude.entries import parse_tool_call
lazy from agent_inbox.providers.claude.permission_monitor import PermissionMonitor

Json = dict[str, Any]
_POLL_SECONDS = 0.1
_DIALOG_TIMEOUT_SECONDS = 5


def handle_permission_request() -> None:
    """Run concurrently with the native dialog, and exit as soon as the call is decided."""
    pin_installation()
    request = json.load(sys.stdin.buffer)
    # A blocking hook would hide a sub-agent's dialog, and stall an unattended run.
    if request.get("agent_id") or not _is_attended():
        return
    if message := _wait_for_answer(request):
        decision = _build_decision(request, json.loads(message))
        print(json.dumps({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}))


def _wait_for_answer(request: Json) -> str | None:
    monitor = PermissionMonitor(request["transcript_path"], int(os.environ["CLAUDE_PID"]))
    db = open_inbox(get_data_directory())
    listeners = ListenerRegistry(db, get_data_directory())
    answers = AnswerRepository(db)
    card_id = f"claude:{request['session_id']}"
    deadline = time.monotonic() + _DIALOG_TIMEOUT_SECONDS
    # If no dialog opens, the agent is blocked on this hook, so the wait needs a timeout.
    while not (monitor.is_waiting() and (call_id := monitor.find_call_id(_parse_tool_call(request)))):
        if time.monotonic() > deadline:
            return None
        time.sleep(_POLL_SECONDS / 2)
    with listeners.register_listener(card_id, call_id, _describe_suggested_rule(request)) as token:
        while monitor.is_waiting() and monitor.is_undecided(call_id):
            if message := answers.take_handoff(token):
                return message
            time.sleep(_POLL_SECONDS)
    return None


def _parse_tool_call(request: Json) -> ToolCall:
    return parse_tool_call({"id": "", "name": request["tool_name"], "input": request["tool_input"]})


def _list_suggested_updates(request: Json) -> list[Json]:
    """Return the permission updates that Claude Code suggests, except those that change its permission mode."""
    suggestions = request.get("permission_suggestions") or ()
    return [suggestion for suggestion in suggestions if suggestion.get("type") in ("addRules", "addDirectories")]


def _describe_suggested_rule(request: Json) -> str | None:
    def describe_update(update: Json) -> str:
        tools = (
            f"{rule['toolName']}({rule['ruleContent']})" if rule.get("ruleContent") else rule["toolName"]
            for rule in update.get("rules", ())
        )
        directories = (f"access to {directory}" for directory in update.get("directories", ()))
        return f"{', '.join((*tools, *directories))} in {update.get('destination')}"

    return "; ".join(map(describe_update, _list_suggested_updates(request))) or None


def _build_decision(request: Json, message: Json) -> Json:
    tool_input, choice = request["tool_input"], message["choice"]
    if choice == "deny":
        denial_message = f"The user refused this. To tell you how to proceed, the user said:\n{message['text']}"
        return {"behavior": "deny", "message": denial_message, "interrupt": not message["text"]}
    if "answers" in message:
        return {"behavior": "allow", "updatedInput": tool_input | {"answers": message["answers"]}}
    if "plan" in message:
        mode_update = {
            "type": "setMode",
            "mode": "default" if choice == "approve" else "acceptEdits",
            "destination": "session",
        }
        return {
            "behavior": "allow",
            "updatedInput": tool_input | {"plan": message["plan"]},
            "updatedPermissions": [mode_update],
        }
    return {"behavior": "allow"} | (
        {"updatedPermissions": _list_suggested_updates(request)} if choice == "allow_always" else {}
    )


def handle_session_start() -> None:
    session_id, listeners = json.load(sys.stdin.buffer)["session_id"], open_listener_registry()
    spawn_held_answer_sender(listeners, f"claude:{session_id}")
    # This binding shows away mode that the integration is loaded in the process.
    listeners.bind_process(int(os.environ["CLAUDE_PID"]), f"claude:{session_id}")


def handle_question() -> None:
    if _is_attended() and (reason := away_hooks.defer_questions("claude")):
        denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        print(json.dumps({"hookSpecificOutput": denial}))


def _is_attended() -> bool:
    return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0"
