"""A client of Codex's shared daemon. It never starts the daemon, and keeps no thread subscription."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import Struct
from websockets.exceptions import WebSocketException
from websockets.sync.client import unix_connect

from agent_inbox import __version__
from agent_inbox.log import suppress_and_log

Json = dict[str, Any]

_TIMEOUT_SECONDS = 2
_REPLAY_TIMEOUT_SECONDS = 0.5
_LIST_INTERVAL_SECONDS = 30
_EVENTS = ("thread/status/changed", "thread/started", "thread/closed", "thread/name/updated", "serverRequest/resolved")


class DaemonError(Exception):
    pass


class CodexThread(Struct):
    id: str
    root_id: str
    """The id of the root thread of its sub-agent tree."""
    status: str
    flags: tuple[str, ...] = ()
    status_changed_at: float | None = None
    """When the status changed, if this client observed the change."""
    cwd: str | None = None
    name: str | None = None
    path: str | None = None
    requests: dict[object, Json] = {}
    """The pending requests, by request id."""
    changes: dict[str, list[Json]] = {}
    """The pending file changes, by item id."""
    is_replayed: bool = False
    was_replay_empty: bool = False


class DaemonClient:
    def __init__(self, socket: str, on_change: Callable[[], None]) -> None:
        self.socket = socket
        self.threads: dict[str, CodexThread] = {}
        self._on_change = on_change
        self._message_queue: SimpleQueue[Json | None] = SimpleQueue()
        self._stale_thread_ids: set[str] = set()
        self._ignored_thread_ids: set[str] = set()
        self._last_request_id = 0
        self._listed_at = 0.0
        try:
            self._connection = unix_connect(
                socket,
                open_timeout=_TIMEOUT_SECONDS,
                close_timeout=0.1,
                max_size=None,
                ping_interval=None,
                compression=None,
            )
        except (OSError, WebSocketException) as error:
            raise DaemonError(f"cannot connect to socket {socket}: {error}") from error
        threading.Thread(target=self._run_receive_loop, name="codex-daemon", daemon=True).start()

    def close(self) -> None:
        self._connection.close()

    def refresh(self) -> None:
        """Bring `threads` up to date."""
        try:
            self._sync_threads()
        except (LookupError, TypeError, AttributeError) as error:
            raise DaemonError(f"unexpected message format ({type(error).__name__})") from error

    def _sync_threads(self) -> None:
        if not self._last_request_id:
            client = {"name": "agent-inbox", "version": __version__}
            self._call_method("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            self._send_message({"method": "initialized"})
        while not self._message_queue.empty():
            self._receive_message(0)
        if time.monotonic() - self._listed_at > _LIST_INTERVAL_SECONDS:
            self._list_loaded_threads()
        while self._stale_thread_ids:
            self._read_thread(self._stale_thread_ids.pop())
        for thread in list(self.threads.values()):
            if thread.flags and not thread.is_replayed:
                self._replay_requests(thread)

    def _list_loaded_threads(self) -> None:
        self._listed_at = time.monotonic()
        page = self._call_method("thread/loaded/list")
        loaded_ids = set(page["data"])
        while cursor := page.get("nextCursor"):
            page = self._call_method("thread/loaded/list", cursor=cursor)
            loaded_ids.update(page["data"])
        self.threads = {key: thread for key, thread in self.threads.items() if key in loaded_ids}
        self._ignored_thread_ids &= loaded_ids
        self._stale_thread_ids |= loaded_ids - self._ignored_thread_ids - self.threads.keys()

    def _read_thread(self, thread_id: str) -> None:
        record = self._call_method("thread/read", threadId=thread_id).get("thread")
        if not record or record.get("ephemeral"):
            self._ignored_thread_ids.add(thread_id)
            return
        parent_id = record.get("parentThreadId")
        root_id = (record.get("sessionId") or parent_id) if parent_id else thread_id
        thread = self.threads.setdefault(thread_id, CodexThread(thread_id, root_id, ""))
        thread.cwd, thread.name, thread.path = record.get("cwd"), record.get("name"), record.get("path")
        self._set_status(thread, record["status"], thread.status_changed_at)

    def _set_status(self, thread: CodexThread, status: Json, changed_at: float | None) -> None:
        state = status["type"], tuple(status.get("activeFlags") or ())
        if state != (thread.status, thread.flags):
            (thread.status, thread.flags), thread.status_changed_at = state, changed_at
            thread.requests, thread.changes, thread.is_replayed, thread.was_replay_empty = {}, {}, False, False
        if thread.status == "notLoaded":
            del self.threads[thread.id]

    def _replay_requests(self, thread: CodexThread) -> None:
        """Subscribe to `thread` to receive its pending requests, then unsubscribe so that it can be unloaded."""
        self._call_method("thread/resume", threadId=thread.id, excludeTurns=True)
        deadline = time.monotonic() + _REPLAY_TIMEOUT_SECONDS
        with suppress(Empty):
            while thread.flags and not thread.requests:
                self._receive_message(deadline - time.monotonic())
        if any("fileChange" in request["method"] for request in thread.requests.values()):
            turns = self._call_method("thread/resume", threadId=thread.id).get("thread", {}).get("turns", [])
            items = turns[-1]["items"] if turns else []
            thread.changes = {item["id"]: item["changes"] for item in items if item["type"] == "fileChange"}
        self._call_method("thread/unsubscribe", threadId=thread.id)
        # The flag can arrive before its request, so an empty replay is retried once.
        thread.is_replayed = bool(thread.requests) or thread.was_replay_empty
        thread.was_replay_empty = not thread.requests

    def _call_method(self, method: str, **params: object) -> Json:
        """Return the result of `method`, or an empty dict if the daemon returns an error."""
        return self.send_request(method, **params).get("result") or {}

    def send_response(self, thread: CodexThread, request_id: object, result: Json) -> bool:
        """Answer the pending request `request_id`, and return whether the daemon then reports it as resolved."""
        self._call_method("thread/resume", threadId=thread.id, excludeTurns=True)
        self._send_message({"id": request_id, "result": result})
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with suppress(Empty):
            while request_id in thread.requests:
                self._receive_message(deadline - time.monotonic())
        return request_id not in thread.requests

    def send_request(self, method: str, **params: object) -> Json:
        """Call `method`, and return the response, which contains `result` or `error`."""
        self._last_request_id += 1
        self._send_message({"id": self._last_request_id, "method": method, "params": params})
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        try:
            while (
                "method" in (message := self._receive_message(deadline - time.monotonic()))
                or message["id"] != self._last_request_id
            ):
                pass
        except Empty:
            raise DaemonError(f"request {method} timed out after {_TIMEOUT_SECONDS} s") from None
        return message

    def _send_message(self, message: Json) -> None:
        try:
            self._connection.send(json.dumps(message))
        except (OSError, WebSocketException) as error:
            raise DaemonError("the daemon closed the connection") from error

    def _receive_message(self, timeout: float) -> Json:
        message = self._message_queue.get(timeout=max(timeout, 0))
        if message is None:
            raise DaemonError("the daemon closed the connection")
        if not message.keys() & {"id", "method"}:
            raise DaemonError("unexpected message format (neither `id` nor `method`)")
        if "method" in message:
            self._apply_message(message, message["method"], message.get("params") or {})
        return message

    def _apply_message(self, message: Json, method: str, params: Json) -> None:
        thread_id = params.get("threadId") or params.get("thread", {}).get("id")
        thread = self.threads.get(thread_id)
        if thread is None:
            if thread_id and thread_id not in self._ignored_thread_ids:
                self._stale_thread_ids.add(thread_id)
        elif "id" in message:
            thread.requests.setdefault(message["id"], message)
        elif method == "thread/status/changed":
            self._set_status(thread, params["status"], message.get("emittedAtMs", 0) / 1000 or time.time())
        elif method == "serverRequest/resolved":
            thread.requests.pop(params.get("requestId"), None)
        elif method == "thread/closed":
            del self.threads[thread.id]
        else:
            self._stale_thread_ids.add(thread.id)

    def invalidate_requests(self, thread: CodexThread) -> None:
        """Force a replay of the requests of `thread`. Answering one of several requests causes no status change."""
        thread.requests, thread.is_replayed = {}, False

    def _run_receive_loop(self) -> None:
        with suppress_and_log("read from the daemon", OSError, WebSocketException, ValueError):
            for text in self._connection:
                if not isinstance(message := json.loads(text), dict):
                    # The reader of the queue reports it as a malformed message.
                    message = {}
                is_event = "method" in message and ("id" in message or message["method"] in _EVENTS)
                if is_event or "method" not in message:
                    self._message_queue.put(message)
                # A request needs no callback: it follows either a replay or a status change.
                if is_event and "id" not in message:
                    self._on_change()
        self._message_queue.put(None)
        self._on_change()
