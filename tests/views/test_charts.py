"""The proportions, axes and widths of charts, tables and the economy pane."""

import time
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_inbox.demo.backend import DemoBackend
from agent_inbox.views.charts import CostBarChart, render_bar
from agent_inbox.views.economy_pane import render_economy_pane
from agent_inbox.views.lines import measure_width

HOURS = [f"{hour:02}:00" for hour in range(24)]
DAYS = [(date(2027, 1, 1) + timedelta(offset)).isoformat() for offset in range(31)]
COSTS = st.just(0.0) | st.floats(0.001, 50_000)


def join_text(lines):
    return ["".join(text for text, _ in line) for line in lines]


def measure_bar_heights(lines):
    """Return the height in eighths of each column of a chart with one provider."""
    *rows, baseline = join_text(lines)
    columns = zip(*(row[baseline.index("└") + 1 :] for row in rows), strict=True)
    return [sum(" ▁▂▃▄▅▆▇█".index(glyph) for glyph in column) for column in columns]


def test_bar_heights_are_in_proportion_to_the_axis():
    lines = CostBarChart(DAYS[:4], {"claude": [0.12, 2.71, 0, 3]}, 8, 4).render_lines()
    assert [row[:4] for row in join_text(lines)] == ["$3 ┤", "$2 ┤", "$1 ┤", "$0 └"]
    assert measure_bar_heights(lines) == [1, 22, 0, 24]


def test_cell_shared_by_two_providers_has_both_colours():
    top, bottom, _ = CostBarChart(DAYS[:1], {"claude": [0.25], "codex": [1.75]}, 6, 3).render_lines()
    assert (top[-1], bottom[-1]) == (("██", "series1"), ("▂▂", "series0 on series1"))


def test_bars_that_do_not_fit_are_summed_and_the_title_says_so():
    chart = CostBarChart(DAYS[:30], {"claude": [1] * 30}, 19, 3)
    assert (chart.title, join_text(chart.render_lines())[0]) == ("Cost per 2 days", "$2 ┤" + "█" * 15)


@given(
    st.sampled_from([HOURS, DAYS]), st.lists(COSTS, min_size=24, max_size=24), st.integers(20, 220), st.integers(3, 12)
)
def test_chart_fills_its_size_and_hides_no_cost(labels, costs, width, height):
    chart = CostBarChart(labels, {"claude": costs}, width, height)
    lines = chart.render_lines()
    assert (len(lines), max(map(measure_width, lines))) == (height, width)
    assert sum(map(bool, measure_bar_heights(lines))) >= (
        sum(map(bool, costs)) if chart.title in ("Cost per hour", "Cost per day") else any(costs)
    )


@pytest.mark.parametrize(("fraction", "expected"), [(0, "    "), (0.001, "▏   "), (0.47, "█▉  "), (1, "████")])
def test_horizontal_bar_resolves_to_an_eighth(fraction, expected):
    assert join_text([render_bar(fraction, 4, "")]) == [expected]


def build_demo_snapshot(now):
    backend, snapshots = DemoBackend(lambda: now), []
    backend.start(snapshots.append)
    backend.stop()
    return snapshots[0]


def test_pane_shows_its_three_parts_at_every_size():
    snapshot = build_demo_snapshot(now := time.time())
    for width in range(75, 131):
        for height in range(6, 11):
            lines = render_economy_pane(snapshot, width, height, now)
            assert (len(lines), max(map(measure_width, lines))) == (height, width)
            text = "\n".join(join_text(lines))
            assert all(part in text for part in ("$0 └", "$18.42", "Quota", "78%", "Profile the", "$6.85")), text


def test_pane_is_unchanged_while_minutes_pass():
    snapshot = build_demo_snapshot(now := datetime(2027, 1, 4, 15).timestamp())
    assert len({tuple(render_economy_pane(snapshot, 120, 8, now + 60 * minute)) for minute in range(60)}) == 1
