import sys

from langchain.agents import create_agent
from recipe import model
from tools import try_to_read

agent, history = create_agent(model, tools=[try_to_read]), []
for turn in sys.argv[1:]:
    history = agent.invoke({"messages": [*history, ("user", turn)]})["messages"]
    print(history[-1].content)
