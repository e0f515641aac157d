"""Which rows of inbox.db are redacted or deleted, and when."""

import sqlite3
import time

lazy import msgspec

from agent_inbox.inbox.answers import DELIVERED_CONDITION, SENDING, AnswerRepository
from agent_inbox.inbox.items import ITEMS_SUBQUERY, RETENTION_SECONDS
from agent_inbox.model.answer import ReceiptStatus
from agent_inbox.model.card import SCRIPT_PROVIDER
from agent_inbox.model.item import ItemContent
lazy from agent_inbox.credentials import mask_credentials
lazy from agent_inbox.inbox.redaction import redact_answer, redact_ask, redact_checkpoint, redact_content

_MAX_CLOSED_ITEMS = 2000
# A day longer than a finished turn stays in the inbox.
_TURN_MARK_RETENTION_SECONDS = 8 * 86_400
VACUUM_FLAG = "needs_vacuum"
# In all of these queries, ?1 is the current time.
_CUTOFF = f"?1 - {RETENTION_SECONDS}"
# An answered item reopens if its reply fails or is cancelled, so it is final only when the reply is delivered.
_ITEMS_TO_REDACT = f"""SELECT id, posting, dedupe_key, status, ended FROM {ITEMS_SUBQUERY} AS closed_items
    WHERE NOT redacted AND status != 'open' AND (status != 'answered' OR EXISTS (
        SELECT 1 FROM answers WHERE item = closed_items.id AND closes AND NOT dismissed AND {DELIVERED_CONDITION}
    ))"""
_ANSWERS_TO_REDACT = f"""SELECT id FROM answers WHERE NOT redacted AND (
    dismissed OR status = 'taken' OR status != 'held' AND changed < {_CUTOFF}
    -- No waiter collects text that was added to a script's answer.
    OR card GLOB '{SCRIPT_PROVIDER}:*' AND status = 'sent' AND NOT closes
        AND NOT EXISTS (SELECT 1 FROM items WHERE items.id = item AND expires > ?1)
    -- A secret that went as a message is needed until the transcript confirms it. A dialog's is not.
    OR status IN ('sent', 'uncertain') AND item ISNULL AND json_extract(trace, '$.text') ISNULL
        AND instr(CAST(answer AS TEXT), '"is_secret":true')
)"""
# In deletion order: an item's status is derived from its answers, so they outlive it.
_EXPIRED_ROWS = {
    "items": f"""id IN (
        SELECT id FROM {ITEMS_SUBQUERY} WHERE created < {_CUTOFF} AND status != 'open' AND ended < {_CUTOFF}
    )""",
    "answers": f"""changed < {_CUTOFF} AND (dismissed OR {DELIVERED_CONDITION})
        AND NOT EXISTS (SELECT 1 FROM items WHERE items.id = item)""",
    "posters": f"seen < {_CUTOFF} AND card NOT IN (SELECT card FROM items)",
    "turn_marks": f"finished < ?1 - {_TURN_MARK_RETENTION_SECONDS}",
    "writes": f"at < {_CUTOFF}",
    "requests": f"at < ?1 - {12 * RETENTION_SECONDS}",
}
_HAS_WORK_QUERY = "SELECT " + " OR ".join(
    f"EXISTS ({query})"
    for query in (
        _ITEMS_TO_REDACT,
        _ANSWERS_TO_REDACT,
        *(f"SELECT 1 FROM {table} WHERE {condition}" for table, condition in _EXPIRED_ROWS.items()),
    )
)


def has_rows_to_clean(db: sqlite3.Connection) -> bool:
    return bool(db.execute(_HAS_WORK_QUERY, (time.time(),)).fetchone()[0])


def delete_expired_rows(db: sqlite3.Connection) -> None:
    """Delete the rows that are past retention. The caller holds the write lock."""
    now = time.time()
    db.execute(
        f"""DELETE FROM items WHERE id IN (
            SELECT id FROM {ITEMS_SUBQUERY} WHERE status != 'open'
            ORDER BY ended DESC LIMIT -1 OFFSET {_MAX_CLOSED_ITEMS}
        )""",
        (now,),
    )
    for table, condition in _EXPIRED_ROWS.items():
        db.execute(f"DELETE FROM {table} WHERE {condition}", (now,))


def redact_closed_rows(db: sqlite3.Connection) -> None:
    """Remove the secrets from closed items and their answers. The caller holds the write lock."""
    now, answers, has_removed_secret = time.time(), AnswerRepository(db), False
    for item_id, encoded, dedupe_key, status, ended_at in db.execute(_ITEMS_TO_REDACT, (now,)).fetchall():
        content = msgspec.json.decode(encoded, type=ItemContent)
        redacted, masked_key = redact_content(content), dedupe_key and mask_credentials(dedupe_key)
        # The status is stored, so that neither a clock change nor a lost answer can reopen a masked request.
        db.execute(
            "UPDATE items SET posting = ?, dedupe_key = ?, closed_as = ?, closed = ?, redacted = 1 WHERE id = ?",
            (msgspec.json.encode(redacted), masked_key, status, ended_at, item_id),
        )
        has_removed_secret |= (redacted, masked_key) != (content, dedupe_key)
        # An uncollected reply keeps its text, but its copy of the item is redacted.
        for record in answers.list_by_item(item_id) if redacted != content else ():
            if record.status not in (ReceiptStatus.HELD, SENDING):
                answers.update_content(record.id, redact_ask(record.answer))
    for record in answers.list_by_ids(row[0] for row in db.execute(_ANSWERS_TO_REDACT, (now,)).fetchall()):
        answer = redact_answer(record.answer)
        has_removed_secret |= answer.is_redacted or answer.ask != record.answer.ask
        answers.save_redacted(
            record.id, answer, redact_checkpoint(record.checkpoint, answer), mask_credentials(record.detail)
        )
    if has_removed_secret:
        request_vacuum(db)


def request_vacuum(db: sqlite3.Connection) -> None:
    """Make `clean_inbox` run VACUUM: `secure_delete` misses the stale copies of rows that moved between pages."""
    db.execute("REPLACE INTO preferences VALUES (?, 'on')", (VACUUM_FLAG,))
