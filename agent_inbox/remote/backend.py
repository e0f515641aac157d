"""Creating a backend that includes the configured hosts."""

from functools import partial

from agent_inbox.service.poller import Poller
from agent_inbox.settings import Settings
lazy from agent_inbox.remote.client import RoutingHosts


def create_poller(settings: Settings, directories: list[str], *, read_only: bool) -> Poller:
    connect_hosts = partial(RoutingHosts, settings, directories, read_only=read_only) if settings.hosts else None
    return Poller(settings, directories, read_only=read_only, connect_hosts=connect_hosts)
