"""Requesting the cards that the board needs, and holding input that depends on cards that are still loading."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from agent_inbox.cards.loader import CardRequest
from agent_inbox.model.states import Band
from agent_inbox.service.backend import Backend
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.terminal.input_queue import get_input_queue
from agent_inbox.tui.widgets.board import Board

_PRELOADED_SCREENS = 3
_LOAD_TIMEOUT_SECONDS = 5


class CardPager:
    """The loaded cards are the newest `card_limit` sessions, followed by a sparse selection of older ones."""

    def __init__(self, state: ScreenState, backend: Backend, board: Board, on_timeout: Callable[[], None]) -> None:
        self._state, self._backend, self._board, self._on_timeout = state, backend, board, on_timeout
        self._continue_action: Callable[[], None] | None = None
        # The backend has not started, so every snapshot has these cards.
        self._sent_request = self._loaded_request = state.card_request
        backend.request_cards(self._sent_request)

    def update_request(self) -> None:
        """Request the cards for the current filter, cursor and scroll position."""
        state = self._state
        while state.card_limit and not state.filter and self._is_beyond_limit(state.card_limit, _PRELOADED_SCREENS):
            state.card_limit *= 2
        if (request := state.card_request) != self._sent_request:
            self._sent_request, app = request, self._board.app

            def post_completion() -> None:
                # The event loop may have closed. The app handles this after the snapshot that has the cards.
                with suppress(RuntimeError):
                    app.call_later(self._finish_request, request)

            self._backend.request_cards(request, post_completion)

    def run_when_loaded(self, action: Callable[[], None]) -> None:
        """Call `action` once the rows around the cursor are complete. Until then, further input is queued."""
        self.update_request()
        if not self._has_missing_rows():
            action()
            return
        input_queue = get_input_queue(self._board)
        resume_input = input_queue.pause()

        def stop_waiting() -> None:
            self._continue_action = None
            timer.stop()
            resume_input()

        def continue_action() -> None:
            stop_waiting()
            action()

        def cancel_action() -> None:
            # The queued keys would apply to the wrong rows. Later keys apply to the rows that are on screen.
            stop_waiting()
            input_queue.discard_type_ahead()
            self._loaded_request = self._state.card_request
            self._on_timeout()

        timer = self._board.set_timer(_LOAD_TIMEOUT_SECONDS, cancel_action)
        self._continue_action = continue_action

    def _finish_request(self, request: CardRequest) -> None:
        self._loaded_request = request
        self.update_request()
        if self._continue_action and not self._has_missing_rows():
            self._continue_action()

    def _has_missing_rows(self) -> bool:
        request, loaded_request = self._state.card_request, self._loaded_request
        # The sessions of the Workspace tab are not rows.
        if not self._state.snapshot.unloaded or request == replace(loaded_request, workspace=request.workspace):
            return False
        if request.limit is None or request.id_fragment or request.oldest_count != loaded_request.oldest_count:
            return True
        # A filter's request has no limit, and guarantees none of the newest sessions.
        return self._is_beyond_limit(loaded_request.limit or 0, 1)

    def _is_beyond_limit(self, limit: int, screen_count: int) -> bool:
        """Return whether a row up to `screen_count` screens below the view may not be among the newest `limit`."""
        snapshot = self._state.snapshot
        if not (snapshot.unloaded and self._board.is_history_expanded):
            return False
        # In the worst case, all cards outside the Recent band are among the newest sessions.
        other_count = len(snapshot.archived) + sum(
            len(cards) for band, cards in snapshot.bands.items() if band is not Band.RECENT
        )
        return other_count + self._board.count_rows_through_view(screen_count) > limit
