"""Searching all history: changed files and first prompts from the index, and messages if full-text search is on."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from agent_inbox.discovery.content.first_prompts import FirstPromptSearcher
from agent_inbox.discovery.content.text_index import SearchSource, TextIndex
from agent_inbox.discovery.redaction import load_forgotten_keys
from agent_inbox.discovery.session_repository import SessionRepository
from agent_inbox.discovery.sessions import SessionLookup
from agent_inbox.discovery.store import Root
from agent_inbox.discovery.summary import AGENT_SEPARATOR
from agent_inbox.model.card import Card
from agent_inbox.model.details import SearchHit, SearchResults, StepKind
from agent_inbox.model.snapshot import IndexProgress
from agent_inbox.model.states import Band, SessionState
from agent_inbox.paths import get_data_directory
from agent_inbox.text import truncate_line

_MAX_HITS = 1000
_MAX_HITS_PER_CARD = 3
_decode_paths = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def update_text_index(
    db: sqlite3.Connection, sessions: SessionRepository, roots: list[Root]
) -> Iterator[IndexProgress]:
    """Update the full-text index if it is enabled, starting with the newest sessions."""
    text_index = TextIndex(get_data_directory())
    if not text_index.is_enabled:
        return
    transcripts = [SearchSource(*row) for row in sessions.list_conversation_files()]
    transcripts += (SearchSource(key, root.store, None) for root in roots for key in root.store.list_prompt_logs(root))
    try:
        yield from text_index.index_sources(transcripts, lambda: load_forgotten_keys(db))
    except sqlite3.OperationalError:
        if text_index.is_enabled:
            raise


class HistorySearcher:
    def __init__(self, db: sqlite3.Connection, sessions: SessionRepository) -> None:
        self._db, self._sessions = db, sessions
        self._changed_paths: dict[int, str] = {}
        """By transcript id: the paths that it changed, separated by newlines."""
        self._revision = 0
        self._first_prompts = FirstPromptSearcher(db)

    def search(self, text: str, custom_titles: Mapping[str, str]) -> SearchResults:
        """`custom_titles` has the names that the user gave to cards, by card id."""
        self._load_changed_paths()
        terms, paths = text.casefold().split(), defaultdict[str, tuple[str, ...]](tuple)
        matching_paths = {
            transcript_id: joined_paths
            for transcript_id, joined_paths in self._changed_paths.items()
            if any(term in joined_paths.casefold() for term in terms)
        }
        card_ids = self._sessions.load_card_ids(matching_paths)
        for transcript_id, joined_paths in matching_paths.items():
            if card_id := card_ids[transcript_id]:
                matches = (path for path in joined_paths.split("\n") if any(term in path.casefold() for term in terms))
                paths[card_id] = tuple(dict.fromkeys((*paths[card_id], *matches)))
        text_index = TextIndex(get_data_directory())
        hits = defaultdict[str, tuple[SearchHit, ...]](tuple)
        index_only_cards = dict[str, Card]()
        index_hits = text_index.search_messages(text, _MAX_HITS) if text_index.is_enabled else []
        transcript_hit_keys = {(hit.card_id, hit.snippet) for hit, _ in index_hits if hit.offset is not None}
        session_rows = self._sessions.load_rows({hit.card_id for hit, _ in index_hits})
        for hit, workspace in index_hits:
            if len(hits[hit.card_id]) < _MAX_HITS_PER_CARD and (
                hit.offset is not None or (hit.card_id, hit.snippet) not in transcript_hit_keys
            ):
                hits[hit.card_id] += (hit,)
            session = session_rows.get(hit.card_id)
            if hit.card_id not in index_only_cards and not (session and session.has_conversation):
                index_only_cards[hit.card_id] = _build_index_only_card(hit, workspace)
        prompt_hits = self._first_prompts.search(terms, custom_titles, paths, _MAX_HITS)
        return SearchResults(
            paths=dict(paths),
            hits={hit.card_id: (hit,) for hit in prompt_hits} | hits,
            orphaned_cards=tuple(index_only_cards.values()),
            is_full_text_enabled=text_index.is_enabled,
            has_more=_MAX_HITS in (len(index_hits), len(prompt_hits)),
        )

    def _load_changed_paths(self) -> None:
        rows = self._db.execute(
            """SELECT id, revision, (
                SELECT group_concat(edits, char(10)) FROM turns WHERE file = id AND counted AND length(edits) > 2
            ) FROM files WHERE revision > ?""",
            (self._revision,),
        ).fetchall()
        for transcript_id, revision, joined_edits in rows:
            self._revision = max(self._revision, revision)
            self._changed_paths.pop(transcript_id, None)
            if joined_edits:
                self._changed_paths[transcript_id] = "\n".join(
                    dict.fromkeys(
                        key.rpartition(AGENT_SEPARATOR)[2]
                        for edits_json in joined_edits.split("\n")
                        for key in _decode_paths(edits_json)
                    )
                )


def find_index_only_cards(id_fragment: str, sessions: SessionLookup) -> list[Card]:
    """Return cards for the sessions that match `id_fragment` and exist only in the full-text index."""
    text_index = TextIndex(get_data_directory())
    card_ids = text_index.find_card_ids(id_fragment.strip()) if text_index.is_enabled else []
    index_only_ids = (
        card_id for card_id in card_ids if not ((session := sessions.get(card_id)) and session.has_conversation)
    )
    return [
        _build_index_only_card(SearchHit(card_id, StepKind.PROMPT, card_id, 0, None), None)
        for card_id in index_only_ids
    ]


def _build_index_only_card(hit: SearchHit, workspace: str | None) -> Card:
    provider, _, session_id = hit.card_id.partition(":")
    return Card(
        id=hit.card_id,
        provider=provider,
        session_id=session_id,
        title=truncate_line(hit.snippet, 80),
        state=SessionState.ENDED,
        band=Band.RECENT,
        reason="Only the agent's list of prompts is left of it.",
        labels=("transcript gone",),
        state_started_at=hit.timestamp,
        updated_at=hit.timestamp,
        workspace=workspace,
    )
