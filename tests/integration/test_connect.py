"""`connect` and `disconnect`."""

import json
import os
import re
import subprocess
import tomllib

import pytest

from tests.support.home import COMMAND
from tests.support.waiting import wait_until

AGENT_DIRECTORIES = {"claude": ".claude", "codex": ".codex", "gemini": ".gemini", "pi": ".pi/agent"}


@pytest.fixture
def read_agent_files(home):
    """Create the agents' directories, and return a function that reads their contents."""
    for directory in AGENT_DIRECTORIES.values():
        home.write_file(f"{directory}/settings.json", '{\n  // Mine\n  "theme": "dark"\n}\n')

    def read_contents():
        paths = (
            path for root_name in (".claude", ".codex", ".gemini", ".pi") for path in (home.path / root_name).rglob("*")
        )
        return {path: path.is_file() and path.read_bytes() for path in paths}

    return read_contents


def get_integration_statuses(home):
    return {
        integration["provider"]: (integration["connected"], integration["stale"])
        for integration in home.run_json("sources")["bridges"]
    }


def test_connect_is_idempotent_and_disconnect_restores_all_files(home, read_agent_files):
    before = read_agent_files()
    assert get_integration_statuses(home) == dict.fromkeys(AGENT_DIRECTORIES, (False, False))
    output = home.run_text("connect", "--yes", "--verbose")
    connected = read_agent_files()
    assert before.items() < connected.items()
    assert all(content.decode().strip() in output for _, content in connected.items() - before.items() if content)
    assert get_integration_statuses(home) == dict.fromkeys(AGENT_DIRECTORIES, (True, False))
    assert "Skipped the status line" in output
    assert home.run_text("connect").count("already connected") == 4
    assert read_agent_files() == connected
    home.run_text("disconnect")
    assert read_agent_files() == before
    assert home.run_text("disconnect") == "Nothing was connected.\n"


def test_connect_requires_confirmation(home, tmux, read_agent_files):
    before = read_agent_files()
    assert "nothing was written" in home.run_expecting_error("connect")
    for response_key, is_written in (("n", False), ("y", True)):
        assert read_agent_files() == before
        pane = tmux.start_pane(COMMAND, "connect", "Claude", size=(200, 200))
        pane.wait_for_text("PermissionRequest", "Apply these changes?")
        assert not pane.has_text("hook claude-permission")
        pane.press_keys("v", "Enter")
        pane.wait_for_text("hooks/hooks.json (new file)", "hook claude-permission")
        assert read_agent_files() == before
        pane.press_keys(response_key, "Enter")
        wait_until(lambda: not pane.is_open)  # noqa: B023
        assert get_integration_statuses(home) == dict.fromkeys(AGENT_DIRECTORIES, (False, False)) | {
            "claude": (is_written, False)
        }


def test_connect_summarizes_each_agent_and_dry_run_writes_nothing(home, read_agent_files):
    home.write_file(".claude/settings.json", '{"env": {"KEY": "secret-1"}}')
    home.write_file(".codex/config.toml", 'token = "secret-2"')
    before = read_agent_files()
    summary = home.run_text("connect", "--dry-run", "--yes")
    assert [len(block.splitlines()) for block in summary.split("\n\n")] == [4, 3, 6, 3, 3, 1]
    for expected in "Creates skills/agent-inbox/ (3 files)", "Edits config.toml", "Edits settings.json":
        assert expected in summary
    assert summary.count("without a prompt") == 3
    details = home.run_text("connect", "--dry-run", "--verbose")
    assert "secret-" not in details
    assert read_agent_files() == before
    home.run_text("connect", "--yes")
    changed_paths = {path for path, content in read_agent_files().items() - before.items() if content}
    assert {home.path / name for name in re.findall(r"^--- ~/(\S+)", details, re.MULTILINE)} == changed_paths


def test_disconnect_dry_run_predicts_each_file(home, read_agent_files):
    home.write_file(".codex/config.toml", 'model = "gpt"\n')
    home.run_text("connect", "--yes")
    home.write_file(".gemini/extensions/agent-inbox/commands/mine.toml", "")
    script = home.path / ".pi/agent/extensions/agent-inbox.js"
    script.write_text(script.read_text() + "console.log(1);")
    before = read_agent_files()
    assert "Would remove skills/agent-inbox/ (3 files)" in home.run_text("disconnect", "--dry-run")
    prediction = home.run_text("disconnect", "--dry-run", "--verbose")
    assert "Would back up your edited agent-inbox.js" in prediction
    assert read_agent_files() == before
    home.run_text("disconnect")
    after = read_agent_files()
    assert {home.path / name: verb for verb, name in re.findall(r"Would (\w+) ~/(\S+)", prediction)} == {
        path: "restore" if path in after else "remove" for path, content in before.items() - after.items() if content
    }


def test_symlinked_directory_and_its_other_entries_are_preserved(home, read_agent_files):
    home.write_file("dotfiles/skills/mine/SKILL.md", "Mine")
    (link := home.path / ".claude/skills").symlink_to(home.path / "dotfiles/skills")
    home.run_text("connect", "claude", "--yes")
    assert sorted(os.listdir(link)) == ["agent-inbox", "mine"]
    home.run_text("disconnect", "claude")
    assert (link.is_symlink(), os.listdir(link)) == (True, ["mine"])


def test_stale_integration_is_detected_and_updated(home, read_agent_files):
    home.run_text("connect", "--yes")
    hooks_path = home.path / ".claude/skills/agent-inbox/hooks/hooks.json"
    hooks_path.write_text(hooks_path.read_text().replace("/bin/python", "/bin/gone"))
    assert get_integration_statuses(home)["claude"] == (True, True)
    assert "agent-inbox connect" in home.get_diagnostics()[str(home.path / ".claude")]
    [[hook]] = (group["hooks"] for group in json.loads(hooks_path.read_text())["hooks"]["PermissionRequest"])
    result = subprocess.run(hook["command"], shell=True, env=home.environment, input=b"{}", capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    home.run_text("connect", "--yes")
    assert get_integration_statuses(home)["claude"] == (True, False)


def test_connect_reports_a_missing_or_unknown_agent(home):
    assert "found no directory for gemini" in home.run_expecting_error("connect", "gemini")
    assert "unknown agent `cursor`" in home.run_expecting_error("connect", "cursor", exit_code=2)
    assert not (home.path / ".gemini").exists()


CODEX_CONFIGS = [
    b"",
    b'model = "gpt"',
    b'# Mine \xc3\xa9\r\nmodel = "gpt"\r\n\r\n[tui]\r\nx = 1\r\n',
    b'\xef\xbb\xbfmodel = "gpt"\n\n\n',
    b'[mcp_servers.mail]\ncommand = "mail" # Keep\n[tui]\nx = [\n  1,\n]\n# The end\n',
    b'mcp_servers.mail.command = "mail"\n',
]


@pytest.mark.parametrize("original", CODEX_CONFIGS)
def test_codex_config_is_restored_byte_for_byte(home, original):
    target_path = home.write_file("dotfiles/codex.toml", original)
    target_path.chmod(0o640)
    (link := home.make_directory(".codex") / "config.toml").symlink_to(target_path)
    home.run_text("connect", "codex", "--yes")
    assert tomllib.loads(target_path.read_text("utf-8-sig"))["mcp_servers"]["agent-inbox"]["args"][-1] == "mcp"
    assert "already connected" in home.run_text("connect", "codex")
    home.run_text("disconnect")
    assert (target_path.read_bytes(), link.is_symlink(), target_path.stat().st_mode & 0o777) == (original, True, 0o640)


def test_codex_config_additions_after_connect_are_preserved(home):
    config = home.write_file(".codex/config.toml", 'model = "gpt"\n')
    home.run_text("connect", "--yes")
    config.write_text(config.read_text().replace("/bin/python", "/bin/gone") + '\n# Later\n[projects."/a"]\nx = 1\n')
    assert get_integration_statuses(home) == {"codex": (True, True)}
    home.run_text("connect", "--yes")
    assert get_integration_statuses(home) == {"codex": (True, False)}
    home.run_text("disconnect")
    assert config.read_text() == 'model = "gpt"\n\n# Later\n[projects."/a"]\nx = 1\n'


@pytest.mark.parametrize(
    ("text", "expected_message"), [("model = ", "not valid TOML"), ("mcp_servers = {}", "cannot edit")]
)
def test_uneditable_config_is_unchanged(home, text, expected_message):
    config = home.write_file(".codex/config.toml", text)
    assert expected_message in (error := home.run_expecting_error("connect", "--yes")) and str(config) in error
    assert (config.read_text(), get_integration_statuses(home)) == (text, {"codex": (False, False)})


STATUS_LINE_INPUT = (
    '{"session_id": "a", "rate_limits": {"five_hour": {"used_percentage": 42, "resets_at": 4000000000}}}\n\n'
)


@pytest.mark.parametrize(
    "original",
    [
        None,
        "{}",
        '\ufeff{\r\n\t"theme": "dark"\r\n}',
        '{"note": "cat", "statusLine": {"type": "command", "command": "cat", "padding": 1}}',
        r"""{"statusLine":{"command":"printf '\\033[1m%s é\u00e9' \"$(wc -c)\"; exit 3 # mine","type":"command"}}""",
    ],
)
def test_status_line_is_wrapped_with_its_output_unchanged(home, original):
    path = (
        home.write_file(".claude/settings.json", original)
        if original
        else home.make_directory(".claude") / "settings.json"
    )

    def run_status_line():
        status_line = json.loads(path.read_text("utf-8-sig")).get("statusLine") if path.exists() else None
        command = status_line["command"] if status_line else ":"
        result = subprocess.run(
            command, shell=True, env=home.environment, input=STATUS_LINE_INPUT.encode(), capture_output=True
        )
        return result.returncode, result.stdout, result.stderr

    before = run_status_line()
    home.run_text("connect", "--yes", "--no-status-line")
    assert (path.read_bytes().decode() if path.exists() else None) == original
    home.run_text("connect", "--yes")
    assert run_status_line() == before
    [window] = wait_until(lambda: home.run_json("usage", "--show", "quota")["quota"])
    assert (window["provider"], window["window_minutes"], window["used_percent"]) == ("claude", 300, 42)
    path.write_bytes(path.read_bytes().replace(b"/bin/python", b"/bin/gone"))
    assert (run_status_line(), get_integration_statuses(home)["claude"]) == (before, (True, True))
    home.run_text("connect", "--yes")
    assert get_integration_statuses(home)["claude"] == (True, False)
    home.run_text("disconnect")
    assert (path.read_bytes().decode() if path.exists() else None) == original
