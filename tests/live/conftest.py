from contextlib import closing

import pytest

from tests.lab.agents import Lab


@pytest.fixture
def lab():
    with closing(Lab()) as instance:
        yield instance


@pytest.fixture(params=[120, 40], ids=["wide", "narrow"])
def terminal_size(request):
    return request.param, 40
