"""The remote methods that use the serving host's current cards, not the client's copies."""

from datetime import date
from zoneinfo import ZoneInfo

from agent_inbox.economy.totals import Period
from agent_inbox.errors import InboxError
from agent_inbox.model.answer import Answer, Receipt
from agent_inbox.model.card import Card
from agent_inbox.model.reports import EconomyReport, ReportFilter
from agent_inbox.model.usage import Grouping
from agent_inbox.service.poller import Poller


class HostService:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self.cards: dict[str, Card] = {}
        """The cards of the latest snapshot, by id. Each change replaces the dictionary."""

    def require_card(self, card_id: str) -> Card:
        card = self.cards.get(card_id)
        if card is None:
            raise InboxError(f"card {card_id} no longer exists on its host")
        return card

    def send_answer(self, card_id: str, answer: Answer, replaced_answer_id: int | None, request_id: str) -> Receipt:
        return self._poller.builder.create_local_actions().send_answer(
            self.require_card(card_id), answer, replaced_answer_id, request_id
        )

    def forget_card(self, card_id: str) -> None:
        self._poller.builder.create_local_actions().forget_card(self.require_card(card_id))

    def build_economy_report(
        self,
        grouping: Grouping,
        date_range: tuple[date | None, date | None],
        zone_name: str | None,
        report_filter: ReportFilter,
    ) -> EconomyReport:
        period = Period(*date_range, ZoneInfo(zone_name) if zone_name else None)
        return self._poller.queries.build_economy_report(grouping, period, report_filter, list(self.cards.values()))
