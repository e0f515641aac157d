import shutil
from contextlib import closing

import pytest

from tests.support.fake_agents import FakeAgents
from tests.support.home import Home
from tests.support.terminal import TmuxServer


@pytest.fixture
def home(tmp_path, tmp_path_factory):
    home = Home(tmp_path / "home")
    # Tests share the installation's snapshot. Building one in each would slow the first seconds of every board.
    home.environment["XDG_STATE_HOME"] = str(tmp_path_factory.getbasetemp() / "state")
    return home


@pytest.fixture
def tmux(home):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    with closing(TmuxServer(home)) as server:
        yield server


@pytest.fixture
def fake_agents(home):
    with closing(FakeAgents(home)) as agents:
        yield agents


@pytest.fixture
def client_tmux(home, tmux):
    """A second tmux server, whose panes act as the user's terminals."""
    with closing(TmuxServer(home)) as server:
        yield server
