"""A transcript field with an unexpected type causes no command to fail and hides no other record."""

import json
import re
import subprocess
import sys
import uuid

import pytest

from agent_inbox.providers import get_stores
from tests.support.home import read_recording
from tests.support.transcripts import ClaudeTranscript

UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# One process, since there are hundreds of sessions to show.
SHOW_SESSIONS_SCRIPT = """
import sys
from agent_inbox.cli.app import run_cli
for card_id in sys.argv[1:]:
    assert run_cli(["show", card_id]) == run_cli(["show", card_id, "--json"]) == 0
"""


def collect_field_names(value):
    if isinstance(value, dict):
        return {*value, *collect_field_names([*value.values()])}
    return {name for child in value for name in collect_field_names(child)} if isinstance(value, list) else set()


def replace_field(value, name, replacement):
    if isinstance(value, dict):
        return {
            key: replacement if key == name else replace_field(child, name, replacement) for key, child in value.items()
        }
    return [replace_field(child, name, replacement) for child in value] if isinstance(value, list) else value


def write_variants(home, agent, replacement):
    """Write one copy of a recording per field name, with those fields set to `replacement`. Return the copy count."""
    path, content = read_recording(agent)
    records = [json.loads(line) for line in content.splitlines()]
    names = sorted(collect_field_names(records))
    for name in names:

        def replace_uuids(text, name=name):
            return UUID_PATTERN.sub(lambda match: str(uuid.uuid5(uuid.UUID(match[0]), name)), text)

        stem = (
            replace_uuids(path.stem)
            if UUID_PATTERN.search(path.stem)
            else f"{path.stem}{uuid.uuid5(uuid.NIL, name).hex}"
        )
        lines = "".join(json.dumps(record) + "\n" for record in replace_field(records, name, replacement))
        home.write_file(path.with_stem(stem), replace_uuids(lines))
    return len(names)


@pytest.mark.parametrize("agent", get_stores())
def test_unexpected_type_in_any_field_is_tolerated(home, agent):
    variant_count = write_variants(home, agent, {"new": [1]})
    card_ids = [card["id"] for card in home.list_cards()]
    assert len(card_ids) > variant_count * 0.9
    home.run_text("search", "--enable")
    home.run_text("search", "the")
    result = subprocess.run(
        [sys.executable, "-c", SHOW_SESSIONS_SCRIPT, *card_ids], env=home.environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("depth", [3_000, 20_000, 40_000, 120_000])
def test_deeply_nested_argument_does_not_hide_other_records(home, depth):
    session = (
        ClaudeTranscript(home)
        .add_prompt()
        .add_call("Lookup", {"query": "DEEP"})
        .add_result()
        .add_edit("cart.py")
        .add_reply("All done.")
    )
    session.path.write_text(session.path.read_text().replace('"DEEP"', '{"a":' * depth + "1" + "}" * depth))
    output = home.run_text("show", session.id)
    assert "All done." in output
    assert "cart.py" in output
    assert home.run_json("show", session.id)["session"]["tokens"]["input"] == 3000
