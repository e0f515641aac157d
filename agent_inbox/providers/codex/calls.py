"""Codex's tool calls and their outputs, in the forms that its releases have used."""

import re
import shlex
from contextlib import suppress

from agent_inbox.discovery.entries import (
    CallResult,
    ToolCall,
    ToolKind,
    extract_text,
    find_exit_code,
    format_subject,
    parse_questions,
    parse_todos,
)
from agent_inbox.discovery.fields import (
    Fields,
    filter_items,
    get_identifier,
    get_integer,
    get_object,
    get_text,
    parse_object,
)
from agent_inbox.model.details import Todo
from agent_inbox.providers.codex.patches import PATCH_START, parse_patches, parse_shell_patches

FAILED_PATCH = "apply_patch verification failed"
_TOOL_KINDS = {"read_file": ToolKind.READ, "view_image": ToolKind.READ, "spawn_agent": ToolKind.DELEGATE}
_APPLIED_PATCH = "Success. Updated the following files"
_APPLIED_NAME = re.compile(r"^[AMD] (?:.*/)?(.+)$", re.MULTILINE)
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\[\s\S])*+`"""
_SCRIPT_STRING = re.compile(rf"(String\.raw\s*)?({_STRING})")
_SCRIPT_COMMAND = re.compile(rf"""\b(?:cmd|command)"?\s*:\s*({_STRING})""")
_SCRIPT_STEP = re.compile(rf"""\bstep"?\s*:\s*({_STRING})\s*,\s*"?status"?\s*:\s*["'](\w+)""")
_SCRIPT_POLL = re.compile(r"""tools\.write_stdin\([^)]*?session_id"?\s*:\s*(\d+)""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_OUTPUT_HEADER = re.compile(r"\A(?:Command:|Chunk ID:|Exit code:|Wall time|Script \w+).*?^Output:\n?", re.S | re.M)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})", re.MULTILINE)
_BACKGROUND_ID = re.compile(r"^(?:Process running with session|Script running with cell) ID (\w+)", re.MULTILINE)
_CANCELLATION = re.compile(r"[^\n]{0,100}(?:rejected by user|aborted by user)|aborted$")
_PATCH_ERROR = re.compile(
    rf"{FAILED_PATCH}|apply_?patch: .*not found|not found: apply_?patch"
    r"|^(?:Failed to |Invalid (?:patch|Context)|patch rejected)",
    re.MULTILINE,
)


def parse_call(call_id: str, name: str, arguments: Fields) -> ToolCall:
    if name.startswith("request_user_input"):
        return ToolCall(call_id, name, "", questions=parse_questions(arguments.get("questions")))
    if name == "update_plan":
        return ToolCall(call_id, name, "", todos=parse_todos(arguments.get("plan"), "step"))
    if name == "apply_patch":
        return parse_custom_call(call_id, name, get_text(arguments, "input") or get_text(arguments, "patch"))
    if name in ("write_stdin", "wait"):
        polled_id = get_identifier(arguments, "session_id") or get_identifier(arguments, "cell_id")
        return ToolCall(call_id, name, format_subject(arguments), polled_id=polled_id or None)
    if "cmd" not in arguments and "command" not in arguments:
        return ToolCall(call_id, name, format_subject(arguments), kind=_TOOL_KINDS.get(name, ToolKind.OTHER))
    command = format_command(arguments.get("command") or arguments.get("cmd"))
    directory = get_text(arguments, "workdir") or get_text(arguments, "working_directory")
    edits = parse_shell_patches(command, directory)
    return ToolCall(call_id, "shell", command, edits=edits, kind=ToolKind.SHELL, directory=directory or None)


def format_command(command: object) -> str:
    """Return an argument vector as shell text, without a `sh -c` wrapper."""
    if isinstance(command, str):
        return command
    match filter_items(command, str):
        case [_, "-lc" | "-c", script]:
            return script
        case ["apply_patch" | "applypatch", patch]:
            return f"apply_patch <<'EOF'\n{patch.rstrip()}\nEOF"
        case arguments:
            return shlex.join(arguments)


def parse_custom_call(call_id: str, name: str, source: str) -> ToolCall:
    """Parse a call made from JavaScript, as newer models do. The result is for display only, never for approval."""
    if name == "apply_patch":
        edits = tuple(parse_patches(source))
        return ToolCall(call_id, name, ", ".join(edit.path for edit in edits), edits=edits, kind=ToolKind.EDIT)
    edits = ()
    if "tools.apply_patch" in source:
        literals = (match for match in _SCRIPT_STRING.finditer(source) if PATCH_START in match[2])
        patches = (match[2][1:-1] if match[1] else _decode_string_literal(match[2]) for match in literals)
        edits = tuple(edit for patch in patches for edit in parse_patches(patch))
    if commands := _SCRIPT_COMMAND.findall(source):
        return ToolCall(
            call_id, "shell", "\n".join(map(_decode_string_literal, commands)), edits=edits, kind=ToolKind.SHELL
        )
    if edits:
        return ToolCall(call_id, "apply_patch", ", ".join(edit.path for edit in edits), edits=edits, kind=ToolKind.EDIT)
    if "tools.update_plan(" in source and (steps := _SCRIPT_STEP.findall(source)):
        return ToolCall(
            call_id,
            "update_plan",
            "",
            todos=tuple(Todo(_decode_string_literal(step), status) for step, status in steps),
        )
    poll = _SCRIPT_POLL.search(source)
    return ToolCall(call_id, name, source, polled_id=poll[1] if poll else None)


def _decode_string_literal(literal: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED_CHARACTERS.get(match[1], match[1])

    text = _ESCAPE.sub(unescape, literal[1:-1])
    with suppress(UnicodeError):
        # JavaScript escapes a character outside the BMP as a surrogate pair.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16")
    return text


def parse_output(call_id: str, output: object) -> CallResult:
    """Parse a call's `output`. The exit status is in a text header, a JSON wrapper, or JSON that a script printed."""
    text = get_text(output, "content") if isinstance(output, dict) else extract_text(output)
    header = match[0] if (match := _OUTPUT_HEADER.match(text)) else ""
    body = text.removeprefix(header)
    exit_code = find_exit_code(header or text[:250], _EXIT_CODE)
    background_id = match[1] if (match := _BACKGROUND_ID.search(header)) else None
    if exit_code is None and "output" in (fields := parse_object(body) if body.lstrip().startswith("{") else {}):
        body, exit_code = get_text(fields, "output"), get_integer(get_object(fields, "metadata") or fields, "exit_code")
        background_id = (get_identifier(fields, "session_id") or None) if exit_code is None else None
    is_cancelled = exit_code is None and bool(_CANCELLATION.match(body))
    failed = bool(exit_code) or is_cancelled or header.startswith("Script failed") or FAILED_PATCH in body[:250]
    has_succeeded = not failed and (exit_code == 0 or header.startswith("Script completed"))
    return CallResult(
        call_id,
        output=output,
        failed=failed,
        exit_code=exit_code,
        text=body,
        is_cancelled=is_cancelled,
        is_applied=_APPLIED_PATCH in body or (has_succeeded and not _PATCH_ERROR.search(body)),
        applied_names=tuple(_APPLIED_NAME.findall(body.replace("\\n", "\n"))) if _APPLIED_PATCH in body else (),
        background_id=background_id,
    )
