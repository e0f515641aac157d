"""Replacing the price list with the published one, and repricing history."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from genai_prices.update_prices import DEFAULT_UPDATE_URL

from agent_inbox.economy.price_list import count_priced_models
from agent_inbox.economy.price_sources import download_price_list, parse_price_list, save_price_list
from agent_inbox.economy.totals import Period
from agent_inbox.errors import InboxError
from agent_inbox.model.reports import ReportFilter
from agent_inbox.model.snapshot import IndexProgress
from agent_inbox.model.usage import Grouping, Usage
from agent_inbox.service.usage import UsageReporter
from agent_inbox.settings import Settings
from agent_inbox.text import truncate_line


class PriceUpdate(NamedTuple):
    url: str
    model_count: int
    usage_before: Usage
    usage_after: Usage
    incomplete_reason: str | None


def update_prices(
    settings: Settings, url: str | None, show_progress: Callable[[Iterator[IndexProgress]], None]
) -> PriceUpdate:
    """Download and save the price list, then reprice history. A failed download or validation changes nothing."""
    url = url or DEFAULT_UPDATE_URL
    document = download_price_list(url)
    try:
        model_count = count_priced_models(parse_price_list(document))
    except ValueError as error:
        raise InboxError(f"{url} is not a valid price list: {truncate_line(str(error), 300)}") from error
    if not model_count:
        raise InboxError(f"{url} is not a valid price list: it prices no model")
    reporter = UsageReporter(settings, [])

    def compute_total() -> Usage:
        show_progress(reporter.index_transcripts())
        return reporter.build_report(Grouping.PROVIDER, Period(), ReportFilter()).total

    usage_before = compute_total()
    save_price_list(document)
    usage_after = compute_total()
    return PriceUpdate(
        url,
        model_count,
        usage_before,
        usage_after,
        reporter.history_sync.incomplete_reason if reporter.history_sync else None,
    )
