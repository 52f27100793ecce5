"""These recipes point each known framework at the proxy. `scripts/frameworks` runs each text.

In each text, `{url}` stands for the proxy's address.
"""

from deepwarm.agents.parts import Agent

_WITH_KEY = "with DEEPSEEK_API_KEY set"
_IN_CODE = f"In your program, {_WITH_KEY}"

FRAMEWORKS = (
    Agent(
        name="agno",
        title="Agno",
        where=_IN_CODE,
        setting="""\
from agno.models.deepseek import DeepSeek

model = DeepSeek(id="deepseek-v4-pro", base_url="{url}/v1")""",
    ),
    Agent(
        name="pydantic-ai",
        title="Pydantic AI",
        where=_IN_CODE,
        # Only recent releases take `base_url=` on the provider, but older ones take a client too.
        setting="""\
import os

from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.deepseek import DeepSeekProvider

client = AsyncOpenAI(base_url="{url}/v1", api_key=os.environ["DEEPSEEK_API_KEY"])
model = OpenAIChatModel("deepseek-v4-pro", provider=DeepSeekProvider(openai_client=client))""",
    ),
    Agent(
        name="langchain",
        title="LangChain",
        where=_IN_CODE,
        setting="""\
from langchain_deepseek import ChatDeepSeek

model = ChatDeepSeek(model="deepseek-v4-pro", api_base="{url}/v1")""",
    ),
    Agent(
        name="llamaindex",
        title="LlamaIndex",
        where=_IN_CODE,
        # It takes a model that it doesn't know to have no tool calls and a window of 64,000 tokens.
        setting="""\
from llama_index.llms.deepseek import DeepSeek

llm = DeepSeek(
    model="deepseek-v4-pro",
    api_base="{url}/v1",
    is_function_calling_model=True,
    context_window=1_000_000,
)""",
    ),
    Agent(
        name="smolagents",
        title="smolagents",
        where=f"{_IN_CODE} and smolagents[litellm] installed",
        # Its ToolCallingAgent would force a call, which DeepSeek refuses while it thinks.
        setting="""\
from smolagents import LiteLLMModel

model = LiteLLMModel("deepseek/deepseek-v4-pro", api_base="{url}/v1", tool_choice="auto")""",
    ),
    Agent(
        name="crewai",
        title="CrewAI",
        where=_IN_CODE,
        setting="""\
from crewai import LLM

llm = LLM(model="deepseek/deepseek-v4-pro", base_url="{url}/v1")""",
    ),
    Agent(
        name="adk",
        title="Google ADK",
        where=f"{_IN_CODE} and litellm installed",
        setting="""\
from google.adk.models.lite_llm import LiteLlm

model = LiteLlm(model="deepseek/deepseek-v4-pro", api_base="{url}/v1")""",
    ),
    Agent(
        name="openhands",
        title="OpenHands SDK",
        where=_IN_CODE,
        setting="""\
import os

from openhands.sdk import LLM

llm = LLM(
    model="deepseek/deepseek-v4-pro",
    base_url="{url}/v1",
    api_key=os.environ["DEEPSEEK_API_KEY"],
)""",
    ),
    Agent(
        name="hermes",
        title="Hermes Agent",
        where=f"In ~/.hermes/config.yaml, {_WITH_KEY}",
        setting="""\
model:
  provider: deepseek
  default: deepseek-v4-pro
  base_url: {url}/v1""",
    ),
    Agent(
        name="nanobot",
        title="nanobot",
        where=f"In ~/.nanobot/config.json, {_WITH_KEY}",
        setting="""\
{
  "providers": {"deepseek": {"apiBase": "{url}/v1", "apiKey": "${DEEPSEEK_API_KEY}"}},
  "agents": {"defaults": {"provider": "deepseek", "model": "deepseek-v4-pro"}}
}""",
    ),
    Agent(
        name="gptme",
        title="gptme",
        where=f"At the end of ~/.config/gptme/config.toml, {_WITH_KEY}; "
        "then run gptme --model deepwarm",
        # Its own `deepseek` provider has a fixed address, so this one needs another name.
        setting="""\
[[providers]]
name = "deepwarm"
base_url = "{url}/v1"
api_key_env = "DEEPSEEK_API_KEY"
default_model = "deepseek-v4-pro\"""",
    ),
)
