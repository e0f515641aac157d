import subprocess
import sys

from agent_inbox.delivery.sender import acquire_sender_lock
from tests.support.hosts import RemoteHost
from tests.support.transcripts import ClaudeTranscript

SHORT_TIMEOUT_SCRIPT = """
from agent_inbox.__main__ import main
from agent_inbox.delivery import sender
sender.LOCK_TIMEOUT_SECONDS = 0.2
main()
"""


def test_remote_answer_is_not_sent_without_the_sender_lock(home):
    home.write_settings('hosts = ["far"]')
    remote_host = RemoteHost(home)
    transcript = ClaudeTranscript(remote_host).add_turn()
    command = [sys.executable, "-c", SHORT_TIMEOUT_SCRIPT, "send", transcript.id, "Go on"]

    def send():
        return subprocess.run(command, cwd=home.path, env=home.environment, capture_output=True, text=True, timeout=60)

    home.run_text("list")
    with acquire_sender_lock(home.data_directory, f"{transcript.id}@far") as is_acquired:
        assert is_acquired
        result = send()
    assert (result.returncode, "is still being sent" in result.stderr) == (1, True)
    assert remote_host.get_only_card()["answer"] is None
    assert send().stdout.startswith("Queued")
