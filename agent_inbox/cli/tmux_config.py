"""The text that `agent-inbox tmux` prints."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple

from agent_inbox.integration.commands import build_launch_command
from agent_inbox.observe.side_pane import WIDTH_OPTION
from agent_inbox.observe.window_name import SIDE_PANE_OPTION

# A fixed index replaces our hook when the file is sourced again, and leaves the user's hooks alone.
_HOOK_INDEX = 4817
_STATUS_WIDTH = 40
_COMMAND = "#{@agent_inbox_command}"


class TmuxKeys(NamedTuple):
    side_pane: str
    popup: str
    next_agent: str


def build_self_command() -> list[str]:
    """Return the command that runs this installation, whatever the PATH of the tmux server."""
    script = os.path.abspath(sys.argv[0])
    return [script] if os.path.basename(script) == "agent-inbox" else build_launch_command()


def format_tmux_config(command: Sequence[str], keys: TmuxKeys, width: int, *, status_line: bool) -> str:
    side_key, popup_key, next_key = map(_quote_word, keys)
    popup_command = _quote_word(shlex.join((*command, "--popup")))
    has_side_pane = f"#{{S:#{{W:#{{P:#{{{SIDE_PANE_OPTION}}}}}}}}}"
    follow = f'run-shell -b "{_COMMAND} tmux follow #{{q:session_id}} >/dev/null 2>&1 || true"'
    hooks = "\n".join(
        _format_hook(event, has_side_pane, follow) for event in ("session-window-changed", "client-session-changed")
    )
    is_alone = f"#{{&&:#{{{SIDE_PANE_OPTION}}},#{{&&:#{{==:#{{window_panes}},1}},#{{!=:#{{session_windows}},1}}}}}}"
    text = f"""\
# Agent Inbox. Keep this after your own status-right and hooks, and after a theme's plugin.
set -g @agent_inbox_command {_quote_word(shlex.join(command))}
set -g {WIDTH_OPTION} {width}

bind -N "Toggle the Agent Inbox side pane" {side_key} run-shell "{_COMMAND} tmux toggle --client #{{q:client_name}}"
bind -N "Open Agent Inbox in a popup" {popup_key} display-popup -E -w 90% -h 90% {popup_command}
bind -N "Go to the next waiting agent" {next_key} run-shell "{_COMMAND} tmux next --client #{{q:client_name}}"

# The side pane follows you across windows and sessions, and does not keep an empty window open.
{hooks}
"""
    for event in ("pane-exited", "after-kill-pane"):
        # A command in a hook triggers no other hook.
        text += _format_hook(event, is_alone, "previous-window", follow) + "\n"
    if status_line:
        text += f"""
# "2 waiting · 3 working" before your status-right, unless the status line already has it.
set -g @agent_inbox_status "#({_COMMAND} status)"
if -F '#{{m:*agent?inbox?status*,#{{status-left}}#{{status-right}}}}' '' {{
  set -gF status-right '##{{E:@agent_inbox_status}} #{{status-right}}'
  set -gF status-right-length '#{{e|+:#{{status-right-length}},{_STATUS_WIDTH}}}'
}}
if -F '#{{==:#{{status-interval}},15}}' 'set -g status-interval 5'
"""
    return text


def _format_hook(event: str, condition: str, *commands: str) -> str:
    body = "".join(f"  {command}\n" for command in commands)
    return f"set-hook -g {event}[{_HOOK_INDEX}] {{ if -F '{condition}' {{\n{body}}} }}"


def _quote_word(word: str) -> str:
    """Quote `word` for tmux's parser, which joins adjacent quoted parts as a shell does."""
    return word if re.fullmatch(r"\w[\w-]*", word) else "'" + word.replace("'", "'\"'\"'") + "'"
