"""A scratch home directory, in which the installed command runs with a clean environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

PROCESS_TREE_VARIABLE = "AGENT_INBOX_PROCESS_TREE"
COMMAND = str(Path(sys.executable).with_name("agent-inbox"))
DATA_DIRECTORY = Path(__file__).parent.parent / "data"
TOKEN_KINDS = ("input", "cache_read", "cache_write", "output")


def read_recording(agent):
    """Return the home-relative path and the content of a recorded session of `agent` that used tools."""
    home = DATA_DIRECTORY / f"recordings/{agent}/tools"
    path = max(home.glob(".*/**/*.jsonl"), key=lambda candidate: candidate.stat().st_size)
    return path.relative_to(home), path.read_bytes()


class Home:
    command = COMMAND

    def __init__(self, path):
        self.path = path.resolve()
        self.path.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "HOME": str(self.path),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "TERM": "xterm-256color",
            "XDG_CONFIG_HOME": str(self.path / ".config"),
            "XDG_DATA_HOME": str(self.path / ".local/share"),
            PROCESS_TREE_VARIABLE: str(os.getpid()),
        }
        self.data_directory = self.path / ".local/share/agent-inbox"

    def copy_test_data(self, name):
        """Copy the directory tests/data/`name` into this home."""
        shutil.copytree(DATA_DIRECTORY / name, self.path, dirs_exist_ok=True)
        return self

    def write_file(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def make_directory(self, name):
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def write_settings(self, text):
        return self.write_file(".config/agent-inbox/config.toml", text)

    def write_feed(self, workspace, *runs):
        complete_runs = [
            {"id": "run-1", "provider": "CI", "title": "Deploy", "status": "attention"} | run for run in runs
        ]
        return self.write_file(f"{workspace}/.agent-inbox/runs.json", json.dumps({"version": 1, "runs": complete_runs}))

    def run_command(self, *arguments, cwd=".", stdin_text="", wrapper=(), **variables):
        """Run `agent-inbox` with `arguments`. `wrapper` is a command prefix, such as `setpriv` and its options."""
        return subprocess.run(
            [*wrapper, self.command, *map(str, arguments)],
            cwd=self.path / cwd,
            env=self.environment | variables,
            input=stdin_text,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def run_text(self, *arguments, **options):
        result = self.run_command(*arguments, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run_json(self, *arguments, **options):
        return json.loads(self.run_text(*arguments, "--json", **options))

    def run_expecting_error(self, *arguments, exit_code=1, **options):
        result = self.run_command(*arguments, **options)
        assert (result.returncode, result.stderr.count("\n")) == (exit_code, 1), result.stdout + result.stderr
        return result.stderr

    def list_cards(self, *arguments, **options):
        return self.run_json("list", "--all", *arguments, **options)["sessions"]

    def get_only_card(self, *arguments, **options):
        [card] = self.list_cards(*arguments, **options)
        return card

    def get_totals(self, *arguments, **options):
        return self.run_json("usage", *arguments, **options)["totals"]

    def get_diagnostics(self, **options):
        return {
            diagnostic["path"]: diagnostic["message"] for diagnostic in self.run_json("sources", **options)["problems"]
        }

    def generate_transcripts(self, size_mb, session_count):
        """Generate synthetic transcripts in this home, and return their expected token totals."""
        arguments = [self.path, f"--mb={size_mb}", f"--sessions={session_count}"]
        subprocess.run(
            [sys.executable, DATA_DIRECTORY.parent / "lab/make_store.py", *arguments], check=True, capture_output=True
        )
        return json.loads((self.path / "expected.json").read_text())["totals"]

    def get_token_counts(self, *arguments, **options):
        totals = self.get_totals(*arguments, **options)
        return {kind: totals[kind] for kind in TOKEN_KINDS}

    def run_git(self, directory, *arguments):
        identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
        command = ["git", *identity, *map(str, arguments)]
        result = subprocess.run(
            command, cwd=self.make_directory(directory), env=self.environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout
