import sys

from recipe import model
from smolagents import ToolCallingAgent, tool
from tools import read_file

agent = ToolCallingAgent(model=model, tools=[tool(read_file)])
for turn in sys.argv[1:]:
    print(agent.run(turn, reset=False))
