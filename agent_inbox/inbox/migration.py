"""The part of the migration to format 3 that SQL cannot express."""

import sqlite3

import msgspec
from msgspec.structs import replace

from agent_inbox.credentials import mask_credentials
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.feeds import FeedRepository
from agent_inbox.inbox.redaction import redact_content
from agent_inbox.inbox.retention import redact_closed_rows
from agent_inbox.model.item import DEFAULT_APPROVAL_CHOICES, UNSTATED_APPROVAL_MESSAGE, ItemContent, ItemType


def migrate_rows(db: sqlite3.Connection) -> None:
    if not db.execute("PRAGMA user_version").fetchone()[0]:
        return  # A new database.
    for item_id, encoded in db.execute("SELECT id, posting FROM items").fetchall():
        content = msgspec.json.decode(encoded, type=ItemContent)
        if content.type is ItemType.APPROVAL:
            content = _migrate_approval(db, item_id, content)
        elif content.type.is_job_result:
            content = replace(redact_content(content), link=content.link)
        db.execute("UPDATE items SET posting = ? WHERE id = ?", (msgspec.json.encode(content), item_id))
    for card_id, status in db.execute("SELECT card, status FROM posters WHERE status NOTNULL").fetchall():
        db.execute("UPDATE posters SET status = ? WHERE card = ?", (mask_credentials(status), card_id))
    feeds = FeedRepository(db)
    for workspace in feeds.list_workspaces():
        feeds.save_runs(workspace, feeds.redact_runs(feeds.load_last_valid_runs(workspace)))
    redact_closed_rows(db)


def _migrate_approval(db: sqlite3.Connection, item_id: str, content: ItemContent) -> ItemContent:
    """Format 2 treated the first choice as the approving one, which is certain only for the default labels."""
    if content.choices == DEFAULT_APPROVAL_CHOICES:
        content = replace(content, approving_choices=content.choices[:1])
    else:
        # A waiter of the older release that is still running exits with status 1 when the version changes.
        db.execute(
            """UPDATE items SET version = version || '3' WHERE id = ?1 AND NOT EXISTS (
                SELECT 1 FROM answers WHERE item = ?1 AND closes AND NOT dismissed AND status != 'failed'
            )""",
            (item_id,),
        )
    answers = AnswerRepository(db)
    for record in answers.list_by_item(item_id):
        if content.is_approved_by(record.answer):
            answers.update_content(record.id, replace(record.answer, approves=True))
        else:
            message = record.answer.message.replace(": APPROVED.", f": {UNSTATED_APPROVAL_MESSAGE}.")
            answers.update_content(record.id, replace(record.answer, message=message))
    return content
