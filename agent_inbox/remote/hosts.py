"""The connections to remote hosts, and the state that is synchronized when one reconnects."""

import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

from agent_inbox.cards.inbox_state import InboxState
from agent_inbox.errors import InboxError
from agent_inbox.inbox.answers import AnswerRepository
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.marks import MarkRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.log import log_exception
from agent_inbox.model.answer import ReceiptStatus
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.paths import get_data_directory
from agent_inbox.remote.connection import CALL_TIMEOUT_SECONDS, HostConnection
from agent_inbox.remote.merge_snapshots import HostSnapshot, find_duplicate_sessions, merge_snapshots
from agent_inbox.remote.protocol import OpenRequest
from agent_inbox.remote.ssh import get_local_time_zone
from agent_inbox.service.actions import LocalActions
from agent_inbox.settings import Settings

_CONNECT_TIMEOUT_SECONDS, _INDEXING_TIMEOUT_SECONDS = 15, 300
_SYNC_RETRY_SECONDS = 10


class RemoteHosts:
    def __init__(
        self, settings: Settings, directories: list[str], wake: Callable[[], None], *, read_only: bool
    ) -> None:
        open_request = OpenRequest(get_local_time_zone(), directories, read_only, settings.budget.per == "month")
        self.connections = {host.name: HostConnection(host, open_request, wake) for host in settings.hosts}
        self._read_only, self._wake = read_only, wake
        self._host_snapshots: list[HostSnapshot] = []
        self._merge_cache: tuple[tuple[object, ...], Snapshot] = (), Snapshot()
        self._sync_keys: dict[str, object] = {}

    def wait_for_initial_snapshots(self) -> None:
        """Block until each host has sent a complete snapshot, failed or timed out. For commands that poll only once."""
        started_at = time.monotonic()

        def is_pending(connection: HostConnection) -> bool:
            status, metadata, elapsed_seconds = connection.status, connection.state[1], time.monotonic() - started_at
            is_indexing = not status.error and metadata and metadata.indexing
            return bool(
                (status.is_connecting and elapsed_seconds < _CONNECT_TIMEOUT_SECONDS)
                or (is_indexing and elapsed_seconds < _INDEXING_TIMEOUT_SECONDS)
            )

        while any(map(is_pending, self.connections.values())):
            time.sleep(0.01)
        self.run_on_all_hosts(self.sync_host)

    def retry_connections(self) -> None:
        for connection in self.connections.values():
            connection.retry_connection()

    def propagate_away_mode(self, is_away: bool) -> dict[str, str]:
        results = self.run_on_all_hosts(self.sync_host)
        self._wait_for_away_status(is_away)
        return {host_name: str(error) for host_name, error in results.items() if error}

    def _wait_for_away_status(self, is_away: bool) -> None:
        """If `is_away`, wait up to 2 s for the connected hosts to report which agents away mode does not cover."""
        deadline = time.monotonic() + 2
        connected_hosts = [
            connection for connection in self.connections.values() if is_away and not connection.status.error
        ]
        while time.monotonic() < deadline and not all(
            (metadata := connection.state[1]) and metadata.away for connection in connected_hosts
        ):
            time.sleep(0.01)

    def merge_with_local(self, local_snapshot: Snapshot, inbox_state: InboxState, now: float) -> Snapshot:
        states = [(connection.status, connection.state) for connection in self.connections.values()]
        remote_card_entries = [
            {card_id: value for card_id, value in entries.items() if "@" in card_id}
            for entries in (inbox_state.receipts, inbox_state.drafts)
        ]
        cache_key = local_snapshot, remote_card_entries, [(status, id(state)) for status, state in states]
        if cache_key != self._merge_cache[0][:3]:
            self._host_snapshots = [HostSnapshot(None, local_snapshot.cards_with_archive, local_snapshot)]
            self._host_snapshots += (
                HostSnapshot(status, list(cards.values()), metadata or Snapshot())
                for status, (cards, metadata) in states
            )
            # Retain `states`, so that the `id()` values in the cache key are not reused.
            self._merge_cache = (
                (*cache_key, states),
                merge_snapshots(self._host_snapshots, inbox_state.receipts, inbox_state.drafts, now),
            )
        return self._merge_cache[1]

    def find_duplicate_sessions(self) -> dict[str | None, frozenset[str]]:
        return find_duplicate_sessions(self._host_snapshots)

    def run_on_all_hosts[T](self, operation: Callable[[HostConnection], T]) -> dict[str, T | InboxError]:
        """Run `operation` on all hosts concurrently. Return each result or `InboxError` by host name."""

        def run_operation(connection: HostConnection, future: Future[T | InboxError]) -> None:
            try:
                future.set_result(operation(connection))
            except (InboxError, sqlite3.Error) as error:
                future.set_result(error if isinstance(error, InboxError) else InboxError(str(error)))
            except Exception as error:
                future.set_exception(error)

        futures = {host_name: Future[T | InboxError]() for host_name in self.connections}
        for host_name, future in futures.items():
            threading.Thread(target=run_operation, args=(self.connections[host_name], future), daemon=True).start()
        return {host_name: future.result() for host_name, future in futures.items()}

    def schedule_sync(self, inbox_state: InboxState) -> None:
        """Start `sync_host` in the background for each connected host that may need it."""
        has_uncertain_receipt = any(
            "@" in card_id and any(receipt.status is ReceiptStatus.UNCERTAIN for receipt in receipts)
            for card_id, receipts in inbox_state.receipts.items()
        )
        is_away = get_away_start_time(get_data_directory()) is not None
        for connection in self.connections.values():
            sync_key = (
                connection.connect_count,
                is_away,
                has_uncertain_receipt and time.monotonic() // _SYNC_RETRY_SECONDS,
            )
            if not connection.status.error and self._sync_keys.get(connection.name) != sync_key:
                self._sync_keys[connection.name] = sync_key
                threading.Thread(target=self._sync_host_in_background, args=(connection,), daemon=True).start()

    def _sync_host_in_background(self, connection: HostConnection) -> None:
        try:
            self.sync_host(connection)
        except (InboxError, sqlite3.Error) as error:
            log_exception("synchronize a host", error)
            time.sleep(_SYNC_RETRY_SECONDS)
            self._sync_keys.pop(connection.name, None)
        self._wake()

    def sync_host(self, connection: HostConnection) -> None:
        """Resolve the answers that a lost connection left uncertain, and propagate away mode to the host."""
        with closing(open_inbox(get_data_directory())) as db:
            answers, marks, away_preference_key = AnswerRepository(db), MarkRepository(db), f"away@{connection.name}"
            for answer_record in answers.list_unconfirmed():
                if (
                    answer_record.status == ReceiptStatus.UNCERTAIN
                    and answer_record.checkpoint.request_id
                    and answer_record.card_id.endswith(f"@{connection.name}")
                ):
                    if connection.call_method(
                        LocalActions.has_request, CALL_TIMEOUT_SECONDS, answer_record.checkpoint.request_id
                    ):
                        answers.delete_answer(answer_record.id)
                    else:
                        answers.update_receipt(
                            answer_record.id,
                            answer_record.status,
                            ReceiptStatus.FAILED,
                            f"Not sent. It never reached {connection.name}.",
                        )
            is_away, metadata = get_away_start_time(get_data_directory()) is not None, connection.state[1]
            # Away mode that the user enabled directly on the host is left enabled.
            if not self._read_only and (
                is_away != bool(marks.get_preference(away_preference_key))
                or (is_away and metadata and not metadata.away)
            ):
                connection.call_method(LocalActions.set_away, CALL_TIMEOUT_SECONDS, is_away)
                marks.set_preference(away_preference_key, "on" if is_away else None)

    def close(self) -> None:
        for connection in self.connections.values():
            connection.close()
