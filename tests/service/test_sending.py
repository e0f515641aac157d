"""Only a prompt, which may be held, needs history.db in order to be sent."""

import sqlite3
from unittest.mock import Mock

import pytest

from agent_inbox.model.answer import Answer
from agent_inbox.service import sending


@pytest.fixture
def sender(monkeypatch):
    """The mock that sends answers while history.db is corrupt."""
    sender = Mock()
    monkeypatch.setattr(sending, "_load_session", Mock(side_effect=sqlite3.DatabaseError("malformed")))
    monkeypatch.setattr(sending, "create_sender", lambda _: sender)
    monkeypatch.setattr(sending, "log_exception", Mock())
    return sender


def test_stop_is_sent_although_history_is_corrupt(sender):
    sending.send_local_answer([Mock()], Mock(provider="claude"), Answer(stop_turn_key=1), None, None)
    sender.send_answer.assert_called_once()


def test_prompt_is_not_sent_while_history_is_corrupt(sender):
    with pytest.raises(sqlite3.DatabaseError):
        sending.send_local_answer([Mock()], Mock(provider="claude"), Answer(text="Go on"), None, None)
    sender.send_answer.assert_not_called()
