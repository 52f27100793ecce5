"""A state machine that checks all eight promises, against the same requests sent directly.

Prompts are judged as DeepSeek's own converter renders them. `scripts/explore` runs this for long.
"""

import json
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.features.coders import PROFILE, Coder
from tests.harness import FLASH, PRO, Proxy, started, user
from tests.promises import checks, costs
from tests.promises.changes import DELIBERATE, HARMLESS, change
from tests.promises.clients import GREETING, Client, Regrouper, Style, tokens
from tests.promises.habits import EMPTIES_EARLIER_TURNS, merged, split
from tests.promises.model import DISPATCHER
from tests.promises.upstream import Upstream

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
HISTORY = "conversation-history"
PREAMBLE = 100  # Whether these tokens hit depends on which other requests the cache has seen.
NAMES = ["ann", "bob", "cat", "dan", "eve", "fay", "gus", "hal", "ivy", "jon", "kim", "lee"]
SEEN = Counter()  # What the runs have come across, which shows that they aren't idle.
SAVINGS = []  # Each conversation's claimed saving and its real one, in tokens.
anyone = st.integers(0, 50)
_traits = st.booleans(), st.booleans(), st.booleans()
styles = st.one_of(
    *[st.builds(Style, st.integers(0, EMPTIES_EARLIER_TURNS), *_traits, st.just(list))] * 2,
    # Turns are put back only if each one's reasoning comes back whole or not at all.
    st.builds(Style, st.sampled_from([0, 1, 4]), *_traits, st.sampled_from([merged, split])),
)


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clients, self.running, self.folder = [], ExitStack(), TemporaryDirectory()
        self.names, self.forgets, self.fell_back = iter(NAMES), False, False
        self.booked_earlier, self.extra_cost = 0, Counter()
        self.rules_were_replaced, self.taken_for_state = False, set()
        self.saved, self.was_refused = defaultdict(Counter), False
        self.went_cold, self.released = set(), set()  # These have the names of clients.

    def teardown(self):
        self.running.close()
        self.folder.cleanup()
        SAVINGS.extend((saved["claimed"], saved["made"]) for saved in self.saved.values())

    @initialize(
        dialect=st.sampled_from(["chat", "messages", "responses"]),
        eager=st.booleans(),
        opt_ins=st.sampled_from([False, False, True]),
        stored=st.sampled_from([False, False, True]),
        memory=st.sampled_from([256, 256, 0.1]),
        window=st.sampled_from([None, None, 4200, 5600]),
        stream=st.booleans(),
        style=styles,
    )
    def start(self, dialect, eager, opt_ins, stored, memory, window, stream, style):
        self.dialect, self.opt_ins, self.stored, self.stream = dialect, opt_ins, stored, stream
        rewrites = {"hold_min_tokens": 1, "hold": "eager" if eager else "all"}
        self.settings = {"rewrites": rewrites, "memory": {"max_mb": memory}}
        self.settings |= OPT_INS if opt_ins else {}
        self.eager, self.evicts = eager, memory < 1
        self.proxy, self.direct = Proxy(**self.settings), Proxy(features=[])
        self.proxy.upstream, self.direct.upstream = Upstream(window), Upstream(window)
        if stored:
            self.restart()
        for _ in range(2):
            self.join(b"one", PRO if opt_ins and stream else FLASH, style)

    @precondition(lambda self: len(self.clients) < len(NAMES))
    @rule(
        key=st.sampled_from([b"one", b"one", b"two"]),
        model=st.sampled_from([PRO, FLASH]),
        style=styles,
    )
    def join(self, key, model, style):
        agent = Regrouper(dialect=self.dialect, proxy=self.proxy, model=model)
        agent.tools = Coder(proxy=self.proxy).tools if self.opt_ins else agent.tools
        agent.key, agent.extra = key, {"stream": self.stream}
        agent.name = next(self.names)
        self.clients.append(client := Client(agent, agent.name, style, self.opt_ins))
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
                client.last, client.state_has_changed = None, False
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

    @rule(who=anyone, disobeys=st.booleans())
    def summary_request(self, who, disobeys):
        aside = self._pick(who).fork()
        aside.wants_summary = True
        self._request(aside, calls=0, thought=0, disobeys=disobeys)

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
                st.sampled_from([None] * len(DELIBERATE) + DELIBERATE),
                st.integers(0, 2),
                st.sampled_from([False, False, True]),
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
        for harmless, deliberate, calls, disobeys in turns:
            for name in [*harmless, deliberate]:
                change(client, name, choice, self.eager and not self.opt_ins)
            sent = self._request(client, calls, thought, disobeys)
        # After a mere greeting, a retry can't be told from a twin's request.
        is_known = len(client.places("assistant")) > (3 if client.greets else 1)
        went_once = sent.actions != "fallback" and not self.proxy.upstream.disobeyed
        if retry and is_known and went_once and sent.entry.outcome.accepted:
            again = client.agent.fork()
            again.history.pop()
            assert self._both_ways(again, sent.reply).raw == sent.raw or self.evicts

    def _pick(self, who):
        return self.clients[who % len(self.clients)]

    def _request(self, client, calls, thought, disobeys=False):
        reply = client.prepare(calls, thought)
        history = list(client.agent.history)
        forbidden = [*client.withdrawn, *(client.tools if client.wants_summary else ())]
        sent = self._both_ways(client.agent, reply, forbidden if disobeys else (), client)
        checks.nothing_redacted_is_sent(client, self.proxy.upstream.bodies)
        self._note_replaced_lines(client)
        if sent.entry.outcome.accepted:
            checks.the_agent_gets_the_planned_reply(sent.reply, reply)
            client.agent.history[-1] = reply  # So that the checks know the model's whole reasoning.
            prompt, asked = sent.prompt, self.proxy.upstream.asked
            checks.the_model_is_not_misled(client, prompt, asked)
            checks.reasoning_is_not_invented(client, asked.messages)
            checks.words_stay(client, history, prompt, self.eager)
            checks.nothing_crosses(client, prompt)
            if not self.eager:
                checks.nothing_withdrawn_is_sent(client, prompt, self.taken_for_state)
            self._check_it_only_appends(client, sent, prompt)
            client.last = prompt
            kept = client.dropped.intersection(tokens(prompt))
            client.is_keeping = bool(kept) or prompt.count(GREETING) > client.greeted
        else:
            del client.agent.history[1:]  # It has outgrown the window, and starts again.
            client.last, client.greets = None, False
        # The tools come back after a summary, and with them what was held back for their sake.
        client.may_break, client.wants_summary = client.wants_summary, False
        return sent

    def _note_replaced_lines(self, client):
        """A rule that gives way to another is state once rules have been replaced before."""
        was, now = client.sent_rules, client.rules
        lost = set(was).difference(now)
        is_replacement = [rule for rule in was if rule not in lost] != now and (
            was != [rule for rule in now if rule in was]
        )
        # A fork may continue its sibling's request, and differs from that by the changes of both.
        if self._is_forked(client):
            self.taken_for_state.update(tokens(" ".join(was + now)))
        elif is_replacement and self.rules_were_replaced:
            self.taken_for_state.update(tokens(" ".join(lost)))
        self.rules_were_replaced |= is_replacement or self._is_forked(client)
        is_followed = client.last and self._is_known(client) and not self.opt_ins
        # Nothing is learned from a prompt in which something has been redacted.
        is_followed = is_followed and client.sent_secret == client.secret
        client.state_has_changed |= bool(is_followed) and client.sent_state != client.state
        client.sent_secret = client.secret
        client.sent_rules, client.sent_state = list(now), client.state

    def _is_forked(self, client):
        return sum(other.name == client.name for other in self.clients) > 1

    def _is_known(self, client):
        """A greeting proves nothing."""
        return not client.greeted or len(client.places("assistant")) > 3

    def _check_it_only_appends(self, client, sent, prompt):
        if not client.last or not self._is_known(client):
            return
        broke, extends = sent.entry.cache.broke, prompt.startswith(client.last)
        # A switch that a feature makes is on purpose.
        on_purpose = broke and broke.expected in ("bootstrap", "compaction")
        # Reasoning that the client has cut is let go of, where carrying it would cost more.
        on_purpose = on_purpose or (client.habit == EMPTIES_EARLIER_TURNS and client.new_turn)
        # A fork that has been compacted may fit a request better than its own parent does.
        on_purpose = on_purpose or (self.opt_ins and self._is_forked(client))
        on_purpose = on_purpose or client.may_break or self.proxy.upstream.disobeyed
        # What is kept is let go of, and named as a break, once it no longer pays.
        on_purpose = on_purpose or (client.is_keeping and broke and broke.kind == HISTORY)
        # A request that went cold has the client's own grouping, which a fork of it then takes up.
        regroups = client.agent.regroup is not list
        on_purpose = on_purpose or (regroups and client.name in self.went_cold)
        if not (on_purpose or self.evicts or self.fell_back):
            assert extends, broke
            SEEN["appended"] += 1
        elif not (on_purpose or self.fell_back or broke or extends):
            assert not sent.has_parent, "a miss went unreported"

    def _both_ways(self, agent, reply, forbidden=(), client=None):
        direct, before = agent.fork(), agent.fork()
        direct.proxy, upstream = self.direct, self.proxy.upstream
        upstream.expect(reply, forbidden)
        earlier = self._savings()
        sent = agent.send(reply)
        self.direct.upstream.expect(reply or sent.reply)
        plain = direct.send(reply or sent.reply)
        self.fell_back |= sent.actions == "fallback"  # That turns rewrites off, also in forks.
        self.went_cold |= {agent.name} if upstream.disobeyed else set()
        SEEN.update(["requests", *sent.actions.split(", ")])
        SEEN["dispatched"] += any(call.name == DISPATCHER for call in upstream.calls)
        booked = self.booked_earlier + (self.proxy.stats()["totals"]["cost"] or 0)
        assert booked == pytest.approx(upstream.bill.cost), "the figures are the bill's"
        if plain.entry.outcome.accepted:
            assert sent.entry.outcome.accepted, "what passes directly passes through the proxy"
            assert self.opt_ins or sent.reply.text == plain.reply.text
            self._check_the_cost(before, sent, client)
        # A refusal ends a direct run, and a restart with no state file ends the proxy's count.
        self.was_refused |= not plain.entry.outcome.accepted
        if not (self.was_refused or self.forgets):
            self.saved[agent.name].update(self._savings())
            self.saved[agent.name].subtract(earlier)
        return sent

    def _savings(self):
        """The misses saved so far: as the proxy claims, and as the two bills differ."""
        made = self.direct.upstream.bill.miss_tokens - self.proxy.upstream.bill.miss_tokens
        return {"claimed": self.proxy.stats()["totals"]["proxy_saved_tokens"], "made": made}

    def _check_the_cost(self, agent, sent, client):
        upstream, usage = self.proxy.upstream, sent.entry.outcome.usage
        added = costs.tokens_that_may_be_added(
            agent, upstream.asked, client.dropped if client and self.eager else set()
        )
        rates = self.proxy.core.tariffs.rates(agent.model, self.proxy.now)
        allowed = (added * rates.hit + (min(added, usage.miss) + 20) * rates.miss) / 1e6
        # A dropped reply is paid for, and the client's own request then misses.
        # A new conversation sorts its tools, which an earlier one may have had in another order.
        is_comparable = sent.has_parent and not upstream.disobeyed
        # A break that releases a held system prompt leaves the cache no shared prefix to end a unit
        # at, so the next breaks may miss further back than they do directly.
        if sent.entry.cache.broke and agent.name in self.released:
            is_comparable = False
        held = upstream.asked.messages[0].text != agent.system
        if client and client.was_held and sent.entry.cache.broke:
            self.released.add(agent.name)
        if client:
            client.was_held = held
        if is_comparable:
            self.extra_cost[agent.name] += upstream.cost - self.direct.upstream.cost - allowed
        # The opt-ins add text on purpose, and forgetting or falling back may cost a miss.
        if not (self.opt_ins or self.evicts or self.forgets or self.fell_back):
            assert self.extra_cost[agent.name] <= PREAMBLE * rates.miss / 1e6, (
                "it costs more than going direct"
            )
            SEEN["compared"] += 1


def share_of_true_savings():
    close = (abs(claimed - made) <= max(0.15 * abs(made), 1500) for claimed, made in SAVINGS)
    return sum(close) / len(SAVINGS)


def run(seeds, **limits):
    """Hypothesis spends a long run on variants of a few examples, so each seed has a short one."""
    for number in seeds:
        machine = seed(number)(type("Promises", (Promises,), {}))
        run_state_machine_as_test(machine, settings=settings(max_examples=2, **limits))
