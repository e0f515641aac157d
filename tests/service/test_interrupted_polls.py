"""A poll that fails on a locked database loses no change: the next poll shows it."""

import json
import subprocess
import sys
import time

from tests.support.transcripts import ClaudeTranscript

# Polls once, waits for a line on stdin, polls while the method `argv[1]` raises an error, and polls again.
POLL_SCRIPT = """
import json, sqlite3, sys
from unittest.mock import patch
from agent_inbox.cards.loader import CardRequest
from agent_inbox.service.snapshots import SnapshotBuilder
from agent_inbox.settings import load_settings

builder = SnapshotBuilder(load_settings(), [])

def poll():
    list(builder.index_transcripts())
    return builder.build_snapshot()

poll()
print("ready", flush=True)
input()
builder.card_request = CardRequest(limit=1)
with patch("agent_inbox." + sys.argv[1], side_effect=sqlite3.OperationalError("database is locked")):
    try:
        poll()
    except sqlite3.OperationalError:
        pass
    else:
        sys.exit("the poll did not fail")
print(json.dumps([card.title for card in poll().cards]))
"""


def list_titles_after_failure(home, failing_method, make_change):
    with subprocess.Popen(
        [sys.executable, "-c", POLL_SCRIPT, failing_method],
        cwd=home.path,
        env=home.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        make_change()
        return json.loads(process.communicate("\n", timeout=60)[0])


def test_session_change_survives_a_failure_while_selecting_cards(home):
    ClaudeTranscript(home).add_turn("First task")

    def add_session():
        ClaudeTranscript(home).add_turn("Second task", timestamp=time.time() - 60)

    titles = list_titles_after_failure(home, "discovery.session_repository.SessionRepository.list_rows", add_session)
    assert sorted(titles) == ["First task", "Second task"]


def test_inbox_change_survives_a_failure_while_building_cards(home):
    home.write_settings("[discovery]\nenabled = false\n")
    titles = list_titles_after_failure(
        home, "cards.cache.CardCache._build_card", lambda: home.run_text("notify", "Deployed")
    )
    assert len(titles) == 1
