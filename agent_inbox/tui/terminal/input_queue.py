"""Applying keys, pastes and clicks strictly in the order of arrival."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, cast

from textual import events
from textual.app import App
from textual.dom import DOMNode
lazy from textual.widgets import Input, TextArea

from agent_inbox.tui.workers import start_async_worker


class InputQueue:
    """Holds each event until the previous one has had all its effects.

    Every Textual widget has its own message queue. A field inserts a character at once, but Backspace and Enter are
    bindings that first bubble to the app, and a dialog opens or closes later still. So characters would overtake them.
    """

    def __init__(self, app: App[Any], dispatch: Callable[[events.Event], Awaitable[None]]) -> None:
        self.received_at = 0.0
        """The monotonic arrival time of the event that is being applied."""
        self._app, self._dispatch = app, dispatch
        self._events: deque[events.Event] = deque()
        self._is_busy = False
        self._discard_before = 0.0
        self._pauses: set[asyncio.Event] = set()

    async def put_event(self, event: events.Event) -> None:
        self._events.append(event)
        if not self._is_busy:
            await self._dispatch_next_event()

    @property
    def is_paused(self) -> bool:
        return bool(self._pauses)

    def pause(self) -> Callable[[], None]:
        """Queue all input until the returned function is called, for an action that finishes asynchronously."""
        resumed = asyncio.Event()
        self._pauses.add(resumed)

        def resume() -> None:
            self._pauses.discard(resumed)
            resumed.set()

        return resume

    def discard_type_ahead(self) -> None:
        """Drop all input received so far. Text meant for a field that did not open would act as board keys."""
        self._discard_before = time.monotonic()

    async def _dispatch_next_event(self) -> None:
        while self._events and self._events[0].time < self._discard_before:
            self._events.popleft()
        self._is_busy = bool(self._events)
        if self._is_busy and self._pauses:
            start_async_worker(self._app, self._resume_when_idle)
        elif self._is_busy:
            event = self._events.popleft()
            self.received_at = event.time
            is_field_text = self._is_field_text(event)
            await self._dispatch(event)
            if is_field_text and self._events and self._is_field_text(self._events[0]):
                self._app.call_later(self._dispatch_next_event)
            else:
                # The app's own message queue must keep running during the wait.
                start_async_worker(self._app, self._resume_when_idle)

    def _is_field_text(self, event: events.Event) -> bool:
        """A field's own queue keeps such events in order, so a long run of them needs no waits."""
        field = self._app.focused
        return bool(
            field and isinstance(event, events.Key) and event.is_printable and isinstance(field, Input | TextArea)
        )

    async def _resume_when_idle(self) -> None:
        while True:
            while self._pauses:
                await next(iter(self._pauses)).wait()
            nodes = self._list_nodes()
            for node in nodes:
                processed = asyncio.Event()
                if node.call_later(processed.set):
                    await processed.wait()
            if nodes == self._list_nodes() and not (self._pauses or any(node.message_queue_size for node in nodes)):
                break
        self._app.call_later(self._dispatch_next_event)

    def _list_nodes(self) -> list[DOMNode]:
        """Return the nodes that an event can reach, children first, which is the order in which messages bubble."""
        screens = self._app.screen_stack[::-1]
        widgets = screens[0].walk_children(reverse=True) if screens else []
        return [*widgets, *screens, self._app]


class _QueuedApp(Protocol):
    input_queue: InputQueue


def get_input_queue(node: DOMNode) -> InputQueue:
    return cast(_QueuedApp, node.app).input_queue
