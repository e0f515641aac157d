"""Parsing Gemini CLI's records into entries."""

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
    format_arguments,
    format_subject,
    list_inputs_except_subject,
    list_unset_flags,
    parse_questions,
    parse_todos,
)
from agent_inbox.discovery.fields import Fields, get_object, get_objects, get_text
from agent_inbox.providers.gemini.edits import get_responses, parse_edits, parse_planned_change
from agent_inbox.providers.gemini.prompts import SHELL_COMMAND, extract_user_input

_SHELL_TOOL = "run_shell_command"
_TOOL_KINDS = {
    _SHELL_TOOL: ToolKind.SHELL,
    "write_file": ToolKind.EDIT,
    "replace": ToolKind.EDIT,
    "read_file": ToolKind.READ,
    "read_many_files": ToolKind.READ,
    "invoke_agent": ToolKind.DELEGATE,
}
_FLAG_ARGUMENTS = ("allow_multiple", "is_background")
_CHANGE_ARGUMENTS = {"write_file": ("content",), "replace": ("old_string", "new_string")}
_EXIT_CODE = re.compile(r"\nExit Code: (-?\d{1,9})")
_UNFINISHED_COMMAND = re.compile(
    r"\nSignal: (?!\(none)|Command was (?:automatically )?cancelled|(?:in|to) (?:the )?background"
)
_OUTPUT_WRAPPER = re.compile(
    r"\A(?:<untrusted_context>\n)?(?:(?:Command: .*?\nDirectory: [^\n]*\n)?Output: )?"
    r"|(?:\nProcess Group PGID: \d+)?(?:\n</untrusted_context>)?\Z",
    re.DOTALL,
)


def parse_entries(record: Fields) -> Iterator[Entry]:
    for message in get_objects(record, "messages") or [record]:
        text = _extract_visible_text(message.get("displayContent")) or _extract_visible_text(message.get("content"))
        match message.get("type"):
            case "user" if shell_match := SHELL_COMMAND.match(text):
                call_id = get_text(message, "id")
                yield Prompt(f"!{shell_match[1]}", text, is_command=True)
                yield from (
                    ToolCall(call_id, _SHELL_TOOL, shell_match[1], kind=ToolKind.SHELL),
                    CallResult(call_id, text=shell_match[2]),
                )
            case "user" if user_input := extract_user_input(text):
                yield Prompt(user_input, text)
            case "error":
                yield Failure(text, is_usage_limit="usage limit" in text.lower() or "quota" in text.lower())
            case "gemini":
                if text:
                    yield Reply(text)
                for call in get_objects(message, "toolCalls"):
                    yield _parse_call(call)
                    if call.get("status") in ("success", "error", "cancelled"):
                        yield _parse_result(call)


def _extract_visible_text(content: object) -> str:
    parts = content if isinstance(content, list) else [content]
    return extract_text([part for part in parts if not (isinstance(part, dict) and part.get("thought"))])


def _add_implied_options(question: Fields) -> Fields:
    is_yes_no = question.get("type") == "yesno" and not question.get("options")
    return question | {"options": ["Yes", "No"]} if is_yes_no else question


def _parse_result(call: Fields) -> CallResult:
    name, arguments, result = get_text(call, "name"), get_object(call, "args"), call.get("result")
    has_succeeded, is_cancelled = call["status"] == "success", call["status"] == "cancelled"
    text = "\n".join(str(response.get("output") or response.get("error") or "") for response in get_responses(result))
    exit_code = None
    if name == _SHELL_TOOL and has_succeeded and not arguments.get("is_background"):
        # The output includes the exit status only if it is non-zero.
        is_unfinished = _UNFINISHED_COMMAND.search(text[:400] + text[-400:])
        exit_code = find_exit_code(text[-400:], _EXIT_CODE) or (None if is_unfinished else 0)
    return CallResult(
        get_text(call, "id"),
        is_cancelled and "User denied" in str(result),
        result,
        failed=not has_succeeded or bool(exit_code),
        exit_code=exit_code,
        text=_OUTPUT_WRAPPER.sub("", text),
        edits=parse_edits(name, arguments, result, get_object(call, "resultDisplay")) if has_succeeded else (),
        is_cancelled=is_cancelled,
    )


def _parse_call(call: Fields) -> ToolCall:
    call_id, name, arguments = get_text(call, "id"), get_text(call, "name") or "tool", get_object(call, "args")
    if name == "ask_user":
        questions = [_add_implied_options(question) for question in get_objects(arguments, "questions")]
        return ToolCall(call_id, name, "", questions=parse_questions(questions))
    if name == "exit_plan_mode":
        return ToolCall(call_id, name, "", plan=format_arguments(arguments))
    if name.startswith("mcp_"):
        return ToolCall(call_id, name, format_arguments(arguments))
    if name == "write_todos":
        return ToolCall(call_id, name, "", todos=parse_todos(arguments.get("todos"), "description"))
    change = parse_planned_change(name, arguments)
    reason_name = next((key for key in ("description", "instruction") if get_text(arguments, key)), "")
    excluded_names = [reason_name, *(_CHANGE_ARGUMENTS[name] if change else ())]
    excluded_names += list_unset_flags(arguments, _FLAG_ARGUMENTS)
    return ToolCall(
        call_id,
        name,
        format_subject(arguments),
        get_text(arguments, reason_name) or None,
        change=change,
        inputs=list_inputs_except_subject(
            arguments, [*excluded_names, "dir_path"] if name == _SHELL_TOOL else excluded_names
        ),
        kind=_TOOL_KINDS.get(name, ToolKind.OTHER),
        directory=get_text(arguments, "dir_path") or get_text(arguments, "directory") or None,
    )
