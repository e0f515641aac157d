"""The requests of the `stream` protocol: those that the client sends, and the host's reply to each recorded one."""

import json
from contextlib import ExitStack, closing

import pytest

from tests.contracts.golden_files import GOLDEN_DIRECTORY, IS_UPDATING, assert_golden, list_key_paths
from tests.contracts.json_lines import StreamClient
from tests.contracts.scenario import (
    SETTINGS,
    create_repository,
    create_session,
    set_midday_time_zone,
    write_finished_session,
)
from tests.support.fake_agents import FakeAgents
from tests.support.hosts import RemoteHost
from tests.support.inbox import execute_sql
from tests.support.programs import require_programs
from tests.support.terminal import TmuxServer
from tests.support.transcripts import format_timestamp
from tests.support.waiting import wait_until

pytestmark = require_programs("git", "tmux")
RECORDED_REQUESTS = GOLDEN_DIRECTORY / "stream-requests.jsonl"
RECORDED_HOME = "/home/dev"
# These are the host's own objects, sent back. `stream-snapshot.txt` has their keys.
ECHOED_ARGUMENTS = ("card", "cards", "item", "receipt")


@pytest.fixture
def host(home):
    """A host whose card, item, answer and pane ids are the same in every run."""
    host = RemoteHost(home, "build")
    set_midday_time_zone(home)
    set_midday_time_zone(host)
    host.write_settings(SETTINGS)
    create_repository(host)
    host.run_text("search", "--enable")
    write_finished_session(host)
    create_session(host, "forgotten").add_reply()
    host.write_feed("shop", {"status": "recent", "cost": 1, "savedMinutes": 5, "startedAt": format_timestamp()})
    prompt = {"display": "Fix the lost cart", "timestamp": 1_790_000_000_000, "project": "/srv", "sessionId": "lost"}
    host.write_file(".claude/history.jsonl", json.dumps(prompt) + "\n")
    host.run_text("notify", "Backup done")
    execute_sql(host, "UPDATE items SET id = 'i-update', card = 'claude:live'")
    execute_sql(host, "UPDATE posters SET card = 'claude:live', status = 'Step 1', status_at = unixepoch()")
    with ExitStack() as stack:
        agents, tmux = stack.enter_context(closing(FakeAgents(host))), stack.enter_context(closing(TmuxServer(host)))
        agents.start_claude_in_pane(tmux, create_session(host, "live").add_reply())
        host.run_text("search", "cart")
        yield host


def run_client_commands(home):
    home.run_text("show", "claude:finished", "--json")
    home.run_text("search", "cart")
    home.run_text("usage", "--since", "2026-01-01", "--timezone", "UTC", "--provider", "claude")
    home.run_text("usage", "--search", "cart", "--by", "session")
    home.run_text("send", "claude:finished", "Add tests")
    home.run_text("cancel", "claude:finished")
    home.run_text("inbox", "read", "i-update")
    home.run_text("inbox", "dismiss", "i-update")
    home.run_text("forget", "claude:forgotten")
    statement = """INSERT INTO answers (card, answer, created, changed, status, detail, trace) VALUES
        ('claude:finished@build', CAST('{"text":"Lost"}' AS BLOB), 1, 1, 'uncertain', '', '{"request":"lost"}')"""
    execute_sql(home, statement)
    home.run_text("away", "on")
    execute_sql(home, "DELETE FROM answers")


def run_board_actions(home, host, board, list_methods):
    def press_and_wait(method, *keys):
        board.press_keys(*keys)
        wait_until(lambda: method in list_methods(), describe_failure=board.capture_screen)

    board.wait_for_text("Session live", "AWAY")
    create_session(host, "absence").add_reply()
    board.wait_for_text("Session absence")
    press_and_wait("has_unpriced_since", "w")
    board.press_keys("Escape")
    board.wait_for_text("e economy")
    board.press_keys("/", *"live", "Enter")
    board.wait_for_cursor("Session live")
    press_and_wait("screen", "p")
    board.press_keys("Escape")
    board.wait_until_absent("Live pane")
    press_and_wait("clear_status", "-")
    press_and_wait("read", "m")
    wait_until(lambda: "○" in board.get_selected_lines(), describe_failure=board.capture_screen)
    press_and_wait("clear_read", "X")
    press_and_wait("unread", "m")
    wait_until(lambda: "●" in board.get_selected_lines(), describe_failure=board.capture_screen)
    press_and_wait("snooze", "z", "1")
    board.wait_for_text("· snoozed until")
    press_and_wait("archive", "x")
    board.wait_for_text("· archived")
    press_and_wait("rename", "N", "!", "Enter")
    press_and_wait("restore", "x")


def test_requests_that_the_client_sends(home, host, tmux):
    log = home.write_file("requests.jsonl", "")
    variables = " ".join(f"{name}='{value}'" for name, value in host.environment.items())
    host.set_ssh_script(f'cd {host.path}\ntee -a {log} | env -i {variables} sh -c "exec $1"')
    home.write_settings('hosts = ["build"]')

    def read_requests():
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

    run_client_commands(home)
    run_board_actions(home, host, tmux.start_board(), lambda: {request.get("method") for request in read_requests()})

    lines, first_lines = set(), {}
    for request, line in zip(read_requests(), log.read_text().splitlines(), strict=False):
        name = request.get("method", request["type"])
        if not request.get("read_only"):
            first_lines.setdefault(name, line.replace(str(host.path), RECORDED_HOME))
        arguments = request.get("arguments", {})
        arguments |= {key: "echoed" for key in arguments if key in ECHOED_ARGUMENTS}
        lines.update(path.partition(":")[0] for path in list_key_paths([request], name))
    # Whether a ping is due depends on the duration of the test.
    assert_golden("stream-client-requests.txt", sorted(line for line in lines if not line.startswith("Ping")))
    if IS_UPDATING and not RECORDED_REQUESTS.exists():
        first_lines.pop("Ping", None)
        text = "".join(f"{line}\n" for line in [first_lines.pop("Open"), *first_lines.values()])
        socket = json.loads(first_lines["screen"])["arguments"]["card"]["pane"]["socket"]
        RECORDED_REQUESTS.write_text(text.replace(socket, "/tmp/tmux"))


def test_replies_to_recorded_requests(host):
    """The recording stands for a released client, so it is never rewritten."""
    opening, *calls = RECORDED_REQUESTS.read_text().replace(RECORDED_HOME, str(host.path)).splitlines()
    lines = []
    # A host closes an item only if it is unchanged since the client read it.
    [item] = [call["arguments"]["item"] for call in map(json.loads, calls) if call["method"] == "dismiss"]
    execute_sql(host, "UPDATE items SET updated = ?", item["updated"])
    with closing(StreamClient(host)) as stream:
        stream.write_line(json.dumps(json.loads(opening) | {"zone": host.environment["TZ"]}))
        stream.wait_for_snapshot()
        for call in calls:
            lines += list_key_paths([stream.send_call(call)], json.loads(call)["method"])
        unfiltered = stream.call_method("economy", grouping="session", days=[None, None], zone=None, scope={})
        lines += list_key_paths([unfiltered], "economy(all)")
        tree = stream.call_method("tree", card=stream.cards["claude:finished"], with_diffs=True)
        lines += list_key_paths([tree], "tree(diffs)")
        assert stream.messages[-1].keys() == {"type", "id", "value", "error"}
        stream.wait_until(lambda: any("claude:forgotten" in message.get("gone", ()) for message in stream.messages))
    assert_golden("stream-replies.txt", lines)
    assert execute_sql(host, "SELECT name FROM marks WHERE card = 'claude:live'") == [("!",)]


def test_client_reads_fields_that_the_scenario_lacks(home):
    pane = {"socket": "/tmp/tmux", "id": "%1", "name": "work:1.0"}
    card = {"id": "pi:1", "provider": "pi", "session_id": "1", "title": "T", "state": "unknown", "band": "working"}
    bridge = {"provider": "pi", "path": "/srv/pi", "connected": True, "stale": True}
    update = {
        "type": "Update",
        "cards": [card | {"reason": "", "possible_panes": [pane]}],
        "rest": {"bridges": [bridge]},
    }
    indexing = {"type": "Update", "rest": {"indexing": {"done_bytes": 1, "total_bytes": 2}}, "is_last": False}
    replies = home.write_file("replies.jsonl", f"agent-inbox stream 1\n{json.dumps(indexing)}\n{json.dumps(update)}\n")
    RemoteHost(home, "build").set_ssh_script(f"cat {replies}; cat > /dev/null")
    assert home.get_only_card("--host", "build")["possible_panes"] == [pane]
