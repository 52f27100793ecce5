"""Runs the state machine with fresh seeds until it has made so many requests, or finds a fault."""

import argparse

from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.promises.machine import SEEN, Promises

parser = argparse.ArgumentParser("scripts/explore", description=__doc__)
parser.add_argument("requests", type=int, nargs="?", default=100_000)
wanted = parser.parse_args().requests
batch = settings(
    max_examples=50,
    stateful_step_count=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
while SEEN["requests"] < wanted:
    run_state_machine_as_test(Promises, settings=batch)
    print(f"{SEEN['requests']:,} requests", flush=True)
print("No fault was found. It came across:", dict(SEEN.most_common()))
