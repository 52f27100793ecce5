import json

from deepwarm import dialects
from deepwarm.dialects.memo import Memo
from deepwarm.prompt import Call
from tests.harness import LONG, Agent


def read(memo, agent, scope="one"):
    dialect = getattr(dialects, agent.dialect)
    request, _, reads = memo.decode(json.dumps(agent.request()).encode(), scope, dialect.HISTORY)
    prompt = dialect.read(request, reads)
    assert prompt == dialect.read(agent.request())
    return prompt.messages


def busy(dialect):
    agent = Agent(dialect)
    for _ in range(3):
        agent.work(LONG)
    agent.ask()
    agent.history.pop()
    return agent


def test_an_unchanged_message_is_read_once_and_a_respelled_one_again(dialect):
    memo, agent = Memo(2**24), busy(dialect)
    before = read(memo, agent)
    turn = agent.history[10]
    respelled = Call(turn.calls[0].id, "read", '{"limit": 1, "path": "app.py"}')
    agent.history[10] = turn.but(calls=(respelled,))
    after = read(memo, agent)
    assert [at for at in range(1, len(after)) if after[at] is not before[at]] == [10]


def test_nothing_is_shared_between_keys_or_kept_past_the_bound():
    memo, agent = Memo(1), busy("chat")
    first = read(memo, agent)[3]
    assert read(memo, agent, scope="two")[3] is not first
    assert read(memo, agent)[3] is not first
