import pytest

from tests.harness import FLASH, LONG, PRO, SYSTEM, Agent, Proxy, calls, started


def claimed_and_made(play, **settings):
    """The saving in tokens and in money: as the proxy claims it, and as two real runs differ."""
    direct, proxied = Proxy(server={"observe": True}), Proxy(**settings)
    play(direct)
    play(proxied)
    totals, (theirs, ours) = (
        proxied.stats()["totals"],
        (direct.upstream.bill, proxied.upstream.bill),
    )
    made = theirs.miss_tokens - ours.miss_tokens, theirs.cost - ours.cost
    return (totals["proxy_saved_tokens"], totals["proxy_savings"]), made


def alternate(agent, steps):
    for step in steps:
        agent.system = f"{SYSTEM}\nGit status:\n M {'ab'[step % 2]}.py"
        agent.give(LONG[: 600 + step], calls())


def test_a_direct_run_has_both_prefixes_of_a_status_that_alternates(dialect):
    def play(proxy):
        agent = Agent(dialect, f"{SYSTEM}\nGit status:\n M b.py", proxy)
        agent.ask(LONG, calls())
        alternate(agent, range(30))

    claimed, made = claimed_and_made(play)
    assert claimed == pytest.approx(made, rel=0.05)


def test_what_a_direct_run_has_cached_is_known_after_a_restart(tmp_path):
    with started(tmp_path / "state.db") as proxy:
        agent = Agent(prompt=f"{SYSTEM}\nGit status:\n M b.py", proxy=proxy)
        agent.ask(LONG, calls())
        alternate(agent, range(2))
        upstream, before = proxy.upstream, proxy.stats()["totals"]["proxy_saved_tokens"]
    with started(tmp_path / "state.db") as agent.proxy:
        agent.proxy.upstream = upstream
        alternate(agent, [2])
        assert 0 < agent.proxy.stats()["totals"]["proxy_saved_tokens"] - before < 1000


def test_a_hold_that_is_forgotten_costs_what_it_saved_and_is_listed():
    def play(proxy):
        agent = Agent(prompt=f"{SYSTEM}\nDate: 2026-03-01", proxy=proxy)
        agent.work()
        agent.system = f"{SYSTEM}\nDate: 2026-03-02"
        agent.work(LONG)
        for number in range(8):
            Agent(proxy=proxy).work(f"{number}{LONG}")
        play.last = agent.ask()

    claimed, made = claimed_and_made(play, memory={"max_mb": 0.2})
    assert made[1] < 0
    assert claimed == pytest.approx(made, rel=0.05)
    assert (play.last.broke.cause, play.last.broke.kind) == ("forgotten", "system-prompt")


def test_a_prefix_that_new_conversations_share_counts_as_saved():
    def play(proxy):
        for day in range(1, 9):
            Agent(prompt=f"Today is 2026-03-0{day}.\n{LONG}", proxy=proxy).ask(f"Question {day}?")

    claimed, made = claimed_and_made(play)
    assert made[0] > 50_000
    assert claimed == pytest.approx(made, rel=0.05)


def test_a_hit_from_before_a_restart_is_not_claimed():
    agent = Agent(prompt=LONG)
    agent.tools = dict(reversed(agent.tools.items()))
    agent.work()
    agent.proxy.core = Proxy().core
    agent.work()
    assert agent.proxy.stats()["totals"]["proxy_saved_tokens"] < 100


@pytest.mark.parametrize(("model", "least", "most"), [(PRO, 12_000, 20_000), (FLASH, 0, 500)])
def test_flash_is_taken_to_hit_any_prefix(model, least, most):
    agent = Agent(prompt=f"{LONG}\nDate: 2026-03-01", model=model)
    agent.work()
    agent.system = f"{LONG}\nDate: 2026-03-02"
    assert least < agent.ask().entry.cache.saved_tokens < most


def test_a_cache_that_the_proxy_has_not_followed_gives_no_saving():
    agent = Agent(prompt=LONG)
    agent.work()
    upstream, agent.proxy = agent.proxy.upstream, Proxy()
    agent.proxy.upstream = upstream
    sent = agent.ask()
    assert (sent.entry.cache.saved_tokens, sent.broke) == (0, None)
