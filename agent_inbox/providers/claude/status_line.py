"""Wrapping Claude Code's status line command, the only interface through which it reports its quota."""

import json
import re

from agent_inbox.errors import InboxError
from agent_inbox.integration import json_text
from agent_inbox.integration.file_edits import MODULE_ARGUMENTS, FileEdit, is_blank

_PATH = "statusLine", "command"
# The dot keeps trailing newlines. Our hook runs in the background, so it can neither delay nor break the line.
_READ_INPUT = "status_json=$(cat; echo .); status_json=${status_json%.}; "
_PIPE_INPUT = 'printf %s "$status_json" | '
_BEFORE_HOOK = f": agent-inbox; {_READ_INPUT}case $status_json in *rate_limits*) {_PIPE_INPUT}"
_AFTER_HOOK = " >/dev/null 2>&1 & esac; "
_PREAMBLE = re.compile(
    rf"{re.escape(_BEFORE_HOOK)}.+? {' '.join(MODULE_ARGUMENTS)} hook claude-status .+?{re.escape(_AFTER_HOOK)}",
    re.DOTALL,
)
_OPEN, _CLOSE, _NO_COMMAND = f"{_PIPE_INPUT}(\n", "\n)", ":"


class StatusLineEdit(FileEdit):
    """Surrounds the user's command inside its own string, so restoring it needs no stored copy."""

    summary = "Wraps the status line command to read your quota; its output stays the same"
    is_optional = True
    is_dedicated = False

    def __init__(self, hook_command: str) -> None:
        self._preamble = _BEFORE_HOOK + hook_command + _AFTER_HOOK
        self.preview = f"statusLine.command becomes:\n{self._preamble}{_OPEN}YOUR COMMAND, IF ANY{_CLOSE}"

    def is_present(self, text: str) -> bool:
        return "claude-status" in text and bool(_PREAMBLE.search(_get_command(text)))

    def apply_edit(self, text: str) -> str:
        command = _get_command(text)
        if match := _PREAMBLE.search(command):
            # Inside another program's quoted argument, the quotes in our preamble would end that argument.
            is_quoted = any(command.count(quote, 0, match.start()) % 2 for quote in "'\"")
            if match[0] == self._preamble or (is_quoted and "'" in self._preamble):
                return text
            return json_text.splice_string(text, _PATH, *match.span(), self._preamble)
        text = "{}\n" if is_blank(text) else text
        try:
            settings = json.loads(text.removeprefix("\ufeff"))
        except ValueError as error:
            raise InboxError(f"not valid JSON: {error}") from error
        if "statusLine" not in settings:
            return json_text.set_value(text, _PATH[:1], {"type": "command", "command": self._preamble + _NO_COMMAND})
        if not command.strip():
            raise InboxError("`statusLine` has no command to wrap")
        if "claude-status" in command and ": agent-inbox; " in command:
            raise InboxError("the Agent Inbox wrapper in `statusLine.command` has been edited")
        text = json_text.splice_string(text, _PATH, len(command), len(command), _CLOSE)
        return json_text.splice_string(text, _PATH, 0, 0, self._preamble + _OPEN)

    def revert_edit(self, text: str) -> str:
        command = _get_command(text)
        match = _PREAMBLE.search(command)
        assert match
        start, end = match.span()
        remainder = command[end:]
        if start == 0 and remainder == _NO_COMMAND:
            # Options such as `padding` are invalid without a command.
            return json_text.remove_value(text, _PATH[:1])
        if start == 0 and remainder.startswith(_OPEN) and remainder.endswith(_CLOSE):
            text = json_text.splice_string(text, _PATH, len(command) - len(_CLOSE), len(command), "")
            end += len(_OPEN)
        elif remainder.startswith(_OPEN):
            end += len(_PIPE_INPUT)
        uses_variable = re.search(r"\$\{?status_json\b", command[end:]) and "status_json=" not in command[end:]
        return json_text.splice_string(text, _PATH, start, end, _READ_INPUT if uses_variable else "")

    def is_empty(self, text: str) -> bool:
        return not json_text.parse_object(text) and not json_text.find_comments(text)


def _get_command(text: str) -> str:
    status_line = json_text.parse_object(text).get("statusLine")
    command = status_line.get("command") if isinstance(status_line, dict) else None
    return command if isinstance(command, str) else ""
