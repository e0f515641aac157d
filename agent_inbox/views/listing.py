"""Rendering cards for `list` and `search`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from agent_inbox.model.card import Card
from agent_inbox.model.details import SearchResults
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.text import abbreviate_path, format_count, sanitize_text, truncate_line
from agent_inbox.views import formatting
from agent_inbox.views.cards import format_card_cost, format_card_summary, format_location, get_status_icon, render_card
from agent_inbox.views.lines import Line, render_table, truncate_spans, wrap_text
from agent_inbox.views.sources import render_source_paths
from agent_inbox.views.spend import shorten_card_id

_MIN_TABLE_WIDTH = 90


def _abbreviate_ids(cards: Sequence[Card], all_ids: Iterable[str]) -> list[str]:
    """Return each card's short id if `find_card` would resolve it to that card alone, and otherwise its full id."""
    short_ids = [sanitize_text(shorten_card_id(card.id)).casefold() for card in cards]
    lengths = set(map(len, short_ids))
    suffix_counts = Counter(sanitize_text(card_id).casefold()[-length:] for card_id in all_ids for length in lengths)
    # A command line would take a leading hyphen for an option.
    return [
        shorten_card_id(card.id) if suffix_counts[suffix] == 1 and re.fullmatch(r"[^-\s]\S*", suffix) else card.id
        for card, suffix in zip(cards, short_ids, strict=True)
    ]


def render_card_list(
    cards: Sequence[Card], omitted_count: int, snapshot: Snapshot, session_ids: Iterable[str], width: int, now: float
) -> Iterator[Line]:
    display_ids = _abbreviate_ids(cards, {*session_ids, *(card.id for card in snapshot.cards_with_archive)})
    if width < _MIN_TABLE_WIDTH:
        for card, display_id in zip(cards, display_ids, strict=True):
            yield from (line for line in render_card(card, 3, width, now) if any(text.strip() for text, _ in line))
            # An id that was truncated to the width would not be accepted.
            yield ((sanitize_text(f"  {card.state} · {display_id}"), "muted"),)
    elif cards:
        rows = [
            [
                (display_id, "muted"),
                (f"{get_status_icon(card)[0]} {card.state}", get_status_icon(card)[1]),
                (card.provider, ""),
                (truncate_line(format_location(card), 24), ""),
                (
                    formatting.join_fields(
                        card.title, format_card_summary(card, now)[0] if card.ask or card.primary_item else None
                    ),
                    "",
                ),
                (formatting.format_age(card.state_started_at, now), ""),
                (format_card_cost(card), ""),
            ]
            for card, display_id in zip(cards, display_ids, strict=True)
        ]
        yield from render_table(
            ("ID", "State", "Agent", "Project", "Title", "Age", "Cost"),
            rows,
            width,
            text_column_count=5,
            shrink_column=4,
        )
    if omitted_count:
        yield from wrap_text(f"--all adds {format_count(omitted_count, 'older or archived session')}.", width, "muted")
    elif (snapshot.cards or snapshot.unloaded) and not cards:
        yield from wrap_text("No session matches.", width, "muted")
    elif not cards:
        yield from wrap_text("No sessions found in:", width)
        yield from render_source_paths(snapshot, width)
    if diagnostic_count := sum(not diagnostic.is_harmless for diagnostic in snapshot.diagnostics):
        yield from wrap_text(
            f"{format_count(diagnostic_count, 'read error')}. See `agent-inbox sources`.", width, "attention"
        )


def render_search_results(
    cards: Sequence[Card], all_ids: Iterable[str], results: SearchResults, has_more: bool, width: int, now: float
) -> Iterator[Line]:
    for card, card_id in zip(cards, _abbreviate_ids(cards, all_ids), strict=True):
        yield truncate_spans([get_status_icon(card), (f" {card.title}", "bold")], width)
        metadata = formatting.join_fields(
            card_id, card.provider, format_location(card), formatting.format_age(card.updated_at, now), *card.labels
        )
        paths = [f"changed: {abbreviate_path(path)}" for path in results.paths.get(card.id, ())[:3]]
        snippets = [f"{hit.kind}: {hit.snippet}" for hit in results.hits.get(card.id, ())]
        for text in (metadata, *paths, *snippets):
            yield from ((("  ", ""), *line) for line in wrap_text(text, width - 2, "muted" if text is metadata else ""))
    if not cards or has_more:
        yield from wrap_text(
            "More sessions match. Add a word, or raise --limit." if cards else "No session matches.", width, "muted"
        )
    if results.unreachable_hosts:
        yield from wrap_text(
            f"Files and text were not searched on {', '.join(results.unreachable_hosts)}.", width, "attention"
        )
    if not results.is_full_text_enabled:
        yield from wrap_text(
            "Later prompts and replies were not searched; `search --enable` turns that on.", width, "muted"
        )
