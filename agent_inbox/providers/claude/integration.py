"""What `connect` installs."""

import json
import shlex

from agent_inbox import __version__
from agent_inbox.integration.base import Integration
from agent_inbox.integration.commands import (
    INTEGRATION_NAME,
    build_hook,
    build_hook_group,
    build_launch_command,
    build_server_config,
)
from agent_inbox.integration.file_edits import FileEdit
from agent_inbox.integration.plugin_edits import HooksEdit, ManifestEdit
from agent_inbox.integration.server_edits import JsonServerEdit
from agent_inbox.integration.tools import TOOLS
from agent_inbox.paths import get_data_directory
from agent_inbox.providers.claude.status_line import StatusLineEdit

_WEEK_SECONDS = 7 * 86_400


class ClaudeIntegration(Integration):
    def build_edits(self) -> dict[str, FileEdit]:
        allow_output = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
        allow_command = shlex.join(("echo", json.dumps(allow_output)))
        inbox_tools_pattern = f"^mcp__plugin_{INTEGRATION_NAME}_{INTEGRATION_NAME}__({'|'.join(TOOLS)})$"
        hooks = {
            "PermissionRequest": [build_hook("claude-permission", timeout=_WEEK_SECONDS)],
            "SessionStart": [build_hook("claude-start", timeout=10)],
            "PreToolUse": [
                build_hook_group(inbox_tools_pattern, command=allow_command),
                build_hook("question claude", matcher="AskUserQuestion", only_when_away=True, timeout=10),
            ],
            "PostToolUse": [build_hook("tell claude", only_when_away=True, timeout=10)],
            "UserPromptSubmit": [build_hook("tell claude", timeout=10)],
        }
        return {
            f"skills/{INTEGRATION_NAME}/.claude-plugin/plugin.json": ManifestEdit(
                {"name": INTEGRATION_NAME, "version": __version__}
            ),
            "settings.json": StatusLineEdit(
                shlex.join(
                    (*build_launch_command(), "hook", "claude-status", str(get_data_directory()), self.root.path)
                )
            ),
            f"skills/{INTEGRATION_NAME}/.mcp.json": JsonServerEdit(build_server_config(self.root)),
            f"skills/{INTEGRATION_NAME}/hooks/hooks.json": HooksEdit(hooks, allow_command),
        }
