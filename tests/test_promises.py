"""Promises 1 to 3 and 6, against DeepSeek's own renderer, under random clients."""

import json
import random
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepwarm.prompt import Call, Message
from tests.features.coders import PROFILE, Coder
from tests.harness import FLASH, LONG, NOTE, PATH, PRO, SYSTEM, Agent, Proxy, result, started, user

HARMLESS = ["date", "time", "git", "add rule", "shuffle tools", "respell", "retry", "nothing"]
DELIBERATE = ["remove rule", "edit words", "clear result", "add tool", "drop turn", "switch model"]
FORKS = ["rewind", "fork", "side request"]
SUMMARY, PERSONA = "<conversation-summary>", "You mend software."
OPT_INS = {
    "rereads": {"mode": "on"},
    "compaction": {
        "mode": "on",
        "keep_tokens": 0,
        "cooldown_seconds": 0,
        "window_pressure_tokens": 1,
    },
    "hashlines": {"enabled": True},
    "bootstrap": {"profile": PROFILE},
}


def respell(turn):
    def again(call):
        arguments = dict(reversed(json.loads(call.arguments).items())) | {"limit": 100}
        return Call(call.id, call.name, json.dumps(arguments, separators=(",", ":")))

    return turn.but(
        reasoning=turn.reasoning and turn.reasoning.strip(), calls=tuple(map(again, turn.calls))
    )


MANGLES = [lambda turn: turn, respell, lambda turn: respell(turn).but(reasoning=None)]


@dataclass
class Client:
    """A conversation in which every piece of text is unique, and names its owner."""

    agent: Agent
    name: str
    rng: random.Random
    day: int = 1
    minute: int = 0
    changed_file: str = ""
    rules: list = field(default_factory=list)
    last: object = None  # the request that the next one continues, unless something broke
    busy: bool = False  # It reads large files and keeps a todo list, which the opt-ins act on.
    new_turn: bool = False

    def token(self, kind):
        return f"{kind}-{self.name}-{self.rng.getrandbits(40):010x}"

    def refresh(self):
        self.agent.system = "\n".join(
            [
                SYSTEM,
                f"Current date and time is: 2026-03-{self.day:02} 10:{self.minute:02}",
                f"Git status:\n?? {self.changed_file or 'nothing.txt'}\n\n# Rules",
                *self.rules,
            ]
        )

    def step(self):
        history = self.agent.history
        self.new_turn = history[-1].role in ("system", "assistant") and not history[-1].calls
        if history[-1].calls:
            made = self.rng.sample(history[-1].calls, len(history[-1].calls))
            history += [result(call, self.output(call)) for call in made]
        elif self.new_turn:
            # The reminder moves to the newest message.
            history[:] = [m.but(text=m.text.split("</system-reminder>\n")[-1]) for m in history]
            reminder = "<system-reminder>\nStay in plan mode.\n</system-reminder>\n"
            history.append(user(reminder + self.token("words")))
        # Call ids repeat across conversations, as they do with some models.
        made = [
            Call(
                f"call_{len(history)}_{n}", "read", json.dumps({"path": self.token("path"), "x": n})
            )
            for n in range(self.rng.randrange(3))
        ]
        if self.busy and self.rng.random() < 0.5:
            steps = [{"content": str(len(history)), "status": "completed"}]
            todos = json.dumps({"todos": [*steps, {"content": "rest", "status": "pending"}]})
            made.append(Call(f"call_{len(history)}_todo", "todo_write", todos))
        reply = Message("assistant", self.token("answer"), reasoning=self.token("thought") + "\n")
        self.refresh()
        return self.agent.send(reply.but(calls=tuple(made)))

    def output(self, call):
        if self.busy and call.name == "read":
            return self.rng.choice([LONG[:6000], f"{self.token('result')}\n{LONG[:6000]}"])
        return self.token("result")

    def do(self, mischief):
        agent, rng = self.agent, self.rng
        history = agent.history

        def pick(role):
            return rng.choice([i for i, m in enumerate(history) if m.role == role] or [None])

        if mischief == "date":
            self.day = self.day % 28 + 1
        elif mischief == "time":
            self.minute = (self.minute + 7) % 60
        elif mischief == "git":
            self.changed_file = self.token("file")
        elif mischief == "add rule":
            self.rules.insert(rng.randint(0, len(self.rules)), f"Obey {self.token('rule')}.")
        elif mischief == "shuffle tools":
            agent.tools = dict(rng.sample(list(agent.tools.items()), len(agent.tools)))
        elif mischief == "respell":
            # Once dropped, reasoning stays dropped; and an added default stays added.
            agent.mangle = rng.choice(MANGLES[MANGLES.index(agent.mangle) :])
        elif mischief == "remove rule" and self.rules:
            self.rules.pop(rng.randrange(len(self.rules)))
        elif mischief == "edit words" and (at := pick("user")):
            history[at] = user(self.token("words"))
        elif mischief == "clear result" and (at := pick("tool")):
            history[at] = history[at].but(text=self.token("result"))
        elif mischief == "add tool":
            agent.tools[self.token("tool")] = {"type": "object"}
        elif mischief == "drop turn" and (at := pick("assistant")):
            del history[at]
        elif mischief == "switch model":
            agent.model = FLASH if agent.model == PRO else PRO
        elif mischief == "rewind" and (at := pick("assistant")):
            del history[at + 1 :]

    def fork(self):
        return Client(
            self.agent.fork(),
            self.name,
            self.rng,
            self.day,
            self.minute,
            self.changed_file,
            [*self.rules],
            busy=self.busy,
        )


def tokens(text, kinds):
    return re.findall(rf"(?:{kinds})-\w+-[0-9a-f]{{10}}", text)


def check_context(client, prompt):
    """Not misled: the last word on each fact is the client's, and so is the set of rules."""
    assert re.findall(r"2026-03-(\d\d)", prompt)[-1] == f"{client.day:02}"
    assert re.findall(r"\?\? (\S+)", prompt)[-1] == (client.changed_file or "nothing.txt")
    assert set(tokens(prompt, "rule")) == set(tokens(" ".join(client.rules), "rule"))
    if client.new_turn:
        assert re.findall(r" 10:(\d\d)", prompt)[-1] == f"{client.minute:02}"


def check(client, sent, said):
    prompt = sent.prompt
    assert sent.entry.outcome.status == 200
    if PERSONA not in prompt:
        check_context(client, prompt)
    # Words stay: all that the client has, nothing that it removed, and in its order.
    spoken = "\n".join(m.text for m in said)
    if SUMMARY in prompt:
        assert tokens(prompt, "words") == tokens(spoken, "words")
        assert set(tokens(prompt, "answer|result")) <= set(tokens(spoken, "answer|result"))
    else:
        assert tokens(prompt, "words|answer") == tokens(spoken, "words|answer")
        assert sorted(tokens(prompt, "result")) == sorted(tokens(spoken, "result"))
    # Reasoning is never invented or moved: each turn has its own, or none.
    thought_of = {m.text: m.reasoning.strip() for m in said if m.role == "assistant"}
    for turn in sent.messages:
        if turn.role == "assistant":
            assert (turn.reasoning or "").strip() in ("", thought_of[turn.text])
    # Separate.
    assert {t.split("-")[1] for t in tokens(prompt, "[a-z]+")} == {client.name}


def play(
    proxy, dialect, mischiefs, seed, model, stream, busy=False, between=lambda: None, evicts=False
):
    """Three clients take turns, and each request is checked. Gives all that were sent."""
    rng, clients, all_sent = random.Random(seed), [], []
    for name, key in [("ann", b"one"), ("bob", b"one"), ("cat", b"two")]:
        agent = (Coder if busy else Agent)(dialect=dialect, proxy=proxy, model=model)
        agent.tools |= {"read": PATH, "todo_write": PATH}
        agent.key, agent.mangle, agent.extra = key, MANGLES[0], {"stream": stream}
        # A bulky tool makes every break cost enough for an added rule to be held.
        agent.tools["bulky"] = {"type": "object", "description": "word " * 3000}
        clients.append(Client(agent, name, rng, busy=busy))
    for _ in range(24):
        between()
        client = rng.choice(clients)
        done = rng.sample(mischiefs, 2)
        for mischief in done:
            client.do(mischief)
        if "fork" in done:
            clients.append(client.fork())
        if "side request" in done and client.last:
            aside = client.agent.fork()
            aside.system = "Write a title."
            assert "2026-03" not in aside.ask("Title?").prompt
        sent, last = client.step(), client.last
        check(client, sent, client.agent.history[:-1])
        if last and not set(done) & {*DELIBERATE, "rewind"}:
            broke = sent.entry.cache.broke
            on_purpose = busy and broke and broke.expected in ("bootstrap", "compaction")
            evicted = evicts and (broke or sent.entry.conversation != last.entry.conversation)
            if not (on_purpose or evicted):
                assert sent.extends(last)
                assert sent.entry.cache.churn == ()
        if not sent.entry.continues:
            assert NOTE not in sent.prompt
        if "retry" in done:
            retry = client.agent.fork()
            retry.history.pop()
            assert retry.send(sent.reply).raw == sent.raw
        client.last = sent
        all_sent.append(sent)
    return all_sent


EVERYTHING = HARMLESS + DELIBERATE + FORKS
CHEAP_HOLDS = {"rewrites": {"hold_min_tokens": 1}}
runs = given(seed=st.integers(0, 2**32), model=st.sampled_from([PRO, FLASH]), stream=st.booleans())


@pytest.mark.parametrize("mischiefs", [HARMLESS, EVERYTHING], ids=["harmless", "any"])
@settings(max_examples=15)
@runs
def test_the_promises_hold_for_interleaved_conversations(dialect, mischiefs, seed, model, stream):
    play(Proxy(**CHEAP_HOLDS), dialect, mischiefs, seed, model, stream)


@pytest.mark.parametrize("hardship", ["none", "restarts", "eviction"])
def test_they_hold_with_every_opt_in_on(dialect, hardship):
    sent = [one for seed in range(6) for one in play_with_opt_ins(dialect, hardship, seed)]
    acted = {name for one in sent for name in one.entry.handling.rewrites}
    assert acted >= {*OPT_INS, "hold"}
    forgotten = [one for one in sent if not one.entry.continues and len(one.messages) > 3]
    assert hardship != "eviction" or len(forgotten) > 10


def play_with_opt_ins(dialect, hardship, seed):
    setup = CHEAP_HOLDS | OPT_INS | ({"memory": {"max_mb": 0.45}} if hardship == "eviction" else {})
    proxy, rng = Proxy(**setup), random.Random(seed)
    in_memory = proxy.core
    with TemporaryDirectory() as folder, ExitStack() as running:

        def restart():
            running.close()
            file, for_ever = Path(folder, "state.db"), {"max_days": 36_500}
            proxy.core = running.enter_context(started(file, for_ever, **setup)).core

        def sometimes_restart():
            if hardship == "restarts" and (proxy.core is in_memory or rng.random() < 0.3):
                restart()

        mischiefs, model = [HARMLESS, EVERYTHING][seed % 2], [FLASH, PRO][seed % 3 == 0]
        hardships = {"between": sometimes_restart, "evicts": hardship == "eviction"}
        return play(proxy, dialect, mischiefs, seed, model, seed < 3, busy=True, **hardships)
