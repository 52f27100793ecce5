import asyncio
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import Memory
from recipe import llm
from tools import read_file


async def main():
    agent = FunctionAgent(llm=llm, tools=[read_file])
    memory = Memory.from_defaults()
    for turn in sys.argv[1:]:
        print(await agent.run(turn, memory=memory))


asyncio.run(main())
