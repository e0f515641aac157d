"""Assigning a style to each character of source code. Only the highlighting process imports this module."""

import fnmatch
import os
from collections.abc import Sequence
from functools import cache

from pygments.lexer import Lexer
from pygments.lexers import LEXERS, find_lexer_class
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

MAX_LINE_LENGTH = 1000
"""A longer line is generated or minified, and stays plain."""
_STYLES_BY_TOKEN = {
    Comment.PreprocFile: "string",
    Comment.Preproc: "keyword",
    Comment: "comment",
    Keyword.Constant: "number",
    Keyword.Type: "function",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "string",
    Number: "number",
    Name.Constant: "number",
    Name.Attribute: "function",
    Name.Builtin.Pseudo: "keyword",
    Name.Builtin: "function",
    Name.Class: "function",
    Name.Decorator: "function",
    Name.Exception: "function",
    Name.Function: "function",
    Name.Tag: "function",
    Generic.Heading: "keyword",
    Generic.Subheading: "keyword",
}
# Several lexers claim each of these extensions, or none does.
_LANGUAGES_BY_EXTENSION = {
    ".h": "cpp",
    ".hh": "cpp",
    ".html": "html",
    ".jsonc": "json",
    ".m": "objective-c",
    ".pl": "perl",
    ".r": "r",
    ".sql": "sql",
    ".svelte": "html",
    ".xml": "xml",
}


@cache
def find_lexer(path: str, language: str) -> Lexer | None:
    """Return the built-in lexer with the alias `language`, or else the one for `path`.

    Pygments' own lookup would scan for plugins, which reads the metadata of every installed distribution.
    """
    file_name = os.path.basename(path)
    alias = language.lower() or _LANGUAGES_BY_EXTENSION.get(os.path.splitext(file_name)[1].lower())
    names = [name for _, name, aliases, _, _ in LEXERS.values() if alias in aliases] or [
        name
        for _, name, _, patterns, _ in LEXERS.values()
        if any(_is_name_match(file_name or f"file.{alias}", pattern) for pattern in patterns)
    ]
    # A template lexer, such as `HTML+Django`, also claims the files of its host language.
    lexer_class = find_lexer_class(min(names, key=lambda name: "+" in name.strip("+"))) if names else None
    return lexer_class() if lexer_class else None


def _is_name_match(file_name: str, pattern: str) -> bool:
    """As `fnmatchcase`, but compiling a regular expression for only a few of the 900 patterns."""
    suffix = pattern.removeprefix("*")
    if any(character in suffix for character in "*?["):
        return fnmatch.fnmatchcase(file_name, pattern)
    return file_name == pattern or (suffix != pattern and file_name.endswith(suffix))


@cache
def _get_token_style(token_type: _TokenType) -> str:
    return next((style for parent_type, style in _STYLES_BY_TOKEN.items() if token_type in parent_type), "")


def compute_styles(lexer: Lexer | None, lines: Sequence[str]) -> list[list[str]]:
    """Return the style of each character of each of `lines`, which are consecutive."""
    lexed_lines = [line if len(line) <= MAX_LINE_LENGTH else "" for line in lines]
    text = "\n".join(lexed_lines) + "\n"
    styles = [""] * len(text)
    for start, token_type, value in lexer.get_tokens_unprocessed(text) if lexer else ():
        # A lexer that delegates to another one may report offsets relative to the delegated text.
        if (style := _get_token_style(token_type)) and text.startswith(value, start):
            styles[start : start + len(value)] = [style] * len(value)
    line_styles, start = [], 0
    for line, lexed_line in zip(lines, lexed_lines, strict=True):
        line_styles.append(styles[start : start + len(line)] if lexed_line else [""] * len(line))
        start += len(lexed_line) + 1
    return line_styles
