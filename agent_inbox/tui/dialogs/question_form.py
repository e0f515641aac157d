"""The form for several questions, or for one multiple-choice question."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import OptionList, Static

from agent_inbox.model.answer import QuestionAnswer
from agent_inbox.model.ask import Question
from agent_inbox.model.yes_no import select_yes_no_labels
from agent_inbox.text import sanitize_text
from agent_inbox.tui.dialogs.base import Dialog, TimedOptionList, create_frame, create_hint_bar, create_label
from agent_inbox.views.formatting import join_fields

TextPrompter = Callable[[Question, str, Callable[[str], None]], None]
"""Opens the reply box. Its arguments are the question, the initial text and the callback for the result."""


class QuestionForm(Dialog[tuple[QuestionAnswer, ...]]):
    DEFAULT_CSS = """
    QuestionForm VerticalScroll { height: auto; max-height: 35vh; scrollbar-size-vertical: 1; }
    QuestionForm OptionList, QuestionForm OptionList:focus { text-wrap: wrap; max-height: 45vh; }
    """
    AUTO_FOCUS = "OptionList"

    def __init__(
        self, questions: tuple[Question, ...], prompt_text: TextPrompter, initial_option_number: int | None
    ) -> None:
        super().__init__()
        self._questions, self._prompt_text, self._initial_option_number = questions, prompt_text, initial_option_number
        self._answers = [QuestionAnswer() for _ in questions]
        self._question_index = 0

    def compose(self) -> ComposeResult:
        with create_frame(""):
            yield VerticalScroll(create_label("", classes="question"), can_focus=False)
            yield TimedOptionList()
            yield create_hint_bar(enter="choose", left="back", escape="cancel")

    def on_mount(self) -> None:
        self._show_question(0)
        if self._initial_option_number:
            self._activate_row(self._initial_option_number - 1)

    def _show_question(self, highlighted: int) -> None:
        if self._question_index == len(self._questions):
            pairs = zip(self._questions, self._answers, strict=True)
            title = "Your answers"
            text = "\n".join(
                f"{answered_question.text} {', '.join(answer.values)}" for answered_question, answer in pairs
            )
            rows = ["Send answers"]
        else:
            question, answer = self._questions[self._question_index], self._answers[self._question_index]
            title, text = f"Question {self._question_index + 1} of {len(self._questions)}", question.text
            checked_states = [option.label in answer.labels for option in question.options] + [bool(answer.text)]
            names = [join_fields(option.label, option.description) for option in question.options] + [
                answer.text or "Type an answer…"
            ]
            checkboxes = [
                ("[x] " if is_checked else "[ ] ") if question.is_multi_select else "" for is_checked in checked_states
            ]
            rows = [
                f"{number} {checkbox}{name}"
                for number, (checkbox, name) in enumerate(zip(checkboxes, names, strict=True), 1)
            ]
            rows += [f"{len(rows) + 1} Done"] if question.is_multi_select else []
        self.query_one(Vertical).border_title = Content(title)
        self.query_one(".question", Static).update(Content(sanitize_text(text)))
        self.query_one(TimedOptionList).show_options(rows, highlighted)
        self.query(".warning").remove()

    def _activate_row(self, row_index: int) -> None:
        if self._question_index == len(self._questions):
            self.close_unless_typed_ahead(tuple(self._answers))
            return
        question, answer = self._questions[self._question_index], self._answers[self._question_index]
        if row_index < len(question.options):
            selected_labels = {question.options[row_index].label} ^ set(
                answer.labels if question.is_multi_select else ()
            )
            labels = tuple(option.label for option in question.options if option.label in selected_labels)
            self._set_answer(QuestionAnswer(labels, answer.text if question.is_multi_select else ""), row_index)
        elif row_index == len(question.options):
            labels = answer.labels if question.is_multi_select else ()
            self._prompt_text(
                question, answer.text, lambda text: self._set_answer(QuestionAnswer(labels, text), row_index)
            )
        elif row_index == len(question.options) + 1 and question.is_multi_select and answer.values:
            self._switch_question(1)

    def _set_answer(self, answer: QuestionAnswer, row_index: int) -> None:
        self._answers[self._question_index] = answer
        if self._questions[self._question_index].is_multi_select:
            self._show_question(row_index)
        else:
            self._switch_question(1)

    def _switch_question(self, step: int) -> None:
        self._question_index = max(self._question_index + step, 0)
        self._show_question(0)

    def _answer_yes_no(self, *, is_yes: bool) -> None:
        if self._question_index == len(self._questions):
            self._activate_row(0) if is_yes else self._switch_question(-1)
            return
        labels = [option.label for option in self._questions[self._question_index].options]
        if len(matching_labels := select_yes_no_labels(labels, is_yes=is_yes)) == 1:
            self._activate_row(labels.index(matching_labels[0]))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._activate_row(event.option_index)

    def on_key(self, event: events.Key) -> None:
        options = self.query_one(OptionList)
        key_handlers: dict[str, Callable[[], object]] = {
            "j": options.action_cursor_down,
            "k": options.action_cursor_up,
            "space": options.action_select,
            "left": lambda: self._switch_question(-1),
        }
        if event.key in key_handlers:
            key_handlers[event.key]()
        elif event.key in ("y", "n"):
            self._answer_yes_no(is_yes=event.key == "y")
        elif event.key in "123456789" and self._question_index < len(self._questions):
            self._activate_row(int(event.key) - 1)
