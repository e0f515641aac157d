"""The files in a workspace's `.agent-inbox/`. A repository may supply them, so no symlink may resolve outside it."""

import json
import os
import stat
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from agent_inbox.errors import InboxError
from agent_inbox.git import is_possibly_tracked
from agent_inbox.text import is_within_directory
lazy from agent_inbox.feed.schema import build_json_schema

FEED_DIRECTORY = ".agent-inbox"
ASK_ID_PREFIX = "feed-"
MAX_FEED_BYTES = 2 << 20
_SCHEMA_FILE_NAME = "runs.schema.json"


def get_feed_path(workspace: str) -> str:
    return f"{workspace.rstrip('/')}/{FEED_DIRECTORY}/runs.json"


def _resolve_in_workspace(workspace: str, *names: str) -> Path:
    path = os.path.join(workspace, FEED_DIRECTORY, *names)
    if not is_within_directory(real_path := os.path.realpath(path), workspace):
        raise InboxError(f"{os.path.join(FEED_DIRECTORY, *names)} leads outside the workspace")
    return Path(real_path)


def read_feed(workspace: str) -> bytes:
    try:
        # Opening a FIFO must not block until there is a writer.
        with open(os.open(_resolve_in_workspace(workspace, "runs.json"), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise InboxError("not a regular file")
            data = file.read(MAX_FEED_BYTES + 1)
    except OSError as error:
        raise InboxError(f"cannot be read: {error.strerror}") from error
    if len(data) > MAX_FEED_BYTES:
        raise InboxError("larger than 2 MB")
    return data


def is_feed_tracked(workspace: str) -> bool:
    """Return whether git tracks the feed, or a symlink in its path."""
    path = Path(get_feed_path(workspace))
    paths = {path, path.resolve(), *([path.parent] if path.parent.is_symlink() else [])}
    return any(map(is_possibly_tracked, paths))


def build_response_path(workspace: str, timestamp: float, unique_suffix: str) -> Path:
    return _resolve_in_workspace(workspace, "responses") / f"{timestamp * 1000:.0f}-{unique_suffix}.json"


def write_response(workspace: str, path: Path, run_id: str, answer: str, timestamp: float) -> None:
    created_at = datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    content = json.dumps({"version": 1, "runId": run_id, "answer": answer, "createdAt": created_at}, indent=2)
    try:
        # A responder may consume any file in `responses/`, so the temporary file is in the parent directory.
        temporary_path = _prepare_directory(workspace) / f".{path.stem}.tmp"
        path.parent.mkdir(exist_ok=True)
        if not _is_fully_ignored(temporary_path.parent):
            _create_gitignore(path.parent)
        try:
            _create_file(temporary_path, content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InboxError(f"cannot write in {path.parent}: {error.strerror}") from error


def create_feed(workspace: str) -> bool:
    """Write the schema, and an empty feed that refers to it. Return False if the feed already existed."""
    try:
        directory = _prepare_directory(workspace)
        (directory / _SCHEMA_FILE_NAME).unlink(missing_ok=True)
        _create_file(directory / _SCHEMA_FILE_NAME, json.dumps(build_json_schema(), indent=2))
        if os.path.lexists(directory / "runs.json"):
            return False
        _create_file(
            directory / "runs.json",
            json.dumps({"$schema": f"./{_SCHEMA_FILE_NAME}", "version": 1, "runs": []}, indent=2),
        )
    except OSError as error:
        raise InboxError(f"cannot write in {os.path.join(workspace, FEED_DIRECTORY)}: {error.strerror}") from error
    return True


def _prepare_directory(workspace: str) -> Path:
    """Create and return the feed directory, with a `.gitignore` for its contents."""
    directory = _resolve_in_workspace(workspace)
    directory.mkdir(exist_ok=True)
    _create_gitignore(directory)
    return directory


def _create_gitignore(directory: Path) -> None:
    with suppress(FileExistsError):
        _create_file(directory / ".gitignore", "*")


def _is_fully_ignored(directory: Path) -> bool:
    """Return whether `.gitignore` ignores everything. One that the user wrote is never modified, so it may not."""
    gitignore = directory / ".gitignore"
    return gitignore.is_file() and not gitignore.is_symlink() and gitignore.read_bytes().strip() == b"*"


def _create_file(path: Path, content: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(content + "\n")
        file.flush()
        os.fsync(file.fileno())
