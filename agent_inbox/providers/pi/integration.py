"""What `connect` installs."""

import json
from importlib.resources import files

from agent_inbox.integration.base import Integration
from agent_inbox.integration.commands import (
    INTEGRATION_NAME,
    build_launch_command,
    get_launch_environment,
)
from agent_inbox.integration.file_edits import FileEdit, ScriptEdit
from agent_inbox.integration.tools import INSTRUCTIONS, TOOLS, build_tool_definition

# What the first release's `connect` wrote, without recording a fingerprint. It never changes.
_FIRST_RELEASE_FINGERPRINT = "c2d410408c3a6e03a408a063b5809a4f9f6ce92aa463d62a5805c7fd48c88ea5"


class PiIntegration(Integration):
    def build_edits(self) -> dict[str, FileEdit]:
        source = (files("agent_inbox.providers.pi") / "extension.js").read_text(encoding="utf-8")
        tools = list(map(build_tool_definition, TOOLS.values()))
        settings = json.dumps(
            {
                "command": build_launch_command(),
                "environment": get_launch_environment(),
                "instructions": INSTRUCTIONS,
                "tools": tools,
            }
        )
        return {
            f"extensions/{INTEGRATION_NAME}.js": ScriptEdit(
                source.replace("__SETTINGS__", settings), _FIRST_RELEASE_FINGERPRINT
            )
        }
