"""Codex's equivalent of the other agents' hooks.

It runs in the MCP server, because an installed hook would block Codex's next start on a review prompt.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing

from xxhash import xxh3_64_hexdigest

from agent_inbox.discovery.sessions import build_card_id
from agent_inbox.discovery.store import Root
from agent_inbox.errors import InboxError
from agent_inbox.inbox.agent_notices import take_agent_notices
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.items import ItemRepository
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.integration import away
from agent_inbox.integration.session_start import spawn_held_answer_sender
from agent_inbox.log import suppress_and_log
from agent_inbox.model.item import ItemStatus
from agent_inbox.observe.processes import Process
from agent_inbox.paths import get_data_directory
from agent_inbox.providers.codex.observer import CodexObserver, find_daemon_socket
from agent_inbox.providers.codex.requests import build_request_ask
from agent_inbox.storage.locks import FileLocks
lazy from agent_inbox.providers.codex.daemon import CodexThread, DaemonClient, DaemonError

_POLL_SECONDS = 1


def run_away_service(find_roots: Callable[[], list[Root]]) -> None:
    codex_process = next(
        (process for process in Process(os.getpid()).ancestors[:1] if process.name in CodexObserver.process_names), None
    )
    with suppress_and_log("start away mode for the daemon", InboxError, sqlite3.Error, OSError):
        if codex_process is None:
            return
        # An MCP server does not receive the id of the thread that it is started for.
        with closing(open_inbox(get_data_directory())) as db:
            spawn_held_answer_sender(ListenerRegistry(db, get_data_directory()), "codex:")
        if socket := find_daemon_socket(codex_process, find_roots()):
            with FileLocks(get_data_directory()).acquire_lock(
                get_daemon_lock_name(socket), timeout=float("inf"), poll_interval=_POLL_SECONDS
            ):
                _serve_away_mode(socket)


def _serve_away_mode(socket: str) -> None:
    while True:
        if get_away_start_time(get_data_directory()):
            with (
                suppress_and_log("serve away mode for the daemon", DaemonError, InboxError, sqlite3.Error),
                closing(open_inbox(get_data_directory())) as db,
                closing(DaemonClient(socket, lambda: None)) as daemon,
            ):
                while _poll_threads(daemon, db):
                    time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)


def _poll_threads(daemon: DaemonClient, db: sqlite3.Connection) -> bool:
    """Send notices and defer questions in every thread of `daemon`. Return whether the user is still away."""
    away_started_at = get_away_start_time(get_data_directory())
    daemon.refresh()
    for thread in list(daemon.threads.values()):
        if thread.id == thread.root_id and (
            notices := take_agent_notices(db, build_card_id("codex", thread.id), is_away=bool(away_started_at))
        ):
            content = [{"type": "input_text", "text": away.format_agent_notices(notices)}]
            message = {"type": "message", "role": "developer", "content": content}
            daemon.send_request("thread/inject_items", threadId=thread.id, items=[message])
        if away_started_at:
            with suppress_and_log("defer a question", InboxError):
                _defer_questions(daemon, thread, db)
    return bool(away_started_at)


def _defer_questions(daemon: DaemonClient, thread: CodexThread, db: sqlite3.Connection) -> None:
    for request_id, request in list(thread.requests.items()):
        if questions := build_request_ask(request, {}, None).questions:
            items = away.post_deferred_questions(db, build_card_id("codex", thread.root_id), thread.cwd, questions)
            answers = {
                question.id: {"answers": [away.format_deferral_message([item])]}
                for question, item in zip(questions, items, strict=True)
            }
            if not daemon.send_response(thread, request_id, {"answers": answers}):
                for item in items:
                    ItemRepository(db).close_item(item, ItemStatus.WITHDRAWN)
            # Responding subscribes, and a subscriber keeps the thread loaded.
            daemon.send_request("thread/unsubscribe", threadId=thread.id)


def get_daemon_lock_name(socket: str) -> str:
    """Return the name of the lock whose holder acts for all MCP servers under the Codex daemon at `socket`."""
    return f"steward-{xxh3_64_hexdigest(os.fsencode(socket))}"
