"""A store that fails to find its roots does not affect the other providers."""

import json

from tests.support.transcripts import ClaudeTranscript, PiTranscript


def test_invalid_session_directory_falls_back_to_the_standard_root(home):
    transcripts = ClaudeTranscript(home).add_turn(), PiTranscript(home).add_prompt().add_reply()
    home.write_file(".pi/agent/settings.json", json.dumps({"sessionDir": "/a\0b"}))
    assert {card["id"] for card in home.list_cards()} == {transcript.id for transcript in transcripts}
    assert "find a store's roots: ValueError" in (home.data_directory / "agent-inbox.log").read_text()
