"""Reading the current state of transcripts, without indexing them or writing anything."""

import msgspec

from agent_inbox.discovery.history import History
from agent_inbox.discovery.listing import CombinedListing
from agent_inbox.discovery.reader import hash_identity
from agent_inbox.discovery.sessions import Transcript
from agent_inbox.discovery.store import Root
from agent_inbox.discovery.summary import TranscriptSummary
from agent_inbox.log import suppress_and_log


def read_transcript_tails(
    roots: list[Root], paths: set[str], history: History | None
) -> tuple[list[Transcript], dict[str, str]]:
    """Return the transcripts at `paths` and their shared metadata, for `InMemorySessions.add_transcripts`."""
    transcripts: list[Transcript] = []
    shared_metadata: dict[str, str] = {}
    for key, ref in CombinedListing(roots, paths).refs.items():
        cursor = history.load_cursors([key]).get(key) if history else None
        with suppress_and_log("summarize a live transcript", Exception):
            batch = ref.root.store.read_tail(ref, cursor)
            summary = msgspec.json.decode(batch.cursor.summary, type=TranscriptSummary)
            transcripts.append(Transcript(hash_identity(key), key, ref.root.store, ref.root.path, True, summary))
            shared_metadata |= batch.shared_metadata
    return transcripts, shared_metadata
