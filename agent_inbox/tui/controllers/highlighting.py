"""Computing the highlights that the inspector requests, off the event loop."""

import threading
from concurrent.futures import Future
from functools import partial

from agent_inbox.tui.widgets.inspector import Inspector
from agent_inbox.tui.workers import resolve_future, start_async_worker, wait_for_future
from agent_inbox.views.highlighting.cache import HIGHLIGHT_CACHE
from agent_inbox.views.highlighting.process import Highlight, HighlightSource, compute_highlights


class HighlightScheduler:
    """Runs one highlighting process at a time, and redraws the inspector after each."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._is_running = inspector, False

    def schedule_highlighting(self) -> None:
        if not self._is_running and self._inspector.is_running:
            self._is_running = True
            start_async_worker(self._inspector, self._highlight_missing_sources, "highlight")

    async def _highlight_missing_sources(self) -> None:
        try:
            while sources := HIGHLIGHT_CACHE.list_missing_sources():
                future = Future[dict[HighlightSource, Highlight]]()
                # Unlike a Textual worker, a daemon thread does not delay the board's exit.
                arguments = future, partial(compute_highlights, sources)
                threading.Thread(target=resolve_future, args=arguments, name="highlight", daemon=True).start()
                HIGHLIGHT_CACHE.add_highlights(await wait_for_future(future))
                if tab := self._inspector.tab:
                    tab.revision += 1
                self._inspector.redraw_tab()
        finally:
            self._is_running = False
