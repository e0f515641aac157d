import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from agent_inbox import __version__
from tests.support.transcripts import TRANSCRIPT_CLASSES, UNSAFE_TEXT, ClaudeTranscript, is_sanitized, write_single_turn


def test_version_option_prints_version(home):
    assert home.run_text("--version") == f"agent-inbox {__version__}\n"
    assert home.run_json("--version")["agent_inbox"] == __version__


def test_list_json_contains_stable_fields(home):
    session = ClaudeTranscript(home).add_turn(timestamp="2026-01-04T10:00:00Z")
    expected = {
        "id": session.id,
        "provider": "claude",
        "session_id": session.session_id,
        "host": None,
        "title": "Fix the cart",
        "workspace": session.cwd,
        "state": "ended",
        "band": "recent",
        "updated_at": "2026-01-04T19:00:00.000+09:00",
        "ask": None,
        "tokens": {"input": 1000, "cache_read": 0, "cache_write": 0, "output": 100},
    }
    card = home.get_only_card(TZ="Asia/Tokyo")
    assert {name: card[name] for name in expected} == expected


def test_list_limits_recent_cards_to_one_day_and_applies_filters(home):
    ClaudeTranscript(home).add_turn("Old", timestamp=time.time() - 90_000)
    for agent in TRANSCRIPT_CLASSES:
        write_single_turn(agent, home, agent.display_name)
    assert "--all adds 1 older" in home.run_text("list")
    assert len(home.run_json("list")["sessions"]) == 4
    assert home.get_only_card("--provider", "Codex")["title"] == "Codex"
    assert (len(home.list_cards("--state", "ended")), home.list_cards("--state", "waiting")) == (5, [])


def test_list_applies_the_filters_of_usage(home):
    spanning = ClaudeTranscript(home).add_turn("Spanning", timestamp="2026-11-02T23:30:00Z")
    spanning.add_turn(timestamp="2026-11-20T12:00:00Z")
    ClaudeTranscript(home, project="api").add_turn("Old importer", timestamp="2026-11-10T12:00:00Z")
    ClaudeTranscript(home, project="api").add_turn("New importer")

    def list_titles(*arguments):
        return sorted(card["title"] for card in home.run_json("list", *arguments)["sessions"])

    assert list_titles("--since", "2026-11-05", "--until", "2026-11-15") == ["Old importer"]
    assert list_titles("--until", "2026-11-02") == ["Spanning"]
    assert list_titles("--until", "2026-11-02", "--timezone", "Asia/Tokyo") == []
    assert list_titles("--search", "importer") == ["New importer", "Old importer"]
    assert list_titles("--project", "api") == ["New importer"]
    assert "--all adds 1 older" in home.run_text("list", "--project", "api")
    assert list_titles("--project", "api", "--all") == ["New importer", "Old importer"]
    assert list_titles("--project", "shop", "--since", "2026-11") == ["Spanning"]
    assert home.run_text("list", "--band", "needs_you") == "No session matches.\n"
    home.write_feed(".", {})
    assert list_titles("--band", "needs_you") == ["Deploy"]
    assert "no project is named `web`" in home.run_expecting_error("list", "--project", "web")


@pytest.mark.skipif(not shutil.which("faketime"), reason="needs faketime")
@pytest.mark.parametrize(
    ("name", "expected_days"), [("week", ["12-07", "12-09"]), ("month", ["12-01", "12-06", "12-07", "12-09"])]
)
def test_since_takes_the_current_week_or_month(home, name, expected_days):
    for day in ("11-30", "12-01", "12-06", "12-07", "12-09"):
        ClaudeTranscript(home).add_turn(day, timestamp=f"2026-{day}T10:00:00Z")
    arguments, on_wednesday = ("--since", name, "--until", name), ("faketime", "2026-12-09 12:00:00")
    assert [row["key"][5:] for row in home.run_json("usage", *arguments, wrapper=on_wednesday)["rows"]] == expected_days
    cards = home.run_json("list", *arguments, wrapper=on_wednesday)["sessions"]
    assert sorted(card["title"] for card in cards) == expected_days


def test_type_option_takes_a_comma_separated_list(home):
    home.run_text("notify", "Done")
    home.run_text("ask", "Which?")
    home.run_text("ask", "Deploy?", "--action", "deploy")
    for arguments in ["--type", "update, Approval"], ["--type", "update", "--type", "approval,job-failed"]:
        items = home.run_json("inbox", "list", *arguments)["items"]
        assert sorted(item["type"] for item in items) == ["approval", "update"]


def test_empty_list_prints_searched_roots(home):
    output = home.run_text("list")
    assert all(f"~/{root}" in output for root in (".claude", ".codex", ".gemini", ".pi/agent"))


def test_id_argument_accepts_unique_substring(home):
    ClaudeTranscript(home, session_id="abc-1").add_turn("One")
    ClaudeTranscript(home, session_id="abc-12").add_turn("Two")
    assert [home.run_json("show", id_substring)["session"]["title"] for id_substring in ("abc-1", "C-12")] == [
        "One",
        "Two",
    ]
    assert "matches 2 ids" in home.run_expecting_error("show", "abc")
    assert "no session has the id `xyz`" in home.run_expecting_error("show", "xyz")


def test_usage_applies_grouping_and_period_options(home):
    session = ClaudeTranscript(home)
    for timestamp in ("2026-11-30T23:30:00Z", "2026-12-01T00:30:00Z", "2026-12-07T12:00:00Z"):
        session.add_turn(timestamp=timestamp)

    def get_output_tokens(*arguments):
        return {row["key"]: row["output"] for row in home.run_json("usage", *arguments)["rows"]}

    assert get_output_tokens("--by", "week") == {"2026-11-30": 200, "2026-12-07": 100}
    assert get_output_tokens("--by", "month") == {"2026-11": 100, "2026-12": 200}
    assert get_output_tokens("--by", "month", "--timezone", "asia/kathmandu") == {"2026-12": 300}
    assert get_output_tokens("--since", "2026-12-01", "--until", "2026-12-06") == {"2026-12-01": 100}
    assert get_output_tokens("--by", "session") == {session.id: 300}
    assert get_output_tokens("--by", "provider") == {"claude": 300}
    assert get_output_tokens("-w", "elsewhere") == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["usage", "--since", "soon"], "--since: `soon` is not a date"),
        (["usage", "--since", "today", "--until", "yesterday"], "--since is after --until"),
        (["usage", "--timezone", "Mars"], "unknown time zone `Mars`"),
        (["usage", "--by", "year"], "--by"),
        (["list", "--until", "soon"], "--until: `soon` is not a date"),
        (["inbox", "list", "--type", "update,note"], "--type: unknown type `note`; use action_needed, question"),
        (["inbox", "list", "--type", "update,"], "--type: a type is empty"),
        (["inbox", "list", "--limit", "0"], "See `agent-inbox inbox list --help`"),
        (["lits"], "lits"),
        (["show"], "ID"),
    ],
)
def test_usage_error_prints_one_line_and_exits_with_code_2(home, arguments, cause):
    assert cause in home.run_expecting_error(*arguments, exit_code=2)


def test_list_succeeds_with_ascii_output_encoding(home):
    ClaudeTranscript(home).add_turn()
    assert "Fix the cart" in home.run_text("list", "--all", PYTHONIOENCODING="ascii")


@pytest.mark.parametrize(
    ("prefix", "completion"),
    [
        ("us", "usage"),
        ("inbox list --type update,qu", "update,question"),
        ("usage --timez", "--timezone"),
        ("usage --by mon", "month"),
        ("inbox dis", "dismiss"),
    ],
)
def test_bash_completion_expands_prefix(home, tmux, prefix, completion):
    shell = tmux.start_pane("bash", "--norc", PATH=f"{os.path.dirname(home.command)}:{os.environ['PATH']}")
    shell.type_text("agent-inbox --install-completion && source ~/.bashrc && clear && echo ready$?\r")
    shell.wait_for_text("ready0")
    shell.type_text(f"agent-inbox {prefix}\t")
    shell.wait_for_text(completion)


def test_board_requires_terminal(home):
    assert "needs a terminal" in home.run_expecting_error()


@pytest.mark.parametrize("agent", TRANSCRIPT_CLASSES)
def test_unsafe_text_is_printed_as_plain_text(home, agent):
    transcript = write_single_turn(agent, home, UNSAFE_TEXT, UNSAFE_TEXT)
    home.write_feed(".", {"title": UNSAFE_TEXT, "summary": UNSAFE_TEXT, "tags": [UNSAFE_TEXT]})
    for command in (["list"], ["show", transcript.id], ["show", "run-1"], ["usage", "--by", "session"]):
        output = home.run_text(*command)
        assert "[red]a[/tmp/x]" in output
        assert is_sanitized(output)
        assert is_sanitized(json.dumps(home.run_json(*command), ensure_ascii=False))


@pytest.mark.parametrize(
    ("arguments", "unused_modules"),
    [
        (["status"], {"typer", "rich", "textual", "pydantic", "genai_prices", "watchdog", "websockets"}),
        (["status", "--format", "{waiting}{review}{cost}{quota}"], {"typer", "rich", "textual", "genai_prices"}),
        (["usage", "--json"], {"textual", "genai_prices", "watchdog", "psutil", "websockets", "pydantic"}),
        (["list", "--json"], {"pydantic", "textual", "genai_prices", "watchdog", "websockets", "agent_inbox.cli.help"}),
    ],
)
def test_command_does_not_import_unused_modules(home, arguments, unused_modules):
    ClaudeTranscript(home).add_turn()
    home.get_totals()
    command = [sys.executable, "-X", "importtime", "-m", "agent_inbox", *arguments]
    result = subprocess.run(command, env=home.environment, cwd=home.path, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "msgspec" in imported_modules
    assert not imported_modules & unused_modules
