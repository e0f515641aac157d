"""Rules about the source tree that import-linter cannot express."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import agent_inbox
from agent_inbox.providers import list_provider_names

PACKAGE_DIRECTORY = Path(agent_inbox.__file__).parent
# The released migrations never change, and the price list names models after their vendors.
EXEMPT_STRINGS = {
    "discovery/schema.py": re.compile(r"UPDATE files SET summary"),
    "economy/price_list.py": re.compile(r"gemini-\d"),
}
LIST_MODULES_SCRIPT = """
import json, sys
from agent_inbox.__main__ import main
try:
    main()
finally:
    print(json.dumps([name for name in sys.modules if name.startswith("agent_inbox.")]), file=sys.stderr)
"""


def iter_code_strings(source):
    """Yield the identifiers and string literals of `source`. Docstrings and comments may explain an agent's habits."""
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Constant) and node in docstrings):
            for _, value in ast.iter_fields(node):
                if isinstance(value, str | bytes):
                    yield value if isinstance(value, str) else value.decode(errors="replace")


def find_agent_names(source):
    names = set(list_provider_names())
    return [text for text in iter_code_strings(source) if names & set(re.findall(r"[a-z]+", split_camel_case(text)))]


def split_camel_case(text):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()


@pytest.mark.parametrize(
    "source",
    ['if card.provider == "codex": pass', "PI_FINGERPRINT = 1", "x = ClaudeStore()", "f'{a}/.gemini/tmp'", "a.is_pi"],
)
def test_agent_names_are_recognised_in_code(source):
    assert find_agent_names(source)


def test_only_providers_and_the_demo_name_an_agent():
    paths = [path.relative_to(PACKAGE_DIRECTORY) for path in PACKAGE_DIRECTORY.rglob("*.py")]
    shared_paths = [path for path in paths if path.parts[0] not in ("providers", "demo")]
    assert len(shared_paths) > 200
    violations = [
        (str(path), text)
        for path in shared_paths
        for text in find_agent_names((PACKAGE_DIRECTORY / path).read_text())
        if not (str(path) in EXEMPT_STRINGS and EXEMPT_STRINGS[str(path)].match(text))
    ]
    assert violations == []


def list_loaded_modules(home, *arguments):
    command = [sys.executable, "-c", LIST_MODULES_SCRIPT, *arguments]
    result = subprocess.run(command, cwd=home.path, env=home.environment, input="{}", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stderr.splitlines()[-1])


def test_finding_a_hook_loads_nothing_of_the_other_providers(home):
    modules = list_loaded_modules(home, "hook", "claude-status", str(home.data_directory), str(home.path))
    provider_modules = [name for name in modules if re.fullmatch(r"agent_inbox\.providers\.\w+\..+", name)]
    assert provider_modules == ["agent_inbox.providers.claude.quota"]
    assert not any(name.startswith("agent_inbox.discovery") for name in modules)


def test_only_an_agent_with_a_root_gets_an_observer(home):
    home.make_directory(".codex")
    modules = list_loaded_modules(home, "list")
    live_modules = [
        name for name in modules if re.fullmatch(r".*providers\.\w+\.(observer|transports|integration)", name)
    ]
    assert live_modules == ["agent_inbox.providers.codex.observer"]
