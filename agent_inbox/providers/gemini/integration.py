"""What `connect` installs."""

from typing import Any

from agent_inbox import __version__
from agent_inbox.integration.base import Integration
from agent_inbox.integration.commands import INTEGRATION_NAME, build_hook, build_server_config
from agent_inbox.integration.file_edits import FileEdit, ParagraphEdit
from agent_inbox.integration.plugin_edits import HooksEdit, ManifestEdit
from agent_inbox.integration.server_edits import JsonServerEdit
from agent_inbox.integration.tools import INSTRUCTIONS, TOOLS
from agent_inbox.providers.gemini.policy_edit import PolicyRuleEdit

# What the first release's `connect` wrote, without recording a fingerprint. It never changes.
_FIRST_RELEASE_INSTRUCTIONS = (
    "The user may not be watching; Agent Inbox reaches them. Use notify_human for a result or problem that they"
    " should see, ask_human for a decision that is theirs, and request_approval before a risky or irreversible step."
    " The last two return at once, and the answer comes later as a message: end your turn or do other work, and never"
    " poll. No answer is never approval. Put routine progress in set_status, and use withdraw_item for what is moot."
)
_FIRST_RELEASE_POLICY_RULE = {
    "mcpName": "agent-inbox",
    "toolName": ["notify_human", "ask_human", "request_approval", "list_inbox", "withdraw_item", "set_status"],
    "decision": "allow",
    "priority": 100,
}


class GeminiIntegration(Integration):
    def build_edits(self) -> dict[str, FileEdit]:
        common_fields: dict[str, Any] = {"name": INTEGRATION_NAME, "timeout": 10_000}
        hooks = {
            "SessionStart": [build_hook("gemini-start", **common_fields)],
            "BeforeTool": [build_hook("question gemini", matcher="^ask_user$", only_when_away=True, **common_fields)],
            "AfterTool": [build_hook("tell gemini", only_when_away=True, **common_fields)],
            "BeforeAgent": [build_hook("tell gemini", **common_fields)],
        }
        # Gemini CLI ignores a rule that an extension defines for its own tools.
        rule = {"mcpName": INTEGRATION_NAME, "toolName": list(TOOLS), "decision": "allow", "priority": 100}
        return {
            f"extensions/{INTEGRATION_NAME}/gemini-extension.json": ManifestEdit(
                {"name": INTEGRATION_NAME, "version": __version__, "contextFileName": "GEMINI.md"},
                JsonServerEdit(build_server_config(self.root)),
            ),
            # Gemini CLI collects MCP servers' instructions before this server has started.
            f"extensions/{INTEGRATION_NAME}/GEMINI.md": ParagraphEdit(INSTRUCTIONS, _FIRST_RELEASE_INSTRUCTIONS),
            f"extensions/{INTEGRATION_NAME}/hooks/hooks.json": HooksEdit(hooks),
            f"policies/{INTEGRATION_NAME}.toml": PolicyRuleEdit(rule, _FIRST_RELEASE_POLICY_RULE),
        }
