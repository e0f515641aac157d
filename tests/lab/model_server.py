"""The base request handler of the scripted models that send each response in a single write."""

import itertools
import json
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


class ModelHandler(BaseHTTPRequestHandler):
    reply_numbers = itertools.count(1)
    lock = threading.Lock()

    def log_reply(self, build_entry: Callable[[int], Json]) -> Json:
        """Call `build_entry` with the next reply number, append its result to the request log, and return it."""
        with self.lock, open(sys.argv[2], "a") as log_file:
            entry = build_entry(next(self.reply_numbers))
            log_file.write(json.dumps(entry) + "\n")
        return entry

    def send_text(self, status: int, content_type: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    @classmethod
    def run_server(cls) -> None:
        """Serve forever. The command-line arguments are PORT and REQUEST_LOG."""
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), cls).serve_forever()
