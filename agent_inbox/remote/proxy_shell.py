"""The shell through which the stream's `ssh` starts its `ProxyJump` or `ProxyCommand`.

A jump host is reached by a second `ssh`, which inherits none of the first one's options. It would become the
ControlMaster for that host, and end the user's other sessions there when the connection closes. OpenSSH runs it as
`$SHELL -c "exec ssh ..."`.
"""

import os
from pathlib import Path

from agent_inbox.files import replace_file
from agent_inbox.log import suppress_and_log
from agent_inbox.paths import get_data_directory

_OPTIONS = "-o ControlMaster=no -o BatchMode=yes"
_SCRIPTS = {
    "proxy-shell": f"""#!/bin/sh
# Written by Agent Inbox. Adds options to the ssh that reaches a jump host.
command=${{2#exec }}
program=${{command%% *}}
case $1:$program in
-c:ssh | -c:*/ssh) set -- -c "exec $program {_OPTIONS} ${{command#* }}" ;;
*) PATH=${{0%/*}}:$PATH ;;
esac
exec "$AGENT_INBOX_SHELL" "$@"
""",
    "ssh": f"""#!/bin/sh
# Written by Agent Inbox. Adds options to an ssh that a proxy script finds on PATH.
PATH=$AGENT_INBOX_PATH
exec ssh {_OPTIONS} "$@"
""",
}


def build_shell_variables() -> dict[str, str]:
    """Return the variables that select the scripts, or none if the data directory cannot hold an executable."""
    directory = get_data_directory() / "ssh-proxy"
    for name, script in _SCRIPTS.items():
        path = directory / name
        with suppress_and_log("write the proxy shell", OSError):
            if not (os.access(path, os.X_OK) and path.read_bytes() == script.encode()):
                _write_script(path, script)
        if not os.access(path, os.X_OK):
            return {}
    return {
        "SHELL": str(directory / "proxy-shell"),
        "AGENT_INBOX_SHELL": os.environ.get("SHELL") or "/bin/sh",
        "AGENT_INBOX_PATH": os.environ.get("PATH", os.defpath),
    }


def _write_script(path: Path, script: str) -> None:
    for directory in get_data_directory(), path.parent:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path, script.encode(), 0o700)
