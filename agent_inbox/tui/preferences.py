"""What the board remembers between launches, in inbox.db."""

from msgspec import Struct

from agent_inbox.service.backend import Backend

FILTER_KIND = "filter.kind"
GROUPING = "board.grouping"
SETUP_TIP = "board.setup_tip"


class Preferences(Struct, frozen=True):
    filter_kind: str | None
    is_grouped_by_project: bool
    has_seen_setup_tip: bool


def read_preferences(backend: Backend) -> Preferences:
    get_preference = backend.actions.marks.get_preference
    return Preferences(
        get_preference(FILTER_KIND), get_preference(GROUPING) == "project", bool(get_preference(SETUP_TIP))
    )
