"""The highlights that have been computed, and the sources that wait for one."""

import sys
from collections.abc import Callable, Mapping, Sequence

from agent_inbox.views.highlighting.process import NO_HIGHLIGHT, Highlight, HighlightSource, compute_highlights

_MAX_UNUSED_ENTRIES = 32


class HighlightCache:
    """Only one thread may use it."""

    def __init__(self) -> None:
        self.on_miss: Callable[[], None] | None = None
        """A board sets this, and computes `list_missing_sources` off its event loop. A command blocks instead."""
        self._highlights: dict[HighlightSource, Highlight] = {}
        """The least recently used first."""
        self._used_sources: dict[HighlightSource, None] = {}
        """Those requested since the last `add_highlights`, in order."""

    def get_highlights(self, sources: Sequence[HighlightSource]) -> tuple[Highlight, ...]:
        """Return the highlight of each of `sources`. It is `NO_HIGHLIGHT` if pending, or if the output is piped."""
        self._used_sources |= dict.fromkeys(sources)
        if any(source not in self._highlights for source in sources):
            if self.on_miss:
                self.on_miss()
            elif sys.stdout.isatty():
                self._highlights |= compute_highlights(self.list_missing_sources())
        return tuple(self._highlights.get(source, NO_HIGHLIGHT) for source in sources)

    def list_missing_sources(self) -> list[HighlightSource]:
        return [source for source in self._used_sources if source not in self._highlights]

    def add_highlights(self, highlights: Mapping[HighlightSource, Highlight]) -> None:
        """Store `highlights`, and forget the pending sources. The redraw that follows requests those still shown."""
        # A source in use is never evicted, or a screen with many of them would request them forever.
        used = {source: self._highlights.pop(source) for source in self._used_sources if source in self._highlights}
        unused = list(self._highlights.items())[-_MAX_UNUSED_ENTRIES:]
        self._highlights, self._used_sources = {**dict(unused), **used, **highlights}, {}


HIGHLIGHT_CACHE = HighlightCache()
