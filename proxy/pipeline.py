"""One request's path: `plan` before it goes upstream, `settle` once the reply is in.

    bytes -> dialect -> match -> budget, guard -> rewrites -> dialect -> upstream
    a copy of the reply -> conversation, ledger

No failure in here may fail a request. `plan` changes no conversation, so it may run in a thread.
"""

import logging
import secrets
from functools import cached_property
from hashlib import blake2b
from threading import Lock
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from proxy import models
from proxy.context.wrappers import split
from proxy.conversations.branch import Branch, Units
from proxy.conversations.match import Match
from proxy.conversations.store import Store
from proxy.dialects import Dialect, wire
from proxy.dialects.memo import Memo
from proxy.guard.loops import REFUSAL, Stops, current_loop
from proxy.ledger import budget, faults
from proxy.ledger.blame import blame, changes_since
from proxy.ledger.book import Entry, Ledger
from proxy.ledger.savings import saving
from proxy.ledger.tariffs import Tariffs, cost
from proxy.models import Model
from proxy.prompt import Prompt, Reply, Wire
from proxy.rewrites.stabilise import Stable, stabilise, verbatim
from proxy.settings import Rates, Settings

log = logging.getLogger("deepwarm")
_BOM = b"\xef\xbb\xbf"
MIN_KEY = 16  # bytes; a shorter key is a placeholder, and may well be a word of the prompt
_MAX_NOTE = 1000  # characters of a note that the ledger keeps


class Answer(NamedTuple):
    """A reply of the proxy's own."""

    by: str
    status: int
    content_type: str
    body: bytes


class Plan(Struct, frozen=True, dict=True):
    dialect: Dialect
    at: float
    own: bytes  # the client's bytes
    body: bytes  # the bytes for upstream
    requested: str = ""
    model: Model | None = None  # None: a request to leave alone
    scope: str = ""
    key: bytes = b""
    said: Prompt | None = None
    match: Match | None = None
    stable: Stable | None = None
    answer: Answer | None = None  # given instead of going upstream
    passive: str = ""  # why nothing was rewritten: "observe", "bypass", "error" or "fallback"
    refused: frozenset[str] = frozenset()

    @property
    def rewritten(self) -> bool:
        return self.body is not self.own

    @cached_property
    def has_key(self) -> bool:
        """Whether the key is or was in the prompt, as when an agent prints its environment."""
        quoted = len(self.key) >= MIN_KEY and self.key in self.own
        return quoted or bool(self.match and self.match.branch.has_key)

    @property
    def actions(self) -> str:
        """What was done, for the response header."""
        if self.answer:
            return f"{self.answer.by}_stop"
        applied = ", ".join(self.stable.applied) if self.stable else ""
        return self.passive or (applied or "replay_sent" if self.rewritten else "none")

    def with_own_bytes(self) -> "Plan":
        """The plan for a second try, after upstream refused the rewritten request."""
        assert self.said and self.stable
        stable, refused = verbatim(self.said, self.match), frozenset(self.stable.applied)
        return replace(self, body=self.own, stable=stable, passive="fallback", refused=refused)


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(int(settings.memory.max_mb * 2**20))
        self.ledger = Ledger()
        self.tariffs = Tariffs(settings.prices)
        self.lock = Lock()  # held while the store and the ledger change, for readers in threads
        self._stops = Stops()
        self._memo = Memo(int(settings.memory.max_mb * 2**20) // 4)

    def plan(self, dialect: Dialect, body: bytes, key: bytes, bypass: bool, now: float) -> Plan:
        """Decide what to do with a request. Raises only `TooDeep`."""
        plan = Plan(dialect, now, body, body)
        try:
            plan = self._read(plan, key)
        except wire.TooDeep:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            pass  # upstream knows best what is wrong with it
        passive = "observe" if self.settings.server.observe else "bypass" if bypass else ""
        plan = replace(plan, passive=passive)
        try:
            if plan.said:
                plan = replace(plan, match=self.store.find(plan.scope, plan.said))
            if answer := self._over_budget(plan):
                return replace(plan, answer=answer)
            if plan.said and plan.model and not passive:
                return self._rewrite(plan, plan.said, plan.model)
        except Exception:
            log.debug("a rewrite failed", exc_info=True)
            plan = replace(plan, passive="error")
        return replace(plan, stable=verbatim(plan.said, plan.match)) if plan.said else plan

    def _read(self, plan: Plan, key: bytes) -> Plan:
        scope = blake2b(key, digest_size=16, person=plan.dialect.NAME.encode()).hexdigest()
        body = plan.own.removeprefix(_BOM)
        request, had_surrogates, reads = self._memo.decode(body, scope, plan.dialect.HISTORY)
        requested = wire.string(request["model"])[:128]
        model = models.resolve(requested, plan.dialect.NAME, self.settings.models)
        plan = replace(plan, requested=requested, model=model)
        if model is None:
            return plan
        try:
            said = plan.dialect.read(request, reads)
        except (ValueError, TypeError, LookupError, AttributeError):
            return plan  # still priced
        if had_surrogates or plan.own.startswith(_BOM):
            said = replace(said, malformed=True)
        return replace(plan, said=said, scope=scope, key=key)

    def _over_budget(self, plan: Plan) -> Answer | None:
        conversation = plan.match.branch.conversation if plan.match else None
        refusal = budget.refusal(self.ledger.summary, conversation, plan.at, self.settings)
        return _refuse(plan.dialect, "budget", refusal) if refusal and plan.model else None

    def _rewrite(self, plan: Plan, said: Prompt, model: Model) -> Plan:
        if answer := self._stop_loop(plan, said):
            return replace(plan, answer=answer)
        stable = stabilise(said, plan.match, model, self._rates(plan), self.settings)
        if stable.prompt == said:
            return replace(plan, stable=replace(stable, applied=()))
        return replace(plan, stable=stable, body=wire.encode(plan.dialect.write(stable.prompt)))

    def _stop_loop(self, plan: Plan, said: Prompt) -> Answer | None:
        guard, dialect = self.settings.guard, plan.dialect
        loop = current_loop(said, guard) if guard.mode in ("stop", "error") else None
        if loop is None or not loop.stop:
            return None
        if guard.mode == "error" or self._stops.ignored(plan.scope, said, loop):
            return _refuse(dialect, "guard", REFUSAL)
        answer = dialect.answer(loop.explanation(), said.model, plan.at)
        if said.stream:
            return Answer("guard", 200, "text/event-stream", dialect.answer_stream(answer))
        return Answer("guard", 200, "application/json", wire.encode(answer))

    def _rates(self, plan: Plan) -> Rates | None:
        return self.tariffs.rates(plan.model.name if plan.model else plan.requested, plan.at)

    def settle(self, plan: Plan, status: int | None, reply: Reply) -> Entry:
        """Record how a request ended."""
        rates, usage = self._rates(plan), reply.usage
        applied = plan.stable.applied if plan.stable else ()
        entry = Entry(
            at=plan.at,
            model=plan.model.name if plan.model else plan.requested or "unknown",
            dialect=plan.dialect.NAME,
            status=status,
            conversation=plan.match.branch.conversation if plan.match else None,
            continues=plan.match is not None,
            usage=usage,
            cost=cost(usage, rates) if usage and rates else None,
            fault=reply.fault if status in (200, None) else faults.kind_of(status, reply.detail),
            explanation=faults.explain(reply.detail),
            stopped=plan.answer.by if plan.answer else None,
            warned="guard_warning" in applied,
            rewrites=applied,
            rewrite_error=plan.passive == "error",
            fallback=plan.passive == "fallback",
            note=plan.stable.note[:_MAX_NOTE] if plan.stable else "",
        )
        with self.lock:
            if entry.accepted and entry.maybe_billed and plan.said:
                try:
                    entry = self._remember(plan, reply, rates, entry)
                except Exception:
                    log.debug("a conversation could not be recorded", exc_info=True)
                    entry = replace(entry, rewrite_error=True)
            entry = entry.without_excerpts() if plan.has_key else entry
            self.ledger.record(entry)
        return entry

    def _remember(self, plan: Plan, reply: Reply, rates: Rates | None, entry: Entry) -> Entry:
        said, stable, model, match = plan.said, plan.stable, plan.model, plan.match
        assert said and stable and model
        base, sent, usage = match.branch if match else None, stable.prompt, reply.usage
        saved = saving(base, said, sent, model, usage, rates)
        entry = replace(entry, saved_tokens=saved.tokens, saved=saved.money)
        if match:
            found = changes_since(match, sent, model, stable.system_edited)
            broke = blame(match, found, sent, model, usage, rates, plan.at, bool(plan.passive))
            entry = replace(entry, churn=tuple(c.kind for c in found), broke=broke)
        else:
            entry = replace(entry, conversation=secrets.token_hex(4), title=_title(said))
        branch = _branch(plan, reply, entry, saved.units)
        contains_base = match and match.reply_returned and not entry.churn
        self.store.add(branch, replacing=base if contains_base else None)
        return entry


def _branch(plan: Plan, reply: Reply, entry: Entry, units: Units) -> Branch:
    said, stable = plan.said, plan.stable
    assert said and stable and entry.conversation
    # Equal messages become one object, so that this request's copy of the history can be freed.
    current = plan.match.current if plan.match else []
    pairs = zip(stable.slots, current, strict=False)
    firsts = {
        id(now): slot.said for slot, now in pairs if now is not slot.said and now == slot.said
    }
    messages = tuple(firsts.get(id(m)) or m for m in said.messages) if firsts else said.messages
    sent = tuple([message for slot in stable.slots for message in slot.sent])
    wrote = reply.message
    if wrote and said.prefill:
        wrote = wrote.but(text=said.prefill.text + wrote.text)
    return Branch(
        id=secrets.token_hex(8),
        conversation=entry.conversation,
        scope=plan.scope,
        model=entry.model,
        said=replace(said, messages=messages, wire=Wire()),
        sent=replace(stable.prompt, messages=sent, wire=Wire()),
        slots=stable.slots,
        reply=wrote,
        at=plan.at,
        input_tokens=reply.usage.input if reply.usage else None,
        units=units,
        has_key=plan.has_key,
        disabled=plan.refused | (plan.match.branch.disabled if plan.match else frozenset()),
    )


def _refuse(dialect: Dialect, by: str, message: str) -> Answer:
    # 400 is the one status that no agent retries.
    body = wire.encode(dialect.error(400, f"deepwarm_{by}", message))
    return Answer(by, 400, "application/json", body)


def _title(said: Prompt) -> str:
    spoken = (split(message).words for message in said.messages if message.role == "user")
    return " ".join(next(filter(None, spoken), "")[:200].split())[:80]
