"""Runs the real agents in tmux against scripted model servers. It works only inside the sandbox."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from agent_inbox.observe.processes import PROCESS_TREE_VARIABLE
from tests.lab.sandbox import SANDBOX_VARIABLE
from tests.support.home import Home
from tests.support.terminal import TmuxServer
from tests.support.waiting import wait_until

PORTS = {"claude": 8787, "codex": 8931, "gemini": 8611, "pi": 8612}
_KEY = "dummy-key-for-the-mock"
_VARIABLES = {
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORTS['claude']}",
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
    "MOCK_API_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{PORTS['gemini']}",
    "PI_OFFLINE": "1",
    "PI_SKIP_VERSION_CHECK": "1",
    "PI_TELEMETRY": "0",
    "SHELL": "/bin/bash",
    "USER": "dev",
}
_CODEX_CONFIG = f"""
model = "gpt-6.2-sol"
model_provider = "mock"
approval_policy = "on-request"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.daemon_updates = false
projects."/home/dev/project".trust_level = "trusted"

[model_providers.mock]
name = "mock"
base_url = "http://127.0.0.1:{PORTS["codex"]}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
_FILES = {
    ".claude.json": {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [_KEY[-20:]]},
        "projects": {"/home/dev/project": {"hasTrustDialogAccepted": True}},
    },
    ".codex/app-server-daemon/settings.json": {"updater": {"autoUpdateEnabled": False}},
    ".gemini/settings.json": {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    },
    ".pi/agent/models.json": {
        "providers": {
            "mock": {
                "baseUrl": f"http://127.0.0.1:{PORTS['pi']}/v1",
                "api": "openai-completions",
                "apiKey": "dummy",
                "models": [{"id": "mock-large", "reasoning": True}],
            }
        }
    },
    ".pi/agent/settings.json": {
        "defaultProvider": "mock",
        "defaultModel": "mock-large",
        "enableAnalytics": False,
        "enableInstallTelemetry": False,
    },
}


class Lab:
    def __init__(self):
        assert os.environ.get(SANDBOX_VARIABLE) and Path.home() == Path("/home/dev"), "use `make test-live`"
        self.home = Home(Path.home())
        # The sandbox has its own PID namespace, and Codex's daemon leaves the test's process tree.
        del self.home.environment[PROCESS_TREE_VARIABLE]
        self.home.environment |= _VARIABLES
        self.project = self.home.make_directory("project")
        self.home.write_file("project/app.py", 'def greet():\n    return "hello"\n\n\nprint(greet())\n')
        self.home.write_file("project/cart.py", "def total(prices):\n    return sum(prices)\n")
        for arguments in ("init", "-b", "main"), ("add", "."), ("commit", "-m", "Start"):
            self.home.run_git("project", *arguments)
        self.home.write_file(".codex/config.toml", _CODEX_CONFIG)
        for name, content in _FILES.items():
            self.home.write_file(name, json.dumps(content))
        self._preexisting_pids = set(psutil.pids())
        self._model_servers = {}
        self.tmux = TmuxServer(self.home)
        # Sessions that end before the first launch are not marked unread, so launch once now.
        self.home.list_cards()

    def close(self):
        self.tmux.close()
        processes = [
            psutil.Process(pid) for pid in set(psutil.pids()) - self._preexisting_pids if psutil.pid_exists(pid)
        ]
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, 5)
        for path in self.home.path.iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def start_model_server(self, agent):
        if agent not in self._model_servers:
            script = Path(__file__).with_name(f"{agent}_model.py")
            command = [sys.executable, script, str(PORTS[agent]), self.home.path / f"{agent}-ledger.jsonl"]
            self._model_servers[agent] = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            wait_until(lambda: _is_listening(PORTS[agent]))

    def read_request_log(self, agent):
        """Return every request that the model server of `agent` has logged."""
        path = self.home.path / f"{agent}-ledger.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def count_in_last_request(self, agent, text, *, exact_match=False):
        """Count `text` in the last request of `agent`. With `exact_match`, count only complete JSON strings."""
        requests = [
            entry
            for entry in self.read_request_log(agent)
            if entry.get("purpose", entry.get("kind")) in ("turn", "main")
        ]
        encoded_text = json.dumps(text) if exact_match else json.dumps(text)[1:-1]
        return json.dumps(requests[-1]["heard"]).count(encoded_text) if requests else 0

    def assert_received_once(self, agent, text, *, exact_match=False):
        count = wait_until(
            lambda: self.count_in_last_request(agent, text, exact_match=exact_match),
            describe_failure=self.capture_screens,
        )
        assert count == 1, re.findall(
            f".{{0,80}}{re.escape(text)}.{{0,80}}", str(self.read_request_log(agent)[-1]["heard"])
        )

    def answer_ask(self, card, *arguments, expected_receipt="taken"):
        return self._run_delivery_command(
            expected_receipt, "answer", card["id"], "--ask", card["ask"]["id"], *arguments
        )

    def send_message(self, card, text, *arguments, expected_receipt="taken"):
        return self._run_delivery_command(expected_receipt, "send", card["id"], *arguments, "--", text)

    def stop_turn(self, card):
        return self._run_delivery_command("taken", "stop", card["id"])

    def _run_delivery_command(self, expected_receipt, command, *arguments):
        result = self.home.run_command(
            command, "--json", "--wait", 25 if expected_receipt == "taken" else 1, *arguments
        )
        output = json.loads(result.stdout or "{}")
        assert output.get("receipt") == expected_receipt, f"{result.stdout}{result.stderr}\n{self.capture_screens()}"
        assert result.returncode == (expected_receipt in ("failed", "uncertain"))
        return output["detail"]

    def read_json_without_tmux(self, *arguments):
        """Run a command while the tmux socket is missing, so that no agent has a pane."""
        moved_socket = Path(self.tmux.socket).rename(f"{self.tmux.socket}.moved")
        try:
            return self.home.run_json(*arguments)
        finally:
            moved_socket.rename(self.tmux.socket)

    def connect_agent(self, agent):
        self.home.make_directory(".claude")
        self.home.run_text("connect", agent, "--yes")

    def has_project_file(self, name):
        return (self.project / name).exists()

    def capture_screens(self):
        panes = self.tmux("list-panes", "-a", "-F", "#{pane_id}").split()
        screens = (
            self.tmux("display", "-p", "-t", pane, "#T", ";", "capture-pane", "-p", "-t", pane) for pane in panes
        )
        return "\n".join(map(str.strip, screens))

    def _start_in_pane(self, agent, arguments, ready_text, tmux=None, **options):
        self.start_model_server(agent)
        pane = (tmux or self.tmux).start_pane(agent, *arguments, **{"cwd": "project"} | options)
        pane.wait_for_text(ready_text, timeout=90)
        return pane

    def start_agent(self, agent, *arguments, **options):
        """Start the agent whose provider id is `agent`, and return its pane."""
        return getattr(self, f"start_{agent}")(*arguments, **options)

    def start_claude(self, *arguments, ready_text="manual mode", **options):
        credentials = {} if "CLAUDE_CODE_OAUTH_TOKEN" in options else {"ANTHROPIC_API_KEY": _KEY}
        mode = () if "--permission-mode" in arguments else ("--permission-mode", "manual")
        return self._start_in_pane("claude", (*mode, *arguments), ready_text, **credentials | options)

    def start_codex(self, *arguments, ready_text="Sol default", **options):
        return self._start_in_pane("codex", arguments, ready_text, **options)

    def start_gemini(self, *arguments, ready_text="Type your message", **options):
        return self._start_in_pane("gemini", arguments, ready_text, **{"GEMINI_API_KEY": "dummy"} | options)

    def start_pi(self, *arguments, ready_text="mock-large", **options):
        return self._start_in_pane("pi", arguments, ready_text, **options)

    def wait_for_card(self, *, predicate=lambda card: True, timeout=25, **expected):
        """Return the only card that matches `predicate` and `expected`. `ask_kind=` matches `card["ask"]["kind"]`."""
        cards = []

        def get_field(card, name):
            return (card["ask"] or {}).get(name[4:]) if name.startswith("ask_") else card[name]

        def find_card():
            cards[:] = self.home.list_cards()
            matching = [
                card
                for card in cards
                if predicate(card)
                and all(get_field(card, name) == expected_value for name, expected_value in expected.items())
            ]
            return matching[0] if len(matching) == 1 else None

        def describe_failure():
            summaries = [
                {name: card[name] for name in ("id", "title", "state", "band", "evidence", "ask", "answer")}
                for card in cards
            ]
            return f"expected {expected}\n" + "\n".join(map(str, summaries)) + f"\n{self.capture_screens()}"

        return wait_until(find_card, timeout, describe_failure)


def submit_prompt(pane, text):
    """Paste `text`, and press Enter once the cursor is stable: agents treat Enter during a paste as a newline."""
    initial_screen = pane.capture_screen()
    pane.paste_text(text)
    wait_until(
        lambda: pane.capture_screen() != initial_screen and _is_cursor_stable(pane),
        describe_failure=pane.capture_screen,
    )
    pane.press_keys("Enter")


def _is_cursor_stable(pane, sample_count=25):
    column = pane.get_variable("cursor_x")
    return all(pane.get_variable("cursor_x") == column for _ in range(sample_count))


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
