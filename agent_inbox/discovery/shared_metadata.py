"""Keys of shared metadata (the `notes` table): values that one file holds about the sessions in other files."""

import hashlib

from agent_inbox.text import sanitize_text

WORKSPACE_KEY_PREFIX = "place:"
TITLE_KEY_PREFIX = "title:"
REPOSITORY_KEY_PREFIX = "repository:"


def build_title_key(provider: str, session_id: str) -> str:
    return f"{TITLE_KEY_PREFIX}{provider}:{session_id}"


def build_repository_key(workspace: str) -> str:
    return REPOSITORY_KEY_PREFIX + workspace


def build_workspace_hash_key(path_hash: str) -> str:
    """Return the key of the workspace whose path has the SHA-256 `path_hash`."""
    return WORKSPACE_KEY_PREFIX + path_hash


def build_workspace_key(workspace: str) -> str:
    return build_workspace_hash_key(hashlib.sha256(workspace.encode()).hexdigest())


def build_store_directory_key(store_directory: str) -> str:
    """Return the key of the workspace whose sessions are in `store_directory`."""
    return f"folder:{sanitize_text(store_directory)}"
