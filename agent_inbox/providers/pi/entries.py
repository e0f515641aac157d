"""Parsing pi's records into entries."""

import re
from collections.abc import Iterator

from agent_inbox.discovery.entries import (
    CallResult,
    Entry,
    Failure,
    Prompt,
    Reply,
    ToolCall,
    ToolKind,
    extract_text,
    find_exit_code,
    format_subject,
)
from agent_inbox.discovery.fields import Fields, get_integer, get_object, get_objects, get_text
from agent_inbox.providers.pi.edits import parse_call_edits, parse_result_edits
from agent_inbox.providers.pi.prompts import extract_user_input

_TOOL_KINDS = {"bash": ToolKind.SHELL, "edit": ToolKind.EDIT, "write": ToolKind.EDIT, "read": ToolKind.READ}
_EXIT_CODE = re.compile(r"Command exited with code (\d{1,9})\s*\Z")


def parse_entries(record: Fields) -> Iterator[Entry]:
    message = get_object(record, "message")
    text = extract_text(message.get("content"))
    match message.get("role"):
        case "user":
            yield Prompt(extract_user_input(text), text)
        case "assistant" if message.get("stopReason") == "error":
            error = get_text(message, "errorMessage") or "The request failed"
            yield Failure(error, is_usage_limit="usage limit" in error.lower())
        case "assistant":
            if text:
                yield Reply(text)
            yield from (_parse_call(part) for part in get_objects(message, "content") if part.get("type") == "toolCall")
        case "toolResult":
            yield _parse_result(message, text)
        case "bashExecution":
            call_id = get_text(record, "id")
            command = get_text(message, "command")
            exit_code = get_integer(message, "exitCode")
            yield Prompt(f"!{command}", is_command=True)
            yield ToolCall(call_id, "bash", command, kind=ToolKind.SHELL)
            yield CallResult(call_id, failed=bool(exit_code), exit_code=exit_code, text=get_text(message, "output"))


def _parse_call(part: Fields) -> ToolCall:
    name, arguments = get_text(part, "name") or "tool", get_object(part, "arguments")
    edits = parse_call_edits(name, arguments)
    return ToolCall(
        get_text(part, "id"), name, format_subject(arguments), edits=edits, kind=_TOOL_KINDS.get(name, ToolKind.OTHER)
    )


def _parse_result(message: Fields, text: str) -> CallResult:
    failed = bool(message.get("isError"))
    return CallResult(
        get_text(message, "toolCallId"),
        failed=failed,
        exit_code=find_exit_code(text[-100:], _EXIT_CODE) or (None if failed else 0),
        text=text,
        edits=() if failed else parse_result_edits(get_object(message, "details")),
        is_applied=not failed,
    )
