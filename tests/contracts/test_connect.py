"""The files that `connect` writes, and the effect of each command line in them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import closing

import pytest

from tests.contracts.golden_files import assert_golden, list_key_paths
from tests.contracts.json_lines import JsonLinesProcess, McpClient
from tests.support.inbox import execute_sql, list_items
from tests.support.transcripts import ClaudeTranscript, PiTranscript
from tests.support.waiting import wait_until

AGENT_ROOTS = (".claude", ".codex", ".gemini", ".pi/agent")
HOOK_FILES = {
    "claude": ".claude/skills/agent-inbox/hooks/hooks.json",
    "gemini": ".gemini/extensions/agent-inbox/hooks/hooks.json",
}


def list_agent_files(home):
    return sorted(path for root in AGENT_ROOTS for path in (home.path / root).rglob("*") if path.is_file())


def connect_agents(home):
    for root in AGENT_ROOTS:
        home.make_directory(root)
    home.write_file(".claude/settings.json", '{"statusLine": {"type": "command", "command": "echo mine"}}')
    home.run_text("connect", "--yes")


@pytest.fixture(params=["current", "first-release"])
def connected_home(request, home):
    if request.param == "current":
        connect_agents(home)
    else:
        for path in list_agent_files(home.copy_test_data("connected-first-release")):
            text = path.read_text().replace("/opt/first-release/bin/python", sys.executable)
            path.write_text(text.replace("/home/dev", str(home.path)))
    return home


def read_json(home, path):
    return json.loads((home.path / path).read_text())


def get_hook_command(home, provider, event, group_index=-1):
    return read_json(home, HOOK_FILES[provider])["hooks"][event][group_index]["hooks"][0]["command"]


def run_shell(home, command, payload, shell="sh", **variables):
    environment = home.environment | variables
    options = {"cwd": home.path, "env": environment, "capture_output": True, "text": True, "timeout": 60}
    return subprocess.run([shell, "-c", command], input=json.dumps(payload), check=True, **options).stdout


def get_pi_settings(home):
    source = (home.path / ".pi/agent/extensions/agent-inbox.js").read_text()
    return json.loads(re.search(r"tools } = (.*);\n", source)[1])


def test_installed_files(home):
    connect_agents(home)
    version = home.run_json("--version")["agent_inbox"]
    lines = []
    for path in list_agent_files(home):
        text = re.sub(rf"{re.escape(os.path.dirname(sys.executable))}/python[\d.]*", "PYTHON", path.read_text())
        text = text.replace(str(home.path), "/home/dev").replace(f'"{version}"', '"VERSION"')
        lines += [f"==> {path.relative_to(home.path)}", *text.splitlines()]
    assert_golden("connect-files.txt", lines)
    record = (home.data_directory / "connections.json").read_text().replace(str(home.path), "~")
    assert_golden("connect-record.txt", list_key_paths([json.loads(record)]))


def test_claude_permission_hook_returns_the_answer(connected_home, fake_agents):
    home, tool_input = connected_home, {"command": "make all"}
    session = ClaudeTranscript(home)
    registry = fake_agents.start_claude(session)
    session.add_prompt().add_call("Bash", tool_input)
    registry.set_status("waiting", "permission prompt")
    command = ["sh", "-c", get_hook_command(home, "claude", "PermissionRequest")]
    with closing(JsonLinesProcess(home, command, CLAUDE_PID=str(registry.pid))) as hook:
        hook.write_message(
            session_id=session.session_id, transcript_path=str(session.path), tool_name="Bash", tool_input=tool_input
        )
        hook.process.stdin.close()
        wait_until(lambda: hook.process.poll() is not None or home.get_only_card()["route"] == "hook")
        home.run_text("answer", session.id, "--ask", "toolu_1", "--choice", "allow", "--wait", 0)
        expected = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
        assert json.loads(hook.read_line()) == {"hookSpecificOutput": expected}


def test_session_start_hooks_bind_the_process_to_its_session(connected_home, fake_agents):
    home, pid = connected_home, fake_agents.start_process("claude").pid
    run_shell(home, get_hook_command(home, "claude", "SessionStart"), {"session_id": "one"}, CLAUDE_PID=str(pid))
    node = shutil.copy(shutil.which("sh"), home.path / "node")
    command = get_hook_command(home, "gemini", "SessionStart")
    node_pid = int(run_shell(home, f"{command}; echo $$", {"session_id": "two"}, shell=node))
    assert dict(execute_sql(home, "SELECT session, pid FROM ties")) == {"claude:one": pid, "gemini:two": node_pid}


def test_away_hooks_notify_the_agent_and_defer_its_questions(connected_home):
    home = connected_home
    home.run_text("away", "on")
    notice_events = {"claude": ("PostToolUse", "UserPromptSubmit"), "gemini": ("AfterTool", "BeforeAgent")}
    for provider, events in notice_events.items():
        for event in events:
            payload = {"session_id": event, "hook_event_name": event}
            output = json.loads(run_shell(home, get_hook_command(home, provider, event), payload))["hookSpecificOutput"]
            assert output["hookEventName"] == event
            assert "The user is away" in output["additionalContext"]

    questions = [{"question": "Region?", "options": [{"label": "East"}]}]
    payload = {"session_id": "one", "cwd": str(home.path), "tool_input": {"questions": questions}}
    claude = json.loads(run_shell(home, get_hook_command(home, "claude", "PreToolUse"), payload))["hookSpecificOutput"]
    gemini = json.loads(run_shell(home, get_hook_command(home, "gemini", "BeforeTool"), payload))
    item_ids = {item["session"]: item["id"] for item in list_items(home, "--source", "away")}
    assert (claude["permissionDecision"], gemini["decision"]) == ("deny", "deny")
    assert item_ids["claude:one"] in claude["permissionDecisionReason"]
    assert item_ids["gemini:one"] in gemini["reason"]
    own_tools = json.loads(run_shell(home, get_hook_command(home, "claude", "PreToolUse", 0), {}))
    assert own_tools["hookSpecificOutput"]["permissionDecision"] == "allow"


def test_status_line_records_the_quota(connected_home):
    home = connected_home
    payload = {"session_id": "one", "rate_limits": {"five_hour": {"used_percentage": 41, "resets_at": 4102444800}}}
    assert run_shell(home, read_json(home, ".claude/settings.json")["statusLine"]["command"], payload) == "mine\n"
    wait_until(lambda: list(home.data_directory.glob("quota-*.json")))
    [window] = home.run_json("usage", "--show", "quota")["quota"]
    assert (window["provider"], window["window_minutes"], window["used_percent"]) == ("claude", 300, 41)


def test_mcp_command_posts_an_item(connected_home):
    home = connected_home
    servers = [
        read_json(home, ".claude/skills/agent-inbox/.mcp.json")["mcpServers"]["agent-inbox"],
        read_json(home, ".gemini/extensions/agent-inbox/gemini-extension.json")["mcpServers"]["agent-inbox"],
        tomllib.loads((home.path / ".codex/config.toml").read_text())["mcp_servers"]["agent-inbox"],
    ]
    [command] = {(server["command"], *server["args"]) for server in servers}
    with closing(McpClient(home, command, **servers[0]["env"])) as client:
        client.initialize_session()
        client.call_tool("notify_human", message="Built")
    assert [(item["title"], item["source"]) for item in list_items(home)] == [("Built", "mcp")]


def test_pi_hook_serves_the_extension(connected_home):
    home = connected_home
    session, settings = PiTranscript(home).add_prompt().add_reply(), get_pi_settings(home)
    command = [*settings["command"], "hook", "pi", session.session_id]
    with closing(JsonLinesProcess(home, command, **settings["environment"])) as hook:
        hook.write_message(state="busy", dialog="Continue?")
        hook.write_message(call="call-1", tool="notify_human", arguments={"message": "Built"})
        result = json.loads(hook.read_line())
        assert result == {"call": "call-1", "text": result["text"], "is_error": False}
        assert execute_sql(home, "SELECT session, state, dialog FROM ties") == [(session.id, "busy", "Continue?")]
        assert execute_sql(home, "SELECT source FROM items") == [("extension",)]
        home.write_file(".local/share/agent-inbox/away", "")
        assert "The user is away" in json.loads(hook.read_line())["note"]
