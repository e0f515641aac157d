"""The user's status line in the real Claude Code, after `connect` has wrapped it."""

import json

import pytest

pytestmark = pytest.mark.live


def test_wrapped_status_line_output_is_unchanged(lab):
    status_line = {"type": "command", "command": "printf 'Mine in %s' $(grep -o '/home/dev/project' | head -1)"}
    settings = lab.home.write_file(".claude/settings.json", json.dumps({"statusLine": status_line}))
    lab.connect_agent("claude")
    assert "claude-status" in settings.read_text()
    lab.start_claude().wait_for_text("Mine in /home/dev/project")
