"""Run Python inside `isolated`, with this checkout and the real agents mounted: `-m tests.lab.sandbox ARG...`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab import install

REPOSITORY_ROOT = Path(__file__).parents[2].resolve()
SANDBOX_VARIABLE = "AGENT_INBOX_SANDBOX"


def run_isolated(home, *command, visible_paths=(), **options):
    mounted_paths = (REPOSITORY_ROOT, install.INSTALL_DIRECTORY, Path(sys.base_prefix), *visible_paths)
    variables = {
        SANDBOX_VARIABLE: "1",
        "AGENT_INBOX_LAB": install.INSTALL_DIRECTORY,
        "PYTHONPATH": REPOSITORY_ROOT,
        "PATH": f"{install.PATH}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    }
    return subprocess.run(
        [
            Path(__file__).with_name("isolated"),
            home,
            *(f"{name}={value}" for name, value in variables.items()),
            *command,
        ],
        env={
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
            "KEEP": ":".join(str(path) for path in mounted_paths if path.exists()),
        },
        **options,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_home:
        sys.exit(run_isolated(scratch_home, "env", "-C", REPOSITORY_ROOT, sys.executable, *sys.argv[1:]).returncode)
