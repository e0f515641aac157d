"""Queries and actions that are routed to the host that owns the card."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate

from msgspec.structs import replace

from agent_inbox.discovery.content.text_index import TextIndex
from agent_inbox.economy.totals import Period
from agent_inbox.errors import InboxError
from agent_inbox.inbox.feeds import FeedRepository
from agent_inbox.inbox.marks import MarkRepository
from agent_inbox.model.answer import Answer, Receipt
from agent_inbox.model.card import Card
from agent_inbox.model.details import (
    FileDiff,
    SearchResults,
    SessionDetails,
    TranscriptPage,
    TranscriptPosition,
    WorkingTree,
    WorkSummary,
)
from agent_inbox.model.item import Item
from agent_inbox.model.reports import EconomyReport, ReportFilter
from agent_inbox.model.usage import Grouping
from agent_inbox.remote.connection import CALL_TIMEOUT_SECONDS, HostConnection
from agent_inbox.remote.host_service import HostService
from agent_inbox.remote.hosts import RemoteHosts
from agent_inbox.remote.merge_reports import merge_economy_reports
from agent_inbox.remote.merge_snapshots import qualify_card_id, unqualify_card_id
from agent_inbox.remote.protocol import prepare_outgoing_card
from agent_inbox.remote.sender import send_to_host
from agent_inbox.remote.ssh import build_remote_command
from agent_inbox.service.actions import LocalActions
from agent_inbox.service.forget import erase_from_inbox
from agent_inbox.service.queries import LocalQueries
from agent_inbox.text import replace_surrogates

_SEARCH_TIMEOUT_SECONDS, _REPORT_TIMEOUT_SECONDS = 2, 20


def _qualify_card(card: Card) -> Card:
    """Return `card` with the id under which this machine stores its drafts, so that they survive a lost connection."""
    return replace(card, id=qualify_card_id(card.host, card.id)) if card.host else card


def _to_remote_card(card: Card) -> Card:
    return replace(prepare_outgoing_card(card), id=unqualify_card_id(card.id, card.host or ""), host=None)


def _call_on_owner[L, **P, T](
    hosts: RemoteHosts,
    local: L,
    method: Callable[Concatenate[L, Card, P], T],
    card: Card,
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Call `method` on `local`, or on the host that owns `card`."""
    if card.host is None:
        return method(local, card, *args, **kwargs)
    return hosts.connections[card.host].call_method(
        method, CALL_TIMEOUT_SECONDS, _to_remote_card(card), *args, **kwargs
    )


class RoutingHosts(RemoteHosts):
    """Implements `HostRouter`."""

    def route_actions(self, local_actions: LocalActions) -> RoutedActions:
        return RoutedActions(local_actions, self)

    def route_queries(self, local_queries: LocalQueries) -> RoutedQueries:
        return RoutedQueries(local_queries, self)


class RoutedQueries:
    def __init__(self, local_queries: LocalQueries, hosts: RemoteHosts) -> None:
        self.stop_event = local_queries.stop_event
        self._local, self._hosts = local_queries, hosts

    def get_details(self, card: Card) -> SessionDetails:
        details = _call_on_owner(self._hosts, self._local, LocalQueries.get_details, card)
        if card.host and (command := details.resume_command):
            return replace(
                details, resume_command=build_remote_command(card.host, command) if command.isprintable() else None
            )
        return details

    def get_work_summary(self, card: Card) -> WorkSummary:
        return _call_on_owner(self._hosts, self._local, LocalQueries.get_work_summary, card)

    def get_diffs(self, card: Card) -> tuple[FileDiff, ...]:
        return _call_on_owner(self._hosts, self._local, LocalQueries.get_diffs, card)

    def get_working_tree(self, card: Card, *, with_diffs: bool) -> WorkingTree:
        return _call_on_owner(self._hosts, self._local, LocalQueries.get_working_tree, card, with_diffs=with_diffs)

    def read_transcript_page(self, card: Card, end: TranscriptPosition | None) -> TranscriptPage:
        return _call_on_owner(self._hosts, self._local, LocalQueries.read_transcript_page, card, end)

    def read_sub_agent_page(self, card: Card, agent_id: str, end: TranscriptPosition | None) -> TranscriptPage:
        return _call_on_owner(self._hosts, self._local, LocalQueries.read_sub_agent_page, card, agent_id, end)

    def capture_pane(self, card: Card, pane_id: str) -> str:
        return _call_on_owner(self._hosts, self._local, LocalQueries.capture_pane, card, pane_id)

    def list_project_sessions(self, project_key: str) -> frozenset[str]:
        return self._local.list_project_sessions(project_key)

    def search(self, text: str) -> SearchResults:
        results = self._local.search(text)
        for host_name, remote_results in self._hosts.run_on_all_hosts(
            lambda connection: connection.call_method(LocalQueries.search, _SEARCH_TIMEOUT_SECONDS, text=text)
        ).items():
            if isinstance(remote_results, InboxError):
                results = replace(results, unreachable_hosts=(*results.unreachable_hosts, host_name))
                continue
            orphaned_cards = (
                *results.orphaned_cards,
                *(replace(card, host=host_name) for card in remote_results.orphaned_cards),
            )
            results = replace(
                results,
                paths=remote_results.paths | results.paths,
                hits=remote_results.hits | results.hits,
                orphaned_cards=orphaned_cards,
                has_more=results.has_more or remote_results.has_more,
            )
        return results

    def has_unpriced_usage_since(self, since: float) -> bool:
        results = self._hosts.run_on_all_hosts(
            lambda connection: connection.call_method(
                LocalQueries.has_unpriced_usage_since, _REPORT_TIMEOUT_SECONDS, since=since
            )
        )
        return self._local.has_unpriced_usage_since(since) or any(result is True for result in results.values())

    def get_cost_since(self, since: float) -> float:
        duplicates_by_host = self._hosts.find_duplicate_sessions()
        costs = self._hosts.run_on_all_hosts(
            lambda connection: connection.call_method(
                LocalQueries.get_cost_since,
                _REPORT_TIMEOUT_SECONDS,
                since,
                duplicates_by_host.get(connection.name, frozenset()),
            )
        )
        return self._local.get_cost_since(since, duplicates_by_host.get(None, frozenset())) + sum(
            cost for cost in costs.values() if not isinstance(cost, InboxError)
        )

    def build_economy_report(
        self, grouping: Grouping, period: Period, report_filter: ReportFilter, cards: Sequence[Card]
    ) -> EconomyReport:
        duplicates_by_host = self._hosts.find_duplicate_sessions()
        # Every host's chart must start on the same day.
        report_filter = replace(
            report_filter, chart_start=min((card.started_at for card in cards if card.started_at), default=None)
        )

        def build_host_filter(host: str | None) -> ReportFilter:
            return replace(report_filter, excluded_ids=duplicates_by_host.get(host, frozenset()))

        def fetch_report(connection: HostConnection) -> EconomyReport:
            date_range, zone_name = (period.since, period.until), str(period.zone) if period.zone else None
            return connection.call_method(
                HostService.build_economy_report,
                _REPORT_TIMEOUT_SECONDS,
                grouping,
                date_range,
                zone_name,
                build_host_filter(connection.name),
            )

        local_report = self._local.build_economy_report(
            grouping, period, build_host_filter(None), [card for card in cards if card.host is None]
        )
        return merge_economy_reports(local_report, self._hosts.run_on_all_hosts(fetch_report))


class RoutedActions:
    def __init__(self, local_actions: LocalActions, hosts: RemoteHosts) -> None:
        self._local, self._hosts = local_actions, hosts

    @property
    def marks(self) -> MarkRepository:
        return self._local.marks

    @property
    def feeds(self) -> FeedRepository:
        return self._local.feeds

    @property
    def text_index(self) -> TextIndex:
        return self._local.text_index

    def get_draft(self, card: Card) -> str:
        return self._local.get_draft(_qualify_card(card))

    def save_draft(self, card: Card, text: str) -> None:
        self._local.save_draft(_qualify_card(card), text)

    def set_away(self, is_away: bool) -> None:
        self._local.set_away(is_away)

    def mark_unread(self, card: Card) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.mark_unread, card)

    def snooze_card(self, card: Card, until: float | None) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.snooze_card, card, until)

    def archive_card(self, card: Card) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.archive_card, card)

    def restore_card(self, card: Card) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.restore_card, card)

    def rename_card(self, card: Card, name: str) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.rename_card, card, name)

    def mark_item_read(self, card: Card, item: Item) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.mark_item_read, card, item)

    def dismiss_item(self, card: Card, item: Item) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.dismiss_item, card, item)

    def clear_status_line(self, card: Card) -> None:
        _call_on_owner(self._hosts, self._local, LocalActions.clear_status_line, card)

    def _call_on_all_hosts(self, method: Callable[..., Any], cards: Sequence[Card]) -> list[Any]:
        def call_on_host(connection: HostConnection) -> Any:
            host_cards = [
                _to_remote_card(card)
                for card in cards
                if card.host == connection.name and (card.unread or card.inbox_items)
            ]
            return connection.call_method(method, CALL_TIMEOUT_SECONDS, host_cards) if host_cards else None

        local_cards = [card for card in cards if card.host is None]
        results = [
            method(self._local, local_cards) if local_cards else None,
            *self._hosts.run_on_all_hosts(call_on_host).values(),
        ]
        if error := next((result for result in results if isinstance(result, InboxError)), None):
            raise error
        return results

    def mark_read(self, cards: Sequence[Card]) -> None:
        self._call_on_all_hosts(LocalActions.mark_read, cards)

    def dismiss_read_items(self, cards: Sequence[Card]) -> int:
        return sum(filter(None, self._call_on_all_hosts(LocalActions.dismiss_read_items, cards)))

    def discard_answer(self, card: Card, receipt: Receipt) -> None:
        if receipt.id < 0:
            self._local.discard_answer(card, replace(receipt, id=-receipt.id))
        else:
            _call_on_owner(self._hosts, self._local, LocalActions.discard_answer, card, receipt)

    def forget_card(self, card: Card) -> None:
        if card.host:
            self._hosts.connections[card.host].call_method(
                HostService.forget_card, CALL_TIMEOUT_SECONDS, card_id=unqualify_card_id(card.id, card.host)
            )
            erase_from_inbox(self._local.data_directory, _qualify_card(card).id)
        else:
            self._local.forget_card(card)

    def send_answer(self, card: Card, answer: Answer, replaced_answer_id: int | None = None) -> Receipt:
        if card.host is None:
            return self._local.send_answer(card, answer, replaced_answer_id)
        connection = self._hosts.connections[card.host]
        return send_to_host(
            connection, self._local.data_directory, card.id, replace_surrogates(answer), replaced_answer_id
        )
