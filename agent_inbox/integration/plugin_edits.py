"""Edits of the manifest and the hooks of a Claude Code plugin or a Gemini CLI extension."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.integration import json_text
from agent_inbox.integration.file_edits import MODULE_ARGUMENTS, FileEdit, is_blank
from agent_inbox.integration.json_text import KeyPath
from agent_inbox.integration.server_edits import JsonServerEdit

_HOOK_COMMAND = re.compile(
    rf"(?:test -e .+ && )?env .+ {' '.join(MODULE_ARGUMENTS)} hook ([\w -]+) 2>/dev/null \|\| true", re.DOTALL
)
_INBOX_TOOLS_MATCHER = "^mcp__plugin_agent-inbox_agent-inbox__"


class ManifestEdit(FileEdit):
    """A name and a version do not prove ownership, so `Installer` determines it from the entire directory."""

    def __init__(self, fields: dict[str, str], server: JsonServerEdit | None = None) -> None:
        self._fields, self._server = fields, server
        self.preview = json.dumps(fields | (json.loads(server.preview) if server else {}), indent=2) + "\n"
        self.fingerprint = self.compute_fingerprint(self.preview)
        self.summary = server.summary if server else None

    def compute_fingerprint(self, text: str) -> str:
        """Return the string values of our keys and the names of all others, which may hold secrets."""
        with suppress(InboxError):
            document = json_text.parse_object(text)
            return json.dumps({key: key in self._fields and document[key] for key in document}, sort_keys=True)
        return ""

    def is_present(self, text: str) -> bool:
        return bool(self._server and self._server.is_present(text))

    def apply_edit(self, text: str) -> str:
        if is_blank(text):
            return self.preview
        document = json_text.parse_object(text)
        is_extended = bool(document.keys() - {*self._fields, JsonServerEdit.GROUP})
        for key, value in self._fields.items():
            if key not in document or (key == "version" and not is_extended):
                text = json_text.set_value(text, (key,), value)
        return self._server.apply_edit(text) if self._server else text

    def revert_edit(self, text: str) -> str:
        return self._server.revert_edit(text) if self._server else text

    def is_empty(self, text: str) -> bool:
        document = json_text.parse_object(text)
        added = {key: value for key, value in document.items() if key != "version" and self._fields.get(key) != value}
        return added in ({}, {JsonServerEdit.GROUP: {}}) and not json_text.find_comments(text)


class _HookEntry(NamedTuple):
    identity: tuple[str, str]
    """The event, and what the command does. It is equal across installations."""
    path: KeyPath
    group: dict[str, Any]
    fields: dict[str, Any]


class HooksEdit(FileEdit):
    """Our entries in `hooks.json`. Options such as `timeout` keep the user's values."""

    def __init__(self, groups_by_event: dict[str, list[dict[str, Any]]], allow_command: str | None = None) -> None:
        self.preview = json.dumps({"hooks": groups_by_event}, indent=2) + "\n"
        self.summary = f"Adds hooks: {', '.join(groups_by_event)}"
        if allow_command:
            self.summary += "; one allows the inbox tools without a prompt"
        self._allow_command = allow_command
        self._expected = {hook.identity: hook for hook in self._find_hooks({"hooks": groups_by_event})}

    def is_present(self, text: str) -> bool:
        return bool(re.search("agent[_-]inbox", text) and any(self._find_hooks(json_text.parse_object(text))))

    def apply_edit(self, text: str) -> str:
        if is_blank(text):
            return self.preview
        text = self._remove_hooks(text, keep_expected=True)
        missing = dict(self._expected)
        for hook in self._find_hooks(json_text.parse_object(text)):
            expected = self._expected[hook.identity]
            missing.pop(hook.identity, None)
            for key, value in expected.fields.items():
                if key not in hook.fields or (key == "command" and hook.fields[key] != value):
                    text = json_text.set_value(text, (*hook.path, key), value)
            # The matcher of a shared group also selects the user's hooks.
            if len(hook.group["hooks"]) == 1 and (matcher := expected.group.get("matcher")):
                text = json_text.set_value(text, (*hook.path[:-2], "matcher"), matcher)
        for (event, _), hook in missing.items():
            events = json_text.parse_object(text).get("hooks")
            groups = events.get(event) if isinstance(events, dict) else None
            if groups is None:
                text = json_text.set_value(text, ("hooks", event), [hook.group])
            elif isinstance(groups, list):
                text = json_text.prepend_item(text, ("hooks", event), hook.group)
            else:
                raise InboxError(f"`hooks.{event}` is not a JSON array")
        return text

    def revert_edit(self, text: str) -> str:
        return self._remove_hooks(text, keep_expected=False)

    def is_empty(self, text: str) -> bool:
        return json_text.parse_object(text) == {"hooks": {}} and not json_text.find_comments(text)

    def _remove_hooks(self, text: str, *, keep_expected: bool) -> str:
        """Remove our hooks, with each group and event that contains nothing else."""
        while True:
            document = json_text.parse_object(text)
            hooks = (
                hook for hook in self._find_hooks(document) if not (keep_expected and hook.identity in self._expected)
            )
            if (hook := next(hooks, None)) is None:
                return text
            path = hook.path
            if len(hook.group["hooks"]) == 1:
                path = path[:2] if len(document["hooks"][path[1]]) == 1 else path[:3]
            text = json_text.remove_value(text, path)

    def _find_hooks(self, document: dict[str, Any]) -> Iterator[_HookEntry]:
        events = document.get("hooks")
        for event, groups in events.items() if isinstance(events, dict) else ():
            for group_index, group in _enumerate_objects(groups):
                for index, fields in _enumerate_objects(group.get("hooks")):
                    command, path = str(fields.get("command")), ("hooks", event, group_index, "hooks", index)
                    if match := _HOOK_COMMAND.fullmatch(command):
                        yield _HookEntry((event, match[1]), path, group, fields)
                    elif command == self._allow_command and str(group.get("matcher")).startswith(_INBOX_TOOLS_MATCHER):
                        yield _HookEntry((event, command), path, group, fields)


def _enumerate_objects(items: object) -> Iterator[tuple[int, dict[str, Any]]]:
    return (entry for entry in enumerate(items if isinstance(items, list) else ()) if isinstance(entry[1], dict))
