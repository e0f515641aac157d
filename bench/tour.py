"""Times every command and screen action on one shape of home, in milliseconds unless a result's name has a unit."""

import itertools
import shutil
import statistics
import threading
import time
from pathlib import Path

from bench import probes
from bench.boards import expand_last_band, measure_cursor_latency, start_board
from bench.tools import TITLE_PATTERN
from tests.support.fake_agents import FakeAgents
from tests.support.home import COMMAND, TOKEN_KINDS, Home
from tests.support.transcripts import ClaudeTranscript

_IDLE_SECONDS = 20
_STORE_ROOTS = {"claude": ".claude", "codex": ".codex", "gemini": ".gemini", "pi": ".pi/agent"}
_COMMANDS = (
    "list", "list --all --json", "show ID", "show ID --json", "explain ID", "resume ID", "search cart", "sources",
    "usage", "usage --by session", "usage --show all", "inbox list", "away", "status", "config",
)  # fmt: skip
_TAB_PATTERNS = {
    "Files": r"\+ b",
    "Tests": "3 passed",
    "Transcript": "Nearly the last words",
    "Workspace": "other sessions? here",
}


class Tour:
    """A second home that indexes the generated store, and has one live session with known content."""

    def __init__(self, shape):
        shutil.rmtree(Path.home() / "tour", ignore_errors=True)
        self.home, self.results = Home(Path.home() / "tour"), {}
        roots = (f'{agent} = ["{Path.home() / root}"]' for agent, root in _STORE_ROOTS.items())
        self.home.write_settings("\n".join(("[discovery.roots]", *roots)))
        self.transcript = transcript = ClaudeTranscript(self.home).add_turn()
        while shape == "huge" and transcript.path.stat().st_size < 2e9:
            transcript.add_prompt()
            for size in (19_000_000, *[20_000] * 50):
                transcript.add_shell_command("cat log", "x" * size)
        transcript.add_prompt().add_edit("cart.py").add_shell_command(
            "pytest", "3 passed in 0.1s"
        ).add_reply().add_turn("Nearly the last words").add_turn()
        self.fake_agents = FakeAgents(self.home)
        self.registry_entry = self.fake_agents.start_claude(transcript)
        self.is_busy = shape == "busy"

    def _build_command(self, *arguments):
        return ["env", "-C", self.home.path, *map("=".join, self.home.environment.items()), COMMAND, *arguments]

    def _record_median(self, name, *durations):
        self.results[name] = 1000 * statistics.median(durations)

    def _delete_index(self):
        shutil.rmtree(self.home.data_directory, ignore_errors=True)

    def measure_indexing(self):
        self.results["First index: peak MB"] = probes.measure_peak_memory_mb(self._build_command("usage"))
        self._delete_index()
        self.results["First index: s"] = probes.time_command(self._build_command("usage"))
        expected = self.home.get_totals()
        self._delete_index()
        board = start_board(self.home)
        self._record_median("First launch", board.wait_for_pattern(f"Fix the cart|{TITLE_PATTERN}") - board.started_at)
        latencies = []
        for key in "[]" * 6:
            board.read_output(0.03)
            latencies.append(board.measure_key_latency(key, "Workspace"))
        self._record_median("Key while indexing, slowest of 12", max(latencies))
        self._record_median("Quit while indexing", board.measure_quit())
        totals = self.home.get_totals()
        assert all(totals[kind] == expected[kind] for kind in TOKEN_KINDS), "quitting changed the token totals"

    def start_writers(self):
        """Start 50 live agents, each of which appends a call and its result twice a second."""
        writers = [ClaudeTranscript(self.home, f"busy{number}").add_prompt("Keep busy") for number in range(50)]
        for writer in writers:
            self.fake_agents.start_claude(writer, "busy")

        def append_records():
            for writer in itertools.cycle(writers):
                writer.add_shell_command("ls", "x" * 2000)
                time.sleep(0.01)

        threading.Thread(target=append_records, daemon=True).start()

    def measure_commands(self):
        for command in _COMMANDS:
            command_line = self._build_command(*command.replace("ID", self.transcript.id).split())
            self._record_median(f"`{command}`", *(probes.time_command(command_line) for _ in range(3)))
        item_id = self.home.run_json("ask", "Ship it?", "--choice", "Yes")["id"]
        self._record_median(
            "`answer`", probes.time_command(self._build_command("answer", item_id, "--choice", "Yes", "--wait", "0"))
        )

    def measure_board(self):
        board = start_board(self.home)
        self._record_median("Launch", board.wait_for_pattern(f"Fix the cart|{TITLE_PATTERN}") - board.started_at)
        board.read_output(5)
        initial_cpu_seconds = probes.get_cpu_seconds(board.list_processes())
        self.results["Left alone: B/s"] = len(board.read_output(_IDLE_SECONDS)) / _IDLE_SECONDS
        self.results["Left alone: % CPU"] = (
            100 * (probes.get_cpu_seconds(board.list_processes()) - initial_cpu_seconds) / _IDLE_SECONDS
        )
        self.results["Left alone: MB"] = probes.get_memory_mb(board.list_processes())
        self._record_median("Move, 95th percentile", measure_cursor_latency(expand_last_band(board), 20))
        board.press_keys("j")
        self.results["Move: kB sent"] = len(board.read_output(0.3)) / 1000

        def measure_action(name, keys, pattern, setup_keys="", cleanup_keys=""):
            for key in setup_keys:
                board.read_output(0.4)
                board.press_keys(key)
            board.read_output(0.4)
            self._record_median(name, board.measure_key_latency(keys, pattern))
            for key in cleanup_keys:
                board.read_output(0.4)
                board.press_keys(key)

        measure_action("Scroll a page", "J", "▌", cleanup_keys="g")
        measure_action("Go to the end", "G", "▌", cleanup_keys="g")
        measure_action("Filter: open", "f", "Clear filter")
        measure_action("Filter: choose an agent", "\r", "▌", setup_keys="\rj", cleanup_keys="\x1b")
        measure_action("Economy", "e", "By session")
        measure_action("Economy: next period", "]", r"\$", cleanup_keys="e")
        measure_action("Search: a key", "x", "/ ?fix", setup_keys="/fi")
        board.press_keys(" the cart\r")
        board.read_output(1)
        for name, pattern in _TAB_PATTERNS.items():
            measure_action(f"{name} tab", "]", pattern)
        board.press_keys("]\x1b")
        self._record_median("Append to screen", *(self._measure_append_latency(board, number) for number in range(9)))
        self.home.run_text("ask", "Deploy now?", "--choice", "Certainly")
        board.wait_for_pattern("Deploy now")
        measure_action("Answer", "1", "(?i)queued|answered|sent", setup_keys="g\tg")
        board.read_output(0.5)
        self._record_median("Quit", board.measure_quit())

    def _measure_append_latency(self, board, number):
        board.read_output(0.4 + number / 50)
        self.transcript.add_prompt().add_call("Bash", {"command": f"make step{number}x"}, f"call-{number}")
        started_at = time.perf_counter()
        self.registry_entry.set_status("waiting", "permission prompt")
        latency = board.wait_for_pattern(f"Run: make step{number}x") - started_at
        self.transcript.add_result(f"call-{number}").add_reply()
        self.registry_entry.set_status("idle")
        return latency


def run_tour(shape):
    tour = Tour(shape)
    tour.measure_indexing()
    if tour.is_busy:
        tour.start_writers()
    tour.measure_commands()
    tour.measure_board()
    shutil.rmtree(tour.home.path, ignore_errors=True)
    return tour.results
