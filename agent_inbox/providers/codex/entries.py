"""Parsing Codex's records into entries."""

from collections.abc import Iterator

from msgspec.structs import replace

from agent_inbox.discovery.entries import (
    CallResult,
    Entry,
    Failure,
    Prompt,
    Reply,
    ToolCall,
    ToolKind,
    extract_text,
    format_arguments,
    parse_questions,
)
from agent_inbox.discovery.fields import Fields, get_integer, get_object, get_objects, get_text, parse_object
from agent_inbox.providers.codex.calls import format_command, parse_call, parse_custom_call, parse_output
from agent_inbox.providers.codex.patches import parse_changes
from agent_inbox.providers.codex.prompts import extract_user_input

_REPORTED_AS_ITEMS = ("shell", "apply_patch", "exec", "wait", "write_stdin")


def parse_entries(record: Fields) -> Iterator[Entry]:
    if "payload" in record:
        yield from _parse_payload(get_object(record, "payload"), has_items="ordinal" in record)
        return
    # The first releases wrote the model's items with no envelope and no events.
    for item in get_objects(record, "items") or [record]:
        match item:
            case {"type": "message", "role": "user", "content": content}:
                yield from _parse_prompt(extract_text(content))
            case {"type": "message", "role": "assistant", "content": content}:
                yield Reply(extract_text(content))
            case _:
                yield from _parse_payload(item, has_items=False)


def _parse_payload(payload: Fields, *, has_items: bool) -> Iterator[Entry]:
    call_id, name = get_text(payload, "call_id"), get_text(payload, "name") or "tool"
    call = None
    match payload.get("type"):
        case "item_completed":
            started_ms = get_integer(payload, "started_at_ms")
            yield from _parse_item(get_object(payload, "item"), started_ms / 1000 if started_ms else None)
        case "patch_apply_end":
            status = payload.get("status") or ("completed" if payload.get("success") else "failed")
            yield from _parse_item(payload | {"type": "FileChange", "id": call_id, "status": status}, None)
        case "exec_command_end":
            yield from _parse_item(payload | {"type": "CommandExecution", "id": call_id}, None)
        case "function_call_output" | "custom_tool_call_output":
            yield parse_output(call_id, payload.get("output"))
        case "user_message":
            yield from _parse_prompt(get_text(payload, "message"))
        case "agent_message" if text := get_text(payload, "message"):
            yield Reply(text)
        case "task_complete" if error := get_object(payload, "error"):
            yield _parse_failure(error)
        case "error":
            yield _parse_failure(payload)
        case "function_call":
            call = parse_call(call_id, name, parse_object(get_text(payload, "arguments")))
        case "local_shell_call":
            call = parse_call(call_id, "shell", get_object(payload, "action"))
        case "custom_tool_call":
            call = parse_custom_call(call_id, name, get_text(payload, "input"))
    if call:
        # Releases that number their lines also write an item for each action.
        is_action = call.name in _REPORTED_AS_ITEMS or call.name.startswith("mcp__")
        yield replace(call, is_wrapper=has_items and is_action)


def _parse_prompt(message: str) -> Iterator[Prompt]:
    if (text := extract_user_input(message)) is not None:
        yield Prompt(text, message)


def _parse_item(item: Fields, started_at: float | None) -> Iterator[Entry]:
    item_id, status = get_text(item, "id"), item.get("status")
    result = CallResult(item_id, status == "declined", failed=status in ("failed", "declined"))
    match item.get("type"):
        case "UserMessage":
            yield from _parse_prompt(extract_text(item.get("content")))
        case "AgentMessage" if questions := parse_questions(item.get("questions")):
            yield ToolCall(item_id, "request_user_input_async", "", questions=questions)
        case "AgentMessage":
            yield Reply(extract_text(item.get("content")))
        case "Plan":
            yield from (ToolCall(item_id, "plan", "", plan=get_text(item, "text")), result)
        case "CommandExecution":
            command, directory = format_command(item.get("command")), get_text(item, "cwd").removeprefix("file://")
            yield ToolCall(
                item_id,
                "shell",
                command,
                kind=ToolKind.SHELL,
                is_completion_event=True,
                directory=directory or None,
                started_at=started_at,
            )
            exit_code, output = get_integer(item, "exit_code"), get_text(item, "aggregated_output")
            yield replace(result, failed=result.failed or bool(exit_code), exit_code=exit_code, text=output)
        case "FileChange":
            changes = get_object(item, "changes")
            yield ToolCall(item_id, "apply_patch", ", ".join(changes), kind=ToolKind.EDIT, is_completion_event=True)
            yield replace(result, edits=() if result.failed else parse_changes(changes), text=get_text(item, "stderr"))
        case "McpToolCall":
            name = f"mcp__{get_text(item, 'server')}__{get_text(item, 'tool')}"
            yield ToolCall(item_id, name, format_arguments(get_object(item, "arguments")), is_completion_event=True)
            yield replace(result, text=extract_text(get_object(item, "result").get("content")))
        case _ if status:
            yield result


def _parse_failure(error: Fields) -> Failure:
    """Parse `error`, whose message may be the unmodified body of an HTTP error response."""
    message = get_text(error, "message")
    text = get_text(get_object(parse_object(message), "error"), "message") or message or "The request failed."
    return Failure(text, error.get("codex_error_info") == "usage_limit_exceeded")
