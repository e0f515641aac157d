"""Inferring from a shell command's text which files it writes. Such a write makes an earlier test result stale."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise

from agent_inbox.discovery.edits import resolve_path
from agent_inbox.discovery.shell import SimpleCommand, split_command

# Commands that rewrite unnamed files under the working directory.
_TREE_WRITER = re.compile(
    r"(?:patch|apply_patch|go (?:fmt|generate|get|mod tidy)|cargo (?:fmt|fix)|dotnet format|mix format"
    r"|ruff format|black|isort|rustfmt"
    r"|(?:make|just|task|mise(?: run)?|npm run|(?:pnpm|yarn|bun)(?: run)?) (?:fmt|format|fix|lint:fix)"
    r"|(?:gofmt|goimports|prettier|clang-format)(?: \S+)* -[wi]|\S+(?: \S+)* --(?:fix|write|autocorrect)"
    r"|(?:npm|pnpm|yarn|bun|uv|poetry|cargo|bundle) (?:add|remove|uninstall|update)"
    r"|npm (?:i|install)(?: -\S+)* [^\s-]\S*"
    r"|find(?: \S+)* (?:-delete|(?:sed|perl) -\w*i\S*)"
    r"|git (?:-C \S+ )?(?:apply|am|merge|rebase|cherry-pick|revert|pull|mv|rm(?! .*--cached)|reset(?: \S+)* --hard"
    r"|restore(?! --staged)|(?:checkout|switch)(?!(?: -q| --quiet)? -[bBcC] \S+ $)|stash(?! list| show| drop| clear))) "
)
_CHECK_ONLY = frozenset({"--check", "--check-only", "--diff", "--dry-run", "--verify-no-changes", "--help", "--stat"})
_IN_PLACE_OPTION = re.compile(r"-[A-Za-z0]*i|--in-place")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl")
_LITERAL = r"""(?:\\?['"]([^'"\\\n]+)\\?['"]\s*(?=[,)]))"""
# Each match is one write. It has a group if the path is a literal.
_SCRIPT_WRITE = re.compile(
    rf"(?:Path\({_LITERAL}\))?\.write_(?:text|bytes)\(|\b(?:writeFile(?:Sync)?|File\.write)\({_LITERAL}?"
    rf"""|\bopen\((?:(?:{_LITERAL}|(?:[^(),]|\([^()]*\))+), *)?(?:mode=)?\\?['"](?:[wa][bt+]*|rb?\+)\\?['"]"""
)
_GENERATED = re.compile(
    r"(?:^|/)(?:__pycache__|\.\w+_cache|\.cache|\.venv|\.tox|\.git|node_modules|\.build)(?:/|$)"
    r"|^(?:\./)?(?:dist|build|target|htmlcov|coverage)(?:/|$)"
    r"|(?:\.(?:log|out|pyc|pid|coverage|egg-info)|coverage\.xml)$|^\$(?:\{?(?:TMP|TEMP|tmp|LOG|log)|\(|$)"
)


def list_directories(command: str, directory: str) -> list[str]:
    """Return the working directory of each simple command, if `command` starts in `directory`."""
    directories, previous_directory, directory_stack = [], directory, [directory]
    for simple in split_command(command):
        # A subshell's `cd` ends with it.
        directory_stack = [*directory_stack, *[directory_stack[-1]] * simple.depth][: simple.depth + 1]
        directories.append(directory_stack[-1])
        match simple.arguments:
            case ("cd", "-") | ("popd",):
                previous_directory, directory_stack[-1] = directory_stack[-1], previous_directory
            case ("cd" | "pushd", target):
                previous_directory = directory_stack[-1]
                directory_stack[-1] = resolve_path(_expand_home(target), directory_stack[-1])
    return directories


def find_writes(command: str, directory: str) -> list[tuple[int, str]]:
    """Return `(index, path)` for each path that `command` writes; `index` is that of the writing simple command."""
    writes = [
        (index, target)
        for index, simple in enumerate(split_command(command))
        for target in _list_targets(simple, command)
        if not _GENERATED.search(target)
    ]
    directories = list_directories(command, directory) if writes else []
    return [(index, resolve_path(_expand_home(target), directories[index])) for index, target in writes]


def is_tree_writer(simple: SimpleCommand) -> bool:
    return bool(_TREE_WRITER.match(simple.line)) and _CHECK_ONLY.isdisjoint(simple.arguments)


def _list_targets(simple: SimpleCommand, command: str) -> Iterator[str]:
    program, arguments = simple.program, simple.arguments[1:]
    operands = [argument for argument in arguments if argument and not argument.startswith("-")]
    # Within `[[ ]]`, `>` is a comparison operator.
    yield from () if program == "[[" else simple.output_paths
    if program in ("sed", "gsed", "perl") and any(map(_IN_PLACE_OPTION.match, arguments)):
        script_count = max(1, arguments.count("-e"))
        yield from [operand for operand in operands[script_count:] if operand != "{}"] or ["."]
    elif program in ("rm", "mv", "tee", "touch", "truncate", "sponge"):
        yield from operands
    elif program in ("cp", "ln", "install", "rsync"):
        yield from operands[-1:]
    elif program in ("curl", "wget"):
        option = "-o" if program == "curl" else "-O"
        yield from (path for name, path in pairwise(arguments) if name == option and path != "-")
    elif is_tree_writer(simple):
        is_name_filtered = program == "find" and any(map(_GENERATED.search, operands))
        yield from () if is_name_filtered else (".",)
    elif _INTERPRETER.fullmatch(program):
        yield from (write[write.lastindex] if write.lastindex else "." for write in _SCRIPT_WRITE.finditer(command))


def _expand_home(path: str) -> str:
    path = re.sub(r"\A\$\{?HOME\b\}?", "~", path)
    return os.path.expanduser(path) if path.partition("/")[0] == "~" else path
