"""A backend with sample sessions. It writes marks and answers to a temporary directory and reads no user data."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_inbox.cards.bands import assign_band, group_by_band
from agent_inbox.cards.loader import CardRequest
from agent_inbox.demo.queries import DemoQueries
from agent_inbox.demo.sessions import DEMO_SESSIONS, build_demo_card
from agent_inbox.demo.spend import build_demo_quotas, build_demo_spend
from agent_inbox.discovery.summary import TranscriptSummary, Turn, TurnOutcome
from agent_inbox.errors import InboxError
from agent_inbox.inbox.away import get_away_start_time
from agent_inbox.inbox.marks import Mark
from agent_inbox.model.answer import Receipt
from agent_inbox.model.snapshot import AwayStatus, Snapshot
from agent_inbox.model.states import SessionState
from agent_inbox.service.actions import LocalActions
from agent_inbox.service.backend import Actions, Queries


def _refuse_answer(*_arguments: object) -> Receipt:
    raise InboxError("this is a sample session, so there is no agent to answer")


class DemoBackend:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.get_current_time = clock
        self.label: str | None = "Demo: these sessions are made up"
        self._temporary_directory = TemporaryDirectory(prefix="agent-inbox-demo-")
        self.actions: Actions = LocalActions(Path(self._temporary_directory.name), _refuse_answer)
        self._cards = [build_demo_card(card_id, clock()) for card_id in DEMO_SESSIONS]
        self._quotas = build_demo_quotas(clock())
        self.queries: Queries = DemoQueries(self._cards, clock)
        self.is_indexing_text = False
        self._on_snapshot: Callable[[Snapshot], None] = lambda _: None

    def start(self, on_snapshot: Callable[[Snapshot], None]) -> None:
        self._on_snapshot = on_snapshot
        self.wake()

    def stop(self) -> None:
        self._temporary_directory.cleanup()

    def wake(self) -> None:
        marks, now, cards = self.actions.marks.load_marks(), self.get_current_time(), []
        for card in self._cards:
            is_unread = card.state is SessionState.IDLE and not DEMO_SESSIONS[card.id].is_read
            outcome = TurnOutcome.FINISHED if is_unread else TurnOutcome.QUIET
            summary = TranscriptSummary(
                turn=Turn(0, card.started_at or 0, outcome=outcome, ended_at=card.state_started_at)
            )
            cards.append(assign_band(card, summary, marks.get(card.id, Mark()), 0, now))
        self._on_snapshot(
            Snapshot(
                bands=group_by_band(card for card in cards if not card.archived),
                archived=tuple(card for card in cards if card.archived),
                away=AwayStatus(since)
                if (since := get_away_start_time(Path(self._temporary_directory.name)))
                else None,
                today=build_demo_spend(self._cards, now),
                quotas=self._quotas,
            )
        )

    refresh = wake

    def request_cards(self, request: CardRequest, on_loaded: Callable[[], None] | None = None) -> None:
        if on_loaded:
            on_loaded()

    def request_text_indexing(self) -> None:
        pass
