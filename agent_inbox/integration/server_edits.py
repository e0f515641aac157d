"""The entry of the MCP server in an agent's configuration, and its edit in a JSON file."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.integration import json_text
from agent_inbox.integration.file_edits import MODULE_ARGUMENTS, FileEdit, is_blank
from agent_inbox.integration.json_text import KeyPath

_ARGUMENTS = [*MODULE_ARGUMENTS, "mcp"]


class McpServerConfig(NamedTuple):
    name: str
    fields: dict[str, Any]
    managed_variables: tuple[str, ...]
    """The `env` keys that `connect` sets or unsets. Any other key is the user's."""

    def find_entry(self, document: dict[str, Any], group: str) -> Any:
        entries = document.get(group)
        return entries.get(self.name) if isinstance(entries, dict) else None

    def is_registered(self, document: dict[str, Any], group: str) -> bool:
        """Whether the entry with our name runs our module. The name alone proves nothing."""
        entry = self.find_entry(document, group)
        arguments = entry.get("args") if isinstance(entry, dict) else None
        return isinstance(arguments, list) and arguments[: len(_ARGUMENTS)] == _ARGUMENTS

    def list_updates(self, document: dict[str, Any], group: str) -> Iterator[tuple[KeyPath, object]]:
        """Yield the values to set in the existing entry. `None` deletes a key. Options keep the user's values."""
        if not self.is_registered(document, group):
            raise InboxError(f"`{group}.{self.name}` is a server that `connect` did not write; rename it first")
        entry, path = self.find_entry(document, group), (group, self.name)
        for key, value in self.fields.items():
            if key != "env" and (key not in entry or (key == "command" and entry[key] != value)):
                yield (*path, key), value
        variables = entry.get("env", {})
        if not isinstance(variables, dict):
            raise InboxError(f"`{group}.{self.name}.env` is not a table of variables")
        for name in self.managed_variables:
            if variables.get(name) != self.fields["env"].get(name):
                yield (*path, "env", name), self.fields["env"].get(name)


class JsonServerEdit(FileEdit):
    """Our entry in an `mcpServers` object."""

    GROUP = "mcpServers"
    summary = "Adds an MCP server with the inbox tools"

    def __init__(self, server: McpServerConfig) -> None:
        self._server, self._path = server, (self.GROUP, server.name)
        self.preview = json.dumps({self.GROUP: {server.name: server.fields}}, indent=2) + "\n"

    def is_present(self, text: str) -> bool:
        return "agent_inbox" in text and self._server.is_registered(json_text.parse_object(text), self.GROUP)

    def apply_edit(self, text: str) -> str:
        if is_blank(text):
            return self.preview
        document = json_text.parse_object(text)
        if self._server.find_entry(document, self.GROUP) is None:
            return json_text.set_value(text, self._path, self._server.fields)
        for path, value in self._server.list_updates(document, self.GROUP):
            text = json_text.remove_value(text, path) if value is None else json_text.set_value(text, path, value)
        return text

    def revert_edit(self, text: str) -> str:
        return json_text.remove_value(text, self._path)

    def is_empty(self, text: str) -> bool:
        return json_text.parse_object(text) == {self.GROUP: {}} and not json_text.find_comments(text)
