"""The subprocess of pi's extension: one for each session, exchanging JSON lines on its standard streams."""

import json
import os
import sqlite3
import sys
import threading
from queue import Empty, SimpleQueue
from typing import Any

from agent_inbox.inbox.agent_notices import take_agent_notices
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.installation import pin_installation
from agent_inbox.integration.session_start import spawn_held_answer_sender
from agent_inbox.log import suppress_and_log
from agent_inbox.paths import get_data_directory
lazy from agent_inbox.integration import away, tools

_POLL_SECONDS = 0.2


def serve_extension(session_id: str) -> None:
    pin_installation()
    data_directory = get_data_directory()
    db, pi_pid, card_id = open_inbox(data_directory), os.getppid(), f"pi:{session_id}"
    listeners, answers = ListenerRegistry(db, data_directory), AnswerRepository(db)
    events: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
    threading.Thread(target=_read_events, args=(events,), daemon=True).start()
    with listeners.register_listener(card_id) as token:
        spawn_held_answer_sender(listeners, card_id)
        while True:
            # The tools must stay available after a transient database lock.
            with suppress_and_log("serve the extension", sqlite3.OperationalError):
                try:
                    if (event := events.get(timeout=_POLL_SECONDS)) is None:
                        return
                    if "tool" in event:
                        _handle_tool_call(event, card_id)
                        continue
                    listeners.bind_process(pi_pid, card_id, event["state"], event.get("dialog"))
                except Empty:
                    if message := answers.take_handoff(token):
                        print(message, flush=True)
                    if notices := take_agent_notices(
                        db, card_id, is_away=get_away_start_time(data_directory) is not None
                    ):
                        print(json.dumps({"note": away.format_agent_notices(notices)}), flush=True)


def _handle_tool_call(event: dict[str, Any], card_id: str) -> None:
    result = tools.call_tool(event["tool"], event["arguments"], "extension", lambda _: card_id)
    print(json.dumps({"call": event["call"], **result._asdict()}), flush=True)


def _read_events(events: SimpleQueue[dict[str, Any] | None]) -> None:
    try:
        # Unbuffered, so that this thread holds no lock when the process ends.
        with (
            suppress_and_log("read extension events", Exception),
            open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines,
        ):
            for line in lines:
                events.put(json.loads(line))
    finally:
        events.put(None)
