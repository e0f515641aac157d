"""The summaries that test runners print. A summary proves that tests ran, whatever command started the runner."""

import re

from agent_inbox.model.work import TestRunStatus
from agent_inbox.text import strip_ansi

_MAX_CHARACTERS = 20_000
# What mise, Maven, turbo, pnpm and Docker Compose put before each line of a task's output, and a file's line numbers.
_LINE_PREFIX = re.compile(r"^(?:\[[\w:.@/-]+\] |\S+[: ]test\S*: |[\w.-]+ +\| | *\d+→)", re.MULTILINE)
_SUMMARY_HINT = re.compile(r"pass|fail|\btests?\b|examples?,|specs?,|runs?,|^ok |error")
_N = r"[1-9]\d*"
_GRADLE_TEST = r"(?:test|test\w*UnitTest|(?:unit|integration|functional|e2e|jvm|js|connected\w*Android)Test)"

# For each runner: a summary in which at least one test passed, and one in which something failed.
_SUMMARIES = {
    "pytest": (
        rf"[= ]*{_N} passed\b[^\n]* in [\d.]+ ?s",
        rf"[= ]*(?:\d+ \w+, )*{_N} (?:failed|errors?)\b[^\n]* in [\d.]+ ?s",
    ),
    "unittest": (rf"Ran (?P<ran>{_N}) tests? in .*\n\nOK\b(?! \(skipped=(?P=ran)\))", r"FAILED \((?:failures|errors)="),
    "jest, vitest, pest": (
        rf"Tests:? +.*{_N} passed",
        rf"(?:Tests|Test Suites|Test Files):? +.*{_N} failed|Errors +{_N} errors?$",
    ),
    "mocha": (rf"{_N} passing \(", rf"{_N} failing$"),
    "node, bun": (rf"(?:[#ℹ] pass {_N}|{_N} pass)$", rf"(?:[#ℹ] (?:fail|cancelled) {_N}|{_N} fail)$"),
    "deno": (rf"ok \| {_N} passed", r"FAILED \| \d+ passed"),
    "ava, playwright": (
        rf"{_N} (?:tests? passed$|passed \([\d.]+m?[sm]\))",
        rf"{_N} (?:tests? failed$|failed\n +(?:\[|\S+:\d+:\d+ › ))",
    ),
    "karma": (rf"TOTAL: {_N} SUCCESS", rf"TOTAL: {_N} FAILED"),
    "cargo": (rf"test result: ok\. {_N} passed", r"test result: FAILED"),
    "nextest": (rf"Summary \[.* {_N} passed", rf"Summary \[.*{_N} failed"),
    "go": (
        r"ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?!.*no tests to run)|--- PASS: .*\nPASS$",
        r"--- FAIL: |panic: test timed out|FAIL\s+\S+\s+(?:[\d.]+s$|\[(?:build|setup) failed\])",
    ),
    "gotestsum": (rf"DONE {_N} tests", rf"DONE \d+ tests.* {_N} (?:failure|error)"),
    "gradle": (
        rf"> Task \S*:{_GRADLE_TEST}$(?s:.*)^BUILD SUCCESSFUL|{_N} tests? completed",
        rf"\d+ tests? completed, {_N} failed|> Task \S*:{_GRADLE_TEST} FAILED",
    ),
    "maven": (
        rf"Tests run: (?P<run>{_N}), Failures: 0, Errors: 0(?!, Skipped: (?P=run)\b)",
        r"Tests run: \d+, Failures: (?:[1-9]|0, Errors: [1-9])",
    ),
    "sbt": (rf"Tests: succeeded {_N}|Passed: Total {_N}", rf"Tests: succeeded \d+, failed {_N}|Failed: Total {_N}"),
    "dotnet": (
        rf"Passed! +- Failed: +0, Passed: +{_N}|Test summary: .*succeeded: {_N}|Test Run Successful\.",
        rf"Failed! +- Failed: +{_N}|Test summary: .*failed: {_N}|Test Run Failed\.",
    ),
    "bazel": (
        rf"Executed \d+ out of \d+ tests?: {_N} tests? pass",
        rf"Executed \d+ out of \d+ tests?: .*{_N} fails? (?:locally|remotely|to build)",
    ),
    "rspec, jasmine, ExUnit, bats": (
        rf"(?:\d+ \w+, )*(?P<all>{_N}) (?:example|spec|test)s?, 0 failures(?!, (?P=all) (?:pending|skipped|excluded))",
        rf"(?:\d+ \w+, )*\d+ (?:example|spec|test)s?, (?:{_N} failure|0 failures, {_N} error)",
    ),
    "minitest": (
        rf"{_N} (?:run|test)s?, \d+ assertions?, 0 failures",
        rf"\d+ (?:run|test)s?, \d+ assertions?, (?:{_N} failure|0 failures, {_N} error)",
    ),
    "phpunit": (rf"OK \({_N} tests?, ", rf"Tests: \d+, Assertions: \d+, (?:Errors|Failures): {_N}"),
    "ctest": (rf"100% tests passed(?:, 0 tests failed)? out of {_N}", rf"\d+% tests passed, {_N} tests? failed"),
    "googletest": (rf"\[  PASSED  \] {_N} test", rf"\[  FAILED  \] {_N} test"),
    "swift": (
        rf"Executed {_N} tests?, with (?:\d+ tests? skipped and )?0 failures|\S+ +Test run with {_N} tests?.* passed",
        rf"Executed \d+ tests?, with (?:\d+ tests? skipped and )?{_N} failure|\S+ +Test run with \d+ tests?.* failed",
    ),
    "dart": (rf"[\d:]+ \+{_N}[ ~\d]*: All tests passed!", r"[\d:]+ \+\d+.*: Some tests failed\."),
    "prove": (r"All tests successful\.$", r"Result: FAIL$"),
}
# These patterns are conclusive only in the output of a known test command.
_PARTIAL_PASS = rf"[= ]*{_N} passed\b|[.sx]*\.[.sx]* +\[100%\]$"
_PARTIAL_FAILURE = (
    rf"[= ]*(?:\d+ \w+, )*{_N} failed\b|FAIL$|FAILED \S+::|error: (?:test failed|could not compile)"
    r"|g?make(?:\[\d+\])?: \*\*\* \[.*Error [12]$"
)
# These make a passing summary inconclusive: the run was interrupted, or a later step failed.
_INCOMPLETE = (
    r"!+ (?:KeyboardInterrupt|Interrupted)|BUILD FAIL(?:URE|ED)|\S+: FAIL code |evaluation failed|FAIL Required test"
    r"|\W*(?:ERR_PNPM_\w+|ELIFECYCLE)|npm (?:error|ERR!) |[= ]*no tests ran|ImportError while loading|Command timed out"
)


def _compile_line_patterns(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*(?:{'|'.join(patterns)})", re.MULTILINE)


_PASSED, _FAILED = (_compile_line_patterns(*patterns) for patterns in zip(*_SUMMARIES.values(), strict=True))
_PARTLY_PASSED, _PARTLY_FAILED = _compile_line_patterns(_PARTIAL_PASS), _compile_line_patterns(_PARTIAL_FAILURE)
_INCOMPLETE_RUN = _compile_line_patterns(_INCOMPLETE)


def parse_test_summary(output: str, *, is_test_command: bool) -> TestRunStatus | None:
    """Return the status that the summaries in `output` report. Any failure takes precedence over passes."""
    if len(output) > 2 * _MAX_CHARACTERS:
        output = f"{output[:_MAX_CHARACTERS]}\n{output[-_MAX_CHARACTERS:]}"
    if not (is_test_command or _SUMMARY_HINT.search(output.lower()) or "\nok " in output or "SUCCESS" in output):
        return None
    text = _LINE_PREFIX.sub("", strip_ansi(output))
    if _FAILED.search(text) or (is_test_command and _PARTLY_FAILED.search(text)):
        return TestRunStatus.FAILED
    if _PASSED.search(text) or (is_test_command and _PARTLY_PASSED.search(text)):
        return TestRunStatus.UNKNOWN if _INCOMPLETE_RUN.search(text) else TestRunStatus.PASSED
    return None
