"""Report coverage: the data that totals omit, and the price list that they use."""

import sqlite3
from collections.abc import Iterable
from datetime import date, tzinfo

from agent_inbox.economy.rollups import has_rollups
from agent_inbox.economy.totals import make_date_converter
from agent_inbox.model.reports import ReportCoverage


def compute_coverage(db: sqlite3.Connection, zone: tzinfo | None, incomplete_reasons: Iterable[str]) -> ReportCoverage:
    if not has_rollups(db):
        return ReportCoverage(incomplete_reasons=tuple(incomplete_reasons))
    first_quarters = db.execute(
        "SELECT provider, min(earliest) FROM cache_file_totals WHERE provider NOTNULL GROUP BY provider"
    )
    [corrupt_line_count] = db.execute(
        """SELECT total(json_extract(CAST(summary AS TEXT), '$.damaged_lines')) FROM files INDEXED BY files_with_damage
        WHERE instr(summary, '"damaged_lines":')"""
    ).fetchone()
    price_list_name, price_list_date = db.execute("SELECT price_list, dated FROM cache_basis").fetchone()
    first_days = {provider: make_date_converter(zone)(quarter) for provider, quarter in first_quarters}
    return ReportCoverage(
        first_days,
        int(corrupt_line_count),
        price_list_name,
        date.fromisoformat(price_list_date) if price_list_date else None,
        tuple(incomplete_reasons),
    )
