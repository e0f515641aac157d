"""Routing keys, clicks and palette choices to action handlers, subject to the input guard."""

from collections.abc import Callable, Mapping

from textual import events

from agent_inbox.errors import InboxError
from agent_inbox.tui.actions import ACTION_GROUPS, ACTIONS, Action
from agent_inbox.tui.controllers.filters import FilterController
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.synonyms import ACTION_SYNONYMS
from agent_inbox.tui.tabs import TABS
from agent_inbox.tui.terminal.input_queue import InputQueue
from agent_inbox.tui.widgets.bars import TAB_ACTION_PREFIX

type ActionHandler = Callable[[], object]

_TEXT_INPUT_ACTION_IDS = ("reply", "rename", "comment")


class ActionDispatcher:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        keymap: Keymap,
        input_queue: InputQueue,
        prompter: Prompter,
        filters: FilterController,
    ) -> None:
        self._state, self._screen, self._keymap = state, screen, keymap
        self._input_queue, self._prompter, self._filters = input_queue, prompter, filters
        self._handlers: Mapping[str, ActionHandler] = {}

    def bind_handlers(self, handlers: Mapping[str, ActionHandler]) -> None:
        """Raise `ValueError` unless the keys of `handlers` are exactly the ids in `ACTIONS`."""
        if mismatched_ids := handlers.keys() ^ ACTIONS.keys():
            raise ValueError(f"handlers and ACTIONS differ in the action ids {sorted(mismatched_ids)}")
        self._handlers = handlers

    def handle_key(self, event: events.Key) -> None:
        if self._state.is_editing_search and self._filters.handle_search_key(event):
            return
        if action := self._keymap.find_action(event.key, event.character):
            option_keys = self._keymap.list_keys("option")
            self._state.option_number = option_keys.index(event.key) + 1 if event.key in option_keys else None
            if action.id == "quit":
                self._run_action(action, event.time)
            else:
                self._screen.card_pager.run_when_loaded(lambda: self._run_action(action, event.time))

    def handle_paste(self, text: str) -> None:
        if self._state.is_editing_search:
            self._filters.paste_search_text(text)

    def handle_click(self, action_id: str) -> None:
        self._state.is_editing_search, self._state.option_number = False, None
        if action_id.startswith(TAB_ACTION_PREFIX):
            self._screen.show_tab(TABS[int(action_id.removeprefix(TAB_ACTION_PREFIX))])
        else:
            self._run_action(ACTIONS[action_id], self._input_queue.received_at)

    def open_palette(self) -> None:
        screen, keymap = self._screen, self._keymap
        choices = [
            (f"{keymap.get_primary_key(action.id):<6}{action.description}", action)
            for action in sorted(ACTIONS.values(), key=lambda action: action in ACTION_GROUPS["Navigation"])
            if action.is_available(screen.action_context) and action.id != "palette" and keymap.is_enabled(action)
        ]
        # The palette covers the ask, so the guard is evaluated for the key that opens it.
        subject, was_readable = screen.input_guard.subject, screen.was_ask_readable(self._input_queue.received_at)

        def run_choice(action: Action) -> None:
            if action.needs_input_guard and screen.input_guard.subject != subject:
                raise InboxError("the request changed while the palette was open, so nothing was sent")
            self._state.option_number = None
            self._run_action(action, self._input_queue.received_at, was_readable=was_readable)

        keywords = [f"{action.id} {ACTION_SYNONYMS.get(action.id, '')}" for _, action in choices]
        self._prompter.prompt_choice("Commands", choices, run_choice, is_searchable=True, keywords=keywords)

    def _run_action(self, action: Action, pressed_at: float, *, was_readable: bool | None = None) -> None:
        screen = self._screen
        screen.clear_message()
        if was_readable is None:
            was_readable = screen.was_ask_readable(pressed_at)
        is_premature = action.needs_input_guard and (screen.input_guard.is_key_repeat(pressed_at) or not was_readable)
        if not self._keymap.is_enabled(action):
            screen.show_message("This board is read-only", "muted")
        elif is_premature and action.is_available(screen.action_context):
            screen.show_message("This request has only just appeared. Read it, then press the key again", "attention")
        elif action.is_available(screen.action_context):
            screen.run_callback(self._handlers[action.id])
        elif self._state.mode in action.mode:
            screen.show_message(f"Not available here: {action.description[0].lower()}{action.description[1:]}", "muted")
        # While input is paused, the field is still to open.
        if action.id in _TEXT_INPUT_ACTION_IDS and screen.app.screen is screen and not self._input_queue.is_paused:
            self._input_queue.discard_type_ahead()
