"""The oracle is a second model, which reviews the agent's work until it accepts it.

A *round* begins with the agent's answer, reads files with the tools in `tools.py`, and ends
in a *verdict*. All rounds are one conversation. Messages are only appended, and the tools and the
settings never change, so each request hits the cache for all that came before.
"""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from deepwarm import settings
from deepwarm.tasks.oracle.tools import ACCEPT, DEFINITIONS, Tools
from deepwarm.tasks.proxy_client import (
    Busy,
    ChatRequest,
    Choice,
    Client,
    Message,
    NoAnswer,
    Thinking,
)
from deepwarm.text.display import clipped

MAX_REQUESTS = 30
_SPARE_STEPS = 3  # Once the tools are closed, the oracle has this many steps for its verdict.
_MAX_UNUSABLE = 2  # It is asked again after this many empty or cut replies in a round.
_MAX_ANSWER = 50_000
_RETRY_SECONDS = (1, 3, 8)
_REPLY_SECONDS = 1800  # DeepSeek may queue a request for 15 minutes, before any thinking.

_PROMPT = (
    "You review the work of a coding agent. Decide whether it has done the task fully and "
    "correctly. Do not rely on its own account: look at the files. Ask only for changes that the "
    "task needs, and not for matters of taste."
)
# The rules are not in the system prompt, because the setting `oracle.prompt` replaces that.
_RULES = (
    "Review the work with the tools read, list and search. If it is done, call the tool accept. "
    "If not, reply with what must change: your reply goes to the agent as its next prompt."
)
_ASK_AGAIN = "That reply was empty or incomplete. Call accept, or say briefly what must change."


class Stopped(Exception):
    """The caller's `must_stop` ended the round before a verdict."""


class Verdict(Struct, frozen=True):
    accepted: bool
    feedback: str  # It may be empty only if the work was accepted.


class Oracle:
    def __init__(
        self,
        client: Client,
        root: Path,
        settings: settings.Oracle,
        task: str,
        must_stop: Callable[[], bool],
    ) -> None:
        self._client, self._root, self._task, self._must_stop = client, root, task, must_stop
        self._model = settings.model
        self._effort = None if settings.effort == "none" else settings.effort
        self._messages = [Message("system", settings.prompt or _PROMPT)]
        self._round = 0

    def judge(self, answer: str, news: str) -> Verdict:
        """Run one round. It raises `Stopped` or `NoAnswer` if it ends without a verdict."""
        tools = Tools(self._root)
        self._open_round(answer, news)
        unusable = 0
        for step in range(MAX_REQUESTS + _SPARE_STEPS):
            reply = self._ask()
            calls = reply.message.tool_calls or []
            if not (reply.is_whole and (calls or reply.text)):
                if (unusable := unusable + 1) > _MAX_UNUSABLE:
                    raise NoAnswer("its replies were empty or cut short")
                self._append(replace(reply.message, tool_calls=None), Message("user", _ASK_AGAIN))
                continue
            if step >= MAX_REQUESTS:
                tools.close()
            results = (Message("tool", tools.run(c.function), tool_call_id=c.id) for c in calls)
            self._append(reply.message, *results)
            accepted = any(call.function.name == ACCEPT for call in calls)
            if accepted or not calls:
                return Verdict(accepted, reply.text)
        raise NoAnswer(f"it gave no verdict in {MAX_REQUESTS + _SPARE_STEPS} steps")

    def _open_round(self, answer: str, news: str) -> None:
        self._round += 1
        if self._round == 1:
            opening = f"The task:\n\n{self._task}"
        else:
            # The number tells the loop guard that this is a new message, even if the rest is not.
            opening = f"This is review {self._round}. Files may have changed since you read them."
        answer = clipped(answer.strip(), _MAX_ANSWER) or "(It gave none.)"
        parts = opening, f"The agent's answer:\n\n{answer}", news, _RULES
        self._messages.append(Message("user", "\n\n".join(filter(None, parts))))

    def _append(self, reply: Message, *following: Message) -> None:
        """Keep a reply in a form that the API takes back, together with what answers it."""
        reasoning = (reply.reasoning_content or "") if self._effort else None
        kept = Message("assistant", reply.content, reasoning, reply.tool_calls or None)
        self._messages += [kept, *following]

    def _ask(self) -> Choice:
        for seconds in _RETRY_SECONDS:
            try:
                return self._ask_once()
            except Busy:
                time.sleep(seconds)
        return self._ask_once()

    def _ask_once(self) -> Choice:
        if self._must_stop():
            raise Stopped
        thinking = Thinking("enabled" if self._effort else "disabled")
        request = ChatRequest(self._model, self._messages, thinking, self._effort, DEFINITIONS)
        return self._client.complete(request, _REPLY_SECONDS)
