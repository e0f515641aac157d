"""The base transport for agents that are answered by guarded keystrokes in their pane."""

import re
import time
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from agent_inbox.delivery.keystrokes.escaping import escape_prompt, split_paste_chunks
from agent_inbox.delivery.keystrokes.pane import AgentPane, PaneScreen
from agent_inbox.delivery.transport import (
    DeliveryAttempt,
    DeliveryError,
    DeliveryResult,
    RetryableDeliveryError,
    Transport,
)
from agent_inbox.model.answer import Answer, ReceiptStatus
from agent_inbox.model.ask import AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.states import SessionState
from agent_inbox.text import remove_whitespace

AGENT_BUSY_MESSAGE = "The agent is busy. This will be sent when it is idle."
_STABLE_INTERVAL_SECONDS = 0.5
_SCREEN_TIMEOUT_SECONDS = 2.5
_MIN_SCROLLED_ROWS = 4


class GuardedInput:
    """Input to a pane. Every capture runs the delivery guard, and every keystroke follows a capture."""

    def __init__(self, attempt: DeliveryAttempt) -> None:
        self.attempt, self.target = attempt, attempt.resolve_target()
        observation = self.target.observation
        if observation.pane is None or observation.pid is None:
            raise RetryableDeliveryError("The agent is not in a known tmux pane.")
        self._pane, self._pid = AgentPane(observation.pane, observation.pid), observation.pid
        self.prompt_text = ""
        """The prompt that is being sent."""

    def capture_screen(self) -> PaneScreen:
        self.target = self.attempt.resolve_target()
        if self.target.observation.pid != self._pid:
            raise RetryableDeliveryError("The session has moved to another process.")
        return self._pane.capture_screen()

    def wait_until_stable[T](self, read: Callable[[PaneScreen], T]) -> T:
        """Return the value of `read` if it is equal for two captures half a second apart.

        `read` raises `DeliveryError` to reject a screen.
        """
        first_value = self.wait_until(read, timeout=1)
        time.sleep(_STABLE_INTERVAL_SECONDS)
        if read(self.capture_screen()) != first_value:
            raise RetryableDeliveryError("The agent's screen is changing; someone may be typing there.")
        return first_value

    def wait_until[T](self, read: Callable[[PaneScreen], T], timeout: float = _SCREEN_TIMEOUT_SECONDS) -> T:
        """Return the value of `read` once it accepts the screen. Re-raise its error after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            screen = self.capture_screen()
            try:
                return read(screen)
            except DeliveryError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.03)

    def press_key(self, key: str, check: Callable[[PaneScreen], object]) -> None:
        self._check_and_claim(check)
        self._pane.press_key(key)

    def paste_text(self, text: str, check_field: Callable[[PaneScreen, str], object]) -> None:
        """Paste `text` in chunks. `check_field` verifies that the field is focused and contains the pasted text."""
        pasted_text = ""
        for chunk in split_paste_chunks(text):
            self._check_and_claim(lambda screen: check_field(screen, pasted_text))  # noqa: B023
            self._pane.paste_text(chunk)
            pasted_text += chunk
            self.wait_until(lambda screen: check_field(screen, pasted_text))  # noqa: B023

    def _check_and_claim(self, check: Callable[[PaneScreen], object]) -> None:
        check(self.capture_screen())
        if not self.attempt.is_claimed:
            # The claim blocks on a disk write, so the screen is checked again afterwards.
            self.attempt.claim_answer(text=self.prompt_text)
            check(self._pane.capture_screen())


class KeystrokeTransport(Transport):
    kind = "keys"
    display_name: ClassVar[str]
    mention_pattern: ClassVar[re.Pattern[str] | None] = None
    accepts_prompts_while_busy: ClassVar[bool] = False
    no_tmux_hint: ClassVar[str] = "Start it in tmux to answer it from here."

    @abstractmethod
    def read_prompt_rows(self, screen: PaneScreen) -> list[str] | None:
        """Return the rows of the main conversation's prompt: none if it is empty, and None if it is not focused."""

    def answer_dialog(self, guarded_input: GuardedInput) -> None:
        raise DeliveryError("Answer this in the agent's terminal.")

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        if answer.ask and not answer.is_prompt and not (answer.ask.choices or answer.ask.questions):
            ask_description = "this dialog" if answer.ask.kind is AskKind.DIALOG else "a request that cannot be read"
            return f"Use the agent's terminal to answer {ask_description}."
        return None if card.pane else f"This {self.display_name} is not in a known tmux pane. {self.no_tmux_hint}"

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        guarded_input, answer = GuardedInput(attempt), attempt.answer
        if answer.stop_turn_key is not None:
            guarded_input.wait_until_stable(lambda screen: bool(self._require_prompt_rows(screen)))
            guarded_input.press_key("Escape", self._require_prompt_rows)
        elif answer.is_prompt:
            self._send_prompt(guarded_input, escape_prompt(answer.prompt, self.mention_pattern))
        else:
            self.answer_dialog(guarded_input)
        return ReceiptStatus.SENT, "Typed into the agent's pane."

    def _require_prompt_rows(self, screen: PaneScreen) -> list[str]:
        rows = self.read_prompt_rows(screen)
        if rows is None:
            raise RetryableDeliveryError("The agent's pane does not show the main prompt.")
        return rows

    def _send_prompt(self, guarded_input: GuardedInput, text: str) -> None:
        def check_prompt(screen: PaneScreen, expected_text: str) -> None:
            if guarded_input.target.derived_state.state is SessionState.WORKING and not self.accepts_prompts_while_busy:
                raise RetryableDeliveryError(AGENT_BUSY_MESSAGE)
            rows = self._require_prompt_rows(screen)
            displayed, expected = remove_whitespace("".join(rows)), remove_whitespace(expected_text)
            has_scrolled = len(rows) >= _MIN_SCROLLED_ROWS and expected.endswith(displayed) and expected
            if not (has_scrolled or (displayed == expected and bool(rows) == bool(expected_text))):
                raise RetryableDeliveryError(
                    "The agent's prompt contains other text."
                    if expected_text
                    else "The agent's prompt contains a draft."
                )

        guarded_input.prompt_text = text
        # An earlier attempt may have been interrupted between pasting and pressing Enter.
        if remove_whitespace("".join(self.read_prompt_rows(guarded_input.capture_screen()) or ())) != remove_whitespace(
            text
        ):
            guarded_input.wait_until_stable(lambda screen: check_prompt(screen, ""))
            guarded_input.paste_text(text, check_prompt)
        guarded_input.wait_until_stable(lambda screen: check_prompt(screen, text))
        guarded_input.press_key("Enter", lambda screen: check_prompt(screen, text))
