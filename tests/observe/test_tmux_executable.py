"""A tmux server whose executable is not the `tmux` on PATH."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.home import COMMAND
from tests.support.hosts import RemoteHost
from tests.support.programs import require_programs
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

pytestmark = require_programs("tmux")


@pytest.fixture
def mismatched_path(home):
    """A PATH whose `tmux` fails as a client of another version does."""
    home.write_file("other-version/tmux", "#!/bin/sh\necho server exited unexpectedly >&2; exit 1").chmod(0o755)
    return f"{home.path}/other-version:{os.environ['PATH']}"


@pytest.fixture
def copied_server(home):
    """A server that runs from `own-version/tmux`."""
    shutil.copy(shutil.which("tmux"), home.make_directory("own-version") / "tmux")
    # A relocatable build finds its libraries relative to the executable.
    (home.path / "lib").symlink_to(Path(shutil.which("tmux")).resolve().parents[1] / "lib")
    home.environment["PATH"] = f"{home.path}/own-version:{os.environ['PATH']}"
    with closing(TmuxServer(home)) as server:
        home.environment["PATH"] = os.environ["PATH"]
        yield server


def start_agent(home, fake_agents, server):
    pane, registry = fake_agents.start_claude_in_pane(server, ClaudeTranscript(home).add_prompt("Migrate billing"))
    registry.set_status("busy")
    pane.type_text("agent screen")
    return pane


@pytest.mark.parametrize("is_replaced", [False, True], ids=["elsewhere", "upgraded"])
def test_panes_are_found_and_attached(home, tmux, fake_agents, copied_server, mismatched_path, is_replaced):
    pane = start_agent(home, fake_agents, copied_server)
    if is_replaced:
        (home.path / "own-version/tmux").unlink()
        shutil.copy(home.path / "other-version/tmux", home.path / "own-version/tmux")
    assert home.get_only_card(PATH=mismatched_path)["pane"]["id"] == pane.id
    tmux.start_pane("env", "-u", "TMUX", COMMAND, "jump", "claude", PATH=mismatched_path).wait_for_text("agent screen")


def test_board_copies_and_jumps_between_servers(home, tmux, client_tmux, fake_agents, copied_server, mismatched_path):
    start_agent(home, fake_agents, copied_server)
    client_tmux("set", "-s", "set-clipboard", "on")
    board = tmux.start_board(PATH=mismatched_path)
    attach_command = shutil.which("tmux"), "-u", "-S", tmux.socket, "attach", "-t", board.id
    client = client_tmux.start_pane("env", "-u", "TMUX", *attach_command, PATH=mismatched_path)
    client.wait_for_text("go to pane")
    client.press_keys("c")
    client.wait_for_text("Copied")
    wait_until(lambda: client_tmux("list-buffers"))
    assert tmux("show-buffer") == client_tmux("show-buffer") == home.get_only_card()["session_id"]
    client.press_keys("o")
    client.wait_for_text("agent screen")
    client.press_keys("C-b", "d")
    client.wait_for_text("Migrate billing")


def test_unusable_server_executable_falls_back_to_path(home, fake_agents, copied_server):
    pane = start_agent(home, fake_agents, copied_server)
    (home.path / "own-version/tmux").chmod(0o600)
    assert home.get_only_card()["pane"]["id"] == pane.id


def test_remote_jump_uses_the_server_executable_of_its_host(home, fake_agents, copied_server):
    start_agent(home, fake_agents, copied_server)
    remote_host = RemoteHost(home)
    (home.path / ".claude").rename(remote_host.path / ".claude")
    assert f"{home.path}/own-version/tmux -S" in home.run_text("jump", "claude", "--host", "far")


def test_alert_is_sent_to_the_clients_of_every_session(home, tmux, client_tmux, mismatched_path):
    tmux("set", "-g", "status", "on")
    clients = [client_tmux.attach_client(tmux.start_pane("sh")) for _ in range(2)]
    result = home.run_command("watch", "--test", TMUX=f"{tmux.socket},{tmux.pid},0", PATH=mismatched_path)
    assert "tmux: sent" in result.stdout
    for client in clients:
        client.wait_for_text("This is a test")
