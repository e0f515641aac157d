"""The used percentage of each account's quota windows, as last recorded in transcripts."""

import os
import sqlite3
from collections import defaultdict

import msgspec

from agent_inbox.discovery.store import Root
from agent_inbox.discovery.summary import QuotaSample, TranscriptSummary
from agent_inbox.model.usage import QuotaWindow

_MAX_SUMMARIES = 20


def load_recorded_quota(root: Root, db: sqlite3.Connection) -> list[QuotaWindow]:
    """Return the account's windows, followed by those of each separate limit."""
    quotas_by_limit: dict[str, list[QuotaSample]] = defaultdict(list)
    for summary in _load_summaries(db, root, "quota"):
        quotas_by_limit[""] += [summary.quota] if summary.quota else []
    for summary in _load_summaries(db, root, "other_quotas"):
        for limit_id, quota in summary.other_quotas.items():
            quotas_by_limit[limit_id].append(quota)
    latest_quotas = (
        max(quotas, key=lambda quota: quota.timestamp) for _, quotas in sorted(quotas_by_limit.items()) if quotas
    )
    return [
        QuotaWindow(
            root.provider,
            root.path,
            window.window_minutes,
            window.used_percent,
            window.resets_at,
            quota.timestamp,
            quota.name,
        )
        for quota in latest_quotas
        for window in quota.windows
        if window.used_percent is not None
    ]


def _load_summaries(db: sqlite3.Connection, root: Root, field_name: str) -> list[TranscriptSummary]:
    """Return the newest summaries that have `field_name`. `quota` and `other_quotas` each have a partial index."""
    rows = db.execute(
        f"""SELECT summary FROM files INDEXED BY files_with_{field_name}
        WHERE root = ? AND instr(summary, '"{field_name}":') ORDER BY modified_ns DESC LIMIT ?""",
        (os.fsencode(root.path), _MAX_SUMMARIES),
    )
    return [msgspec.json.decode(summary, type=TranscriptSummary) for (summary,) in rows]
