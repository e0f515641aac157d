"""Logging never raises, even if the logged failure also prevents imports."""

import subprocess
import sys

SCRIPT = """
import resource
from agent_inbox.log import suppress_and_log

resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
with suppress_and_log("open a file", OSError):
    open("/dev/null")
"""


def test_logging_without_a_free_descriptor_does_not_raise(home):
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=home.path, env=home.environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
