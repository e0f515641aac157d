"""Sending an answer to a session on this machine."""

import sqlite3
from contextlib import closing

from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.sessions import Session
from agent_inbox.discovery.store import Root
from agent_inbox.errors import InboxError
from agent_inbox.log import log_exception
from agent_inbox.model.answer import Answer, Receipt
from agent_inbox.model.card import Card
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import find_provider, get_stores
from agent_inbox.service.factories import create_sender


def send_local_answer(
    roots: list[Root], card: Card, answer: Answer, replaced_answer_id: int | None, request_id: str | None
) -> Receipt:
    """Any thread may call this: it opens its own connections."""
    session = None
    try:
        session = _load_session(card.id) if roots and find_provider(card.provider) else None
    except (InboxError, sqlite3.Error) as error:
        # A prompt may be held, and then needs the transcripts' present sizes. Other answers are sent at once.
        if answer.is_prompt:
            raise
        log_exception("load the session of an answer", error)
    return create_sender(roots).send_answer(card, session, answer, replaced_answer_id, request_id)


def _load_session(card_id: str) -> Session | None:
    with closing(open_history(get_data_directory())) as db:
        return SessionRepository(db, get_stores()).get(card_id)
