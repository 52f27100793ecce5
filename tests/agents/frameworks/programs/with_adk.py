import asyncio
import sys

from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from recipe import model
from tools import try_to_read

runner = InMemoryRunner(Agent(name="reader", model=model, tools=[try_to_read]))
asyncio.run(runner.run_debug(sys.argv[1:]))
