"""The table of actions, from which the keymap, footer, help, palette and manual are derived."""

from collections.abc import Callable
from enum import Flag, auto

from msgspec import Struct

from agent_inbox.model.answer import ReceiptStatus
from agent_inbox.model.ask import Ask, Choice
from agent_inbox.model.card import Card
from agent_inbox.model.item import Item, ItemType
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band
from agent_inbox.tui.yes_no import list_yes_no_labels

_TABS_WITH_OPEN = ("Details", "Files", "Transcript")


class ScreenMode(Flag):
    BOARD = auto()
    INSPECTOR = auto()
    PAGE = auto()
    CARD = BOARD | INSPECTOR
    ANY = CARD | PAGE


class ActionContext(Struct, frozen=True):
    mode: ScreenMode
    card: Card | None
    snapshot: Snapshot
    is_on_fold: bool = False
    """The cursor is on a group header or a usage limit group."""
    is_filtered: bool = False
    is_on_limit_group: bool = False
    tab_name: str = "Details"
    page_name: str | None = None
    has_page_cursor: bool = False


class Action(Struct, frozen=True):
    id: str
    keys: str
    description: str
    mode: ScreenMode = ScreenMode.ANY
    is_applicable: Callable[[ActionContext], object] = lambda _: True
    hint: str | None = None
    """The label in the footer, which shows it if `should_hint` is true."""
    should_hint: Callable[[ActionContext], object] = lambda _: True
    affects_agent: bool = False
    """The action affects an agent, so `--read-only` disables it."""
    needs_input_guard: bool = False
    """The action answers without a dialog, so it is refused until the ask has been readable."""

    def is_available(self, context: ActionContext) -> bool:
        return context.mode in self.mode and bool(self.is_applicable(context))


def _has_card(context: ActionContext) -> object:
    return context.card


def _has_pane(context: ActionContext) -> object:
    return context.card and (context.card.pane or context.card.possible_panes)


def _needs_user(context: ActionContext) -> object:
    return context.card and context.card.band is Band.NEEDS_YOU


def get_open_ask(card: Card | None) -> Ask | None:
    return card.current_ask if card and not card.is_answered else None


def find_dismissible_item(card: Card | None) -> Item | None:
    """Return the open item or notice that `card` shows, if any."""
    if card is None:
        return None
    open_item = (
        card.notice
        if card.session_ask
        else card.primary_item or next((item for item in (*card.items, card.notice) if item and item.is_open), None)
    )
    return open_item if open_item and open_item.is_open else None


def get_card_link(card: Card | None) -> str | None:
    if card is None:
        return None
    item = card.primary_item or next((candidate for candidate in card.items if candidate.is_open), None)
    return (item and item.content.link) or (card.run and card.run.url) or None


def _build_choice_predicate(*choices: Choice) -> Callable[[ActionContext], object]:
    return lambda context: (ask := get_open_ask(context.card)) and not ask.questions and set(choices) & set(ask.choices)


def _build_yes_no_predicate(*choices: Choice, is_yes: bool) -> Callable[[ActionContext], object]:
    has_choice = _build_choice_predicate(*choices)
    return lambda context: (
        has_choice(context)
        or (is_yes and context.is_on_limit_group)
        or (context.card and get_open_ask(context.card) and list_yes_no_labels(context.card, is_yes=is_yes))
    )


def _has_transport(context: ActionContext) -> object:
    return not (context.card and context.card.no_transport_reason) or (context.card.ask and context.card.ask.item_id)


def _can_take_text(context: ActionContext) -> object:
    item = context.card and not context.card.session_ask and context.card.primary_item
    return (
        item.content.takes_text if item and item.needs_answer else _has_transport(context) or (item and item.decision)
    )


def _can_stop(context: ActionContext) -> object:
    card = context.card
    return card and card.live and card.turn_key is not None and card.state.is_possibly_working


def _build_receipt_predicate(*statuses: ReceiptStatus) -> Callable[[ActionContext], object]:
    return lambda context: (
        context.card and context.card.primary_receipt and context.card.primary_receipt.status in statuses
    )


def _create_answer_action(
    action_id: str,
    keys: str,
    description: str,
    is_applicable: Callable[[ActionContext], object],
    hint: str,
    should_hint: Callable[[ActionContext], object] = _has_transport,
    *,
    needs_input_guard: bool = False,
) -> Action:
    return Action(
        action_id,
        keys,
        description,
        ScreenMode.CARD,
        is_applicable,
        hint,
        should_hint,
        affects_agent=True,
        needs_input_guard=needs_input_guard,
    )


def _build_tab_predicate(tab_name: str) -> Callable[[ActionContext], object]:
    return lambda context: context.card and context.tab_name == tab_name


def _is_on_economy(context: ActionContext) -> object:
    return context.page_name == "economy"


def _has_tabs(context: ActionContext) -> object:
    return _is_on_economy(context) if context.page_name else context.card


def _is_board_empty(context: ActionContext) -> object:
    return not (any(context.snapshot.bands.values()) or context.snapshot.unloaded)


ACTION_GROUPS: dict[str, tuple[Action, ...]] = {
    "Navigation": (
        Action("down", "j down", "Move down"),
        Action("up", "k up", "Move up"),
        Action("page_down", "J pagedown", "Page down"),
        Action("page_up", "K pageup", "Page up"),
        Action("first", "g home", "Go to top"),
        Action("last", "G end", "Go to bottom"),
        Action(
            "next_ask",
            "tab",
            "Next request",
            ScreenMode.CARD,
            hint="next request",
            should_hint=lambda context: any(
                card is not context.card for card in context.snapshot.bands.get(Band.NEEDS_YOU, ())
            ),
        ),
        Action(
            "open",
            "enter right",
            "Open or expand",
            ScreenMode.ANY,
            lambda context: (
                context.has_page_cursor
                if context.page_name
                else context.is_on_fold
                or (context.card and (context.mode is ScreenMode.BOARD or context.tab_name in _TABS_WITH_OPEN))
            ),
            "open",
        ),
        Action(
            "back",
            "escape left",
            "Back, or clear the filter",
            hint="back",
            should_hint=lambda context: context.mode is not ScreenMode.BOARD or context.is_filtered,
        ),
        Action("fold", "space", "Collapse or expand the section", ScreenMode.BOARD),
    ),
    "Answer": (
        _create_answer_action(
            "allow",
            "y",
            "Allow, approve, answer yes, or continue after a failure",
            _build_yes_no_predicate(Choice.ALLOW, Choice.APPROVE, Choice.CONTINUE, is_yes=True),
            "allow",
            needs_input_guard=True,
        ),
        _create_answer_action(
            "deny",
            "n",
            "Deny, or answer no",
            _build_yes_no_predicate(Choice.DENY, is_yes=False),
            "deny",
            needs_input_guard=True,
        ),
        _create_answer_action(
            "option",
            "1 2 3 4 5 6 7 8 9",
            "Choose an option",
            lambda context: (ask := get_open_ask(context.card)) and ask.questions,
            "choose",
            lambda context: _has_transport(context) and context.card and context.card.ask and context.card.ask.choices,
            needs_input_guard=True,
        ),
        _create_answer_action("reply", "r", "Reply, or deny with a reason", _has_card, "reply", _can_take_text),
        _create_answer_action(
            "allow_more",
            "a",
            "Always allow, or approve a plan and auto-accept edits",
            _build_choice_predicate(Choice.ALLOW, Choice.APPROVE),
            "always allow",
            _build_choice_predicate(Choice.ALLOW_ALWAYS, Choice.APPROVE_EDITS),
            needs_input_guard=True,
        ),
        _create_answer_action(
            "resend",
            "A",
            "Resend a failed or unconfirmed reply",
            _build_receipt_predicate(ReceiptStatus.FAILED, ReceiptStatus.UNCERTAIN),
            "resend",
        ),
        _create_answer_action(
            "cancel",
            "u",
            "Discard a queued, failed or unconfirmed reply",
            _build_receipt_predicate(ReceiptStatus.HELD, ReceiptStatus.FAILED, ReceiptStatus.UNCERTAIN),
            "discard reply",
            lambda _: True,
        ),
        _create_answer_action("stop", "S", "Stop the running turn", _can_stop, "stop"),
    ),
    "Session": (
        Action("jump", "o", "Go to the agent's tmux pane", ScreenMode.CARD, _has_pane, "go to pane"),
        Action("peek", "p", "View the agent's tmux pane", ScreenMode.CARD, _has_pane, "view pane", _needs_user),
        Action(
            "read",
            "m",
            "Mark read or unread",
            ScreenMode.CARD,
            _has_card,
            "mark read",
            lambda context: context.card and context.card.unread,
        ),
        Action("snooze", "z", "Snooze or unsnooze", ScreenMode.CARD, _has_card, "snooze", _needs_user),
        Action("archive", "x", "Archive or restore", ScreenMode.CARD, _has_card),
        Action("rename", "N", "Rename", ScreenMode.CARD, _has_card),
        Action("copy_id", "c", "Copy session id", ScreenMode.CARD, _has_card),
        Action(
            "copy_resume",
            "C",
            "Copy resume command",
            ScreenMode.CARD,
            _has_card,
        ),
        Action(
            "resume",
            "O",
            "Resume in a new tmux window",
            ScreenMode.CARD,
            lambda context: context.card and not context.card.live,
            "resume",
            lambda context: context.card and context.card.usage,
            affects_agent=True,
        ),
        Action(
            "link",
            "l",
            "Open link",
            ScreenMode.CARD,
            lambda context: get_card_link(context.card),
            "link",
        ),
    ),
    "Review": (
        Action("next_tab", "]", "Next tab, or next period in Economy", ScreenMode.ANY, _has_tabs, "tabs"),
        Action("previous_tab", "[", "Previous tab or period", ScreenMode.ANY, _has_tabs),
        Action(
            "comment",
            "+",
            "Comment on a diff line",
            ScreenMode.INSPECTOR,
            _build_tab_predicate("Files"),
            "comment",
        ),
        Action(
            "git_diff",
            "v",
            "Switch between the agent's edits and git diff",
            ScreenMode.CARD,
            _has_card,
            "git diff",
            _build_tab_predicate("Files"),
        ),
        Action("edit_file", "E", "Open file in $EDITOR", ScreenMode.INSPECTOR, _build_tab_predicate("Files"), "edit"),
        Action(
            "find_older",
            ".",
            "Find in the transcript, or previous match",
            ScreenMode.INSPECTOR,
            _build_tab_predicate("Transcript"),
            "find",
        ),
        Action(
            "find_newer", ",", "Next match in the transcript", ScreenMode.INSPECTOR, _build_tab_predicate("Transcript")
        ),
    ),
    "Inbox": (
        Action(
            "items",
            "i",
            "List this session's inbox items",
            ScreenMode.CARD,
            lambda context: context.card and context.card.selectable_items,
            "items",
            lambda context: context.card and any(item != context.card.primary_item for item in context.card.items),
        ),
        Action(
            "dismiss",
            "d",
            "Dismiss without answering",
            ScreenMode.CARD,
            lambda context: find_dismissible_item(context.card),
            "dismiss",
            lambda context: (
                context.card
                and context.card.primary_item
                and context.card.primary_item.content.type is not ItemType.APPROVAL
            ),
        ),
        Action("clear_read", "X", "Dismiss all read items", ScreenMode.CARD),
        Action("closed_items", "I", "List closed items", ScreenMode.CARD),
        Action(
            "clear_status",
            "-",
            "Clear the session's status line",
            ScreenMode.CARD,
            lambda context: context.card and context.card.status_line,
        ),
        Action(
            "away",
            "w",
            "Away mode on or off: agents post questions here instead of waiting",
            hint="end away mode",
            should_hint=lambda context: context.snapshot.away,
            affects_agent=True,
        ),
        Action(
            "uncovered",
            "W",
            "List the agents that away mode skips",
            is_applicable=lambda context: context.snapshot.away,
        ),
    ),
    "Economy": (Action("sort_by", "=", "Sort by cost, tokens or name", ScreenMode.PAGE, _is_on_economy, "sort"),),
    "General": (
        Action(
            "search",
            "/",
            "Search sessions, or the open transcript",
            ScreenMode.CARD,
            hint="search",
            should_hint=lambda context: context.mode is ScreenMode.BOARD and not _is_board_empty(context),
        ),
        Action("filter", "f", "Filter by agent, project, status or type; show the archive", ScreenMode.CARD),
        Action(
            "group_by",
            "b",
            "Group by status or project; in Economy, by session, project or model",
            is_applicable=lambda context: _is_on_economy(context) or context.mode is ScreenMode.BOARD,
            hint="group by",
            should_hint=lambda context: context.page_name or not _is_board_empty(context),
        ),
        Action("full_text", "F", "Turn full-text search on or off", ScreenMode.CARD),
        Action("read_all", "M", "Mark all read", ScreenMode.CARD),
        Action(
            "economy",
            "e",
            "Economy (usage and cost)",
            hint="economy",
            should_hint=lambda context: context.mode is ScreenMode.BOARD,
        ),
        Action("sources", "s", "Sources: where sessions are read from, and any errors"),
        Action(
            "trust",
            "T",
            "Trust a repository's .agent-inbox/runs.json",
            is_applicable=lambda context: context.snapshot.untrusted_feeds,
            hint="trust",
        ),
        Action("refresh", "R f5", "Refresh"),
        Action("theme", "t", "Next theme"),
        Action("demo", "D", "Show the demo", ScreenMode.BOARD, _is_board_empty, "demo"),
        Action("palette", ":", "Command palette"),
        Action("help", "?", "Help", hint="help"),
        Action("quit", "q ctrl+c", "Quit", hint="quit", should_hint=lambda context: context.mode is ScreenMode.BOARD),
    ),
}
ACTIONS = {action.id: action for group in ACTION_GROUPS.values() for action in group}
