"""The command lines, hook entries and server entries through which an agent runs Agent Inbox."""

import os
import shlex
import sys
from typing import Any

from agent_inbox.discovery.store import Root
from agent_inbox.inbox.away import AWAY_FLAG_NAME
from agent_inbox.integration.file_edits import MODULE_ARGUMENTS
from agent_inbox.integration.server_edits import McpServerConfig
from agent_inbox.paths import get_data_directory

INTEGRATION_NAME = "agent-inbox"
_DIRECTORY_VARIABLES = "XDG_DATA_HOME", "XDG_CONFIG_HOME"


def build_launch_command() -> list[str]:
    """Return the command that runs this package. `-P` keeps an untrusted working directory off the import path."""
    return [sys.executable, *MODULE_ARGUMENTS]


def get_launch_environment() -> dict[str, str]:
    """Return the variables that locate the data and the settings, which an agent may not pass to its subprocesses."""
    return {name: os.environ[name] for name in _DIRECTORY_VARIABLES if os.environ.get(name)}


def build_server_config(root: Root, **options: str) -> McpServerConfig:
    (program, *arguments), store = build_launch_command(), root.store
    fields = {
        "command": program,
        "args": [*arguments, "mcp"],
        "env": get_launch_environment() | store.build_environment(root),
    }
    return McpServerConfig(INTEGRATION_NAME, fields | options, (*_DIRECTORY_VARIABLES, store.root_variable[0]))


def build_hook(
    arguments: str, /, *, matcher: str | None = None, only_when_away: bool = False, **fields: Any
) -> dict[str, Any]:
    """Return a hook group that runs `hook` with `arguments`. The shell suppresses even a failure to start it."""
    command_arguments = [
        "env",
        *(f"{key}={value}" for key, value in get_launch_environment().items()),
        *build_launch_command(),
        "hook",
        *arguments.split(),
    ]
    guard = f"test -e {shlex.quote(str(get_data_directory() / AWAY_FLAG_NAME))} && " if only_when_away else ""
    return build_hook_group(matcher, command=f"{guard}{shlex.join(command_arguments)} 2>/dev/null || true", **fields)


def build_hook_group(matcher: str | None, **fields: Any) -> dict[str, Any]:
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [{"type": "command", **fields}]}
