"""Seeded property tests of every parser. `AGENT_INBOX_EXAMPLES=50000` turns them into a long fuzz run."""

import copy
import json
import os
import tempfile
import time
import unicodedata
from collections import deque
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_inbox.cards.runs import build_run_card
from agent_inbox.discovery.history import open_history
from agent_inbox.discovery.indexer import Indexer
from agent_inbox.discovery.jsonl.decoder import decode_objects
from agent_inbox.discovery.session_cache import SessionCache
from agent_inbox.discovery.store import Root
from agent_inbox.errors import InboxError
from agent_inbox.feed.schema import parse_feed
from agent_inbox.model.details import SessionDetails, WorkSummary
from agent_inbox.providers import get_stores
from agent_inbox.remote import protocol
from agent_inbox.text import sanitize_text, truncate_line
from agent_inbox.views import as_json
from agent_inbox.views.card_details import render_card_details
from agent_inbox.views.cards import render_card
from agent_inbox.views.lines import measure_width, truncate_spans, wrap_text
from tests.support.home import read_recording
from tests.support.samples import FULL_RUN, build_sample_cards
from tests.support.transcripts import UNSAFE_TEXT

EXAMPLE_COUNT = os.environ.get("AGENT_INBOX_EXAMPLES")
property_settings = settings(
    max_examples=int(EXAMPLE_COUNT or 60),
    derandomize=not EXAMPLE_COUNT,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
TEXT = st.text(st.characters(exclude_categories=())) | st.text(UNSAFE_TEXT + "\r\n\t\0界")
BOUNDARY_VALUES = st.sampled_from(
    [-1, 2**63, 10**30, 1e300, "", "/", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | BOUNDARY_VALUES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
BIDI_CONTROLS = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u200e\u200f\u061c")


def is_terminal_safe(text):
    return not any(
        character in BIDI_CONTROLS or unicodedata.category(character) in UNSAFE_CATEGORIES
        for character in text
        if character not in "\n\t"
    )


def iter_nested_keys(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_nested_keys(value[key])


def mutate_fields(data, value):
    """Return a copy of `value` in which 1 to 4 fields, at any depth, have arbitrary values."""
    value = copy.deepcopy(value)
    for _ in range(data.draw(st.integers(1, 4))):
        locations = list(iter_nested_keys(value))
        container, key = locations[data.draw(st.integers(0, len(locations) - 1))]
        container[key] = data.draw(JSON)
    return value


def corrupt_bytes(data, content):
    start = data.draw(st.integers(0, len(content)))
    return content[:start] + data.draw(st.binary(max_size=8)) + content[start + data.draw(st.integers(0, 40)) :]


@property_settings
@given(TEXT, st.integers(2, 60))
def test_sanitized_text_is_safe_preserves_length_and_fits_width(text, width):
    sanitized = sanitize_text(text)
    assert is_terminal_safe(sanitized)
    assert (sanitize_text(sanitized), len(sanitized)) == (sanitized, len(text.replace("\r\n", "\n")))
    assert is_terminal_safe(line := truncate_line(text, width))
    assert len(line) <= width
    assert "\n" not in line
    assert all(
        measure_width(spans) <= width for spans in (truncate_spans([(text, "")], width), *wrap_text(text, width))
    )


def count_indexed_tokens(agent, path, content):
    """Index one transcript with `content` at `path` and return the token count in history."""
    with tempfile.TemporaryDirectory() as directory, closing(open_history(Path(directory))) as db:
        (file := Path(directory) / path).parent.mkdir(parents=True)
        file.write_bytes(content)
        indexer = Indexer(
            db, [Root(get_stores()[agent], get_stores()[agent].default_root.replace("~", directory), "default")]
        )
        deque(indexer.index_all(), 0)
        assert indexer.diagnostics == ()
        SessionCache(db, get_stores()).refresh()
        rows = db.execute("SELECT input, cache_read, cache_write, output FROM counted_responses").fetchall()
    assert all(count >= 0 for row in rows for count in row)
    return sum(map(sum, rows))


@pytest.mark.parametrize("agent", get_stores())
@property_settings
@given(st.data())
def test_reader_accepts_any_value_in_any_field(agent, data):
    path, content = read_recording(agent)
    records = mutate_fields(data, [json.loads(line) for line in content.splitlines()])
    content = corrupt_bytes(data, "".join(json.dumps(record) + "\n" for record in records).encode())
    count_indexed_tokens(agent, path, content)
    for record in (record for line in content.splitlines() for record in decode_objects(line)):
        get_stores()[agent].list_entries(record)


@pytest.mark.parametrize("agent", get_stores())
@property_settings
@given(st.data())
def test_garbage_line_does_not_change_totals(agent, data):
    path, content = read_recording(agent)
    lines = content.splitlines()
    noise = data.draw(
        st.binary().filter(lambda content: b"{" not in content) | st.sampled_from(lines).map(lambda line: line[:40])
    )
    lines.insert(data.draw(st.integers(0, len(lines))), noise)
    assert (
        count_indexed_tokens(agent, path, b"\n".join(lines) + b"\n") == count_indexed_tokens(agent, path, content) > 0
    )


def assert_card_renders_safely(card):
    now = time.time()
    lines = [*render_card(card, 3, 45, now), *render_card_details(card, SessionDetails(), WorkSummary(), 45, now)]
    assert is_terminal_safe("".join(text for line in lines for text, _ in line))
    as_json.format_json_document(card=as_json.serialize_card(card))


@property_settings
@given(st.data())
def test_mutated_feed_is_rejected_or_rendered_safely(data):
    feed = {"version": 1, "runs": [FULL_RUN | {"id": "1", "provider": "CI", "title": "Deploy", "status": "attention"}]}
    # A parser that rejects every feed would otherwise pass.
    assert len(parse_feed(json.dumps(feed).encode(), "/workspace")) == 1
    content = json.dumps(mutate_fields(data, feed)).encode()
    with suppress(InboxError):
        for run in parse_feed(corrupt_bytes(data, content) if data.draw(st.booleans()) else content, "/workspace"):
            assert_card_renders_safely(build_run_card(run))


@property_settings
@given(st.data(), st.sampled_from(build_sample_cards()))
def test_mutated_host_message_is_rejected_or_rendered_safely(data, card):
    # A decoder that rejects every line would otherwise pass.
    [decoded_card] = protocol.decode_response(
        b'{"type": "Update", "cards": [%s]}' % protocol.encode_message(card)
    ).cards
    assert_card_renders_safely(protocol.validate_incoming_card(decoded_card, "far"))
    line = json.dumps(
        {"type": "Update", "cards": [mutate_fields(data, json.loads(protocol.encode_message(card)))]}
    ).encode()
    try:
        update = protocol.decode_response(corrupt_bytes(data, line) if data.draw(st.booleans()) else line)
        cards = [protocol.validate_incoming_card(incoming_card, "far") for incoming_card in update.cards]
    except ValueError, msgspec.DecodeError:
        return
    for incoming_card in cards:
        assert_card_renders_safely(incoming_card)


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_excessive_nesting_is_rejected(opening):
    nested_json = opening * 300_000
    path, content = read_recording("claude")
    assert count_indexed_tokens("claude", path, b'{"x":' + nested_json + b"\n" + content) == count_indexed_tokens(
        "claude", path, content
    )
    with pytest.raises(InboxError, match="nested too deeply"):
        parse_feed(nested_json, "/workspace")
