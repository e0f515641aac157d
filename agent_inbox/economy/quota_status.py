"""The state of each account's quota, from its samples and from the sessions that a usage limit has stopped."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from agent_inbox.model.ask import Ask
from agent_inbox.model.card import Card
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.model.usage import QuotaStatus, QuotaWindow

_RESET_TOLERANCE_SECONDS = 60
type _QuotaKey = tuple[str, str | None, str | None, str | None]
"""A provider, a root, a limit name and a host."""


def list_quota_statuses(windows: Sequence[QuotaWindow], cards: Iterable[Card], now: float) -> list[QuotaStatus]:
    """Return a status for each account and separate limit. A stopped session overrides a lower or missing sample."""
    windows_by_key: dict[_QuotaKey, list[QuotaWindow]] = defaultdict(list)
    for window in windows:
        windows_by_key[window.provider, window.root, window.limit_name, _get_host(window)].append(window)
    resets_by_key: dict[_QuotaKey, list[float | None]] = defaultdict(list)
    for card in cards:
        if (ask := card.ask) and ask.usage_limit and _is_limit_in_force(card, ask, now):
            resets_by_key[_find_quota_key(card, ask, windows_by_key)].append(ask.resets_at)
    statuses = []
    for key in windows_by_key | resets_by_key:
        key_windows, session_resets = tuple(windows_by_key.get(key, ())), resets_by_key.get(key, [])
        current_windows = [window for window in key_windows if window.is_current(now)]
        peak_window = max(current_windows, key=lambda window: window.used_percent, default=None)
        resets = [*session_resets, *(window.resets_at for window in current_windows if window.used_percent >= 100)]
        resets_at = max(filter(None, resets), default=None)
        statuses.append(QuotaStatus(*key, key_windows, len(session_resets), bool(resets), resets_at, peak_window))
    return statuses


def find_most_used_quota(snapshot: Snapshot, now: float) -> QuotaStatus | None:
    """Return the account that is nearest its limit, or None if no account's use is known.

    Separate limits, such as one model's, are left out. Of exhausted accounts, the one that resets last is returned.
    """
    statuses = list_quota_statuses(snapshot.quotas, snapshot.cards_with_archive, now)
    return max(
        (status for status in statuses if not status.limit_name and status.used_percent is not None),
        key=lambda status: (status.used_percent, status.resets_at or 0),
        default=None,
    )


def _get_host(window: QuotaWindow) -> str | None:
    return None if window.root.startswith(("/", "~")) else window.root.partition(":/")[0]


def _is_limit_in_force(card: Card, ask: Ask, now: float) -> bool:
    """Without a reset time, the only evidence is a session that is still stopped."""
    return ask.resets_at > now if ask.resets_at else card.current_ask is not None and card.stale_since is None


def _find_quota_key(card: Card, ask: Ask, windows_by_key: dict[_QuotaKey, list[QuotaWindow]]) -> _QuotaKey:
    """Return the quota that stopped `card`. A card names no account, so among several the reset time decides."""
    keys = [key for key in windows_by_key if (key[0], key[3]) == (card.provider, card.host)]
    matches = [
        (window.used_percent, key)
        for key in keys
        for window in windows_by_key[key]
        if ask.resets_at and abs((window.resets_at or 0) - ask.resets_at) <= _RESET_TOLERANCE_SECONDS
    ]
    if matches:
        return max(matches, key=lambda match: match[0])[1]
    account_keys = [key for key in keys if key[2] is None]
    return account_keys[0] if len(account_keys) == 1 else (card.provider, None, None, card.host)
