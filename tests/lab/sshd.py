"""A real sshd that logs in to a scratch home. This runs only inside the sandbox."""

import itertools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.lab.sandbox import SANDBOX_VARIABLE
from tests.support.home import COMMAND
from tests.support.waiting import wait_until

_PORTS = itertools.count(2200)


class Sshd:
    """`ssh NAME` in `local_home` connects to `remote_home`."""

    def __init__(self, local_home, remote_home, name="far"):
        assert os.environ.get(SANDBOX_VARIABLE), "use `make test-live`"
        assert shutil.which("sshd"), "install openssh-server"
        self.directory, port = local_home.make_directory(f"ssh/{name}"), next(_PORTS)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / key], check=True)
        self.known_hosts, self.authorized_keys = self.directory / "known_hosts", self.directory / "user.pub"
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {(self.directory / 'host.pub').read_text()}")
        variables = remote_home.environment | {"PATH": f"{Path(COMMAND).parent}:{remote_home.environment['PATH']}"}
        (self.directory / "banner").write_text("Authorized use only\n")
        (self.directory / "server").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {self.directory}/host
            AuthorizedKeysFile {self.authorized_keys}
            Banner {self.directory}/banner
            PidFile {self.directory}/pid
            StrictModes no
            PermitRootLogin yes
            PermitUserRC no
            SetEnv {" ".join(map("=".join, variables.items()))}
        """)
        (self.directory / "client").write_text(f"""
            Host {name}
            HostName 127.0.0.1
            Port {port}
            IdentityFile {self.directory}/user
            UserKnownHostsFile {self.known_hosts}
        """)
        # ssh reads its configuration from the account's home directory, not from $HOME.
        config = local_home.write_file("ssh/config", f"Include {local_home.path}/ssh/*/client\n")
        local_home.write_file("ssh/ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"').chmod(0o755)
        local_home.environment["PATH"] = f"{local_home.path}/ssh:{os.environ['PATH']}"
        sshd_command = shlex.join([shutil.which("sshd"), "-D", "-f", f"{self.directory}/server"])
        mount_command = "mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd"
        subprocess.Popen(["unshare", "--mount", "sh", "-c", f"{mount_command} && exec {sshd_command}"])
        wait_until((self.directory / "pid").exists)

    def configure_client(self, *lines):
        """Add options to this host's section of the user's SSH configuration."""
        with (self.directory / "client").open("a") as config:
            config.write("\n".join(("", *lines, "")))
