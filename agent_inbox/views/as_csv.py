"""Tables as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

from agent_inbox.text import sanitize_text

# Matches what a spreadsheet would parse as a formula, a number, a date or a boolean.
_NON_TEXT_PATTERN = re.compile(
    r"\s*[=+\-@＝＋－＠]|[\s\d.,:/%$€()eE+-]*\d[\s\d.,:/%)eE+-]*$|\s*(?:true|false)\s*$|\t", re.IGNORECASE
)


def format_csv(
    columns: Sequence[str], rows: Iterable[Mapping[str, object]], *, unescaped_columns: Sequence[str]
) -> str:
    """Return `rows` as CSV. `unescaped_columns` hold generated dates and times, which need no escaping."""

    def escape_cell(column: str, value: object) -> object:
        if not isinstance(value, str) or column in unescaped_columns:
            return value
        return ("'" if _NON_TEXT_PATTERN.match(value) else "") + sanitize_text(value)

    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    buffer.write(",".join(columns) + "\n")
    writer.writerows([escape_cell(column, row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()
