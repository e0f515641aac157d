"""Selecting cards by directory, by filter and by id."""

import os
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from agent_inbox.cards.items import select_item
from agent_inbox.errors import InboxError
from agent_inbox.model.card import UNTITLED, Card, get_project_name
from agent_inbox.model.details import SearchResults
from agent_inbox.model.item import Item, ItemType
from agent_inbox.model.states import Band, SessionState
from agent_inbox.text import remove_whitespace, sanitize_text, truncate_line
lazy from agent_inbox.discovery.session_repository import SessionRow

ITEM_TYPES_BY_KIND = {
    "needs action": (ItemType.ACTION_NEEDED, ItemType.QUESTION, ItemType.APPROVAL),
    "agent finished": (ItemType.FINISHED,),
    "update": (ItemType.UPDATE,),
    "job finished": (ItemType.JOB_FINISHED,),
    "job failed": (ItemType.JOB_FAILED,),
}


def resolve_directories(paths: Sequence[str]) -> list[str]:
    """Return the absolute and the symlink-resolved form of each of `paths`, because agents record either."""
    absolute_paths = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    return list(dict.fromkeys((*absolute_paths, *map(os.path.realpath, absolute_paths))))


class CardFilter(Struct, frozen=True):
    text: str = ""
    """Every term must be in the title, workspace, branch, provider, a tag or a changed path, or all in one message."""
    provider: str | None = None
    repository: str | None = None
    host: str | None = None
    """An empty string selects the local host."""
    band: Band | None = None
    state: SessionState | None = None
    kind: str | None = None
    """A key of `ITEM_TYPES_BY_KIND`. Selects the cards that have an open item of that kind."""
    archived: bool = False
    """Show the archive instead of the board."""

    def __bool__(self) -> bool:
        return self != CardFilter()

    def can_match_session(self, row: SessionRow, search_results: SearchResults | None) -> bool:
        """Return False if `apply` would reject the card of `row`: an old local session with no marks or items."""
        results = search_results or SearchResults()
        if self.text.split() and row.id not in results.hits:
            fields = row.title or UNTITLED, row.workspace, row.repository, row.branch, row.provider
            text = "\n".join((*filter(None, fields), *results.paths.get(row.id, ()))).casefold()
            if not all(term in text for term in self.text.casefold().split()):
                return False
        return (
            (self.provider or row.provider).casefold() == row.provider.casefold()
            and (self.repository or row.repository) == row.repository
            and self.band in (None, Band.RECENT)
            and self.state in (None, SessionState.ENDED, SessionState.UNKNOWN)
            and not (self.host or self.kind or self.archived)
        )

    def apply(self, cards: Sequence[Card], search_results: SearchResults | None = None) -> Sequence[Card]:
        if self.provider:
            cards = [card for card in cards if card.provider.casefold() == self.provider.casefold()]
        if self.repository:
            cards = [card for card in cards if card.repository == self.repository]
        if self.host is not None:
            cards = [card for card in cards if (card.host or "") == self.host]
        if self.band:
            cards = [card for card in cards if card.band is self.band]
        if self.state:
            cards = [card for card in cards if card.state is self.state]
        if item_types := ITEM_TYPES_BY_KIND.get(self.kind or ""):
            cards = [
                selected_card
                for card in cards
                if (card.notice or card.items) and (selected_card := _select_item_by_type(card, item_types))
            ]
        if terms := self.text.casefold().split():
            search_results = search_results or SearchResults()
            hits, paths, longest_term = search_results.hits, search_results.paths, max(terms, key=len)
            candidates = [
                card
                for card in cards
                if card.id in hits or card.id in paths or longest_term in _get_searchable_text(card)
            ]
            cards = [
                matched_card
                for card in candidates
                if (matched_card := _match_search_terms(card, terms, search_results))
            ]
        return cards


def _match_search_terms(card: Card, terms: list[str], search_results: SearchResults) -> Card | None:
    """Return `card` if it matches `terms`, with a search snippet if the match is not in its visible fields."""
    if hits := search_results.hits.get(card.id):
        return replace(card, search_snippet=hits[0].snippet)
    searchable_text, paths = _get_searchable_text(card), search_results.paths.get(card.id, ())
    for term in [term for term in terms if term not in searchable_text]:
        path = next((path for path in paths if term in path.casefold()), None)
        if path is None:
            return None
        card = replace(card, search_snippet=path.removeprefix(f"{card.workspace}/"))
    return card


def _select_item_by_type(card: Card, item_types: tuple[ItemType, ...]) -> Card | None:
    """Return `card` with an open item of one of `item_types` selected, or None if it has no such item."""
    matching_items = [item for item in card.inbox_items if item.is_open and item.content.type in item_types]
    if not matching_items:
        return None
    return (
        card
        if card.primary_item in matching_items or card.notice in matching_items
        else select_item(card, matching_items[0])
    )


def _get_searchable_text(card: Card) -> str:
    text = f"{card.title}\n{card.workspace or ''}\n{card.repository or ''}\n{card.branch or ''}\n{card.provider}"
    if card.host or card.run:
        tags = (*card.run.tags, *(file.path for file in card.run.files)) if card.run else ()
        text = "\n".join((text, card.host or "", *tags))
    return text.casefold()


def can_identify(requested_id: str, card_id: str) -> bool:
    """Return False if `find_card` would never choose the session `card_id` for `requested_id`."""
    return remove_whitespace(sanitize_text(requested_id).casefold()) in remove_whitespace(
        sanitize_text(card_id).casefold()
    )


def find_card(cards: Sequence[Card], requested_id: str) -> Card:
    """Return the card whose id equals or uniquely contains `requested_id`. Control characters may be escaped."""
    matches = (
        [card for card in cards if card.id == requested_id]
        or [card for card in cards if sanitize_text(card.id).split() == requested_id.split()]
        or [card for card in cards if requested_id in (card.session_id, card.run and card.run.id)]
        or _match_id_fragment(cards, sanitize_text(requested_id.strip()).casefold())
    )
    if len(matches) == 1:
        return matches[0]
    if not matches:
        raise InboxError(
            f"no session has the id `{truncate_line(requested_id, 80)}`; `agent-inbox list --all` shows the ids"
        )
    examples = ", ".join(card.id for card in matches[:3]) + (", …" if len(matches) > 3 else "")
    raise InboxError(f"`{truncate_line(requested_id, 80)}` matches {len(matches)} ids ({examples}); use a longer id")


def _match_id_fragment(cards: Sequence[Card], id_fragment: str) -> list[Card]:
    """Return the cards whose printed id ends with `id_fragment`, or else those whose printed id contains it."""
    printed_ids = [(sanitize_text(card.id).casefold(), card) for card in cards] if id_fragment else []
    return [card for printed_id, card in printed_ids if printed_id.endswith(id_fragment)] or [
        card for printed_id, card in printed_ids if id_fragment in printed_id
    ]


def find_item(cards: Sequence[Card], requested_id: str) -> tuple[Card, Item]:
    id_fragment = requested_id.strip().casefold().partition("~")[0]
    matches = [(card, item) for card in cards for item in card.inbox_items if id_fragment and id_fragment in item.id]
    if len(matches) != 1:
        reason = f"matches {len(matches)} item ids" if matches else "matches no item id"
        raise InboxError(f"`{truncate_line(requested_id, 80)}` {reason}; `agent-inbox inbox list` shows the ids")
    return matches[0]


def find_card_or_item(cards: Sequence[Card], requested_id: str, ask_id: str | None = None) -> Card:
    """Return the card that `requested_id` identifies, by its own id or by the id of an item, which is then selected.

    `ask_id` may also select one of the card's items.
    """
    try:
        card = find_card(cards, requested_id)
    except InboxError:
        if not any(
            requested_id.strip() and requested_id.strip().casefold() in item.id
            for candidate in cards
            for item in candidate.inbox_items
        ):
            raise
        card, item = find_item(cards, requested_id)
        return card if item is card.notice else select_item(card, item)
    requested_item = next((item for item in card.items if item.id == (ask_id or "").partition("~")[0]), None)
    return select_item(card, requested_item) if requested_item else card


def find_project(repositories: Iterable[str | None], name: str) -> str:
    """Return the repository whose path is `name`, or else the one whose project name is `name`."""
    project_by_repository = {repository: get_project_name(repository) for repository in repositories if repository}
    matches = [repository for repository in project_by_repository if repository in resolve_directories([name])] or [
        repository for repository, project in project_by_repository.items() if project.casefold() == name.casefold()
    ]
    if len(matches) != 1:
        raise InboxError(
            f"`{name}` names several projects: {', '.join(matches)}" if matches else f"no project is named `{name}`"
        )
    return matches[0]
