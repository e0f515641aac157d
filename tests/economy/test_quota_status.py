"""Quotas beside the sessions that a usage limit has stopped."""

from datetime import datetime

import pytest

from agent_inbox.model.ask import Ask, AskKind
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band, SessionState
from agent_inbox.model.usage import QuotaWindow
from agent_inbox.views.economy_pane import render_economy_pane
from agent_inbox.views.quota import format_quota_summary, render_quotas
from tests.cards.test_pauses import schedule_continue, start_limited_session

NOW = datetime(2027, 1, 4, 15).timestamp()
RESETS_AT = datetime(2027, 1, 4, 18, 9).timestamp()


def build_window(root="/home/a/.codex", used_percent=62, resets_at=NOW + 600, limit_name=None):
    return QuotaWindow("codex", root, 300, used_percent, resets_at, NOW - 60, limit_name)


def build_stopped_card(resets_at=RESETS_AT, state=SessionState.WAITING, **fields):
    ask = Ask("failure-1", AskKind.FAILURE, "Usage limit", usage_limit=True, resets_at=resets_at)
    identity = {"id": "codex:1", "provider": "codex", "session_id": "1", "title": "Task"}
    return Card(**identity, state=state, band=Band.RECENT, reason="", ask=ask, **fields)


def join_text(lines):
    return "\n".join("".join(text for text, _ in line) for line in lines)


@pytest.mark.parametrize(
    ("windows", "card", "expected"),
    [
        ([], build_stopped_card(), "codex exhausted until 18:09"),
        ([build_window()], build_stopped_card(), "codex exhausted until 18:09"),
        ([build_window()], build_stopped_card(RESETS_AT + 86_400), "codex exhausted until Tue 18:09"),
        ([build_window()], build_stopped_card(state=SessionState.ENDED), "codex exhausted until 18:09"),
        ([build_window()], build_stopped_card(None), "codex exhausted"),
        ([build_window()], build_stopped_card(host="far"), "codex@far exhausted until 18:09"),
        ([build_window()], build_stopped_card(None, SessionState.ENDED), "codex 5h 62%"),
        ([build_window()], build_stopped_card(NOW - 1), "codex 5h 62%"),
        ([build_window(used_percent=99.7)], build_stopped_card(NOW - 1), "codex 5h 99%"),
        ([build_window(used_percent=100)], build_stopped_card(NOW - 1), "codex exhausted until 15:10"),
    ],
)
def test_summary_and_pane_show_whether_the_account_is_exhausted(windows, card, expected):
    snapshot = Snapshot(bands={Band.RECENT: (card,)}, quotas=tuple(windows))
    assert format_quota_summary(snapshot, NOW)[0] == expected
    pane = join_text(render_economy_pane(snapshot, 130, 8, NOW))
    assert expected in pane if "exhausted" in expected else "exhausted" not in pane


@pytest.mark.parametrize(
    ("other_window", "expected_heading"),
    [
        (build_window("/work", resets_at=RESETS_AT), "codex /work · updated 1m ago"),
        (build_window(used_percent=100, resets_at=RESETS_AT, limit_name="Spark"), "codex Spark · updated 1m ago"),
        (build_window("/work"), "codex"),
        (build_window("far:/work", resets_at=RESETS_AT), "codex /home/a/.codex · updated 1m ago"),
    ],
)
def test_only_the_quota_that_stopped_the_session_is_exhausted(other_window, expected_heading):
    lines = join_text(render_quotas([build_window(), other_window], 80, NOW, [build_stopped_card()])).split("\n")
    assert [lines[index - 1] for index, line in enumerate(lines) if "Exhausted until 18:09" in line] == [
        expected_heading
    ]


def test_economy_page_shows_account_as_exhausted_after_continue_is_scheduled(home, tmux, fake_agents):
    start_limited_session(home, tmux, fake_agents)
    schedule_continue(home)
    assert home.get_only_card()["band"] == "recent"
    assert "Exhausted until" in home.run_text("usage", "--show", "quota")
    assert home.run_text("status", "--format", "{quota}").strip() == "exhausted"
    board = tmux.start_board(size=(80, 45))
    board.wait_for_text("claude exhausted until")
    board.press_keys("e")
    board.wait_for_text("Exhausted until", "1 session stopped")
