"""Measures of the board."""

import tempfile
import time
from pathlib import Path

import psutil

from bench import probes
from bench.probes import compute_95th_percentile
from bench.tools import PRODUCT, TITLE_PATTERN, build_index, delete_index, get_executable
from tests.lab.sshd import Sshd
from tests.support.fake_agents import ClaudeRegistryEntry, FakeAgents
from tests.support.home import COMMAND, Home
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript

IDLE_SECONDS = 30


def _launch_tool(tool):
    terminal = probes.Terminal([get_executable(tool)])
    return terminal, terminal.wait_for_pattern(TITLE_PATTERN) - terminal.started_at


def measure_first_launch(tool):
    delete_index(tool)
    terminal, duration = _launch_tool(tool)
    # The next sample of a repeated launch needs the peer's cache.
    terminal.read_output(0 if tool == PRODUCT else 3)
    return duration


def measure_repeated_launch(tool):
    build_index(tool)
    return _launch_tool(tool)[1]


class LiveSessions:
    """Eight fake Claude Code sessions in tmux panes, with a board open."""

    def __init__(self, tool):
        self.tool, home = tool, Home(Path.home())
        self.transcripts, self.registry_entries, tmux = [], [], TmuxServer(home)
        for _ in range(8):
            self.transcripts.append(ClaudeTranscript(home, "live").add_turn())
            pane = tmux.start_pane(*FakeAgents(home).build_command("claude"), cwd="live")
            self.registry_entries.append(ClaudeRegistryEntry(home, pane.pid, self.transcripts[-1]).set_status("idle"))

    def __enter__(self):
        build_index(self.tool)
        self.board = probes.Terminal([get_executable(self.tool)])
        self.board.wait_for_pattern(f"Fix the cart|{TITLE_PATTERN}")
        self.board.read_output(12)
        return self

    def __exit__(self, *_):
        for file in (*self.transcripts, *self.registry_entries):
            file.path.unlink()
        # The history database would outlive these files and affect later measures.
        delete_index(PRODUCT)


def measure_idle_cpu(tool):
    with LiveSessions(tool) as live_sessions:
        initial_cpu_seconds = probes.get_cpu_seconds(live_sessions.board.list_processes())
        live_sessions.board.read_output(IDLE_SECONDS)
        return 100 * (probes.get_cpu_seconds(live_sessions.board.list_processes()) - initial_cpu_seconds) / IDLE_SECONDS


def measure_idle_memory(tool):
    with LiveSessions(tool) as live_sessions:
        return probes.get_memory_mb(live_sessions.board.list_processes())


def measure_event_to_screen(tool):
    latencies = []
    with LiveSessions(tool) as live_sessions:
        for number in range(40):
            transcript = live_sessions.transcripts[number % 8]
            registry_entry = live_sessions.registry_entries[number % 8]
            transcript.add_prompt().add_call("Bash", {"command": f"make step{number}x"}, f"call-{number}")
            started_at = time.perf_counter()
            registry_entry.set_status("waiting", "permission prompt")
            latencies.append(live_sessions.board.wait_for_pattern(f"Run: make step{number}x") - started_at)
            transcript.add_result(f"call-{number}").add_reply()
            registry_entry.set_status("idle")
            live_sessions.board.read_output(0.3 + number / 100)
    return compute_95th_percentile(latencies)


def measure_cursor_latency(board, count=50):
    """Return the 95th percentile latency of `count` cursor moves down and `count` moves up."""
    latencies = []
    for key in "j" * count + "k" * count:
        board.read_output(0.1)
        latencies.append(board.measure_key_latency(key, "▌"))
    return compute_95th_percentile(latencies)


def expand_last_band(board):
    """Expand the last band, so that the cursor has rows to move over, and return `board`."""
    board.read_output(1)
    for key in "G\r\x1bg":
        board.press_keys(key)
        board.read_output(0.5)
    return board


def start_board(home):
    return probes.Terminal(["env", *map("=".join, home.environment.items()), COMMAND])


def _start_board_with_hosts():
    """Start a board with 20 hosts on real sshd, each with 200 sessions."""
    local_home = Home(Path(tempfile.mkdtemp()))
    for number in range(20):
        remote_home = Home(local_home.path / f"hosts/{number}")
        for _ in range(200):
            ClaudeTranscript(remote_home).add_turn()
        remote_home.list_cards()
        Sshd(local_home, remote_home, f"host{number}")
    local_home.write_settings(f"hosts = {[f'host{number}' for number in range(20)]}")
    board = start_board(local_home)
    board.wait_for_pattern("History 4,?000")
    board.read_output(10)
    return board


def measure_hosts_key_to_frame(_):
    return measure_cursor_latency(expand_last_band(_start_board_with_hosts()))


def measure_hosts_idle_bytes(_):
    """Return the bytes per second per host, in both directions, including SSH, TCP and IP headers."""
    board = _start_board_with_hosts()
    initial_bytes = psutil.net_io_counters().bytes_sent
    board.read_output(IDLE_SECONDS)
    return (psutil.net_io_counters().bytes_sent - initial_bytes) / IDLE_SECONDS / 20
