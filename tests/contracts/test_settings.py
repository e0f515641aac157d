"""Every settings key, its default, and every action id."""

import json
import tomllib

from tests.contracts.golden_files import GOLDEN_DIRECTORY, assert_golden


def test_every_settings_key_and_action_id_is_accepted_and_printed(home):
    action_ids = (GOLDEN_DIRECTORY / "action-ids.txt").read_text().split()
    bindings = "".join(f'{action_id} = "f{index}"\n' for index, action_id in enumerate(action_ids, 1))
    text = f"{(GOLDEN_DIRECTORY / 'config.toml').read_text()}[keys]\n{bindings}"
    home.write_settings(text)
    assert home.run_json("config")["settings"] == tomllib.loads(text)
    assert tomllib.loads(home.run_text("config")) == tomllib.loads(text)


def test_default_settings(home):
    assert_golden("default-settings.json", [json.dumps(home.run_json("config")["settings"], indent=1, sort_keys=True)])


def test_action_ids(home):
    home.write_settings('[keys]\nundefined_action = "f1"')
    assert_golden(
        "action-ids.txt", sorted(home.run_expecting_error("config").strip().rpartition("use ")[2].split(", "))
    )
