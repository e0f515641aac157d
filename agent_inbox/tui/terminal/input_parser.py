"""Turning the terminal's bytes into Textual events, with the same result however they are batched."""

import codecs
import re
from collections.abc import Iterator

from textual import events
from textual.message import Message

from agent_inbox.text import sanitize_text
from agent_inbox.tui.textual_internals import create_xterm_parser

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_INCOMPLETE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|O)?")
# ESC and a character is either Alt with that key, or two keys. Among other input, only editing chords count as Alt.
_TOKEN = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O[@-~]|[\r\t\x7fbf])?|[^\x1b]+")
_ALT_CHORDS = re.compile(r"(?:\x1b[^\x00-\x1f\[O])+")
_KEY_NAMES = {"\x1b": "escape", "\x1b\r": "alt+enter"}


class InputParser:
    """Wraps Textual's parser, which turns Escape before other keys into Alt or `^`, and ESC in a paste into keys."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._parser = create_xterm_parser()
        self._buffer = ""

    def parse_bytes(self, data: bytes) -> Iterator[Message]:
        """Yield the events of one read. An incomplete sequence or paste stays buffered."""
        text = self._decoder.decode(data)
        if not self._buffer and _ALT_CHORDS.fullmatch(text):
            yield from self._parse_token(text)
            return
        self._buffer += text
        while not _INCOMPLETE_SEQUENCE.fullmatch(self._buffer) and (token := _TOKEN.match(self._buffer)):
            if token[0] == _PASTE_START:
                pasted, end_marker, remainder = self._buffer[token.end() :].partition(_PASTE_END)
                if not end_marker:
                    return
                self._buffer = remainder
                yield events.Paste(sanitize_text(re.sub(r"\r\n?", "\n", pasted)))
            else:
                self._buffer = self._buffer[token.end() :]
                yield from self._parse_token(token[0])

    def flush_sequence(self) -> Iterator[Message]:
        """Yield the events of a sequence that timed out, such as the Escape key alone."""
        if _INCOMPLETE_SEQUENCE.fullmatch(self._buffer):
            token, self._buffer = self._buffer, ""
            yield from self._parse_token(token)
        yield from self._parser.tick()

    def _parse_token(self, token: str) -> Iterator[Message]:
        if token in _KEY_NAMES:
            yield events.Key(_KEY_NAMES[token], None)
            return
        try:
            yield from self._parser.feed(token)
        except ValueError, ArithmeticError:
            # A number in the sequence is out of range. The parser is a generator, so the exception ended it.
            self._parser = create_xterm_parser()
