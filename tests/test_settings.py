import pytest

from tests.support.transcripts import ClaudeTranscript


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("theme = ", "not valid TOML"),
        ('theme = "pink"', "theme: "),
        ("colour = 1", "colour: no such setting"),
        ('[discovery]\nenabled = "no"', "discovery.enabled: "),
        ('[discovery.roots]\ncursor = ["~/x"]', "discovery.roots.cursor: no such agent"),
        ('[discovery.roots]\nclaude = "~/x"', "discovery.roots.claude: "),
        ('[discovery.roots]\nclaude = ["x"]', "must start with / or ~"),
        ("[prices.m]\ninput = -1\ncached = 0\noutput = 1", "prices.m: `input` must be a number of 0 or more"),
        ("[prices.m]\ninput = 1\ncached = nan\noutput = 1", "prices.m: `cached`"),
        ("[prices.m]\ninput = 1\ncached = 0", "prices.m.output: this is required"),
        ('[prices."m-1.5"]\ninput = "1"\ncached = 0\noutput = 1', 'prices."m-1.5".input: '),
    ],
)
def test_invalid_settings_error_is_one_line_with_path_and_key(home, text, cause):
    path = home.write_settings(text)
    error = home.run_expecting_error("list")
    assert str(path) in error
    assert cause in error


def test_settings_with_bom_and_crlf_are_parsed(home):
    ClaudeTranscript(home).add_turn()
    home.write_settings(b"\xef\xbb\xbf[discovery]\r\nenabled = false\r\n")
    assert home.list_cards() == []


def test_disabled_discovery_reads_only_feeds(home):
    ClaudeTranscript(home).add_turn()
    home.write_feed(".", {})
    home.write_settings("discovery.enabled = false")
    assert home.get_only_card()["provider"] == "CI"
    assert not (home.data_directory / "history.db").exists()


def test_disabled_observation_makes_states_unknown(home, fake_agents):
    fake_agents.start_claude(ClaudeTranscript(home).add_prompt(), "busy")
    home.write_settings("observe.enabled = false")
    card = home.get_only_card()
    assert (card["state"], card["band"], card["pid"]) == ("unknown", "working", None)
    assert "turned off" in card["evidence"]


def test_config_prints_effective_settings_that_round_trip(home):
    assert "no such file, so these are the defaults" in home.run_text("config")
    path = home.write_settings('hosts = ["far"]\nbudget.usd = 12\n[prices."a.b"]\ninput = 1\ncached = 0\noutput = 2')
    config = home.run_json("config")
    assert (config["path"], config["data"]) == (str(path), str(home.data_directory))
    assert config["settings"]["budget"] == {"usd": 12, "per": "day"}
    home.write_settings(home.run_text("config"))
    assert home.run_json("config") == config


def test_invalid_enum_value_error_lists_valid_values(home):
    home.write_settings('[alerts.events]\nupdate = "Always"')
    assert "alerts.events.update: 'Always' is not one of always, absent, never" in home.run_expecting_error("list")
