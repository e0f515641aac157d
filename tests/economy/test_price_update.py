"""`prices update`, against a loopback server."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from genai_prices.data_units import unit_data

from tests.support.transcripts import ClaudeTranscript

MILLION_OUTPUT_TOKENS = {"output_tokens": 1_000_000}


def build_price_list(output_rate=7, model="claude-house-1"):
    entry = {"id": model, "match": {"equals": model}, "prices": {"input_mtok": 1, "output_mtok": output_rate}}
    provider = {"id": "anthropic", "name": "Anthropic", "api_pattern": "x", "model_match": {"contains": "claude"}}
    return [provider | {"models": [entry]}]


@pytest.fixture
def serve_document(home):
    """Return a function that serves a document and returns its URL."""
    handler = partial(SimpleHTTPRequestHandler, directory=home.make_directory("server"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def publish_document(document):
            home.write_file("server/prices", document if isinstance(document, str) else json.dumps(document))
            return f"http://127.0.0.1:{server.server_port}/prices"

        yield publish_document
        server.shutdown()


def test_update_reprices_history_and_preserves_bundled_rates(home, serve_document):
    session = (
        ClaudeTranscript(home)
        .add_turn(model="claude-house-1", usage=MILLION_OUTPUT_TOKENS)
        .add_turn(usage=MILLION_OUTPUT_TOKENS)
    )
    assert "agent-inbox prices update" in home.run_text("usage")
    session.path.unlink()
    assert "Total cost: $17.00 (was $10.00+)" in home.run_text(
        "prices", "update", "--url", serve_document(build_price_list())
    )
    assert (home.get_totals()["cost_usd"], home.get_only_card()["cost_usd"]) == (17, 17)
    assert "downloaded" in home.run_json("usage")["coverage"]["prices"]
    assert (home.data_directory / "prices.json").stat().st_mode & 0o777 == 0o600
    (home.data_directory / "prices.json").unlink()
    assert home.get_totals()["cost_usd"] == 10


def test_entry_without_token_rates_preserves_bundled_rates(home, serve_document):
    ClaudeTranscript(home).add_turn(usage=MILLION_OUTPUT_TOKENS)
    [provider] = build_price_list()
    provider["models"].append({"id": "claude-sonnet-5", "match": {"equals": "claude-sonnet-5"}, "prices": {}})
    assert home.run_json("prices", "update", "--url", serve_document([provider]))["after"]["cost_usd"] == 10


def test_price_list_with_unit_definitions_is_accepted(home, serve_document):
    ClaudeTranscript(home).add_turn(usage=MILLION_OUTPUT_TOKENS)
    url = serve_document({"units": unit_data, "providers": build_price_list(9, "claude-sonnet-5")})
    result = home.run_json("prices", "update", "--url", url)
    assert (result["models"], result["before"]["cost_usd"], result["after"]["cost_usd"]) == (1, 10, 9)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("<html>Log in</html>", "not JSON"),
        ([], "prices no model"),
        ({"error": "busy"}, "expected an array of providers"),
        ([{"id": "anthropic"}], "not a valid price list"),
        (build_price_list(-1), "not a valid price list"),
        (build_price_list("cheap"), "not a valid price list"),
    ],
)
def test_invalid_price_list_leaves_prices_unchanged(home, serve_document, document, cause):
    ClaudeTranscript(home).add_turn(model="claude-house-1", usage=MILLION_OUTPUT_TOKENS)
    home.run_text("prices", "update", "--url", serve_document(build_price_list()))
    assert cause in home.run_expecting_error("prices", "update", "--url", serve_document(document))
    assert home.get_totals()["cost_usd"] == 7


def test_failed_download_reports_cause(home, serve_document):
    assert "HTTP status 404" in home.run_expecting_error("prices", "update", "--url", f"{serve_document([])}-missing")
    assert "cannot download prices.json" in home.run_expecting_error("prices", "update", "--url", "prices.json")


def test_unreadable_download_falls_back_to_bundled_list(home):
    ClaudeTranscript(home).add_turn(usage=MILLION_OUTPUT_TOKENS)
    home.write_file(".local/share/agent-inbox/prices.json", '{"list"')
    report = home.run_json("usage")
    assert report["totals"]["cost_usd"] == 10
    assert "prices.json is unreadable" in report["coverage"]["prices"]


def test_running_board_reloads_updated_prices(home, serve_document, tmux):
    session = ClaudeTranscript(home).add_turn(model="claude-house-1", usage=MILLION_OUTPUT_TOKENS)
    board = tmux.start_board()
    board.wait_for_text("unpriced")
    home.run_text("prices", "update", "--url", serve_document(build_price_list()))
    board.wait_for_text("$7.00")
    session.add_turn(model="claude-house-1", usage=MILLION_OUTPUT_TOKENS)
    board.wait_for_text("$14.00")
