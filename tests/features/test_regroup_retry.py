"""A client that merges turns, in a conversation that has also gone upstream in merged form."""

from tests.harness import Agent, calls, result, says
from tests.promises.habits import merged


class Merger(Agent):
    def request(self):
        sent = self.fork()
        sent.history = merged(self.history)
        return Agent.request(sent)


def with_a_merged_branch(dialect):
    """One branch went upstream as the client grouped it, so it fits that grouping best."""
    agent = Merger(dialect)
    agent.ask("What is in app.py?", says())
    agent.ask("Look around.", calls())
    agent.give("a.py", calls())
    branch = agent.fork()
    agent.give("b.py", says())
    agent.ask("Read on.", calls())
    branch.history.append(result(branch.history[-1].calls[0], "c.py"))
    branch.send(bypass=True)
    agent.give("d.py", says())
    return agent


def test_a_retry_goes_as_the_same_bytes_though_another_branch_fits_its_grouping(dialect):
    agent = with_a_merged_branch(dialect)
    first = agent.ask("Thanks.")
    agent.history.pop()
    assert agent.send(first.reply).raw == first.raw


def test_another_question_in_place_of_the_last_keeps_the_turns_as_the_model_wrote_them(dialect):
    agent = with_a_merged_branch(dialect)
    answered = agent.last
    agent.ask("Thanks.")
    del agent.history[-2:]
    assert agent.ask("Go on.").extends(answered)
