import json
import os
import time

import jsonschema
import pytest

from tests.support.samples import FULL_RUN
from tests.support.transcripts import ClaudeTranscript, format_timestamp


def list_response_files(home, workspace="."):
    return sorted((home.path / workspace).glob(".agent-inbox/responses/*.json"))


def test_every_field_is_shown(home):
    home.write_feed(".", FULL_RUN)
    card = home.get_only_card()
    assert card["id"].startswith("feed:")
    assert (card["session_id"], card["cost_usd"], card["updated_at"]) == (
        "run-1",
        1.25,
        "2027-01-04T09:30:00.000+00:00",
    )
    output = home.run_text("show", "run-1")
    for text in (
        "Rolling out",
        "Canary",
        "41 of 60",
        "release",
        "example.com",
        "45.5 min saved",
        "src/app.py",
        "Built",
    ):
        assert text in output


def test_statuses_map_to_bands_and_missing_usage_is_unknown(home):
    home.write_feed(".", *({"id": status, "status": status} for status in ("attention", "review", "running", "recent")))
    cards = home.list_cards()
    assert [card["band"] for card in cards] == ["needs_you", "review", "working", "recent"]
    assert {(card["tokens"], card["cost_usd"]) for card in cards} == {(None, None)}
    assert home.run_text("status") == "1 waiting · 1 working\n"


def test_feeds_are_read_from_current_selected_and_session_directories(home):
    for name in ("here", "chosen", "shop", "elsewhere"):
        home.write_feed(name, {"id": name})
    ClaudeTranscript(home, "shop").add_turn()
    assert {card["session_id"] for card in home.list_cards("--provider", "ci", cwd="here")} == {"here", "shop"}
    assert home.get_only_card("-w", "../chosen", cwd="here")["session_id"] == "chosen"


def test_init_creates_git_ignored_feed_with_json_schema(home):
    home.run_git("shop", "init")
    home.run_text("feed", "init", cwd="shop")
    feed_directory = home.path / "shop/.agent-inbox"
    feed = json.loads((feed_directory / "runs.json").read_text())
    schema = json.loads((feed_directory / feed["$schema"]).read_text())
    jsonschema.validate(feed, schema)
    assert home.run_git("shop", "status", "--porcelain") == ""
    populated_feed = home.write_feed("shop", FULL_RUN).read_text()
    jsonschema.validate(json.loads(populated_feed), schema)
    home.run_text("feed", "init", cwd="shop")
    assert (feed_directory / "runs.json").read_text() == populated_feed
    for invalid_fields in ({"status": "done"}, {"progress": 101}, {"cost": -1}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(json.loads(home.write_feed("shop", invalid_fields).read_text()), schema)


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ([{"status": "done"}], "runs[0].status"),
        ([{"title": " "}], "runs[0].title: must not be empty"),
        ([{"sessionUrl": "http://example.com"}], "runs[0].sessionUrl: must be an https link"),
        ([{"startedAt": "yesterday"}], "runs[0].startedAt: must be an ISO 8601 time"),
        ([{"cost": True}], "runs[0].cost: must be a number"),
        ([{"files": [{"path": "../x"}]}], "runs[0].files[0].path: must be inside the workspace"),
        ([{}, {}], "runs[1].id: `run-1` is used twice"),
        ([{"id": str(number)} for number in range(201)], "at most 200"),
        ([{"summary": "x" * (2 << 20)}], "larger than 2 MB"),
    ],
)
def test_invalid_feed_is_reported_and_last_valid_runs_are_retained(home, runs, cause):
    home.write_feed(".", {"title": "Good"})
    home.list_cards()
    path = home.write_feed(".", *runs)
    assert cause in home.get_diagnostics()[str(path)]
    card = home.get_only_card()
    assert (card["title"], card["labels"]) == ("Good", ["stale"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_feed_with_bom_and_crlf_is_parsed(home, encoding):
    run = {"id": "1", "provider": "CI", "title": "Café", "status": "Attention"}
    text = json.dumps({"version": 1, "runs": [run]}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    home.write_file(".agent-inbox/runs.json", text.encode(encoding))
    assert home.get_only_card()["title"] == "Café"


def test_answer_receipt_is_sent_until_response_file_is_consumed(home):
    feed = home.write_feed(".", {"summary": "Ship it?"}).read_text()
    assert home.run_json("answer", "run-1", "--text", "Yes,\n$(now) é")["receipt"] == "sent"
    [path] = list_response_files(home)
    response = json.loads(path.read_text())
    assert response.pop("createdAt").endswith("Z")
    assert response == {"version": 1, "runId": "run-1", "answer": "Yes,\n$(now) é"}
    assert "has been answered" in home.run_expecting_error("answer", "run-1", "--text", "No")
    assert home.get_only_card()["answer"]["receipt"] == "sent"
    path.unlink()
    assert home.get_only_card()["answer"]["receipt"] == "taken"
    assert (home.path / ".agent-inbox/runs.json").read_text() == feed


def test_answer_to_superseded_ask_is_rejected(home):
    home.write_feed(".", {"summary": "Deploy to staging?"})
    ask_id = home.get_only_card()["ask"]["id"]
    home.write_feed(".", {"summary": "Deploy to production?"})
    assert "no longer open" in home.run_expecting_error("answer", "run-1", "--ask", ask_id, "--text", "Yes")
    assert not list_response_files(home)


def test_git_tracked_feed_is_ignored_until_trusted(home):
    home.run_git("shop", "init")
    path = home.write_feed("shop", {})
    home.run_git("shop", "add", ".")
    assert home.list_cards(cwd="shop") == []
    assert "feed trust" in home.get_diagnostics(cwd="shop")[str(path)]
    home.run_text("feed", "trust", cwd="shop")
    assert home.get_only_card(cwd="shop")["title"] == "Deploy"
    home.run_text("feed", "trust", "--revoke", cwd="shop")
    assert home.list_cards(cwd="shop") == []


def test_symlinks_outside_workspace_are_rejected(home):
    feed = home.write_feed("shop", {})
    (feed.parent / "responses").symlink_to(home.make_directory("outside"))
    result = home.run_command("answer", "run-1", "--text", "Yes", cwd="shop")
    assert (result.returncode, result.stdout) == (
        1,
        "Failed: Not sent. .agent-inbox/responses leads outside the workspace.\n",
    )
    assert os.listdir(home.path / "outside") == []
    feed.symlink_to(feed.rename(home.path / "outside/runs.json"))
    assert "outside the workspace" in home.get_diagnostics(cwd="shop")[str(feed)]


def test_run_with_session_id_merges_into_session_card_and_preserves_live_ask(home, fake_agents):
    session = ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "make"})
    run = {"provider": "Claude", "status": "running", "nativeSessionId": session.session_id, "cost": 5}
    home.write_feed("shop", run | {"startedAt": format_timestamp(time.time())})
    fake_agents.start_claude(session, "waiting", "permission prompt")
    card, report = home.get_only_card(), home.run_json("usage")
    assert (card["id"], card["title"], card["cost_usd"]) == (session.id, "Deploy", 5)
    assert (card["band"], card["ask"]["text"]) == ("needs_you", "make")
    assert (report["totals"]["cost_usd"], report["feeds"]) == (0.003, None)


def test_feed_costs_are_reported_separately_from_transcript_costs(home):
    home.write_feed(".", FULL_RUN)
    report = home.run_json("usage")
    assert (report["totals"]["cost_usd"], report["feeds"]["cost_usd"]) == (0, 1.25)
    assert home.run_json("usage", "--since", "2027-01-05")["feeds"] is None
