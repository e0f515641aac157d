"""Parsing Claude Code's records into entries."""

import html
import re
from collections.abc import Iterator

from msgspec.structs import replace

from agent_inbox.discovery.entries import (
    CallResult,
    Entry,
    Failure,
    Prompt,
    RelayedMessage,
    Reply,
    ToolCall,
    ToolKind,
    extract_text,
    find_exit_code,
    format_arguments,
    format_subject,
    list_inputs,
    list_inputs_except_subject,
    list_unset_flags,
    parse_questions,
    parse_todos,
)
from agent_inbox.discovery.fields import Fields, get_identifier, get_integer, get_object, get_objects, get_text
from agent_inbox.model.details import Todo
from agent_inbox.providers.claude.edits import parse_edit_result, parse_planned_change
from agent_inbox.providers.claude.prompts import MessageKind, find_tag_text, parse_user_message
from agent_inbox.providers.claude.records import SYNTHETIC_MODEL

_TOOL_KINDS = {
    "Bash": ToolKind.SHELL,
    "Write": ToolKind.EDIT,
    "Edit": ToolKind.EDIT,
    "MultiEdit": ToolKind.EDIT,
    "NotebookEdit": ToolKind.EDIT,
    "Read": ToolKind.READ,
    "Agent": ToolKind.DELEGATE,
    "Task": ToolKind.DELEGATE,
}
_SUBJECT_KEYS = ("command", "file_path", "notebook_path", "path", "url")
_FLAG_ARGUMENTS = ("replace_all", "run_in_background", "dangerouslyDisableSandbox")
_CHANGE_ARGUMENTS = {
    "Write": ("content",),
    "Edit": ("old_string", "new_string"),
    "MultiEdit": ("edits",),
    "NotebookEdit": ("new_source",),
}
_EXIT_CODE = re.compile(r"\AExit code (\d{1,9})")
_POLLED_EXIT_CODE = re.compile(r"^<exit_code>(-?\d{1,9})</exit_code>", re.MULTILINE)
_NOTIFIED_EXIT_CODE = re.compile(r"exit code (-?\d{1,9})\)?\.?$")
_BACKGROUND_ID = re.compile(r"\ACommand .{0,100}?background(?:ed)?[^\n]{0,20}?\bID: (\w+)")
_CANCELLATIONS = ("The user doesn't want to", "Permission to use ", "Permission for this ", "<tool_use_error>")
_OUTPUT_FILE = re.compile(r"/tasks/(\w+)\.output$")
_LINE_NUMBER = re.compile(r"^ *\d+[→\t]", re.MULTILINE)


def parse_entries(record: Fields) -> Iterator[Entry]:
    match record:
        case {"type": "call-started", "toolUseId": str(call_id)}:
            yield CallResult(call_id, has_ended=False)
        case {"type": "declined-call", "call": {"id": str(call_id)} as call}:
            yield CallResult(call_id, True, call.get("message"))
        case {"attachment": {"type": "queued_command", "prompt": content, "origin": {"kind": "peer"}}} | {
            "origin": {"kind": "peer"},
            "message": {"content": content},
        }:
            yield RelayedMessage(extract_text(content))
        case {"attachment": {"type": "queued_command", "prompt": content} as attachment}:
            yield from _parse_user_text(extract_text(content), attachment)
        case {"type": "system", "subtype": "local_command", "content": str(text)} if text.startswith("<command-"):
            yield from _parse_user_text(text, record)
        case {
            "type": "progress",
            "data": {"type": "agent_progress" | "skill_progress", "message": dict(nested_record)} as progress,
        }:
            for entry in parse_entries(nested_record):
                if isinstance(entry, ToolCall):
                    yield replace(entry, agent_id=get_text(progress, "agentId") or get_text(record, "parentToolUseID"))
                elif isinstance(entry, CallResult):
                    yield entry
        case {"type": "user", "message": dict(message)} if not (record.get("isMeta") or record.get("isCompactSummary")):
            results = [block for block in get_objects(message, "content") if block.get("type") == "tool_result"]
            yield from (_parse_result(record, block) for block in results)
            yield from _parse_user_text(extract_text(message.get("content")), record)
        case {"type": "assistant", "message": dict(message)} if not record.get("isMeta"):
            yield from _parse_response(record, message)


def _parse_user_text(recorded_text: str, record: Fields) -> Iterator[Entry]:
    origin_kind = get_text(get_object(record, "origin"), "kind") or None
    if (mode := get_text(record, "commandMode")) not in ("", "prompt"):
        origin_kind = mode
    kind, text = parse_user_message(recorded_text, origin_kind)
    if kind in (MessageKind.USER_INPUT, MessageKind.PLAN, MessageKind.SLASH_COMMAND) and text:
        yield Prompt(text, recorded_text, is_command=kind is MessageKind.SLASH_COMMAND)
    elif kind is MessageKind.SHELL_COMMAND:
        yield Prompt(f"!{text}", recorded_text, is_command=True)
        yield ToolCall(get_text(record, "uuid"), "Bash", text, kind=ToolKind.SHELL)
    elif kind is MessageKind.LOCAL_OUTPUT and text.startswith("<bash-"):
        output = "\n".join(filter(None, (find_tag_text(text, f"bash-{stream}") for stream in ("stdout", "stderr"))))
        yield CallResult(get_text(record, "parentUuid"), text=html.unescape(output))
    elif kind is MessageKind.NOTIFICATION:
        exit_code = find_exit_code(find_tag_text(text, "summary"), _NOTIFIED_EXIT_CODE)
        if exit_code is not None and (task_id := find_tag_text(text, "task-id")):
            yield CallResult(task_id, exit_code=exit_code)


def _parse_result(record: Fields, block: Fields) -> CallResult:
    details = get_object(record, "toolUseResult")
    text = extract_text(block.get("content"))
    is_error = block.get("is_error")
    background_match = _BACKGROUND_ID.match(text)
    background_id = get_text(details, "backgroundTaskId") or (background_match[1] if background_match else None)
    if is_error:
        exit_code = find_exit_code(text, _EXIT_CODE)
    elif text.startswith(("<status>", "<retrieval_status>")):
        exit_code = find_exit_code(text[:500], _POLLED_EXIT_CODE)
    elif details:
        # A command that was interrupted or moved to the background has no exit status.
        is_unfinished = details.get("interrupted") or background_id or details.get("returnCodeInterpretation")
        exit_code = 0 if "stdout" in details and not is_unfinished else None
    else:
        exit_code = None if background_id or _LINE_NUMBER.match(text) else 0
    return replace(
        parse_edit_result(get_text(block, "tool_use_id"), details, text, is_error=bool(is_error)),
        is_denied=bool(record.get("toolDenialKind")),
        is_cancelled=bool(is_error) and text.startswith(_CANCELLATIONS),
        output=details.get("answers") or block.get("content"),
        exit_code=exit_code,
        text=text,
        task_id=get_identifier(get_object(details, "task"), "id") or None,
        background_id=background_id,
    )


def _parse_response(record: Fields, message: Fields) -> Iterator[Entry]:
    text = extract_text(message.get("content"))
    if record.get("isApiErrorMessage"):
        yield _parse_failure(record, text)
    elif message.get("model") != SYNTHETIC_MODEL:
        if text:
            yield Reply(text)
        for block in get_objects(message, "content"):
            if block.get("type") == "tool_use":
                yield replace(parse_tool_call(block), directory=get_text(record, "cwd") or None)


def _parse_failure(record: Fields, text: str) -> Failure:
    resets_at = get_integer(get_object(record, "quotaLimits"), "resetsAt")
    # Older releases append the reset time to the text.
    message, _, epoch = text.rpartition("|")
    if message and epoch.isdecimal() and len(epoch) < 15:
        text, resets_at = message, int(epoch)
    # A transient HTTP 429 is also a `rate_limit` error, so that field does not identify a usage limit.
    is_usage_limit = resets_at is not None or record.get("apiError") == "usage_limit_reached"
    return Failure(text, is_usage_limit, resets_at and float(resets_at))


def parse_tool_call(block: Fields) -> ToolCall:
    call_id, name, arguments = get_text(block, "id"), get_text(block, "name") or "tool", get_object(block, "input")
    if name == "AskUserQuestion":
        return ToolCall(call_id, name, "", questions=parse_questions(arguments.get("questions")))
    if name == "ExitPlanMode":
        plan_file = get_text(arguments, "planFilePath") or None
        return ToolCall(
            call_id,
            name,
            "",
            plan=get_text(arguments, "plan"),
            plan_file=plan_file,
            inputs=list_inputs(arguments, ("plan", "planFilePath")),
        )
    if name.startswith("mcp__"):
        return ToolCall(call_id, name, format_arguments(arguments))
    if name == "TodoWrite":
        return ToolCall(call_id, name, "", todos=parse_todos(arguments.get("todos"), "content"))
    if name in ("TaskCreate", "TaskUpdate"):
        task = Todo(get_text(arguments, "subject"), get_text(arguments, "status"), get_identifier(arguments, "taskId"))
        return ToolCall(call_id, name, format_arguments(arguments), task=task)
    change, description = parse_planned_change(name, arguments), get_text(arguments, "description")
    excluded_names = [*(_CHANGE_ARGUMENTS[name] if change else ()), *(["description"] if description else ())]
    excluded_names += list_unset_flags(arguments, _FLAG_ARGUMENTS)
    return ToolCall(
        call_id,
        name,
        format_subject(arguments, _SUBJECT_KEYS),
        description or None,
        change=change,
        inputs=list_inputs_except_subject(arguments, excluded_names, _SUBJECT_KEYS),
        kind=_TOOL_KINDS.get(name, ToolKind.OTHER),
        polled_id=_find_polled_id(name, arguments),
    )


def _find_polled_id(tool_name: str, arguments: Fields) -> str | None:
    if tool_name in ("BashOutput", "TaskOutput"):
        return get_text(arguments, "bash_id") or get_text(arguments, "task_id") or None
    output_file = _OUTPUT_FILE.search(get_text(arguments, "file_path") or get_text(arguments, "command"))
    return output_file[1] if output_file and tool_name in ("Read", "Bash") else None
