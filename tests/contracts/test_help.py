"""The commands, arguments, options, metavars, choices and defaults that `--help` lists."""

import re
import shlex
from functools import cache

import pytest
import typer

from agent_inbox.cli.app import app
from tests.contracts.golden_files import assert_golden
from tests.support.home import Home

HIDDEN_COMMANDS = ["send-held"]


def parse_help(text):
    """Return the lines of `text` without their descriptions, and the names of its subcommands."""
    lines, subcommands = [], []
    for section in text.split("\n\n"):
        heading, _, body = section.partition("\n")
        if heading.startswith("Usage:"):
            lines.append(" ".join(section.split()))
        if not re.fullmatch(r"[\w ]+:", heading) or heading == "Examples:":
            continue
        for entry in re.split(r"\n(?=  \S)", body):
            signature = re.split(r"\s{2,}", entry.strip())[0]
            constraints = re.findall(r"(?:One of: [\w, ]+|Default: \w+)\.", " ".join(entry.split()))
            lines.append(" ".join([" ", signature, *constraints]))
            if heading not in ("Arguments:", "Options:"):
                subcommands.append(signature)
    return lines, subcommands


@pytest.fixture(scope="module")
def read_help_pages(tmp_path_factory):
    """Return a function that gives the help of every visible command at a width, by command."""
    home = Home(tmp_path_factory.mktemp("home"))

    def iter_pages(width, *command):
        yield command, (text := home.run_text(*command, "--help", COLUMNS=str(width)))
        for name in parse_help(text)[1]:
            yield from iter_pages(width, *command, name)

    return cache(lambda width: dict(iter_pages(width)))


def test_help_structure_of_every_command(home, read_help_pages):
    pages = [*read_help_pages(80).values(), home.run_text(*HIDDEN_COMMANDS, "--help")]
    assert_golden("help.txt", [line for page in pages for line in parse_help(page)[0]])


@pytest.mark.parametrize("width", [45, 80])
def test_help_fits_the_width_with_whole_summaries_and_no_python_type(read_help_pages, width):
    pages = read_help_pages(width)
    for command, text in pages.items():
        assert max(map(len, text.splitlines())) <= width, text
        assert not re.search(r"<\w|\bNone\b|\b(str|int|float|bool)\b|list\[", text), text
        if command:
            summary = " ".join(text.partition("\n\n")[0].split()).removesuffix(".")
            assert f"{command[-1]} {summary}" in " ".join(pages[command[:-1]].split())


def test_every_command_has_examples_that_parse(read_help_pages):
    for command, text in read_help_pages(45).items():
        examples = re.findall(
            r"^  \$ .*?agent-inbox ?(.*?)(?: [|<>&].*|\)\")?$", text.replace("\\\n", ""), re.MULTILINE
        )
        assert examples, command
        for example in examples:
            target, arguments, context = typer.main.get_command(app), shlex.split(example), None
            while arguments and arguments[0] in getattr(target, "commands", ()):
                context = target.make_context("group", arguments[:1], parent=context)
                target = target.get_command(context, arguments.pop(0))
            target.make_context("command", arguments, parent=context)
