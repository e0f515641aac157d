"""The economy page: its options and its lines."""

from collections.abc import Callable, Iterable
from datetime import date, timedelta

from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.economy.totals import Period
from agent_inbox.model.reports import EconomyReport, ReportFilter, UsageRow
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import Grouping, sum_usage
from agent_inbox.views import economy as view
from agent_inbox.views import formatting
from agent_inbox.views.columns import join_columns, pad_line
from agent_inbox.views.lines import BLANK, Line, render_heading, truncate_spans, wrap_text
from agent_inbox.views.spend import OTHERS_KEY, render_token_type_table, render_usage_rows

PERIODS: dict[str, Callable[[date], date | None]] = {
    "Today": lambda today: today,
    "7 days": lambda today: today - timedelta(6),
    "30 days": lambda today: today - timedelta(29),
    "Month": lambda today: today.replace(day=1),
    "All time": lambda _: None,
}
_SHORT_PERIOD_LABELS = {"7 days": "7d", "30 days": "30d"}
GROUPINGS = (Grouping.SESSION, Grouping.PROJECT, Grouping.MODEL)
SORT_KEYS: dict[str, Callable[[UsageRow], float | str]] = {
    "cost": lambda row: -row.usage.cost,
    "tokens": lambda row: -row.usage.tokens,
    "name": lambda row: get_row_name(row).casefold(),
}
_INITIAL_ROW_LIMIT, _ROW_LIMIT_INCREMENT = 8, 100
_MIN_CHART_HEIGHT, _MAX_CHART_HEIGHT = 4, 11
_MIN_COLUMN_WIDTH, _COLUMN_GAP_WIDTH = 44, 3
_MIN_WIDTH_WITH_TOKEN_TYPES = 110
# The sections in each column, by the number of columns.
_SECTION_LAYOUTS = {
    1: (("quota", "rate", "tokens", "time", "saved", "notes"),),
    2: (("quota", "rate", "tokens", "notes"), ("time", "saved")),
    3: (("quota", "notes"), ("rate", "tokens"), ("time", "saved")),
}


class EconomyOptions(Struct, frozen=True):
    period_name: str = "Today"
    grouping: Grouping = Grouping.SESSION
    scope: ReportFilter = ReportFilter()
    scope_name: str | None = None

    def get_period(self, now: float) -> Period:
        today = date.fromtimestamp(now)
        start_date = PERIODS[self.period_name](today)
        return Period(start_date, start_date and today)


class EconomyView:
    def __init__(self) -> None:
        self.options = EconomyOptions()
        self.sort_order = "cost"
        self.result: tuple[EconomyOptions, EconomyReport] | None = None
        self.max_rows = _INITIAL_ROW_LIMIT
        self.selected_index = 0
        self.row_lines: range = range(0)
        """The line indexes of the table's rows."""

    def update_options(self, **changes: object) -> None:
        self.options, self.selected_index, self.max_rows = replace(self.options, **changes), 0, _INITIAL_ROW_LIMIT

    def show_more_rows(self) -> None:
        self.max_rows += _ROW_LIMIT_INCREMENT

    def list_rows(self) -> list[UsageRow]:
        rows = sorted(self.result[1].report.rows if self.result else (), key=SORT_KEYS[self.sort_order])
        if len(hidden_rows := rows[self.max_rows :]) > 1:
            rows[self.max_rows :] = [
                UsageRow(OTHERS_KEY, sum_usage(row.usage for row in hidden_rows), f"{len(hidden_rows):,} others")
            ]
        return rows

    def format_lines(self, snapshot: Snapshot, width: int, height: int, now: float) -> list[Line]:
        """Return the whole page. `height` is that of the viewport, of which the chart takes about a quarter."""
        labels = _SHORT_PERIOD_LABELS if width < len("  ".join(PERIODS)) else {}
        tabs = [
            span
            for name in PERIODS
            for span in (
                (labels.get(name, name), "current" if name == self.options.period_name else "muted"),
                ("  ", ""),
            )
        ]
        lines = [truncate_spans(tabs[:-1], width)]
        if self.result is None:
            return [*lines, *wrap_text("Loading…", width, "muted")]
        options, economy = self.result
        cost_prefix = "≥ " if snapshot.all_incomplete_reasons else ""
        title = formatting.join_fields(
            options.period_name, options.scope_name, cost_prefix + formatting.format_usage_cost(economy.report.total)
        )
        chart_height = min(max(height // 4 + 1, _MIN_CHART_HEIGHT), _MAX_CHART_HEIGHT)
        lines += view.render_chart(economy.chart, title, width, chart_height)
        lines += [BLANK] if chart_height > _MIN_CHART_HEIGHT else []
        lines.append(
            view.render_ruled_heading([(f"By {options.grouping}", "heading")], f"sorted by {self.sort_order}", width)
        )
        rows = self.list_rows()
        self.selected_index = min(self.selected_index, max(len(rows) - 1, 0))
        self.row_lines = range(len(lines) + 1, len(lines) + 1 + len(rows))
        table = render_usage_rows(
            economy.report,
            [(get_row_name(row), row) for row in rows],
            width - 1,
            has_token_types=width >= _MIN_WIDTH_WITH_TOKEN_TYPES,
        )
        lines += (
            _mark_selected(line, width) if rows and index == self.selected_index else ((" ", ""), *line)
            for index, line in enumerate(table, -1)
        )
        return [*lines, *_render_sections(economy, options, snapshot, width, now)]


def _mark_selected(line: Line, width: int) -> Line:
    spans = pad_line((("▌", "accent"), *line), width)
    return tuple((text, f"{style or 'bold'} on selected") for text, style in spans)


def _render_sections(
    economy: EconomyReport, options: EconomyOptions, snapshot: Snapshot, page_width: int, now: float
) -> list[Line]:
    """Return the sections below the table, in as many columns as fit."""
    column_count = min(max((page_width + _COLUMN_GAP_WIDTH) // (_MIN_COLUMN_WIDTH + _COLUMN_GAP_WIDTH), 1), 3)
    layout = _SECTION_LAYOUTS[column_count]
    # Time is not recorded by model, so its column would be empty.
    if options.scope.model and column_count > 1:
        layout = ("quota", "notes"), ("rate", "tokens")
    width = (page_width + _COLUMN_GAP_WIDTH) // len(layout) - _COLUMN_GAP_WIDTH
    report, sections = economy.report, dict[str, list[Line]]()

    def add_section(name: str, title: str, *blocks: Iterable[Line]) -> None:
        sections[name] = [BLANK, render_heading(title, width), *(line for block in blocks for line in block)]

    add_section("quota", "Quota", view.render_quotas(snapshot.quotas, width, now, snapshot.cards_with_archive))
    add_section("rate", "Spend rate", view.render_spend_rate(snapshot.today, width))
    add_section(
        "tokens", "Cost by token type", render_token_type_table(report, width), view.render_cache_savings(report, width)
    )
    if not options.scope.model:
        add_section("time", "Time", view.render_time_report(economy.time_report, width, max_rows=31))
        if economy.time_saved:
            sections["saved"] = [BLANK, *view.render_time_saved(economy.time_saved, report.total.cost, width)]
    add_section("notes", "Notes", view.render_coverage(view.add_coverage_gaps(report, snapshot), width))
    if any(card.run for card in snapshot.cards):
        sections["notes"] += wrap_text("Costs from feeds count only in the header and the spend rate.", width, "muted")
    columns = [([line for name in names for line in sections.get(name, ())], width) for names in layout]
    return join_columns(columns, _COLUMN_GAP_WIDTH)


def get_row_name(row: UsageRow) -> str:
    return row.title or (row.key.rpartition("/")[2] if row.key.startswith("/") else None) or row.key
