from contextlib import ExitStack, closing

import pytest

from tests.support.fake_codex_daemon import FakeCodexDaemon


@pytest.fixture
def start_agent(tmux, fake_agents):
    with ExitStack() as stack:
        yield lambda agent_class: stack.enter_context(closing(agent_class(tmux, fake_agents).start()))


@pytest.fixture
def daemon(home):
    with closing(FakeCodexDaemon(home)) as fake_daemon:
        yield fake_daemon
