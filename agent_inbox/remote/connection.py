"""The connection to one host. A thread keeps the stream open and stores the latest state received."""

import itertools
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, Concatenate, cast

import msgspec
from msgspec.structs import replace

from agent_inbox.errors import InboxError
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import HostStatus, Snapshot
from agent_inbox.remote import protocol, ssh
from agent_inbox.remote.protocol import CallRequest, CallResponse, OpenRequest, Ping, SnapshotUpdate
from agent_inbox.remote.ssh import ConnectionFailure
from agent_inbox.settings import HostSettings
from agent_inbox.text import truncate_line
lazy from agent_inbox.remote.methods import METHODS_BY_FUNCTION

CALL_TIMEOUT_SECONDS = 30
_STALE_SECONDS = 2 * protocol.PING_INTERVAL_SECONDS + 1
_READ_TIMEOUT_SECONDS = 25
_MAX_BACKOFF_SECONDS, _USER_ACTION_BACKOFF_SECONDS = 60, 600
_MAX_BANNER_BYTES = 1 << 20
_MAX_RETAINED_BYTES = 1 << 29


class HostUnreachableError(InboxError):
    """The request was not sent."""


class ConnectionLostError(InboxError):
    """The request was sent, and the host may or may not have executed it."""


class _StreamProtocolError(Exception):
    def __init__(self, message: str) -> None:
        self.failure = ConnectionFailure(message, True)


class HostConnection:
    def __init__(self, host: HostSettings, open_request: OpenRequest, wake: Callable[[], None]) -> None:
        self.name = host.name
        self.state: tuple[dict[str, Card], Snapshot | None] = {}, None
        """The host's cards by id, and the other fields of its snapshot. Replaced atomically on each change."""
        self.connect_count = 0
        """The number of times the connection has been established."""
        self._host, self._open_request, self._wake = host, open_request, wake
        self._failure_message: str | None = None
        self._last_received_at: float | None = None
        self._is_open = False
        self._send_queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._pending_calls: dict[int, Future[CallResponse]] = {}
        self._call_ids = itertools.count(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._retry_event, self._is_closing = threading.Event(), False
        threading.Thread(target=self._run_reconnect_loop, name=f"host-{self.name}", daemon=True).start()

    @property
    def status(self) -> HostStatus:
        if self._is_open and abs(time.time() - (self._last_received_at or 0)) < _STALE_SECONDS:
            return HostStatus(self.name)
        error_message = "it is not responding" if self._is_open else self._failure_message or "connecting"
        return HostStatus(
            self.name,
            error_message,
            self._last_received_at if self.state[1] else None,
            self._failure_message is None and not self.state[1],
        )

    def retry_connection(self) -> None:
        self._retry_event.set()

    def close(self) -> None:
        self._is_closing = True
        self.retry_connection()
        self._kill_process()

    def call_method[**P, T](
        self, function: Callable[Concatenate[Any, P], T], timeout: float, /, *arguments: P.args, **keywords: P.kwargs
    ) -> T:
        """Run the remote method `function` on the host, and wait up to `timeout` seconds for its result."""
        if error_message := self.status.error:
            raise HostUnreachableError(f"{self.name} cannot be reached: {error_message}")
        method = METHODS_BY_FUNCTION[function]
        call_id, future = next(self._call_ids), Future[CallResponse]()
        self._pending_calls[call_id] = future
        self._send_queue.put(
            protocol.encode_message(CallRequest(call_id, method.name, method.encode_arguments(*arguments, **keywords)))
        )
        try:
            result = future.result(timeout)
            if result.error is not None:
                raise InboxError(truncate_line(result.error, 1000))
            return cast(T, method.decode_result(result.value))
        except TimeoutError:
            raise ConnectionLostError(f"the request to {self.name} timed out after {timeout} s") from None
        except msgspec.DecodeError, RecursionError, UnicodeError:
            raise ConnectionLostError(f"{self.name} sent a response that cannot be decoded") from None
        finally:
            self._pending_calls.pop(call_id, None)

    def _run_reconnect_loop(self) -> None:
        backoff_seconds = 1.0
        while not self._is_closing:
            started_at = time.monotonic()
            failure = self._run_ssh_process()
            self._is_open, self._failure_message = False, failure.message
            for call_id in list(self._pending_calls):
                if future := self._pending_calls.pop(call_id, None):
                    future.set_exception(ConnectionLostError(f"the connection to {self.name} was lost"))
            self._wake()
            backoff_seconds = 1 if time.monotonic() - started_at > _MAX_BACKOFF_SECONDS else backoff_seconds
            self._retry_event.wait(_USER_ACTION_BACKOFF_SECONDS if failure.needs_user_action else backoff_seconds)
            self._retry_event.clear()
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)

    def _run_ssh_process(self) -> ConnectionFailure:
        pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            process = subprocess.Popen(
                ssh.build_stream_command(self._host), env=ssh.build_environment(), start_new_session=True, **pipes
            )
        except OSError as error:
            return ConnectionFailure(f"ssh cannot be run: {error.strerror}", True)
        assert process.stdout and process.stderr
        self._process = process
        self._send_queue = SimpleQueue()
        stderr_lines = deque[bytes](maxlen=40)
        last_read_time = [time.monotonic()]
        self._send_queue.put(protocol.encode_message(self._open_request))
        stderr_reader = threading.Thread(
            target=stderr_lines.extend, args=(_iter_lines(process.stderr, 1000),), daemon=True
        )
        stderr_reader.start()
        threading.Thread(target=_write_requests, args=(process, self._send_queue), daemon=True).start()
        threading.Thread(target=self._enforce_read_timeout, args=(process, last_read_time), daemon=True).start()
        try:
            if not self._is_closing:
                self._read_responses(process.stdout, last_read_time)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2)
        except _StreamProtocolError as protocol_error:
            return protocol_error.failure
        finally:
            self._is_open = False
            self._kill_process()
            self._send_queue.put(None)
            process.wait()
            process.stdout.close()
        stderr_reader.join(1)
        if time.monotonic() - last_read_time[0] > _READ_TIMEOUT_SECONDS:
            return ConnectionFailure(f"it sent no data for {_READ_TIMEOUT_SECONDS} s")
        return ssh.classify_failure(
            self.name, process.returncode, b"".join(stderr_lines.copy()).decode(errors="replace")
        )

    def _enforce_read_timeout(self, process: subprocess.Popen[bytes], last_read_time: list[float]) -> None:
        while process.poll() is None:
            time.sleep(1)
            if time.monotonic() - last_read_time[0] > _READ_TIMEOUT_SECONDS and process is self._process:
                self._kill_process()

    def _kill_process(self) -> None:
        if self._process and self._process.poll() is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _read_responses(self, stream: IO[bytes], last_read_time: list[float]) -> None:
        if not _read_greeting(stream):
            return
        cards, metadata, retained_bytes = dict[str, Card](), None, 0
        for line in _iter_lines(stream, protocol.MAX_LINE_BYTES):
            if not line.endswith(b"\n"):
                if len(line) == protocol.MAX_LINE_BYTES:
                    raise _StreamProtocolError(
                        f"it sent a line that is too long (limit: {protocol.MAX_LINE_BYTES >> 20} MB)"
                    )
                return
            last_read_time[0] = time.monotonic()
            try:
                message = protocol.decode_response(line)
                if isinstance(message, SnapshotUpdate):
                    previous_card_count, metadata = len(cards), self._apply_update(message, cards, metadata)
                    retained_bytes += len(line) * (len(cards) > previous_card_count)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise _StreamProtocolError(f"it sent invalid data: {truncate_line(str(error), 120)}") from error
            if len(cards) > protocol.MAX_CARDS or retained_bytes > _MAX_RETAINED_BYTES:
                raise _StreamProtocolError(
                    f"it sent more than {protocol.MAX_CARDS:,} cards or {_MAX_RETAINED_BYTES >> 20} MB"
                )
            is_complete_update = isinstance(message, SnapshotUpdate) and message.is_last and metadata is not None
            if is_complete_update:
                self.state = dict(cards), metadata
                self.connect_count += not self._is_open
            if is_complete_update or self._is_open:
                self._last_received_at, self._is_open, self._failure_message = time.time(), True, None
            if is_complete_update:
                self._wake()
            elif isinstance(message, CallResponse) and (future := self._pending_calls.pop(message.id, None)):
                future.set_result(message)

    def _apply_update(
        self, update: SnapshotUpdate, cards: dict[str, Card], previous_metadata: Snapshot | None
    ) -> Snapshot | None:
        """Apply `update` to `cards` in place, and return the updated snapshot metadata."""
        for card_id in update.removed_ids:
            cards.pop(card_id, None)
        cards |= {card.id: protocol.validate_incoming_card(card, self.name) for card in update.cards}
        if (metadata := update.metadata or previous_metadata) is None:
            return None
        protocol.validate_metadata(metadata)
        spend_by_session = {**(previous_metadata.today.by_session if previous_metadata else {}), **update.spend_changes}
        if len(spend_by_session) > protocol.MAX_CARDS:
            raise ValueError(
                f"spend for {len(spend_by_session):,} sessions exceeds the limit of {protocol.MAX_CARDS:,}"
            )
        daily_spend = replace(
            metadata.today,
            by_session={card_id: session_spend for card_id, session_spend in spend_by_session.items() if session_spend},
        )
        return replace(metadata, bands={}, archived=(), hosts=(), today=daily_spend)


def _iter_lines(stream: IO[bytes], max_bytes: int) -> Iterator[bytes]:
    return iter(lambda: stream.readline(max_bytes), b"")


def _read_greeting(stream: IO[bytes]) -> bool:
    skipped_bytes = 0
    for line in _iter_lines(stream, 1 << 16):
        version = line.partition(protocol.GREETING)[2].strip()
        if version.isdigit() and len(version) < 9:
            if int(version) != protocol.VERSION:
                message = "its Agent Inbox is older" if int(version) < protocol.VERSION else "this Agent Inbox is older"
                raise _StreamProtocolError(f"{message}; upgrade it")
            return True
        if (skipped_bytes := skipped_bytes + len(line)) > _MAX_BANNER_BYTES:
            raise _StreamProtocolError(f"its `command` printed no stream greeting within {_MAX_BANNER_BYTES >> 20} MB")
    return False


def _write_requests(process: subprocess.Popen[bytes], send_queue: SimpleQueue[bytes | None]) -> None:
    assert process.stdin
    with suppress(OSError), process.stdin:
        while True:
            try:
                line = send_queue.get(timeout=protocol.PING_INTERVAL_SECONDS)
            except Empty:
                line = protocol.encode_message(Ping())
            if line is None:
                return
            process.stdin.write(line + b"\n")
            process.stdin.flush()
