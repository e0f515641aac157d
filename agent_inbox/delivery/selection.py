"""Selecting the transport for an answer."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from agent_inbox.delivery.feed import FeedFileTransport, is_for_feed
from agent_inbox.delivery.keystrokes.transport import AGENT_BUSY_MESSAGE, KeystrokeTransport
from agent_inbox.delivery.script import ScriptTransport
from agent_inbox.delivery.transport import (
    BLOCKING_ASK_MESSAGE,
    SESSION_ENDED_MESSAGE,
    DeliveryError,
    RetryableDeliveryError,
    Transport,
    is_blocking,
)
from agent_inbox.model.answer import Answer
from agent_inbox.model.card import SCRIPT_PROVIDER, Card
from agent_inbox.model.states import SessionState


class TransportSelector:
    def __init__(self, create_transports: Callable[[str], Sequence[Transport]]) -> None:
        """`create_transports` returns the transports of a provider name, in order of preference."""
        self._get_transports = cache(create_transports)

    def select_transport(self, card: Card, answer: Answer) -> Transport:
        """Return the first transport that can deliver `answer` to `card`.

        Raise `RetryableDeliveryError` for a prompt to an ended session, and `DeliveryError` if none is available.
        """
        transports: Sequence[Transport]
        if is_for_feed(card, answer):
            transports = [FeedFileTransport()]
        elif card.state is SessionState.ENDED:
            raise (
                RetryableDeliveryError(SESSION_ENDED_MESSAGE)
                if answer.is_prompt
                else DeliveryError("The session has exited.")
            )
        else:
            transports = (
                [ScriptTransport()] if card.provider == SCRIPT_PROVIDER else self._get_transports(card.provider)
            )
        unavailable_reason = None
        for transport in transports:
            if (unavailable_reason := transport.get_unavailable_reason(card, answer)) is None:
                return transport
        raise DeliveryError(unavailable_reason or "Nothing can be sent to this session.")

    def select_ready_transport(self, card: Card, answer: Answer) -> Transport:
        """Like `select_transport`, but also raise `RetryableDeliveryError` if a prompt must be held for now."""
        transport = self.select_transport(card, answer)
        if answer.is_prompt and not is_for_feed(card, answer):
            if time.time() < (answer.not_before or 0):
                send_time = time.strftime("%a %H:%M", time.localtime(answer.not_before))
                raise RetryableDeliveryError(f"This will be sent at {send_time}, after the rate limit resets.")
            if is_blocking(card.ask):
                raise RetryableDeliveryError(BLOCKING_ASK_MESSAGE)
            needs_idle_agent = isinstance(transport, KeystrokeTransport) and not transport.accepts_prompts_while_busy
            if card.state is SessionState.WORKING and needs_idle_agent:
                raise RetryableDeliveryError(AGENT_BUSY_MESSAGE)
        return transport

    def add_transport_status(self, card: Card) -> Card:
        """Return `card` with the transport kind for its ask (or else for a reply), or the reason that there is none."""
        try:
            return replace(card, transport_name=self.select_transport(card, Answer(ask=card.ask)).kind)
        except DeliveryError as error:
            return replace(card, no_transport_reason=str(error))
