"""Running commands survive the deletion or replacement of the virtual environment that they started from."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import agent_inbox
from tests.support.inbox import list_items
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def link_or_copy_file(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


@pytest.fixture
def home(home):
    del home.environment["XDG_STATE_HOME"]
    return home


class Installation:
    """A virtual environment with its own copy of the package and of the libraries."""

    def __init__(self, home, path):
        self.home, self.path = home, path
        venv.create(path, symlinks=True)
        [self.site_packages] = path.glob("lib/*/site-packages")
        ignore = shutil.ignore_patterns("*.pth", "agent_inbox", "mypy*", "pip*", "hypothesis*", "*.pyc.*")
        source = sysconfig.get_path("purelib")
        shutil.copytree(source, self.site_packages, ignore=ignore, copy_function=link_or_copy_file, dirs_exist_ok=True)
        shutil.copytree(Path(agent_inbox.__file__).parent, self.site_packages / "agent_inbox", ignore=ignore)
        self.command = [str(path / "bin/python"), "-P", "-m", "agent_inbox"]
        self.snapshots_directory = home.path / ".local/state/agent-inbox/installations"

    def start(self, *arguments, **variables):
        environment = self.home.environment | variables
        return subprocess.Popen([*self.command, *arguments], cwd=self.home.path, env=environment, text=True, **PIPES)

    def wait_for_snapshot(self):
        wait_until(lambda: list(self.snapshots_directory.glob("*/in-use.lock")), 60)

    def delete(self):
        shutil.rmtree(self.path)

    def overwrite(self):
        for path in (self.site_packages / "agent_inbox").rglob("*.py"):
            path.write_text("raise SystemExit('another release')\n")


@pytest.fixture
def installation(home, tmp_path):
    return Installation(home, tmp_path / "venv")


def test_run_posts_result_of_job_that_deletes_installation(home, installation):
    job = installation.start("run", "--", "sh", "-c", f"rm -r '{installation.path}'; exit 7")
    assert (job.communicate(timeout=60)[1], job.returncode) == ("", 7)
    assert [item["type"] for item in list_items(home)] == ["job_failed"]


@pytest.mark.parametrize("change_installation", [Installation.delete, Installation.overwrite])
def test_waiter_receives_answer_after_installation_changes(home, installation, change_installation):
    waiter = installation.start("ask", "Which region?", "--choice", "Dublin", "--wait", "--json")
    item_id = waiter.stderr.readline().split()[-1]
    installation.wait_for_snapshot()
    change_installation(installation)
    home.run_text("answer", item_id, "--choice", "Dublin")
    assert json.loads(waiter.communicate(timeout=60)[0])["answer"] == "Dublin"
    assert waiter.returncode == 0


def test_mcp_server_handles_first_call_after_deletion(home, installation):
    program, *arguments = installation.command
    server = StdioServerParameters(command=program, args=[*arguments, "mcp"], env=home.environment, cwd=home.path)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        installation.wait_for_snapshot()
        installation.delete()
        assert not portal.call(client.call_tool, "notify_human", {"message": "Deployed"}).is_error
    assert [item["body"] for item in list_items(home)] == ["Deployed"]


def test_hook_handles_first_call_after_deletion(home, installation):
    hook = installation.start("hook", "pi", "session-1")
    installation.wait_for_snapshot()
    installation.delete()
    call = {"call": 1, "tool": "notify_human", "arguments": {"message": "Deployed"}}
    assert json.loads(hook.communicate(json.dumps(call) + "\n", timeout=60)[0])["is_error"] is False


def test_board_spawns_index_workers_and_opens_screens_after_deletion(home, tmux, installation):
    home.make_directory(".pi/agent")
    board = tmux.start_pane(*installation.command, size=(160, 40))
    board.wait_for_text("help")
    installation.wait_for_snapshot()
    installation.delete()
    generated_home = type(home)(home.path.parent / "generated")
    generated_home.generate_transcripts(120, 40)
    (generated_home.path / ".claude").rename(home.path / ".claude")
    (generated_home.path / ".codex").rename(home.path / ".codex")
    wait_until(lambda: any("discovery.worker" in line for line in list_child_commands(board.pid)), 60)
    ClaudeTranscript(home).add_prompt("After the upgrade").add_edit("cart.py").add_reply(
        "Done.\n\n```python\nprint(1)\n```"
    )
    board.wait_for_text("After the upgrade", timeout=60)
    for keys, text in (("/upgrade\r", "print(1)"), ("]", "cart.py"), ("e", "By session"), ("es", "~/.codex")):
        board.type_text(keys)
        board.wait_for_text(text)
    assert not any(map(board.has_text, ("not being updated", "exited unexpectedly")))


def list_child_commands(pid):
    commands = []
    for child in psutil.Process(pid).children():
        try:
            commands.append(" ".join(child.cmdline()))
        except psutil.Error:
            continue
    return commands


def test_outdated_snapshot_is_deleted_when_unused(home, installation):
    def run_new_release():
        with (installation.site_packages / "agent_inbox/__init__.py").open("a") as file:
            file.write("\n")
        existing_locks = set(installation.snapshots_directory.glob("*/in-use.lock"))
        job = installation.start("run", "--", "cat")
        wait_until(lambda: set(installation.snapshots_directory.glob("*/in-use.lock")) - existing_locks, 60)
        return job

    first_job, second_job = run_new_release(), run_new_release()
    assert len(list(installation.snapshots_directory.glob("*/"))) == 2
    for job in (first_job, second_job):
        job.communicate(timeout=60)
    run_new_release().communicate(timeout=60)
    assert len(list(installation.snapshots_directory.glob("*/"))) == 1


def test_short_lived_commands_create_no_snapshot(home):
    for arguments in (["status"], ["list"], ["notify", "Deployed"]):
        home.run_text(*arguments)
    assert not (home.path / ".local/state").exists()


def test_snapshot_finder_imports_nothing_under_import_lock(tmp_path):
    (tmp_path / "json").mkdir()
    script = """
import json, sys
sys.set_lazy_imports("all")
from agent_inbox import installation
finder = installation._SnapshotFinder(sys.argv[1])
module_names = set(sys.modules)
finder.find_spec("json.absent", None)
print(sorted(set(sys.modules) - module_names))
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert result.stdout == "[]\n"
