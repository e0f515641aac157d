"""Edit TOML text in place, one statement at a time.

Round-trip libraries delete the comments next to a removed table and move blank lines. Here `tomllib` finds the
statement boundaries, and verifies that each edit changed only the requested value.
"""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.integration.json_text import KeyPath, detect_newline

_BOM = "\ufeff"
_NAN = float("nan")
_KEY = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'])+=[ \t]*""")


class _TomlStatement(NamedTuple):
    """A table header or a key/value pair. `end` excludes a trailing comment, and `line_end` the line terminator."""

    table: KeyPath
    path: KeyPath
    start: int
    value_start: int | None
    end: int
    line_end: int


def parse_document(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix(_BOM), parse_float=_parse_float)
    except (ValueError, RecursionError) as error:
        raise InboxError(f"not valid TOML: {error}") from error


def format_table(header: str, fields: dict[str, Any]) -> str:
    return "\n".join((header, *(f"{_format_key(key)} = {_format_value(value)}" for key, value in fields.items())))


def append_table(text: str, header: str, path: KeyPath, fields: dict[str, Any]) -> str:
    """Append the table `header`, which must define `path`. `remove_value` restores `text` exactly."""
    newline, head = detect_newline(text), text.rstrip("\r\n")
    table = format_table(header, fields).replace("\n", newline)
    edited = head + newline * 2 + table + text[len(head) :] if head.removeprefix(_BOM) else text + table + newline
    return _verify_edit(edited, _build_expected(text, path, fields), path)


def set_value(text: str, path: KeyPath, value: object) -> str:
    """Set a key below an existing table."""
    expected, statements = _build_expected(text, path, value), list(_split_statements(text))
    if edited := _rewrite_enclosing_pair(text, statements, path, expected):
        return _verify_edit(edited, expected, path)
    anchor = max(
        (statement for statement in statements if _is_prefix(statement.table, path)),
        key=lambda statement: sum(_is_prefix(path[:length], statement.path) for length in range(len(path))),
        default=None,
    )
    if anchor:
        pair = f"{'.'.join(map(_format_key, path[len(anchor.table) :]))} = {_format_value(value)}"
        text = text[: anchor.line_end] + detect_newline(text) + pair + text[anchor.line_end :]
    return _verify_edit(text, expected, path)


def remove_value(text: str, path: KeyPath) -> str:
    """Remove the key or table at `path`. Comments between and after its statements are kept."""
    expected, statements = _build_expected(text, path, None), list(_split_statements(text))
    removed = [statement for statement in statements if _is_prefix(path, statement.path)]
    if not removed:
        return _verify_edit(_rewrite_enclosing_pair(text, statements, path, expected) or text, expected, path)
    for statement in reversed(removed):
        head, tail = text[: statement.start], text[statement.end :].lstrip(" \t")
        if not tail.startswith("#"):
            if head.removeprefix(_BOM):
                head = re.sub(r"(?:\r?\n){1,2}\Z", "", head)
            else:
                tail = tail.lstrip("\r\n")
        text = head + tail
    return _verify_edit(text, expected, path)


def _rewrite_enclosing_pair(
    text: str, statements: list[_TomlStatement], path: KeyPath, expected: dict[str, Any]
) -> str | None:
    for statement in statements:
        if statement.value_start is not None and _is_prefix(statement.path, path):
            value: Any = expected
            for key in statement.path:
                value = value[key]
            return text[: statement.value_start] + _format_value(value) + text[statement.end :]
    return None


def _build_expected(text: str, path: KeyPath, value: object) -> dict[str, Any]:
    """Return the parsed document with `value` at `path`. `None` deletes it."""
    document = parse_document(text)
    parent: Any = document
    try:
        for key, next_key in pairwise(path):
            parent = parent[key] if isinstance(key, int) else parent.setdefault(key, [] if next_key == 0 else {})
        if value is None:
            del parent[path[-1]]
        elif isinstance(parent, list) and path[-1] == len(parent):
            parent.append(value)
        else:
            parent[path[-1]] = value
    except (AttributeError, LookupError, TypeError) as error:
        raise _build_error(path) from error
    return document


def _verify_edit(text: str, expected: dict[str, Any], path: KeyPath) -> str:
    with suppress(InboxError):
        if _drop_empty_values(parse_document(text)) == _drop_empty_values(expected):
            return text
    raise _build_error(path)


def _build_error(path: KeyPath) -> InboxError:
    return InboxError(f"cannot edit `{path[0]}` in its current form; give each entry a separate [table] header")


def _drop_empty_values(value: Any) -> Any:
    """Remove empty tables and arrays from `value`: a table without a header disappears with its last key."""
    if not isinstance(value, dict):
        return value
    return {
        key: pruned_child for key, child in value.items() if (pruned_child := _drop_empty_values(child)) not in ({}, [])
    }


def _split_statements(text: str) -> Iterator[_TomlStatement]:
    table: KeyPath = ()
    array_lengths = Counter[KeyPath]()
    start = int(text.startswith(_BOM))
    for terminator in re.finditer(r"\r?\n|\Z", text):
        source = text[start : terminator.start()]
        parsed = _try_parse(source)
        if parsed is None:
            continue
        if parsed:
            comment_index = next(
                (match.start() for match in re.finditer("#", source) if _try_parse(source[: match.start()])), None
            )
            end = start + len(source[:comment_index].rstrip())
            if source.lstrip().startswith("["):
                table = _get_key_path(parsed)
                if source.lstrip().startswith("[["):
                    array_lengths[table] += 1
                    table = (*table, array_lengths[table] - 1)
                yield _TomlStatement(table, table, start, None, end, terminator.start())
            elif key := _KEY.match(source):
                path = table + _get_key_path(tomllib.loads(f"{key[0]}0"))
                yield _TomlStatement(table, path, start, start + key.end(), end, terminator.start())
        start = terminator.end()


def _try_parse(source: str) -> dict[str, Any] | None:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(source)
    return None


def _get_key_path(value: object) -> KeyPath:
    if not (isinstance(value, dict) and value):
        return ()
    [(key, nested)] = value.items()
    return (key, *_get_key_path(nested))


def _is_prefix(prefix: KeyPath, path: KeyPath) -> bool:
    return path[: len(prefix)] == prefix


def _parse_float(source: str) -> float:
    """Containers compare by identity first, so one shared NaN lets two documents be equal."""
    return _NAN if source.endswith("nan") else float(source)


def _format_key(key: str | int) -> str:
    return str(key) if re.fullmatch(r"[A-Za-z0-9_-]+", str(key)) else _format_value(key)


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_format_key(key)} = {_format_value(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)
