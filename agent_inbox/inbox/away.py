"""Away mode. The flag is a file, so that a hook's shell command can test it without starting Python."""

from pathlib import Path

from agent_inbox.errors import InboxError

AWAY_FLAG_NAME = "away"


def get_away_start_time(data_directory: Path) -> float | None:
    try:
        return (data_directory / AWAY_FLAG_NAME).stat().st_mtime
    except OSError:
        return None


def set_away(data_directory: Path, is_away: bool) -> None:
    try:
        if not is_away:
            (data_directory / AWAY_FLAG_NAME).unlink(missing_ok=True)
        elif get_away_start_time(data_directory) is None:
            data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            (data_directory / AWAY_FLAG_NAME).touch(0o600)
    except OSError as error:
        raise InboxError(f"cannot change {data_directory / AWAY_FLAG_NAME}: {error.strerror}") from error
