"""`agent-inbox hook NAME`. On any error it prints nothing and exits with status 0, so the agent is unaffected."""

import os
import signal
import sys

from agent_inbox.providers import PROVIDERS
lazy from agent_inbox.log import log_exception


def run_hook(arguments: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        handler = next(filter(None, (provider.get_hook(arguments) for provider in PROVIDERS)), None)
        if handler is None:
            raise LookupError(f"no provider has the hook {arguments[:1]}")
        handler()
    except Exception as error:
        log_exception("run a hook", error)
        if os.environ.get("AGENT_INBOX_DEBUG"):
            raise
    return 0
