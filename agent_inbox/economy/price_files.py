"""Paths of the price lists. Every report checks them for changes, so this module does not import genai-prices."""

from importlib.util import find_spec
from pathlib import Path

from agent_inbox.paths import get_data_directory


def get_download_path() -> Path:
    return get_data_directory() / "prices.json"


def get_sources_version() -> tuple[int, ...]:
    """Return a value that changes when the bundled or the downloaded price list changes."""
    package = find_spec("genai_prices")
    assert package and package.origin
    paths = Path(package.origin).with_name("data.py"), get_download_path()
    statuses = [path.stat() for path in paths if path.is_file()]
    return tuple(number for status in statuses for number in (status.st_size, status.st_mtime_ns))
