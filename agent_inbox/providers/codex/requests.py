"""Converting the requests of Codex's daemon to asks."""

import shlex
from typing import Any

from msgspec.structs import replace

from agent_inbox.discovery.edits import build_creation_edit, build_deletion_edit
from agent_inbox.discovery.entries import ToolCall, format_arguments, list_inputs, parse_questions
from agent_inbox.discovery.fields import get_object
from agent_inbox.model.ask import Ask, AskKind, Choice
from agent_inbox.observe.asks import GENERIC_DIALOG_TEXT, add_persistent_choice, build_ask

Json = dict[str, Any]
NO_ITEM_PREFIX = "request-"
_AMENDMENT_DECISION = "acceptWithExecpolicyAmendment"
# The proposed amendments take effect only through a separate decision.
_METADATA_PARAMS = (
    *("threadId", "turnId", "itemId", "approvalId", "startedAtMs", "reason", "availableDecisions", "commandActions"),
    *("proposedExecpolicyAmendment", "proposedNetworkPolicyAmendments"),
)
_DEFAULT_PARAMS = {"kind": "command", "environmentId": "local"}


def build_request_ask(request: Json, changes: dict[str, list[Json]], note: str | None) -> Ask:
    params = request["params"]
    item_id = params.get("itemId") or f"{NO_ITEM_PREFIX}{params.get('turnId')}-{request['id']}"
    ask_id = "~".join(filter(None, (item_id, params.get("approvalId"))))
    reason = params.get("reason")
    match request["method"], params:
        case "item/commandExecution/requestApproval", {"command": str(command)}:
            amendment = find_amendment(request)
            prefix = amendment and shlex.join(amendment[_AMENDMENT_DECISION]["execpolicy_amendment"])
            rule = f"Don't ask again for commands that start with {prefix}" if prefix else None
            call = ToolCall(
                ask_id, "shell", _unwrap_shell_command(command), reason, inputs=_list_grants(params, "command")
            )
            return add_persistent_choice(build_ask(call, note), rule)
        case "item/fileChange/requestApproval", _:
            item_changes = changes.get(params.get("itemId"), [])
            paths = (
                ", ".join(change["path"] for change in item_changes) or "Codex's daemon does not report which files."
            )
            diff = "\n".join(map(_format_diff, item_changes)) or None
            ask = build_ask(ToolCall(ask_id, "apply_patch", paths, reason, diff, inputs=_list_grants(params)), note)
            return ask if item_changes else replace(ask, choices=(Choice.DENY,))
        case "item/tool/requestUserInput", {"questions": [_, *_] as questions}:
            return build_ask(ToolCall(ask_id, "request_user_input", "", questions=parse_questions(questions)), note)
        case "mcpServer/elicitation/request", {"_meta": {"tool_name": str(tool)} as meta}:
            name = f"mcp__{params.get('serverName')}__{tool}"
            return build_ask(ToolCall(ask_id, name, format_arguments(meta.get("tool_params") or {})), note)
        case method, _ if method.endswith("requestApproval"):
            subject_name = "permissions" if params.get("permissions") else "networkApprovalContext"
            subject = "\n".join(": ".join(pair) for pair in list_inputs(get_object(params, subject_name), ()))
            call = ToolCall(ask_id, "permissions", subject, reason, inputs=_list_grants(params, subject_name))
            return build_ask(call, note)
    return Ask(ask_id, AskKind.DIALOG, str(params.get("message") or GENERIC_DIALOG_TEXT), note=note)


def _list_grants(params: Json, *excluded_names: str) -> tuple[tuple[str, str], ...]:
    """Return every parameter that is not metadata, such as `cwd`, `additionalPermissions` and `grantRoot`."""
    defaults = [name for name, value in _DEFAULT_PARAMS.items() if params.get(name) == value]
    return list_inputs(params, {*_METADATA_PARAMS, *defaults, *excluded_names})


def find_amendment(request: Json) -> Json | None:
    """Return the decision that also saves a rule, if `request` offers one."""
    decisions = request["params"].get("availableDecisions") or ()
    return next(
        (decision for decision in decisions if isinstance(decision, dict) and _AMENDMENT_DECISION in decision), None
    )


def _unwrap_shell_command(command: str) -> str:
    """Return the script inside `bash -lc '…'`, as Codex's dialog displays it. Return any other `command` unchanged."""
    try:
        match shlex.split(command):
            case [shell, "-lc" | "-c", script] if shell.removeprefix("/usr") in ("/bin/bash", "/bin/zsh", "/bin/sh"):
                return script
    except ValueError:
        pass
    return command


def _format_diff(change: Json) -> str:
    """Format `change` as a diff. For an added or deleted file, the daemon sends the content instead of a diff."""
    kind, body = change["kind"]["type"], change.get("diff") or ""
    path, new_path = change["path"], change["kind"].get("move_path") or change["kind"].get("movePath")
    if kind in ("add", "delete"):
        body = (build_creation_edit if kind == "add" else build_deletion_edit)(path, body).diff
    header = f"@@ {kind} {path}" + (f", and move it to {new_path}" if new_path else "")
    return f"{header}\n{body.removesuffix('\n')}"
