"""The interface of one file's edit, and the edits of unstructured text files."""

import hashlib
import re
from abc import ABC, abstractmethod

from agent_inbox.errors import InboxError
from agent_inbox.integration.json_text import detect_newline

MODULE_ARGUMENTS = ("-P", "-m", "agent_inbox")
"""The interpreter arguments in every command that `connect` has written. They identify those commands."""


class FileEdit(ABC):
    """Adds, upgrades and removes our content in one file, and preserves all other content."""

    preview: str
    """Our content, which `connect --verbose` shows before it writes."""
    summary: str | None = None
    """What that content does, in one line."""
    is_optional = False
    """The user may decline it."""
    is_dedicated = True
    """The file is named after us, so it is deleted once it is empty, even with no record of its creation."""
    fingerprint: str | None = None
    """Lets a later release recognise content that contains no command of ours."""
    recorded_fingerprint: str | None = None
    """The `fingerprint` of the release that last wrote the file."""

    @abstractmethod
    def is_present(self, text: str) -> bool:
        """Whether `text` has content that `connect` provably wrote."""

    @abstractmethod
    def apply_edit(self, text: str) -> str:
        """Return `text` with our current content. A missing file is "". Raises `InboxError` on a conflict."""

    @abstractmethod
    def revert_edit(self, text: str) -> str:
        """Return `text` without our content. Requires `is_present(text)`."""

    def is_empty(self, text: str) -> bool:
        return is_blank(text)

    def needs_backup(self, text: str) -> bool:
        """Whether the user's changes in `text` cannot be separated from our content."""
        return False


class ParagraphEdit(FileEdit):
    """A paragraph, recognised however it is wrapped. Other text that names our tools is the user's rewording."""

    summary = "Adds instructions on when to use each tool"

    def __init__(self, paragraph: str, released_paragraph: str) -> None:
        self.preview = self.fingerprint = paragraph
        self._released_paragraph = released_paragraph

    def is_present(self, text: str) -> bool:
        return self._find_paragraph(text) is not None

    def apply_edit(self, text: str) -> str:
        match = self._find_paragraph(text)
        if match is None:
            if is_blank(text):
                return self.preview + "\n"
            is_reworded = any(name in text for name in re.findall(r"\w+_\w+", self.preview))
            start = int(text.startswith("\ufeff"))
            return text if is_reworded else text[:start] + self.preview + detect_newline(text) * 2 + text[start:]
        is_current = match[0].split() == self.preview.split()
        return text if is_current else text[: match.start()] + self.preview + text[match.end() :]

    def revert_edit(self, text: str) -> str:
        match = self._find_paragraph(text)
        assert match
        return text[: match.start()] + text[match.end() :].lstrip("\r\n")

    def _find_paragraph(self, text: str) -> re.Match[str] | None:
        variants = filter(None, (self.preview, self.recorded_fingerprint, self._released_paragraph))
        patterns = (r"\s+".join(map(re.escape, variant.split())) for variant in sorted(variants, key=len, reverse=True))
        return re.search("|".join(patterns), text)


class ScriptEdit(FileEdit):
    """A generated JavaScript module. An edited one is backed up before it is replaced or removed."""

    summary = "Adds an extension with the inbox tools, which also reports state and receives replies"
    _HEADER = "// Written by `agent-inbox connect`"
    _COMMAND = re.compile(r",\s*".join(f"[\"']{argument}[\"']" for argument in MODULE_ARGUMENTS))
    _SETTINGS = re.compile(r'\{"command": \[.*\}(?=;\r?$)', re.MULTILINE)
    _EMPTY_MODULE = "export default function () {}\n"

    def __init__(self, source: str, released_fingerprint: str) -> None:
        self.preview, self.fingerprint = source, self._hash_code(source)
        self._released_fingerprint = released_fingerprint

    def is_present(self, text: str) -> bool:
        return self._HEADER in text or bool(self._COMMAND.search(text))

    def apply_edit(self, text: str) -> str:
        if not (self.is_present(text) or self.is_empty(text)):
            raise InboxError("`connect` did not write it; rename it first")
        if text.removeprefix("\ufeff").split() == self.preview.split():
            return text
        return self.preview.replace("\n", detect_newline(text))

    def revert_edit(self, text: str) -> str:
        # A symbolic link stays, and its target must remain a loadable extension.
        return self._EMPTY_MODULE

    def is_empty(self, text: str) -> bool:
        return is_blank(text) or text == self._EMPTY_MODULE

    def needs_backup(self, text: str) -> bool:
        valid_fingerprints = self.fingerprint, self.recorded_fingerprint, self._released_fingerprint
        return self.is_present(text) and self._hash_code(text) not in valid_fingerprints

    def _hash_code(self, source: str) -> str:
        """Hash `source` without whitespace, and without the settings object that differs between installations."""
        code = "".join(self._SETTINGS.sub("", source.removeprefix("\ufeff"), count=1).split())
        return hashlib.sha256(code.encode(errors="surrogateescape")).hexdigest()


def is_blank(text: str) -> bool:
    return not text.removeprefix("\ufeff").strip()
