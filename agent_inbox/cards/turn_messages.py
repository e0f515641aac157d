"""Reading the prompts and final replies of finished turns from a transcript, since history.db holds no messages."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent_inbox.credentials import mask_credentials
from agent_inbox.discovery.entries import Prompt, Reply
from agent_inbox.discovery.handle import TranscriptHandle
from agent_inbox.discovery.sessions import Transcript
from agent_inbox.inbox.validation import MAX_TITLE_LENGTH, truncate_bytes
from agent_inbox.log import suppress_and_log
from agent_inbox.text import sanitize_text, truncate_line

_MAX_SCAN_BYTES = 4 << 20
_MAX_REPLY_BYTES = 600
# Enough beyond the displayed length that no credential is cut before it is masked.
_MAX_MASKED_LENGTH = 8000


class TurnMessages(NamedTuple):
    prompt: str = ""
    reply: str = ""


def read_turn_messages(
    transcript: Transcript, intervals: Sequence[tuple[float, float]]
) -> tuple[list[TurnMessages], int]:
    """Return the messages of each turn, and the number of bytes read. A message that is not found is empty.

    `intervals` has the start and end times of the transcript's last turns, newest first.
    """
    messages, scanner = list[TurnMessages](), None
    if transcript.is_present:
        with (
            suppress_and_log("read the messages of earlier turns", Exception),
            transcript.store.open_transcript(transcript.path) as handle,
        ):
            scanner = _MessageScanner(handle, transcript.store.bytes_per_position)
            for started_at, ended_at in intervals:
                messages.append(scanner.read_turn(started_at, ended_at))
    return messages + [TurnMessages()] * (len(intervals) - len(messages)), scanner.scanned_bytes if scanner else 0


class _MessageScanner:
    """Reads a transcript backwards, one turn at a time."""

    def __init__(self, handle: TranscriptHandle, bytes_per_position: float) -> None:
        self.scanned_bytes = 0
        self._messages = self._iter_messages(handle, bytes_per_position)
        self._next_message = next(self._messages, None)

    def _iter_messages(
        self, handle: TranscriptHandle, bytes_per_position: float
    ) -> Iterator[tuple[float, Prompt | Reply]]:
        end, timestamp = handle.get_end_position(), math.inf
        for position, record in handle.iter_records_before(end):
            self.scanned_bytes = int((end - position) * bytes_per_position)
            if self.scanned_bytes > _MAX_SCAN_BYTES:
                return
            if not handle.parse_links(record).is_sidechain:
                for entry in reversed(handle.parse_entries(record)):
                    if isinstance(entry, Prompt | Reply) and entry.text.strip():
                        timestamp = handle.parse_timestamp(record) or timestamp
                        yield timestamp, entry

    def read_turn(self, started_at: float, ended_at: float) -> TurnMessages:
        prompt = reply = ""
        while self._next_message and self._next_message[0] >= started_at:
            (timestamp, entry), self._next_message = self._next_message, next(self._messages, None)
            if isinstance(entry, Reply):
                reply = reply or (entry.text if timestamp <= ended_at else "")
            elif timestamp <= ended_at:
                prompt = entry.text
                # The previous turn can end at the same timestamp.
                if timestamp == started_at:
                    break
        prompt, reply = (mask_credentials(text.strip()[:_MAX_MASKED_LENGTH]) for text in (prompt, reply))
        return TurnMessages(
            truncate_line(prompt, MAX_TITLE_LENGTH), truncate_bytes(sanitize_text(reply), _MAX_REPLY_BYTES)
        )
