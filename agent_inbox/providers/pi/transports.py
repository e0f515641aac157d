"""The transports for pi."""

from agent_inbox.delivery.keystrokes.escaping import normalize_text
from agent_inbox.delivery.keystrokes.pane import PaneScreen
from agent_inbox.delivery.keystrokes.transport import KeystrokeTransport
from agent_inbox.delivery.transport import DeliveryAttempt, DeliveryResult, RetryableDeliveryError, Transport
from agent_inbox.model.answer import Answer
from agent_inbox.model.card import Card
from agent_inbox.providers.pi.observer import parse_input_area


class PiExtensionTransport(Transport):
    kind = "extension"

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        return (
            None
            if card.endpoint and (answer.is_prompt or answer.stop_turn_key is not None)
            else "The Agent Inbox extension cannot do this."
        )

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        endpoint, text = attempt.resolve_target().observation.endpoint, normalize_text(attempt.answer.prompt)
        if endpoint is None:
            raise RetryableDeliveryError("The Agent Inbox extension is not listening.")
        attempt.claim_answer(text=text)
        return attempt.send_to_listener(
            endpoint, {"say": text} if attempt.answer.is_prompt else {"stop": True}, "extension"
        )


class PiKeystrokeTransport(KeystrokeTransport):
    display_name = "pi"
    accepts_prompts_while_busy = True
    no_tmux_hint = "Start it in tmux, or run `agent-inbox connect pi` and start it again."

    def read_prompt_rows(self, screen: PaneScreen) -> list[str] | None:
        _, content, footer = parse_input_area(screen.text)
        rows = content.split("\n")[1:-1]
        bottom = screen.text.count("\n") - footer.count("\n")
        if not rows or not bottom - len(rows) <= screen.cursor_y < bottom:
            return None
        return [] if len(rows) == 1 and not rows[0].strip() and screen.cursor_x == 0 else rows
