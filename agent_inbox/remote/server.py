"""The `agent-inbox stream` server: this host's snapshots and actions over stdio. All safety checks run here."""

import os
import select
import sys
import threading
import time

import msgspec
from msgspec.structs import replace

from agent_inbox.cards.loader import ALL_CARDS
from agent_inbox.errors import InboxError, describe_error
from agent_inbox.log import log_exception
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.remote import protocol
from agent_inbox.remote.host_service import HostService
from agent_inbox.remote.methods import ACTION_METHODS, METHODS_BY_NAME, QUERY_METHODS, SEND_METHOD
from agent_inbox.remote.protocol import CallRequest, CallResponse, OpenRequest, Ping, SnapshotUpdate
from agent_inbox.service.poller import Poller
from agent_inbox.settings import BudgetSettings, Settings
from agent_inbox.text import sanitize_text

_MAX_CARDS_PER_UPDATE = 200
_CLIENT_TIMEOUT_SECONDS = 60


class _StreamSession:
    def __init__(self, settings: Settings, open_request: OpenRequest) -> None:
        os.environ["TZ"] = open_request.time_zone
        time.tzset()
        settings = replace(
            settings, hosts=[], budget=BudgetSettings(per="month" if open_request.include_month else "day")
        )
        self._poller = Poller(settings, open_request.directories, read_only=open_request.read_only)
        self._service, self._read_only = HostService(self._poller), open_request.read_only
        self._snapshot = Snapshot()
        self._sent_metadata: Snapshot | None = None
        self._write_lock = threading.Lock()
        # The client merges all hosts' sessions, and the protocol has no request for more cards.
        self._poller.request_cards(ALL_CARDS)
        self._poller.start(self._send_updates)

    def write_message(self, message: object) -> None:
        line = protocol.encode_message(message) + b"\n"
        with self._write_lock:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def _send_updates(self, snapshot: Snapshot) -> None:
        previous_snapshot, self._snapshot = self._snapshot, snapshot
        changed_cards, removed_ids = list[Card](), list[str]()
        if snapshot.bands is not previous_snapshot.bands:
            cards = {card.id: card for card in snapshot.cards_with_archive}
            changed_cards = [
                protocol.prepare_outgoing_card(card)
                for card_id, card in cards.items()
                if card is not (sent_card := self._service.cards.get(card_id)) and card != sent_card
            ]
            removed_ids, self._service.cards = list(self._service.cards.keys() - cards.keys()), cards
        metadata = replace(
            snapshot, bands={}, archived=(), today=replace(snapshot.today, remaining_hours=0, by_session={})
        )
        current_spend, previous_spend = snapshot.today.by_session, previous_snapshot.today.by_session
        spend_changes = {
            card_id: current_spend.get(card_id)
            for card_id in current_spend.keys() | previous_spend.keys()
            if current_spend.get(card_id) != previous_spend.get(card_id)
        }
        while len(changed_cards) > _MAX_CARDS_PER_UPDATE:
            self.write_message(SnapshotUpdate(changed_cards[-_MAX_CARDS_PER_UPDATE:], is_last=False))
            del changed_cards[-_MAX_CARDS_PER_UPDATE:]
        if changed_cards or removed_ids or spend_changes or metadata != self._sent_metadata:
            self.write_message(
                SnapshotUpdate(
                    changed_cards, removed_ids, spend_changes, None if metadata == self._sent_metadata else metadata
                )
            )
        self._sent_metadata = metadata

    def handle_call(self, call: CallRequest) -> None:
        try:
            value = protocol.encode_message(self._dispatch_call(call))
            if len(value) > protocol.MAX_LINE_BYTES - 100:
                raise InboxError(f"the result of {call.method} is too large to send ({len(value):,} bytes)")
            self.write_message(CallResponse(call.id, msgspec.Raw(value)))
        except Exception as error:
            if not isinstance(error, InboxError):
                log_exception("serve a remote call", error)
            message = sanitize_text(str(error) if isinstance(error, msgspec.DecodeError) else describe_error(error))
            self.write_message(CallResponse(call.id, msgspec.Raw(b"null"), message))

    def _dispatch_call(self, call: CallRequest) -> object:
        method = METHODS_BY_NAME.get(call.method)
        if method is None:
            raise InboxError(f"its Agent Inbox is too old for the method `{call.method}`; upgrade it")
        if method.affects_agent and self._read_only:
            raise InboxError(f"cannot call {call.method}: the connection is read-only")
        arguments = method.decode_arguments(call.arguments)
        if method in QUERY_METHODS:
            # A mark is tied to the card as the user saw it, but only this host's own card chooses what is read.
            if "card" in arguments:
                arguments["card"] = self._service.require_card(arguments["card"].id)
            return method.function(self._poller.queries, **arguments)
        try:
            return method.function(
                self._poller.builder.create_local_actions() if method in ACTION_METHODS else self._service, **arguments
            )
        finally:
            self._poller.wake()

    def close(self) -> None:
        self._poller.queries.stop_event.set()
        self._poller.stop()


def serve_stream(settings: Settings) -> None:
    sys.stdout.buffer.write(b"\n" + protocol.GREETING + b"%d\n" % protocol.VERSION)
    sys.stdout.buffer.flush()
    stream, buffer = None, b""
    try:
        # A client that disappeared without closing the connection stops sending pings.
        while select.select([0], [], [], _CLIENT_TIMEOUT_SECONDS)[0] and (chunk := os.read(0, 1 << 20)):
            *lines, buffer = (buffer + chunk).split(b"\n")
            if len(buffer) > protocol.MAX_LINE_BYTES:
                raise InboxError(f"a request exceeds {protocol.MAX_LINE_BYTES:,} bytes")
            for request in map(_parse_request, lines):
                if isinstance(request, OpenRequest):
                    stream = stream or _StreamSession(settings, request)
                elif stream is None:
                    raise InboxError("the first request of a stream must be Open")
                elif isinstance(request, Ping):
                    stream.write_message(request)
                else:
                    # Non-daemon, so that a delivery in progress completes even if the connection is lost.
                    threading.Thread(
                        target=stream.handle_call, args=(request,), daemon=request.method != SEND_METHOD.name
                    ).start()
    finally:
        if stream:
            stream.close()


def _parse_request(line: bytes) -> protocol.Request:
    try:
        return protocol.decode_request(line)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InboxError(f"invalid request (`stream` is only for boards on other hosts): {error}") from error
