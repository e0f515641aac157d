"""The actions that change stored state without contacting an agent: marks, dismissals, away mode and feed trust."""

import math
from collections.abc import Callable
from datetime import datetime, time, timedelta

from agent_inbox.errors import InboxError
from agent_inbox.model.card import MAX_TIMESTAMP, Card
from agent_inbox.model.item import ItemType
from agent_inbox.model.states import Band
from agent_inbox.service.backend import Actions, Backend
from agent_inbox.text import abbreviate_path, format_count, truncate_line
from agent_inbox.tui.actions import ScreenMode, find_dismissible_item
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.views import formatting


class MarkController:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        backend: Backend,
        keymap: Keymap,
        tasks: TaskRunner,
        prompter: Prompter,
    ) -> None:
        self._state, self._screen, self._board, self._backend = state, screen, screen.board, backend
        self._keymap, self._tasks, self._prompter = keymap, tasks, prompter

    def _write[T](
        self, write: Callable[[Actions], T], on_result: Callable[[T], object], *, is_remote: bool = False
    ) -> None:
        run = self._tasks.run_remote_action if is_remote else self._tasks.run_action
        run(lambda: self._write_and_wake(write), on_result)

    def _write_and_wake[T](self, write: Callable[[Actions], T]) -> T:
        result = write(self._backend.actions)
        self._backend.wake()
        return result

    def _write_cards[T](
        self, cards: list[Card], write: Callable[[Actions, list[Card]], T], on_results: Callable[[list[T]], object]
    ) -> None:
        """Call `write` separately for the local and the remote `cards`, so a stalled host delays no local write."""
        if not (remote_cards := [card for card in cards if card.host]):
            self._write(lambda actions: [write(actions, cards)], on_results)
            return
        local_cards = [card for card in cards if not card.host]
        local_future = self._tasks.submit_action(
            lambda: self._write_and_wake(lambda actions: write(actions, local_cards))
        )
        self._write(lambda actions: [write(actions, remote_cards), local_future.result()], on_results, is_remote=True)

    def _mark_card(
        self, card: Card, write: Callable[[Actions], object], message: str, *, leaves_band: bool = False
    ) -> None:
        """With `leaves_band`, move the cursor to a neighbouring card.

        For a local card it moves before the write, so that a typed-ahead key acts on the next card.
        For a remote card it moves afterwards, because the host may be unreachable.
        """

        def show_result(_: object) -> None:
            if leaves_band and card.host:
                self._deselect_card(card)
            self._screen.show_message(f"{message}: {truncate_line(card.title, 40)}")

        if leaves_band and not card.host:
            self._deselect_card(card)
        self._write(write, show_result, is_remote=bool(card.host))

    def _deselect_card(self, card: Card) -> None:
        if self._board.selected_card and self._board.selected_card.id == card.id:
            self._screen.set_mode(ScreenMode.BOARD)
            self._board.select_adjacent_card()

    def toggle_read(self) -> None:
        card = self._screen.pin_selected_card()
        if card.unread or any(item.unread for item in card.selectable_items):
            # The inspector stays on its session, which may get a reply next.
            leaves_band = card.band is Band.REVIEW and self._state.mode is ScreenMode.BOARD
            self._mark_card(card, lambda actions: actions.mark_read([card]), "Marked read", leaves_band=leaves_band)
        elif card.band is Band.RECENT:
            self._mark_card(card, lambda actions: actions.mark_unread(card), "Marked unread")
        else:
            raise InboxError("this session has no finished turn to mark; snooze or archive it instead")

    def mark_all_read(self) -> None:
        cards = [
            card
            for card in self._state.filtered_cards
            if card.band is Band.REVIEW or any(item.unread for item in card.selectable_items)
        ]
        card = self._board.selected_card
        if card and card.band is Band.REVIEW and self._state.mode is ScreenMode.BOARD:
            self._board.unpin_cursor()
        message = f"Marked {format_count(len(cards), 'session')} read"
        self._write_cards(
            cards, lambda actions, batch: actions.mark_read(batch), lambda _: self._screen.show_message(message)
        )

    def toggle_snooze(self) -> None:
        card, now = self._screen.pin_selected_card(), self._backend.get_current_time()

        def set_snooze(end_time: float | None) -> None:
            self._mark_card(
                card,
                lambda actions: actions.snooze_card(card, end_time and min(end_time, MAX_TIMESTAMP)),
                formatting.format_snooze_end(end_time, now).capitalize() if end_time else "Unsnoozed",
                leaves_band=bool(end_time) and card.band is not Band.RECENT,
            )

        def prompt_end_time() -> None:
            self._prompter.prompt_text(
                "Snooze for",
                lambda text: set_snooze(formatting.parse_end_time(text, self._backend.get_current_time())),
                note="Such as 45m, 2h, 3d or 16:30",
            )

        if card.snoozed_until:
            set_snooze(None)
            return
        end_times: list[tuple[str, float | None]] = [
            ("15 minutes", now + 900),
            ("1 hour", now + 3600),
            ("4 hours", now + 4 * 3600),
            ("Until 09:00 tomorrow", datetime.combine(datetime.fromtimestamp(now) + timedelta(1), time(9)).timestamp()),
            ("Until the next request", math.inf),
            ("Another time…", None),
        ]
        self._prompter.prompt_choice(
            "Snooze",
            end_times,
            lambda end_time: set_snooze(end_time) if end_time else prompt_end_time(),
            note="A new request always ends the snooze.",
        )

    def toggle_archive(self) -> None:
        card = self._screen.pin_selected_card()
        if any(item.needs_answer and item.content.type is ItemType.APPROVAL for item in card.items):
            raise InboxError("a session with an open approval cannot be archived; approve or deny it first")
        if card.archived:
            self._mark_card(card, lambda actions: actions.restore_card(card), "Restored", leaves_band=True)
        else:
            message = f"Archived until new activity ({self._keymap.get_primary_key('filter')} shows the archive)"
            self._mark_card(card, lambda actions: actions.archive_card(card), message, leaves_band=True)

    def rename_card(self) -> None:
        card = self._screen.pin_selected_card()

        def save_name(name: str) -> None:
            message = f"Renamed to “{truncate_line(name, 40)}”, previously" if name.strip() else "Name removed"
            self._mark_card(card, lambda actions: actions.rename_card(card, name), message)

        self._prompter.prompt_text("Rename", save_name, card.title, "An empty name restores the agent's title.")

    def dismiss_item(self) -> None:
        card = self._screen.pin_selected_card()
        item = find_dismissible_item(card)
        assert item
        self._state.selected_item = None
        is_ask = item is card.notice and card.current_ask
        message = "Dismissed, but still waiting in its terminal" if is_ask else "Dismissed"
        self._mark_card(card, lambda actions: actions.dismiss_item(card, item), message)

    def clear_read_items(self) -> None:
        cards = [card for card in self._state.filtered_cards if card.stale_since is None]
        self._write_cards(
            cards,
            lambda actions, batch: actions.dismiss_read_items(batch),
            lambda counts: self._screen.show_message(f"Dismissed {format_count(sum(counts), 'read item')}"),
        )

    def clear_status_line(self) -> None:
        card = self._screen.pin_selected_card()
        self._mark_card(card, lambda actions: actions.clear_status_line(card), "Status line cleared")

    def toggle_away(self) -> None:
        is_away = self._state.snapshot.away is None
        message = "Away mode is on" if is_away else "Away mode is off"
        self._write(lambda actions: actions.set_away(is_away), lambda _: self._screen.show_message(message))

    def trust_feed(self) -> None:
        def save_trust(workspace: str | None) -> None:
            if workspace:
                self._write(lambda actions: actions.feeds.trust_workspace(workspace), lambda _: None)

        choices = [(f"Trust {abbreviate_path(path)}", path) for path in self._state.snapshot.untrusted_feeds]
        note = "This file came with a repository. Once trusted, it can add sessions, questions and costs to your board."
        self._prompter.prompt_choice(
            "Trust a feed?",
            [("Not now", None), *choices],
            save_trust,
            note=note,
            is_guarded=True,
            yes_index=1 if len(choices) == 1 else None,
        )
