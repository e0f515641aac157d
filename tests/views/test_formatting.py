"""Sparkline formatting and duration parsing."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent_inbox.errors import InboxError
from agent_inbox.views.formatting import format_sparkline, parse_duration


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 1e12), min_size=1, max_size=12))
@example([0.01])
def test_maximum_cost_renders_full_block_despite_rounding(costs):
    assert format_sparkline((0, *costs))[0] == "▁"
    assert format_sparkline(tuple(costs))[costs.index(max(costs))] == "█"


@pytest.mark.parametrize(
    ("text", "minutes"), [("45", 45), ("1h30", 90), (" 1 Hour 30 mins ", 90), ("1.5d", 2160), ("2weeks", 20_160)]
)
def test_duration_is_parsed(text, minutes):
    assert parse_duration(text) == minutes * 60


@pytest.mark.parametrize("text", ["6months", "6mo", "6M", "500ms", "1decade", "2 5m", "1h h", "", "1.2.3m"])
def test_duration_with_unknown_unit_or_format_is_rejected(text):
    with pytest.raises(InboxError, match="is not a time"):
        parse_duration(text)
