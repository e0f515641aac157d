"""File and network system calls of a full run, and sanitization of untrusted text in all output."""

import csv
import json
import re

import pytest

from tests.support.programs import require_programs
from tests.support.transcripts import TRANSCRIPT_CLASSES, UNSAFE_TEXT, ClaudeTranscript, is_sanitized, write_single_turn
from tests.support.waiting import wait_until

CREDENTIAL_PATHS = (
    ".claude/.credentials.json",
    ".claude/sessions/1.abc.key",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".pi/agent/auth.json",
)
WRITE_SYSCALL_PATTERN = (
    r"O_WRONLY|O_RDWR|O_CREAT|^\d+ +(?:mkdir|rename|unlink|link|symlink|[fl]?ch(?:mod|own)|truncate|utime|rmdir)"
)


@require_programs("strace")
def test_full_run_opens_no_credentials_or_network_and_modifies_no_agent_files(home, tmux, fake_agents):
    home.run_git("shop", "init")
    for agent in TRANSCRIPT_CLASSES:
        write_single_turn(agent, home, agent.display_name)
    session = ClaudeTranscript(home).add_prompt("Live").add_edit("cart.py").add_reply()
    fake_agents.start_claude_in_pane(tmux, session)
    for name in ("codex", "pi", "node"):
        fake_agents.start_process(name)
    for name in CREDENTIAL_PATHS:
        home.write_file(name, "{}")
    (home.path / ".pi/agent/settings.json").symlink_to("auth.json")
    (home.path / ".gemini/settings.json").symlink_to("oauth_creds.json")
    (session.path.parent / "link.jsonl").symlink_to(home.path / CREDENTIAL_PATHS[0])
    commands = [
        "search --enable",
        "sources",
        "usage --show all",
        f"show {session.id} --git-diff",
        "notify Hi",
        "status",
        "",
    ]
    script = " && ".join(f"{home.command} {arguments}" for arguments in commands)
    trace_path = home.path / "trace"
    pane = tmux.start_pane("strace", "-fy", "-e", "trace=%file,%network", "-o", trace_path, "sh", "-c", script)
    pane.wait_for_text("? help", timeout=90)
    for keys, text in (
        ("/Live\r", "1"),
        ("]", "cart.py"),
        ("]]]", "other session"),
        ("e", "By session"),
        ("es", "~/.codex"),
    ):
        pane.type_text(keys)
        pane.wait_for_text(text)
    pane.type_text("q")
    wait_until(lambda: not pane.is_open)

    calls = trace_path.read_text().splitlines()
    open_calls = [call for call in calls if re.match(r"\d+ +(?:<\.\.\. )?open", call)]
    assert any(str(session.path) in call for call in open_calls)
    assert any("socket(AF_UNIX" in call for call in calls)
    assert [call for call in calls if "AF_INET" in call] == []
    assert [call for call in open_calls if any(name in call for name in CREDENTIAL_PATHS)] == []
    assert [call for call in open_calls if re.search(r"/proc/\d+/(?:cmdline|environ)", call)] == []
    assert [
        call
        for call in calls
        if re.search(WRITE_SYSCALL_PATTERN, call) and re.search(r"/\.(?:claude|codex|gemini|pi)\b", call)
    ] == []


def append_suffix(value, suffix, excluded_keys=()):
    """Return `value` with `suffix` appended to every nested string, except those under `excluded_keys`."""
    if isinstance(value, dict):
        return {
            key: child if key in excluded_keys else append_suffix(child, suffix, excluded_keys)
            for key, child in value.items()
        }
    if isinstance(value, list):
        return [append_suffix(child, suffix, excluded_keys) for child in value]
    return value + suffix if isinstance(value, str) else value


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi"])
def test_unsafe_text_in_every_recording_field_is_sanitized(home, tmux, agent):
    home.copy_test_data(f"recordings/{agent}/tools")
    structural_keys = {"type", "role", "kind", "timestamp", "startTime", "lastUpdated", "name", "toolName", "status"}
    structural_keys |= {"stop_reason", "stopReason", "subtype", "source", "sessionId", "session_id", "id", "arguments"}
    structural_keys |= {
        "tool_use_id",
        "toolCallId",
        "call_id",
        "turn_id",
        "uuid",
        "parentUuid",
        "parentId",
        "thread_id",
    }
    for path in home.path.rglob("*.jsonl"):
        records = [
            append_suffix(json.loads(line), f" $(touch ran) {UNSAFE_TEXT}", structural_keys)
            for line in path.read_text().splitlines()
        ]
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    home.run_text("search", "--enable")
    card_id = home.list_cards()[0]["id"]
    usage_commands = (["usage", "--show", "all", "--by", grouping] for grouping in ("model", "project", "session"))
    for command in (
        ["list", "--all"],
        ["show", card_id],
        ["explain", card_id],
        ["search", "end"],
        ["sources"],
        *usage_commands,
    ):
        assert is_sanitized(home.run_text(*command))
        assert is_sanitized(json.dumps(home.run_json(*command), ensure_ascii=False))
    # Only Gemini CLI stores the workspace outside the transcript. The other resume commands would be unprintable.
    if agent == "gemini":
        assert (
            home.run_text("resume", card_id)
            == f"cd /home/dev/projects/shop && gemini --resume {card_id.partition(':')[2]}\n"
        )
    else:
        assert "it has no transcript" in home.run_expecting_error("resume", card_id)
    for grouping in ("model", "project", "session"):
        table = home.run_text("usage", "--csv", "--by", grouping)
        assert is_sanitized(table)
        assert not any(cell.startswith(("=", "+", "-", "@")) for row in csv.reader(table.splitlines()) for cell in row)
    assert "[red]a[/tmp/x]" in home.run_text("show", card_id)

    tmux("set", "-s", "set-clipboard", "on")
    board = tmux.start_board(size=(200, 50))
    board.wait_for_text("[red]a[/tmp/x]")
    for key in "]]]]e":
        board.press_keys(key)
        assert "failed with" not in board.wait_for_stable_screen()
    assert (tmux("list-buffers"), list(home.path.rglob("ran"))) == ("", [])
