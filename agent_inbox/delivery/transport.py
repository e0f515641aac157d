"""The transport interface, and the guard that every delivery attempt passes."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar

from msgspec import Struct

from agent_inbox.discovery.sessions import Session
from agent_inbox.inbox.answers import AnswerRecord, AnswerRepository, DeliveryCheckpoint
from agent_inbox.log import suppress_and_log
from agent_inbox.model.answer import Answer, ReceiptStatus
from agent_inbox.model.ask import Ask, AskKind, Choice
from agent_inbox.model.card import Card
from agent_inbox.observe.asks import get_transcript_state
from agent_inbox.observe.probe import SessionProbe
from agent_inbox.observe.state import DerivedState, Liveness, Observation, derive_state

DeliveryResult = tuple[ReceiptStatus, str]
SESSION_ENDED_MESSAGE = "The session has exited. This will be sent when it is resumed."
BLOCKING_ASK_MESSAGE = "The agent has an open request. This will be sent once that is answered and the agent is idle."
_HANDOFF_TIMEOUT_SECONDS = 3


class DeliveryError(Exception):
    """The delivery must be aborted. The message is a complete sentence for the user."""


class RetryableDeliveryError(DeliveryError):
    """Delivery is temporarily impossible. A prompt is held and retried."""


class NotDeliveredError(DeliveryError):
    """The answer was claimed, but it is certain that the agent received nothing."""


class DeliveryTarget(Struct, frozen=True):
    session: Session | None
    observation: Observation
    derived_state: DerivedState


class DeliveryAttempt:
    """One attempt to deliver one stored answer."""

    def __init__(self, answers: AnswerRepository, record: AnswerRecord, card: Card, probe: SessionProbe) -> None:
        self.answer, self.card = record.answer, card
        self.is_claimed = False
        self._answers, self._record, self._probe = answers, record, probe

    def resolve_target(self) -> DeliveryTarget:
        """Return the session's current state. Raise `DeliveryError` if the answer no longer applies to it."""
        observation = self._probe.observe_sessions(tuple(self._record.checkpoint.transcript_sizes)).get(self.card.id)
        if unobserved_reason := self._probe.monitor.get_unobserved_reason(self.card.provider):
            raise RetryableDeliveryError(unobserved_reason)
        if observation is None or observation.liveness is not Liveness.ALIVE:
            raise (
                RetryableDeliveryError(SESSION_ENDED_MESSAGE)
                if self.answer.is_prompt
                else DeliveryError("The session is no longer running.")
            )
        if observation.is_suspended:
            raise RetryableDeliveryError("The agent's process is suspended.")
        session = self._probe.sessions.get(self.card.id)
        target = DeliveryTarget(
            session,
            observation,
            derive_state(
                observation,
                get_transcript_state(session, is_alive=True, process_started_at=observation.process_started_at),
            ),
        )
        self._validate_target(target)
        return target

    def _validate_target(self, target: DeliveryTarget) -> None:
        answer, current_ask = self.answer, target.derived_state.ask
        if answer.stop_turn_key is not None:
            turn = target.session and target.session.turn
            if not turn or turn.key != answer.stop_turn_key or not target.derived_state.state.is_possibly_working:
                raise DeliveryError("That turn is no longer running.")
        elif answer.is_prompt:
            if is_blocking(current_ask):
                raise RetryableDeliveryError(BLOCKING_ASK_MESSAGE)
        elif not is_same_ask(answer.ask, current_ask):
            has_changed = answer.ask and current_ask and answer.ask.id == current_ask.id
            raise DeliveryError(
                "That request has changed since you read it." if has_changed else "That request is no longer open."
            )

    def claim_answer(
        self, *, text: str = "", response_path: str | None = None, confirmation_timeout: float | None = None
    ) -> None:
        """Claim the answer. Call this immediately before the first side effect that the agent could detect."""
        if not self.is_claimed:
            end_positions = get_end_positions(self._probe.sessions.get(self.card.id))
            checkpoint = DeliveryCheckpoint(
                transcript_sizes=end_positions,
                pid=self.card.pid,
                text=text,
                response_path=response_path,
                confirmation_timeout=confirmation_timeout or DeliveryCheckpoint().confirmation_timeout,
            )
            if not self._answers.claim_answer(self._record, checkpoint):
                raise DeliveryError("It was cancelled.")
            self.is_claimed = True

    def send_to_listener(self, listener_token: str, message: object, listener_name: str) -> DeliveryResult:
        """Pass `message` to an integration listener. Raise `NotDeliveredError` if it is not collected in time."""
        answers, answer_id = self._answers, self._record.id
        answers.save_handoff(answer_id, listener_token, message)
        deadline = time.monotonic() + _HANDOFF_TIMEOUT_SECONDS
        while not answers.is_handoff_taken(answer_id) and time.monotonic() < deadline:
            time.sleep(0.02)
        if answers.clear_handoff(answer_id):
            raise NotDeliveredError(f"The agent's {listener_name} did not accept the answer.")
        return ReceiptStatus.SENT, f"Passed to the agent's {listener_name}."


class Transport(ABC):
    kind: ClassVar[str]
    supports_denial_reason: ClassVar[bool] = False
    """Whether a denial can include its reason. If not, the reason is sent afterwards as a prompt."""

    @abstractmethod
    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        """Return why this transport cannot deliver `answer` and how to enable one, or None if it can."""

    @abstractmethod
    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult: ...


def is_blocking(ask: Ask | None) -> bool:
    return ask is not None and ask.is_blocking and ask.kind is not AskKind.FAILURE


def is_same_ask(answered_ask: Ask | None, current_ask: Ask | None) -> bool:
    return (
        answered_ask is not None
        and current_ask is not None
        and _get_comparison_key(answered_ask) == _get_comparison_key(current_ask)
    )


def validate_rule(answer: Answer, current_ask: Ask) -> None:
    """Raise `DeliveryError` for an "allow always" if the rule of `current_ask` is not the one that the user read."""
    if answer.choice is Choice.ALLOW_ALWAYS and (answer.ask is None or answer.ask.rule != current_ask.rule):
        raise DeliveryError("The rule that the agent offers has changed.")


def _get_comparison_key(ask: Ask) -> object:
    return ask.versioned_id, ask.text, ask.questions, ask.inputs


def get_end_positions(session: Session | None) -> dict[str, int]:
    """Return the position from which each transcript of `session` can confirm a delivery, by key."""
    positions = {}
    for transcript in session.transcripts if session else ():
        with suppress_and_log("get a transcript's end position", Exception), suppress(OSError):
            positions[transcript.path] = transcript.store.get_end_position(transcript.path)
    return positions
