"""One request's path: `plan` before it goes upstream, `settle` once the reply is in.

    bytes -> dialect -> match -> budget, guard -> rewrites -> compaction gate -> dialect -> upstream
    the reply -> the translator, if an aid is on -> client; a copy -> conversation, ledger

No failure in here may fail a request. `plan` changes no conversation, so it may run in a thread.
"""

import logging
from collections import OrderedDict
from hashlib import blake2b
from threading import Lock

from msgspec.structs import replace

from deepwarm import models, outcome
from deepwarm.aids.choice import choose
from deepwarm.aids.minimal import Profile
from deepwarm.aids.translator import translator_for
from deepwarm.compaction import gate, summary
from deepwarm.dialects import Dialect, wire
from deepwarm.dialects.memo import Memo
from deepwarm.guard.loops import REFUSAL, Stops, current_loop
from deepwarm.history.branch import Summary
from deepwarm.history.store import Store
from deepwarm.ledger import budget
from deepwarm.ledger.entries import Entry, Ledger
from deepwarm.ledger.tariffs import Tariffs
from deepwarm.plan import Answer, Plan
from deepwarm.prompt import Reply
from deepwarm.rewrites.stabilise import Stable, stabilise, verbatim
from deepwarm.settings import Settings

log = logging.getLogger("deepwarm")
_BOM = b"\xef\xbb\xbf"
_KEPT_ATTEMPTS = 64


class Pipeline:
    def __init__(self, settings: Settings, profile: Profile | None = None) -> None:
        self.settings, self._profile = settings, profile
        self.store = Store(int(settings.memory.max_mb * 2**20))
        self.ledger = Ledger()
        self.tariffs = Tariffs(settings.prices)
        self.lock = Lock()  # held while the store and the ledger change, for readers in threads
        self._stops = Stops()
        self._attempts: OrderedDict[str, gate.Proposal] = OrderedDict()  # by the branch before
        self._memo = Memo(int(settings.memory.max_mb * 2**20) // 4)

    def plan(self, dialect: Dialect, body: bytes, key: bytes, bypass: bool, now: float) -> Plan:
        """Decide what to do with a request. Raises only `TooDeep`."""
        plan = Plan(dialect, now, body, body)
        try:
            plan = self._read(plan, key)
        except wire.TooDeep:
            raise
        except wire.WRONG_SHAPE:
            pass  # upstream knows best what is wrong with it
        passive = "observe" if self.settings.server.observe else "bypass" if bypass else ""
        plan = replace(plan, passive=passive)
        try:
            if plan.said:
                plan = replace(plan, match=self.store.find(plan.scope, plan.said))
            if answer := self._over_budget(plan) or self._stop_loop(plan):
                return replace(plan, answer=answer)
            if plan.said and not passive:
                return self._rewrite(plan)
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
        rates = self.tariffs.rates(model.name if model else requested, plan.at)
        plan = replace(plan, requested=requested, model=model, rates=rates)
        if model is None:
            return plan
        try:
            said = plan.dialect.read(request, reads)
        except wire.WRONG_SHAPE:
            return plan  # still priced
        if had_surrogates or plan.own.startswith(_BOM):
            said = replace(said, malformed=True)
        return replace(plan, said=said, scope=scope, key=key)

    def _over_budget(self, plan: Plan) -> Answer | None:
        conversation = plan.match.branch.conversation if plan.match else None
        refusal = budget.refusal(self.ledger.accounts, conversation, plan.at, self.settings)
        return _refuse(plan.dialect, "budget", refusal) if refusal and plan.model else None

    def _rewrite(self, plan: Plan) -> Plan:
        stable = self._stabilise(plan)
        plan = _sending(plan, stable)
        if not (plan.said and plan.match and plan.model):
            return plan
        proposal = gate.propose(
            plan.said, plan.match, stable, plan.model, plan.rates, plan.at, self.settings
        )
        if proposal is None:
            return plan
        if proposal.decision.verdict == "compact":
            # A retry pays for no second summary.
            if earlier := self._attempts.get(plan.match.branch.id):
                return self._compacted(plan, earlier)
            request = plan.dialect.write(summary.request(stable.prompt))
            return replace(plan, proposal=proposal, summary_request=wire.encode(request))
        rehearsed = replace(stable, summary=proposal.summary or stable.summary)
        return replace(plan, proposal=proposal, stable=rehearsed)

    def _stabilise(self, plan: Plan, new_summary: Summary | None = None) -> Stable:
        assert plan.said and plan.model
        said, match, model = plan.said, plan.match, plan.model
        aids = choose(said, match, model, self._profile, self.settings)
        return stabilise(said, match, model, plan.rates, self.settings, aids, new_summary)

    def compact(self, plan: Plan, status: int | None, reply: Reply) -> tuple[Plan, Entry]:
        """Take the reply to a plan's `summary_request`: the plan to go on with, and its entry."""
        assert plan.match and plan.proposal
        branch = plan.match.branch
        proposal = summary.conclude(plan.proposal, branch.gate, reply)
        entry = summary.as_its_entry(outcome.entry_for(replace(plan, stable=None), status, reply))
        with self.lock:
            self.ledger.record(entry)
            if reply.fault != "client_closed":  # which says nothing against a second try
                self._attempts[branch.id] = proposal
            if len(self._attempts) > _KEPT_ATTEMPTS:
                self._attempts.popitem(last=False)
        plan = replace(plan, summary_request=None)
        try:
            return self._compacted(plan, proposal), entry
        except Exception:
            log.debug("a compaction failed", exc_info=True)
            return replace(plan, proposal=summary.failed(proposal, branch.gate)), entry

    def _compacted(self, plan: Plan, proposal: gate.Proposal) -> Plan:
        plan = replace(plan, proposal=proposal)
        return _sending(plan, self._stabilise(plan, proposal.summary)) if proposal.summary else plan

    def _stop_loop(self, plan: Plan) -> Answer | None:
        guard, dialect, said = self.settings.guard, plan.dialect, plan.said
        if said is None or plan.passive or guard.mode not in ("stop", "error"):
            return None
        loop = current_loop(said, guard)
        if loop is None or not loop.stop:
            return None
        if guard.mode == "error" or self._stops.ignored(plan.scope, said, loop):
            return _refuse(dialect, "guard", REFUSAL)
        answer = dialect.answer(loop.explanation(), said.model, plan.at)
        if said.stream:
            return Answer("guard", 200, "text/event-stream", dialect.answer_stream(answer))
        return Answer("guard", 200, "application/json", wire.encode(answer))

    def settle(self, plan: Plan, status: int | None, reply: Reply) -> Entry:
        """Record how a request ended."""
        entry, match = outcome.entry_for(plan, status, reply), plan.match
        with self.lock:
            if entry.accepted and entry.maybe_billed and plan.said:
                try:
                    entry, branch = outcome.analyse(plan, reply, entry)
                    contains = match and match.reply_returned and not entry.churn
                    self.store.add(branch, replacing=match.branch if match and contains else None)
                except Exception:
                    log.debug("a conversation could not be recorded", exc_info=True)
                    entry = replace(entry, rewrite_error=True)
            entry = entry.without_excerpts() if plan.has_key else entry
            self.ledger.record(entry)
        return entry


def _sending(plan: Plan, stable: Stable) -> Plan:
    assert plan.said
    same = stable.prompt == plan.said
    body = plan.own if same else wire.encode(plan.dialect.write(stable.prompt))
    translator = translator_for(plan.said, stable.aids)
    return replace(plan, stable=stable, body=body, translator=translator)


def _refuse(dialect: Dialect, by: str, message: str) -> Answer:
    status = dialect.FINAL_STATUS
    body = wire.encode(dialect.error(status, f"deepwarm_{by}", message))
    return Answer(by, status, "application/json", body)
