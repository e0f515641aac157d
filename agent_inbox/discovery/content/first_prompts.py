"""Finding sessions by a first prompt that is no longer their title."""

import heapq
import sqlite3
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from agent_inbox.model.details import SearchHit, StepKind
from agent_inbox.storage import IN_JSON_ARRAY, encode_json_array

_COLUMNS = "id, first_prompt, title, workspace, repository, branch, provider, started_at, active_at"


class _PromptEntry(Struct, frozen=True, gc=False):
    card_id: str
    prompt: str
    folded_prompt: str
    folded_fields: str
    """The text in which a card's filter searches."""
    started_at: float
    active_at: float


class FirstPromptSearcher:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._entries: dict[str, _PromptEntry] = {}
        """By card id, the sessions that the agent has retitled."""
        self._revision = 0

    def search(
        self, terms: Sequence[str], custom_titles: Mapping[str, str], paths: Mapping[str, Sequence[str]], limit: int
    ) -> list[SearchHit]:
        """Return a hit for each of the newest `limit` sessions that match `terms` only with their first prompt.

        `terms` are case-folded. By card id, `custom_titles` replace the titles and `paths` has the matching files.
        """
        self._load_changes()
        renamed_entries = {entry.card_id: entry for entry in self._select_renamed_entries(custom_titles)}
        entries, matching_entries = (self._entries | renamed_entries).values(), dict[str, _PromptEntry]()
        for term in set(terms):
            matching_entries |= {
                entry.card_id: entry
                for entry in entries
                if term in entry.folded_prompt and term not in entry.folded_fields
            }
        for term in set(terms):
            matching_entries = {
                card_id: entry
                for card_id, entry in matching_entries.items()
                if term in entry.folded_prompt
                or term in entry.folded_fields
                or any(term in path.casefold() for path in paths.get(card_id, ()))
            }
        return [
            SearchHit(entry.card_id, StepKind.PROMPT, entry.prompt, entry.started_at, None)
            for entry in heapq.nlargest(limit, matching_entries.values(), key=lambda entry: entry.active_at)
        ]

    def _load_changes(self) -> None:
        query = f"""SELECT revision, has_conversation AND first_prompt != title, {_COLUMNS}
            FROM cache_sessions WHERE revision > ?"""
        for revision, is_retitled, *columns in self._db.execute(query, (self._revision,)).fetchall():
            self._revision = max(self._revision, revision)
            if is_retitled:
                self._entries[columns[0]] = _build_entry(*columns)
            else:
                self._entries.pop(columns[0], None)

    def _select_renamed_entries(self, custom_titles: Mapping[str, str]) -> Iterator[_PromptEntry]:
        query = f"""SELECT {_COLUMNS} FROM cache_sessions
            WHERE id {IN_JSON_ARRAY} AND has_conversation AND first_prompt NOTNULL"""
        for card_id, prompt, _, *columns in self._db.execute(query, (encode_json_array(custom_titles),)).fetchall():
            yield _build_entry(card_id, prompt, custom_titles[card_id], *columns)


def _build_entry(
    card_id: str,
    prompt: str,
    title: str,
    workspace: str | None,
    repository: str | None,
    branch: str | None,
    provider: str,
    started_at: float | None,
    active_at: float,
) -> _PromptEntry:
    fields = "\n".join(filter(None, (title, workspace, repository, branch, provider)))
    return _PromptEntry(card_id, prompt, prompt.casefold(), fields.casefold(), started_at or active_at, active_at)
