"""Recovering what the user typed from a prompt that pi expanded."""

import re

_SKILL = re.compile(r'<skill name="([^"]+)" location="[^"]*">\n.*?\n</skill>(?:\n\n|\s*\Z)', re.DOTALL)
_ATTACHED_FILE = re.compile(r'<file name="([^"]+)">.*?</file>\n?', re.DOTALL)


def extract_user_input(message: str) -> str:
    if skill := _SKILL.match(message):
        return f"/skill:{skill[1]} {message[skill.end() :]}".strip()
    mentions, position = [], 0
    while attachment := _ATTACHED_FILE.match(message, position):
        mentions.append(f"@{attachment[1]}")
        position = attachment.end()
    # The request comes first, so that long paths do not fill the title.
    return " ".join((message[position:], *mentions)).strip()
