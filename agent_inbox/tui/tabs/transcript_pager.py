"""Paging through one conversation. It caches `_MAX_CACHED_PAGES` pages, and only the end positions of the others."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable

from agent_inbox.model.details import TranscriptPage, TranscriptPosition, TranscriptStep
from agent_inbox.tui.tabs.base import END_TARGET
from agent_inbox.views.transcript import is_step_match

_MAX_CACHED_PAGES = 3
LoadRequest = Callable[[], Awaitable[None]]


class TranscriptPager:
    def __init__(self, read_page: Callable[[TranscriptPosition | None], Awaitable[TranscriptPage]]) -> None:
        self.search_text = ""
        self.is_following = True
        self.pages: dict[int, TranscriptPage] = {}
        """By index, which counts from the newest page."""
        self.expanded_steps: set[Hashable] = set()
        self.request_count = 0
        self.requested_target: Hashable = None
        self.pending_message: str | None = None
        """A load sets this and `requested_target`, for the tab to take."""
        self._read_page = read_page
        self._page_ends: list[TranscriptPosition | None] = [None]
        """The end position of each page, newest first."""
        self._pending_request: LoadRequest | None = None

    def _request_load(self, request: LoadRequest) -> None:
        self._pending_request, self.request_count, self.is_following = request, self.request_count + 1, False

    async def load_pages(self) -> None:
        request, self._pending_request = self._pending_request, None
        if request or self.is_following or not self.pages:
            await (request or self._load_last_pages)()

    async def _fetch_page(self, page_index: int, *, bypass_cache: bool = False) -> TranscriptPage:
        end = self._page_ends[page_index]
        cached_page = None if bypass_cache else self.pages.get(page_index)
        page = cached_page or await self._read_page(end)
        self._page_ends[page_index] = page.end
        if page.start and page_index + 1 == len(self._page_ends):
            self._page_ends.append(page.start)
        return page

    async def _load_last_pages(self) -> None:
        self._page_ends, pages = [None], dict[int, TranscriptPage]()
        # The newest file of a conversation may contain only a few steps.
        while sum(len(page.steps) for page in pages.values()) < 20 and len(pages) < min(
            len(self._page_ends), _MAX_CACHED_PAGES
        ):
            pages[len(pages)] = await self._fetch_page(len(pages), bypass_cache=True)
        self.pages = pages
        self.requested_target, self.is_following = END_TARGET, True

    def handle_edge(self, step: int, *, to_boundary: bool) -> None:
        if not self.pages or self._pending_request:
            return
        page_index = max(self.pages) + 1 if step < 0 else min(self.pages) - 1
        if step > 0 and (to_boundary or page_index < 0):
            if page_index >= 0 or not self.is_following:
                self._request_load(self._load_last_pages)
        elif to_boundary:
            self._request_load(self._load_first_page)
        elif page_index < len(self._page_ends):
            self._request_load(lambda: self._load_adjacent_page(page_index))

    async def _load_adjacent_page(self, page_index: int) -> None:
        pages = self.pages | {page_index: await self._fetch_page(page_index)}
        self.pages = {
            cached_index: page
            for cached_index, page in pages.items()
            if abs(cached_index - page_index) < _MAX_CACHED_PAGES
        }

    async def _load_first_page(self) -> None:
        oldest_page = None
        async for page_index, page in self._iter_pages(max(self.pages), 1):
            oldest_page = (page_index, page) if page.steps else oldest_page
        if oldest_page:
            self._select_step(*oldest_page, oldest_page[1].steps[0])

    async def _iter_pages(self, page_index: int, direction: int) -> AsyncIterator[tuple[int, TranscriptPage]]:
        while 0 <= page_index < len(self._page_ends) and not self._pending_request:
            yield page_index, await self._fetch_page(page_index)
            page_index += direction

    def _select_step(self, page_index: int, page: TranscriptPage, step: TranscriptStep) -> None:
        self.pages = self.pages if page_index in self.pages else {page_index: page}
        self.requested_target = step.position, step.index

    def find_text(self, text: str, start: Hashable, *, older: bool) -> None:
        """Move the cursor to the first step after `start` that contains `text`, searching backwards if `older`."""
        self.search_text = text
        not_found_message = f"No {'earlier' if older else 'later'} step contains “{text}”."
        self._request_load(
            lambda: self._seek_step(lambda step: is_step_match(step, text), start, older, not_found_message)
        )

    def open_at_offset(self, offset: int, text: str) -> None:
        self.search_text = text
        not_found_message = "That message is in a turn that was rewound, or in a deleted file."
        self._request_load(
            lambda: self._seek_step(
                lambda step: step.position[1] == offset and not step.tool, None, True, not_found_message
            )
        )

    async def _seek_step(
        self, matches: Callable[[TranscriptStep], bool], start: Hashable, older: bool, not_found_message: str
    ) -> None:
        start_page_indexes = [
            page_index
            for page_index, page in self.pages.items()
            if any((step.position, step.index) == start for step in page.steps)
        ]
        is_past_start = not start_page_indexes
        async for page_index, page in self._iter_pages(next(iter(start_page_indexes), 0), 1 if older else -1):
            for step in reversed(page.steps) if older else page.steps:
                if is_past_start and matches(step):
                    self.expanded_steps.add((step.position, step.index))
                    self._select_step(page_index, page, step)
                    return
                is_past_start = is_past_start or (step.position, step.index) == start
        if not self.pages:
            await self._load_last_pages()
        self.pending_message = not_found_message
