"""Creating private files, and replacing files atomically."""

import os
from pathlib import Path


def open_private(path: str | Path, flags: int) -> int:
    """Open `path`, creating it with mode 0600. This is an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def replace_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """Write `content` to `path`, so that a reader sees the old or the complete new file. `mode` defaults to 0600."""
    temporary_path = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(temporary_path, "xb", opener=open_private) as file:
            file.write(content)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
