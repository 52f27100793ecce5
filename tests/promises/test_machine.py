from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.promises.machine import OPT_INS, SEEN, Promises


def test_the_promises_hold_whatever_the_clients_do():
    SEEN.clear()
    run_state_machine_as_test(Promises, settings=settings(max_examples=80, stateful_step_count=25))
    assert SEEN.keys() >= {"appended", "compared", "hold", "replay_turns", "fallback", *OPT_INS}
