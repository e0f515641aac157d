"""The actions that use other programs: tmux, the clipboard and the browser."""

import math
import os
import shlex
from collections.abc import Callable
lazy import subprocess

from agent_inbox.errors import InboxError
from agent_inbox.model.card import Pane
from agent_inbox.observe import navigation
from agent_inbox.remote import ssh
from agent_inbox.service.backend import Backend
from agent_inbox.service.session_details import require_resume_command
from agent_inbox.text import sanitize_text
from agent_inbox.tui import external
from agent_inbox.tui.actions import get_card_link
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.terminal.input_queue import InputQueue
from agent_inbox.views.lines import Line, wrap_text

_CAPTURE_INTERVAL_SECONDS = 1


class ExternalController:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        backend: Backend,
        tasks: TaskRunner,
        input_queue: InputQueue,
        prompter: Prompter,
    ) -> None:
        self._state, self._screen, self._backend, self._tasks = state, screen, backend, tasks
        self._input_queue, self._prompter = input_queue, prompter

    def _run_program[T](self, function: Callable[[], T], on_result: Callable[[T], object] = lambda _: None) -> None:
        """Pause input until `function` returns, so that a typed-ahead key, such as quit, cannot overtake it."""
        self._tasks.run_query(function, on_result, on_finish=self._input_queue.pause())

    def _choose_pane(self, on_choice: Callable[[Pane], object]) -> None:
        card = self._screen.pin_selected_card()
        if card.pane:
            on_choice(card.pane)
        else:
            choices = [(f"{pane.name} ({pane.id})", pane) for pane in card.possible_panes]
            note = "This session could be in any of these panes."
            self._prompter.prompt_choice("Which pane?", choices, on_choice, note=note)

    def jump_to_pane(self) -> None:
        host = self._screen.pin_selected_card().host
        self._choose_pane(self._attach_pane if host is None else lambda pane: self._prompt_remote_attach(pane, host))

    def _prompt_remote_attach(self, pane: Pane, host: str) -> None:
        command = ssh.build_remote_command(host, shlex.join(navigation.build_attach_command(pane)))
        if not command.isprintable():
            raise InboxError(f"the pane that {host} reports has non-printable characters")

        def open_window() -> None:
            navigation.open_window(command, "ssh")

        menu = [("Copy the command", lambda: self._copy_text(command))]
        if navigation.get_current_socket():
            menu.append(("Run it in a new tmux window", lambda: self._run_program(open_window)))
        self._prompter.prompt_choice(f"The pane is on {host}", menu, lambda handler: handler(), note=command)

    def _attach_pane(self, pane: Pane) -> None:
        def switch_client() -> None:
            navigation.mark_return_pane()
            navigation.jump_to_pane(pane)

        if navigation.get_current_socket():
            self._run_program(switch_client, lambda _: self._exit_if_popup())
        else:
            with self._screen.app.suspend():
                subprocess.run(navigation.build_attach_command(pane))
            self._exit_if_popup()

    def _exit_if_popup(self) -> None:
        if self._state.is_popup:
            self._screen.app.exit()

    def peek_at_pane(self) -> None:
        self._choose_pane(self._open_peek_page)

    def _open_peek_page(self, pane: Pane) -> None:
        card, captured_text = self._screen.pin_selected_card(), ""

        def format_page(width: int) -> list[Line]:
            # A horizontal rule is truncated, because it would otherwise wrap into several.
            rows = (row[:width] if len(set(row.strip())) < 4 else row for row in captured_text.split("\n"))
            return list(wrap_text("\n".join(rows), width))

        def show_capture(text: str) -> None:
            nonlocal captured_text
            captured_text, page = text, self._screen.page
            if page.is_vertical_scroll_end and self._state.page_name == "peek":
                page.call_after_refresh(page.move_by, math.inf)

        def capture_pane() -> None:
            self._tasks.run_query(lambda: self._backend.queries.capture_pane(card, pane.id), show_capture)

        self._screen.open_page("peek", format_page, (_CAPTURE_INTERVAL_SECONDS, capture_pane))
        self._screen.page.title_suffix = f" {pane.name}"

    def _copy_text(self, text: str, label: str = "Copied") -> None:
        app, sanitized_text = self._screen.app, sanitize_text(text)

        def finish_copy(is_copied_by_tmux: bool) -> None:
            if not is_copied_by_tmux:
                app.copy_to_clipboard(sanitized_text)
            self._screen.show_message(f"{label}: {text}")

        self._run_program(lambda: external.copy_text(app, sanitized_text), finish_copy)

    def copy_session_id(self) -> None:
        self._copy_text(self._screen.pin_selected_card().session_id)

    def copy_resume_command(self) -> None:
        card = self._screen.pin_selected_card()
        self._tasks.run_query(lambda: require_resume_command(self._backend.queries.get_details(card)), self._copy_text)

    def resume_session(self) -> None:
        card = self._screen.pin_selected_card()

        def open_window() -> None:
            command = require_resume_command(self._backend.queries.get_details(card))
            if not (card.host or os.path.isdir(card.workspace or ".")):
                raise InboxError(f"its workspace directory {card.workspace} does not exist")
            navigation.open_window(command, "ssh" if card.host else card.provider)

        self._tasks.run_query(open_window, lambda _: self._exit_if_popup())

    def open_link(self) -> None:
        url = get_card_link(self._screen.pin_selected_card())
        assert url

        def copy_unless_opened(is_opened: bool) -> None:
            if not is_opened:
                self._copy_text(url, "No browser found. Copied")

        menu: list[tuple[str, Callable[[], None]]] = [
            ("Open", lambda: self._run_program(lambda: external.open_link(url), copy_unless_opened)),
            ("Copy", lambda: self._copy_text(url)),
        ]
        self._prompter.prompt_choice("Open this link?", menu, lambda handler: handler(), note=url, yes_index=0)
