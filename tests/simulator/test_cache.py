from deepwarm.simulator.cache import Cache
from tests.harness import Agent


def test_a_hit_covers_a_whole_unit_and_a_shared_prefix_becomes_one():
    cache = Cache()
    assert [cache.serve(prompt, 0, "") for prompt in ("AAAB", "AAAC", "AAAD", "AAADE")] == [
        0,
        0,
        3,
        4,
    ]


def test_a_reply_that_comes_back_unchanged_is_a_hit(dialect):
    agent = Agent(dialect)
    first = agent.ask().entry.outcome.usage
    assert agent.ask().entry.outcome.usage.hit == first.input + first.output
