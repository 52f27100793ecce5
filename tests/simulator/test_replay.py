import json

from deepwarm.recording import Recorded
from deepwarm.settings import Settings
from deepwarm.simulator.counter import Counter
from deepwarm.simulator.replay import compare
from tests.harness import PEAK, Agent, user


def test_a_request_that_is_refused_both_rewritten_and_as_it_came_counts_once():
    agent = Agent()
    agent.tools, agent.extra = dict(reversed(agent.tools.items())), {"tool_choice": "required"}
    agent.history.append(user("Hello."))
    recorded = Recorded(t=PEAK, path="/chat/completions", body=json.dumps(agent.request()))
    bill = compare([recorded], Settings(), Counter()).proxied
    assert (bill.requests, bill.refused) == (1, 1)
