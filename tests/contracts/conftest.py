import shutil

import pytest

from tests.contracts.scenario import Scenario
from tests.support.home import Home


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """A populated home. Its tests share it, so they only read."""
    if not (shutil.which("tmux") and shutil.which("git")):
        pytest.skip("needs tmux, git")
    home = Home(tmp_path_factory.mktemp("scenario") / "home")
    home.environment["XDG_STATE_HOME"] = str(tmp_path_factory.getbasetemp() / "state")
    with Scenario(home) as scenario:
        scenario.populate_home()
        yield scenario
