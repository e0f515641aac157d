"""Reading and writing drafts on the actions thread."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future

from agent_inbox.log import log_exception, suppress_and_log
from agent_inbox.model.card import Card
from agent_inbox.service.backend import Backend
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.terminal.input_queue import InputQueue
from agent_inbox.tui.workers import wait_for_future

_READ_TIMEOUT_SECONDS = 1


class DraftController:
    def __init__(self, backend: Backend, tasks: TaskRunner, input_queue: InputQueue) -> None:
        self._backend, self._tasks, self._input_queue = backend, tasks, input_queue
        self._last_saves: dict[str, tuple[str, Future[None]]] = {}
        """By card id, the text and the future of the last `save_draft`."""

    def save_draft(self, card: Card, text: str) -> None:
        def write_draft() -> None:
            # The reply box still has the text, and sending it reports the error.
            with suppress_and_log("tui.save_draft", sqlite3.Error):
                self._backend.actions.save_draft(card, text)
            self._backend.wake()

        self._last_saves[card.id] = text, self._tasks.run_action(write_draft)

    def list_pending_saves(self, card: Card) -> list[Future[None]]:
        """Return what a send must wait for. It deletes the draft, which a later write would restore."""
        return [self._last_saves[card.id][1]] if card.id in self._last_saves else []

    def append_to_draft(self, card: Card, text: str, on_saved: Callable[[], object]) -> None:
        def write_draft() -> None:
            actions = self._backend.actions
            actions.save_draft(card, "\n\n".join(filter(None, (actions.get_draft(card), text))))
            self._backend.wake()

        self._tasks.run_action(write_draft, lambda _: on_saved())

    def load_draft(self, card: Card, on_loaded: Callable[[str], object]) -> None:
        """Read the draft of `card` after all earlier writes. Input is paused meanwhile: it is meant for a field."""
        future = self._tasks.submit_action(lambda: self._backend.actions.get_draft(card))

        async def wait_for_draft() -> str:
            try:
                return await asyncio.wait_for(wait_for_future(future), _READ_TIMEOUT_SECONDS)
            except TimeoutError as error:
                log_exception("tui.read_draft", error)
                # The actions thread is waiting for a lock or another host.
                text, save = self._last_saves.get(card.id, ("", None))
                return text if save and not save.done() else card.draft or ""
            except Exception:
                self._input_queue.discard_type_ahead()
                raise

        self._tasks.run_async(wait_for_draft, on_loaded, on_finish=self._input_queue.pause())
