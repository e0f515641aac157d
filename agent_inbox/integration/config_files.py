"""Reading and writing agents' configuration files, and the record of what `connect` created."""

import errno
import itertools
import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from agent_inbox.errors import InboxError
from agent_inbox.paths import get_data_directory, is_safe_to_read


class InstallRecord(msgspec.Struct):
    created_paths: set[str] = msgspec.field(default_factory=set, name="folders")
    """The files and directories that did not exist before `connect`."""
    fingerprints: dict[str, str] = {}
    """`FileEdit.fingerprint` by path."""

    def save(self) -> None:
        get_data_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        content = {"folders": sorted(self.created_paths), "fingerprints": self.fingerprints}
        write_text(_get_record_path(), json.dumps(content))


def load_install_record() -> InstallRecord:
    """Load the record. A missing or corrupt one is empty; the commands in the files still prove ownership."""
    with suppress(OSError, InboxError, ValueError, msgspec.ValidationError):
        return msgspec.convert(json.loads(read_text(_get_record_path())), InstallRecord)
    return InstallRecord()


def _get_record_path() -> Path:
    return get_data_directory() / "connections.json"


def read_text(path: Path) -> str:
    """Return "" for a missing file. Bytes that are not UTF-8 survive `write_text`."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return ""
    if not is_safe_to_read(path):
        raise InboxError("not a regular file, or a link to credentials")
    return path.read_bytes().decode(errors="surrogateescape")


def write_text(path: Path, text: str) -> None:
    """Write atomically where possible, preserving symbolic links, hard links, mode and owner."""
    target, content = path.resolve(), text.encode(errors="surrogateescape")
    status = target.stat() if target.exists() else None
    if status and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    if status and status.st_nlink > 1:
        _overwrite_file(target, content)
        return
    try:
        _replace_file(target, content, status)
    except OSError as error:
        # A bind mount, another user's file, or a file in a read-only directory cannot be replaced.
        if not status or error.errno not in (errno.EBUSY, errno.EPERM, errno.EACCES):
            raise
        _overwrite_file(target, content)


def write_backup(path: Path, text: str) -> Path:
    """Write `text` to an unused name beside `path` that no agent loads."""
    candidates = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    backup = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    write_text(backup, text)
    return backup


def _replace_file(target: Path, content: bytes, status: os.stat_result | None) -> None:
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if status:
                os.fchown(descriptor, status.st_uid, status.st_gid)
                os.fchmod(descriptor, status.st_mode)
            os.fsync(descriptor)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _overwrite_file(target: Path, content: bytes) -> None:
    with target.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        # Growing first makes a full disk fail before any existing byte changes.
        if file.write(b"\n" * (len(content) - size)) < len(content) - size:
            file.truncate(size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file.seek(0)
        file.write(content)
        file.truncate()
