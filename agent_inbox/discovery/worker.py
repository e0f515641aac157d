"""A worker process that reads index batches for its parent. It exits when its stdin is closed."""

import gc
import os
import pickle
import sys
from contextlib import suppress

from agent_inbox import __version__
from agent_inbox.discovery.tasks import run_tasks


def main() -> None:
    os.nice(5)
    gc.disable()  # Reading creates no reference cycles, and millions of objects that the collector would traverse.
    with suppress(EOFError, BrokenPipeError):
        _send_message(__version__)
        while True:
            _send_message(run_tasks(pickle.load(sys.stdin.buffer)))


def _send_message(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()
