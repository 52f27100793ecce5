import sys

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from recipe import model
from tools import read_file

agent = Agent(
    model=model, tools=[read_file], db=InMemoryDb(), add_history_to_context=True, telemetry=False
)
for turn in sys.argv[1:]:
    print(agent.run(turn).content)
