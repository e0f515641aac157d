"""The board's rows and their positions. All cards of a section have one height, so none is measured."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from agent_inbox.model.card import Card
from agent_inbox.views.sections import Section


class CardGroup(Struct, frozen=True):
    """The cards under one header: those of a section, or of a project."""

    id: str
    title: str
    cards: Mapping[Section, Sequence[Card]]
    unloaded_count: int = 0
    """The number of its sessions that have no card yet."""

    def contains_card(self, card_id: str) -> bool:
        return any(card.id == card_id for cards in self.cards.values() for card in cards)


class GroupHeader(Struct, frozen=True):
    id: str
    title: str
    counts: tuple[tuple[Section, int], ...]
    is_expanded: bool

    @property
    def count(self) -> int:
        return sum(count for _, count in self.counts)


class UsageLimitGroup(Struct, frozen=True):
    """The sessions that one usage limit stopped."""

    id: str
    cards: tuple[Card, ...]
    is_expanded: bool


BoardEntry = GroupHeader | UsageLimitGroup | Card


def group_cards(
    sections: Mapping[Section, Sequence[Card]], unloaded_count: int, *, by_project: bool
) -> list[CardGroup]:
    """Return the non-empty groups. Projects are in the order of their most urgent cards, and History stays whole."""
    groups = []
    projects: dict[tuple[str | None, str | None], dict[Section, list[Card]]] = defaultdict(lambda: defaultdict(list))
    for section, cards in sections.items():
        if by_project and section is not Section.HISTORY:
            for card in cards:
                projects[card.host, card.repository or card.workspace][section].append(card)
        elif section is Section.HISTORY and (cards or unloaded_count):
            groups.append(CardGroup(section, section, {section: cards}, unloaded_count))
        elif cards:
            groups.append(CardGroup(section, section, {section: cards}))
    return [
        *(
            CardGroup(f"project:{host}:{directory}", _format_project(next(iter(cards.values()))[0]), cards)
            for (host, directory), cards in projects.items()
        ),
        *groups,
    ]


def _format_project(card: Card) -> str:
    return (f"{card.host}:" if card.host else "") + (card.project or "No project")


class _RowRun(Struct, frozen=True):
    """Consecutive rows of one height."""

    first_line: int
    first_index: int
    height: int
    """The height of each row, without the gap."""
    gap: int
    header_index: int
    section: Section | None
    """None for a header."""


# In order of increasing density: the gap below each card, then the card height for each `Section`.
_DENSITIES = (
    (1, 3, 3, 3, 2, 2, 2, 2),
    (0, 3, 3, 3, 2, 2, 2, 2),
    (0, 3, 3, 3, 2, 1, 1, 1),
    (0, 3, 3, 2, 2, 1, 1, 1),
    (0, 3, 2, 2, 1, 1, 1, 1),
    (0, 3, 2, 1, 1, 1, 1, 1),
)
_GroupEntries = dict[Section, Sequence[BoardEntry]]


class RowLayout:
    def __init__(
        self, groups: Sequence[CardGroup] = (), is_expanded: Callable[[str], bool] = bool, available_height: int = 0
    ) -> None:
        """`is_expanded` gets the id of a group or of a usage limit group."""
        members = [_list_entries(group, is_expanded) if is_expanded(group.id) else {} for group in groups]
        gap, *heights = next(
            (density for density in _DENSITIES if _count_lines(density, members) <= available_height), _DENSITIES[-1]
        )
        heights_by_section = dict(zip(Section, heights, strict=True))
        self.entries: list[BoardEntry] = []
        self.line_count = 0
        self._runs: list[_RowRun] = []
        for group, entries_by_section in zip(groups, members, strict=True):
            counts = tuple((section, len(cards) + group.unloaded_count) for section, cards in group.cards.items())
            header, header_index = GroupHeader(group.id, group.title, counts, is_expanded(group.id)), len(self.entries)
            self._add_run([header], 1, 0, header_index, None)
            for section, entries in entries_by_section.items():
                self._add_run(entries, heights_by_section[section], gap, header_index, section)

    def _add_run(
        self, entries: Sequence[BoardEntry], height: int, gap: int, header_index: int, section: Section | None
    ) -> None:
        if entries:
            self._runs.append(_RowRun(self.line_count, len(self.entries), height, gap, header_index, section))
            self.entries += entries
            self.line_count += len(entries) * (height + gap)

    def _get_run(self, index: int) -> _RowRun:
        return self._runs[bisect_right(self._runs, index, key=lambda run: run.first_index) - 1]

    def locate_line(self, line_index: int) -> tuple[int, int, int] | None:
        """Return the index of the row at `line_index`, the line's offset in that row, and the row's height."""
        if not 0 <= line_index < self.line_count:
            return None
        run = self._runs[bisect_right(self._runs, line_index, key=lambda candidate: candidate.first_line) - 1]
        index, line_offset = divmod(line_index - run.first_line, run.height + run.gap)
        return run.first_index + index, line_offset, run.height

    def get_line_range(self, index: int) -> range:
        run = self._get_run(index)
        first_line = run.first_line + (index - run.first_index) * (run.height + run.gap)
        return range(first_line, first_line + run.height)

    def get_header_index(self, index: int) -> int:
        return self._get_run(index).header_index

    def list_indexes(self, section: Section) -> list[int]:
        ends = [run.first_index for run in self._runs[1:]] + [len(self.entries)]
        return [
            index
            for run, end in zip(self._runs, ends, strict=False)
            if run.section is section
            for index in range(run.first_index, end)
        ]

    def find_index(self, entry_id: str | None) -> int | None:
        return next((index for index, entry in enumerate(self.entries) if entry.id == entry_id), None)

    def find_selectable_index(self, index: int, step: int) -> int | None:
        """Return the first selectable index from `index` in direction `step`. An expanded header is not selectable."""
        while 0 <= index < len(self.entries):
            entry = self.entries[index]
            if not (isinstance(entry, GroupHeader) and entry.is_expanded):
                return index
            index += step
        return None


def _count_lines(density: tuple[int, ...], members: Iterable[_GroupEntries]) -> int:
    gap, *heights = density
    row_heights = {section: height + gap for section, height in zip(Section, heights, strict=True)}
    # One-line cards of the history may overflow, so that they do not compact the other sections.
    if heights[-1] == 1:
        row_heights[Section.HISTORY] = 0
    return sum(1 + sum(len(rows) * row_heights[section] for section, rows in entries.items()) for entries in members)


def _list_entries(group: CardGroup, is_expanded: Callable[[str], bool]) -> _GroupEntries:
    entries: list[BoardEntry] = []
    limits: dict[str, list[Card]] = defaultdict(list)
    for card in group.cards.get(Section.NEEDS_YOU, ()):
        if card.ask and card.ask.usage_limit:
            limits[f"limit:{group.id}:{card.provider}:{(card.ask.resets_at or 0) // 60}"].append(card)
        else:
            entries.append(card)
    for key, limited_cards in limits.items():
        if len(limited_cards) > 1:
            entries.append(UsageLimitGroup(key, tuple(limited_cards), is_expanded(key)))
        if len(limited_cards) == 1 or is_expanded(key):
            entries += limited_cards
    return {section: entries if section is Section.NEEDS_YOU else cards for section, cards in group.cards.items()}
