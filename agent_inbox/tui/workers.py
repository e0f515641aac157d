"""Awaiting a blocking call from the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, LiteralString, cast

from textual.app import App
from textual.dom import DOMNode
from textual.worker import WorkerCancelled

from agent_inbox.errors import InboxError
from agent_inbox.log import log_exception


def log_unexpected_error(event: LiteralString, error: Exception) -> None:
    """Log `error` unless it is an `InboxError`, which is a refusal whose message already names the cause."""
    if not isinstance(error, InboxError):
        log_exception(event, error)


def start_async_worker(node: DOMNode, function: Callable[[], Awaitable[None]], group: str = "default") -> None:
    """Run the coroutine function `function` on the event loop.

    A coroutine object would cause a `RuntimeWarning` if the app exited before the worker started.
    """
    node.run_worker(cast(Any, function), group=group)


async def run_in_worker[T](app: App[Any], function: Callable[[], T]) -> T:
    """Call `function` in a Textual thread worker, and return its result or raise its exception."""
    future = Future[T]()
    try:
        await app.run_worker(lambda: resolve_future(future, function), thread=True).wait()
    except WorkerCancelled:
        # `Worker.wait` converts the cancellation of the waiting task into this exception.
        raise asyncio.CancelledError from None
    return future.result()


def resolve_future[T](future: Future[T], function: Callable[[], T]) -> None:
    """Store the result or exception of `function` in `future`. This is the entry point of every background call."""
    try:
        future.set_result(function())
    except Exception as error:
        log_unexpected_error("tui.background_call", error)
        future.set_exception(error)


async def wait_for_future[T](future: Future[T]) -> T:
    """Return the result of `future`. Unlike with `asyncio.wrap_future`, cancelling the wait does not cancel it."""
    loop, finished = asyncio.get_running_loop(), asyncio.Event()
    future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(finished.set))
    await finished.wait()
    return future.result()
