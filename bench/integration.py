"""Measures of the commands that agents and status bars call."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

from bench import probes
from bench.boards import LiveSessions
from bench.tools import PRODUCT
from tests.support.home import COMMAND


def _time_command_or_baseline(tool, *arguments, stdin_bytes=b""):
    """Return the median duration of the command with `arguments`, or of bare Python if `tool` is the baseline."""
    command = [COMMAND, *arguments] if tool == PRODUCT else [sys.executable, "-c", "pass"]
    return statistics.median(probes.time_command(command, stdin_bytes) for _ in range(9))


def measure_status(tool):
    with LiveSessions(PRODUCT):
        return _time_command_or_baseline(tool, "status")


def measure_hook(tool):
    os.environ["CLAUDE_PID"] = str(os.getpid())
    return _time_command_or_baseline(tool, "hook", "claude-start", stdin_bytes=b'{"session_id": "new"}')


def measure_notify(tool):
    """Run each sample in a new directory, so that it is a new poster and no rate limit rejects it."""
    if tool != PRODUCT:
        return _time_command_or_baseline(tool)
    return statistics.median(
        probes.time_command(["env", "-C", tempfile.mkdtemp(), COMMAND, "notify", "Done"]) for _ in range(9)
    )


def _start_mcp_server():
    """Return a server that has handled one tool call, its initialization time, and the duration of that call."""
    started_at = time.perf_counter()
    server = psutil.Popen([COMMAND, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tempfile.mkdtemp())

    def send_message(method, **fields):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n")
        server.stdin.flush()
        assert "id" not in fields or "result" in json.loads(server.stdout.readline())
        return time.perf_counter()

    initialize_params = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "bench", "version": "1"},
    }
    initialized_at = send_message("initialize", id=1, params=initialize_params)
    send_message("notifications/initialized")
    responded_at = send_message("tools/call", id=2, params={"name": "notify_human", "arguments": {"message": "Done"}})
    return server, initialized_at - started_at, responded_at - initialized_at


def measure_mcp_start(_):
    return _start_mcp_server()[1]


def measure_mcp_call(_):
    return _start_mcp_server()[2]


def measure_mcp_memory(_):
    return probes.get_memory_mb([_start_mcp_server()[0]])
