"""The check that only the user answers agents holds when an observer is missing or fails."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.transcripts import ClaudeTranscript, CodexTranscript

# Runs the real command while the method `argv[1]` raises an error.
FAILURE_INJECTION_SCRIPT = """
import sys
from unittest.mock import patch
from agent_inbox.__main__ import main

with patch("agent_inbox." + sys.argv.pop(1), side_effect=ValueError):
    main()
"""


def switch_away_with_failure(home, failing_method, **variables):
    return subprocess.run(
        [sys.executable, "-c", FAILURE_INJECTION_SCRIPT, failing_method, "away", "on"],
        cwd=home.path,
        env=home.environment | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="on macOS, pi's process has another name")
def test_agent_whose_root_does_not_exist_is_rejected(home):
    agent_path = shutil.copy(shutil.which("sh"), home.make_directory("bin") / "pi")
    master, slave = os.openpty()
    with open(master), open(slave):
        # A session leader acquires the first terminal that it opens.
        script = f': <{os.ttyname(slave)}; "$@"; exit'
        error = home.run_expecting_error("away", "on", wrapper=["setsid", "--wait", agent_path, "-c", script, "-"])
    assert "runs inside the session pi:" in error


def test_caller_is_rejected_if_an_observer_cannot_be_created(home):
    ClaudeTranscript(home).add_turn()
    result = switch_away_with_failure(home, "providers.claude.observer.ClaudeObserver.__init__")
    assert result.returncode == 1 and "cannot identify the caller" in result.stderr


def test_sandboxed_caller_is_rejected_if_its_observer_fails(home):
    thread = CodexTranscript(home)
    thread.add_prompt()
    result = switch_away_with_failure(
        home, "providers.codex.observer.CodexObserver.observe_sessions", CODEX_SESSION_ID=thread.session_id
    )
    assert result.returncode == 1 and "cannot identify the caller" in result.stderr
