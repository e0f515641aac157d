"""`usage`."""

import time
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any

import typer
lazy from msgspec.structs import replace

from agent_inbox.cli import filters, output
from agent_inbox.cli.dates import parse_period
from agent_inbox.cli.options import JsonOption, WorkspacesOption, get_workspace_directories, load_command_settings
from agent_inbox.errors import UsageError
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import Grouping
lazy from agent_inbox.cards.filters import CardFilter
lazy from agent_inbox.cli.context import load_matching_cards, open_snapshot
lazy from agent_inbox.economy.totals import CALENDAR_KEY_FUNCTIONS
lazy from agent_inbox.model.reports import EconomyReport, ReportFilter
lazy from agent_inbox.service.usage import UsageReporter
lazy from agent_inbox.views import economy as view
lazy from agent_inbox.views import reports_json
lazy from agent_inbox.views.as_csv import format_csv
lazy from agent_inbox.views.lines import BLANK, Line, render_heading
lazy from agent_inbox.views.spend import render_usage_table


class UsageSection(StrEnum):
    SPEND = "spend"
    SUMMARY = "summary"
    TIME = "time"
    QUOTA = "quota"
    ALL = "all"


def show_usage(
    context: typer.Context,
    grouping: Annotated[
        Grouping,
        typer.Option("--by", case_sensitive=False, metavar="GROUP", help="Group the rows. A week begins on Monday."),
    ] = Grouping.DAY,
    section: Annotated[
        UsageSection,
        typer.Option(
            "--show",
            case_sensitive=False,
            metavar="REPORT",
            help="The report to print. `summary` has the budget, the hourly cost and the time saved.",
        ),
    ] = UsageSection.SPEND,
    since: filters.SinceOption = None,
    until: filters.UntilOption = None,
    timezone: filters.TimezoneOption = None,
    provider: filters.ProviderOption = None,
    project: filters.ProjectOption = None,
    band: filters.BandOption = None,
    search: filters.SearchOption = "",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show tokens, cost, time and quota.

    Covers all time unless --since or --until is given.
    """
    period, directories = parse_period(since, until, timezone), get_workspace_directories(context, workspaces)
    if as_csv and (as_json or section is UsageSection.ALL):
        raise UsageError("--csv prints one table, so it takes neither --json nor --show all")
    report_filter, snapshot = ReportFilter(provider=provider and provider.strip().lower()), Snapshot()
    settings = load_command_settings(context)
    if section is UsageSection.SPEND and not (project or band or search or settings.hosts):
        reporter = UsageReporter(settings, directories)
        output.show_progress(reporter.index_transcripts())
        economy = EconomyReport(reporter.build_report(grouping, period, report_filter))
        incomplete = reporter.history_sync.incomplete_reason if reporter.history_sync else None
        output.warn_if_incomplete(incomplete)
    else:
        with open_snapshot(context, workspaces) as (builder, snapshot):
            cards, incomplete = snapshot.cards_with_archive, snapshot.incomplete_reason
            if project or band or search:
                repository = project and filters.find_snapshot_project(snapshot, project)
                card_filter = CardFilter(search, repository=repository, band=band)
                results = builder.queries.search(search) if search else None
                cards = list(card_filter.apply(load_matching_cards(builder, card_filter, results), results))
                report_filter = replace(report_filter, card_ids=frozenset(card.id for card in cards))
            economy = builder.queries.build_economy_report(grouping, period, report_filter, cards)
            economy = replace(economy, report=view.add_coverage_gaps(economy.report, builder.build_snapshot()))
    if as_csv:
        print(_format_section_csv(_serialize_sections(economy, snapshot, section), section, grouping), end="")
    elif as_json:
        output.print_json(**_serialize_sections(economy, snapshot, section), incomplete=incomplete)
    else:
        output.print_lines(_render_sections(economy, snapshot, section, output.get_width()))


def _serialize_sections(economy: EconomyReport, snapshot: Snapshot, section: UsageSection) -> dict[str, Any]:
    fields = reports_json.serialize_usage_report(economy.report)
    if section is not UsageSection.SPEND:
        fields |= {
            "pace": reports_json.serialize_spend_rate(snapshot.today),
            "attention": economy.time_saved
            and reports_json.serialize_time_saved(economy.time_saved, economy.report.total.cost),
            "time": reports_json.serialize_time_report(economy.time_report),
            "quota": reports_json.serialize_quotas(snapshot.quotas, time.time()),
        }
    return fields


def _format_section_csv(fields: dict[str, Any], section: UsageSection, grouping: Grouping) -> str:
    if section is UsageSection.SUMMARY:
        groups = {name: fields[name] or {} for name in ("totals", "parts", "pace", "time", "attention", "coverage")}
        groups["first_day"] = groups["coverage"].pop("first_days")
        rows = [
            {"name": f"{group}.{name}", "value": value}
            for group, group_fields in groups.items()
            for name, value in group_fields.items()
        ]
        return format_csv(
            ("name", "value"),
            (row for row in rows if not isinstance(row["value"], list | tuple)),
            unescaped_columns=("value",),
        )
    if section is UsageSection.QUOTA:
        columns = "provider root window_minutes used_percent resets_at read_at limit_name"
        return format_csv(columns.split(), fields["quota"], unescaped_columns=("resets_at", "read_at"))
    if section is UsageSection.TIME:
        if grouping not in (Grouping.DAY, Grouping.PROJECT):
            raise UsageError(f"--show time supports only --by day or --by project, not --by {grouping}")
        rows = fields["time"][f"by_{grouping}"]
        columns = "key work_seconds blocked_seconds" + (" observed_share" if grouping is Grouping.DAY else "")
    else:
        rows = fields["rows"]
        columns = ("key title " if grouping is Grouping.SESSION else "key ") + " ".join(fields["totals"])
    return format_csv(columns.split(), rows, unescaped_columns=["key"] if grouping in CALENDAR_KEY_FUNCTIONS else [])


def _render_sections(economy: EconomyReport, snapshot: Snapshot, section: UsageSection, width: int) -> Iterator[Line]:
    report, heading_width = economy.report, min(width, 72)
    if section in (UsageSection.SPEND, UsageSection.ALL):
        yield from (*render_usage_table(report, width), BLANK)
    if section in (UsageSection.SPEND, UsageSection.SUMMARY, UsageSection.ALL):
        yield from (*view.render_cost_breakdown(report, width), BLANK)
    if section in (UsageSection.SUMMARY, UsageSection.ALL):
        yield from (*view.render_spend_rate(snapshot.today, width), BLANK)
        yield from (
            (*view.render_time_saved(economy.time_saved, report.total.cost, heading_width), BLANK)
            if economy.time_saved
            else ()
        )
    if section in (UsageSection.TIME, UsageSection.ALL):
        yield from (
            render_heading("Time", heading_width),
            *view.render_time_report(economy.time_report, width, max_rows=100_000),
            BLANK,
        )
    if section in (UsageSection.QUOTA, UsageSection.ALL):
        yield from (
            render_heading("Quota", heading_width),
            *view.render_quotas(snapshot.quotas, width, time.time(), snapshot.cards_with_archive),
            BLANK,
        )
    yield from view.render_coverage(report, width)
