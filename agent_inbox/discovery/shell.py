"""Splitting a recorded shell command into simple commands. Nothing is expanded or executed."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

_MAX_CHARACTERS = 20_000
_MAX_NESTING = 4
_HEREDOC = re.compile(r"""(<<-?\s*['"]?(\w+)['"]?[^\n]*)\n.*?^\s*\2$""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(
    r"""\#[^\n]*
    |(?P<redirection>\d*(?:&>>?|>[>&|]?|<<?[<&-]?))
    |(?P<operator>&&|\|[|&]?|[;&\n])
    |(?P<word>(?:[^\s;&|()<>'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++)
    |(?P<parenthesis>[()])
    |(?P<unclosed>['"])""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_OUTPUT_REDIRECTIONS = frozenset({">", ">>", ">|", "1>", "1>>", "&>", "&>>"})
_LAUNCHER = re.compile(
    r"(?:\w+=\S*|env|time|nice|nohup|sudo|exec|command(?! -[vV] )|xvfb-run|npx|bunx|uvx|cross-env|xargs"
    r"|g?timeout(?: -\S+)* \S+|do|then|else|if|!|\{|python[\d.]*(?: -[^m]\S*)* -m"
    r"|(?:uv|poetry|pipenv|pdm|hatch|pixi|coverage) run(?: -m)?|(?:pnpm|yarn|npm|bundle) (?:exec|dlx)"
    r"|mise (?:exec|x)(?: \S+@\S+)*|(?:pnpm|yarn)(?= (?:jest|vitest|mocha|prettier|eslint))"
    r"|--(?:with|extra|group|python|project|directory|package) \S+|-\S*) "
)


class SimpleCommand(NamedTuple):
    arguments: tuple[str, ...]
    """From the program's base name on, without launchers such as `env` or `uv run`."""
    tokens: tuple[str, ...]
    """As written, without quoting and redirections."""
    operator: str
    """The control operator that follows it: `&&`, `||`, `|`, `&` or `;`."""
    output_paths: tuple[str, ...]
    """The targets of its standard output."""
    depth: int
    """The number of subshells around it."""

    @property
    def program(self) -> str:
        return self.arguments[0] if self.arguments else ""

    @property
    def line(self) -> str:
        """`arguments` for a regular expression, each followed by one space."""
        return _join_tokens(self.arguments)


@lru_cache(16)
def split_command(command: str, nesting: int = 0) -> tuple[SimpleCommand, ...]:
    """Return the simple commands in `command`, or none if its quoting is unbalanced."""
    text = _HEREDOC.sub(r"\1", command) if "<<" in command else command
    commands: list[SimpleCommand] = []
    tokens, output_paths, redirection = list[str](), list[str](), None
    depth = first_token_depth = 0
    for match in _TOKEN.finditer(text[:_MAX_CHARACTERS].replace("\\\n", " ") + "\n"):
        match match.lastgroup:
            case "unclosed":
                return ()
            case "parenthesis":
                depth = depth + 1 if match[0] == "(" else max(depth - 1, 0)
            case "redirection":
                redirection = match[0]
            case "word":
                unquoted_token = _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], match[0])
                if redirection is None:
                    first_token_depth = first_token_depth if tokens else depth
                    tokens.append(unquoted_token)
                elif redirection in _OUTPUT_REDIRECTIONS:
                    output_paths.append(unquoted_token)
                redirection = None
            case "operator" if tokens or output_paths:
                operator = {"\n": ";", "|&": "|"}.get(match[0], match[0])
                arguments = _strip_launchers(tokens)
                simple = SimpleCommand(arguments, tuple(tokens), operator, tuple(output_paths), first_token_depth)
                commands += _expand_inline_script(simple, nesting)
                tokens, output_paths = [], []
    return tuple(commands)


def _expand_inline_script(command: SimpleCommand, nesting: int) -> tuple[SimpleCommand, ...]:
    match command.arguments:
        case ("sh" | "bash" | "zsh" | "dash", "-c" | "-lc", script) if nesting < _MAX_NESTING:
            inner = [
                simple._replace(depth=simple.depth + command.depth + 1) for simple in split_command(script, nesting + 1)
            ]
            if inner:
                output_paths = inner[-1].output_paths + command.output_paths
                return (*inner[:-1], inner[-1]._replace(operator=command.operator, output_paths=output_paths))
    return (command,)


def _strip_launchers(tokens: list[str]) -> tuple[str, ...]:
    while tokens:
        tokens = [tokens[0] if "=" in tokens[0] else os.path.basename(tokens[0]), *tokens[1:]]
        if not (launcher := _LAUNCHER.match(_join_tokens(tokens[:12]))):
            break
        tokens = tokens[launcher[0].count(" ") :]
    return tuple(tokens)


def _join_tokens(tokens: list[str] | tuple[str, ...]) -> str:
    return " ".join([token if token.isalnum() else "_".join(token.split()) or "_" for token in tokens]) + " "
