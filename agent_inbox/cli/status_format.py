"""The placeholders of `status --format`."""

from string import Formatter

from agent_inbox.errors import UsageError
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.states import Band
from agent_inbox.model.usage import SessionSpend, Usage, sum_usage
from agent_inbox.service.live_status import count_cards_by_status
from agent_inbox.views.formatting import UNKNOWN_VALUE, format_usage_cost
lazy from agent_inbox.economy.quota_status import list_quota_statuses

PLACEHOLDERS = ("waiting", "review", "working", "unknown", "cost", "quota")
LIVE_PLACEHOLDERS = frozenset(("waiting", "working", "unknown"))
"""These need no indexing."""


def parse_placeholders(template: str) -> set[str]:
    """Return the names of the placeholders in `template`. Raise `UsageError` unless it can be formatted."""
    hint = f"use {', '.join(f'{{{name}}}' for name in PLACEHOLDERS)}, or {{{{ and }}}} for a literal brace"
    names = set()
    try:
        for _, name, specification, conversion in Formatter().parse(template):
            if name is None:
                continue
            if name not in PLACEHOLDERS or conversion:
                raise UsageError(
                    f"--format: unknown placeholder `{{{name}{f'!{conversion}' if conversion else ''}}}`; {hint}"
                )
            names.add(name)
            _validate_specification(name, specification or "")
    except ValueError as error:
        raise UsageError(f"--format: unmatched brace; {hint}") from error
    return names


def _validate_specification(name: str, specification: str) -> None:
    try:
        if "{" in specification or "." in specification:
            # A nested field would escape validation, and a precision would truncate a number's digits.
            raise ValueError(specification)
        format("", specification)
    except ValueError as error:
        raise UsageError(
            f"--format: `{{{name}:{specification}}}` is invalid; use an alignment and a width, as in {{{name}:>3}}"
        ) from error


def format_live_values(cards: list[Card], *, is_complete: bool) -> dict[str, str]:
    return {name: _format_count(count, is_complete) for name, count in count_cards_by_status(cards).items()}


def format_snapshot_values(
    snapshot: Snapshot, now: float, *, is_fully_observed: bool, is_filtered: bool, is_discovering: bool
) -> dict[str, str]:
    """Return the value of every placeholder. With `is_filtered`, the cost is that of the snapshot's cards alone."""
    is_indexed = not snapshot.all_incomplete_reasons
    is_complete = is_indexed and is_fully_observed
    cards = [card for card in snapshot.cards if card.stale_since is None]
    usage = _sum_card_usage_today(snapshot, now) if is_filtered else snapshot.today.usage
    if not (usage.cost or (is_indexed and is_discovering)):
        cost = UNKNOWN_VALUE
    else:
        cost = ("" if is_indexed else "≥") + format_usage_cost(usage)
    return format_live_values(cards, is_complete=is_complete) | {
        "review": _format_count(sum(card.band is Band.REVIEW for card in cards), is_complete),
        "cost": cost,
        "quota": _format_quota(snapshot, now, is_indexed),
    }


def _format_quota(snapshot: Snapshot, now: float, is_indexed: bool) -> str:
    statuses = list_quota_statuses(snapshot.quotas, snapshot.cards_with_archive, now)
    accounts = [status for status in statuses if not status.limit_name]
    if any(account.is_exhausted for account in accounts):
        return "exhausted"
    percentages = [window.used_percent for account in accounts for window in account.windows if window.is_current(now)]
    return f"{'' if is_indexed else '≥'}{max(percentages):.0f}%" if percentages else UNKNOWN_VALUE


def _format_count(count: int, is_complete: bool) -> str:
    return str(count) if is_complete else f"≥{count}" if count else UNKNOWN_VALUE


def _sum_card_usage_today(snapshot: Snapshot, now: float) -> Usage:
    """Sum today's usage of the cards. As in the day's total, a run's cost replaces that of its session."""
    return sum_usage(
        run_usage
        if (run_usage := card.get_run_usage_today(now)) is not None
        else snapshot.today.by_session.get(card.id, SessionSpend()).today
        for card in snapshot.cards_with_archive
    )
