"""`list`, `show` and `sources`."""

import gc
import time
from collections.abc import Sequence
from typing import Annotated

import typer
lazy from msgspec.structs import replace

from agent_inbox.cli import filters, output
from agent_inbox.cli.dates import parse_period
from agent_inbox.cli.options import CardIdArgument, JsonOption, WorkspacesOption
from agent_inbox.model.states import Band, SessionState
lazy from agent_inbox.cards.filters import CardFilter, find_card_or_item
lazy from agent_inbox.cards.loader import CardRequest
lazy from agent_inbox.cli.context import load_matching_cards, open_snapshot
lazy from agent_inbox.economy.totals import Period
lazy from agent_inbox.model.card import Card
lazy from agent_inbox.model.reports import ReportFilter
lazy from agent_inbox.model.usage import Grouping
lazy from agent_inbox.service.backend import Queries
lazy from agent_inbox.service.queries import read_last_steps
lazy from agent_inbox.service.session_details import find_sub_agent
lazy from agent_inbox.views import as_json as json_view
lazy from agent_inbox.views import sources as view
lazy from agent_inbox.views.card_details import render_card_details
lazy from agent_inbox.views.diffs import render_expanded_diffs
lazy from agent_inbox.views.lines import BLANK
lazy from agent_inbox.views.listing import render_card_list
lazy from agent_inbox.views.transcript import render_agent_transcript

_DAY_SECONDS = 86_400


def list_sessions(
    context: typer.Context,
    include_all: Annotated[bool, typer.Option("--all", help="Include old and archived sessions.")] = False,
    state: Annotated[
        SessionState | None,
        typer.Option("--state", case_sensitive=False, metavar="STATE", help="Only sessions in this state."),
    ] = None,
    since: filters.SinceOption = None,
    until: filters.UntilOption = None,
    timezone: filters.TimezoneOption = None,
    provider: filters.ProviderOption = None,
    project: filters.ProjectOption = None,
    band: filters.BandOption = None,
    search: filters.SearchOption = "",
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """List sessions.

    By default, those that are live, unread, or from the last 24 hours. --since, --until and --search cover all
    sessions, as --all does.
    """
    gc.disable()  # Cards have no reference cycles, and the process exits after printing them.
    period, provider = parse_period(since, until, timezone), provider and provider.strip()
    has_period = bool(period.since or period.until)
    include_all = include_all or has_period or bool(search.strip())
    card_filter = CardFilter(search, provider=provider, band=band, state=state)
    # Only its card has an old session's state, which the count of omitted sessions needs.
    needs_old_cards = include_all or bool(state and not as_json)
    # The filter is incomplete until the first snapshot has resolved `project` and `search`.
    is_deferred = bool(project or search)
    request = CardRequest(limit=None if needs_old_cards and not is_deferred else 0, card_filter=card_filter)
    with open_snapshot(context, workspaces, request) as (builder, snapshot):
        cards, results = snapshot.cards_with_archive, builder.queries.search(search) if search else None
        if project:
            card_filter = replace(card_filter, repository=filters.find_snapshot_project(snapshot, project))
        if needs_old_cards and is_deferred:
            cards = load_matching_cards(builder, card_filter, results)
        matching = card_filter.apply(cards, results)
        if has_period:
            matching = _select_active_cards(builder.queries, matching, period)
        now, all_ids = time.time(), [] if as_json else builder.list_card_ids()
    visible_cards = [
        card
        for card in matching
        if include_all
        or card.band is not Band.RECENT
        or (not card.archived and (card.live or now - (card.updated_at or 0) < _DAY_SECONDS))
    ]
    if as_json:
        output.print_json(
            sessions=[json_view.serialize_card(card) for card in visible_cards], incomplete=snapshot.incomplete_reason
        )
    else:
        unloaded_groups = () if needs_old_cards or band not in (None, Band.RECENT) else snapshot.unloaded
        unloaded_count = sum(
            group.count
            for group in unloaded_groups
            if (provider or group.provider).casefold() == group.provider
            and card_filter.repository in (None, group.repository)
        )
        omitted_count = len(matching) - len(visible_cards) + unloaded_count
        output.print_lines(render_card_list(visible_cards, omitted_count, snapshot, all_ids, output.get_width(), now))


def _select_active_cards(queries: Queries, cards: Sequence[Card], period: Period) -> list[Card]:
    """Return the cards that have usage in `period`, as `usage` counts it, or whose last activity is in it."""
    report = queries.build_economy_report(Grouping.SESSION, period, ReportFilter(), list(cards)).report
    card_ids, start, end = {row.key for row in report.rows}, period.start, period.end
    return [card for card in cards if card.id in card_ids or (card.updated_at and start <= card.updated_at < end)]


def show_session(
    context: typer.Context,
    card_id: CardIdArgument,
    steps: Annotated[
        int,
        typer.Option(
            "--steps", min=0, metavar="N", help="With --json or --sub-agent: include the last N transcript steps."
        ),
    ] = 100,
    diff: Annotated[bool, typer.Option("--diff", help="Print the diff of the session's own edits.")] = False,
    git_diff: Annotated[bool, typer.Option("--git-diff", help="Include the working tree's diff.")] = False,
    sub_agent: Annotated[
        str | None, typer.Option("--sub-agent", metavar="NAME", help="Show this sub-agent's transcript, by name or id.")
    ] = None,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one session in full."""
    with open_snapshot(context, workspaces, CardRequest(id_fragment=card_id)) as (builder, snapshot):
        card = find_card_or_item(snapshot.cards_with_archive, card_id)
        queries = builder.queries
        details, work = queries.get_details(card), queries.get_work_summary(card)
        agent = None if sub_agent is None else find_sub_agent(details.sub_agents, sub_agent)
        if as_json:
            session = json_view.serialize_card_details(card, details, work, queries.get_diffs(card))
            sibling_ids = [sibling.id for sibling in snapshot.list_sibling_cards(card)]
            if card.workspace and not card.host:
                sibling_ids += [
                    other_id for other_id in builder.list_card_ids(card.workspace) if not builder.get_card(other_id)
                ]
            session["working_tree"] = json_view.serialize_working_tree(
                queries.get_working_tree(card, with_diffs=git_diff), sibling_ids
            )
            session["transcript"] = json_view.serialize_transcript(
                *read_last_steps(queries, card, steps, agent.id if agent else None)
            )
            output.print_json(session=session, incomplete=snapshot.incomplete_reason)
            return
        width, now = output.get_width(), time.time()
        if agent:
            last_steps, has_more = read_last_steps(queries, card, steps, agent.id)
            output.print_lines(render_agent_transcript(agent, last_steps, has_more, card.workspace, width, now))
            return
        lines = render_card_details(card, details, work, width, now)
        if diff:
            lines += (BLANK, *render_expanded_diffs(queries.get_diffs(card), None, card.workspace, width))
        if git_diff:
            tree = queries.get_working_tree(card, with_diffs=True)
            lines += (BLANK, *render_expanded_diffs(tree.diffs, tree, tree.checkout, width))
        output.print_lines(lines)


def show_sources(context: typer.Context, workspaces: WorkspacesOption = None, as_json: JsonOption = False) -> None:
    """Show data sources and read errors."""
    with open_snapshot(context, workspaces, include_integrations=True) as (_, snapshot):
        if as_json:
            output.print_json(**json_view.serialize_sources(snapshot), incomplete=snapshot.incomplete_reason)
        else:
            output.print_lines(view.render_sources(snapshot, output.get_width()))
