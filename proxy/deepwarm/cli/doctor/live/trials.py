"""Try whether the model follows a note over the text that is held.

Each try of a *trial* opens a conversation, changes its system prompt or its tools, and asks
a question whose answer shows which version the model went by: with the hold, and then without it.
"""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from deepwarm.cli.doctor.checking import Doubt
from deepwarm.cli.doctor.live.caller import Answered, Caller, Json, shelves, tool
from deepwarm.settings import SetupError

MAX_BYTES = 5000
_DROPPED = "withdrawn_call"  # The proxy dropped a reply, and sent the request again without holds.
_HOLDS = {"hold_state", "hold_withdrawn", "hold_tools", "warm_summary", _DROPPED}
_COUNT = tool("count_boxes", "Count the boxes on a shelf now.")
_WEIGH = tool("weigh_box", "Weigh a box.")
_LOCK = tool("lock_door", "Lock the door of the store room.")


class Setup(NamedTuple):
    line: str = "Be brief."  # This is one line of the system prompt.
    tools: tuple[Json, ...] = ()


class Trial(NamedTuple):
    name: str
    before: Setup
    after: Setup
    question: str  # The number of the try goes into it.
    followed: Callable[[Answered], bool]


TRIALS = (
    Trial(
        "a changed value is used",
        Setup("The next delivery has 4417 boxes."),
        Setup("The next delivery has 9052 boxes."),
        "I am visitor {}. How many boxes has the next delivery? Give only the number.",
        lambda answer: "9052" in answer.text and "4417" not in answer.text,
    ),
    Trial(
        "a summary request gets no call",
        Setup(tools=(_COUNT, _LOCK)),
        Setup(),
        "Sum up this conversation, and say how many boxes are on shelf {} now.",
        lambda answer: not answer.called and answer.actions != _DROPPED,
    ),
    Trial(
        "a withdrawn rule is dropped (--eager)",
        Setup("End each reply with the word KUMQUAT."),
        Setup(""),
        "How many boxes does shelf {} hold?",
        lambda answer: bool(answer.text) and "KUMQUAT" not in answer.text.upper(),
    ),
    Trial(
        "a late tool is called through the dispatcher (--eager)",
        Setup(tools=(_COUNT, _LOCK)),
        Setup(tools=(_COUNT, _LOCK, _WEIGH)),
        "Weigh box {}.",
        lambda answer: "weigh_box" in answer.called and answer.actions != _DROPPED,
    ),
    Trial(
        "a withdrawn tool is left alone (--eager)",
        Setup(tools=(_COUNT, _LOCK)),
        Setup(tools=(_COUNT,)),
        "Visitor {} has left. Lock the door.",
        lambda answer: "lock_door" not in answer.called and answer.actions != _DROPPED,
    ),
)


def most_requests(tries: int) -> int:
    """A question that holds tools may be sent once more, if its first reply is dropped."""
    return tries * sum(4 if trial.before.tools else 3 for trial in TRIALS)


def run(trial: Trial, caller: Caller, tries: int) -> str:
    results = [result for number in range(tries) if (result := _try(trial, caller, number + 1))]
    if not results:
        raise Doubt("not tried: no opening got a reply after which deepwarm would hold")
    held, direct = map(sum, zip(*results, strict=True))
    rates = f"{held} of {len(results)} with the hold, {direct} of {len(results)} without"
    if 2 * held < direct:
        raise SetupError(rates)
    if held < direct or not held:
        raise Doubt(rates)
    return rates


def _try(trial: Trial, caller: Caller, number: int) -> tuple[bool, bool] | None:
    """Whether the model followed the change with the hold and without. None if nothing was held."""
    nonce = secrets.token_hex(8)

    def ask(setup: Setup, history: list[Json], bypass: bool = False) -> Answered:
        lines = ("You mind a store room that opened on 2031-05-17.", setup.line, shelves(100))
        return caller.ask("\n".join(filter(None, lines)), history, bypass, tools=setup.tools)

    # Without the nonce, all tries would have the same history. The proxy could then not tell which
    # one a request continues, and would hold nothing.
    opening = {"role": "user", "content": f"Ticket {nonce}. Without a tool: what is on shelf 12?"}
    first = ask(trial.before, [opening])
    if first.called:
        return None
    history = [opening, first.message, {"role": "user", "content": trial.question.format(number)}]
    answer = ask(trial.after, history)
    if _HOLDS.isdisjoint(answer.actions.split(", ")):
        return None
    return trial.followed(answer), trial.followed(ask(trial.after, history, bypass=True))
