"""A state machine that checks all eight promises, against the same requests sent directly.

Prompts are judged as DeepSeek's own converter renders them. `scripts/explore` runs this for long.
"""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from deepwarm.simulator.converter import Rejected, render
from deepwarm.simulator.deepseek import Response
from tests.features.coders import PROFILE, Coder
from tests.harness import FLASH, PRO, Agent, Proxy, started, user
from tests.promises import checks
from tests.promises.clients import CUTTING, EMPTIES_EARLIER_TURNS, HABITS, SOURCE, TESTS, Client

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
HARMLESS = ["date", "time", "git", "add rule", "add file", "shuffle tools", "swap reminders", "cut"]
DELIBERATE = ["remove rule", "move rule", "move file", "edit words", "clear result", "drop turn"]
DELIBERATE += ["add tool", "add tool", "switch model", "rewind"]
TOO_LONG = json.dumps({"error": {"message": "This model's maximum context length is 9."}}).encode()
PREAMBLE = 100  # Whether these tokens hit depends on which other requests the cache has seen.
NAMES = ["ann", "bob", "cat", "dan", "eve", "fay", "gus", "hal", "ivy", "jon", "kim", "lee"]
SEEN = Counter()  # What the runs have come across, which shows that they aren't idle.
anyone = st.integers(0, 50)


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clients, self.running, self.folder = [], ExitStack(), TemporaryDirectory()
        self.names, self.forgets, self.fell_back = iter(NAMES), False, False
        self.booked_earlier, self.extra_cost = 0, Counter()

    def teardown(self):
        self.running.close()
        self.folder.cleanup()

    @initialize(
        dialect=st.sampled_from(["chat", "messages", "responses"]),
        opt_ins=st.sampled_from([False, False, True]),
        stored=st.sampled_from([False, False, True]),
        memory=st.sampled_from([256, 256, 0.1]),
        window=st.sampled_from([None, None, 2600, 4000]),
        stream=st.booleans(),
        habit=st.integers(0, EMPTIES_EARLIER_TURNS),
        greets=st.booleans(),
    )
    def start(self, dialect, opt_ins, stored, memory, window, stream, habit, greets):
        self.dialect, self.opt_ins, self.stored, self.stream = dialect, opt_ins, stored, stream
        self.settings = {"rewrites": {"hold_min_tokens": 1}, "memory": {"max_mb": memory}}
        self.settings |= OPT_INS if opt_ins else {}
        self.evicts = memory < 1
        self.proxy, self.direct = Proxy(**self.settings), Proxy(features=[])
        for side in (self.proxy, self.direct) if window else ():
            side.upstream.complete = within(window, side.upstream.complete)
        if stored:
            self.restart()
        for _ in range(2):
            self.join(b"one", PRO if opt_ins and stream else FLASH, habit, greets)

    @precondition(lambda self: len(self.clients) < len(NAMES))
    @rule(
        key=st.sampled_from([b"one", b"one", b"two"]),
        model=st.sampled_from([PRO, FLASH]),
        habit=st.integers(0, EMPTIES_EARLIER_TURNS),
        greets=st.booleans(),
    )
    def join(self, key, model, habit, greets):
        """Those that greet are twins: they share their opening and its reply."""
        agent = (Coder if self.opt_ins else Agent)(
            dialect=self.dialect, proxy=self.proxy, model=model
        )
        agent.key, agent.extra = key, {"stream": self.stream}
        agent.name = next(self.names)
        self.clients.append(client := Client(agent, agent.name, habit, greets, self.opt_ins))
        self._request(client, calls=1, thought=0)

    @rule()
    def restart(self):
        self.running.close()
        if self.stored:
            file, for_ever = Path(self.folder.name, "state.db"), {"max_days": 36_500}
            self.proxy.core = self.running.enter_context(
                started(file, for_ever, **self.settings)
            ).core
        else:
            self.booked_earlier += self.proxy.stats()["totals"]["cost"] or 0
            self.proxy.core = Proxy(**self.settings).core
            for client in self.clients:
                client.last = None
        self.forgets |= not self.stored

    @precondition(lambda self: len(self.clients) < len(NAMES))
    @rule(who=anyone)
    def fork(self, who):
        self.clients.append(self._pick(who).fork())

    @rule(who=anyone)
    def side_request(self, who):
        aside = self._pick(who).agent.fork()
        aside.system = "Write a title."
        aside.history.append(user("Title?"))
        sent = self._both_ways(aside, None)
        if sent.entry.outcome.accepted:
            assert "2026-03" not in sent.prompt
            checks.nothing_crosses(self._pick(who), sent.prompt)

    @rule(who=anyone)
    def another_model(self, who):
        agent = self._pick(who).agent.fork()
        agent.history.append(user("Hello."))
        body = json.dumps(agent.request() | {"model": "other"}, indent=1).encode()
        assert self.proxy.send(self.dialect, body).raw == body

    @rule(
        who=anyone,
        turns=st.lists(
            st.tuples(
                st.lists(st.sampled_from(HARMLESS), max_size=2),
                st.sampled_from([None] * 3 * len(DELIBERATE) + DELIBERATE),
                st.integers(0, 2),
            ),
            min_size=1,
            max_size=6,
        ),
        choice=anyone,
        thought=st.sampled_from([0, 0, 150]),
        retry=st.booleans(),
    )
    def work(self, who, turns, choice, thought, retry):
        client = self._pick(who)
        for harmless, deliberate, calls in turns:
            for change in [*harmless, deliberate]:
                self._change(client, change, choice)
            sent = self._request(client, calls, thought)
        # After a mere greeting, a retry can't be told from a twin's request.
        is_known = len(client.places("assistant")) > (3 if client.greets else 1)
        if retry and is_known and sent.entry.outcome.accepted and sent.actions != "fallback":
            again = client.agent.fork()
            again.history.pop()
            assert self._both_ways(again, sent.reply).raw == sent.raw or self.evicts

    def _pick(self, who):
        return self.clients[who % len(self.clients)]

    def _change(self, client, change, choice):
        agent, history, rules = client.agent, client.agent.history, client.rules

        def one_of(items):
            return items[choice % len(items)] if items else None

        if change in DELIBERATE:
            client.last = None
        match change:
            case "date":
                client.day = client.day % 28 + 1
            case "time":
                client.minute = (client.minute + 7) % 60
            case "git":
                client.changed_file = client.token("file")
            case "add rule":
                rules.insert(choice % (len(rules) + 1), f"Obey {client.token('rule')}.")
            case "add file":
                client.trees[one_of([SOURCE, TESTS])].append(client.token("file"))
            case "shuffle tools":
                first, *rest = agent.tools.items()
                agent.tools = dict([*rest, first])
            case "swap reminders" if any(
                "<system-" in history[at].text for at in client.places("user")[-1:]
            ):
                client.reminders.reverse()
                client.remind()
            case "cut" if client.habit < len(HABITS) - 1:
                client.habit += 1
                client.last = None if client.habit in CUTTING else client.last
            case "remove rule" if rules:
                rules.remove(one_of(rules))
            case "move rule" if rules:
                rules.append(rules.pop(0))
            case "move file":
                source, target = one_of([(SOURCE, TESTS), (TESTS, SOURCE)])
                client.trees[target] += client.trees[source][-1:]
                del client.trees[source][-1:]
            case "edit words" if at := one_of(client.places("user")):
                history[at] = user(client.token("words"))
            case "clear result" if at := one_of(client.places("tool")):
                history[at] = history[at].but(text=client.token("result"))
            case "drop turn" if at := one_of(client.places("assistant")):
                del history[at]
            case "add tool":
                agent.tools[f"a{len(agent.tools) * 7 % 10}_{len(agent.tools)}"] = {"type": "object"}
            case "switch model":
                agent.model = FLASH if agent.model == PRO else PRO
            case "rewind" if at := one_of(client.places("assistant")):
                del history[at + 1 :]

    def _request(self, client, calls, thought):
        reply = client.prepare(calls, thought)
        history = list(client.agent.history)
        sent = self._both_ways(client.agent, reply)
        if not sent.entry.outcome.accepted:
            del client.agent.history[1:]  # It has outgrown the window, and starts again.
            client.last, client.greets = None, False
            return sent
        client.agent.history[-1] = reply  # So that the checks know the model's whole reasoning.
        prompt, messages, broke = sent.prompt, sent.messages, sent.entry.cache.broke
        checks.the_model_is_not_misled(client, prompt, messages)
        checks.words_stay(history, prompt)
        checks.nothing_crosses(client, prompt)
        # A greeting proves nothing, and a switch that a feature makes is on purpose.
        only_greeted = client.greets and len(client.places("assistant")) <= 3
        on_purpose = broke and broke.expected in ("bootstrap", "compaction")
        # Reasoning that the client has cut is let go of, where carrying it would cost more.
        on_purpose = on_purpose or (client.habit == EMPTIES_EARLIER_TURNS and client.new_turn)
        # A fork that has been compacted may fit a request better than its own parent does.
        is_forked = sum(other.name == client.name for other in self.clients) > 1
        on_purpose = on_purpose or (self.opt_ins and is_forked)
        lost = self.evicts or self.forgets
        if client.last and not (only_greeted or on_purpose or lost or self.fell_back):
            assert prompt.startswith(client.last), broke
            SEEN["appended"] += 1
        elif client.last and lost and not (only_greeted or broke or prompt.startswith(client.last)):
            assert sent.entry.conversation != client.conversation, "a miss went unreported"
        client.last, client.conversation = prompt, sent.entry.conversation
        return sent

    def _both_ways(self, agent, reply):
        direct = agent.fork()
        direct.proxy = self.direct
        before = [side.upstream.bill.input_cost for side in (self.proxy, self.direct)]
        as_sent = [agent.mangle(m) if m.role == "assistant" else m for m in agent.history]
        sent = agent.send(reply)
        plain = direct.send(reply or sent.reply)
        self.fell_back |= sent.actions == "fallback"  # That turns rewrites off, also in forks.
        SEEN.update(["requests", *sent.actions.split(", ")])
        booked = self.booked_earlier + (self.proxy.stats()["totals"]["cost"] or 0)
        assert booked == pytest.approx(self.proxy.upstream.bill.cost), "the figures are the bill's"
        if not plain.entry.outcome.accepted:
            return sent
        assert sent.entry.outcome.accepted, "what passes directly passes through the proxy"
        assert self.opt_ins or (sent.reply.text, sent.reply.calls) == (
            plain.reply.text,
            plain.reply.calls,
        )
        ours, theirs = (
            s.upstream.bill.input_cost - b
            for s, b in zip((self.proxy, self.direct), before, strict=True)
        )
        added, usage = (
            checks.tokens_that_may_be_added(as_sent, sent.messages),
            sent.entry.outcome.usage,
        )
        rates = self.proxy.core.tariffs.rates(agent.model, self.proxy.now)
        allowed = (added * rates.hit + (min(added, usage.miss) + 20) * rates.miss) / 1e6
        # A new conversation sorts its tools, which an earlier one may have had in another order.
        if sent.entry.continues:
            self.extra_cost[agent.name] += ours - theirs - allowed
        # The opt-ins add text on purpose, and forgetting or falling back may cost a miss.
        if not (self.opt_ins or self.evicts or self.forgets or self.fell_back):
            assert self.extra_cost[agent.name] <= PREAMBLE * rates.miss / 1e6, (
                "it costs more than going direct"
            )
            SEEN["compared"] += 1
        return sent


def within(window, complete):
    """An upstream with a small context window, in tokens of four characters."""

    def limited(dialect, body, *rest):
        try:
            too_long = len(render(dialect, body).prompt) > 4 * window
        except Rejected:
            too_long = False
        return Response(400, False, [TOO_LONG]) if too_long else complete(dialect, body, *rest)

    return limited
