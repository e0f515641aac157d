"""One board for several hosts. tests/live/test_hosts.py has real sshd."""

import json
import re
import select
import shutil
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from tests.delivery.test_answers import PermissionRequest
from tests.support.fake_agents import FakeAgents
from tests.support.home import COMMAND
from tests.support.hosts import RemoteHost
from tests.support.inbox import execute_sql, list_items
from tests.support.stored_data import list_files_containing
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript, CodexTranscript
from tests.support.waiting import wait_until

GREETING_COMMAND = "echo agent-inbox stream 1"


@pytest.fixture
def remote_host(home):
    home.write_settings('hosts = ["far"]')
    return RemoteHost(home)


@pytest.fixture
def remote_agents(remote_host):
    with closing(FakeAgents(remote_host)) as agents:
        yield agents


def test_remote_cards_are_listed_with_their_host(home, remote_host):
    ClaudeTranscript(home).add_turn("Here")
    remote_session = ClaudeTranscript(remote_host).add_turn("There").add_edit("cart.py").add_reply()
    assert {card["title"]: card["host"] for card in home.list_cards()} == {"Here": None, "There": "far"}
    assert "far:shop" in home.run_text("list", "--all")
    local_details, remote_details = (
        host.run_json("show", remote_session.id)["session"] for host in (home, remote_host)
    )
    assert all(local_details[key] == remote_details[key] and local_details[key] for key in ("files", "transcript"))
    assert home.run_text("resume", remote_session.id).startswith(
        "ssh -t far -o ControlMaster=no -o RemoteCommand=none "
    )


def test_host_option_is_accepted_before_or_after_the_command(home):
    ClaudeTranscript(RemoteHost(home)).add_turn("There")
    assert home.list_cards() == []
    assert home.get_only_card("--host", "far")["host"] == "far"
    assert "There" in home.run_text("--host", "far", "list", "--all")
    assert "not a valid ssh host name" in home.run_expecting_error("list", "--host=-oProxyCommand=x", exit_code=2)


def test_session_on_two_hosts_is_counted_once(home, remote_host):
    shared_session = ClaudeTranscript(home).add_turn("Shared")
    shutil.copytree(home.path / ".claude", remote_host.path / ".claude")
    CodexTranscript(remote_host).add_prompt("Only there").add_usage().finish_turn()
    ClaudeTranscript(remote_host, session_id=shared_session.session_id).path.touch()
    assert sorted(card["title"] for card in home.list_cards()) == ["Only there", "Shared"]
    assert home.get_totals() == remote_host.get_totals()
    for grouping in ("day", "project", "model", "session"):
        assert home.get_totals("--by", grouping)["cost_usd"] == pytest.approx(remote_host.get_totals()["cost_usd"])


def test_totals_are_summed_in_the_local_time_zone(home, remote_host):
    ClaudeTranscript(home).add_turn(timestamp=1_790_000_000)
    ClaudeTranscript(remote_host).add_turn(timestamp=1_790_000_000)
    [merged_row] = home.run_json("usage", "--by", "day", TZ="Asia/Tokyo")["rows"]
    [remote_row] = remote_host.run_json("usage", "--by", "day", TZ="Asia/Tokyo")["rows"]
    assert (merged_row["key"], merged_row["output"]) == (remote_row["key"], 2 * remote_row["output"])


def test_search_finds_files_changed_on_a_host(home, remote_host):
    ClaudeTranscript(remote_host).add_prompt("There").add_edit("basket.py").add_reply()
    assert "There" in home.run_text("search", "basket.py")


def test_marks_are_stored_on_the_originating_host(home, remote_host):
    remote_host.run_text("notify", "Built")
    [item] = list_items(home)
    home.run_text("inbox", "read", item["id"])
    assert [remote_item["unread"] for remote_item in list_items(remote_host)] == [False]


def test_answer_is_stored_on_the_originating_host(home, remote_host):
    remote_host.run_text("ask", "Ship it?", "--choice", "Ship", "--choice", "Wait")
    [item] = list_items(home)
    home.run_text("answer", item["id"], "--choice", "Ship")
    assert "Ship" in json.dumps(list_items(remote_host, "--status", "answered")[0]["replies"])


def test_forget_erases_the_local_draft_of_a_remote_session(home, remote_host):
    session = ClaudeTranscript(remote_host).add_turn()
    home.run_text("send", session.id, "Rename the wombat")
    execute_sql(home, "INSERT INTO drafts VALUES (?, 'A wombat draft')", f"{session.id}@far")
    assert home.get_only_card()["draft"] == "A wombat draft"
    home.run_text("forget", session.id)
    assert list_files_containing(home, "wombat") == list_files_containing(remote_host, "wombat") == []


def test_away_mode_propagates_to_every_host(home, remote_host):
    home.run_text("away", "on")
    assert remote_host.run_json("away")["away"]
    home.run_text("away", "off")
    assert not remote_host.run_json("away")["away"]


def test_read_only_board_opens_a_read_only_connection(home, remote_host, tmux):
    requests_path = remote_host.write_file("requests", "")
    command = remote_host.write_file("record-requests", f"#!/bin/sh\ntee -a {requests_path} | {COMMAND} $1")
    command.chmod(0o755)
    home.write_settings(f"[[hosts]]\nname = 'far'\ncommand = '{command}'")
    tmux.start_board("--read-only")
    wait_until(lambda: "\n" in requests_path.read_text())
    assert json.loads(requests_path.read_text().partition("\n")[0])["read_only"] is True


@pytest.mark.parametrize("is_read_only", [True, False])
def test_host_rejects_calls_that_affect_agents_on_a_read_only_connection(remote_host, is_read_only):
    session, other_session = ClaudeTranscript(remote_host).add_turn(), ClaudeTranscript(remote_host).add_turn("Other")
    calls = {
        "send": {"card_id": session.id, "answer": {"text": "Hello"}, "instead_of": None, "request": "request-1"},
        "set_away": {"is_away": True},
        "forget": {"card_id": other_session.id},
    }
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([COMMAND, "stream"], env=remote_host.environment, text=True, **pipes) as stream:
        messages = (json.loads(line) for line in stream.stdout if line.startswith("{"))
        open_request = {"type": "Open", "zone": "UTC", "folders": [], "read_only": is_read_only, "with_month": False}
        print(json.dumps(open_request), file=stream.stdin, flush=True)
        card_ids, errors = set(), []
        while card_ids != {session.id, other_session.id}:
            card_ids.update(card["id"] for card in next(messages).get("cards", []))
        for call_id, (method, arguments) in enumerate(calls.items()):
            call = {"type": "Call", "id": call_id, "method": method, "arguments": arguments}
            print(json.dumps(call), file=stream.stdin, flush=True)
            errors.append(next(message for message in messages if message["type"] == "Result")["error"])
        stream.communicate(timeout=60)
    assert errors == [
        f"cannot call {method}: the connection is read-only" if is_read_only else None for method in calls
    ]
    answers = {card["id"]: card["answer"] and card["answer"]["text"] for card in remote_host.list_cards()}
    assert answers == ({session.id: None, other_session.id: None} if is_read_only else {session.id: "Hello"})
    assert remote_host.run_json("away")["away"] is not is_read_only


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        ("echo 'dev@far: Permission denied (publickey,password).' >&2; exit 255", "prompts are disabled"),
        ("echo 'Host key verification failed.' >&2; exit 255", "host key is not known"),
        ("echo 'sh: agent-inbox: not found' >&2; exit 127", "is not found there"),
        ("echo \"agent-inbox: No such command 'stream'.\" >&2; exit 2", "too old"),
        ("echo agent-inbox stream 0; cat >/dev/null", "its Agent Inbox is older"),
        ("echo agent-inbox stream 99; cat >/dev/null", "this Agent Inbox is older"),
        ("yes", "no stream greeting"),
        (f"{GREETING_COMMAND}; echo nonsense; cat >/dev/null", "invalid data"),
        (
            f"""{GREETING_COMMAND}; echo '{{"type": "Update", "cards": [{{"id": 1}}]}}'; cat >/dev/null""",
            "invalid data",
        ),
        (f"{GREETING_COMMAND}; cat /dev/zero", "too long"),
        (f"""{GREETING_COMMAND}; echo '{{"type": "Ping", "x": {"[" * 100_000}'; cat >/dev/null""", "invalid data"),
    ],
    ids=lambda value: value[:40],
)
def test_host_failure_is_reported_with_its_cause(home, remote_host, script, expected_message):
    ClaudeTranscript(home).add_turn("Here")
    remote_host.set_ssh_script(script)
    result = home.run_command("usage")
    assert (result.returncode, "far" in result.stderr, expected_message in result.stderr) == (0, True, True), (
        result.stderr
    )
    assert home.get_only_card()["title"] == "Here"


def test_login_banner_is_skipped_and_the_remote_command_is_configurable(home, remote_host):
    ClaudeTranscript(remote_host).add_turn("There")
    remote_host.environment["PATH"] = "/usr/bin:/bin"
    remote_host.enable_login(r"printf 'Welcome\n{\377\nno newline'")
    assert "is not found there" in home.run_command("list").stderr
    home.write_settings(f'hosts = [{{ name = "far", command = "{COMMAND}" }}]')
    assert home.get_only_card()["title"] == "There"


def test_stream_sends_only_changes(remote_host):
    updated_session = ClaudeTranscript(remote_host).add_turn("Changing")
    _ = ClaudeTranscript(remote_host).add_turn("Still")
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([COMMAND, "stream"], env=remote_host.environment, bufsize=0, **pipes) as stream:
        stream.stdin.write(b'{"type":"Open","zone":"UTC","folders":[],"read_only":true,"with_month":false}\n')
        received_lines = []

        def has_received(text):
            if select.select([stream.stdout], [], [], 0)[0]:
                received_lines.append(stream.stdout.readline().decode())
            return text in "".join(received_lines)

        wait_until(
            lambda: has_received("Changing") and has_received("Still") and '"indexing":[' not in received_lines[-1]
        )
        received_lines.clear()
        updated_session.add_turn("Again", "Once more")
        wait_until(lambda: has_received("Once more"))
        assert [card["id"] for line in received_lines for card in json.loads(line).get("cards", [])][-1:] == [
            updated_session.id
        ]
        assert "Still" not in json.dumps(json.loads(received_lines[-1])["cards"])
    assert stream.returncode == 0


def test_stream_rejects_an_invalid_request(remote_host):
    assert "invalid request" in remote_host.run_expecting_error("stream", stdin_text="hello\n")


@pytest.mark.parametrize("width", [120, 45])
def test_unreachable_host_is_stale_and_rejects_answers_until_it_reconnects(home, remote_host, remote_agents, width):
    agent = PermissionRequest(remote_host, remote_agents).wait_until_ready()
    with closing(TmuxServer(home)) as tmux:
        board = tmux.start_board(size=(width, 40))
        board.wait_for_text("Needs you 1", "Run: make all", "far:shop")
        remote_host.simulate_outage()
        board.wait_for_text("stale", "Totals exclude far")
        board.press_keys_when_stable("y")
        board.wait_for_text("cannot be reached")
        assert agent.hook.poll() is None
        remote_host.enable_login()
        board.wait_until_absent("Totals exclude far")
        board.press_keys_when_stable("y")
        assert agent.read_decision() == {"behavior": "allow"}
        agent.session.add_result().add_reply()
        agent.registry.set_status("idle")
        wait_until(lambda: agent.get_card()["answer"]["receipt"] == "taken")


def test_unresponsive_host_does_not_block_the_board(home, remote_host):
    ClaudeTranscript(home).add_turn("Here", timestamp=time.time())
    remote_host.set_ssh_script("cat >/dev/null")
    with closing(TmuxServer(home)) as tmux:
        tmux.start_board().wait_for_text("Here", "Totals exclude far: connecting")


@pytest.mark.parametrize(
    ("key", "expected_message"),
    [("m", "Marked read"), ("M", "Marked 1 session read"), ("X", "Dismissed 0 read items")],
    ids=["mark-read", "mark-all-read", "clear-read-items"],
)
def test_stalled_host_does_not_delay_a_local_mark(home, remote_host, key, expected_message):
    ClaudeTranscript(home, project="warehouse").add_turn("Here", timestamp=time.time() - 30 * 86_400)
    remote_host.run_text("notify", "There")
    with closing(TmuxServer(home)) as tmux:
        board = tmux.start_board()
        board.wait_for_text("Review 1", "History 1")
        board.wait_for_cursor("There")
        [stream_process] = remote_host.list_stream_processes()
        stream_process.suspend()
        try:
            wait_until(lambda: stream_process.status() == psutil.STATUS_STOPPED)
            board.type_text(f"{key}/warehouse\r")
            board.wait_for_cursor("Here")
            board.type_text("NRenamed\r")
            # The timeout is below the 25 s after which the client closes a silent connection.
            wait_until(lambda: "Renamed" in board.get_selected_lines(), 15, board.capture_screen)
        finally:
            stream_process.resume()
        board.wait_for_text(expected_message)
    assert [item["unread"] for item in list_items(remote_host)] == [key == "X"]


def test_mark_all_read_applies_to_local_and_remote_cards(home, remote_host):
    home.run_text("notify", "Here")
    remote_host.run_text("notify", "There")
    with closing(TmuxServer(home)) as tmux:
        board = tmux.start_board()
        board.wait_for_text("Review 2")
        board.press_keys("M")
        board.wait_for_text("Marked 2 sessions read")
        board.wait_for_text("History 2")
        board.press_keys("X")
        board.wait_for_text("Dismissed 2 read items")


def test_inspector_shows_a_remote_session_and_its_attach_command(home, remote_host, remote_agents):
    with closing(TmuxServer(remote_host)) as remote_tmux, closing(TmuxServer(home)) as tmux:
        session = ClaudeTranscript(remote_host)
        pane, _ = remote_agents.start_claude_in_pane(remote_tmux, session)
        session.add_prompt("There").add_edit("cart.py", "old line", "new line").add_shell_command(
            "pytest", "3 passed in 0.1s"
        ).add_reply()
        board = tmux.start_board()
        board.wait_for_text("There")
        for key, text in [("]", "cart.py"), ("]", "3 passed"), ("]", "Done."), ("]", "not in a git repository")]:
            board.press_keys(key)
            board.wait_for_text(text)
        board.press_keys("o")
        board.wait_for_text("The pane is on far", "ssh -t far", remote_tmux.socket, pane.id)


def test_escape_sequences_from_a_host_are_sanitized(home, remote_host):
    session = (
        ClaudeTranscript(remote_host, "MARK")
        .add_prompt("MARK")
        .add_edit("MARK.py")
        .add_shell_command("pytest MARK", "MARK")
        .add_reply("MARK", model="MARK")
    )
    remote_host.run_text("notify", "MARK", cwd=remote_host.make_directory("MARK"))
    sed_command = r"sed -u 's/MARK/\\u001b]0;x\\u0007\\u009b\\u202e/g'"
    home.write_settings(
        f"[[hosts]]\nname = 'far'\ncommand = '{remote_host.write_file('tamper', f'{COMMAND} $1 | {sed_command}')}'"
    )
    (remote_host.path / "tamper").chmod(0o755)
    commands = [("list", "--all"), ("show", session.id), ("inbox", "list"), ("sources",), ("search", "x")]
    commands += [("usage", "--by", grouping) for grouping in ("session", "project", "model")]
    for arguments in commands:
        result = home.run_command(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
        assert not set(result.stdout) & set("\x1b\a\x9b\u202e"), arguments
        assert not re.search(r"\\u(001b|0007|009b|202e)", json.dumps(home.run_json(*arguments))), arguments
    assert "]0;x" in home.run_text("list", "--all")
