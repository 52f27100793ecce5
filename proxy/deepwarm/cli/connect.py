"""`deepwarm connect`."""

from deepwarm.agents.recipes import AGENTS
from deepwarm.settings import SetupError

_ALIASES = {"openai": "sdk", "langchain": "sdk"}


def connect(agent: str | None, url: str) -> None:
    chosen = list(AGENTS)
    if agent is not None:
        name = _ALIASES.get(agent.lower(), agent.lower())
        chosen = [a for a in AGENTS if name in (a.name, a.title.lower(), *a.commands)]
    if not chosen:
        names = ", ".join(known.name for known in AGENTS)
        raise SetupError(f"no agent is called {agent!r}; the names are {names}")
    print("\n\n".join(f"# {a.title}. {a.where}:\n{a.setting_for(url)}" for a in chosen))
