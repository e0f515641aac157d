"""Home directories that each reproduce one transcript parsing bug. `checks.json` contains the expected values."""

import json
import operator

import pytest

from tests.support.home import DATA_DIRECTORY

CASES = sorted(path.parent.name for path in DATA_DIRECTORY.glob("regressions/*/checks.json"))
OPERATORS = {
    "equals": operator.eq,
    "contains": operator.contains,
    "not_contains": lambda actual, expected: expected not in actual,
    "approx": lambda actual, expected: actual == pytest.approx(expected),
    "length": lambda actual, expected: len(actual) == expected,
}


def test_every_regression_case_is_collected():
    assert len(CASES) == len(list(DATA_DIRECTORY.glob("regressions/*"))) >= 28


@pytest.mark.parametrize("case", CASES)
def test_regression_case_matches_expected_values(home, case):
    checks = json.loads((home.copy_test_data(f"regressions/{case}").path / "checks.json").read_text())["checks"]
    outputs = {
        arguments: json.loads(home.run_text(*arguments)) for arguments in {tuple(check["args"]) for check in checks}
    }
    for check in checks:
        actual = outputs[tuple(check["args"])]
        for key in check["path"].split("."):
            actual = actual[int(key) if isinstance(actual, list) else key]
        [operator_name] = OPERATORS.keys() & check.keys()
        assert OPERATORS[operator_name](actual, check[operator_name]), (check, actual)
