"""The edit that registers the MCP server in `config.toml`."""

from agent_inbox.integration import toml_text
from agent_inbox.integration.file_edits import FileEdit
from agent_inbox.integration.server_edits import McpServerConfig


class TomlServerEdit(FileEdit):
    """Our table in Codex's `config.toml`."""

    summary = "Adds an MCP server with the inbox tools, allowed without a prompt"
    is_dedicated = False
    _GROUP = "mcp_servers"

    def __init__(self, server: McpServerConfig) -> None:
        self._server, self._path = server, (self._GROUP, server.name)
        self._header = f"[{self._GROUP}.{server.name}]"
        self.preview = toml_text.format_table(self._header, server.fields)

    def is_present(self, text: str) -> bool:
        return "agent_inbox" in text and self._server.is_registered(toml_text.parse_document(text), self._GROUP)

    def apply_edit(self, text: str) -> str:
        document = toml_text.parse_document(text)
        if self._server.find_entry(document, self._GROUP) is None:
            return toml_text.append_table(text, self._header, self._path, self._server.fields)
        for path, value in self._server.list_updates(document, self._GROUP):
            text = toml_text.remove_value(text, path) if value is None else toml_text.set_value(text, path, value)
        return text

    def revert_edit(self, text: str) -> str:
        return toml_text.remove_value(text, self._path)
