"""Building `ssh` commands, and classifying their failures."""

import os
import shlex
import time
from typing import NamedTuple

from agent_inbox.remote.proxy_shell import build_shell_variables
from agent_inbox.settings import HostSettings
from agent_inbox.text import truncate_line

# A master would end the user's other sessions when it closes; an existing one is still used.
# `ssh` refuses a command for a host that has a `RemoteCommand`.
_COMMON_OPTIONS = ("-o", "ControlMaster=no", "-o", "RemoteCommand=none")
# The stream must never wait at a prompt, and must not take ports that the user's own logins forward.
_STREAM_OPTIONS = ("-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "ClearAllForwardings=yes")


class ConnectionFailure(NamedTuple):
    message: str
    needs_user_action: bool = False
    """True if an immediate retry would fail too, and could lock the user out."""


def build_stream_command(host: HostSettings) -> list[str]:
    return ["ssh", "-T", *_COMMON_OPTIONS, *_STREAM_OPTIONS, "--", host.name, f"{host.command} stream"]


def build_environment() -> dict[str, str]:
    """Return the environment for `ssh`, in which no child `ssh` becomes a ControlMaster or opens a password dialog."""
    return os.environ | {"SSH_ASKPASS_REQUIRE": "never"} | build_shell_variables()


def build_remote_command(host_name: str, command: str) -> str:
    """Return a shell command that runs `command` in a terminal on `host_name`."""
    return shlex.join(("ssh", "-t", host_name, *_COMMON_OPTIONS, command))


def get_local_time_zone() -> str:
    zone_name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]
    offset_minutes = -time.localtime().tm_gmtoff // 60
    sign = "-" if offset_minutes < 0 else ""
    return os.environ.get("TZ") or zone_name or f"LOC{sign}{abs(offset_minutes) // 60}:{abs(offset_minutes) % 60:02}"


def classify_failure(host_name: str, exit_code: int | None, stderr: str) -> ConnectionFailure:
    last_line = truncate_line(next((line for line in reversed(stderr.splitlines()) if line.strip()), ""))
    if "IDENTIFICATION HAS CHANGED" in stderr:
        return ConnectionFailure(f"its host key has changed; run `ssh {host_name}` and read the warning", True)
    if "Host key verification failed" in stderr:
        return ConnectionFailure(f"its host key is not known; run `ssh {host_name}` once, and check it", True)
    if exit_code == 255 and "Permission denied" in stderr:
        return ConnectionFailure(
            "it requires a password or another key, and prompts are disabled; use ssh-agent or a ControlMaster", True
        )
    if exit_code in (126, 127):
        return ConnectionFailure("agent-inbox is not found there; install it, or set this host's `command`", True)
    if "No such command 'stream'" in stderr:
        return ConnectionFailure("its Agent Inbox is too old; upgrade it", True)
    return ConnectionFailure(
        last_line.removeprefix("agent-inbox: ") if exit_code and last_line else "the connection was closed"
    )
