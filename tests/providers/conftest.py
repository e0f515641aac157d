import shlex
import sys
from pathlib import Path

import pytest


@pytest.fixture
def home(home, tmp_path):
    """A home whose command also has the SQLite provider."""
    launcher = tmp_path / "agent-inbox"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m tests.providers.sqlite_agent "$@"\n')
    launcher.chmod(0o700)
    home.command = str(launcher)
    home.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    return home
