"""The handlers of Gemini CLI's hooks."""

import json
import os
import sys
from itertools import takewhile

lazy from agent_inbox.integration import away_hooks
lazy from agent_inbox.integration.session_start import open_listener_registry, spawn_held_answer_sender
lazy from agent_inbox.observe.processes import Process
lazy from agent_inbox.providers.gemini.observer import GeminiObserver


def handle_session_start() -> None:
    session_id, listeners = json.load(sys.stdin.buffer)["session_id"], open_listener_registry()
    ancestors, process_names = Process(os.getpid()).ancestors, GeminiObserver.process_names
    nearest_index = next(index for index, ancestor in enumerate(ancestors) if ancestor.name in process_names)
    # A node process above the launcher is another program, which may outlive the session.
    *_, launcher = takewhile(
        lambda ancestor: ancestor.name in process_names, ancestors[nearest_index : nearest_index + 2]
    )
    listeners.bind_process(launcher.pid, f"gemini:{session_id}")
    spawn_held_answer_sender(listeners, f"gemini:{session_id}")


def handle_question() -> None:
    if reason := away_hooks.defer_questions("gemini"):
        print(json.dumps({"decision": "deny", "reason": reason}))
