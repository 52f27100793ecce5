import sys

from openhands.sdk import Agent, Conversation, Tool
from openhands.sdk.conversation import get_agent_final_response
from openhands.tools.file_editor import FileEditorTool
from recipe import llm

agent = Agent(llm=llm, tools=[Tool(name=FileEditorTool.name)])
# Its own loop detector would stop the run before the guard does.
conversation = Conversation(agent, workspace=".", visualizer=None, stuck_detection=False)
for turn in sys.argv[1:]:
    conversation.send_message(turn)
    conversation.run()
    print(get_agent_final_response(conversation.state.events))
