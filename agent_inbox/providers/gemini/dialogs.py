"""Parsing Gemini CLI's dialogs, and matching each to a pending call."""

import os
import re

from agent_inbox.discovery.edits import resolve_path
from agent_inbox.model.ask import Choice
from agent_inbox.observe import screens
from agent_inbox.observe.asks import PendingCallRef
from agent_inbox.observe.change_matching import DialogMatch, match_change
from agent_inbox.observe.menus import Menu, MenuRow, parse_menu
from agent_inbox.observe.user_hooks import HookLocations
from agent_inbox.text import remove_whitespace

OPTION_PATTERNS = {Choice.ALLOW: r"Allow once", Choice.DENY: r"No\b"}
REVIEW_HEADING = "Review your answers"
HOOK_LOCATIONS = HookLocations(
    "BeforeTool",
    ".gemini",
    ("settings.json", "extensions/*/hooks/hooks.json"),
    ("/etc/gemini-cli/*.json", "/Library/Application Support/GeminiCli/*.json"),
)
_HEADER_PATH = re.compile(r"(?:Writing to |\? Edit +(?:Create )?)(.+?)(?:: |  |$)")
_HEADER_DIRECTORY = re.compile(r"\[in ([^\]]+)\]")
_BOX_TOP = re.compile(r" ?╭─+╮?\s*$")
_BOX_BOTTOM = re.compile(r" ?╰─+╯?\s*$")
_BORDERS = re.compile(r"^( ?)│|│\s*$")
_INNER_BOX = re.compile(r"^ +╭─+╮ *\n(.*?)^ +╰─+╯", re.MULTILINE | re.DOTALL)
_TRUNCATION_MARKER = re.compile(r"\.\.\.(?:first)?\d+(?:lines?)?hidden(?:\(.*?\))?\.\.\.")


def extract_dialog_box(screen: str) -> tuple[list[str], int] | None:
    """Return the lines of `screen` up to the end of a dialog, without borders, and the dialog's first line index.

    A dialog is a box that replaces the prompt, with at most the footer below it.
    """
    lines = screen.split("\n")
    top, bottom = (
        max((y for y, line in enumerate(lines) if border.match(line)), default=-1) for border in (_BOX_TOP, _BOX_BOTTOM)
    )
    if bottom <= top or any(line.lstrip().startswith((">", "!", "*", "▀", "▄")) for line in lines[bottom:]):
        return None
    return [_BORDERS.sub(r"\1 ", line) for line in lines[:bottom]], top + 1


def find_menu(screen: str) -> Menu | None:
    box = extract_dialog_box(screen)
    if box is None:
        return None
    lines, top = box
    if menu := parse_menu(lines, top, "●") or parse_menu(lines, top, ">"):
        return menu
    body, button = "\n".join(lines[top:]), MenuRow(None, REVIEW_HEADING, False, 0, len(lines))
    return Menu(body, (button,), button, "") if REVIEW_HEADING in body else None


def filter_candidate_calls(pending: list[PendingCallRef]) -> list[PendingCallRef]:
    return [candidate for candidate in pending if candidate.call.name != "invoke_agent"] or pending


def identify_call(menu: Menu, calls: list[PendingCallRef]) -> PendingCallRef | None:
    """Return the only one of `calls` that `menu` can refer to, or None."""
    matching_calls = [pending for pending in calls if match_call(menu, pending)]
    return matching_calls[0] if len(matching_calls) == 1 else None


def match_call(menu: Menu, pending: PendingCallRef) -> DialogMatch:
    call, body = pending.tool_call, screens.extract_alphanumerics(menu.body)
    if call.questions:
        is_displayed = menu.focused_row.text == REVIEW_HEADING or any(
            screens.extract_alphanumerics(question.text) in body for question in call.questions
        )
        return DialogMatch.COMPLETE if is_displayed else DialogMatch.DIFFERENT
    if not menu.find_row(OPTION_PATTERNS[Choice.ALLOW]):
        return DialogMatch.DIFFERENT
    inner_box, outer_text = _INNER_BOX.search(menu.body), screens.extract_alphanumerics(_INNER_BOX.sub("", menu.body))
    header = menu.body.strip().partition("\n")[0]
    if call.name == "run_shell_command":
        return (
            _match_command(inner_box[1], header, pending)
            if inner_box and "allowexecution" in outer_text
            else DialogMatch.DIFFERENT
        )
    if call.change:
        if "applythischange" not in outer_text:
            return DialogMatch.DIFFERENT
        lines = (
            [line.strip().removeprefix("│").removesuffix("│") for line in inner_box[1].splitlines()]
            if inner_box
            else []
        )
        is_truncated = not inner_box or bool(_TRUNCATION_MARKER.search(remove_whitespace(inner_box[1])))
        path_match = _match_path(header, resolve_path(call.change.path, call.directory), call.directory)
        return min(path_match, match_change(lines, call, is_truncated=is_truncated, repeats_sign=False))
    if call.name.startswith("mcp_"):
        tool_match = re.search(r'MCP tool\s+"(.+?)"', " ".join(menu.body.split()))
        return (
            DialogMatch.PARTIAL
            if tool_match and call.name.endswith(remove_whitespace(tool_match[1]))
            else DialogMatch.DIFFERENT
        )
    is_other_dialog = "allowexecution" in outer_text or "applythischange" in outer_text
    return (
        DialogMatch.PARTIAL
        if not is_other_dialog and screens.contains_text(menu.body, call.subject)
        else DialogMatch.DIFFERENT
    )


def _match_command(box: str, header: str, pending: PendingCallRef) -> DialogMatch:
    call = pending.tool_call
    displayed_command, command = (remove_whitespace(text).replace("│", "") for text in (box, call.subject))
    if truncation := _TRUNCATION_MARKER.match(displayed_command):
        return DialogMatch.PARTIAL if command.endswith(displayed_command[truncation.end() :]) else DialogMatch.DIFFERENT
    if command != displayed_command:
        return DialogMatch.DIFFERENT
    directory = _HEADER_DIRECTORY.search(header.replace(call.subject, ""))
    if directory and resolve_path(directory[1], pending.workspace) != call.directory:
        return DialogMatch.PARTIAL
    return DialogMatch.COMPLETE


def _match_path(header: str, path: str, workspace: str | None) -> DialogMatch:
    """Compare `path` with the one in `header`, which is relative to `workspace` and elided with `...` or `…`."""
    path_match = _HEADER_PATH.search(header)
    if path_match is None or workspace is None:
        return DialogMatch.PARTIAL
    displayed_path, forms = path_match[1].strip(), (os.path.relpath(path, workspace), path)
    if displayed_path in forms:
        return DialogMatch.COMPLETE
    pattern = ".*".join(map(re.escape, re.split(r"/?\.\.\./?|:?…", displayed_path)))
    return DialogMatch.PARTIAL if any(re.fullmatch(pattern, form) for form in forms) else DialogMatch.DIFFERENT
