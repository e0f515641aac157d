"""The diagnostic log."""

import stat
import subprocess
import sys

from tests.support.transcripts import ClaudeTranscript

PRIVATE_TEXT = "text of a transcript"
FAILING_COMMAND_SCRIPT = f"""
import pkgutil, sys
from agent_inbox.__main__ import main

def fail(*arguments, **options):
    raise ValueError("{PRIVATE_TEXT}")

owner, _, name = sys.argv.pop(1).rpartition(".")
setattr(pkgutil.resolve_name("agent_inbox." + owner), name, fail)
main()
"""
FLOOD_SCRIPT = """
from agent_inbox.log import log_exception
for index in range(20_000):
    log_exception("flood", type(f"Error{index}", (Exception,), {})())
"""


def run_python(home, script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, cwd=home.path, env=home.environment, capture_output=True, text=True, timeout=60)


def get_log_path(home):
    return home.data_directory / "agent-inbox.log"


def test_normal_use_logs_nothing(home, fake_agents):
    transcript = ClaudeTranscript(home).add_turn()
    fake_agents.start_claude(transcript)
    for arguments in (["list"], ["show", transcript.id], ["usage"], ["status"], ["sources"], ["notify", "Done"]):
        home.run_text(*arguments)
    home.run_text("hook", "claude-status", home.data_directory, home.path, stdin_text='{"session_id": "1"}')
    assert not get_log_path(home).exists()


def test_hook_failure_is_silent_and_logged_without_its_input(home):
    result = home.run_command("hook", "claude-start", stdin_text=PRIVATE_TEXT)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    log_text = get_log_path(home).read_text()
    assert "run a hook: JSONDecodeError" in log_text and "handle_session_start" in log_text
    assert PRIVATE_TEXT not in log_text
    assert stat.S_IMODE(get_log_path(home).stat().st_mode) == 0o600
    assert stat.S_IMODE(home.data_directory.stat().st_mode) == 0o700


def test_failing_observer_makes_only_its_sessions_unknown(home, fake_agents):
    transcript = ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"})
    fake_agents.start_claude(transcript, "busy")
    home.copy_test_data("recordings/pi/tools")
    target = "providers.claude.observer:ClaudeObserver.observe_sessions"
    lines = run_python(home, FAILING_COMMAND_SCRIPT, target, "list", "--all").stdout
    assert "unknown" in lines and "ended" in lines and "working" not in lines
    sources = " ".join(run_python(home, FAILING_COMMAND_SCRIPT, target, "sources").stdout.split())
    assert "cannot be observed: it failed with ValueError" in sources
    log_text = get_log_path(home).read_text()
    assert "observe a provider's sessions: ValueError" in log_text and PRIVATE_TEXT not in log_text


def test_log_size_is_capped(home):
    assert run_python(home, FLOOD_SCRIPT).returncode == 0
    sizes = [path.stat().st_size for path in home.data_directory.glob("agent-inbox.log*")]
    assert len(sizes) == 2 and 256 << 10 <= max(sizes) < 257 << 10
    assert "Error19999" in get_log_path(home).read_text()


def test_unwritable_log_changes_nothing(home):
    get_log_path(home).mkdir(parents=True)
    result = home.run_command("hook", "claude-start", stdin_text="{")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
