"""Edit JSON text in place. Layout, comments, string escapes and a BOM outside the edited value are preserved."""

import json
import re
from typing import Any, NamedTuple

from agent_inbox.errors import InboxError

KeyPath = tuple[str | int, ...]

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_TRIVIA = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*+", re.DOTALL)
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})", re.DOTALL)
_STRING_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)
_DECODER = json.JSONDecoder()


class _JsonNode(NamedTuple):
    value: Any
    start: int
    end: int
    members: list[_JsonMember]


class _JsonMember(NamedTuple):
    key: str | int
    start: int
    node: _JsonNode
    comma_index: int | None


def parse_object(text: str) -> dict[str, Any]:
    """Parse a JSON object, accepting comments and trailing commas. Blank `text` is an empty object."""
    value = _parse_document(text).value if text.strip("\ufeff \t\r\n") else {}
    if not isinstance(value, dict):
        raise InboxError("not a JSON object")
    return value


def find_comments(text: str) -> list[str]:
    return list(filter(None, _STRING_OR_COMMENT.findall(text)))


def set_value(text: str, path: KeyPath, value: object) -> str:
    """Set the value at `path`, creating missing parent objects. A new key is inserted first in its object."""
    node = _parse_document(text)
    for depth, key in enumerate(path):
        member = _find_member(node, key)
        if member is None:
            if not isinstance(node.value, dict):
                raise InboxError(f"`{'.'.join(map(str, path[:depth]))}` is not a JSON object")
            for nested_key in reversed(path[depth + 1 :]):
                value = {nested_key: value}
            return _insert_member(text, node, depth, f"{json.dumps(key)}: {json.dumps(value)}")
        node = member.node
    return text if node.value == value else text[: node.start] + json.dumps(value) + text[node.end :]


def prepend_item(text: str, path: KeyPath, value: object) -> str:
    """Insert `value` first in the array at `path`."""
    return _insert_member(text, _find_node(text, path), len(path), json.dumps(value))


def splice_string(text: str, path: KeyPath, start: int, end: int, replacement: str) -> str:
    """Replace the characters `start:end` of the decoded string at `path`."""
    node = _find_node(text, path)
    offsets = [match.start() for match in _STRING_CHARACTER.finditer(text, node.start + 1, node.end)]
    return text[: offsets[start]] + json.dumps(replacement)[1:-1] + text[offsets[end] :]


def remove_value(text: str, path: KeyPath) -> str:
    """Remove the member at `path` and its separator. Comments inside it are kept."""
    parent = _find_node(text, path[:-1])
    member = _find_member(parent, path[-1])
    assert member
    head, tail = text[: member.start], text[member.node.end :]
    if member.comma_index is not None:
        tail = text[member.node.end : member.comma_index] + text[member.comma_index + 1 :]
    elif len(parent.members) > 1 and (comma_index := parent.members[-2].comma_index):
        head = head[:comma_index] + head[comma_index + 1 :]
    newline = detect_newline(text)
    head = newline.join((head.rstrip(), *find_comments(text[member.start : member.node.end])))
    # A line comment at the end of `head` would otherwise extend over `tail`.
    ends_in_comment = any(
        comment.startswith("//") and head.endswith(comment.rstrip()) for comment in find_comments(head)[-1:]
    )
    return head + (newline if ends_in_comment and not tail.startswith(("\r", "\n")) else "") + tail


def detect_newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _insert_member(text: str, parent: _JsonNode, depth: int, source: str) -> str:
    inserted = f"{detect_newline(text)}{'  ' * (depth + 1)}{source}{',' if parent.members else ''}"
    return text[: parent.start + 1] + inserted + text[parent.start + 1 :]


def _find_member(node: _JsonNode, key: str | int) -> _JsonMember | None:
    """Return the last member named `key`, which is the effective one among duplicates."""
    return next((member for member in reversed(node.members) if member.key == key), None)


def _find_node(text: str, path: KeyPath) -> _JsonNode:
    node = _parse_document(text)
    for key in path:
        member = _find_member(node, key)
        assert member
        node = member.node
    return node


def _parse_document(text: str) -> _JsonNode:
    try:
        node = _parse_node(text, _skip_trivia(text, 0))
        if (end := _skip_trivia(text, node.end)) < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except (ValueError, RecursionError) as error:
        raise InboxError(f"not valid JSON: {error}") from error
    return node


def _skip_trivia(text: str, index: int) -> int:
    match = _TRIVIA.match(text, index)
    assert match
    return match.end()


def _parse_node(text: str, start: int) -> _JsonNode:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closer is None:
        value, end = _DECODER.raw_decode(text, start)
        return _JsonNode(value, start, end, [])
    members: list[_JsonMember] = []
    index = _skip_trivia(text, start + 1)
    while not text.startswith(closer, index):
        if members and members[-1].comma_index is None:
            raise json.JSONDecodeError("Expecting ',' delimiter", text, index)
        member_start, key = index, len(members)
        if closer == "}":
            key, index = _DECODER.raw_decode(text, index)
            index = _skip_trivia(text, index)
            if not (text.startswith('"', member_start) and text.startswith(":", index)):
                raise json.JSONDecodeError("Expecting a property name and ':'", text, member_start)
            index = _skip_trivia(text, index + 1)
        node = _parse_node(text, index)
        index = _skip_trivia(text, node.end)
        has_comma = text.startswith(",", index)
        members.append(_JsonMember(key, member_start, node, index if has_comma else None))
        index = _skip_trivia(text, index + has_comma)
    values = {member.key: member.node.value for member in members}
    return _JsonNode(values if closer == "}" else list(values.values()), start, index + 1, members)
