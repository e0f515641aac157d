"""`config`."""

lazy import msgspec
lazy import tomli_w

from agent_inbox.cli import output
from agent_inbox.cli.options import JsonOption
lazy from agent_inbox.paths import get_data_directory, get_settings_path
lazy from agent_inbox.providers import find_roots
lazy from agent_inbox.settings import load_settings
lazy from agent_inbox.text import sanitize_text, truncate_line
lazy from agent_inbox.tui.keymap import Keymap


def show_config(as_json: JsonOption = False) -> None:
    """Show the settings.

    Prints the effective settings, and the paths of their file and of the stored data.
    """
    settings, path = load_settings(), get_settings_path()
    # These two calls validate the agent names and the action ids.
    find_roots(settings.discovery)
    Keymap(settings.keys)
    table = msgspec.to_builtins(settings)
    if as_json:
        output.print_json(path=str(path), exists=path.exists(), data=str(get_data_directory()), settings=table)
        return
    print(
        f"# Settings: {truncate_line(str(path), 4096)}"
        + ("" if path.exists() else " (no such file, so these are the defaults)")
    )
    print(f"# Stored data: {truncate_line(str(get_data_directory()), 4096)}\n")
    print(sanitize_text(tomli_w.dumps(_drop_none_values(table))), end="")


def _drop_none_values(table: dict[str, object]) -> dict[str, object]:
    """Return `table` without its `None` values, recursively, because TOML has no null."""
    return {
        name: _drop_none_values(value) if isinstance(value, dict) else value
        for name, value in table.items()
        if value is not None
    }
