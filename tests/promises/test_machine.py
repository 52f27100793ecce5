from tests.promises.machine import OPT_INS, SAVINGS, SEEN, run, share_of_true_savings

HOLDS = {"hold", "hold_state", "hold_withdrawn", "keep_history", "share_prefix", "regroup_turns"}
TOOLS = {"warm_summary", "late_tools", "hold_tools", "dispatched", "withdrawn_call"}
OTHERS = {"appended", "compared", "replay_turns", "fallback", *OPT_INS}


def test_the_promises_hold_whatever_the_clients_do():
    SEEN.clear()
    run(range(30), stateful_step_count=25)
    assert set(+SEEN) >= HOLDS | TOOLS | OTHERS
    assert share_of_true_savings() >= 0.99
    assert sum(abs(made) > 3000 for _, made in SAVINGS) >= 10
