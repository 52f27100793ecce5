"""Find the step that a request *returns* to, when it has an earlier model, prompt or tools again.

For example, an agent works with a held date, goes into plan mode with fewer tools, and comes back.
Its own earlier prompt is still in the cache, but deepwarm never sent that one. So the request
continues the last step before plan mode, with the date and the notes of that time.
"""

from collections.abc import Callable
from typing import NamedTuple

from deepwarm.context.facts import outline
from deepwarm.history.difference import Difference
from deepwarm.history.match import Match
from deepwarm.history.step import Step
from deepwarm.history.store import Store
from deepwarm.prompt import Message, Prompt
from deepwarm.text.compare import digest
from deepwarm.tools.toolsets import functions, toolset

SETUPS = "setups"  # This is a key of a step's memory.
_MAX_SETUPS = 8
_MAX_OUTLINED = 200_000  # A longer system prompt must come back exactly, with its facts.


class Left(NamedTuple):
    """What a returning request would have had with the step that it leaves."""

    unheld: tuple[Difference, ...]
    turns: dict[int, Message]  # These are as the model wrote them, by the client's indexes.


class Returns:
    """A *setup* is all that precedes the history. A step remembers the setups that its own branch
    has left, each with its last step, so a fork or a rewind elsewhere in the tree hides none."""

    def __init__(self, store: Store, load: Callable[[str], Step | None]) -> None:
        self._store, self._load = store, load

    def earlier(self, match: Match, prompt: Prompt) -> Match | None:
        """A proven match with the latest step that had a request's setup, if its parent hadn't."""
        left = match.parent
        if not (setups := left.state.memory.get(SETUPS)) or _setup(left.client) == _setup(prompt):
            return None
        if not (name := setups.get(_name(prompt))):
            return None
        step = self._store.tree(left.lineage.tree).containing(name) or self._load(name)
        if step is None or step is match.latest:
            return None
        if (step.state.summary, step.state.refused) != (left.state.summary, left.state.refused):
            return None
        return self._store.continuing(step, prompt)


def setups_left(parent: Step, prompt: Prompt) -> dict[str, str]:
    """What the step that follows `parent` with this prompt is to remember. The newest is last."""
    known: dict[str, str] = parent.state.memory.get(SETUPS, {})
    if _setup(parent.client) == _setup(prompt):
        return known
    name = _name(parent.client)
    others = [pair for pair in known.items() if pair[0] != name]
    return dict([*others, (name, parent.id)][-_MAX_SETUPS:])


def _setup(prompt: Prompt) -> tuple[object, ...]:
    texts = (message.text for message in prompt.messages[: prompt.lead])
    rules = [outline(text).rules if len(text) <= _MAX_OUTLINED else text for text in texts]
    return prompt.model, prompt.options.rendered, rules, toolset(functions(prompt.tools))


def _name(prompt: Prompt) -> str:
    return digest(repr(_setup(prompt)))
