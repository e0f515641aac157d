"""Running blocking calls outside the event loop, and delivering their results to it."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from textual.app import App

from agent_inbox.tui.workers import resolve_future, run_in_worker, start_async_worker, wait_for_future


def _ignore_result(_result: object = None) -> None:
    pass


class SerialExecutor:
    """One thread that runs calls in the order of submission."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix=name)

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        future = Future[T]()
        self._executor.submit(resolve_future, future, function)
        return future

    def shutdown(self) -> None:
        """Block until every submitted call has finished."""
        self._executor.shutdown()


class TaskRunner:
    """Each `run_` method returns at once, and later calls `on_finish` and then `on_result` on the event loop.

    `on_finish` is also called after a failure. Neither is called once the app is exiting, so a write that must not
    be lost belongs in `function`. An exception of `function` or `on_result` is raised inside `run_callback`.
    """

    def __init__(
        self, app: App[Any], actions_executor: SerialExecutor, run_callback: Callable[[Callable[[], object]], None]
    ) -> None:
        self._app, self._actions_executor, self._run_callback = app, actions_executor, run_callback
        self._remote_executor = SerialExecutor("remote-actions")
        self._sender_threads: list[threading.Thread] = []

    def run_query[T](
        self,
        function: Callable[[], T],
        on_result: Callable[[T], object] = _ignore_result,
        *,
        on_finish: Callable[[], object] = _ignore_result,
    ) -> None:
        """Call `function` in a thread worker. It must not change the state of the UI."""
        self.run_async(lambda: run_in_worker(self._app, function), on_result, on_finish=on_finish)

    def submit_action[T](self, function: Callable[[], T]) -> Future[T]:
        """Call `function` on the actions thread, which owns the connection of `Backend.actions`."""
        return self._actions_executor.submit(function)

    def run_action[T](self, function: Callable[[], T], on_result: Callable[[T], object] = _ignore_result) -> Future[T]:
        """As `submit_action`, and deliver the result."""
        future = self.submit_action(function)
        self.run_async(lambda: wait_for_future(future), on_result)
        return future

    def run_remote_action[T](self, function: Callable[[], T], on_result: Callable[[T], object]) -> None:
        """As `run_action`, for a change on another host. It has its own thread, so a stalled host delays no draft."""
        future = self._remote_executor.submit(function)
        self.run_async(lambda: wait_for_future(future), on_result)

    def run_send[T](
        self, function: Callable[[], T], on_result: Callable[[T], object], *, on_finish: Callable[[], object]
    ) -> None:
        """Call `function` on a new non-daemon thread, so that exiting leaves no text half typed into an agent."""
        future = Future[T]()
        thread = threading.Thread(target=resolve_future, args=(future, function), name="sender", daemon=False)
        thread.start()
        self._sender_threads = [*filter(threading.Thread.is_alive, self._sender_threads), thread]
        self.run_async(lambda: wait_for_future(future), on_result, on_finish=on_finish)

    def run_async[T](
        self,
        function: Callable[[], Awaitable[T]],
        on_result: Callable[[T], object],
        *,
        on_finish: Callable[[], object] = _ignore_result,
    ) -> None:
        async def deliver_result() -> None:
            future = Future[T]()
            try:
                future.set_result(await function())
            except Exception as error:
                # `run_callback` shows and logs it.
                future.set_exception(error)
            if self._app.is_running:
                on_finish()
                self._run_callback(lambda: on_result(future.result()))

        start_async_worker(self._app, deliver_result)

    def wait_for_writes(self) -> None:
        """Block until all actions and sends have finished. No action can be submitted afterwards."""
        self._actions_executor.shutdown()
        self._remote_executor.shutdown()
        for thread in self._sender_threads:
            thread.join()
