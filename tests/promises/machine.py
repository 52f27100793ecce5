"""A state machine that checks all eight promises, against the same requests sent directly.

Prompts are judged as DeepSeek's own converter renders them. `scripts/explore` runs this for long.
"""

import copy
import json
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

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
from tests.harness import FLASH, NOTE, PRO, Proxy, started, user
from tests.promises import bare, checks
from tests.promises.bills import Bills
from tests.promises.breaks import reason_for_a_break
from tests.promises.changes import DISRUPTIVE, EXCURSIONS, HARMLESS, RECURRING, change, return_to
from tests.promises.clients import (
    GREETING,
    KNOWN_STAMP,
    RECALLED,
    UNKNOWN_STAMP,
    Client,
    Regrouper,
    Style,
)
from tests.promises.context import CLOCK, MARKS, Context
from tests.promises.floating import FORMS, Floating
from tests.promises.habits import EMPTIES_EARLIER_TURNS, merged, split
from tests.promises.model import DISPATCHER, has_been_told_of_tools
from tests.promises.oracle import Oracle, Visit
from tests.promises.pieces import FILLER, Mint, tokens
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
# Each size has its settings, and the hundreds of tokens in a bulky tool. A break below 8,000 tokens
# is too cheap for the default settings to hold anything but facts.
SIZES = {"large": ({}, 90), "small": ({}, 24), "small but held": ({"hold_min_tokens": 1}, 48)}
KEPT_BRANCHES = 12  # Side requests and retries take up the rest of the 32.
POINTER = "[Part 1 of"
NAMES = ["ann", "bob", "cat", "dan", "eve", "fay", "gus", "hal", "ivy", "jon", "kim", "lee"]
SEEN = Counter()  # What the runs have come across, which shows that they aren't idle.
SAVINGS = []  # Each conversation's claimed saving, its real one, and the error allowed.
anyone = st.integers(0, 50)
dialects = st.sampled_from(["chat", "messages", "responses"])
seldom = st.sampled_from([False, False, False, True])
rarely = st.sampled_from([False] * 7 + [True])
_stamps = st.sampled_from([""] * 4 + [KNOWN_STAMP] * 3 + [UNKNOWN_STAMP, RECALLED])
_few_stamps = st.sampled_from([""] * 6 + [KNOWN_STAMP, RECALLED])
_traits = seldom, _stamps, st.booleans()
_floating = st.builds(Floating, st.sampled_from(FORMS), st.integers(0, 4), st.just(""))
_still, _regroupings = (st.none(), st.just(True)), st.sampled_from([merged, split])
_habits = st.integers(0, EMPTIES_EARLIER_TURNS)
styles = st.one_of(
    *[st.builds(Style, _habits, *_traits, st.just(list), *_still)] * 2,
    st.builds(Style, _habits, seldom, _few_stamps, st.booleans(), st.just(list), _floating, seldom),
    # Turns are put back only if each one's reasoning comes back whole or not at all.
    st.builds(Style, st.sampled_from([0, 1, 4]), *_traits, _regroupings, *_still),
)
# A turn has its changes, the number of calls in its reply, and whether the model calls a withdrawn
# tool if it can.
_harmless, _calls = st.lists(st.sampled_from(HARMLESS), max_size=2), st.integers(0, 2)
turns = st.tuples(
    _harmless, st.sampled_from([None] * 2 * len(DISRUPTIVE) + DISRUPTIVE), _calls, seldom
)
calm_turns = st.tuples(_harmless, st.none(), _calls, st.just(False))


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clients, self.running, self.folder = [], ExitStack(), TemporaryDirectory()
        self.names, self.numbers = iter(NAMES), count()
        self.forgets = self.has_translated = self.has_been_bare = self.has_pointed = False
        self.fell_back, self.lost = set(), set()  # These have the names of clients.
        self.bills, self.breaks = None, Counter()  # The breaks are by name too.
        self.latest = None  # This agent sent the latest request.
        self.latest_of = {}  # This one did, of all the forks with one name.

    def teardown(self):
        self.running.close()
        self.folder.cleanup()
        for saved in self.bills.saved.values() if self.bills else ():
            # The bootstrap's saving is an estimate of tools that were never sent.
            SAVINGS.append((saved["claimed"], saved["made"], 0.25 if self.opt_ins else 0.15))

    @initialize(
        dialect=dialects,
        size=st.sampled_from(["large"] * 6 + ["small", "small but held"]),
        eager=seldom,
        marked=st.booleans(),
        opt_ins=seldom,
        stored=seldom,
        evicts=rarely,
        room=st.sampled_from([None] * 6 + [3000, 6000]),
        stream=st.booleans(),
        style=styles,
        opening=st.lists(calm_turns, min_size=10, max_size=14),
    )
    def start(
        self, dialect, size, eager, marked, opt_ins, stored, evicts, room, stream, style, opening=()
    ):
        """`room` is what the window leaves beside the bulky tool, in tokens."""
        self.dialect, self.opt_ins, self.stored, self.stream = dialect, opt_ins, stored, stream
        self.size, self.eager, self.marked, self.evicts = size, eager, marked, evicts
        rewrites, bulk = SIZES[size]
        rewrites = rewrites | ({"hold": "eager"} if eager else {})
        rewrites |= {"volatile": MARKS} if marked else {}
        self.settings = {"rewrites": rewrites} | ({"memory": {"max_mb": 0.1}} if evicts else {})
        self.settings |= OPT_INS if opt_ins else {}
        self.bulky = {"type": "object", "description": FILLER * bulk}
        window = room and room + len(FILLER) * bulk // 4
        self.has_a_window = bool(room)
        self.proxy, self.direct = Proxy(**self.settings), Proxy(features=[])
        self.proxy.upstream, self.direct.upstream = Upstream(window), Upstream(window)
        self.bills = Bills(self.proxy, self.direct)
        self.template = Context(Mint("all", self.numbers), 0, marked)
        if stored:
            self.restart()
        for variant in range(2):
            self.join(b"one", PRO if opt_ins and stream else FLASH, style, variant)
        if opening:  # Holds are then in force when the other rules begin.
            self.work_calmly(0, opening, choice=0)

    @precondition(lambda self: len(self.clients) < len(NAMES))
    @rule(
        key=st.sampled_from([b"one", b"one", b"two"]),
        model=st.sampled_from([PRO, FLASH]),
        style=styles,
        variant=anyone,
    )
    def join(self, key, model, style, variant):
        agent = Regrouper(dialect=self.dialect, proxy=self.proxy, model=model)
        agent.tools = Coder(proxy=self.proxy).tools if self.opt_ins else agent.tools
        agent.tools["bulky"] = self.bulky
        agent.key, agent.extra = key, {"stream": self.stream}
        agent.name = next(self.names)
        mint = Mint(agent.name, self.numbers)
        context = self._like_the_others(mint, variant) if style.alike else None
        context = context or Context(mint, variant, self.marked)
        oracle = Oracle(self.eager, is_worth_holding=self.size != "small")
        self.clients.append(client := Client(agent, context, oracle, style, self.opt_ins))
        self._request(client, calls=1, thought=0)

    def _like_the_others(self, mint, variant):
        context = copy.deepcopy(self.template)
        context.mint, context.changed_file = mint, mint.token("file")
        if variant % 3 == 2:
            context.renew("limit")
        return context

    @rule()
    def restart(self):
        self.running.close()
        if self.stored:
            file, for_ever = Path(self.folder.name, "state.db"), {"max_days": 36_500}
            self.proxy.core = self.running.enter_context(
                started(file, for_ever, **self.settings)
            ).core
        else:
            self.bills.forget()
            self.proxy.core = Proxy(**self.settings).core
            for client in self.clients:
                client.oracle.forget_the_prompts()
        self.forgets |= not self.stored

    @precondition(lambda self: len(self.clients) < len(NAMES))
    @rule(who=anyone)
    def fork(self, who):
        self.clients.append(self._pick(who).fork())

    @precondition(lambda self: len(self.clients) < len(NAMES))
    @rule(who=anyone, from_a_cache=st.booleans())
    def second_customer(self, who, from_a_cache):
        """Someone else goes on with a cloned chat, perhaps with answers that the app had cached."""
        clone = self._pick(who).fork()
        clone.context.renew("customer")
        clone.context.session = clone.mint.opaque()
        clone.may_break = True  # A session's id is a credential.
        if from_a_cache:
            clone.agent.history[:] = [
                m if m.calls else m.but(reasoning=None) for m in clone.agent.history
            ]
        self.clients.append(clone)
        self._request(clone, calls=0, thought=0)

    @rule(who=anyone)
    def side_request(self, who):
        aside = self._pick(who).agent.fork()
        aside.system = "Write a title."
        aside.history.append(user("Title?"))
        sent = self._both_ways(aside, None)
        if sent.entry.outcome.accepted:
            assert "2026-03" not in sent.prompt
            checks.nothing_crosses(self._pick(who), sent.prompt)

    @precondition(lambda self: len(self.clients) > 2 and not self.has_translated)
    @rule()
    def one_shot_requests(self):
        """Without tools, the user's message may be the data, so nothing may join it."""
        self.has_translated = True
        for _ in range(2):
            clock = f"{CLOCK}2026-03-01 {next(self.numbers) % 24:02}:00"
            translator = Regrouper(self.dialect, f"Translate.\n{clock}\n{FILLER * 24}", self.proxy)
            translator.name, translator.tools = "translator", {}
            translator.history.append(user(f"Satz {next(self.numbers)}."))
            assert NOTE not in self._both_ways(translator, None).prompt, "a note joins the data"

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
        turns=st.lists(turns, min_size=4, max_size=12),
        choice=anyone,
        thought=st.sampled_from([0, 0, 150]),
        retry=st.booleans(),
    )
    def work(self, who, turns, choice, thought, retry):
        client = self._pick(who)
        for harmless, disruptive, calls, disobeys in turns:
            for name in [*harmless, disruptive]:
                change(client, name, choice)
            sent = self._request(client, calls, thought, disobeys)
        # After a mere greeting, a retry can't be told from a twin's request.
        is_known = len(client.places("assistant")) > (3 if client.greets else 1)
        went_once = sent.actions != "fallback" and not self.proxy.upstream.disobeyed
        if retry and is_known and went_once and sent.entry.outcome.accepted:
            again = client.agent.fork()
            again.history.pop()
            assert self._both_ways(again, sent.reply).raw == sent.raw, "a retry has other bytes"
            self.latest = client.agent
            SEEN["appended"] += 1

    @rule(who=anyone, turns=st.lists(calm_turns, min_size=12, max_size=20), choice=anyone)
    def work_calmly(self, who, turns, choice):
        self.work(who, turns, choice, thought=0, retry=True)

    @rule(
        who=anyone,
        name=st.sampled_from(RECURRING),
        times=st.integers(4, 6),
        steps=st.sampled_from([0, 1, None]),
        choice=anyone,
    )
    def keep_changing(self, who, name, times, steps, choice):
        """One change recurs in each user turn of `steps` tool steps, or else in one long loop."""
        client = self._pick(who)
        for _ in range(times):
            change(client, name, choice)
            for calls in [1] if steps is None else [1] * steps + [0]:
                self._request(client, calls, thought=0)

    @rule(
        who=anyone,
        names=st.lists(st.sampled_from(EXCURSIONS), min_size=1, max_size=2),
        stays=st.lists(st.lists(calm_turns, min_size=1, max_size=2), min_size=2, max_size=4),
        choice=anyone,
    )
    def go_back_and_forth(self, who, names, stays, choice):
        """The client goes away, returns, and perhaps does both again. It works at each place."""
        client = self._pick(who)
        other, was_known, restarts = client.fork(), client.is_known, client.restarts
        for name in names:
            change(client, name, choice)
        for stay in stays:
            self.work(who, stay, choice, thought=0, retry=False)
            left = client.fork()
            return_to(client, other)
            other = left
            self._request(client, calls=0, thought=0)
            # What the holds have saved so far would hide a miss here, so it is judged alone.
            is_lost = self.evicts or self.forgets or client.name in self.fell_back
            is_lost |= self.has_pointed and not was_known
            is_lost |= client.restarts > restarts  # A new conversation has nothing to return to.
            if not (self.opt_ins or is_lost or client.may_break_by_itself):
                assert self.bills.was_no_dearer, "a return misses"
                SEEN["returned"] += 1

    @precondition(lambda self: not (self.has_been_bare or self.opt_ins or self.has_a_window))
    @rule(model=st.sampled_from([PRO, FLASH]))
    def start_without_a_prompt(self, model):
        self.has_been_bare = True
        agent = Regrouper(self.dialect, proxy=self.proxy, model=model)
        agent.name = "zed"
        bare.play(agent, Mint(agent.name, self.numbers), self._both_ways, self.eager)

    @rule(who=anyone, name=st.sampled_from(["time", "date", "limit", "new key"]))
    def regenerate_later(self, who, name):
        turns = [([], None, 0, False), ([name], "regenerate", 0, False), ([], None, 1, False)]
        self.work(who, turns, choice=0, thought=0, retry=False)

    @rule(who=anyone)
    def delete_a_date_line(self, who):
        names = [None, "write date", "delete date", None]
        self.work(who, [([], name, 0, False) for name in names], choice=0, thought=0, retry=False)

    def _pick(self, who):
        return self.clients[who % len(self.clients)]

    def _request(self, client, calls, thought, disobeys=False):
        agent, oracle, upstream = client.agent, client.oracle, self.proxy.upstream
        # A rewind takes back no change to the tools or the history, and no break is undone.
        undone = oracle.go_back_to(agent.history)
        client.may_break |= any(visit.is_deliberate or visit.was_a_break for visit in undone)
        client.was_known = client.is_known
        reply = client.prepare(calls, thought)
        history, own = list(agent.history), json.dumps(agent.request(), ensure_ascii=False)
        as_sent = agent.as_sent()
        visit = Visit(client.lines(), client.new_turn, reply.text, None, client.may_break)
        # If a sibling has gone on meanwhile, its breaks may have pushed the common parent out.
        is_a_fork = bool(undone) or self.latest_of.get(agent.name, agent) is not agent
        self.latest_of[agent.name] = agent
        oracle.record(visit._replace(is_a_fork=is_a_fork, setup=(agent.model, agent.tools)))
        if agent.floating:
            is_a_run = not (undone or client.may_break) and oracle.has_seen_the_last_request
            place = [agent.floating.text in m.text for m in as_sent].index(True)
            client.floated = [*client.floated, place] if is_a_run else [place]
        may_be_forgotten = self.evicts and not self.stored and self.latest is not agent
        # Only so many branches of a conversation are kept, and each break adds one.
        if is_pushed_out := self.breaks[agent.name] - client.breaks_seen > KEPT_BRANCHES:
            self.lost.add(agent.name)
        forbidden = [*client.withdrawn, *(client.tools if client.wants_summary else ())]
        sent = self._both_ways(agent, reply, forbidden if disobeys else (), client)
        self.breaks[agent.name] += bool(sent.broke) or not sent.has_parent
        client.breaks_seen = self.breaks[agent.name]
        if (may_be_forgotten or is_pushed_out) and (sent.broke or not sent.has_parent):
            oracle.forget_the_prompts()
            client.floated = client.floated[-1:]
        checks.nothing_withdrawn_is_sent(client, own, upstream.bodies)
        if sent.entry.outcome.accepted:
            checks.the_agent_gets_the_planned_reply(sent.reply, reply)
            agent.history[-1] = reply  # So that the checks know the model's whole reasoning.
            prompt, asked = sent.prompt, upstream.asked
            checks.no_withdrawn_line_is_read(client, prompt)
            checks.nobody_else_writes_notes(prompt)
            checks.only_facts_and_marked_lines_give_way_to_a_pointer(client, asked.messages)
            checks.the_model_is_not_misled(client, prompt, asked)
            checks.the_model_knows_what_has_moved(client, as_sent, prompt, asked.messages)
            checks.the_person_has_the_last_word(client, prompt)
            checks.reasoning_is_not_invented(client, asked.messages)
            checks.words_stay(client, history, prompt, self.eager)
            checks.nothing_crosses(client, prompt)
            self._check_it_only_appends(client, sent, prompt)
            # A greeting proves nothing, so deepwarm need not have followed what came after one.
            oracle.saw(prompt if client.is_known else None)
            client.has_held_tools = has_been_told_of_tools(asked)
            kept = client.dropped.intersection(tokens(prompt))
            client.is_keeping = bool(kept) or prompt.count(GREETING) > client.greeted
        else:
            del agent.history[1:]  # It has outgrown the window, and starts again.
            client.greets, client.restarts = False, client.restarts + 1
        # The tools come back after a summary, and with them what was held back for their sake.
        client.may_break, client.wants_summary = client.wants_summary, False
        client.has_changed = False
        return sent

    def _check_it_only_appends(self, client, sent, prompt):
        fell_back = self.proxy.upstream.disobeyed or client.name in self.fell_back
        if reason := reason_for_a_break(client, prompt, sent.broke, fell_back):
            SEEN[f"may break: {reason}"] += 1
        else:
            assert prompt.startswith(client.oracle.visits[-2].prompt), f"a break: {sent.broke}"
            SEEN["appended"] += 1

    def _both_ways(self, agent, reply, forbidden=(), client=None):
        direct, before = agent.fork(), agent.fork()
        direct.proxy, upstream = self.direct, self.proxy.upstream
        upstream.expect(reply, forbidden)
        sent = agent.send(reply)
        self.direct.upstream.expect(reply or sent.reply)
        plain = direct.send(reply or sent.reply)
        self.latest = agent
        # A fallback turns rewrites off, also in forks.
        self.fell_back |= {agent.name} if sent.actions == "fallback" else set()
        SEEN.update(["requests", *sent.actions.split(", ")])
        SEEN["disobeyed"] += upstream.disobeyed
        SEEN["dispatched"] += any(call.name == DISPATCHER for call in upstream.calls)
        self.bills.is_counting &= plain.entry.outcome.accepted  # A refusal ends a direct run.
        self.bills.check_the_figures(agent.name)
        self.bills.was_no_dearer = True
        if plain.entry.outcome.accepted:
            assert sent.entry.outcome.accepted, "what passes directly passes through the proxy"
            assert self.opt_ins or sent.reply.text == plain.reply.text
            if not self.opt_ins:  # Those add text on purpose.
                kept = (client.dropped if client else set()) if self.eager else None
                may_miss = self._may_miss(before, sent, client)
                self.bills.check_the_cost(before, sent, kept, may_miss)
                SEEN["compared"] += 1
        return sent

    def _may_miss(self, agent, sent, client):
        """Whether a request may miss what it would have hit directly. This is the whole list."""
        has_a_history = any(message.role == "assistant" for message in agent.history)
        # After a mere greeting, a request may be a twin's. Deepwarm then takes nothing from its
        # parent, and so doesn't know where it has put a floating system message either.
        is_in_doubt = client and not client.was_known
        is_lost = (self.forgets or self.evicts or is_in_doubt) and not sent.has_parent
        is_lost = has_a_history and (is_lost or (is_in_doubt and "system_in_place" in sent.actions))
        if is_lost or sent.actions == "fallback" or self.proxy.upstream.disobeyed:
            self.lost.add(agent.name)
            return True
        # The conversation's earlier prompts are lost with it, so a break can't go back to those.
        if agent.name in self.lost and sent.broke:
            return True
        # The cache may have an opening only with a pointer, or only without one.
        self.has_pointed |= POINTER in sent.prompt
        is_new = not sent.has_parent or is_in_doubt
        return self.has_pointed and (is_new or (client and client.has_the_tag))


def share_of_append_only_checks():
    """Of all requests, those that had to begin with the one before, or to have the same bytes."""
    return SEEN["appended"] / SEEN["requests"]


def share_of_true_savings():
    close = (
        abs(claimed - made) <= max(error * abs(made), 1500) for claimed, made, error in SAVINGS
    )
    return sum(close) / len(SAVINGS)


def run(seeds, **limits):
    """Hypothesis spends a long run on variants of a few examples, so each seed has a short one."""
    for number in seeds:
        machine = seed(number)(type("Promises", (Promises,), {}))
        run_state_machine_as_test(machine, settings=settings(max_examples=2, **limits))
