"""Golden files, and the key paths that most of them list. UPDATE_GOLDEN=1 rewrites the files."""

import os
from collections import defaultdict
from pathlib import Path

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"
IS_UPDATING = bool(os.environ.get("UPDATE_GOLDEN"))
# The keys of an object under one of these names are data, such as call ids or paths.
MAPPING_KEYS = {
    *("pending", "calls", "edits", "other_quotas", "unknown_records", "early_results", "delegated_calls"),
    *("planned_edits", "patches", "writes", "spots", "open", "recent", "background", "sizes", "by_provider"),
    *("by_session", "spending", "paths", "hits", "by_day", "by_project", "first_days", "costs", "seen"),
}
ENUM_KEYS = {
    *("state", "band", "kind", "type", "status", "receipt", "outcome", "tested", "route", "by", "grouping"),
    *("change", "choice", "choices", "budget_per", "delivery", "source"),
}
# The labels of an item's `choices`, and the `source` of evidence, are free text.
OUTPUT_ENUM_KEYS = ENUM_KEYS - {"choices", "source"}
_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "number", float: "number", str: "string"}


def assert_golden(name, lines):
    path, text = GOLDEN_DIRECTORY / name, "".join(f"{line}\n" for line in lines)
    if IS_UPDATING:
        path.write_text(text)
    expected, actual = path.read_text().splitlines(), text.splitlines()
    changes = [f"- {line}" for line in expected if line not in actual]
    changes += [f"+ {line}" for line in actual if line not in expected]
    assert actual == expected, "\n".join([f"{name} differs; UPDATE_GOLDEN=1 rewrites it", *changes])


def list_key_paths(documents, root="", enum_keys=ENUM_KEYS):
    """Return `PATH: TYPES` for each leaf in `documents`. Strings under `enum_keys` are listed by value."""
    types_by_path = defaultdict(set)

    def visit_value(value, path, key):
        if isinstance(value, dict):
            for child_key, child in value.items():
                name = "*" if key in MAPPING_KEYS else child_key
                visit_value(child, f"{path}.{name}", name)
        elif isinstance(value, list):
            for child in value:
                visit_value(child, f"{path}[]", key if key in enum_keys else "[]")
        else:
            is_enum = isinstance(value, str) and key in enum_keys
            types_by_path[path].add(f'"{value}"' if is_enum else _TYPE_NAMES[type(value)])
        if value in ({}, []):
            types_by_path[path].add("empty")

    for document in documents:
        visit_value(document, root, "")
    return [f"{path}: {' | '.join(sorted(types))}" for path, types in sorted(types_by_path.items())]


def assert_key_paths(name, documents_by_root):
    lines = (list_key_paths(documents, root, OUTPUT_ENUM_KEYS) for root, documents in documents_by_root.items())
    assert_golden(name, [line for group in lines for line in group])
