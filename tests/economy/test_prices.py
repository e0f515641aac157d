import json

import pytest

from tests.support.home import DATA_DIRECTORY
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, PiTranscript

MILLION_OUTPUT_TOKENS = {"output_tokens": 1_000_000}


def get_costs_by_model(home):
    return {row["key"]: row["cost_usd"] for row in home.run_json("usage", "--by", "model")["rows"]}


def test_model_aliases_are_priced_and_near_matches_are_not(home):
    rates = {
        "claude-sonnet-4-6": 15,
        "claude-sonnet-4-6[1m]": 15,
        "anthropic/claude-sonnet-4-6": 15,
        "claude-haiku-4-5-20251001": 5,
        "global.anthropic.claude-haiku-4-5-20251001-v1:0": 5,
        "us.anthropic.claude-haiku-4-5-20251001-v1:0": 5.5,
        "claude-haiku-4-5@20251001": 5,
        "claude-opus-5-99": None,
        "claude-sonnet-4-6-turbo": None,
        "kimi-for-coding": None,
        "gpt-5.3-codex-spark": None,
    }
    session = ClaudeTranscript(home)
    for model in rates:
        session.add_turn(model=model, usage=MILLION_OUTPUT_TOKENS, timestamp="2027-01-04T10:00:00Z")
    assert get_costs_by_model(home) == rates


def test_partially_priced_total_is_marked(home):
    ClaudeTranscript(home).add_turn(usage=MILLION_OUTPUT_TOKENS).add_turn(model="house-model")
    totals, card = home.get_totals(), home.get_only_card()
    assert (totals["cost_usd"], totals["unpriced_tokens"]) == (card["cost_usd"], card["unpriced_tokens"]) == (10, 1100)
    assert "$10.00+" in home.run_text("list")
    assert "1.1k tokens have no known price" in home.run_text("usage")


def test_price_override_is_retroactive_and_reversible(home):
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    ClaudeTranscript(home).add_turn(model="house-1.5", usage=dict.fromkeys(kinds, 1_000_000)).add_turn(
        model="house-1.5-mini"
    )
    assert get_costs_by_model(home) == {"house-1.5": None, "house-1.5-mini": None}
    home.write_settings('[prices."house-1.5"]\ninput = 2\ncached = 0.25\noutput = 10')
    assert get_costs_by_model(home) == {"house-1.5": 14.25, "house-1.5-mini": None}
    home.write_settings('[prices."house-1.5"]\ninput = 2\ncached = 0.25\noutput = 10\nwrite = 3')
    assert get_costs_by_model(home)["house-1.5"] == 15.25
    home.write_settings("")
    assert get_costs_by_model(home)["house-1.5"] is None


def test_speed_tier_without_listed_rate_is_unpriced(home):
    thread = CodexTranscript(home, model="gpt-5.5", timestamp="2026-06-01T10:00:00Z").add_prompt(
        timestamp="2026-06-01T10:00:00Z"
    )
    thread.add_event("thread_settings_applied", thread_settings={"service_tier": "priority"})
    thread.add_usage(timestamp="2026-06-01T10:00:01Z")
    assert home.get_totals()["unpriced_tokens"] == 1100


@pytest.mark.parametrize(("prompt_tokens", "expected_cost"), [(272_000, 0.544), (272_001, 1.088004)])
def test_higher_rate_applies_only_above_prompt_threshold(home, prompt_tokens, expected_cost):
    CodexTranscript(home).add_prompt().add_usage(prompt_tokens, 0, timestamp="2027-01-04T10:00:00Z")
    assert home.get_totals()["cost_usd"] == pytest.approx(expected_cost)


# The other recordings have no `cost-state` record to compare with.
@pytest.mark.parametrize("recording_name", ["resume-fork", "sub-agent", "tools"])
def test_cost_matches_claude_total_when_title_requests_are_added(home, recording_name):
    """Claude Code's total also includes its title requests and, in a fork, the parent session's requests."""
    recording, compared_count = DATA_DIRECTORY / "recordings/claude" / recording_name, 0
    home.copy_test_data(recording)
    for session_id, ground_truth in json.loads((recording / "truth.json").read_text())["sessions"].items():
        [path] = home.path.glob(f".claude/projects/*/{session_id}.jsonl")
        cost_states = [json.loads(line) for line in path.read_text().splitlines() if '"type":"cost-state"' in line]
        if not cost_states or ground_truth.get("forked_from"):
            continue
        for request in ground_truth["side_requests"]:
            tokens = request["tokens"]
            usage = {f"{kind}_tokens": tokens[kind] for kind in ("input", "output")} | {
                "cache_read_input_tokens": tokens["cache_read"],
                "cache_creation_input_tokens": tokens["cache_write_5m"] + tokens["cache_write_1h"],
                "cache_creation": {"ephemeral_1h_input_tokens": tokens["cache_write_1h"]},
            }
            if request["purpose"] == "title":
                ClaudeTranscript(home, session_id=session_id).add_reply(model=request["model"], usage=usage)
        assert home.run_json("show", session_id)["session"]["cost_usd"] == pytest.approx(
            cost_states[-1]["totalCostUSD"], abs=1e-7
        )
        compared_count += 1
    assert compared_count > 0


@pytest.mark.parametrize(
    ("provider", "model", "recorded_cost", "expected"),
    [
        ("anthropic", "claude-sonnet-4-6", 99, (15, 0)),
        ("openai-codex", "gpt-5.5", 0, (30, 0)),
        ("house-gateway", "claude-sonnet-4-6", 12, (12, 12)),
        ("house-gateway", "claude-sonnet-4-6", 0, (15, 0)),
        ("anthropic", "house-model", 3, (3, 3)),
        ("house-gateway", "house-model", 0, (None, 0)),
        ("openrouter", "house-router", -1, (None, 0)),
        ("ollama", "deepseek-chat", 0, (None, 0)),
    ],
)
def test_recorded_cost_is_used_only_if_provider_has_no_rate(home, provider, model, recorded_cost, expected):
    PiTranscript(home).add_prompt().add_reply(
        model=model, provider=provider, usage={"output": 10**6, "cost": {"total": recorded_cost}}
    )
    totals = home.get_totals()
    assert (totals["cost_usd"], totals["agent_recorded_usd"]) == expected


def test_recorded_cost_is_labelled_and_superseded_by_override(home):
    session = (
        PiTranscript(home).add_prompt().add_reply(model="house-model", usage={"output": 10**6, "cost": {"total": 3}})
    )
    session.add_reply(model="house-model", usage={"output": 500})
    assert "$3.00*+" in home.run_text("list")
    assert "Includes $3.00 as recorded by the agent" in home.run_text("usage")
    assert "$3.00 as the agent recorded it" in home.run_text("show", session.id)
    home.write_settings('[prices."house-model"]\ninput = 0\ncached = 0\noutput = 2')
    totals = home.get_totals()
    assert (totals["cost_usd"], totals["agent_recorded_usd"], totals["unpriced_tokens"]) == (2.001, 0, 0)


@pytest.mark.parametrize(("prompt_tokens", "expected_cost"), [(200_000, 0.66 + 16.5), (300_000, 1.98 + 24.75)])
def test_reseller_uses_long_context_tier_of_model_vendor(home, prompt_tokens, expected_cost):
    model = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    ClaudeTranscript(home).add_turn(model=model, usage=MILLION_OUTPUT_TOKENS | {"input_tokens": prompt_tokens})
    assert home.get_totals()["cost_usd"] == pytest.approx(expected_cost)


def test_us_only_inference_stacks_with_fast_mode_and_applies_to_one_response(home):
    session = ClaudeTranscript(home).add_turn(
        model="claude-opus-4-8", usage=MILLION_OUTPUT_TOKENS | {"inference_geo": "us", "speed": "fast"}
    )
    session.add_turn(model="claude-opus-4-8", usage=MILLION_OUTPUT_TOKENS | {"inference_geo": "global"})
    assert home.get_totals()["cost_usd"] == pytest.approx(55 + 25)


def test_unpriced_tokens_never_show_as_zero_dollars(home, tmux):
    PiTranscript(home).add_prompt().add_reply(model="house-model")
    assert "$0.00" not in home.run_text("usage", "--show", "all")
    report = home.run_json("usage", "--show", "all")
    assert (report["parts"]["input_usd"], report["pace"]["last_hour_usd"], report["pace"]["projected_today_usd"]) == (
        None,
    ) * 3
    ClaudeTranscript(home).add_turn(usage=MILLION_OUTPUT_TOKENS)
    board = tmux.start_board()
    board.wait_for_text("$10.00+")
    board.press_keys("e")
    board.wait_for_text("By midnight")
    assert board.wait_for_stable_screen().count("pi unpriced") == 2
    assert "pi $0.00" not in board.wait_for_stable_screen()


def test_model_specific_quota_is_listed_after_account_quota(home):
    def write_limit(session, percent, **limit_fields):
        window = {"used_percent": percent, "window_minutes": 300, "resets_at": 4102444800}
        session.add_event("token_count", rate_limits={"primary": window, **limit_fields})

    session = CodexTranscript(home).add_prompt()
    write_limit(session, 93)
    for later_session in (session, *(CodexTranscript(home).add_prompt() for _ in range(25))):
        write_limit(later_session, 1, limit_id="codex_spark", limit_name="Spark")
    quota = home.run_json("usage", "--show", "quota")["quota"]
    assert [(window["limit_name"], window["used_percent"]) for window in quota] == [(None, 93), ("Spark", 1)]


def test_local_model_in_codex_is_unpriced(home):
    CodexTranscript(home, model="gpt-oss-120b", model_provider="ollama").add_prompt().add_usage()
    assert home.get_totals()["cost_usd"] is None


def test_relative_reset_time_is_measured_from_event_timestamp(home):
    window = {"used_percent": 93, "window_minutes": 300, "resets_in_seconds": 60}
    CodexTranscript(home).add_prompt().add_event("token_count", "2026-01-01T10:00:00Z", rate_limits={"primary": window})
    [quota] = home.run_json("usage", "--show", "quota")["quota"]
    assert quota["resets_at"] == "2026-01-01T10:01:00.000+00:00"
