"""The filter options that `list` and `usage` share."""

from typing import Annotated

import typer

from agent_inbox.cli.dates import DATE_EXAMPLES
from agent_inbox.model.states import Band
from agent_inbox.providers import list_provider_names
lazy from agent_inbox.cards.filters import find_project
lazy from agent_inbox.model.snapshot import Snapshot

SinceOption = Annotated[
    str | None,
    typer.Option(
        "--since", metavar="DAY", help=f"The first day: {DATE_EXAMPLES}. `week` and `month` are the current ones."
    ),
]
UntilOption = Annotated[str | None, typer.Option("--until", metavar="DAY", help="The last day.")]
TimezoneOption = Annotated[
    str | None, typer.Option("--timezone", metavar="ZONE", help="The time zone of the days, such as UTC or Asia/Tokyo.")
]
ProviderOption = Annotated[
    str | None,
    typer.Option(
        "--provider", metavar="AGENT", help=f"Only this agent: {', '.join(list_provider_names())}, or a feed's label."
    ),
]
ProjectOption = Annotated[
    str | None, typer.Option("--project", metavar="PROJECT", help="Only this project, by name or path.")
]
BandOption = Annotated[
    Band | None,
    typer.Option(
        "--band",
        case_sensitive=False,
        metavar="STATUS",
        help="Only sessions that are in this section of the board now; `recent` is Paused, Idle, Unknown and History.",
    ),
]
SearchOption = Annotated[str, typer.Option("--search", metavar="TEXT", help="Only sessions that `search` finds.")]


def find_snapshot_project(snapshot: Snapshot, name: str) -> str:
    """Return the repository that `name` identifies, among the loaded and the unloaded sessions of `snapshot`."""
    return find_project(
        [
            *(card.repository for card in snapshot.cards_with_archive),
            *(group.repository for group in snapshot.unloaded),
        ],
        name,
    )
