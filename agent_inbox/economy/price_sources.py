"""The active price lists: the one bundled with genai-prices, and the one that `prices update` downloaded."""

import json
import time
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import genai_prices
from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from genai_prices.types import StartDateConstraint, _providers_from_raw
from genai_prices.units import UnitRegistry
lazy import httpx2

from agent_inbox.economy.price_files import get_download_path, get_sources_version
from agent_inbox.errors import InboxError
from agent_inbox.files import replace_file
from agent_inbox.text import truncate_line

_TIMEOUT_SECONDS = 30
_MAX_BYTES = 64 << 20


class PriceSource(NamedTuple):
    name: str
    snapshot: DataSnapshot

    def find_latest_date(self) -> date | None:
        """Return the start date of the newest effective price, because a list has no publication date."""
        prices = (model.prices for provider in self.snapshot.providers for model in provider.models)
        constraints = (entry.constraint for entries in prices if isinstance(entries, list) for entry in entries)
        starts = (constraint.start_date for constraint in constraints if isinstance(constraint, StartDateConstraint))
        return max((start for start in starts if start <= date.today()), default=None)


def load_sources() -> tuple[PriceSource, ...]:
    """Return the lists, newest first. The second one prices the models that the first one lacks."""
    return _load_sources(get_sources_version())


@lru_cache(1)
def _load_sources(_version: tuple[int, ...]) -> tuple[PriceSource, ...]:
    bundled = PriceSource(f"genai-prices {genai_prices.__version__}", get_snapshot())
    try:
        stored = json.loads(get_download_path().read_bytes())
        name = f"genai-prices as downloaded on {date.fromtimestamp(stored['downloaded_at'])}"
        downloaded = PriceSource(name, parse_price_list(stored["list"]))
        is_newer = stored["package_version"] == genai_prices.__version__
    except FileNotFoundError:
        return (bundled,)
    except OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError:
        name = f"{bundled.name} (prices.json is unreadable; run `agent-inbox prices update`)"
        return (PriceSource(name, bundled.snapshot),)
    # A package that was upgraded after the download has the newer list.
    return (downloaded, bundled) if is_newer else (bundled, downloaded)


def parse_price_list(document: Any) -> DataSnapshot:
    """Raise `ValueError` unless `document` is a price list. genai-prices has no public parser but its downloader."""
    match document:
        case {"units": dict(units), "providers": list(providers)}:
            pass
        case list(providers):
            units = {}
        case _:
            raise ValueError("expected an array of providers, or an object with `units` and `providers`")
    try:
        registry = UnitRegistry(units) if units else get_snapshot()._registry
        snapshot = DataSnapshot(_providers_from_raw(providers, registry), from_auto_update=True, _registry=registry)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error
    return snapshot


def download_price_list(url: str) -> Any:
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response:
            if not response.is_success:
                raise InboxError(f"cannot download {url}: HTTP status {response.status_code}")
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise InboxError(f"cannot download {url}: the response exceeds {_MAX_BYTES >> 20} MB")
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise InboxError(f"cannot download {url}: {truncate_line(str(error)) or type(error).__name__}") from error
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InboxError(f"{url} is not a price list: the response is not JSON") from error


def save_price_list(document: Any) -> None:
    path = get_download_path()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    stored = {"downloaded_at": time.time(), "package_version": genai_prices.__version__, "list": document}
    replace_file(path, json.dumps(stored).encode())
