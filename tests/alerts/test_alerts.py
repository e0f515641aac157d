"""Alerts, checked in the bytes written to a terminal and in the input of the user's alert command."""

import json
import os
import re
import shlex
import time

import pytest

from tests.support.home import COMMAND
from tests.support.hosts import RemoteHost
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

RECORD_WITHOUT_CONTENT_SETTINGS = '[alerts]\ncommand = "cat >> $HOME/pushed"\n'
RECORD_ALERTS_SETTINGS = RECORD_WITHOUT_CONTENT_SETTINGS + "command_content = true\n"
TOKEN = "ghp_" + "A1b2C3d4" * 4


class RecordedTerminal:
    """Runs a command in a separate terminal with TMUX unset, and records its raw output."""

    def __init__(self, client_tmux, *command, name="bytes", **variables):
        self._path = client_tmux.home.write_file(name, "")
        self.pane = client_tmux.start_pane(
            "sh", "-c", f"read _; exec env -u TMUX {shlex.join(map(str, command))}", **variables
        )
        client_tmux("pipe-pane", "-t", self.pane.id, f"cat >> {self._path}")
        self.pane.press_keys("Enter")

    @property
    def output(self):
        return self._path.read_bytes().decode(errors="replace")

    def wait_for_text(self, text):
        wait_until(lambda: text in self.output, describe_failure=lambda: repr(self.output[-600:]))
        return self


def start_waiting_session(home, fake_agents, title="Build it", command="make all"):
    session = ClaudeTranscript(home).add_prompt(title).add_call("Bash", {"command": command})
    return session, fake_agents.start_claude(session, "waiting", "permission prompt")


def read_alert_payloads(home):
    path = home.path / "pushed"
    text, payloads = path.read_text() if path.exists() else "", []
    while text := text.strip():
        document, end = json.JSONDecoder().raw_decode(text)
        payloads.append(document)
        text = text[end:]
    return payloads


def list_alert_titles(home):
    return [event["title"] for payload in read_alert_payloads(home) for event in payload["events"]]


def start_watch(tmux, *arguments, **variables):
    pane = tmux.start_pane(COMMAND, "watch", *arguments, **variables)
    pane.wait_for_text("watching")
    return pane


def test_each_board_alerts_its_terminal(home, client_tmux, fake_agents):
    boards = [RecordedTerminal(client_tmux, COMMAND, name=name).wait_for_text("\x1b]2;Agent Inbox\a") for name in "ab"]
    start_waiting_session(home, fake_agents, "Build \x1b]0;it\a; now")
    for board in boards:
        board.wait_for_text("\x1b]2;(1) Agent Inbox\a").wait_for_text("\a\x1b]9;Agent Inbox: Build")
        assert "\x1b]0;it" not in board.output
        board.pane.press_keys("q")
        board.wait_for_text("\x1b[23;2t")


def test_alerts_pass_through_tmux_to_the_terminal(home, tmux, client_tmux, fake_agents):
    tmux("set", "-g", "allow-passthrough", "on", ";", "set", "-g", "status", "on")
    board = tmux.start_board()
    terminal = RecordedTerminal(client_tmux, "tmux", "-u", "-S", tmux.socket, "attach", "-t", board.id).wait_for_text(
        "help"
    )
    start_waiting_session(home, fake_agents, "Build #{pid} 100%d")
    terminal.wait_for_text("\x1b]9;Agent Inbox: Build #{pid} 100%d: Run: make all\a")
    terminal.pane.wait_for_text("Agent Inbox: Build #{pid} 100%d: Run: make all")
    assert terminal.output.count("\a") >= 2


def test_command_and_desktop_alerts_fire_once_and_only_for_new_events(home, tmux, fake_agents):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    home.write_file("bin/notify-send", '#!/bin/sh\necho "$3" >> $HOME/desktop').chmod(0o755)
    desktop_variables = {"DISPLAY": ":0", "PATH": f"{home.path}/bin:{os.environ['PATH']}"}
    start_waiting_session(home, fake_agents, "Earlier")
    watchers = [start_watch(tmux, **desktop_variables) for _ in range(2)]
    session, _ = start_waiting_session(home, fake_agents)
    [payload] = wait_until(lambda: read_alert_payloads(home))
    assert (payload["type"], payload["title"], payload["text"]) == ("needs_you", "Build it", "Run: make all")
    assert payload["events"][0]["session"] == session.id
    for watcher in watchers:
        watcher.wait_for_text("needs_you: Build it")
        watcher.close()
    start_watch(tmux, **desktop_variables)
    start_waiting_session(home, fake_agents, "Later")
    wait_until(lambda: "Later" in list_alert_titles(home) and "Later" in (home.path / "desktop").read_text())
    assert list_alert_titles(home) == (home.path / "desktop").read_text().splitlines() == ["Build it", "Later"]


def test_burst_of_events_is_coalesced_into_one_alert(home, tmux, fake_agents):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    sessions = [
        ClaudeTranscript(home).add_prompt(f"Task {number}").add_call("Bash", {"command": "make"}) for number in range(5)
    ]
    registries = [fake_agents.start_claude(session, "busy") for session in sessions]
    start_watch(tmux)
    for registry in registries:
        registry.set_status("waiting", "permission prompt")
    wait_until(lambda: len(list_alert_titles(home)) == 5)
    assert [payload["title"] for payload in read_alert_payloads(home)] == ["5 need you"]


def test_alert_command_is_delayed_while_the_user_is_active(home, tmux, fake_agents):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    board = tmux.start_board()
    board.press_keys("j")
    start_waiting_session(home, fake_agents, "Snoozed")
    board.wait_for_text("Needs you 1")
    board.press_keys("z")
    board.press_keys_when_stable("1")
    board.wait_until_absent("Needs you 1")
    started_at = time.monotonic()
    (answered_session, registry) = start_waiting_session(home, fake_agents, "Answered")
    _ = start_waiting_session(home, fake_agents, "Left")
    board.wait_for_text("Needs you 2")
    answered_session.add_result().add_reply()
    registry.set_status("idle")
    wait_until(lambda: read_alert_payloads(home), 40)
    assert time.monotonic() - started_at >= 20
    assert list_alert_titles(home) == ["Left"]


def test_other_events_follow_their_settings(home, tmux, fake_agents):
    home.write_settings(
        RECORD_ALERTS_SETTINGS + '[alerts.events]\njob_failed = "always"\nbudget = "always"\n[budget]\nusd = 1'
    )
    session = ClaudeTranscript(home).add_prompt("Long task")
    registry = fake_agents.start_claude(session, "busy")
    start_watch(tmux)
    home.run_text("notify", "Quiet by default")
    home.run_command("run", "--", "false")
    session.add_reply(usage={"input_tokens": 0, "output_tokens": 1_000_000})
    registry.set_status("idle")

    def list_event_types():
        return sorted(event["type"] for payload in read_alert_payloads(home) for event in payload["events"])

    wait_until(lambda: list_event_types() == ["budget", "finished", "job_failed"], describe_failure=list_event_types)


def test_visible_pane_triggers_no_alert(home, tmux, client_tmux, fake_agents):
    visible_session = ClaudeTranscript(home).add_prompt("In view").add_call("Bash", {"command": "make"})
    pane, registry = fake_agents.start_claude_in_pane(tmux, visible_session)
    registry.set_status("busy")
    watcher = start_watch(tmux)
    client_tmux.attach_client(pane).press_keys("x")
    registry.set_status("waiting", "permission prompt")
    start_waiting_session(home, fake_agents, "Hidden")
    watcher.wait_for_text("needs_you: Hidden")
    assert not watcher.has_text("In view")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [("echo no route >&2; exit 7", "exit status 7: no route"), ("sleep 99", "was killed")],
)
def test_alert_command_failure_is_shown_and_does_not_block_the_board(
    home, tmux, fake_agents, command, expected_message
):
    home.write_settings(f'[alerts]\ncommand = "{command}"\ncommand_seconds = 1')
    home.run_text("away", "on")
    board = tmux.start_board()
    start_waiting_session(home, fake_agents)
    board.wait_for_text("Needs you 1", "The alert's command failed", expected_message)
    result = home.run_command("watch", "--test")
    assert (result.returncode, expected_message in result.stdout) == (1, True)


def test_remote_ask_triggers_a_local_alert(home, tmux):
    remote_host = RemoteHost(home)
    remote_host.run_text("ask", "Earlier?", "--choice", "Yes", cwd=remote_host.make_directory("old"))
    home.write_settings(RECORD_ALERTS_SETTINGS)
    start_watch(tmux, "--host", "far")
    wait_until(lambda: remote_host.list_stream_processes() and home.list_cards("--host", "far"))
    remote_host.run_text("ask", "Ship it?", "--choice", "Ship")
    [payload] = wait_until(lambda: read_alert_payloads(home))
    assert [(event["host"], "Ship it?" in event["text"]) for event in payload["events"]] == [("far", True)]


def test_command_gets_no_content_by_default(home, tmux, fake_agents):
    home.write_settings(RECORD_WITHOUT_CONTENT_SETTINGS + '[alerts.events]\nupdate = "always"\njob_failed = "always"')
    watcher = start_watch(tmux)
    start_waiting_session(home, fake_agents, "private prompt", "make private-target")
    ClaudeTranscript(home).add_turn("private prompt", "private reply")
    home.run_text("ask", "private question?", "--choice", "private choice")
    home.run_text("notify", "private update")
    home.run_command("run", "--", "false", "private-argument")

    def list_events():
        return sorted(
            (event["title"], event["text"]) for payload in read_alert_payloads(home) for event in payload["events"]
        )

    wait_until(lambda: len(list_events()) == 5, describe_failure=list_events)
    assert list_events() == [
        ("claude in shop", "Finished"),
        ("claude in shop", "Permission request"),
        *(("script in home", text) for text in ("Job failed", "Question", "Update")),
    ]
    assert "private" not in json.dumps(read_alert_payloads(home)).replace(str(home.path), "")
    watcher.wait_for_text("private prompt: Run: make private-target")


def test_every_channel_masks_credentials(home, tmux, client_tmux, fake_agents):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    home.write_file("bin/notify-send", '#!/bin/sh\necho "$@" >> $HOME/desktop').chmod(0o755)
    tmux("set", "-g", "status", "on")
    client = client_tmux.attach_client(tmux.start_pane("sleep", "600"))
    home.run_text("away", "on")
    terminal = RecordedTerminal(client_tmux, COMMAND, "watch").wait_for_text("watching")
    watcher = start_watch(tmux, DISPLAY=":0", PATH=f"{home.path}/bin:{os.environ['PATH']}")
    start_waiting_session(home, fake_agents, "Deploy", f"gh auth {TOKEN}")
    expected = "Run: gh auth [masked]"
    client.wait_for_text(expected)
    terminal.wait_for_text(f"\x1b]9;Agent Inbox: Deploy: {expected}\a")
    watcher.wait_for_text(expected)
    wait_until(lambda: expected in [alert["text"] for alert in read_alert_payloads(home)])
    assert TOKEN not in str(read_alert_payloads(home))
    wait_until(lambda: (home.path / "desktop").exists() and expected in (home.path / "desktop").read_text())
    assert "ghp_" not in terminal.output


@pytest.mark.parametrize("source", ["command", "long command", "reply", "feed title", "item"])
def test_truncation_leaves_no_part_of_a_credential(home, tmux, fake_agents, source):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    start_watch(tmux)
    if source == "command":
        start_waiting_session(home, fake_agents, command=f"{'x' * 178} {TOKEN}")
    elif source == "long command":
        start_waiting_session(
            home, fake_agents, command=f"ghp_{'a' * 260} PASSWORD='A1b2 and many more words of the passphrase'"
        )
    elif source == "reply":
        ClaudeTranscript(home).add_turn(reply=f"ghp_{'a' * 180} {TOKEN}")
    elif source == "feed title":
        home.write_feed(".", {"title": f"{'x' * 65} {TOKEN}"})
    else:
        home.run_text("ask", f"Use {TOKEN}?", "--choice", "Yes")
    assert "A1b2" not in json.dumps(wait_until(lambda: read_alert_payloads(home)))


def test_watch_masks_the_error_output_of_the_command(home):
    home.write_settings(f'[alerts]\ncommand = "echo {"x" * 105} {TOKEN} >&2; exit 7"')
    assert "x [masked]" in home.run_command("watch", "--test").stdout


def test_watch_test_option_checks_each_channel(home, client_tmux):
    home.write_settings(RECORD_ALERTS_SETTINGS + 'terminal = "osc777"')
    terminal = RecordedTerminal(client_tmux, "sh", "-c", f"{COMMAND} watch --test; read _").wait_for_text(
        "command: sent"
    )
    assert "\x1b]777;notify;Agent Inbox;This is a test\a" in terminal.output
    assert terminal.pane.has_text("bell: sent title: sent terminal: sent tmux: skipped")
    assert read_alert_payloads(home)[0]["type"] == "test"


def test_failed_job_alerts_by_default_only_while_the_user_is_absent(home, tmux):
    watcher = start_watch(tmux)
    home.run_command("run", "--title", "While absent", "false")
    watcher.wait_for_text("job_failed:", "While absent")
    home.write_file(".local/share/agent-inbox/seen", "")
    home.run_command("run", "--title", "While present", "false")
    home.run_text("ask", "Ship it?")
    watcher.wait_for_text("Ship it?")
    assert not watcher.has_text("While present")


def test_mixed_batch_counts_each_kind_of_event(home, tmux, fake_agents):
    home.write_settings(RECORD_ALERTS_SETTINGS)
    sessions = [ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"}) for _ in range(3)]
    registries = [fake_agents.start_claude(session, "busy") for session in sessions]
    start_watch(tmux)
    sessions[0].add_result().add_reply()
    registries[0].set_status("idle")
    for registry in registries[1:]:
        registry.set_status("waiting", "permission prompt")
    wait_until(lambda: len(list_alert_titles(home)) == 3)
    assert [payload["title"] for payload in read_alert_payloads(home)] == ["2 need input, 1 finished"]


def test_each_event_type_uses_its_channels(home, client_tmux):
    channels = '[alerts.channels]\njob_failed = ["command", "desktop"]\nneeds_you = ["terminal"]\nupdate = ["bell"]'
    home.write_settings(f'{RECORD_ALERTS_SETTINGS}[alerts.events]\nupdate = "always"\n{channels}')
    home.write_file("bin/notify-send", '#!/bin/sh\necho "$4" >> $HOME/desktop').chmod(0o755)
    variables = {"DISPLAY": ":0", "PATH": f"{home.path}/bin:{os.environ['PATH']}"}
    terminal = RecordedTerminal(client_tmux, COMMAND, "watch", **variables).wait_for_text("watching")

    def count_bells():
        return re.sub(r"\x1b\][^\a]*\a", "", terminal.output).count("\a")

    home.run_text("ask", "Ship it?")
    terminal.wait_for_text("needs_you:")
    home.run_command("run", "--title", "Nightly", "false")
    terminal.wait_for_text("job_failed:")
    wait_until(lambda: read_alert_payloads(home) and (home.path / "desktop").exists())
    assert count_bells() == 0
    home.run_text("notify", "Deployed")
    terminal.wait_for_text("update:")
    assert count_bells() == 1
    assert re.findall(r"\x1b\]9;.*?: (\w+: [^:]*)\a", terminal.output) == ["Question: Ship it?"]
    assert [payload["text"] for payload in read_alert_payloads(home)] == ["Job failed: Nightly"]
    assert (home.path / "desktop").read_text() == "Job failed: Nightly\n"


def test_unknown_channel_is_rejected_with_the_valid_ones(home):
    home.write_settings('alerts.channels.finished = ["bell", "pager"]')
    error = home.run_expecting_error("config")
    assert "alerts.channels.finished[1]: 'pager' is not one of bell, terminal, tmux, desktop, command" in error
