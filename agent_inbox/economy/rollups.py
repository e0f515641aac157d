"""Cost roll-ups of history. They are a cache: history stores tokens, so a price change applies retroactively."""

import sqlite3
from typing import NamedTuple

import msgspec

from agent_inbox import __version__
from agent_inbox.economy.price_files import get_sources_version
from agent_inbox.economy.rates import UNPRICED_SCHEDULE, RateSchedule, build_flat_schedule
from agent_inbox.model.usage import Usage
from agent_inbox.settings import PriceSettings
from agent_inbox.storage import IN_JSON_ARRAY, encode_json_array, write_transaction
lazy from agent_inbox.economy.price_list import build_rate_schedule
lazy from agent_inbox.economy.price_sources import PriceSource, load_sources

QUARTER_SECONDS = 900
"""Every time zone's days begin on a UTC quarter-hour."""
USAGE_SUMS_SQL = (
    "sum(input), sum(cache_read), sum(cache_write), sum(output), total(cost), sum(unpriced_tokens),"
    " total(recorded_cost)"
)
RateSchedules = dict[tuple[str, str, str], RateSchedule]
"""Keyed by (model, speed, endpoint)."""

_CACHE_VERSION = 3
_USAGE_COLUMNS = (
    "input INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER, cost REAL, unpriced_tokens INTEGER,"
    " recorded_cost REAL"
)
_BREAKDOWN_COLUMNS = "input_cost REAL, output_cost REAL, saved REAL"
_TABLES = {
    "cache_basis": "(prices TEXT, revision INTEGER, price_list TEXT, dated TEXT)",
    "cache_tariffs": "(model TEXT, speed TEXT, endpoint TEXT, tariff BLOB, PRIMARY KEY (model, speed, endpoint))",
    "cache_rollups": (
        f"(file INTEGER, quarter INTEGER, provider TEXT, model TEXT, {_USAGE_COLUMNS}, {_BREAKDOWN_COLUMNS})"
    ),
    "cache_file_totals": (
        f"(file INTEGER PRIMARY KEY, revision INTEGER, {_USAGE_COLUMNS}, provider TEXT, earliest INTEGER)"
    ),
}
_INDEXES = (
    "cache_rollups_by_file ON cache_rollups (file, quarter)",
    "cache_rollups_by_time ON cache_rollups (quarter)",
    "cache_file_totals_by_revision ON cache_file_totals (revision)",
)


class RollupCache:
    def __init__(self, db: sqlite3.Connection, overrides: dict[str, PriceSettings]) -> None:
        self._db = db
        self._overrides = overrides
        self._price_key = ""
        self._is_price_key_checked = False
        self._source: PriceSource | None = None

    def refresh(self) -> None:
        """Update the roll-ups for changes in history or prices."""
        db = self._db
        if (price_key := _build_price_key(self._overrides)) != self._price_key:
            self._price_key, self._is_price_key_checked = price_key, False
        if self._is_current():
            return
        # Looking up prices is slow, so it is done before acquiring the write lock.
        schedules = self._load_rate_schedules({})
        with write_transaction(db):
            if not self._has_matching_price_key():
                self._recreate_tables()
            schedules = self._load_rate_schedules(schedules)
            db.executemany(
                "INSERT OR IGNORE INTO cache_tariffs VALUES (?, ?, ?, ?)",
                [(*key, msgspec.json.encode(schedule)) for key, schedule in schedules.items()],
            )
            db.execute("UPDATE cache_basis SET revision = revision + 1")
            if source := self._source:
                latest_date = source.find_latest_date()
                price_list_version = source.name, latest_date and latest_date.isoformat()
                db.execute("UPDATE cache_basis SET price_list = ?, dated = ?", price_list_version)
            self._update_rollups(schedules)
            db.execute("DELETE FROM changed_spend")
        self._is_price_key_checked, self._source = True, None

    def _is_current(self) -> bool:
        if self._db.execute("SELECT 1 FROM changed_spend LIMIT 1").fetchone():
            return False
        # A board that started before a price change does not revert the cache until it has new spend to price.
        self._is_price_key_checked = self._is_price_key_checked or self._has_matching_price_key()
        return self._is_price_key_checked

    def _has_matching_price_key(self) -> bool:
        return _read_cache_state(self._db)[0] == self._price_key

    def _recreate_tables(self) -> None:
        db, revision = self._db, _read_cache_state(self._db)[1]
        for table, columns in _TABLES.items():
            db.execute(f"DROP TABLE IF EXISTS {table}")
            db.execute(f"CREATE TABLE {table} {columns}")
        for index in _INDEXES:
            db.execute(f"CREATE INDEX {index}")
        db.execute("INSERT INTO cache_basis VALUES (?, ?, NULL, NULL)", (self._price_key, revision))
        db.execute("INSERT OR REPLACE INTO changed_spend SELECT id, 0 FROM files")

    def _load_rate_schedules(self, cached_schedules: RateSchedules) -> RateSchedules:
        schedules = cached_schedules or (read_rate_schedules(self._db) if self._has_matching_price_key() else {})
        for key in self._db.execute("SELECT model, speed, endpoint FROM models").fetchall():
            if key not in schedules:
                listed_schedule, override = build_rate_schedule(*key), self._overrides.get(key[0])
                schedules[key] = (
                    build_flat_schedule(override, listed_schedule.context_window) if override else listed_schedule
                )
                self._source = load_sources()[0]
        return schedules

    def _update_rollups(self, schedules: RateSchedules) -> None:
        """Replace the roll-ups of each file in `changed_spend`, from the quarter-hour of its change."""
        db, first_quarter_sql = self._db, f"CAST(since / {QUARTER_SECONDS} AS INTEGER)"
        changes = db.execute(
            f"SELECT file, {first_quarter_sql}, provider FROM changed_spend JOIN files ON id = file"
        ).fetchall()
        db.executemany("DELETE FROM cache_rollups WHERE file = ? AND quarter >= ?", [change[:2] for change in changes])
        pricer = ResponsePricer(db, schedules)
        db.executemany(
            f"INSERT INTO cache_rollups VALUES ({', '.join('?' * 14)})",
            (
                (file_id, row.quarter, provider, *row[1:])
                for file_id, first_quarter, provider in changes
                for row in pricer.price_responses(file_id, first_quarter * QUARTER_SECONDS)
            ),
        )
        db.execute(
            f"""INSERT OR REPLACE INTO cache_file_totals
            SELECT file, (SELECT revision FROM cache_basis), {USAGE_SUMS_SQL}, provider, min(quarter)
            FROM changed_spend LEFT JOIN cache_rollups USING (file) GROUP BY file"""
        )


class PricedUsage(NamedTuple):
    quarter: int
    model: str
    input: int
    cache_read: int
    cache_write: int
    output: int
    cost: float = 0
    unpriced_tokens: int = 0
    recorded_cost: float = 0
    input_cost: float = 0
    output_cost: float = 0
    cache_savings: float = 0


class ResponsePricer:
    def __init__(self, db: sqlite3.Connection, schedules: RateSchedules) -> None:
        self._db, self._schedules = db, schedules
        prompt_tokens_sql = "input + cache_read + cache_write"
        thresholds = sorted({threshold for schedule in schedules.values() for threshold in schedule.thresholds})
        tier_sql = " + ".join(f"({prompt_tokens_sql} > {threshold})" for threshold in thresholds) or "NULL"
        self._query = f"""SELECT CAST(at / {QUARTER_SECONDS} AS INTEGER) AS quarter, model, speed, endpoint,
                max({prompt_tokens_sql}), total(recorded_cost),
                sum(input), sum(cache_read), sum(cache_write), sum(cache_write_1h), sum(output)
            FROM counted_responses WHERE file = ? AND at >= ? AND at < ?
            GROUP BY quarter, model, speed, endpoint, recorded_cost > 0, {tier_sql}"""

    def price_responses(self, transcript_id: int, since: float, until: float = 1e12) -> list[PricedUsage]:
        """Price a transcript's responses from `since` to `until`, summed by quarter-hour and rates."""
        groups = self._db.execute(self._query, (transcript_id, since, until))
        rows = []
        for (
            quarter,
            model,
            speed,
            endpoint,
            prompt_tokens,
            recorded_cost,
            uncached,
            cache_read,
            cache_write,
            cache_write_1h,
            output,
        ) in groups:
            tokens = (uncached, cache_read, cache_write, output)
            schedule = self._schedules.get((model, speed, endpoint), UNPRICED_SCHEDULE)
            rates = schedule.get_rates(quarter * QUARTER_SECONDS, prompt_tokens)
            if recorded_cost and (rates is None or schedule.is_fallback):
                rows.append(PricedUsage(quarter, model, *tokens, recorded_cost, recorded_cost=recorded_cost))
            elif rates is None:
                rows.append(PricedUsage(quarter, model, *tokens, unpriced_tokens=sum(tokens)))
            else:
                cost = rates.compute_cost(uncached, cache_read, cache_write, cache_write_1h, output)
                cache_savings = rates.compute_cost(uncached + cache_read + cache_write, 0, 0, 0, output) - cost
                cost_breakdown = uncached * rates.input / 1e6, output * rates.output / 1e6, cache_savings
                rows.append(PricedUsage(quarter, model, *tokens, cost, 0, 0, *cost_breakdown))
        return rows


def has_rollups(db: sqlite3.Connection) -> bool:
    """Return True if `db` has a roll-up table with this release's schema."""
    query = "SELECT 1 FROM sqlite_master WHERE name = 'cache_rollups' AND instr(sql, ?)"
    return db.execute(query, (_TABLES["cache_rollups"],)).fetchone() is not None


def _read_cache_state(db: sqlite3.Connection) -> tuple[str, int]:
    return db.execute("SELECT prices, revision FROM cache_basis").fetchone() if has_rollups(db) else ("", 0)


def _build_price_key(overrides: dict[str, PriceSettings]) -> str:
    """Return a key that changes whenever a price may have changed, without importing the price list."""
    key_fields = _CACHE_VERSION, __version__, get_sources_version(), overrides
    return msgspec.json.encode(key_fields, order="sorted").decode()


def read_rate_schedules(db: sqlite3.Connection) -> RateSchedules:
    rows = db.execute("SELECT model, speed, endpoint, tariff FROM cache_tariffs") if has_rollups(db) else ()
    return {row[:3]: msgspec.json.decode(row[3], type=RateSchedule) for row in rows}


def read_rollup_revision(db: sqlite3.Connection) -> int:
    revision: int = _read_cache_state(db)[1]
    return revision


def list_repriced_transcripts(db: sqlite3.Connection, after_revision: int) -> list[int]:
    return [
        file_id for (file_id,) in db.execute("SELECT file FROM cache_file_totals WHERE revision > ?", (after_revision,))
    ]


def read_transcript_totals(db: sqlite3.Connection, transcript_ids: list[int]) -> dict[int, Usage | None]:
    """Return the usage of those of `transcript_ids` that have been priced."""
    rows = db.execute(
        f"SELECT * FROM cache_file_totals WHERE file {IN_JSON_ARRAY}", (encode_json_array(transcript_ids),)
    )
    return {row[0]: None if row[2] is None else Usage(*row[2:9]) for row in rows}
