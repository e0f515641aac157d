"""Starting the board."""

import gc
import sys
from contextlib import nullcontext

from agent_inbox.observe.window_name import name_board_window
from agent_inbox.remote.backend import create_poller
from agent_inbox.service.backend import Backend
from agent_inbox.settings import Settings
from agent_inbox.tui.keymap import Keymap
lazy from agent_inbox.demo.backend import DemoBackend
lazy from agent_inbox.tui.app import InboxApp


def launch_board(settings: Settings, workspaces: list[str], *, demo: bool, popup: bool, read_only: bool) -> int:
    """Run the board, then the demo if the user requests it. Return the exit status."""
    keymap = Keymap(settings.keys, read_only=read_only)
    # Start-up allocates many long-lived objects and no garbage. The app enables collection after its first frame.
    gc.disable()
    # A shorter GIL switch interval lowers key latency while the poller is busy.
    sys.setswitchinterval(0.001)
    while True:
        backend: Backend = DemoBackend() if demo else create_poller(settings, workspaces, read_only=read_only)
        app = InboxApp(backend, keymap, settings.theme, popup=popup, alerts=None if demo else settings.alerts)
        try:
            with nullcontext() if popup else name_board_window():
                is_demo_requested = app.run()
        finally:
            backend.stop()
        if not is_demo_requested:
            return app.return_code or 0
        demo = True
