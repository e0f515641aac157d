"""Markdown as styled lines. Links, images, entities and HTML are shown verbatim, so that nothing is hidden."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from agent_inbox.text import sanitize_text
from agent_inbox.views.code import render_code, render_diff_rows
from agent_inbox.views.highlighting.cache import HIGHLIGHT_CACHE
from agent_inbox.views.highlighting.process import NO_HIGHLIGHT, Highlight, HighlightSource
from agent_inbox.views.lines import BLANK, Line, Span, render_heading, wrap_spans, wrap_text

_MAX_MARKDOWN_LENGTH = 20_000
_MARKUP_CHARACTERS = frozenset("#*`>_-~")


@cache
def _get_parser() -> MarkdownIt:
    return MarkdownIt("zero").enable(
        ["heading", "fence", "list", "blockquote", "hr", "emphasis", "backticks", "newline"]
    )


def render_markdown(text: str, width: int) -> tuple[Line, ...]:
    return _render_text(text, HIGHLIGHT_CACHE.get_highlights(_list_code_sources(text)), width)


@lru_cache(256)
def _parse_tokens(text: str) -> list[Token]:
    """Return no tokens for a `text` that is to be shown as it is."""
    text = sanitize_text(text).strip("\n")
    has_markup = len(text) <= _MAX_MARKDOWN_LENGTH and not _MARKUP_CHARACTERS.isdisjoint(text)
    return _get_parser().parse(text) if has_markup else []


@lru_cache(256)
def _list_code_sources(text: str) -> tuple[HighlightSource, ...]:
    """Return a source for each fenced block that names its language."""
    return tuple(
        HighlightSource(token.content.rstrip("\n"), language=language, is_diff=language == "diff")
        for token in _parse_tokens(text)
        if token.type == "fence" and (language := _get_language(token))
    )


def _get_language(fence: Token) -> str:
    return next(iter(fence.info.split()), "")


@lru_cache(256)
def _render_text(text: str, highlights: Sequence[Highlight], width: int) -> tuple[Line, ...]:
    tokens, text = _parse_tokens(text), sanitize_text(text).strip("\n")
    if tokens:
        lines = tuple(_render_blocks(tokens, iter(highlights), width))
        # The parser drops what is nested too deeply.
        if _extract_alphanumerics(text) == _extract_alphanumerics("".join(part for line in lines for part, _ in line)):
            return lines
    return wrap_text(text, width)


def _extract_alphanumerics(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _render_blocks(tokens: list[Token], highlights: Iterator[Highlight], width: int) -> Iterator[Line]:
    margins: list[list[str]] = []
    """For each open list item or quote: the prefix of its next line, and the prefix of its continuation lines."""
    style = ""
    for index, token in enumerate(tokens):
        if index and token.level == 0 and token.nesting >= 0:
            yield BLANK
        available_width = max(width - sum(len(margin[1]) for margin in margins), 8)
        lines: list[Line] = []
        match token.type:
            case "list_item_open":
                bullet = f"{token.info}{token.markup} " if token.info else "• "
                margins.append([bullet, " " * len(bullet)])
            case "blockquote_open":
                margins.append(["▎ ", "▎ "])
            case "list_item_close" | "blockquote_close":
                margins.pop()
            case "heading_open" | "heading_close":
                style = "bold accent" if token.nesting > 0 else ""
            case "inline":
                lines += wrap_spans(_render_inline(token, style), available_width)
            case "fence":
                lines += wrap_text(token.info, available_width, "muted") if token.info else ()
                lines += _render_fence(
                    token, next(highlights) if _get_language(token) else NO_HIGHLIGHT, available_width
                )
            case "hr":
                lines.append(render_heading("", available_width))
        for line in lines:
            yield (("".join(margin[0] for margin in margins), "muted"), *line)
            margins = [[continuation, continuation] for _, continuation in margins]


def _render_fence(fence: Token, highlight: Highlight, width: int) -> Iterator[Line]:
    code = fence.content.rstrip("\n")
    if _get_language(fence) == "diff":
        return (
            line for lines in render_diff_rows(code, highlight, width, sys.maxsize, is_numbered=False) for line in lines
        )
    return render_code(code, highlight, width)


def _render_inline(inline: Token, style: str) -> Iterator[Span]:
    depth = 0
    for token in inline.children or ():
        if token.type.startswith("em_") and token.nesting:
            # A single asterisk or underscore may be part of a pattern or a name.
            yield token.markup, style
        elif token.nesting:
            depth += token.nesting
            yield token.markup if token.markup == "__" else "", style
        elif token.type.endswith("break"):
            yield "\n", ""
        else:
            yield token.content, "accent" if token.type == "code_inline" else style or ("bold" if depth else "")
