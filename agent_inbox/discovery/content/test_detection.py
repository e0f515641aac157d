"""Detecting test commands, and deriving their status from exit code and output, never from the agent's messages."""

import re
from collections.abc import Sequence

from agent_inbox.discovery.content.call_index import TestCommand
from agent_inbox.discovery.shell import SimpleCommand, split_command
from agent_inbox.discovery.shell_edits import is_tree_writer
from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import strip_ansi

_TEST_TASK = r"(?:[\w-]*:)*tests?(?:[-_:]\S+)?"
_RUNNER = re.compile(
    r"(?:pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|ava|playwright test|node --test|rspec|phpunit|ctest"
    r"|gotestsum|(?:deno|go|dotnet|swift|mix|dart|flutter|rails|bazel|bazelisk|hatch) test"
    r"|(?:npm|pnpm|yarn|bun)(?: -\S+(?: (?!test|run)[^\s-]\S*)?)* (?:t|(?:run(?:-script)? )?test[:\w-]*)"
    r"|cargo(?: \+\S+)? (?:t|test|nextest)|g?make(?: \S+)* (?:tests?|check)(?:[-_]\S+)?"
    rf"|(?:just|task|rake|composer|(?:mise|turbo|nx)(?: run)?)(?: -\S+)* {_TEST_TASK}"
    rf"|(?:gradlew?|mvnw?|sbt)(?: \S+)* {_TEST_TASK}|(?:(?:ba)?sh (?:\S*/)?)?(?:run[-_]?)?tests?\.sh) "
)
_NON_TEST_INVOCATION = re.compile(
    r"\S+ (?:\S+ )*?(?:--(?:help|version|collect-only|co|list|list-?[tT]ests|no-run|dry-run|dry|showConfig)|-h) "
    r"|py\.?test (?:\S+ )*?(?:-V+|--(?:fixtures(?:-per-test)?|funcargs|markers|setup-plan|setup-only|cache-show)) "
    r"|g?make (?:\S+ )*?(?:-[a-z]*[nqtp][a-z]*|--(?:just-print|recon|question|touch)) "
    r"|[tn]ox (?:(?:\S+ )*?(?:-[la]v?|--(?:notest|listenvs\S*|showconfig|install-only|list-sessions))|list|config) "
    r"|(?:jest|vitest|mocha) (?:list|init|(?:\S+ )*?(?:-[vV]|--(?:clearCache|init))) "
    r"|go test (?:\S+ )*?-(?:c|n|list\S*) |cargo nextest (?:list|archive) |dotnet test (?:\S+ )*?-t |ctest -N "
    r"|(?:just|task|mise|rake) (?:\S+ )*?(?:-[nlT]|--(?:show|summary)) "
    r"|(?:gradlew?|mvnw?) (?:\S+ )*?(?:-m|-x \S*test|-DskipTests(?:=true)?|-Dmaven\.test\.skip(?:=true)?) "
)
_SETUP_PROGRAMS = frozenset({"cd", "pushd", "export", "source", ".", "set", "unset"})
# A summary in the output of these programs was printed by an earlier run.
_NON_RUNNERS = _SETUP_PROGRAMS | frozenset(
    "[ [[ } awk basename bat cat command cp curl cut date diff dirname done echo egrep fd fi file find for gh git glab"  # noqa: SIM905
    " grep head journalctl jq less ls mkdir more mv nl pgrep printf ps pwd read rg rm sed"
    " sleep sort stat tac tail tee test"
    " touch tr tree true type uniq wait wc wget which while yq zcat".split()
)
# Git hooks and `find -exec` run other programs.
_INDIRECT_RUNNER = re.compile(r"git (?:commit|push) |find .* -exec (?!cat|grep|head|tail)")
_INLINE_SCRIPT = re.compile(r"(?:python[\d.]*|node|ruby|perl) -[ce] (?!.*(?:pytest|unittest))")
_FILE_PRINTERS = frozenset({"cat", "bat", "tac", "head", "tail", "less", "sed", "awk", "grep", "rg", "gh", "curl"})
_GIT_PRINTER = re.compile(r"git (?:log|show|diff) ")
_HEAD = re.compile(r"head (?:-n ?|-)?(\d{1,9})?")
_FAILURE_FILTER = re.compile(r"(?:e?grep|rg) (?!.*(?:-\w*v|(?i:fail|error)))")
_LOG_VIEWER = re.compile(r"(?:docker|podman|kubectl|tmux)(?: \S+)* (?:logs|capture-pane) ")
_NOT_STARTED = re.compile(
    r"\b(?:cd|pushd|source):(?:\d+:)? .*(?:[Nn]o such file|can't cd|[Nn]ot a directory)"
    r"|^(?:\S*sh|\(eval\)|env|\.)(?::\d+)?: .*(?:not found|[Nn]o such file|[Pp]ermission denied)"
    r"|^\S*python[\d.]*: No module named|Failed to spawn|[Mm]issing script|[Cc]ommand \S+ not found"
    r"|No rule to make target|No targets specified|[Nn]o task .* found|does not contain recipe|No justfile found"
    r"|Task \S+ (?:does not exist|not found)|[Cc]ould not (?:find|read) \W?(?:Cargo\.toml|package\.json)"
    r"|go\.mod file not found|does not contain (?:main module|modules listed)|cannot find main module"
    r"|^ERROR: (?:file or directory )?not found|unrecognized arguments|no POM in this directory"
    r"|No test(?:s| files) found|no tests ran|NO TESTS RAN|[Cc]ommand timed out|g?make.*Error 12[67]$",
    re.MULTILINE,
)
_NO_TESTS = re.compile(r"no test(?:s ran|s to run| files)|\b(?:Ran|running) 0 tests|No tests found|Nothing to be done")
# From 124 on, the status is that of `timeout`, of the shell, or of a signal.
_RUNNER_FAILURE_CODES = range(1, 124)
_SCANNED_CHARACTERS = 4_000


def parse_test_command(command: str, configured_commands: Sequence[str] = ()) -> TestCommand | None:
    """Return `None` if `command` cannot run tests. `configured_commands` holds the first words of other runners."""
    simple_commands = split_command(command)
    candidates = {index: simple for index, simple in enumerate(simple_commands) if _can_run_tests(simple)}
    configured_indexes = [index for index, simple in candidates.items() if _is_configured(simple, configured_commands)]
    runner_indexes = [
        index
        for index, simple in candidates.items()
        if (index in configured_indexes or _RUNNER.match(simple.line)) and not _NON_TEST_INVOCATION.match(simple.line)
    ]
    if not runner_indexes and (not candidates or _is_printing_earlier_output(simple_commands)):
        return None
    pipeline = list(range(max(runner_indexes or candidates), len(simple_commands)))
    last_index = next((index for index in pipeline if simple_commands[index].operator != "|"), pipeline[-1])
    stages = simple_commands[pipeline[0] : last_index + 1]
    max_lines = next((int(head[1] or 10) for stage in stages if (head := _HEAD.match(stage.line))), None)
    # A filter that drops failure lines can hide a failure, as `head` can.
    max_lines = 0 if any(_FAILURE_FILTER.match(stage.line) for stage in stages) else max_lines
    log_path = next((path for path in stages[0].output_paths if not path.startswith("/dev/")), None)
    if not runner_indexes:
        return TestCommand(last_index, max_lines=max_lines)
    first_index, operators = min(runner_indexes), [simple.operator for simple in simple_commands]
    has_pipefail = any(simple.program == "set" and "pipefail" in simple.tokens for simple in simple_commands)
    is_status_visible = (
        set(operators[first_index:-1]) <= ({"&&", "|"} if has_pipefail else {"&&"})
        and operators[-1] != "&"
        and "||" not in operators[:first_index]
    )
    other_programs = {
        simple.program
        for index, simple in enumerate(simple_commands)
        if index not in runner_indexes and (index > first_index or simple.operator == "&&")
    }
    return TestCommand(
        last_index,
        is_known_runner=True,
        is_status_visible=is_status_visible,
        is_failure_attributable=is_status_visible and other_programs <= _SETUP_PROGRAMS,
        ends_with_runner=runner_indexes[-1] == len(simple_commands) - 1,
        has_later_program=max(candidates) > last_index,
        max_lines=max_lines,
        log_path=log_path,
        is_configured=bool(configured_indexes),
    )


def derive_test_status(
    command: TestCommand, exit_code: int | None, reported_status: TestRunStatus | None, output: str
) -> TestRunStatus | None:
    """Return the test status, or `None` if `command` was not a test run. `reported_status` comes from its summary."""
    if reported_status is TestRunStatus.FAILED or not (reported_status or command.is_known_runner):
        return reported_status
    text = strip_ansi(f"{output[:_SCANNED_CHARACTERS]}\n{output[-_SCANNED_CHARACTERS:]}")
    if exit_code and command.is_failure_attributable:
        has_run = exit_code in _RUNNER_FAILURE_CODES and not _NOT_STARTED.search(text)
        return TestRunStatus.FAILED if has_run else TestRunStatus.UNKNOWN
    # After one suite has passed, another may have failed to start, or be missing from the output.
    is_truncated = command.max_lines is not None and output.rstrip().count("\n") + 1 >= command.max_lines
    if is_truncated or (exit_code and (command.ends_with_runner or not command.is_known_runner)):
        return TestRunStatus.UNKNOWN
    is_exit_code_conclusive = command.is_configured and command.is_status_visible and not _NO_TESTS.search(text)
    return reported_status or (
        TestRunStatus.PASSED if exit_code == 0 and is_exit_code_conclusive else TestRunStatus.UNKNOWN
    )


def _can_run_tests(simple: SimpleCommand) -> bool:
    if not simple.program or simple.program in _NON_RUNNERS:
        return bool(_INDIRECT_RUNNER.match(simple.line))
    is_writer = is_tree_writer(simple) and not _RUNNER.match(simple.line)
    return not (is_writer or _LOG_VIEWER.match(simple.line) or _INLINE_SCRIPT.match(simple.line))


def _is_printing_earlier_output(simple_commands: Sequence[SimpleCommand]) -> bool:
    """Return whether a pipeline starts by printing a file that this command did not write."""
    written_paths = {path for simple in simple_commands for path in simple.output_paths}
    operators = (";", *(simple.operator for simple in simple_commands))
    return any(
        (simple.program in _FILE_PRINTERS or _GIT_PRINTER.match(simple.line))
        and operator != "|"
        and not simple.output_paths
        and written_paths.isdisjoint(simple.arguments)
        and not any(argument.startswith("-i") for argument in simple.arguments)
        for operator, simple in zip(operators, simple_commands, strict=False)
    )


def _is_configured(simple: SimpleCommand, configured_commands: Sequence[str]) -> bool:
    """Return whether `simple` starts with one of `configured_commands`, which may include any of its launchers."""
    starts = range(len(simple.tokens) - len(simple.arguments) + 1)
    prefixes = filter(None, (tuple(command.split()) for command in configured_commands))
    return any(simple.tokens[start : start + len(prefix)] == prefix for prefix in prefixes for start in starts)
