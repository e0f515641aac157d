"""The transport for Gemini CLI."""

import re
from itertools import takewhile

from agent_inbox.delivery.keystrokes.forms import DialogForm
from agent_inbox.delivery.keystrokes.pane import PaneScreen
from agent_inbox.delivery.keystrokes.transport import GuardedInput, KeystrokeTransport
from agent_inbox.providers.gemini import dialogs

_PLACEHOLDER = re.compile(r"  (?:Type your message|Press 'i' for)")
_TEXT_COLUMN = 3


class GeminiKeystrokeTransport(KeystrokeTransport):
    display_name = "Gemini CLI"
    mention_pattern = re.compile(r"(?<!\\)@")

    def read_prompt_rows(self, screen: PaneScreen) -> list[str] | None:
        lines = screen.lines
        top = next((y for y in reversed(range(screen.cursor_y + 1)) if not _is_continuation_line(lines[y])), 0)
        if screen.cursor_x < _TEXT_COLUMN or lines[top][:2] not in (" >", " *"):
            return None
        rows = [line[_TEXT_COLUMN:] for line in (lines[top], *takewhile(_is_continuation_line, lines[top + 1 :]))]
        return [] if (screen.cursor_x, screen.cursor_y) == (_TEXT_COLUMN, top) and _PLACEHOLDER.match(rows[0]) else rows

    def answer_dialog(self, guarded_input: GuardedInput) -> None:
        form, choice = DialogForm(guarded_input, dialogs), guarded_input.attempt.answer.choice
        if choice:
            form.select_row(form.find_option(choice))
        elif form.answer_questions():
            form.wait_until(lambda menu: menu.focused_row.text == dialogs.REVIEW_HEADING, "the review of the answers")
            form.press_key("Enter")


def _is_continuation_line(line: str) -> bool:
    return not line[:_TEXT_COLUMN].strip()
