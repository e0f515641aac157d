"""The paths of the settings file and the stored data."""

import os
from pathlib import Path

import platformdirs

_CREDENTIAL_SUFFIXES = ("/.credentials.json", "/auth.json", "/oauth_creds.json", "/.env", ".key")


def get_settings_path() -> Path:
    return platformdirs.user_config_path("agent-inbox") / "config.toml"


def get_data_directory() -> Path:
    return platformdirs.user_data_path("agent-inbox")


def get_snapshots_directory() -> Path:
    """Return a directory outside the cache directory, which may be cleared while a process imports from it."""
    return platformdirs.user_state_path("agent-inbox") / "installations"


def is_safe_to_read(path: str | Path) -> bool:
    """Return whether `path` is a regular file that does not resolve to an agent's credentials."""
    return os.path.isfile(path) and not os.path.realpath(path).endswith(_CREDENTIAL_SUFFIXES)
