import sys

from crewai import Agent, Crew, Task
from crewai.tools import tool
from recipe import llm
from tools import read_file

agent = Agent(
    role="Reader", goal="Answer.", backstory="You read.", llm=llm, tools=[tool(read_file)]
)
tasks = [Task(description=turn, expected_output="A line.", agent=agent) for turn in sys.argv[1:]]
for output in Crew(agents=[agent], tasks=tasks).kickoff().tasks_output:
    print(output.raw)
