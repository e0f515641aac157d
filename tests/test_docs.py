"""Consistency of the documentation with the code."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

from msgspec import inspect

from agent_inbox.cli.app import COMMANDS
from agent_inbox.settings import Settings
from agent_inbox.tui.actions import ACTION_GROUPS
from agent_inbox.tui.keymap import Keymap
from agent_inbox.views.cards import STATUS_ICONS

REPOSITORY_ROOT = Path(__file__).parent.parent


def read_code_example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def format_key_tables():
    def format_row(action):
        keys = " ".join(f"`{key}`" for key in Keymap({}).format_keys(action.id).split())
        return f"| {keys} | {action.description} | `{action.id}` |"

    return "\n\n".join(
        "\n".join((f"| {name} | | Id |", "|---|---|---|", *map(format_row, actions)))
        for name, actions in ACTION_GROUPS.items()
    )


def format_status_icon_rows():
    return "\n".join(f"| `{icon}` | {description} |" for icon, description in STATUS_ICONS.items())


def test_documented_keys_and_status_icons_match_board():
    page = (REPOSITORY_ROOT / "docs/board.md").read_text()
    for table in format_key_tables(), format_status_icon_rows():
        assert table in page, f"docs/board.md must contain:\n{table}"


def iter_setting_rows(section, prefix=""):
    for field in section.fields:
        field_type, name = field.type, prefix + field.name
        if isinstance(field_type, inspect.StructType):
            yield from iter_setting_rows(field_type, f"{name}.")
        elif isinstance(field_type, inspect.DictType):
            yield from iter_setting_rows(field_type.value_type, f'{name}."NAME".')
        else:
            default = field.default_factory() if callable(field.default_factory) else field.default
            default_text = "required" if field.required else "unset" if default is None else f"`{json.dumps(default)}`"
            alternatives = [f'`"{value}"`' for value in getattr(field_type.type, "values", ()) if value != default]
            description = field_type.extra_json_schema["description"] + (
                f". Or {', '.join(alternatives)}" if alternatives else ""
            )
            yield f"| `{name}` | {default_text} | {description} |"


def test_documented_settings_table_matches_schema():
    table = "\n".join(iter_setting_rows(inspect.type_info(Settings)))
    assert table in (REPOSITORY_ROOT / "docs/settings.md").read_text(), f"docs/settings.md must contain:\n{table}"


def test_every_command_is_documented_and_has_help(home):
    page = (REPOSITORY_ROOT / "docs/commands.md").read_text()
    for name in (name for name, entry in COMMANDS.items() if not entry.hidden):
        assert re.search(rf"`{name}[ `]", page), name
        assert f"Usage: agent-inbox {name}" in home.run_text(name, "--help")


def test_settings_example_is_valid(home):
    home.write_settings(read_code_example("settings.md", "toml"))
    assert str(home.path / ".claude-work") in [source["path"] for source in home.run_json("sources")["sources"]]


def test_feed_example_is_valid(home):
    home.write_file(".agent-inbox/runs.json", read_code_example("feed.md", "json"))
    assert home.run_json("answer", "deploy-42", "--text", "Yes")["receipt"] == "sent"


def test_tmux_example_is_valid(home, tmux):
    tmux("source-file", home.write_file("tmux.conf", read_code_example("tmux.md", "tmux")))
    assert "agent-inbox --popup" in tmux("list-keys", "-T", "prefix", "I")


def test_relative_links_resolve():
    for page in (REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")):
        for path, section in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / unquote(path)).exists(), f"{page.name}: {path}"
            assert not section or f"# {section.replace('-', ' ')}\n" in (page.parent / path).read_text().lower()
