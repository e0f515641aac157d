"""Clients for the commands that exchange JSON lines on their standard streams."""

import json
import queue
import subprocess
import threading

TIMEOUT_SECONDS = 30


class JsonLinesProcess:
    def __init__(self, home, command, **variables):
        self.process = subprocess.Popen(
            command,
            cwd=home.path,
            env=home.environment | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.messages = []
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._enqueue_lines, daemon=True)
        self._reader.start()

    def _enqueue_lines(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def read_line(self):
        line = self._lines.get(timeout=TIMEOUT_SECONDS)
        assert line is not None, f"{self.process.args} closed its stdout"
        return line

    def write_line(self, line):
        print(line, file=self.process.stdin, flush=True)

    def write_message(self, **message):
        self.write_line(json.dumps(message))

    def wait_for_message(self, predicate):
        while True:
            self.messages.append(message := json.loads(self.read_line()))
            if predicate(message):
                return message

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
        self._reader.join(TIMEOUT_SECONDS)
        self.process.stdout.close()


class McpClient(JsonLinesProcess):
    def initialize_session(self):
        client = {"name": "test", "version": "1"}
        result = self.send_request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.write_message(jsonrpc="2.0", method="notifications/initialized")
        return result

    def send_request(self, method, **parameters):
        request_id = len(self.messages) + 1
        self.write_message(jsonrpc="2.0", id=request_id, method=method, params=parameters)
        return self.wait_for_message(lambda message: message.get("id") == request_id)["result"]

    def call_tool(self, name, **arguments):
        result = self.send_request("tools/call", name=name, arguments=arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]


class StreamClient(JsonLinesProcess):
    def __init__(self, home):
        super().__init__(home, [home.command, "stream"])
        self.greeting = self.read_line() + self.read_line()
        self.cards = {}
        self._zone = home.environment["TZ"]

    def open_stream(self):
        """Request the cards, and wait until indexing has finished."""
        self.write_message(type="Open", zone=self._zone, folders=[], read_only=False, with_month=False)
        self.wait_for_snapshot()

    def wait_for_snapshot(self):
        self.wait_for_message(lambda message: self.cards and message.get("rest", {}).get("indexing", True) is None)

    def wait_for_message(self, predicate):
        def apply_update(message):
            self.cards |= {card["id"]: card for card in message.get("cards", ())}
            return predicate(message)

        return super().wait_for_message(apply_update)

    def wait_until(self, condition):
        if not condition():
            self.wait_for_message(lambda _: condition())

    def send_call(self, line):
        self.write_line(line)
        call = json.loads(line)
        result = self.wait_for_message(lambda message: (message["type"], message.get("id")) == ("Result", call["id"]))
        assert result["error"] is None, f"{call['method']}: {result['error']}"
        return result["value"]

    def call_method(self, method, **arguments):
        call = {"type": "Call", "id": len(self.messages), "method": method, "arguments": arguments}
        return self.send_call(json.dumps(call))
