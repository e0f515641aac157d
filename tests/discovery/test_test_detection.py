"""Deriving a test status from a shell command, its exit code and its output."""

import pytest

from agent_inbox.discovery.content import test_detection
from agent_inbox.discovery.content.test_summaries import parse_test_summary
from agent_inbox.discovery.shell_edits import find_writes

PYTEST_FAILED, PYTEST_PASSED = "==== 1 failed, 3 passed in 0.12s ====", "\x1b[32m4 passed\x1b[0m, 1 skipped in 0.12s"


def derive_status(command, exit_code, output="", extra_commands=()):
    test_command = test_detection.parse_test_command(command, extra_commands)
    return test_command and test_detection.derive_test_status(
        test_command, exit_code, parse_test_summary(output, is_test_command=test_command.is_known_runner), output
    )


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "cd api && PYTHONPATH=. .venv/bin/python3.12 -m pytest -q tests/test_a.py 2>&1",
        "uv run --with rich pytest -k 'a or b'",
        "timeout 60 poetry run pytest",
        "bash -lc 'cd api && pytest'",
        "(cd web && npm test)",
        "npm run test:unit -- --watch=false",
        "npm --prefix web test",
        "pnpm -r test",
        "yarn jest",
        "npx vitest run",
        "bun test",
        "cargo +nightly test --all",
        "go test ./...",
        "make -C src -j4 test",
        "make check",
        "mise run test",
        "just test-unit",
        "./gradlew :app:test",
        "./scripts/run_tests.sh",
        "# Run them\npython -m unittest discover",
        "echo start\npytest \\\n  -x",
    ],
)
def test_known_runner_passes_by_summary_and_fails_by_exit_code(command):
    assert [derive_status(command, 0, PYTEST_PASSED), derive_status(command, 0), derive_status(command, 1)] == [
        "passed",
        "unknown",
        "failed",
    ]


@pytest.mark.parametrize(
    ("command", "exit_code", "output"),
    [
        ("pytest", 127, "bash: line 1: pytest: command not found"),
        ("python -m pytest", 1, "/usr/bin/python: No module named pytest"),
        ("source .venv/bin/activate && pytest", 1, "bash: .venv/bin/activate: No such file or directory"),
        ("cd api && pytest", 1, "(eval):cd:1: no such file or directory: api"),
        ("pytest", 5, "no tests ran in 0.01s"),
        ("timeout 5 pytest", 124, "tests/test_a.py .."),
        ("npm test", 1, 'npm error Missing script: "test"'),
        ("make test", 2, "make: *** No rule to make target 'test'.  Stop."),
        ("make test", 0, "make: Nothing to be done for 'test'."),
        ("go test ./...", 0, "?   \tshop\t[no test files]\nok  \tshop/a\t0.1s [no tests to run]"),
        ("cargo test", 0, "running 0 tests\n\ntest result: ok. 0 passed; 0 failed"),
        ("./gradlew test", 0, "> Task :test NO-SOURCE\n\nBUILD SUCCESSFUL in 1s"),
        ("node --test", 0, "# pass 0\n# fail 0"),
        ("jest -t nomatch > log", 0, ""),
        ("python -m unittest", 0, "Ran 2 tests in 0.1s\n\nOK (skipped=2)"),
        ("mvn test", 0, "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 3"),
        ("rspec", 0, "3 examples, 0 failures, 3 pending"),
    ],
)
def test_run_without_executed_tests_has_unknown_status(command, exit_code, output):
    assert derive_status(command, exit_code, output) == "unknown"


@pytest.mark.parametrize(
    ("command", "exit_code", "output", "expected"),
    [
        *((command, 1, PYTEST_FAILED, "failed") for command in ("just test -n 4", "tox -e py -- -l", "git push")),
        ("vitest run | tail", 0, "Tests  3 passed (3)\nErrors  1 error", "failed"),
        ("node --test | tail", 0, "# pass 2\n# fail 0\n# cancelled 1", "failed"),
        ("pytest | tail", 0, f"!!!!! KeyboardInterrupt !!!!!\n{PYTEST_PASSED}", "unknown"),
        ("mvn test | tail", 0, "Tests run: 3, Failures: 0, Errors: 0\n[INFO] BUILD FAILURE", "unknown"),
        ("pytest a.py; timeout 2 pytest b.py", 124, PYTEST_PASSED, "unknown"),
        ("cargo test | head -2", 0, "test result: ok. 1 passed\nRunning tests/b.rs", "unknown"),
        ("mocha | grep passing", 0, "2 passing (5ms)", "unknown"),
        ("mocha | grep -E 'passing|failing'", 0, "2 passing (5ms)", "passed"),
        ("cargo test | head -9", 0, "test result: ok. 1 passed", "passed"),
        ("./ci.sh > ci.log; tail -1 ci.log", 0, PYTEST_PASSED, "passed"),
        ("cat README.md; node -v", 0, PYTEST_PASSED, None),
        ("python3 -c 'print(open(0).read())' < old.log", 0, PYTEST_PASSED, None),
        ("./gradlew assembleAndroidTest", 0, "> Task :assembleAndroidTest\nBUILD SUCCESSFUL", None),
    ],
)
def test_passed_status_requires_complete_and_current_summary(command, exit_code, output, expected):
    assert derive_status(command, exit_code, output) == expected


@pytest.mark.parametrize(
    "command",
    [
        "echo pytest",
        "pip install pytest",
        "grep -r 'npm test' .",
        "git commit -m 'Fix it\n\npytest passes'",
        "cat > ci.sh <<'EOF'\npytest\nEOF",
        "pytest --version",
        "pytest --collect-only",
        *("pytest -V", "pytest --markers", "command -v pytest", "which jest", "make -n test", "tox -l", "go test -c"),
        *("mvn test -DskipTests", "just --list", "npx vitest list"),
        "make build",
        "npm install",
        "cargo build --tests",
        "test -e a.py",
        "echo 'unclosed; pytest",
    ],
)
def test_non_test_command_has_no_status(command):
    assert derive_status(command, 0) is None


@pytest.mark.parametrize(
    "command",
    ["pytest | tail -3", "pytest 2>&1 | tee log", "pytest || true", "pytest; echo done", "pytest &", "true || pytest"],
)
def test_summary_determines_status_when_exit_code_is_masked(command):
    assert [derive_status(command, 0, text) for text in ("All tests pass!", PYTEST_PASSED, PYTEST_FAILED)] == [
        "unknown",
        "passed",
        "failed",
    ]


def test_ambiguous_exit_code_is_not_attributed_to_tests():
    assert derive_status("ruff check && pytest", 1) == "unknown"
    assert derive_status("pytest && git push", 1, PYTEST_PASSED) == "passed"
    assert derive_status("set -o pipefail; pytest | tail", 1) == "unknown"
    assert derive_status("pytest", None) == "unknown"


@pytest.mark.parametrize(
    ("passed_output", "failed_output"),
    [
        ("Tests:       3 passed, 3 total", "Tests:       1 failed, 2 passed, 3 total"),
        ("      Tests  3 passed (3)", "      Tests  1 failed | 2 passed (3)"),
        ("  3 passing (5ms)", "  2 passing (5ms)\n  1 failing"),
        ("# pass 3\n# fail 0", "# pass 2\n# fail 1"),
        ("test result: ok. 3 passed; 0 failed", "test result: ok. 1 passed\ntest result: FAILED. 2 passed; 1 failed"),
        ("ok  \texample.com/a\t0.01s", "ok  \texample.com/a\t0.01s\nFAIL\texample.com/b\t0.02s"),
        ("Ran 3 tests in 0.001s\n\nOK", "Ran 3 tests in 0.001s\n\nFAILED (failures=1)"),
        ("3 passed, 1 xfailed in 1.0s", "3 passed, 1 error in 1.0s"),
        ("> Task :app:test\n\nBUILD SUCCESSFUL in 3s", "5 tests completed, 1 failed\n> Task :app:test FAILED"),
        ("[INFO] Tests run: 5, Failures: 0, Errors: 0, Skipped: 0", "[ERROR] Tests run: 5, Failures: 0, Errors: 1"),
        ("Passed!  - Failed:     0, Passed:     5", "Failed!  - Failed:     1, Passed:     4"),
        ("Executed 1 out of 3 tests: 3 tests pass.", "Executed 3 out of 3 tests: 2 tests pass and 1 fails locally."),
        ("5 examples, 0 failures", "5 examples, 1 failure"),
        ("5 runs, 9 assertions, 0 failures, 0 errors", "5 runs, 9 assertions, 0 failures, 1 errors"),
        ("OK (5 tests, 9 assertions)", "Tests: 5, Assertions: 9, Failures: 1."),
        ("100% tests passed, 0 tests failed out of 5", "80% tests passed, 1 tests failed out of 5"),
        ("web:test:  Tests  3 passed (3)", "[test] Tests  1 failed | 2 passed (3)"),
    ],
)
def test_runner_summary_formats_are_parsed(passed_output, failed_output):
    for command in ("make test | tail", "./ci.sh"):
        assert [derive_status(command, 0, text) for text in (passed_output, failed_output)] == ["passed", "failed"]
    for command in ("cat ci.log", "gh run view --log | tail", "docker compose logs"):
        assert derive_status(command, 0, passed_output) is None


def test_configured_test_commands_are_recognized():
    assert [
        derive_status("CI=1 ./verify all -v", 0, extra_commands=commands) for commands in ([], ["./verify all"])
    ] == [None, "passed"]


@pytest.mark.parametrize(
    ("command", "expected_paths"),
    [
        ("sed -i.bak -e s/a/b/ src/a.py", ["/shop/src/a.py"]),
        ("cd api && cat > a.py <<'EOF'\nrm b.py\nEOF", ["/shop/api/a.py"]),
        ("sed -i s/a/b/ src/build/a.py b.py dist/a.js", ["/shop/src/build/a.py", "/shop/b.py"]),
        ("(cd /tmp && ls); echo x > a.py; cd /tmp; cd -; rm b.py", ["/shop/a.py", "/shop/b.py"]),
        ("python3 -c \"open(name, 'w').write(open('/tmp/a').read())\"", ["/shop"]),
        ("npm install lodash && curl -o a.js example.test", ["/shop", "/shop/a.js"]),
        *(
            (command, [])
            for command in ("git checkout -q -b fix", "git diff > $(mktemp)", "[[ 3 > 2 ]]", "npm install")
        ),
        ("python3 -c \"json.load(open('a.json')).get('x', 'a')\"", []),
        ("echo x | tee -a a.py >/dev/null", ["/shop/a.py", "/dev/null"]),
        ("cp a.py /tmp/a.py; rm -rf b.py .pytest_cache", ["/tmp/a.py", "/shop/b.py"]),
        ("python3 - <<'EOF'\nopen('a.py', 'w').write('')\nEOF", ["/shop/a.py"]),
        *((command, ["/shop"]) for command in ("git checkout -- a.py", "uv run ruff check --fix", "git stash")),
        *((command, []) for command in ("sed -n 1p a.py", "grep '>' a.py 2>&1", "ruff format --check", "ls > ls.log")),
        *((command, []) for command in ("git checkout -b fix", "git commit -am 'a > b'", "git stash list")),
    ],
)
def test_find_writes_returns_paths_written_by_command(command, expected_paths):
    assert sorted(path for _, path in find_writes(command, "/shop")) == sorted(expected_paths)
