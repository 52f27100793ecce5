"""Runs the state machine with fresh seeds until it has made so many requests, or finds a fault."""

import argparse
import secrets

from hypothesis import HealthCheck

from tests.promises.machine import (
    SAVINGS,
    SEEN,
    run,
    share_of_append_only_checks,
    share_of_true_savings,
)

parser = argparse.ArgumentParser("scripts/explore", description=__doc__)
parser.add_argument("requests", type=int, nargs="?", default=100_000)
wanted = parser.parse_args().requests
limits = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
while SEEN["requests"] < wanted:
    run((secrets.randbits(32) for _ in range(25)), stateful_step_count=40, **limits)
    print(f"{SEEN['requests']:,} requests", flush=True)
print(f"{share_of_append_only_checks():.0%} of the requests had to be append-only.")
print(f"Savings were close in {share_of_true_savings():.1%} of {len(SAVINGS):,} conversations.")
print("No fault was found. It came across:", dict(SEEN.most_common()))
