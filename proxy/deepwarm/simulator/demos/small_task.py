"""The project and the task of `deepwarm demo task`. `script` gives its model's replies."""

import json

from deepwarm.prompt import Call, Message, Prompt

TASK = "Make total() in prices.py take a discount in percent"
_FIRST_TRY = "def total(prices, discount=0):\n    return sum(prices) * (1 - discount)\n"
_MENDED = "def total(prices, discount=0):\n    return sum(prices) * (100 - discount) / 100\n"
FILES = {
    "prices.py": "def total(prices):\n    return sum(prices)\n",
    "test_prices.py": "from prices import total\n\n"
    'assert total([60, 40]) == 100\nassert total([60, 40], 10) == 90, "10% off 100 is 90"\n',
}
# Each pass has the arguments of its one tool call, and then its answer.
_PASSES = (
    ({"path": "prices.py", "text": _FIRST_TRY}, "total() now takes a discount."),
    ({"path": "prices.py", "text": _MENDED}, "I took the discount for a fraction. That is fixed."),
    ({"path": "prices.py"}, "I read it again, and found nothing to change."),
)


def script(prompt: Prompt) -> Message:
    if not prompt.tools:
        return Message("assistant", "Add a discount to total()")
    number = sum(message.role == "user" for message in prompt.messages)
    arguments, answer = _PASSES[min(number, len(_PASSES)) - 1]
    if prompt.messages[-1].role == "tool":
        return Message("assistant", answer, reasoning="That is all.\n")
    call = Call(f"call_{number}", "write" if "text" in arguments else "read", json.dumps(arguments))
    return Message("assistant", reasoning="This is about prices.py.\n", calls=(call,))
