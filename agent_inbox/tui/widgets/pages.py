"""The help page, and the page for an empty board."""

from collections.abc import Iterator

from agent_inbox import __version__
from agent_inbox.cards.filters import CardFilter
from agent_inbox.model.answer import ReceiptStatus
from agent_inbox.providers import PROVIDERS
from agent_inbox.tui.actions import ACTION_GROUPS
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.state import ScreenState
from agent_inbox.views.cards import STATUS_ICONS
from agent_inbox.views.columns import join_columns
from agent_inbox.views.lines import BLANK, Line, render_heading, wrap_text
from agent_inbox.views.sections import SECTION_DESCRIPTIONS
from agent_inbox.views.sources import render_source_paths

_MIN_COLUMN_WIDTH, _COLUMN_GAP = 48, 3
_OTHER_SYMBOLS = {
    "◆": "A diff line has a comment in your draft",
    "$1.20+": "Some tokens have no known price",
    "$1.20*": "Includes a cost that the agent reported",
    "≥ $1.20": "Some sessions are not counted yet",
}
_RECEIPT_DESCRIPTIONS = {
    ReceiptStatus.HELD: "Will be sent when the agent is ready",
    ReceiptStatus.SENT: "Sent, and not yet confirmed",
    ReceiptStatus.TAKEN: "The agent has received it",
    ReceiptStatus.UNCERTAIN: "It may not have arrived",
    ReceiptStatus.FAILED: "It did not arrive",
}
_SETUP_COMMANDS = {
    "connect": "Run `agent-inbox connect` to answer without tmux, and to let agents send you questions and updates",
    "tmux": "Run `agent-inbox tmux` for a side pane, a popup and a status line",
}


def _format_help_entries(entries: list[tuple[str, str]], width: int) -> Iterator[Line]:
    key_width = min(max(len(keys) for keys, _ in entries) + 2, width // 3)
    for keys, description in entries:
        for index, line in enumerate(wrap_text(description, width - key_width)):
            yield (("" if index else keys).ljust(key_width - 1) + " ", "key"), *line


def _list_help_blocks(keymap: Keymap) -> list[tuple[str, list[tuple[str, str]]]]:
    key_blocks = {
        name: [(keymap.format_keys(action.id), action.description) for action in actions if keymap.is_enabled(action)]
        for name, actions in ACTION_GROUPS.items()
    }
    blocks = key_blocks | {
        "Sections": [(section.value, text) for section, text in SECTION_DESCRIPTIONS.items()],
        "Symbols": [*STATUS_ICONS.items(), *_OTHER_SYMBOLS.items()],
        "Reply status": [(status.label, text) for status, text in _RECEIPT_DESCRIPTIONS.items()],
        f"Agent Inbox {__version__}": list(_SETUP_COMMANDS.items()),
    }
    return [(name, entries) for name, entries in blocks.items() if entries]


def format_help_page(keymap: Keymap, width: int) -> Iterator[Line]:
    column_count = max((width + _COLUMN_GAP) // (_MIN_COLUMN_WIDTH + _COLUMN_GAP), 1)
    column_width = (width + _COLUMN_GAP) // column_count - _COLUMN_GAP
    blocks = [
        [render_heading(name, column_width), *_format_help_entries(entries, column_width), BLANK]
        for name, entries in _list_help_blocks(keymap)
    ]
    total_height, line_index = sum(map(len, blocks)), 0
    columns: list[list[Line]] = [[] for _ in range(column_count)]
    for block in blocks:
        columns[(line_index + len(block) // 2) * column_count // total_height] += block
        line_index += len(block)
    yield from join_columns([(lines, column_width) for lines in columns], _COLUMN_GAP)


def format_empty_page(state: ScreenState, keymap: Keymap, width: int) -> Iterator[Line]:
    snapshot, card_filter = state.snapshot, state.filter
    yield BLANK
    if not snapshot.bands or ((snapshot.indexing or snapshot.unloaded) and not card_filter):
        yield from wrap_text(snapshot.incomplete_reason or "Loading sessions…", width, "muted")
    elif card_filter:
        yield from wrap_text(
            "The archive is empty." if card_filter == CardFilter(archived=True) else "No session matches.",
            width,
            "bold",
        )
        has_results = state.searched_text and state.searched_text == card_filter.text.strip()
        if has_results and not state.search_results.is_full_text_enabled:
            keys = ("enter, then " if state.is_editing_search else "") + keymap.get_primary_key("full_text")
            yield from wrap_text(f"To search all prompts and replies too, press {keys} for full-text search.", width)
    elif snapshot.archived:
        yield from wrap_text(
            f"Every session is archived. Press {keymap.get_primary_key('filter')} to see the archive.", width
        )
    else:
        yield from wrap_text("No sessions yet", width, "bold")
        *names, last_name = (provider.display_name for provider in PROVIDERS)
        yield from wrap_text(f"Start {', '.join(names)} or {last_name} as you always do, and it appears here.", width)
        yield from wrap_text(
            f"For a demo, press {keymap.get_primary_key('demo')} or run agent-inbox --demo.", width, "accent"
        )
        yield from (BLANK, render_heading("Sources", width))
        yield from render_source_paths(snapshot, width)
