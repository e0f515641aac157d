"""Queries about the git repository of a directory."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path
lazy import subprocess
lazy import tempfile
lazy import threading

_TIMEOUT_SECONDS = 5
_URL_PREFIX = re.compile(r"\A(?:[\w+]+://)?(?:[^/]*@)?")


def find_checkout(directory: str) -> Path | None:
    """Return the nearest directory at or above `directory` that contains `.git`."""
    path = Path(directory)
    return next((ancestor for ancestor in (path, *path.parents) if os.path.lexists(ancestor / ".git")), None)


def find_repository(workspace: str) -> str:
    """Return the main checkout that `workspace` belongs to, or `workspace` itself outside a repository."""
    checkout = find_checkout(workspace) if os.path.isabs(workspace) else None
    # A repository in the home directory tracks dotfiles, and is not the project of every directory under it.
    if checkout is None or checkout == Path.home():
        return workspace
    try:
        git_directory = _resolve_git_directory(checkout)
        common_directory = Path(os.path.normpath(git_directory / _read_first_line(git_directory / "commondir")))
    except OSError, ValueError:
        return str(checkout)
    return str(common_directory.parent if common_directory.name.startswith(".") else common_directory)


def normalize_remote_url(url: str) -> str:
    """Return `host/path`, which the HTTPS and SSH URLs of one repository share."""
    return _URL_PREFIX.sub("", url.strip()).replace(":", "/").rstrip("/").removesuffix(".git").casefold()


def read_branch(workspace: str) -> str | None:
    """Return the branch that is currently checked out in `workspace`."""
    try:
        checkout = find_checkout(workspace)
        head = _read_first_line(_resolve_git_directory(checkout) / "HEAD") if checkout else ""
    except OSError, ValueError:
        return None
    branch = head.partition("ref: refs/heads/")[2]
    # The reftable format keeps a placeholder in HEAD.
    return branch if branch not in ("", ".invalid") else None


def is_worktree(checkout: Path) -> bool:
    with suppress(OSError, ValueError):
        return (_resolve_git_directory(checkout) / "commondir").is_file()
    return False


def _resolve_git_directory(checkout: Path) -> Path:
    dot_git = checkout / ".git"
    return dot_git if dot_git.is_dir() else checkout / _read_first_line(dot_git).removeprefix("gitdir: ")


def _read_first_line(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(path)
    with path.open(encoding="utf-8") as file:
        return file.readline(4096).strip()


def is_possibly_tracked(path: Path) -> bool:
    """Return whether git tracks the file or symlink at `path`. Return True if git fails."""
    checkout = find_checkout(str(path.parent))
    if checkout is None:
        return False
    try:
        return bool(run_git(checkout, "ls-files", "--", f":(literal,icase){path.relative_to(checkout)}"))
    except GitError:
        return True


class GitError(Exception):
    pass


def _kill_process_group(group_id: int) -> None:
    """Kill the whole group: a `git` wrapper script has children, which would keep its stdout open."""
    with suppress(OSError):
        os.killpg(group_id, signal.SIGKILL)


def run_git(
    checkout: Path, *arguments: str, overrides: dict[str, str] | None = None, max_bytes: int = 4 << 20
) -> bytes:
    """Return the first `max_bytes` of git's stdout. Git takes no lock, fetches nothing, and runs no monitor or hook."""
    config = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "safe.bareRepository": "explicit"}
    config |= {"core.quotePath": "false"} | (overrides or {})
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_CONFIG_COUNT": str(len(config))}
    for index, (name, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
    # Git before 2.31 would ignore these variables, but it rejects this option.
    command = ["git", "--no-optional-locks", "--config-env=core.fsmonitor=GIT_CONFIG_VALUE_0", *arguments]
    try:
        with (
            tempfile.TemporaryFile() as stderr_file,
            subprocess.Popen(
                command,
                cwd=checkout,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr_file,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdout
            (timer := threading.Timer(_TIMEOUT_SECONDS, _kill_process_group, [process.pid])).start()
            output = process.stdout.read(max_bytes)
            if is_truncated := len(output) == max_bytes:
                _kill_process_group(process.pid)
            exit_code = process.wait()
            timer.cancel()
            stderr_file.seek(0)
            if exit_code and not is_truncated:
                message = stderr_file.readline(300).decode(errors="replace").strip()
                raise GitError(
                    f"git timed out after {_TIMEOUT_SECONDS} s"
                    if exit_code < 0
                    else f"git failed: {message or f'exit status {exit_code}'}"
                )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from error
    return output
