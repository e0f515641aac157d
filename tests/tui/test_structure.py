"""The table of action handlers."""

from unittest.mock import Mock

import pytest

from agent_inbox.tui.actions import ACTIONS
from agent_inbox.tui.controllers.dispatcher import ActionDispatcher


def test_missing_handler_is_rejected():
    dispatcher = ActionDispatcher(*[Mock()] * 6)
    with pytest.raises(ValueError, match="snooze"):
        dispatcher.bind_handlers(dict.fromkeys(ACTIONS.keys() - {"snooze"}, Mock()))
