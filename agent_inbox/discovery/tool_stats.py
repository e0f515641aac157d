"""A session's tool calls and edits, summed over its deduplicated turns."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from agent_inbox.discovery.edits import add_line_counts, resolve_path
from agent_inbox.discovery.sessions import Session
from agent_inbox.discovery.summary import AGENT_SEPARATOR
from agent_inbox.model.details import ToolCallCounts
from agent_inbox.model.work import FileChange
from agent_inbox.storage import encode_json_array

CountPair = tuple[int | None, int | None]
_decode_counts = msgspec.json.Decoder(dict[str, CountPair]).decode


def load_tool_stats(
    db: sqlite3.Connection, session: Session
) -> tuple[int, tuple[ToolCallCounts, ...], tuple[FileChange, ...]]:
    """Return the turn count of `session`, and the tool calls and changed files of it and its sub-agents."""
    rows = db.execute(
        "SELECT file, calls, edits FROM json_each(?) CROSS JOIN turns ON file = value WHERE counted",
        (
            encode_json_array(
                transcript.id for transcript in session.transcripts if not transcript.summary.is_auxiliary
            ),
        ),
    ).fetchall()
    agent_ids = {
        transcript.id: transcript.summary.agent_id for transcript in session.transcripts if transcript.summary.agent_id
    }
    calls, edits = (_decode_unique_counts([row[column] for row in rows], {*agent_ids.values()}) for column in (1, 2))
    tools = (
        ToolCallCounts(name, call_count or 0, failure_count or 0)
        for name, (call_count, failure_count) in _sum_counts(calls)
    )
    # A transcript may name no workspace, so its relative paths are resolved here.
    changes = _sum_counts((resolve_path(path, session.workspace), counts) for path, counts in edits)
    return (
        sum(row[0] not in agent_ids for row in rows),
        tuple(sorted(tools, key=lambda tool: -tool.call_count)),
        tuple(FileChange(path, *counts) for path, counts in changes),
    )


def _decode_unique_counts(blobs: Iterable[bytes], agent_ids: set[str]) -> Iterator[tuple[str, CountPair]]:
    """Yield the counts in `blobs`, except a parent's duplicates for `agent_ids`, which have separate transcripts."""
    for blob in blobs:
        for key, counts in _decode_counts(blob).items():
            agent_id, _, name = key.rpartition(AGENT_SEPARATOR)
            if agent_id not in agent_ids:
                yield name, counts


def _sum_counts(rows: Iterable[tuple[str, CountPair]]) -> list[tuple[str, CountPair]]:
    sums: dict[str, CountPair] = {}
    for name, counts in rows:
        previous = sums.get(name, (0, 0))
        sums[name] = add_line_counts(previous[0], counts[0]), add_line_counts(previous[1], counts[1])
    return sorted(sums.items())
