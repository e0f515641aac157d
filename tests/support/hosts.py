"""Remote hosts without a network: a fake `ssh` on PATH runs the command in another scratch home."""

import contextlib
import shlex
from pathlib import Path

import psutil

from tests.support.home import COMMAND, Home

_SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
exec sh "$(dirname "$0")/$2.sh" "$3"
"""


class RemoteHost(Home):
    def __init__(self, local_home, name="far"):
        super().__init__(local_home.path.parent / name)
        self.local_home, self.name = local_home, name
        local_home.write_file("ssh/ssh", _SSH).chmod(0o755)
        self.environment["PATH"] = f"{Path(COMMAND).parent}:{self.environment['PATH']}"
        local_home.environment["PATH"] = f"{local_home.path}/ssh:{local_home.environment['PATH']}"
        self.enable_login()

    def set_ssh_script(self, script):
        """Set the shell script that `ssh NAME COMMAND` runs for this host."""
        self.local_home.write_file(f"ssh/{self.name}.sh", script)

    def enable_login(self, setup_script=""):
        variables = shlex.join(f"{name}={value}" for name, value in self.environment.items())
        self.set_ssh_script(f'{setup_script}\ncd {self.path}\nexec env -i {variables} sh -c "exec $1"')

    def list_stream_processes(self):
        processes = []
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[-1:] == ["stream"] and process.cwd() == str(self.path):
                    processes.append(process)
        return processes

    def simulate_outage(self):
        self.set_ssh_script("echo 'ssh: connect to host far port 22: Connection refused' >&2; exit 255")
        for process in self.list_stream_processes():
            process.kill()
