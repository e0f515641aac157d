"""Separating what the user typed from the context that Codex and its editor extensions add."""

import re

from agent_inbox.discovery.fields import filter_items, get_text
from agent_inbox.discovery.reader import decode_as

QUESTION_REPLY_TAG = "<send_user_message_question_reply>"
_INJECTED_PREFIXES = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<skill>", "<turn_aborted>"),
    *("<subagent_notification>", "<user_action>", "<user_shell_command>", "<hook_prompt"),
)
_REQUEST_HEADING = re.compile(r"^## My request(?: for Codex)?[:：]", re.MULTILINE)
_PLAN_PREAMBLE = re.compile(r"\A(?:PLEASE IMPLEMENT THIS PLAN:|A previous agent produced the plan below[^\n]*)\n+#* *")


def extract_user_input(message: str) -> str | None:
    """Return what the user typed, or `None` if `message` is only injected context."""
    text = message.strip()
    if text.startswith(_INJECTED_PREFIXES):
        return None
    if text.startswith(QUESTION_REPLY_TAG):
        replies = filter_items(decode_as(text.removeprefix(QUESTION_REPLY_TAG).rpartition("</")[0], list), dict)
        return "\n".join(get_text(reply, "answer") for reply in replies) or text
    if text.startswith(("#", "<")) and (heading := _REQUEST_HEADING.search(text)):
        text = text[heading.end() :].strip()
    return _PLAN_PREAMBLE.sub("", text)
