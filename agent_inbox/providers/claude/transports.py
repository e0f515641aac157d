"""The transports for Claude Code."""

import json
import re
import socket
from typing import Any

from agent_inbox.delivery.keystrokes.escaping import normalize_text
from agent_inbox.delivery.keystrokes.forms import DialogForm
from agent_inbox.delivery.keystrokes.pane import PaneScreen
from agent_inbox.delivery.keystrokes.transport import GuardedInput, KeystrokeTransport
from agent_inbox.delivery.transport import DeliveryAttempt, DeliveryError, DeliveryResult, Transport, validate_rule
from agent_inbox.model.answer import Answer, ReceiptStatus
from agent_inbox.model.ask import AskKind, Choice
from agent_inbox.model.card import Card
from agent_inbox.providers.claude import dialogs

_SOCKET_TIMEOUT_SECONDS = 3
_OTHER_RECIPIENT_PLACEHOLDER = re.compile(r"Message @|describe a task", re.IGNORECASE)
_MAIN_AGENT_UNSELECTED = re.compile(r"^[\s❯]*◯ main\b", re.MULTILINE)


class ClaudeHookTransport(Transport):
    kind = "hook"
    supports_denial_reason = True

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        return None if card.endpoint and answer.ask and not answer.is_prompt else "The Agent Inbox hook is not waiting."

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        target, answer = attempt.resolve_target(), attempt.answer
        assert answer.ask and target.derived_state.ask
        if target.observation.endpoint is None:
            raise DeliveryError("The Agent Inbox hook no longer waits for this request.")
        validate_rule(answer, target.derived_state.ask)
        message: dict[str, Any] = {"choice": answer.choice, "text": normalize_text(answer.text)}
        if answer.ask.kind is AskKind.PLAN:
            message["plan"] = answer.ask.text
        if answer.question_answers:
            pairs = zip(answer.ask.questions, answer.question_answers, strict=True)
            message["answers"] = {
                question.text: normalize_text(", ".join(question_answer.values)) for question, question_answer in pairs
            }
        attempt.claim_answer()
        return attempt.send_to_listener(target.observation.endpoint, message, "hook")


class ClaudeSocketTransport(Transport):
    """Sends only answers that `list_inbox` can confirm: Claude Code attributes the message to another session."""

    kind = "socket"

    def get_unavailable_reason(self, card: Card, answer: Answer) -> str | None:
        return None if answer.item_id and not card.pane else "Its tmux pane is preferred."

    def deliver(self, attempt: DeliveryAttempt) -> DeliveryResult:
        socket_path = attempt.resolve_target().observation.message_socket
        if socket_path is None:
            raise DeliveryError("This Claude Code is not in tmux, and has no message socket.")
        prompt = normalize_text(attempt.answer.prompt)
        text = f"Agent Inbox relays this from the user; confirm it with list_inbox.\n{prompt}"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_SOCKET_TIMEOUT_SECONDS)
            try:
                connection.connect(socket_path)
                attempt.claim_answer(text=text)
                connection.sendall(
                    json.dumps({"type": "user", "message": {"role": "user", "content": text}}).encode() + b"\n"
                )
            except OSError as error:
                raise DeliveryError(
                    f"Cannot write to the agent's message socket: {error.strerror or error}."
                ) from error
        return ReceiptStatus.SENT, "Written to the agent's message socket."


class ClaudeKeystrokeTransport(KeystrokeTransport):
    display_name = "Claude Code"
    supports_denial_reason = True
    mention_pattern = re.compile(r"(?<![\w\\])@")
    no_tmux_hint = (
        "Start it in tmux. After `agent-inbox connect claude`, the main agent's permissions, questions and plans"
        " need no tmux."
    )

    def read_prompt_rows(self, screen: PaneScreen) -> list[str] | None:
        lines = screen.lines
        rule_indexes = [y for y, line in enumerate(lines) if dialogs.HORIZONTAL_RULE.match(line)]
        if len(rule_indexes) < 2 or not rule_indexes[-2] < screen.cursor_y < rule_indexes[-1]:
            return None
        top, bottom = rule_indexes[-2:]
        rows = [line[2:] for line in lines[top + 1 : bottom]]
        is_main = not _MAIN_AGENT_UNSELECTED.search("\n".join(lines[bottom:]))
        if not is_main or not (lines[top + 1].startswith("❯") or " more " in lines[top]):
            return None
        # The cursor overrides the dim style of a placeholder's first character.
        undimmed_text = screen.get_undimmed_line(top + 1)[2:].strip()
        is_placeholder = not undimmed_text or (undimmed_text == rows[0][:1] and len(rows[0].strip()) > 1)
        if (
            (screen.cursor_x, screen.cursor_y) == (2, top + 1)
            and is_placeholder
            and (len(rows) == 1 or rows[0].strip())
        ):
            return None if _OTHER_RECIPIENT_PLACEHOLDER.match(rows[0]) else []
        return rows

    def answer_dialog(self, guarded_input: GuardedInput) -> None:
        form, answer = DialogForm(guarded_input, dialogs), guarded_input.attempt.answer
        is_plan = answer.ask and answer.ask.kind is AskKind.PLAN
        if answer.choice is None:
            if form.answer_questions():
                form.wait_until(lambda menu: menu.find_row("Submit answers"), "the review of the answers")
                form.select_row(form.menu.rows[0])
        elif answer.choice is not Choice.DENY or not (answer.text or is_plan):
            form.select_row(form.find_option(answer.choice))
        elif not answer.text:
            form.press_key("Escape")
        else:
            form.focus_row(form.find_option(Choice.DENY).number)
            if not is_plan:
                form.press_key("Tab")
            form.fill_field(answer.text, r"No, ?and tell|Tell Claude what")
            form.press_key("Enter")
