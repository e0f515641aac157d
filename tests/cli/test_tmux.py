"""The configuration that `tmux` prints, on a private server, with an attached client that presses the keys."""

import subprocess
import time
from contextlib import closing

import pytest

from tests.support.home import COMMAND
from tests.support.terminal import TmuxPane, TmuxServer
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

SHELL = "bash", "--norc"


@pytest.fixture
def shell(tmux):
    return tmux.start_pane(*SHELL, size=(160, 40))


@pytest.fixture
def client(home, tmux, client_tmux, shell):
    tmux("source-file", "-", stdin_text=home.run_text("tmux"))
    return client_tmux.attach_client(shell, size=(160, 40))


def list_side_panes(tmux):
    listing = tmux("list-panes", "-a", "-f", "#{@agent_inbox_side_pane}", "-F", "#{pane_id}")
    return [TmuxPane(tmux, pane_id) for pane_id in listing.split()]


def open_side_pane(tmux, client):
    client.press_keys("C-b", "a")
    [side_pane] = wait_until(lambda: list_side_panes(tmux), describe_failure=client.capture_screen)
    side_pane.wait_for_text("help")
    return side_pane


def wait_until_beside(side_pane, pane):
    wait_until(lambda: side_pane.get_variable("window_id") == pane.get_variable("window_id"))


def create_window(tmux, pane):
    session = f"{pane.get_variable('session_id')}:"
    return TmuxPane(tmux, tmux("new-window", "-d", "-t", session, "-P", "-F", "#{pane_id}", *SHELL))


def get_client_pane_id(tmux):
    return tmux("list-clients", "-F", "#{pane_id}")


def test_side_pane_toggles_and_follows_across_windows_and_sessions(tmux, client, shell):
    second_window, other_session = create_window(tmux, shell), tmux.start_pane(*SHELL)
    side_pane = open_side_pane(tmux, client)
    pid = side_pane.pid
    assert (get_client_pane_id(tmux), side_pane.get_variable("pane_width")) == (side_pane.id, "45")
    for keys, pane in ("n", second_window), (")", other_session), ("(", second_window), ("nnnnn", shell):
        client.press_keys(*(part for key in keys for part in ("C-b", key)))
        wait_until(lambda: get_client_pane_id(tmux) == pane.id)  # noqa: B023
        wait_until_beside(side_pane, pane)
        assert side_pane.get_variable("pane_width") == "45"
    assert [pane.pid for pane in list_side_panes(tmux)] == [pid]
    client.press_keys("C-b", "a")
    wait_until(lambda: not side_pane.is_open)
    assert shell.get_variable("pane_width") == "160"


def test_side_pane_restores_layouts_and_window_options(tmux, client, shell):
    tmux("split-window", "-h", "-t", shell.id, *SHELL)
    tmux("split-window", "-v", "-t", shell.id, *SHELL)
    second_window, layout = create_window(tmux, shell), shell.get_variable("window_layout")
    side_pane = open_side_pane(tmux, client)
    layout_with_side_pane = shell.get_variable("window_layout")
    for pane, expected in [(second_window, layout), (shell, layout_with_side_pane)] * 2:
        client.press_keys("C-b", "n")
        wait_until_beside(side_pane, pane)
        assert shell.get_variable("window_layout") == expected
    side_pane.press_keys("q")
    wait_until(lambda: not side_pane.is_open)
    assert shell.get_variable("window_layout") == layout
    assert not any("rename" in tmux("show-options", "-w", "-t", pane.id) for pane in (shell, second_window))


def test_side_pane_stays_out_of_a_zoomed_window_until_its_key_is_pressed(home, tmux, client, shell):
    zoomed_pane = create_window(tmux, shell)
    tmux("split-window", "-d", "-t", zoomed_pane.id, *SHELL)
    tmux("resize-pane", "-Z", "-t", zoomed_pane.id)
    side_pane = open_side_pane(tmux, client)
    client.press_keys("C-b", "n")
    wait_until(lambda: get_client_pane_id(tmux) == zoomed_pane.id)
    home.run_text("tmux", "follow", shell.get_variable("session_id"), TMUX=f"{tmux.socket},{tmux.pid},0")
    assert zoomed_pane.get_variable("window_zoomed_flag") == "1"
    client.press_keys("C-b", "a")
    wait_until(lambda: get_client_pane_id(tmux) == side_pane.id)
    wait_until_beside(side_pane, zoomed_pane)


@pytest.mark.parametrize("close_pane", [lambda pane: pane.press_keys("C-d"), TmuxPane.close], ids=["exit", "kill"])
def test_side_pane_does_not_keep_an_empty_window_open(tmux, client, shell, close_pane):
    second_window, side_pane = create_window(tmux, shell), open_side_pane(tmux, client)
    close_pane(shell)
    wait_until_beside(side_pane, second_window)
    assert second_window.get_variable("session_windows") == "1"


def test_side_pane_shows_why_the_board_failed(home, tmux, client):
    home.write_settings("theme = ")
    client.press_keys("C-b", "a")
    [side_pane] = wait_until(lambda: list_side_panes(tmux))
    side_pane.wait_for_text("config.toml", "Press Enter to close")
    client.press_keys("Enter")
    wait_until(lambda: not side_pane.is_open)


def test_next_key_cycles_through_waiting_agents(home, tmux, client, fake_agents):
    client.press_keys("C-b", "N")
    client.wait_for_text("no agent is waiting")
    home.run_text("ask", "Deploy?")
    client.press_keys("C-b", "N")
    client.wait_for_text("1 waiting card with no known tmux pane")
    agents = [fake_agents.start_claude_in_pane(tmux, ClaudeTranscript(home).add_prompt()) for _ in range(3)]
    for (_, registry), wait_seconds in zip(agents[1:], (0, 60), strict=True):
        registry.set_status("waiting", "permission prompt", statusUpdatedAt=(time.time() - wait_seconds) * 1000)
    for index in 2, 1, 2:
        client.press_keys("C-b", "N")
        wait_until(lambda: get_client_pane_id(tmux) == agents[index][0].id)  # noqa: B023
    agents[1][1].set_status("busy")
    client.press_keys("C-b", "N")
    client.wait_for_text("1 waiting card with no known tmux pane")
    assert agents[2][0].get_variable("pane_in_mode") == "0"


def test_next_key_reaches_another_server_and_detaching_returns(home, tmux, client, shell, fake_agents):
    with closing(TmuxServer(home)) as other_server:
        pane, registry = fake_agents.start_claude_in_pane(other_server, ClaudeTranscript(home).add_prompt())
        registry.set_status("waiting", "permission prompt")
        tmux.start_pane(*SHELL)
        client.press_keys("C-b", "N")
        wait_until(lambda: get_client_pane_id(other_server) == pane.id)
        client.press_keys("C-b", "d")
        wait_until(lambda: get_client_pane_id(tmux) == shell.id)


def test_sourcing_twice_keeps_the_users_status_line_and_hooks(home, tmux, client_tmux, shell):
    tmux("source-file", "-", stdin_text="set -g status on; set -g status-right 'mine #{host_short},%Y'")
    tmux("set-hook", "-g", "session-window-changed", "set -g @seen yes")
    tmux("set", "-g", "status-interval", "2")
    states = []
    for _ in range(2):
        tmux("source-file", "-", stdin_text=home.run_text("tmux"))
        states.append(
            [tmux(*command.split()) for command in ("show -g", "show-hooks -g", "show-hooks -gw", "list-keys")]
        )
    assert states[0] == states[1]
    assert tmux("show", "-gv", "status-interval") == "2"
    home.run_text("ask", "Deploy?")
    client = client_tmux.attach_client(shell)
    client.wait_for_text(f"1 waiting · 0 working mine {shell.get_variable('host_short')},{time.strftime('%Y')}")
    client.press_keys("C-b", "c")
    wait_until(lambda: tmux("show", "-gqv", "@seen") == "yes")


def test_config_works_at_server_start_from_any_installation_path(home, client_tmux, tmp_path_factory):
    (command := home.make_directory("it's #{a} 100%d $HOME (b)") / "agent-inbox").symlink_to(COMMAND)
    options = "--side-key", ";", "--popup-key", "'", "--width", "50"
    result = subprocess.run([command, "tmux", *options], env=home.environment, capture_output=True, check=True)
    config, socket = home.write_file("tmux.conf", result.stdout), tmp_path_factory.mktemp("tmux") / "socket"
    # Unlike a daemon, this server is a descendant of `client_tmux`, and ends with it.
    client_tmux.start_pane("env", "-u", "TMUX", "tmux", "-u", "-f", config, "-S", socket, "-D")
    wait_until(socket.exists)
    client = client_tmux.start_pane("env", "-u", "TMUX", "tmux", "-u", "-S", socket, "new-session", *SHELL)
    client.wait_for_text("0 waiting · 0 working")
    for opening_key in ";", "'":
        client.type_text(f"\x02{opening_key}".replace(";", "\\;"))
        client.wait_for_text("help")
        client.press_keys("q")
        client.wait_until_absent("help")


def test_board_names_its_window_until_it_exits(tmux, shell):
    for _ in range(2):
        shell.type_text(f"clear; {COMMAND}\r")
        shell.wait_for_text("help")
        wait_until(lambda: shell.get_variable("window_name") == "agent-inbox")
        shell.press_keys("q")
        wait_until(lambda: shell.get_variable("window_name") == "bash")
        assert tmux("show-options", "-w", "-t", shell.id) == ""


def test_board_keeps_a_window_name_that_the_user_chose(tmux, shell):
    tmux("rename-window", "-t", shell.id, "mine")
    shell.type_text(f"{COMMAND}; echo done$?\r")
    shell.wait_for_text("help")
    assert shell.get_variable("window_name") == "mine"
    shell.press_keys("q")
    shell.wait_for_text("done0")
    assert shell.get_variable("window_name") == "mine"


def test_side_pane_does_not_rename_its_window(tmux, client, shell):
    wait_until(lambda: shell.get_variable("window_name") == "bash")
    side_pane = open_side_pane(tmux, client)
    assert side_pane.get_variable("E:automatic-rename-format") == side_pane.get_variable("window_name") == "bash"


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        (["--side-key", "a b"], 2, "--side-key: `a b` is not a tmux key"),
        (["--next-key", "a"], 2, "`a` is assigned to two actions"),
        (["--width", "3"], 2, "--width"),
        (["toggle"], 1, "must run inside tmux"),
    ],
)
def test_invalid_use_names_the_cause(home, arguments, exit_code, cause):
    assert cause in home.run_expecting_error("tmux", *arguments, exit_code=exit_code)
