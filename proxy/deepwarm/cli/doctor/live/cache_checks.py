"""Check that the real cache behaves as the simulator's does."""

import secrets
import time
from collections.abc import Callable
from typing import Any

from deepwarm.cli.doctor.checking import Doubt
from deepwarm.cli.doctor.live.caller import Answered, Caller, Json, shelves, tool
from deepwarm.ledger.breaks import CACHE_BLOCK
from deepwarm.prompt import Usage
from deepwarm.settings import SetupError

REQUESTS, MAX_BYTES = 5, 12_000
_SETTLE_SECONDS = 5  # The cache takes seconds to build.


class CacheChecks:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._nonce = secrets.token_hex(8)  # With this, no earlier run's cache can pass a check.
        self._history: list[Json] = [{"role": "user", "content": "List the first forty shelves."}]
        self._last = Usage(0, 0, 0)

    def by_name(self) -> dict[str, Callable[[], str]]:
        """They build on each other, so they have to run in this order."""
        return {
            "a repeated prefix hits": self._repeated_prefix,
            "the model's own turn hits": self._own_turn,
            "a held date hits and is understood": self._held_date,
            "empty reasoning is accepted": self._empty_reasoning,
        }

    def _repeated_prefix(self) -> str:
        first = self._send(self._history).usage
        self._history.append(self._send(self._history).message)
        return self._hit(first.input)

    def _own_turn(self) -> str:
        before = self._last
        self._history.append({"role": "user", "content": "Thanks. Say only: OK."})
        self._history.append(self._send(self._history).message)
        covered = self._hit(before.input)
        if self._last.hit <= before.input:
            missed = f"{covered}, but none of the turn's {before.output}"
            raise SetupError(missed) if before.output > CACHE_BLOCK else Doubt(f"{missed}: too few")
        return covered

    def _held_date(self) -> str:
        before = self._last
        question = {"role": "user", "content": "What is today's date? Answer as YYYY-MM-DD."}
        answer = self._send([*self._history, question], today="2031-05-18").text
        covered = self._hit(before.input)
        if "2031-05-18" not in answer:
            raise SetupError(f"it hit, but the model answered {answer[:60]!r}")
        return f"{covered}, and the model gave the new date"

    def _empty_reasoning(self) -> str:
        call = {"id": "call_0", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        history: list[Json] = [
            {"role": "user", "content": "Read, then say only: OK."},
            {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_0", "content": "Done."},
        ]
        self._send(history, thinking={"type": "enabled"}, tools=[tool("read")])
        return "accepted"

    def _hit(self, expected: int) -> str:
        found = f"{self._last.hit:,} of {self._last.input:,} tokens hit"
        if self._last.hit < max(expected - CACHE_BLOCK, 1):
            raise SetupError(f"{found}, where {expected:,} should have")
        return found

    def _send(self, history: list[Json], today: str = "2031-05-17", **fields: Any) -> Answered:
        if self._last.input and not self._caller.simulated:
            time.sleep(_SETTLE_SECONDS)
        system = f"Run {self._nonce}.\nToday's date: {today}\n{shelves(260)}"
        answered = self._caller.ask(system, history, **fields)
        self._last = answered.usage
        return answered
