"""`deepwarm doctor --live`: pays a little to test what can otherwise only be simulated."""

import os
import secrets
import sys
import time
from typing import Any

import httpx

from deepwarm.cli.doctor import Doubt, run_check
from deepwarm.ledger.breaks import CACHE_BLOCK
from deepwarm.ledger.tariffs import Tariffs, cost
from deepwarm.ledger.text import money
from deepwarm.models import FLASH, PRO
from deepwarm.prompt import Usage
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Settings, SetupError

# The most that one model's checks can use. A token is at least a byte, and the requests are
# refused here past these, so the bound holds however they are counted.
_REQUESTS, _MAX_BYTES, _MAX_OUTPUT = 5, 12_000, 300
_SETTLE_SECONDS = 5  # the cache takes seconds to build
_TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
_PADDING = "".join(f"Shelf {n} holds {n * 7 % 31} boxes.\n" for n in range(260))
Json = dict[str, Any]


def live(settings: Settings, accepted: bool) -> bool:
    key = os.environ.get("DEEPSEEK_API_KEY", "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise SetupError("--live needs a key in DEEPSEEK_API_KEY")
    currency = settings.prices.currency
    print(f"\nThe live check sends {2 * _REQUESTS} small requests to {settings.upstream.url}.")
    print(f"It costs at most {money(_maximum_spend(settings), currency)}.")
    if not accepted and not _agrees():
        raise SetupError("nothing was sent; --accept-cost agrees without being asked")
    app = App(Settings(upstream=settings.upstream, prices=settings.prices))
    passed = []
    with (
        hosting.in_background(app) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=None) as client,
    ):
        client.headers["authorization"] = f"Bearer {key}"
        for model in (FLASH.name, PRO.name):
            probe = _Probe(client, model)
            checks = {
                "a repeated prefix hits": probe.repeated_prefix,
                "the model's own turn hits": probe.own_turn,
                "a held date hits and is understood": probe.held_date,
                "empty reasoning is accepted": probe.empty_reasoning,
            }
            passed += [run_check(f"{model}: {name}", check) for name, check in checks.items()]
        spent = client.get("/stats").json()["totals"]["cost"]
    print(f"It cost {money(spent, currency)}.")
    if probe.simulated:
        print("That upstream is the simulator, so all of this is simulated.")
    return all(passed)


def _maximum_spend(settings: Settings) -> float:
    """At peak prices, with no hit."""
    tariffs, now = Tariffs(settings.prices), time.time()
    most = Usage(0, _REQUESTS * _MAX_BYTES, _REQUESTS * _MAX_OUTPUT)
    peak = now if tariffs.is_peak(now) else tariffs.next_change(now).timestamp()
    rates = (tariffs.rates(model.name, peak) for model in (FLASH, PRO))
    return sum(cost(most, found).total for found in rates if found)


def _agrees() -> bool:
    try:
        return sys.stdin.isatty() and input("Go on? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


class _Probe:
    def __init__(self, client: httpx.Client, model: str) -> None:
        self._client, self._model = client, model
        self._nonce = secrets.token_hex(8)  # so that no earlier run's cache can pass a check
        self._history: list[Json] = [{"role": "user", "content": "List the first forty shelves."}]
        self._last = Usage(0, 0, 0)
        self.simulated = False

    def repeated_prefix(self) -> str:
        self._send(self._history)
        first = self._last
        self._history.append(self._send(self._history))
        return self._hit(first.input)

    def own_turn(self) -> str:
        before = self._last
        self._history.append({"role": "user", "content": "Thanks. Say only: OK."})
        self._history.append(self._send(self._history))
        covered = self._hit(before.input)
        if self._last.hit <= before.input:
            missed = f"{covered}, but none of the turn's {before.output}"
            raise SetupError(missed) if before.output > CACHE_BLOCK else Doubt(f"{missed}: too few")
        return covered

    def empty_reasoning(self) -> str:
        call = {"id": "call_0", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        history: list[Json] = [
            {"role": "user", "content": "Read, then say only: OK."},
            {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_0", "content": "Done."},
        ]
        self._send(history, thinking={"type": "enabled"}, tools=[_TOOL])
        return "accepted"

    def held_date(self) -> str:
        before = self._last
        question = {"role": "user", "content": "What is today's date? Answer as YYYY-MM-DD."}
        answer = self._send([*self._history, question], today="2031-05-18")["content"] or ""
        covered = self._hit(before.input)
        if "2031-05-18" not in answer:
            raise SetupError(f"it hit, but the model answered {answer[:60]!r}")
        return f"{covered}, and the model gave the new date"

    def _hit(self, expected: int) -> str:
        found = f"{self._last.hit:,} of {self._last.input:,} tokens hit"
        if self._last.hit < max(expected - CACHE_BLOCK, 1):
            raise SetupError(f"{found}, where {expected:,} should have")
        return found

    def _send(self, history: list[Json], today: str = "2031-05-17", **fields: Any) -> Json:
        system = f"Run {self._nonce}.\nToday's date: {today}\n{_PADDING}"
        messages = [{"role": "system", "content": system}, *history]
        body = {"model": self._model, "messages": messages, "max_tokens": _MAX_OUTPUT}
        body |= {"thinking": {"type": "disabled"}, **fields}
        request = self._client.build_request("POST", "/chat/completions", json=body)
        if len(request.content) > _MAX_BYTES:
            raise SetupError("not sent: the replies so far were longer than was asked for")
        if self._last.input and not self.simulated:
            time.sleep(_SETTLE_SECONDS)
        try:
            reply = self._client.send(request).raise_for_status().json()
            usage = reply["usage"]
            counts = ("prompt_cache_hit_tokens", "prompt_cache_miss_tokens", "completion_tokens")
            self._last = Usage(*(usage[name] for name in counts))
            self.simulated = reply["id"].startswith("simulated")
            return dict(reply["choices"][0]["message"])
        except httpx.HTTPStatusError as error:
            raise SetupError(f"upstream answered {error.response.status_code}") from None
        except (httpx.HTTPError, ValueError, LookupError, TypeError):
            raise SetupError("upstream's reply was cut short, or has no usage") from None
