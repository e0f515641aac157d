"""Reading the real agents' recorded screens."""

import pytest

from agent_inbox.delivery.keystrokes.pane import PaneScreen
from agent_inbox.model.ask import Choice
from agent_inbox.providers.claude import dialogs as claude_dialogs
from agent_inbox.providers.claude.transports import ClaudeKeystrokeTransport
from agent_inbox.providers.gemini import dialogs as gemini_dialogs
from agent_inbox.providers.gemini.transports import GeminiKeystrokeTransport
from agent_inbox.providers.pi.transports import PiKeystrokeTransport
from tests.support.home import DATA_DIRECTORY


def read_recorded_screen(name):
    [path] = (DATA_DIRECTORY / "recordings/screens").glob(f"{name}.*txt")
    return path.read_text()


@pytest.mark.parametrize(
    ("name", "expected_numbers"),
    [
        ("claude-permission-bash-120", {"allow": 1, "allow_always": 2, "deny": 4}),
        ("claude-permission-command-hidden-40x12", {"allow": 1, "allow_always": 2, "deny": 4}),
        ("claude-permission-edit-40", {"allow": 1, "deny": 3}),
        ("claude-permission-mcp-40", {"allow": 1, "allow_always": 2, "deny": 3}),
        ("claude-permission-option-2-is-auto-mode", {"allow": 1, "deny": 3}),
        ("claude-permission-text-field-on-yes", {"allow_always": 2, "deny": 4}),
        ("claude-plan-40", {"approve": 2, "deny": 3}),
        ("gemini-permission-2-of-2", {"allow": 1, "deny": 3}),
    ],
)
def test_options_are_found_by_label(name, expected_numbers):
    dialogs = claude_dialogs if name.startswith("claude") else gemini_dialogs
    menu = dialogs.find_menu(read_recorded_screen(name))
    patterns = dialogs.OPTION_PATTERNS
    rows = {choice: menu.find_row(patterns[choice]) for choice in Choice if choice in patterns}
    assert {choice: row.number for choice, row in rows.items() if row} == expected_numbers


def test_unfocused_dialog_is_not_detected():
    assert claude_dialogs.find_menu(read_recorded_screen("claude-permission-locked-by-draft")) is None


def test_dialog_text_in_the_conversation_is_not_detected():
    screen = read_recorded_screen("claude-permission-bash-120") + "\n".join(
        ("─" * 40, "❯\xa0", "─" * 40, "  esc to cancel")
    )
    assert claude_dialogs.find_menu(screen) is None


@pytest.mark.parametrize(
    ("transport_class", "name", "cursor_row_text", "cursor_x", "expected_rows"),
    [
        (ClaudeKeystrokeTransport, "claude-prompt-empty-with-placeholder", "lint errors", 2, []),
        (ClaudeKeystrokeTransport, "claude-prompt-draft-cursor-at-start", "half typed", 2, ["half typed"]),
        (ClaudeKeystrokeTransport, "claude-prompt-shell-mode", "! ", 2, None),
        (ClaudeKeystrokeTransport, "claude-prompt-addresses-sub-agent", "Message @", 2, None),
        (GeminiKeystrokeTransport, "gemini-prompt-shell-mode", "Type your shell command", 3, None),
        (PiKeystrokeTransport, "pi-prompt-empty", None, 0, []),
    ],
)
def test_prompt_rows_are_read_only_from_the_main_prompt(
    transport_class, name, cursor_row_text, cursor_x, expected_rows
):
    lines = PaneScreen(read_recorded_screen(name), 0, 0, "").lines
    rule_y = next(y for y, line in enumerate(lines) if line.startswith("──"))
    cursor_y = next(y for y, line in enumerate(lines) if cursor_row_text in line) if cursor_row_text else rule_y + 1
    assert (
        transport_class().read_prompt_rows(PaneScreen(read_recorded_screen(name), cursor_x, cursor_y, ""))
        == expected_rows
    )
