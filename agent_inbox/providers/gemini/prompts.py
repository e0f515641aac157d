"""Separating what the user typed from the context that Gemini CLI adds."""

import re

_INJECTED_PREFIXES = (
    *("<session_context>", "<hook_context>", "<state_snapshot>", "This is the Gemini CLI. We are setting up"),
    *("Here is the user's editor context", "Here is a summary of changes in the user's editor context"),
    "System: Please continue.",
)
_APPENDED_CONTEXT = re.compile(r"\n(?:--- Content from referenced files ---|<hook_context>|<system_note>)")
SHELL_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\nThis produced the following result:\n```\n(.*)```",
    re.DOTALL,
)
"""The record of a `!` command, with its output. It starts no turn."""


def extract_user_input(message: str) -> str | None:
    """Return what the user typed, or `None` if `message` is only injected context."""
    return (
        None
        if message.lstrip().startswith(_INJECTED_PREFIXES)
        else _APPENDED_CONTEXT.split(message, maxsplit=1)[0].rstrip()
    )
