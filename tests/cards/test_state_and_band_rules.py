"""Table-driven tests of state derivation, band assignment and session matching."""

import math

import pytest
from msgspec.structs import replace

from agent_inbox.cards.bands import DAY_SECONDS, assign_band, group_by_band
from agent_inbox.discovery.summary import TranscriptSummary, Turn, TurnOutcome
from agent_inbox.inbox.marks import Mark
from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.states import Band, SessionState
from agent_inbox.observe.session_matching import ProcessCandidate, SessionCandidate, assign_sessions
from agent_inbox.observe.state import Liveness, Observation, ReportedStatus, TranscriptState, derive_state

PERMISSION = Ask("p", AskKind.PERMISSION, "make")
FAILURE = Ask("f", AskKind.FAILURE, "Overloaded")
QUESTION = Ask("q", AskKind.QUESTION, "Which?")

OPEN = TranscriptState(outcome=TurnOutcome.OPEN, turn_started_at=110, updated_at=120)
FINISHED = TranscriptState(outcome=TurnOutcome.FINISHED, turn_started_at=110, turn_ended_at=130, updated_at=130)
FAILED = replace(FINISHED, outcome=TurnOutcome.FAILED, failure=FAILURE)
DEAD_PROCESS = Observation(liveness=Liveness.DEAD)
UNKNOWN_LIVENESS = Observation(liveness=Liveness.UNKNOWN, unknown_reason="Why")


def build_live_observation(status=ReportedStatus.UNREPORTED, process_started_at=100, **fields):
    return Observation(liveness=Liveness.ALIVE, status=status, process_started_at=process_started_at, **fields)


STATE_CASES = {
    "blocked": (
        build_live_observation(ReportedStatus.BLOCKED, ask=PERMISSION, reported_at=125),
        OPEN,
        "waiting",
        125,
        PERMISSION,
    ),
    "blocked, with no turn": (
        build_live_observation(ReportedStatus.BLOCKED, ask=PERMISSION, reported_at=125),
        TranscriptState(),
        "waiting",
        125,
        PERMISSION,
    ),
    "busy": (build_live_observation(ReportedStatus.BUSY, reported_at=111), OPEN, "working", 111, None),
    "busy before the transcript shows it": (
        build_live_observation(ReportedStatus.BUSY, reported_at=140),
        FINISHED,
        "working",
        140,
        None,
    ),
    "busy again after a failure": (
        build_live_observation(ReportedStatus.BUSY, reported_at=140),
        FAILED,
        "working",
        140,
        None,
    ),
    "idle after an unrecorded interrupt": (
        build_live_observation(ReportedStatus.IDLE, reported_at=125),
        OPEN,
        "idle",
        125,
        None,
    ),
    "idle after a failure": (build_live_observation(ReportedStatus.IDLE), FAILED, "waiting", 130, FAILURE),
    "resumed after a failure": (build_live_observation(ReportedStatus.IDLE, 200), FAILED, "idle", 200, None),
    "an open turn": (build_live_observation(), OPEN, "working", 110, None),
    "an earlier process's open turn": (build_live_observation(process_started_at=200), OPEN, "idle", 200, None),
    "a finished turn": (build_live_observation(), FINISHED, "idle", 130, None),
    "no conversation": (build_live_observation(), TranscriptState(), "idle", 100, None),
    "a sub-agent outlives the turn": (
        build_live_observation(),
        replace(FINISHED, busy_sub_agent_count=1),
        "working",
        130,
        None,
    ),
    "ambiguous status in an open turn": (build_live_observation(ReportedStatus.AMBIGUOUS), OPEN, "unknown", 110, None),
    "ambiguous status after a finished turn": (
        build_live_observation(ReportedStatus.AMBIGUOUS),
        FINISHED,
        "idle",
        130,
        None,
    ),
    "suspended in mid-turn": (
        build_live_observation(ReportedStatus.BUSY, is_suspended=True),
        OPEN,
        "unknown",
        110,
        None,
    ),
    "a question while working": (
        build_live_observation(ReportedStatus.BUSY),
        replace(OPEN, question=QUESTION),
        "working",
        110,
        QUESTION,
    ),
    "a question outlives the turn": (
        build_live_observation(),
        replace(FINISHED, question=QUESTION),
        "waiting",
        130,
        QUESTION,
    ),
    "no evidence": (UNKNOWN_LIVENESS, FINISHED, "unknown", 130, None),
    "no evidence, in a turn": (UNKNOWN_LIVENESS, OPEN, "unknown", 110, None),
    "exited": (DEAD_PROCESS, FINISHED, "ended", 130, None),
    "exited after a failure": (DEAD_PROCESS, FAILED, "ended", 130, None),
    "died in mid-turn": (DEAD_PROCESS, OPEN, "ended", 120, None),
    "died in mid-ask": (
        replace(DEAD_PROCESS, status=ReportedStatus.BLOCKED, ask=PERMISSION),
        OPEN,
        "ended",
        120,
        PERMISSION,
    ),
}


@pytest.mark.parametrize("case", STATE_CASES)
def test_state_is_derived_from_observation_and_transcript(case):
    observation, transcript_state, *expected = STATE_CASES[case]
    derived_state = derive_state(observation, transcript_state)
    assert [derived_state.state, derived_state.started_at, derived_state.ask] == expected
    assert derived_state.stopped_unexpectedly == case.startswith("died")


NOW = 100 * DAY_SECONDS


def build_card(state, age=60, **fields):
    defaults = {"id": "c", "provider": "claude", "session_id": "s", "title": "T", "band": Band.RECENT, "reason": ""}
    activity_fields = {
        "state_started_at": NOW - age,
        "updated_at": NOW - age,
        "live": state not in ("ended", "unknown"),
    }
    return Card(state=SessionState(state), **defaults | activity_fields | fields)


def get_band(card, outcome=TurnOutcome.FINISHED, is_scripted=False, first_launch=0, **mark_fields):
    summary = TranscriptSummary(
        turn=Turn(0, card.updated_at - 5, outcome=outcome, ended_at=card.updated_at), is_scripted=is_scripted
    )
    return assign_band(card, summary, Mark(**mark_fields), first_launch, NOW).band


WAITING = build_card("waiting", ask=PERMISSION)
SNOOZE = {"snoozed_at": NOW - 100, "snoozed_ask_id": "p"}
BAND_CASES = {
    "waiting": (WAITING, {}, "needs_you"),
    "working": (build_card("working"), {"outcome": TurnOutcome.OPEN}, "working"),
    "working, with a question": (build_card("working", ask=QUESTION), {"outcome": TurnOutcome.OPEN}, "needs_you"),
    "finished": (build_card("idle"), {}, "review"),
    "finished and ended": (build_card("ended"), {}, "review"),
    "read": (build_card("idle"), {"read_watermark": NOW - 60}, "recent"),
    "read, then another turn": (build_card("idle"), {"read_watermark": NOW - 600}, "review"),
    "marked unread": (build_card("ended", 30 * DAY_SECONDS), {"unread_at": NOW - 1}, "review"),
    "interrupted": (build_card("idle"), {"outcome": TurnOutcome.INTERRUPTED}, "recent"),
    "no final message": (build_card("idle"), {"outcome": TurnOutcome.QUIET}, "recent"),
    "scripted": (build_card("ended"), {"is_scripted": True}, "recent"),
    "over a week old": (build_card("idle", 7 * DAY_SECONDS + 1), {}, "recent"),
    "ended before the first launch": (build_card("ended"), {"first_launch": NOW}, "recent"),
    "live before the first launch": (build_card("idle"), {"first_launch": NOW}, "review"),
    "live, a day before the first launch": (build_card("idle", DAY_SECONDS + 1), {"first_launch": NOW}, "recent"),
    "died": (build_card("ended", ask=PERMISSION, stopped_unexpectedly=True), {"outcome": TurnOutcome.OPEN}, "review"),
    "unknown, in a fresh turn": (build_card("unknown", 1799), {"outcome": TurnOutcome.OPEN}, "working"),
    "unknown, in an old turn": (build_card("unknown", 1801), {"outcome": TurnOutcome.OPEN}, "recent"),
    "unknown, and finished": (build_card("unknown"), {}, "review"),
    "snoozed": (WAITING, SNOOZE | {"snoozed_until": NOW + 1}, "recent"),
    "snooze expired": (WAITING, SNOOZE | {"snoozed_until": NOW}, "needs_you"),
    "a new ask cancels the snooze": (
        build_card("waiting", ask=QUESTION),
        SNOOZE | {"snoozed_until": math.inf},
        "needs_you",
    ),
    "archived": (build_card("idle"), {"archived_watermark": NOW - 60}, "recent"),
    "archived, then active": (build_card("idle"), {"archived_watermark": NOW - 61}, "review"),
}


@pytest.mark.parametrize("case", BAND_CASES)
def test_band_is_assigned_from_state_and_marks(case):
    card, options, expected = BAND_CASES[case]
    assert get_band(card, **options) == expected


def test_cards_are_sorted_within_bands():
    usage_limit_ask = replace(FAILURE, usage_limit=True)
    expected = [
        build_card("waiting", 500, id="longest wait", ask=PERMISSION, band=Band.NEEDS_YOU),
        build_card("waiting", 5, id="newest wait", ask=PERMISSION, band=Band.NEEDS_YOU),
        build_card("waiting", 900, id="limit", ask=usage_limit_ask, band=Band.NEEDS_YOU),
        build_card("idle", 50, id="live", band=Band.REVIEW),
        build_card("idle", 500, id="older", band=Band.REVIEW),
        build_card("ended", 5, id="ended", band=Band.REVIEW),
    ]
    assert [card for cards in group_by_band(reversed(expected)).values() for card in cards] == expected


A, B = SessionCandidate("a", 101, 300), SessionCandidate("b", 201, 300)
MATCHING_CASES = {
    "one process and one session": ([ProcessCandidate(1, 100)], [A], {1: "a"}, set()),
    "written before the process began": ([ProcessCandidate(1, 400)], [A], {}, set()),
    "two sessions match one process": ([ProcessCandidate(1, 100)], [A, B], {}, {"a", "b"}),
    "the screen identifies one session": ([ProcessCandidate(1, 100, {"a": 0, "b": 2})], [A, B], {1: "b"}, set()),
    "the screen matches both equally": ([ProcessCandidate(1, 100, {"a": 1, "b": 1})], [A, B], {}, {"a", "b"}),
    "cached match": ([ProcessCandidate(1, 100, None, "b")], [A, B], {1: "b"}, set()),
    "start times match both sessions": (
        [ProcessCandidate(1, 100), ProcessCandidate(2, 200)],
        [A, B],
        {1: "a", 2: "b"},
        set(),
    ),
    "start times match neither session": ([ProcessCandidate(1, 10), ProcessCandidate(2, 20)], [A, B], {}, {"a", "b"}),
}


@pytest.mark.parametrize("case", MATCHING_CASES)
def test_sessions_are_matched_to_processes(case):
    processes, sessions, expected_matches, expected_ambiguous_ids = MATCHING_CASES[case]
    result = assign_sessions(processes, sessions)
    assert (result.session_ids_by_pid, result.ambiguous_session_ids) == (expected_matches, expected_ambiguous_ids)
