"""Hooks with a JSON event on stdin that emit agent notices, and defer questions while the user is away."""

import json
import sys

from agent_inbox.inbox.agent_notices import take_agent_notices
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.paths import get_data_directory
lazy from agent_inbox.discovery.entries import parse_questions
lazy from agent_inbox.integration import away


def emit_agent_notices(provider: str) -> None:
    event = json.load(sys.stdin.buffer)
    # Context that is added to a sub-agent never reaches its parent session.
    if event.get("agent_id"):
        return
    card_id, is_away = f"{provider}:{event['session_id']}", get_away_start_time(get_data_directory()) is not None
    if notices := take_agent_notices(open_inbox(get_data_directory()), card_id, is_away=is_away):
        context = {"hookEventName": event["hook_event_name"], "additionalContext": away.format_agent_notices(notices)}
        print(json.dumps({"hookSpecificOutput": context}))


def defer_questions(provider: str) -> str | None:
    """Post the event's questions as items if the user is away, and return the reason for denying the call."""
    event = json.load(sys.stdin.buffer)
    questions = parse_questions(event["tool_input"]["questions"])
    if not (questions and get_away_start_time(get_data_directory())):
        return None
    card_id = f"{provider}:{event['session_id']}"
    return away.format_deferral_message(
        away.post_deferred_questions(open_inbox(get_data_directory()), card_id, event.get("cwd"), questions)
    )
