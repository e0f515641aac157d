"""A cache of the loaded cards, which rebuilds only those that may have changed."""

from collections.abc import Callable

from msgspec.structs import replace

from agent_inbox.cards.bands import DAY_SECONDS, OPEN_TURN_TIMEOUT_SECONDS, assign_band, get_review_cutoff
from agent_inbox.cards.inbox_state import InboxState
from agent_inbox.cards.items import attach_items, build_poster_card
from agent_inbox.cards.jobs import build_job_card
from agent_inbox.cards.runs import build_run_card, find_linked_session_id, merge_run_card
from agent_inbox.cards.sessions import build_session_card, describe_activity
from agent_inbox.discovery.sessions import Session, SessionLookup
from agent_inbox.discovery.store import Root
from agent_inbox.discovery.summary import TurnOutcome
from agent_inbox.inbox.clock import create_clock_anchor
from agent_inbox.inbox.marks import Mark
from agent_inbox.model.ask import Ask
from agent_inbox.model.card import Card
from agent_inbox.model.feed_run import Run, get_run_card_id
from agent_inbox.model.states import Band, SessionState
from agent_inbox.observe.asks import build_ask, get_transcript_state, list_pending_calls
from agent_inbox.observe.monitor import SessionMonitor
from agent_inbox.observe.state import Liveness, Observation, derive_state
lazy from agent_inbox.cards.turns import EarlierTurnCache
lazy from agent_inbox.cards.work import CardWorkCache
lazy from agent_inbox.economy.daily_spend import SpendTracker

_EMPTY_MARK = Mark()
_NO_PROCESS_OBSERVATION = Observation(liveness=Liveness.DEAD)
_DISABLED_OBSERVATION = Observation(
    liveness=Liveness.UNKNOWN, unknown_reason="Process observation is turned off in the settings."
)
_UNKNOWN_ROOT_OBSERVATION = Observation(
    liveness=Liveness.UNKNOWN, unknown_reason="Its transcript is outside the directories that are monitored."
)
_EXTERNAL_WRITER_OBSERVATION = Observation(
    liveness=Liveness.UNKNOWN,
    unknown_reason="Its transcript grows, but no local process owns it. It may run in a container or on another host.",
)


class CardCache:
    def __init__(
        self,
        sessions: SessionLookup,
        roots: list[Root],
        inbox_state: InboxState,
        *,
        monitor: SessionMonitor | None,
        spend_tracker: SpendTracker | None = None,
        work_cache: CardWorkCache | None = None,
        turn_cache: EarlierTurnCache | None = None,
        add_transport_status: Callable[[Card], Card] = lambda card: card,
    ) -> None:
        """The optional arguments add only fields that do not affect the state."""
        self.cards: dict[str, Card] = {}
        self._spend_tracker, self._work_cache, self._add_transport_status = (
            spend_tracker,
            work_cache,
            add_transport_status,
        )
        self._sessions, self._turn_cache = sessions, turn_cache
        self._root_paths = {root.path for root in roots}
        self._inbox_state = inbox_state
        self._first_launch_at, self._clock_anchor = inbox_state.first_launch_at, create_clock_anchor()
        self._monitor = monitor
        self._previous_cards: dict[str, Card | None] = {}
        self._volatile_ids: set[str] = set()
        """The cards that can change with time or observations alone, and so are rebuilt on every update."""
        self._stale_ids: set[str] = set()
        """The cards that a change in inbox.db affects, until a call of `update_cards` succeeds."""
        self._observations: dict[str, Observation] = {}
        self._runs: dict[str, Run] = {}
        self._run_cards: dict[Run, Card] = {}
        self._externally_written_ids: set[str] = set()
        self._last_update_at: float | None = None

    def update_cards(
        self, changed_ids: set[str], observations: dict[str, Observation], runs: list[Run], now: float
    ) -> None:
        changed_ids = changed_ids | self.refresh_inbox_state()
        self._first_launch_at = self._clock_anchor.clamp_timestamp(self._first_launch_at)
        self._detect_external_writers(changed_ids - observations.keys() - self._observations.keys())
        self._externally_written_ids -= observations.keys()
        self._observations, self._last_update_at = observations, now
        self._run_cards = {run: self._run_cards.get(run) or build_run_card(run) for run in runs}
        self._runs = {}
        for run in runs:
            linked_card_id = find_linked_session_id(run, self._sessions)
            self._runs[
                linked_card_id if linked_card_id and linked_card_id not in self._runs else get_run_card_id(run)
            ] = run
        if self._work_cache:
            live_sessions = (
                self._sessions.get(card_id)
                for card_id, observation in observations.items()
                if observation.liveness is Liveness.ALIVE
            )
            self._work_cache.update_file_conflicts(filter(None, live_sessions))
        for card_id in changed_ids | self._volatile_ids | observations.keys() | self._runs.keys():
            card = self._build_card(card_id, now)
            self._volatile_ids.discard(card_id)
            if card != (previous_card := self.cards.get(card_id)):
                self._previous_cards.setdefault(card_id, previous_card)
                if card is None:
                    del self.cards[card_id]
                else:
                    self.cards[card_id] = card
            if card is None:
                continue
            if card.band is not Band.RECENT or card.snoozed_until or card.run or card.live or card_id in observations:
                self._volatile_ids.add(card_id)
        self._stale_ids = set()

    def refresh_inbox_state(self) -> set[str]:
        """Return the ids of the cards that a change in inbox.db requires to be built or rebuilt."""
        inbox_state = self._inbox_state
        self._stale_ids.update(
            card_id for card_id in inbox_state.refresh() if card_id in self.cards or inbox_state.needs_card(card_id)
        )
        return set(self._stale_ids)

    def take_changes(self) -> tuple[list[Card], list[Card]]:
        """Return the previous and the current versions of the cards that changed since the last call."""
        previous_cards, self._previous_cards = self._previous_cards, {}
        return [card for card in previous_cards.values() if card], [
            self.cards[card_id] for card_id in previous_cards if card_id in self.cards
        ]

    def list_volatile_cards(self) -> list[Card]:
        return [self.cards[card_id] for card_id in self._volatile_ids]

    def list_run_cards(self) -> list[Card]:
        return [self.cards[card_id] for card_id in self._runs]

    def _detect_external_writers(self, card_ids: set[str]) -> None:
        for card_id in card_ids if self._last_update_at else ():
            session = self._sessions.get(card_id)
            if session and (session.updated_at or 0) > (self._last_update_at or 0):
                self._externally_written_ids.add(card_id)

    def _build_card(self, card_id: str, now: float) -> Card | None:
        session, run, inbox_state = self._sessions.get(card_id), self._runs.get(card_id), self._inbox_state
        observation = self._observations.get(card_id) or self._get_default_observation(session, now)
        card = self._build_session_card(session, observation)
        if run:
            card = merge_run_card(card, self._run_cards[run]) if card else self._run_cards[run]
        if job := inbox_state.jobs.get(card_id):
            card = build_job_card(job)
        items, poster = inbox_state.items.get(card_id, ()), inbox_state.posters.get(card_id)
        if card is None and poster and (items or poster.status_line):
            is_awaited = any(item.needs_answer and inbox_state.listeners.is_awaited(item.id) for item in items)
            card = build_poster_card(card_id, poster, items, is_awaited=is_awaited)
        if card is None:
            return None
        if card_id in inbox_state.receipts or card_id in inbox_state.drafts:
            card = replace(card, receipts=inbox_state.receipts.get(card_id, ()), draft=inbox_state.drafts.get(card_id))
        if card.state is not SessionState.ENDED:
            card = self._add_transport_status(card)
        summary = session.main_transcript.summary if session else None
        if summary and summary.turn and summary.turn.started_at == inbox_state.scripted_turns.get(card_id):
            summary = replace(summary, is_scripted=True)
        card = attach_items(card, items, poster) if poster else card
        mark = inbox_state.marks.get(card_id, _EMPTY_MARK)
        card = assign_band(card, summary, mark, self._first_launch_at, now)
        if session and self._turn_cache and not run:
            # The turns up to the last one that a script ran are not for the user to review.
            scripted_at = inbox_state.scripted_turns.get(card_id, 0)
            cutoff = get_review_cutoff(card, self._first_launch_at, now)
            card = self._turn_cache.add_earlier_turns(card, session, mark, cutoff, scripted_at)
        if session and not card.activity and (card.live or card.notice or card.band is not Band.RECENT):
            card = replace(card, activity=describe_activity(card, session, observation))
        if session and self._work_cache and (card.live or card.band is not Band.RECENT):
            card = self._work_cache.add_work_to_card(card, session)
        return card

    def _get_default_observation(self, session: Session | None, now: float) -> Observation:
        if self._monitor is None:
            return _DISABLED_OBSERVATION
        if session is None:
            return _NO_PROCESS_OBSERVATION
        if reason := self._monitor.get_unobserved_reason(session.provider):
            return replace(_DISABLED_OBSERVATION, unknown_reason=reason)
        if session.main_transcript.root not in self._root_paths and session.main_transcript.is_present:
            return _UNKNOWN_ROOT_OBSERVATION
        has_external_open_turn = (
            session.id in self._externally_written_ids and session.turn and session.turn.outcome is TurnOutcome.OPEN
        )
        return (
            _EXTERNAL_WRITER_OBSERVATION
            if has_external_open_turn and now - (session.updated_at or 0) < OPEN_TURN_TIMEOUT_SECONDS
            else _NO_PROCESS_OBSERVATION
        )

    def _build_session_card(self, session: Session | None, observation: Observation) -> Card | None:
        is_alive = observation.liveness is Liveness.ALIVE
        if not is_alive and not (session and session.has_conversation):
            return None
        derived_state = derive_state(
            observation,
            get_transcript_state(session, is_alive=is_alive, process_started_at=observation.process_started_at),
        )
        if session and derived_state.stopped_unexpectedly:
            ask = derived_state.ask or self._find_last_ask(session)
            derived_state = replace(derived_state, ask=ask and replace(ask, choices=()))
        if not (session and self._spend_tracker):
            return build_session_card(session, observation, derived_state, None, None)
        context_window = self._spend_tracker.context_windows.get(session.main_transcript.summary.model or "")
        return build_session_card(
            session, observation, derived_state, self._spend_tracker.get_session_usage(session), context_window
        )

    def _find_last_ask(self, session: Session) -> Ask | None:
        """Return the ask of a call that was left pending, if it is a question or a plan, or was observed as an ask."""
        pending = list_pending_calls(session) if (session.updated_at or 0) > self._first_launch_at - DAY_SECONDS else []
        observed_ask_id = self._inbox_state.waits.get_last_ask_id(session.id) if pending else None
        calls = (pending_call.tool_call for pending_call in pending)
        return next(
            (build_ask(call) for call in calls if call.id == observed_ask_id or call.questions or call.plan), None
        )
