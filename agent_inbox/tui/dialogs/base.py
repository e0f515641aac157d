"""The base class and widgets of dialogs, the picker and the line prompt."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.geometry import Region
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widgets import Input, OptionList, Static

from agent_inbox.text import sanitize_text
from agent_inbox.tui.terminal.input_queue import get_input_queue


def create_label(text: str, *, classes: str = "") -> Static:
    """Return a widget that shows `text` literally. Textual would parse a `str` as markup."""
    return Static(Content(sanitize_text(text)), classes=classes)


def create_frame(title: str) -> Vertical:
    frame = Vertical()
    frame.border_title = Content(sanitize_text(title))
    return frame


def create_line_input(value: str = "", placeholder: str = "") -> Input:
    field = Input(sanitize_text(value), placeholder, compact=True)
    field.cursor_blink = False
    return field


class KeyHint(Static):
    """A key and its label. A click simulates the key."""

    def __init__(self, key: str, label: str) -> None:
        super().__init__(Content.assemble((key.replace("escape", "esc"), "bold $accent"), f" {label}"))
        self._key = key

    def on_click(self) -> None:
        self.app.simulate_key(self._key)


def create_hint_bar(**labels: str) -> Horizontal:
    return Horizontal(*(KeyHint(key, label) for key, label in labels.items()), classes="hints")


class TimedOptionList(OptionList):
    """Records when its options are first drawn."""

    def __init__(self) -> None:
        super().__init__(compact=True)
        self.drawn_at = math.inf

    def show_options(self, labels: Iterable[str], highlighted: int = 0) -> None:
        self.clear_options().add_options(Content(sanitize_text(label)) for label in labels)
        self.highlighted, self.drawn_at = highlighted, math.inf

    def render_lines(self, crop: Region) -> list[Strip]:
        self.drawn_at = min(self.drawn_at, time.monotonic())
        return super().render_lines(crop)


class Dialog[T](ModalScreen[T | None]):
    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        background: $background 60%;
        & > Vertical {
            width: 100%; max-width: 72; height: auto; max-height: 100%;
            padding: 0 1; border: round $accent; background: $panel;
            border-title-color: $accent; border-title-style: bold;
        }
        .warning { color: $accent; text-style: bold; }
        .alert { color: $error; text-style: bold; }
        .no-match { color: $secondary; }
        .hints { height: 1; color: $secondary; }
        KeyHint { width: auto; margin-right: 2; }
        Input, Input:focus, TextArea, TextArea:focus { background: $background; background-tint: transparent; }
        OptionList, OptionList:focus {
            max-height: 60vh; background: $panel; background-tint: transparent;
            text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1;
        }
        OptionList > .option-list--option-highlighted, OptionList:focus > .option-list--option-highlighted {
            color: $background; background: $accent; text-style: bold;
        }
        OptionList:nocolor > .option-list--option-highlighted { text-style: bold underline !important; }
        & > Vertical:nocolor { border: heavy $accent; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "cancel")]
    _alert_text: str | None = None

    def close_dialog(self, result: T | None) -> None:
        """Dismiss this dialog if it is the top screen. `dismiss` alone would pop any top screen."""
        if self.app.screen is self:
            self.dismiss(result)

    def close_unless_typed_ahead(self, result: T) -> None:
        """Close with `result`, unless the key that chose it arrived before the options were drawn."""
        options = self.query_one(TimedOptionList)
        if get_input_queue(self).received_at > options.drawn_at:
            self.close_dialog(result)
        elif not self.query(".warning"):
            self.query_one(Vertical).mount(
                create_label("Read this, then choose again", classes="warning"), after=options
            )

    def show_alert(self, text: str | None) -> None:
        """Show `text` at the top of the dialog. None removes it."""
        if text != self._alert_text and (containers := self.query(Vertical)):
            self._alert_text = text
            self.query(".alert").remove()
            if text:
                containers.first().mount(create_label(text, classes="alert"), before=0)

    def action_cancel(self) -> None:
        self.close_dialog(None)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_cancel()


class Picker(Dialog[int]):
    """Selects one of `labels` by digit, j and k, or by text if `is_searchable`. Its result is the label's index."""

    def __init__(
        self,
        title: str,
        labels: Sequence[str],
        *,
        note: str = "",
        is_searchable: bool = False,
        is_guarded: bool = False,
        yes_index: int | None = None,
        keywords: Sequence[str] = (),
    ) -> None:
        """`is_guarded` refuses type-ahead. `y` chooses `yes_index`, and then `n` cancels.

        `keywords` has further search text for each label.
        """
        super().__init__()
        self._submit_choice = self.close_unless_typed_ahead if is_guarded else self.close_dialog
        self._title, self._note, self._is_searchable, self._yes_index = title, note, is_searchable, yes_index
        self._labels, self._keywords = labels, keywords or [""] * len(labels)
        self._matching_indexes = list(range(len(labels)))

    def compose(self) -> ComposeResult:
        with create_frame(self._title):
            yield from [create_label(self._note)] if self._note else []
            yield from [create_line_input(placeholder="Type to filter")] if self._is_searchable else []
            yield TimedOptionList()
            yield create_label("No match", classes="no-match")
            yield (
                create_hint_bar(enter="choose", escape="cancel")
                if self._yes_index is None
                else create_hint_bar(y="yes", n="no", enter="choose")
            )

    def on_mount(self) -> None:
        self._update_options()

    def _update_options(self) -> None:
        options, has_matches = self.query_one(TimedOptionList), bool(self._matching_indexes)
        options.show_options(
            self._labels[index] if self._is_searchable or index >= 9 else f"{index + 1}  {self._labels[index]}"
            for index in self._matching_indexes
        )
        options.display, self.query_one(".no-match").display = has_matches, not has_matches

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        terms = event.value.casefold().split()
        ranks = {
            index: rank
            for index, (label, keywords) in enumerate(zip(self._labels, self._keywords, strict=True))
            if (rank := _rank_match(terms, label.casefold(), keywords.casefold())) is not None
        }
        self._matching_indexes = sorted(ranks, key=ranks.__getitem__)
        self._update_options()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._submit_choice(self._matching_indexes[event.option_index])

    def on_key(self, event: events.Key) -> None:
        options = self.query_one(OptionList)
        if event.key == ("down" if self._is_searchable else "j"):
            options.action_cursor_down()
        elif event.key == ("up" if self._is_searchable else "k"):
            options.action_cursor_up()
        elif not self._is_searchable and event.key in map(str, range(1, len(self._labels) + 1)):
            self._submit_choice(int(event.key) - 1)
        elif self._yes_index is not None and event.key == "y":
            self._submit_choice(self._yes_index)
        elif self._yes_index is not None and event.key == "n":
            self.action_cancel()


def _rank_match(terms: list[str], label: str, keywords: str) -> int | None:
    """Return None unless all `terms` match. The first keyword is the best match, and a word's start the next."""
    if not all(term in label or term in keywords for term in terms):
        return None
    if terms == keywords.split()[:1]:
        return 0
    return 1 + sum(
        next((rank for rank, text in enumerate((label, keywords)) if re.search(rf"\b{re.escape(term)}", text)), 2)
        for term in terms
    )


class LinePrompt(Dialog[str]):
    def __init__(self, title: str, value: str = "", note: str = "") -> None:
        super().__init__()
        self._title, self._value, self._note = title, value, note

    def compose(self) -> ComposeResult:
        with create_frame(self._title):
            yield from [create_label(self._note)] if self._note else []
            yield create_line_input(self._value)
            yield create_hint_bar(enter="save", escape="cancel")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.close_dialog(event.value)
