import sys

from pydantic_ai import Agent
from recipe import model
from tools import try_to_read

agent, history = Agent(model, tools=[try_to_read]), []
for turn in sys.argv[1:]:
    result = agent.run_sync(turn, message_history=history)
    history = result.all_messages()
    print(result.output)
