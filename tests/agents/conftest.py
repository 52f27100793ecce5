import socket

import pytest
from bench import Bench
from drivers import DRIVERS


@pytest.fixture(autouse=True)
def _no_network():
    reachable = {name for _, name in socket.if_nameindex()}
    assert reachable == {"lo"}, "agents call home: run this through scripts/agents"


@pytest.fixture(params=DRIVERS)
def bench(request, tmp_path):
    with Bench(request.param, tmp_path).simulating() as bench:
        yield bench
