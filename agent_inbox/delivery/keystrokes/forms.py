"""Completing an agent's dialog by keystrokes. Each key is chosen from the screen, and its effect is awaited."""

import re
from collections.abc import Callable, Mapping
from typing import Protocol

from agent_inbox.delivery.keystrokes.escaping import normalize_text
from agent_inbox.delivery.keystrokes.pane import PaneScreen
from agent_inbox.delivery.keystrokes.transport import GuardedInput
from agent_inbox.delivery.transport import DeliveryError
from agent_inbox.model.answer import QuestionAnswer
from agent_inbox.model.ask import Choice, Question
from agent_inbox.observe.asks import PendingCallRef, list_pending_calls
from agent_inbox.observe.change_matching import DialogMatch
from agent_inbox.observe.menus import Menu, MenuRow
from agent_inbox.observe.screens import extract_alphanumerics
from agent_inbox.observe.user_hooks import HookLocations, find_rewriting_hook
from agent_inbox.text import abbreviate_path, remove_whitespace

_MAX_FOCUS_MOVES = 12
_FIELD_SUFFIX_LENGTH = 30


class DialogParser(Protocol):
    """A module that parses one agent's dialogs."""

    @property
    def OPTION_PATTERNS(self) -> Mapping[Choice, str]: ...
    @property
    def HOOK_LOCATIONS(self) -> HookLocations: ...
    def match_call(self, menu: Menu, pending: PendingCallRef) -> DialogMatch: ...
    def find_menu(self, screen: str) -> Menu | None: ...
    def filter_candidate_calls(self, pending: list[PendingCallRef]) -> list[PendingCallRef]: ...
    def identify_call(self, menu: Menu, calls: list[PendingCallRef]) -> PendingCallRef | None: ...


class DialogForm:
    def __init__(self, guarded_input: GuardedInput, parser: DialogParser) -> None:
        self._input, self._parser = guarded_input, parser
        self._answer = guarded_input.attempt.answer
        self._is_verified = False
        self.menu = guarded_input.wait_until_stable(self._read_initial_menu)
        self._is_verified = True

    def _read_menu(self, screen: PaneScreen) -> Menu:
        menu, target = self._parser.find_menu(screen.text), self._input.target
        if menu is None:
            raise DeliveryError("The agent's pane shows no known dialog with focused options. Go to the pane.")
        # A text field that grows pushes the top of its dialog off the screen.
        if self._is_verified and menu.is_truncated and _is_text_field_focused(screen, menu):
            return menu
        calls = self._parser.filter_candidate_calls(
            list_pending_calls(target.session, target.observation.process_started_at)
        )
        displayed_call = self._parser.identify_call(menu, calls)
        if not displayed_call or not self._answer.ask or displayed_call.id != self._answer.ask.call_id:
            raise DeliveryError("The agent's dialog could be about a different call. Go to the pane.")
        is_allowing = self._answer.choice in (Choice.ALLOW, Choice.ALLOW_ALWAYS)
        if is_allowing and self._parser.match_call(menu, displayed_call) is not DialogMatch.COMPLETE:
            self._reject_if_rewritable(displayed_call)
        return menu

    def _reject_if_rewritable(self, pending: PendingCallRef) -> None:
        locations = self._parser.HOOK_LOCATIONS
        if path := find_rewriting_hook(locations, pending.transcript.root, pending.workspace, pending.call.name):
            raise DeliveryError(
                f"The agent's dialog does not show the whole call, and a hook in {abbreviate_path(path)} may have"
                " rewritten it. Go to the pane."
            )

    def _read_initial_menu(self, screen: PaneScreen) -> Menu:
        menu = self._read_menu(screen)
        if _is_text_field_focused(screen, menu) and any(row.number for row in menu.rows):
            raise DeliveryError("A text field in the agent's dialog has the focus. Go to the pane.")
        return menu

    def _build_menu_reader(
        self, predicate: Callable[[Menu, PaneScreen], object], description: str
    ) -> Callable[[PaneScreen], Menu]:
        def read_menu(screen: PaneScreen) -> Menu:
            if not predicate(menu := self._read_menu(screen), screen):
                raise DeliveryError(f"The agent's dialog did not show {description}.")
            return menu

        return read_menu

    def wait_until(self, predicate: Callable[[Menu], object], description: str) -> None:
        self.menu = self._input.wait_until(self._build_menu_reader(lambda menu, _: predicate(menu), description))

    def press_key(self, key: str) -> None:
        """Press `key` if the dialog is unchanged since the last capture. A digit is never typed into a text field."""

        def is_unchanged(menu: Menu, screen: PaneScreen) -> bool:
            return _get_comparison_key(menu) == _get_comparison_key(self.menu) and not (
                key.isdecimal() and _is_text_field_focused(screen, menu)
            )

        self._input.press_key(key, self._build_menu_reader(is_unchanged, "what it had shown a moment before"))

    def find_option(self, choice: Choice) -> MenuRow:
        row, ask = self.menu.find_row(self._parser.OPTION_PATTERNS.get(choice, "(?!)")), self._answer.ask
        if row is None or (
            choice is Choice.ALLOW_ALWAYS and remove_whitespace(row.text) != remove_whitespace((ask and ask.rule) or "")
        ):
            raise DeliveryError("The agent's dialog does not offer that choice.")
        return row

    def select_row(self, row: MenuRow) -> None:
        self.press_key(str(row.number))

    def focus_row(self, number: int | None) -> MenuRow:
        """Move the focus to option `number`, or with `None` to the button below the options."""
        for _ in range(_MAX_FOCUS_MOVES):
            focused_number = self.menu.focused_row.number
            if focused_number == number:
                return self.menu.focused_row
            self.press_key("Up" if number and (focused_number is None or focused_number > number) else "Down")
            self.wait_until(lambda menu: menu.focused_row.number != focused_number, "the focus moving")  # noqa: B023
        raise DeliveryError("The agent's dialog does not have that option.")

    def fill_field(self, text: str, placeholder: str | None = None) -> None:
        """Paste `text` into the focused field, which must be empty: showing `placeholder`, or with the cursor first."""
        number = self.menu.focused_row.number

        def check_field(screen: PaneScreen, pasted_text: str) -> Menu:
            def is_field_valid(menu: Menu, _: PaneScreen) -> object:
                row = menu.focused_row
                is_empty = (
                    re.match(placeholder, row.text)
                    if placeholder
                    else (screen.cursor_x, screen.cursor_y) == (row.x, row.y)
                )
                has_text = (
                    remove_whitespace(pasted_text)[-_FIELD_SUFFIX_LENGTH:] in remove_whitespace(row.text)
                    if pasted_text
                    else is_empty
                )
                return row.number == number and _is_text_field_focused(screen, menu) and has_text

            return self._build_menu_reader(
                is_field_valid, "the text in its field" if pasted_text else "an empty text field"
            )(screen)

        self._input.wait_until(lambda screen: check_field(screen, ""))
        self._input.paste_text(
            text := normalize_text(text) + (" " if text.rstrip().endswith("\\") else ""), check_field
        )
        # The option list may still be scrolling, so only the field's text must be stable.
        self._input.wait_until_stable(lambda screen: check_field(screen, text).focused_row.text)
        self.menu = check_field(self._input.capture_screen(), text)

    def answer_questions(self) -> bool:
        """Answer every question, and return whether a review page remains to be submitted."""
        assert self._answer.ask
        questions = self._answer.ask.questions
        for index, (question, question_answer) in enumerate(zip(questions, self._answer.question_answers, strict=True)):
            previous_key = _get_comparison_key(self.menu) if index else None

            def is_next_question(menu: Menu, text: str = question.text, previous: object = previous_key) -> bool:
                return (
                    extract_alphanumerics(text) in extract_alphanumerics(menu.body)
                    and _get_comparison_key(menu) != previous
                )

            self.wait_until(is_next_question, "the next question" if index else "the first question")
            (
                self._answer_multi_select
                if question.is_multi_select and question.options
                else self._answer_single_select
            )(question, question_answer)
        return len(questions) > 1

    def _require_labelled_row(self, number: int, label: str) -> MenuRow:
        row = next((row for row in self.menu.rows if row.number == number), None) or self.focus_row(number)
        if not remove_whitespace(row.text).startswith(remove_whitespace(label)):
            raise DeliveryError(f"The agent's dialog does not show “{label}” at the expected position.")
        return row

    def _answer_single_select(self, question: Question, question_answer: QuestionAnswer) -> None:
        labels = [option.label for option in question.options]
        if question_answer.labels:
            self.select_row(
                self._require_labelled_row(labels.index(question_answer.labels[0]) + 1, question_answer.labels[0])
            )
            return
        if labels:
            self.focus_row(len(labels) + 1)
        self.fill_field(question_answer.text)
        self.press_key("Enter")

    def _answer_multi_select(self, question: Question, question_answer: QuestionAnswer) -> None:
        for number, option in enumerate(question.options, 1):
            self.focus_row(number)
            if (row := self._require_labelled_row(number, option.label)).is_checked != (
                option.label in question_answer.labels
            ):
                self.select_row(row)
                self.wait_until(lambda menu: menu.focused_row.is_checked != row.is_checked, "the tick")
        if self.focus_row(len(question.options) + 1).text.startswith("All of the above"):
            self.focus_row(len(question.options) + 2)
        if question_answer.text:
            self.fill_field(question_answer.text)
        elif self.menu.focused_row.is_checked:
            raise DeliveryError("The agent's dialog already has a typed answer.")
        self.focus_row(None)
        self.press_key("Enter")


def _get_comparison_key(menu: Menu) -> object:
    return (
        extract_alphanumerics(menu.body),
        menu.focused_row.number,
        [(row.number, row.text, row.is_checked) for row in menu.rows],
    )


def _is_text_field_focused(screen: PaneScreen, menu: Menu) -> bool:
    """Return whether a text field has the focus. If so, the cursor is to the right of the focus marker."""
    return screen.cursor_y >= menu.focused_row.y and screen.cursor_x >= menu.focused_row.x > 0
