"""A real agent on one host, answered from another over real OpenSSH."""

import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from agent_inbox.observe.processes import PROCESS_TREE_VARIABLE
from tests.lab.agents import submit_prompt
from tests.lab.sshd import Sshd
from tests.support.home import Home
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

# Runs the real command, and kills its SSH connection just before or after the function named by the first argument.
DISCONNECT_SCRIPT = """
import functools, pkgutil, sys
import psutil
from agent_inbox.__main__ import main

when, _, name = sys.argv.pop(1).partition("=")
owner, _, method = name.rpartition(".")
owner = pkgutil.resolve_name("agent_inbox." + owner)
original = getattr(owner, method)

def kill_connection():
    current = psutil.Process()
    next(process for process in (*current.children(), *current.parents()) if process.name().startswith("ssh")).kill()

@functools.wraps(original)
def call_and_disconnect(*arguments, **options):
    if when == "before":
        kill_connection()
    result = original(*arguments, **options)
    if when == "after":
        kill_connection()
    return result

setattr(owner, method, call_and_disconnect)
main()
"""


@pytest.fixture
def local_home(lab):
    """The user's machine. It sees none of the lab's processes."""
    home = Home(lab.home.path / "near")
    home.sshd = Sshd(home, lab.home)
    home.write_settings('hosts = ["far"]')
    with closing(TmuxServer(home)) as home.tmux:
        home.environment[PROCESS_TREE_VARIABLE] = str(home.tmux.pid)
        yield home


@pytest.mark.parametrize("is_connected", [False, True], ids=["keys", "hook"])
def test_permission_is_answered_from_another_host(lab, local_home, is_connected):
    if is_connected:
        lab.connect_agent("claude")
    board = local_home.tmux.start_board(size=(45, 40), **{PROCESS_TREE_VARIABLE: local_home.tmux.pid})
    submit_prompt(lab.start_claude(), "Go [run touch made]")
    board.wait_for_text("Needs you 1", "far:project", "touch made")
    board.press_keys_when_stable("y")
    wait_until(lambda: lab.has_project_file("made"), describe_failure=board.capture_screen)
    wait_until(lambda: local_home.get_only_card()["answer"]["receipt"] == "taken")


DISCONNECT_POINTS = [
    ("near", "after=inbox.answers:AnswerRepository.claim_answer", "failed"),
    ("far", "before=remote.host_service:HostService.send_answer", "either"),
    ("far", "after=inbox.answers:AnswerRepository.store_answers", "taken"),
    ("far", "after=delivery.keystrokes.pane:AgentPane.paste_text", "taken"),
    ("far", "after=remote.host_service:HostService.send_answer", "taken"),
]


def test_connection_loss_neither_drops_nor_duplicates_message(lab, local_home):
    submit_prompt(lab.start_claude(), "First")
    card = lab.wait_for_card(state="idle", band="review")
    script = local_home.write_file("cutting.py", DISCONNECT_SCRIPT)
    for number, (side, disconnect_point, expected_receipt) in enumerate(DISCONNECT_POINTS):
        text, disconnect_command = f"Follow-up number {number}", [sys.executable, str(script), disconnect_point]
        if side == "far":
            local_home.write_settings(f'hosts = [{{ name = "far", command = "{" ".join(disconnect_command)}" }}]')
        command = [*(disconnect_command if side == "near" else [local_home.command]), "send", card["id"], text]
        result = subprocess.run(command, env=local_home.environment, capture_output=True, text=True)
        assert result.returncode == 1, disconnect_point
        assert "Unconfirmed" in result.stdout or "cannot be reached" in result.stdout + result.stderr, result
        local_home.write_settings('hosts = ["far"]')

        def get_final_receipt(text=text):
            answer = local_home.get_only_card()["answer"]
            return answer and answer["text"] == text and answer["receipt"] in ("failed", "taken") and answer["receipt"]

        receipt = wait_until(get_final_receipt, describe_failure=lambda: str(local_home.get_only_card()))
        assert expected_receipt in (receipt, "either"), disconnect_point
        if receipt == "failed":
            assert lab.count_in_last_request("claude", text) == 0
            local_home.run_text("cancel", card["id"])
            local_home.run_text("send", card["id"], text)
        lab.assert_received_once("claude", text)
        lab.wait_for_card(state="idle")


def test_ssh_verifies_host_keys_without_prompting(lab, local_home):
    assert local_home.run_command("list").stderr == ""
    known_hosts_text = local_home.sshd.known_hosts.read_text()
    local_home.sshd.known_hosts.write_text("")
    assert "host key is not known" in local_home.run_command("list").stderr
    local_home.sshd.known_hosts.write_text(
        f"{known_hosts_text.split()[0]} {local_home.sshd.authorized_keys.read_text()}"
    )
    assert "host key has changed" in local_home.run_command("list").stderr
    local_home.sshd.known_hosts.write_text(known_hosts_text)
    local_home.write_settings('hosts = [{ name = "far", command = "/opt/agent-inbox" }]')
    assert "is not found there" in local_home.run_command("list").stderr
    local_home.sshd.authorized_keys.unlink()
    assert "requires a password" in local_home.run_command("list").stderr


def start_login(local_home, host):
    pane = local_home.tmux.start_pane("ssh", "-t", host, "sh")
    assert_login_works(pane, 1)
    return pane


def assert_login_works(pane, number):
    pane.type_text(f"echo result-$(({number} + 100))\r")
    wait_until(
        lambda: not pane.is_open or pane.has_text(f"result-{number + 100}"), describe_failure=pane.capture_screen
    )
    assert pane.is_open


def quit_board(board):
    ssh_processes = [
        process for process in psutil.Process(board.pid).children(recursive=True) if process.name() == "ssh"
    ]
    assert ssh_processes
    board.press_keys("q")
    wait_until(lambda: not board.is_open and not any(map(is_alive, ssh_processes)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    "proxy", [None, "ProxyJump gate", "ProxyCommand ssh -W %h:%p gate", "ProxyCommand sh -c 'ssh -W %h:%p gate'"]
)
def test_user_ssh_session_stays_open_after_board_exits(lab, local_home, proxy):
    ClaudeTranscript(lab.home).add_turn("Remote task")
    multiplexed_sshd = Sshd(local_home, lab.home, "gate") if proxy else local_home.sshd
    multiplexed_sshd.configure_client("ControlMaster auto", f"ControlPath {local_home.path}/master")
    local_home.sshd.configure_client(proxy or "")
    board = local_home.tmux.start_board(**{PROCESS_TREE_VARIABLE: local_home.tmux.pid})
    board.wait_for_text("far:shop")
    login = start_login(local_home, "gate" if proxy else "far")
    quit_board(board)
    assert_login_works(login, 2)


def test_board_reuses_control_master_and_leaves_it_running(lab, local_home):
    ClaudeTranscript(lab.home).add_turn("Remote task")
    local_home.sshd.configure_client("ControlMaster auto", f"ControlPath {local_home.path}/master")
    login = start_login(local_home, "far")
    local_home.sshd.authorized_keys.unlink()
    board = local_home.tmux.start_board(**{PROCESS_TREE_VARIABLE: local_home.tmux.pid})
    board.wait_for_text("far:shop")
    quit_board(board)
    assert_login_works(login, 2)


def test_jump_and_resume_work_with_remote_command_option(lab, local_home):
    local_home.sshd.configure_client("RemoteCommand exec sh", "RequestTTY yes")
    pane = lab.start_claude()
    submit_prompt(pane, "First")
    card = lab.wait_for_card(state="idle", band="review")
    client = local_home.tmux.start_pane("sh", "-c", local_home.run_text("jump", card["id"]))
    client.wait_for_text("manual mode")
    assert lab.tmux("list-clients", "-F", "#{pane_id}") == pane.id

    pane.close()
    lab.wait_for_card(state="ended")
    resumed_pane = local_home.tmux.start_pane("sh", "-c", local_home.run_text("resume", card["id"]))
    wait_until(
        lambda: not resumed_pane.is_open or any(map(resumed_pane.has_text, ("First", "Claude Code"))),
        90,
        resumed_pane.capture_screen,
    )
    assert resumed_pane.is_open
