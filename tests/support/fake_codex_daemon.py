"""A fake of Codex's shared daemon: JSON-RPC over a WebSocket on a Unix socket.

A placeholder process named `codex` holds the listening socket and the rollout open, which is how the daemon is
discovered. Threads of the test serve the connections.
"""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import unix_serve

from tests.support.home import COMMAND, DATA_DIRECTORY
from tests.support.transcripts import CodexTranscript

COMMAND_APPROVAL = "item/commandExecution/requestApproval"
FILE_APPROVAL = "item/fileChange/requestApproval"
USER_INPUT = "item/tool/requestUserInput"
ELICITATION = "mcpServer/elicitation/request"
ITEM_ID = "item-1"
_QUERY_METHODS = {
    *("initialize", "initialized", "thread/loaded/list", "thread/read"),
    *("thread/resume", "thread/unsubscribe", "thread/turns/list"),
}


def load_recorded_params(method):
    lines = (DATA_DIRECTORY / "recordings/codex/payloads/daemon_requests.jsonl").read_text().splitlines()
    return next((request["params"] for request in map(json.loads, lines) if request["method"] == method), {})


class FakeCodexDaemon:
    def __init__(self, home):
        self.home, self.transcript = home, CodexTranscript(home, source="vscode").add_prompt().finish_turn()
        self.thread_id = self.transcript.session_id
        self.status, self.pending_requests, self.turn_items = {"type": "idle"}, {}, []
        self.messages = []
        """Every message from every client, in order of arrival."""
        self.connection_count = 0
        self.overrides = {}
        """Maps a method, or `None` for a client's response, to a replacement `handler(connection, message)`."""
        self._lock = threading.RLock()
        self._connections = set()
        # The path of a Unix socket has a length limit. Codex also links to it.
        self._socket_directory = tempfile.mkdtemp(prefix="codex-", dir="/tmp")
        socket_path = f"{self._socket_directory}/socket"
        (home.make_directory(".codex/app-server-control") / "app-server-control.sock").symlink_to(socket_path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(socket_path)
        listener.listen()
        executable = shutil.copy(shutil.which("sh"), home.make_directory("daemon") / "codex")
        with self.transcript.path.open("a") as rollout:
            self._process = subprocess.Popen(
                [executable, "-c", 'read line && "$0" mcp; exit', COMMAND],
                cwd=home.path,
                env=home.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=(listener.fileno(), rollout.fileno()),
                start_new_session=True,
            )
        self._server = unix_serve(self._serve_connection, sock=listener)
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def close(self):
        self._process.communicate(timeout=60)
        self._server.shutdown()
        self._thread.join()
        shutil.rmtree(self._socket_directory)

    def start_mcp_server(self):
        """Start `agent-inbox mcp` as a child of the daemon's process."""
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()

    def get_mutations(self):
        """Return the messages that can change a thread. A client's request is returned without its `id`."""
        with self._lock:
            return [
                {key: value for key, value in message.items() if key != "id" or "method" not in message}
                for message in self.messages
                if message.get("method") not in _QUERY_METHODS
            ]

    def set_status(self, status_type, *flags):
        self.status = {"type": status_type} | ({"activeFlags": list(flags)} if status_type == "active" else {})
        self._broadcast("thread/status/changed", status=self.status)

    def start_turn(self, prompt="Build the shop"):
        self.transcript.add_prompt(prompt)
        self.set_status("active")

    def add_request(self, method, request_id=7, **overrides):
        """Add a pending request with the recorded parameters of `method`, and return those parameters."""
        with self._lock:
            if self.status["type"] != "active":
                self.start_turn()
            params = load_recorded_params(method) | {"threadId": self.thread_id, "turnId": self.transcript.turn_id}
            params |= ({} if method == ELICITATION else {"itemId": ITEM_ID}) | overrides
            if method == USER_INPUT:
                self.transcript.add_call("request_user_input", {"questions": params["questions"]}, params["itemId"])
            self.pending_requests[request_id] = {"method": method, "id": request_id, "params": params}
            self.set_status("active", "waitingOnUserInput" if method == USER_INPUT else "waitingOnApproval")
            return params

    def resolve_request(self, request_id, result):
        """Apply the first answer to a request, and ignore later ones."""
        with self._lock:
            if (request := self.pending_requests.pop(request_id, None)) is None:
                return
            item_id = request["params"].get("itemId")
            if request["method"] == USER_INPUT:
                self.transcript.add_call_output(json.dumps(result), item_id)
            elif request["method"] in (COMMAND_APPROVAL, FILE_APPROVAL):
                item_type = "CommandExecution" if request["method"] == COMMAND_APPROVAL else "FileChange"
                status = "declined" if result["decision"] == "decline" else "completed"
                self.transcript.add_event("item_completed", item={"type": item_type, "id": item_id, "status": status})
            self._broadcast("serverRequest/resolved", requestId=request_id)
            if not self.pending_requests:
                self.set_status("active")

    def handle_message(self, connection, message):
        if "method" not in message:
            self.resolve_request(message["id"], message["result"])
        elif "id" in message:
            result = self._call_method(message["method"], message["params"])
            connection.send(json.dumps({"id": message["id"], "result": result}))
            if message["method"] == "thread/resume":
                for request in self.pending_requests.values():
                    connection.send(json.dumps(request))

    def _call_method(self, method, params):
        turn_status = "inProgress" if self.status["type"] == "active" else "completed"
        turn = {"id": self.transcript.turn_id, "status": turn_status, "items": self.turn_items}
        thread = {"id": self.thread_id, "status": self.status, "name": "Shop", "ephemeral": False}
        thread |= {"cwd": str(self.home.path / "shop"), "path": str(self.transcript.path)}
        match method:
            case "thread/loaded/list":
                return {"data": [self.thread_id], "nextCursor": None}
            case "thread/read":
                return {"thread": thread}
            case "thread/resume":
                return {"thread": thread | {"turns": [] if params.get("excludeTurns") else [turn]}}
            case "thread/turns/list":
                return {"data": [turn]}
            case "turn/start":
                self.start_turn(params["input"][0]["text"])
            case "turn/interrupt":
                self.transcript.add_event("turn_aborted", turn_id=params["turnId"], reason="interrupted")
                self.set_status("idle")
        return {}

    def _broadcast(self, method, **params):
        with self._lock:
            for connection in self._connections:
                with suppress(ConnectionClosed):
                    connection.send(json.dumps({"method": method, "params": {"threadId": self.thread_id} | params}))

    def _serve_connection(self, connection):
        with self._lock:
            self._connections.add(connection)
            self.connection_count += 1
        try:
            with suppress(ConnectionClosed):
                for message in map(json.loads, connection):
                    with self._lock:
                        self.messages.append(message)
                        self.overrides.get(message.get("method"), self.handle_message)(connection, message)
        finally:
            with self._lock:
                self._connections.remove(connection)
