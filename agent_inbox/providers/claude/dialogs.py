"""Parsing Claude Code's dialogs, and matching each to a pending call."""

import os
import re

from msgspec.structs import replace

from agent_inbox.discovery.edits import resolve_path
from agent_inbox.discovery.entries import ToolCall
from agent_inbox.model.ask import Choice
from agent_inbox.observe import screens
from agent_inbox.observe.asks import GENERIC_DIALOG_TEXT, PendingCallRef
from agent_inbox.observe.change_matching import DialogMatch, match_change
from agent_inbox.observe.menus import Menu, parse_menu
from agent_inbox.observe.user_hooks import HookLocations
from agent_inbox.text import abbreviate_path, remove_whitespace

HORIZONTAL_RULE = re.compile(r"^ {0,2}(?:[─▔]{10,}.*|─+ [↑↓] \d+ more.*)$", re.MULTILINE)
OPTION_PATTERNS = {
    Choice.ALLOW: r"Yes$",
    Choice.ALLOW_ALWAYS: (
        r"(?!.*(?:switch to|auto mode|accept edits|all edits))"
        r"Yes, (?:and )?(?:don.t ask again|always allow|allow reading)"
    ),
    Choice.DENY: r"No\b|Tell Claude what",
    Choice.APPROVE: r"Yes, (?:and )?manually approve edits",
    Choice.APPROVE_EDITS: r"Yes, (?:and )?(?:auto-)?accept edits",
}
HOOK_LOCATIONS = HookLocations(
    "PreToolUse",
    ".claude",
    (
        *("settings*.json", "remote-settings.json", "agents/*.md", "skills/*/SKILL.md", "skills/*/hooks/hooks.json"),
        *("plugins/cache/*/*/*/hooks/*.json", "plugins/cache/*/*/*/.claude-plugin/plugin.json"),
    ),
    tuple(
        f"{directory}/managed-settings{suffix}.json"
        for directory in ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
        for suffix in ("", ".d/*")
    ),
)
_DASHES = re.compile(r"^╌{10,}$", re.MULTILINE)
_MARGIN = re.compile(r"^ *│", re.MULTILINE)
_MARGIN_LINE = re.compile(r"^ *│(.*)$", re.MULTILINE)
_TRUNCATION_MARKER = re.compile(r"↑ \d+ more lines?")
_DELEGATION_TOOLS = ("Agent", "Task")
_SEQUENTIAL_TOOLS = ("Bash", "Edit", "Write")


def find_menu(screen: str) -> Menu | None:
    """Return the dialog below the last horizontal rule. The conversation and the prompt are both above a rule."""
    lines = screen.split("\n")
    rule_indexes = [y for y, line in enumerate(lines) if HORIZONTAL_RULE.match(line)]
    menu = parse_menu(lines, rule_indexes[-1] + 1 if rule_indexes else 0, "❯")
    if menu is None or "esctocancel" not in remove_whitespace(menu.footer).lower() or _DASHES.search(menu.footer):
        return None
    return replace(menu, is_truncated=not rule_indexes or bool(_TRUNCATION_MARKER.search(menu.footer)))


def filter_candidate_calls(pending: list[PendingCallRef]) -> list[PendingCallRef]:
    calls = [candidate for candidate in pending if not candidate.call.is_running]
    return [candidate for candidate in calls if candidate.call.name not in _DELEGATION_TOOLS] or calls


def find_first_sequential_call(calls: list[PendingCallRef]) -> PendingCallRef | None:
    """Return the first of `calls`, if it is the only one or they are approved in order.

    Reads and sub-agents' calls record nothing when they start, so their order is not informative.
    """
    is_sequential = all(
        candidate.call.name in _SEQUENTIAL_TOOLS and candidate.transcript.summary.agent_id is None
        for candidate in calls
    )
    return calls[0] if calls and (is_sequential or len(calls) == 1) else None


def identify_call(menu: Menu, calls: list[PendingCallRef]) -> PendingCallRef | None:
    """Return the only one of `calls` that `menu` can refer to, or None."""
    matching_calls = [pending for pending in calls if match_call(menu, pending)]
    if menu.is_truncated and len(matching_calls) > 1:
        return None
    return find_first_sequential_call(matching_calls)


def contradicts_call(menu: Menu, pending: PendingCallRef, *, has_hook: bool) -> bool:
    """Return whether `menu` shows that it is for a call other than `pending`.

    A waiting hook is evidence for its call, so only a complete command dialog, whose format is known, overrules it.
    """
    if match_call(menu, pending):
        return False
    allow_row = menu.find_row(OPTION_PATTERNS[Choice.ALLOW])
    if has_hook:
        return (
            bool(allow_row) and menu.body.lstrip().startswith("Bash command") and len(_DASHES.findall(menu.body)) == 2
        )
    if menu.is_truncated:
        # A text field that grows pushes whatever identifies the call off the screen.
        return menu.focused_row == allow_row and "Doyouwant" in remove_whitespace(menu.body)
    # Options that are unknown, or that the user is editing, are no evidence.
    return bool(allow_row or pending.tool_call.questions or menu.find_row(OPTION_PATTERNS[Choice.APPROVE]))


def get_dialog_text(menu: Menu) -> str:
    lines = (line.strip() for line in _MARGIN.sub("", _DASHES.sub("", menu.body)).split("\n"))
    return "\n".join(filter(None, ("…" if menu.is_truncated else "", *lines))) or GENERIC_DIALOG_TEXT


def match_call(menu: Menu, pending: PendingCallRef) -> DialogMatch:
    call = pending.tool_call
    if call.questions:
        texts = (screens.extract_alphanumerics(question.text) for question in call.questions)
        is_displayed = menu.find_row("Submit answers") or any(
            text in screens.extract_alphanumerics(menu.body) for text in texts
        )
        return DialogMatch.COMPLETE if is_displayed else DialogMatch.DIFFERENT
    if call.plan is not None:
        return DialogMatch.COMPLETE if menu.find_row(OPTION_PATTERNS[Choice.APPROVE]) else DialogMatch.DIFFERENT
    if not menu.find_row(r"Yes$|Yes, ?and tell"):
        return DialogMatch.DIFFERENT
    directories = [directory for directory in (call.directory, pending.workspace) if directory]
    if call.change:
        return _match_file_dialog(menu, call, _list_path_forms(call.change.path, directories))
    *sections, question = (remove_whitespace(_MARGIN.sub("", part)) for part in _DASHES.split(menu.body))
    if call.name == "Bash":
        return _match_command(menu, call, sections)
    body = "".join((*sections, question))
    if call.name == "Read":
        paths = _list_path_forms(call.subject, directories)
        is_displayed = any(re.search(rf"\({re.escape(path)}[),·]", body) for path in paths)
        return DialogMatch.COMPLETE if is_displayed else DialogMatch.DIFFERENT
    values = [line.partition(": ")[2] or line for line in call.subject.split("\n")]
    if call.name.startswith("mcp__"):
        has_tool_name = screens.extract_alphanumerics(call.name.rpartition("__")[2]) in screens.extract_alphanumerics(
            body
        )
        has_values = menu.is_truncated or all(
            screens.extract_alphanumerics(value)[:20] in screens.extract_alphanumerics(body) for value in values
        )
        is_similar = has_tool_name and has_values
    else:
        is_similar = any(screens.contains_text(body, value) for value in values)
    if not is_similar:
        return DialogMatch.DIFFERENT
    # The dialog lists the arguments as `name: value`, the first one without its name in `subject`.
    arguments = remove_whitespace(call.subject + "".join(f"{name}:{value}" for name, value in call.inputs))
    is_exact = len(sections) == 2 and arguments in (sections[1], sections[1].partition(":")[2])
    return DialogMatch.COMPLETE if is_exact and not menu.is_truncated else DialogMatch.PARTIAL


def _match_command(menu: Menu, call: ToolCall, sections: list[str]) -> DialogMatch:
    command, displayed_command = remove_whitespace(_MARGIN.sub("", call.subject)), sections[-1] if sections else ""
    if menu.is_truncated and len(sections) < 2:
        return DialogMatch.PARTIAL if command.endswith(displayed_command) else DialogMatch.DIFFERENT
    if command != displayed_command:
        return DialogMatch.DIFFERENT
    # A hook or a setting can take a command out of the sandbox.
    has_left_sandbox = "unsandboxed" in sections[0] and "dangerouslyDisableSandbox" not in dict(call.inputs)
    return DialogMatch.PARTIAL if menu.is_truncated or has_left_sandbox else DialogMatch.COMPLETE


def _match_file_dialog(menu: Menu, call: ToolCall, path_forms: list[str]) -> DialogMatch:
    *sections, question = _DASHES.split(menu.body)
    if not re.search(
        rf"(?:to|create|overwrite){re.escape(os.path.basename(path_forms[0]))}\?", remove_whitespace(question)
    ):
        return DialogMatch.DIFFERENT
    header, content = ["", "", *sections][-2:]
    # A long path wraps behind a margin.
    header_lines = [
        *map(remove_whitespace, _MARGIN_LINE.sub("", header).split("\n")),
        remove_whitespace("".join(_MARGIN_LINE.findall(header))),
    ]
    is_path_displayed = any(path in header_lines for path in path_forms)
    if not (is_path_displayed or menu.is_truncated):
        return DialogMatch.DIFFERENT
    is_truncated = (menu.is_truncated and len(sections) < 2) or not remove_whitespace(question).startswith("Doyouwant")
    match = match_change(content.strip("\n").split("\n"), call, is_truncated=is_truncated, repeats_sign=True)
    return min(match, DialogMatch.PARTIAL) if menu.is_truncated else match


def _list_path_forms(path: str, directories: list[str]) -> list[str]:
    """Return the forms in which a dialog may display `path`, without whitespace."""
    absolute = resolve_path(os.path.expanduser(path), directories[0] if directories else None)
    relative = (os.path.relpath(absolute, directory) for directory in directories)
    return [remove_whitespace(form) for form in (absolute, abbreviate_path(absolute), *relative)]
