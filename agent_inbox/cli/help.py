"""Rendering `--help`. Text is wrapped to the terminal, and never truncated."""

import inspect
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from agent_inbox.cli.examples import EXAMPLES

_MAX_WIDTH = 100
_MAX_TERM_WIDTH = 24
_MIN_DESCRIPTION_WIDTH = 30
_INDENT = "  "
_SHELL_WORD = re.compile(r"""(?:[^\s'"]|'[^']*'|"[^"]*")+""")
_TYPER_DESCRIPTIONS = {
    "--help": "Show this help.",
    "--install-completion": "Install Tab completion for this shell.",
    "--show-completion": "Print the completion script instead.",
}

type _Row = tuple[str, str]


def format_help(command: Any, context: Any) -> str:
    """Return the help of `command`. A group supplies its commands through `list_sections`."""
    width = max(min(shutil.get_terminal_size().columns, _MAX_WIDTH), 20)
    parameters = [parameter for parameter in command.get_params(context) if not parameter.hidden]
    arguments = [parameter for parameter in parameters if parameter.param_type_name == "argument"]
    command_sections = command.list_sections(context) if hasattr(command, "list_sections") else {}
    usage = [context.command_path, "[OPTIONS]", *map(_format_argument_usage, arguments)]
    if command_sections:
        usage.append("[COMMAND]" if command.invoke_without_command else "COMMAND")
    blocks = [_wrap_text(paragraph, width) for paragraph in inspect.cleandoc(command.help or "").split("\n\n")]
    blocks.append(_wrap_text(f"Usage: {' '.join(usage)}", width, subsequent_indent=_INDENT * 2))
    # All sections of commands share one column.
    name_width = max((len(name) for commands in command_sections.values() for name in commands), default=0)
    for heading, commands in command_sections.items():
        rows = [(name, get_summary(subcommand)) for name, subcommand in commands.items()]
        blocks.append([_format_heading(heading), *_format_rows(rows, name_width, width)])
    for heading, rows in (
        ("Arguments", [(argument.metavar, _describe_parameter(argument)) for argument in arguments]),
        ("Options", [_build_option_row(parameter) for parameter in parameters if parameter not in arguments]),
    ):
        if rows:
            term_width = max((len(term) for term, _ in rows if len(term) <= _MAX_TERM_WIDTH), default=0)
            blocks.append([_format_heading(heading), *_format_rows(rows, term_width, width)])
    if examples := EXAMPLES.get(context.command_path.partition(" ")[2]):
        blocks.append([_format_heading("Examples"), *_format_examples(examples, width)])
    if command_sections:
        blocks.append(_wrap_text(f"`{context.command_path} COMMAND --help` describes a command.", width))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def get_summary(command: Any) -> str:
    """Return the first paragraph of the help of `command`, without its full stop."""
    return " ".join((command.help or "").partition("\n\n")[0].split()).removesuffix(".")


def _wrap_text(text: str, width: int, **indents: Any) -> list[str]:
    return textwrap.wrap(" ".join(text.split()), width, break_on_hyphens=False, break_long_words=False, **indents)


def _format_heading(heading: str) -> str:
    return f"\x1b[1m{heading}:\x1b[0m" if sys.stdout.isatty() else f"{heading}:"


def _format_argument_usage(argument: Any) -> str:
    usage = argument.metavar if argument.required else f"[{argument.metavar}]"
    return f"{usage}..." if argument.nargs != 1 else usage


def _build_option_row(option: Any) -> _Row:
    names = ", ".join((*sorted(option.opts, key=len), *option.secondary_opts))
    return names if option.is_flag else f"{names} {option.metavar}", _describe_parameter(option)


def _describe_parameter(parameter: Any) -> str:
    sentences = [next(filter(None, map(_TYPER_DESCRIPTIONS.get, parameter.opts)), parameter.help)]
    if choices := parameter.type_descriptor.choices:
        sentences.append(f"One of: {', '.join(map(str, choices))}.")
    if parameter.default and not isinstance(parameter.default, bool):
        sentences.append(f"Default: {parameter.default}.")
    return " ".join(filter(None, sentences))


def _format_rows(rows: Sequence[_Row], term_width: int, width: int) -> Iterator[str]:
    """Yield each description beside its term, or below it if the term is too long or the terminal too narrow."""
    indent = " " * (term_width + 2 * len(_INDENT))
    is_stacked = width - len(indent) < _MIN_DESCRIPTION_WIDTH
    if is_stacked:
        indent = _INDENT * 3
    for term, description in rows:
        first_indent = f"{_INDENT}{term}".ljust(len(indent))
        if is_stacked or len(term) > term_width:
            yield f"{_INDENT}{term}"
            first_indent = indent
        yield from _wrap_text(description, width, initial_indent=first_indent, subsequent_indent=indent)


def _format_examples(examples: Sequence[tuple[str, str]], width: int) -> Iterator[str]:
    for description, command_line in examples:
        yield from _wrap_text(description, width, initial_indent="  # ", subsequent_indent="  # ")
        # A continuation is escaped, so that a wrapped example can still be pasted.
        line, words = f"{_INDENT}$", _SHELL_WORD.findall(command_line)
        for index, word in enumerate(words, 1):
            if index > 1 and len(f"{line} {word}") > width - (0 if index == len(words) else 2):
                yield f"{line} \\"
                line = " " * 5
            line += f" {word}"
        yield line
