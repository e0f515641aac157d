"""Typed access to a record's fields. A field of another type is treated as absent, so the record stays usable."""

import json
from typing import Any

Fields = dict[str, Any]


def get_text(fields: Fields, name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""


def get_identifier(fields: Fields, name: str) -> str:
    """Return a string or integer field as a string."""
    value = fields.get(name)
    return str(value) if type(value) in (str, int) else ""


def get_integer(fields: Fields, name: str) -> int | None:
    value = fields.get(name)
    return value if type(value) is int and abs(value) < 1 << 63 else None


def get_object(fields: Fields, name: str) -> Fields:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def filter_items[T](value: object, item_type: type[T]) -> list[T]:
    """Return the elements of `item_type` in `value`, or none if `value` is not a list."""
    return [item for item in value if isinstance(item, item_type)] if isinstance(value, list) else []


def get_objects(fields: Fields, name: str) -> list[Fields]:
    return filter_items(fields.get(name), dict)


def parse_object(text: str) -> Fields:
    """Decode a JSON object that a record holds as a string. Any other text gives an empty object."""
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}
