"""Everything that the board shows at one moment."""

from msgspec import Struct, field

from agent_inbox.model.card import Card
from agent_inbox.model.states import Band
from agent_inbox.model.usage import DailySpend, QuotaWindow


class Diagnostic(Struct, frozen=True):
    """A failure to read `path`."""

    path: str
    message: str
    is_harmless: bool = field(name="harmless", default=False)
    """No state or total is known to be affected."""


class Source(Struct, frozen=True):
    """A path that was searched for data."""

    provider: str
    path: str
    origin: str
    exists: bool = field(name="found")
    file_count: int = field(name="files", default=0)


class IntegrationStatus(Struct, frozen=True):
    """Whether `connect` has been run for an agent's configuration directory."""

    provider: str
    path: str
    connected: bool
    stale: bool
    written_at: float | None = None


class AwayStatus(Struct, frozen=True):
    started_at: float = field(name="since")
    uncovered: tuple[tuple[Card, str], ...] = ()
    """The live sessions whose questions still block in their terminals, each with the reason."""


class IndexProgress(Struct, frozen=True):
    done_bytes: int
    total_bytes: int


class HostStatus(Struct, frozen=True):
    name: str
    error: str | None = field(name="problem", default=None)
    """Why the host is unreachable."""
    last_message_at: float | None = field(name="heard_at", default=None)
    is_connecting: bool = False
    """The first connection attempt is in progress."""
    incomplete_reason: str | None = field(name="gap", default=None)
    """Why the host's totals may be too low."""


class SessionGroup(Struct, frozen=True):
    """The number of sessions that share a provider, a workspace and a repository."""

    provider: str
    workspace: str | None
    repository: str | None
    count: int


class Snapshot(Struct, frozen=True, kw_only=True):
    """Everything that the board shows at one moment. Each band's cards are in board order."""

    bands: dict[Band, tuple[Card, ...]] = {}
    today: DailySpend = DailySpend()
    quotas: tuple[QuotaWindow, ...] = ()
    sources: tuple[Source, ...] = ()
    integrations: tuple[IntegrationStatus, ...] = field(name="bridges", default=())
    diagnostics: tuple[Diagnostic, ...] = field(name="problems", default=())
    archived: tuple[Card, ...] = ()
    untrusted_feeds: tuple[str, ...] = ()
    away: AwayStatus | None = None
    hosts: tuple[HostStatus, ...] = ()
    indexing: IndexProgress | None = None
    incomplete_reason: str | None = field(name="incomplete", default=None)
    """Why the totals may lag behind the transcripts."""
    unloaded: tuple[SessionGroup, ...] = ()
    """The old sessions of the Recent band for which no card has been requested."""

    @property
    def unloaded_count(self) -> int:
        return sum(group.count for group in self.unloaded)

    @property
    def cards(self) -> list[Card]:
        return [card for band in Band for card in self.bands.get(band, ())]

    @property
    def cards_with_archive(self) -> list[Card]:
        return [*self.cards, *self.archived]

    @property
    def all_incomplete_reasons(self) -> list[str]:
        """The reasons why the totals may be too low, for the local host and the remote ones."""
        local_reasons = [self.incomplete_reason, "it is still indexing" if self.indexing else None]
        host_reasons = (
            f"{host.name}: {host.error or host.incomplete_reason}"
            for host in self.hosts
            if host.error or host.incomplete_reason
        )
        return [*filter(None, local_reasons), *host_reasons]

    def list_sibling_cards(self, card: Card) -> list[Card]:
        """Return the other cards with the workspace and host of `card`, live ones first."""
        siblings = (
            other
            for other in self.cards_with_archive
            if (other.workspace, other.host) == (card.workspace, card.host) and other.id != card.id
        )
        return sorted(siblings, key=lambda other: not other.live) if card.workspace else []
