"""Any value that a host sends in a card field is either rejected or rendered safely."""

import json
import time

import msgspec
import pytest

from agent_inbox.model.details import SessionDetails, WorkSummary
from agent_inbox.remote import protocol
from agent_inbox.views import as_json
from agent_inbox.views.card_details import render_card_details
from agent_inbox.views.cards import render_card
from tests.support.samples import build_sample_cards

MALFORMED_VALUES = [None, "", "\x1b]0;x\a\x9b\u202e", -1, 0, 1e300, -1e300, 2**63 - 1, [], {}]


def iter_variants(value):
    yield from MALFORMED_VALUES
    if isinstance(value, dict):
        for key, child in value.items():
            yield from (value | {key: variant} for variant in iter_variants(child))
    elif isinstance(value, list):
        for index, child in enumerate(value[:3]):
            yield from ([*value[:index], variant, *value[index + 1 :]] for variant in iter_variants(child))


@pytest.mark.parametrize("sample", build_sample_cards(), ids=lambda card: card.id)
def test_malformed_field_is_rejected_or_rendered_as_text(sample):
    now, rendered_count = time.time(), 0
    for variant in iter_variants(json.loads(protocol.encode_message(sample))):
        try:
            [card] = protocol.decode_response(json.dumps({"type": "Update", "cards": [variant]}).encode()).cards
            card = protocol.validate_incoming_card(card, "far")
        except ValueError, msgspec.DecodeError:
            continue
        lines = [*render_card(card, 3, 45, now), *render_card_details(card, SessionDetails(), WorkSummary(), 45, now)]
        assert not set("".join(text for line in lines for text, _ in line)) & set("\x1b\a\x9b\u202e"), variant
        as_json.serialize_card(card)
        rendered_count += 1
    assert rendered_count
