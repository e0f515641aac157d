"""Placeholder processes with agents' names, for tests that need no agent behaviour."""

import fcntl
import json
import os
import shutil
import subprocess
import termios
import time
from pathlib import Path

from tests.support.waiting import wait_until

NODE_NAMES = ("node", "nodejs", "MainThread", "node-MainThread")
PTY_MODULE = "node_modules/@lydell/node-pty-linux-x64/pty.node"
GEMINI_MODULE = f"lib/node_modules/@google/gemini-cli/{PTY_MODULE}"


class FakeAgents:
    def __init__(self, home):
        self.home = home
        self._processes = []
        self._master_descriptors = []

    def build_command(self, name):
        """Return the command of an executable named `name` that sleeps until it is killed."""
        path = self.home.make_directory("stand-ins") / name
        if not path.exists():
            shutil.copy(shutil.which("sleep"), path)
        # Gemini CLI, which runs under these names, puts its terminal in raw mode.
        prefix = ["sh", "-c", 'stty -icanon 2>/dev/null; exec "$@"', "-"] if name in NODE_NAMES else []
        return [*prefix, str(path), "3600"]

    def start_process(self, name, cwd="shop", **options):
        process = subprocess.Popen(
            self.build_command(name), cwd=self.home.make_directory(cwd), start_new_session=True, **options
        )
        self._processes.append(process)
        return process

    def start_in_terminal(self, name):
        master, slave = os.openpty()
        self._master_descriptors.append(master)
        with open(slave) as terminal:
            return self.start_process(name, stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def build_node_pair_command(self, module):
        """Return a command for a `node` whose child `node` has mapped the file `module`, and prints "ready"."""
        parent, module_path = self.home.make_directory("stand-ins/pair") / "node", self.home.path / module
        child = self.home.make_directory(module_path.parent / "bin") / "node"
        for path in parent, module_path:
            if not path.exists():
                shutil.copy(shutil.which("sh"), path)
        # A process is named after the link, and maps the link's target.
        if not child.exists():
            child.symlink_to(module_path)
        return [str(parent), "-c", '"$0" -c "echo ready; read line"; exit', str(child)]

    def start_node_pair(self, module=GEMINI_MODULE):
        """Start a pair with no terminal. By default it has the evidence of Gemini CLI. `kill_process` ends both."""
        process = subprocess.Popen(
            self.build_node_pair_command(module),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.home.make_directory("shop"),
            start_new_session=True,
        )
        self._processes.append(process)
        assert process.stdout.readline() == b"ready\n"
        return process

    def start_claude(self, transcript, status="idle", waiting_for=None):
        return ClaudeRegistryEntry(self.home, self.start_process("claude").pid, transcript).set_status(
            status, waiting_for
        )

    def start_claude_in_pane(self, tmux, transcript):
        pane = tmux.start_pane(*self.build_command("claude"), cwd="shop")
        wait_until(lambda: pane.get_variable("pane_current_command") == "claude")
        return pane, ClaudeRegistryEntry(self.home, pane.pid, transcript).set_status("idle")

    def kill_process(self, pid):
        [process] = [candidate for candidate in self._processes if candidate.pid == pid]
        process.kill()
        process.communicate()

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
        for descriptor in self._master_descriptors:
            os.close(descriptor)


class ClaudeRegistryEntry:
    """A process's entry in Claude Code's session registry."""

    def __init__(self, home, pid, transcript):
        self.pid, self.path = pid, home.make_directory(".claude/sessions") / f"{pid}.json"
        stat = Path(f"/proc/{pid}/stat")
        self.entry = {"pid": pid, "sessionId": transcript.session_id, "cwd": transcript.cwd}
        self.entry["startedAt"] = time.time() * 1000
        self.entry["procStart"] = stat.read_text().rpartition(")")[2].split()[19] if stat.exists() else None

    def set_status(self, status, waiting_for=None, **fields):
        self.entry |= {"status": status, "waitingFor": waiting_for, "statusUpdatedAt": time.time() * 1000} | fields
        self.path.write_text(json.dumps(self.entry))
        return self
