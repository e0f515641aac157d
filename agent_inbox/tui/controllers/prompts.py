"""Opening dialogs on behalf of controllers."""

from collections.abc import Callable, Sequence

from textual.screen import Screen

from agent_inbox.tui.screen import MainScreen
lazy from agent_inbox.tui.dialogs.base import LinePrompt, Picker


class Prompter:
    """No callback is called if the user cancels the dialog."""

    def __init__(self, screen: MainScreen) -> None:
        self._screen = screen

    def open_dialog[T](self, dialog: Screen[T | None], on_result: Callable[[T], object]) -> None:
        def handle_dismissal(result: T | None) -> None:
            if result is not None:
                self._screen.run_callback(lambda: on_result(result))

        self._screen.open_dialog(dialog, handle_dismissal)

    def prompt_choice[T](
        self,
        title: str,
        choices: Sequence[tuple[str, T]],
        on_choice: Callable[[T], object],
        *,
        note: str = "",
        is_searchable: bool = False,
        is_guarded: bool = False,
        yes_index: int | None = None,
        keywords: Sequence[str] = (),
    ) -> None:
        """The options are those of `Picker`."""
        picker = Picker(
            title,
            [label for label, _ in choices],
            note=note,
            is_searchable=is_searchable,
            is_guarded=is_guarded,
            yes_index=yes_index,
            keywords=keywords,
        )
        self.open_dialog(picker, lambda index: on_choice(choices[index][1]))

    def prompt_confirmation(self, title: str, note: str, on_confirm: Callable[[], object]) -> None:
        # "No" is the default, so that an extra Enter confirms nothing.
        choices = [("No", False), ("Yes", True)]
        self.prompt_choice(
            title, choices, lambda is_confirmed: is_confirmed and on_confirm(), note=note, is_guarded=True, yes_index=1
        )

    def prompt_text(self, title: str, on_submit: Callable[[str], object], value: str = "", note: str = "") -> None:
        self.open_dialog(LinePrompt(title, value, note), on_submit)
