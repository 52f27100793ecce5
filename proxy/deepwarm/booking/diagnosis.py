"""Work out why a request missed the cache, what that cost, and what would have prevented it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from deepwarm.booking.causes import cause_of, clients_causes, first_cause, parted
from deepwarm.booking.suggested_marks import suggest
from deepwarm.context.redactions import loses_a_credential
from deepwarm.history.comparison import Differences
from deepwarm.history.difference import Difference
from deepwarm.history.layout import Overlap, alike, compare
from deepwarm.history.match import ANOTHER_PROMPT, Match, likeness
from deepwarm.history.step import assemble
from deepwarm.ledger.breaks import (
    CACHE_BLOCK,
    OWN_CAUSES,
    Break,
    Cause,
    Class,
    HeldBy,
    advice,
    beyond_hits,
)
from deepwarm.ledger.entries import CacheEffect
from deepwarm.ledger.savings import CacheUse
from deepwarm.ledger.sessions import Session
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.draft import Draft
from deepwarm.pipeline.request import Request
from deepwarm.prompt import Prompt
from deepwarm.tools.clearing import is_a_marker

_COLD_SECONDS = 600  # After a shorter pause, a miss is not put down to the cache's expiry.
# Users report that few entries outlast the first of these pauses. None outlasts the other.
_DOUBTFUL_SECONDS, _EXPIRED_SECONDS = 8 * 3600, 72 * 3600
_MIN_UNSHARED = 1024  # A new conversation's miss is explained from this many tokens.
# The default rewrites avoid these without a hold, so no difference stands for them.
_REWRITTEN = ("tools-reordered", "system-message-added")
_OF_LINES = ("value-changed", "line-reworded", "line-removed")
_OWN = "own-rewrite"
_PLACES = {
    "model": "model",
    "settings": "the request's fields",
    "system-prompt": "system prompt",
    "tool-schema": "tools",
    "conversation-history": "the history",
}
_COMPACTED = 0.7  # A history that shrank below this share was compacted.
_SECRET = "The text has what may be a credential, so no setting holds it."


@dataclass
class Diagnosis:
    core: Core
    draft: Draft
    sent: Prompt
    session: Session
    served: CacheUse | None  # None if the usage is unknown.

    def effect(self) -> CacheEffect:
        if self.session.match:
            return self._of_a_continuation(self.session.match)
        if self.session.role == "compacts":
            cause = Cause("conversation-history", "compaction", "the summary")
            return CacheEffect((cause.kind,), True, self._break(cause, expected="compaction"))
        if self.session.continues:
            return CacheEffect(broke=self._forgotten())
        return CacheEffect(broke=self._of_an_opening())

    def _of_a_continuation(self, match: Match) -> CacheEffect:
        draft, parent = self.draft, match.parent
        compared = lined_up = compare(parent.upstream, parent.model, self.sent, draft.model)
        if match.unedited and not match.whole:  # The turns that a rewind has dropped are no cause.
            messages = assemble(parent.slots[: len(match.current)], parent.state.summary)
            rewound = replace(parent.upstream, messages=messages)
            lined_up = compare(rewound, parent.model, self.sent, draft.model)
        upstream = parted(lined_up)
        found = self._causes(match, upstream) if upstream else []
        churn = tuple(dict.fromkeys(cause.kind for cause in found))
        if compared.old.options.rendered == compared.new.options.rendered:
            found = [cause for cause in found if cause.kind != "settings"]
        if found:
            broke: Break | None = self._changed(match, compared, *found)
        else:
            broke = self._lost_by_the_cache(match) or self._altered_reply(match, compared)
        if broke and (expected := draft.expected):
            return CacheEffect((), expected.prefix_changed, expected.instead_of(broke))
        return CacheEffect(churn, bool(churn), broke)

    def _causes(self, match: Match, upstream: Sequence[Class]) -> list[Cause]:
        """What the client changed or, if that explains nothing, what deepwarm did."""
        draft, parent = self.draft, match.parent
        client = compare(parent.client, parent.model, draft.client, draft.model)
        own = self._own_doing(match)
        if found := clients_causes(upstream, client, self._unheld):
            return [replace(found[0], cause=own), *found[1:]] if own else found
        kind = upstream[0]
        return [Cause(kind, own or draft.holds.released_because or _OWN, _PLACES[kind])]

    def _own_doing(self, match: Match) -> str:
        """The cause, if the request would have kept its prefix but for what deepwarm did."""
        request, holds = self._request, self.draft.holds
        if request.skipped_because:
            return "not-rewritten" if match.latest.upstream != match.latest.client else ""
        if not match.proven or self.draft.request.left:
            return ""
        if not holds.unclaimed and holds.kept < len(match.current):
            return holds.released_because or (_OWN if holds.found else "")
        setting = self.core.settings.rewrites.hold
        if request.refused and self.core.would_hold(request, setting, if_allowed=True):
            return "fell-back"
        return ""

    @cached_property
    def _request(self) -> Request:
        """A request that has returned to an earlier step is explained by the one that it left."""
        request = self.draft.request
        return replace(request.against(self.session.match), left=None) if request.left else request

    @cached_property
    def _unheld(self) -> Sequence[Difference]:
        draft, request, match = self.draft, self.draft.request, self.session.match
        assert match
        if request.left:
            return request.left.unheld
        if match is request.match and match.proven and not request.skipped_because:
            return draft.holds.unclaimed
        found = request.differences if match is request.match else None
        found = found or Differences(match, draft.client, draft.model, request.incoming.at)
        return [*found.within(len(match.current), match.parent.state.offers), *found.end]

    def _changed(self, match: Match, compared: Overlap, first: Cause, *others: Cause) -> Break:
        role, messages = self.session.role, self.draft.client.messages
        has_lost_turns = not match.unedited and len(messages) < len(match.parent.client.messages)
        in_their_place = messages[match.start_of(len(match.current)) :][:1]
        has_a_marker = any(is_a_marker(message.text) for message in in_their_place)
        name, expected = first.cause, None
        if role != "compacts" and has_lost_turns and has_a_marker:
            name = "window-slid"
        elif role == "compacts" or (has_lost_turns and _has_shrunk(compared)):
            name = expected = "compaction"  # The summary may have been made by another model.
        elif role == "aside":
            name = expected = "side-request"
        elif role == "switches" and first.kind == "system-prompt":
            name = "mode-switch"
        held_by = self._held_by(name, not others)
        broke = self._break(replace(first, cause=name), expected, held_by, others)
        return broke if expected or held_by == "default" else self._with_a_mark(broke)

    def _with_a_mark(self, broke: Break) -> Break:
        request = self._request
        if request.skipped_because not in ("", "observe") or self._is_cold_after(_EXPIRED_SECONDS):
            return broke
        if (found := suggest(request, self._unheld, self.core.runner)) is None:
            is_a_secret = broke.cause in _OF_LINES and loses_a_credential(broke.before, broke.after)
            return replace(broke, advice=f"{broke.advice} {_SECRET}") if is_a_secret else broke
        saved = broke.rebilled_tokens and max(broke.rebilled_tokens - found.still_missed, 0)
        return replace(broke, mark=found.mark, mark_saves=beyond_hits(saved, request.rates))

    def _altered_reply(self, match: Match, compared: Overlap) -> Break | None:
        """The break at the model's latest turn, if that went upstream as the client altered it."""
        client, written = self.draft.client, match.parent.reply.message
        shown = compared.now.shows_reasoning
        # Without tools, a turn is rendered without its reasoning, and misses whatever comes back.
        if not (written and match.whole) or client.thinking != shown:
            return None
        returned = client.messages[match.start_of(len(match.current)) :][:1]
        sent = compared.now.history[len(compared.was.history) :][:1]
        # A recorded reply lacks the blocks of upstream's own tools, so it can't be compared.
        if not (returned and sent and returned[0].role == "assistant") or returned[0].media:
            return None
        is_as_written = alike([written], returned, shown) or alike(
            [written.as_written], sent, shown
        )
        if is_as_written or not self._rebilled:
            return None
        cause = cause_of("conversation-history", Difference("turn", old=written, new=returned[0]))
        return self._break(cause, held_by=self._held_by(cause.cause, True))

    def _lost_by_the_cache(self, match: Match) -> Break | None:
        if self.served is None:
            return None
        usage = self.served.usage
        if match.whole and match.parent.input_tokens:
            lost = match.parent.input_tokens - usage.hit
        else:
            lost = round(self.served.expected_hit) - usage.hit if self.served.went_cold else 0
        return self._cold(min(lost, usage.miss)) if lost > CACHE_BLOCK else None

    def _cold(self, lost: int) -> Break:
        cause = "cache-cold" if self._idle >= _COLD_SECONDS else "unexplained"
        broke = Break("unexplained", None, "", "", "", advice(cause), self._idle, cause=cause)
        return broke.priced(max(lost, self._rebilled or 0), self.draft.request.rates)

    def _forgotten(self) -> Break | None:
        """The parent is forgotten, but the model of the cache still knows which part missed."""
        if not (self.served and self._rebilled and self._rebilled > CACHE_BLOCK):
            return None
        if self.served.went_cold:
            return self._cold(0)
        kind = self.served.sent.class_at(self.served.hit.prefix)
        return self._break(Cause(kind, "forgotten", "an unknown place"))

    def _of_an_opening(self) -> Break | None:
        if (served := self.served) is None:
            return None
        unshared = round(served.sent.setup_tokens * served.scale) - served.usage.hit
        if unshared >= _MIN_UNSHARED and (cause := self._nearly_shared()):
            is_in_the_text = cause.kind in ("system-prompt", "tool-schema")
            name = "new-conversation" if is_in_the_text and cause.cause != _OWN else cause.cause
            broke = self._break(replace(cause, cause=name), "new-conversation")
            cost = beyond_hits(unshared, self.draft.request.rates)
            return replace(broke, unshared_tokens=unshared, unshared_cost=cost)
        if (self._rebilled or 0) > CACHE_BLOCK:
            cause = Cause("conversation-history", "unknown-history", "the opening")
            return self._break(cause, "new-conversation")
        return None

    def _nearly_shared(self) -> Cause | None:
        request, model = self.draft.request, self.draft.model
        earlier = self.core.sessions.earlier_opening(request.scope, self.draft.client)
        if not earlier or likeness(earlier.client, self.draft.client) < ANOTHER_PROMPT:
            return None
        if earlier.lineage.has_key:
            return None
        kind = next(iter(parted(compare(earlier.upstream, earlier.model, self.sent, model))), None)
        if kind is None or kind == "conversation-history":
            return None
        client = compare(earlier.client, earlier.model, self.draft.client, model)
        if kind not in parted(client):
            return Cause(kind, _OWN, _PLACES[kind])
        return first_cause(kind, client)

    def _held_by(self, cause: str, is_the_only_change: bool) -> HeldBy | None:
        """The lowest setting under which the holds would have kept the whole prefix."""
        request = self._request
        if cause in ("compaction", "not-rewritten", "fell-back") or self._is_cold_after(
            _EXPIRED_SECONDS
        ):
            return None
        if request.skipped_because in ("observe", "bypass"):
            is_replayed = (
                cause == "reply-altered" and request.match and request.match.reply_returned
            )
            is_rewritten = (cause in _REWRITTEN or is_replayed) and is_the_only_change
            if is_rewritten or self.core.would_hold(request, "all"):
                return "default"
        elif request.skipped_because or self.core.settings.rewrites.hold == "eager":
            return None
        elif self.core.settings.rewrites.hold != "all" and self.core.would_hold(request, "all"):
            return "default"
        return "eager" if self.core.would_hold(request, "eager") else None

    def _break(
        self,
        cause: Cause,
        expected: str | None = None,
        held_by: HeldBy | None = None,
        also: Sequence[Cause] = (),
    ) -> Break:
        request, rebilled = self.draft.request, self._rebilled or 0
        extra = self.served.rebilled_by_the_proxy if self.served else 0
        ours = extra if extra > CACHE_BLOCK else None
        if ours and 2 * ours > rebilled and cause.cause not in OWN_CAUSES:
            cause, also = Cause(cause.kind, _OWN, _PLACES[cause.kind]), (cause, *also)
        told = advice(cause.cause, request.incoming.origin.agent, held_by)
        if held_by and self._is_cold_after(_DOUBTFUL_SECONDS):
            told += " After so long a pause, though, the cache may have been cold anyway."
        if ours:
            told += f" Without deepwarm, about {ours:,} of these tokens would have hit."
        quoted = cause.place, cause.before, cause.after
        broke = Break(cause.kind, expected, *quoted, told, self._idle, cause=cause.cause)
        broke = replace(broke, held_by=held_by, also=tuple(also), proxy_tokens=ours)
        return broke.priced(self._rebilled, request.rates)

    def _is_cold_after(self, seconds: int) -> bool:
        """After a long pause, only a hit shows that the cache had anything left to lose."""
        served = self.served
        has_hit = served and served.usage.hit > CACHE_BLOCK
        return bool(served and served.went_cold) or (self._idle > seconds and not has_hit)

    @property
    def _idle(self) -> float:
        now = self.draft.request.incoming.at
        before = self.session.earlier_at
        return 0.0 if before is None else round(max(now - before, 0.0), 1)

    @property
    def _rebilled(self) -> int | None:
        return self.served.rebilled if self.served else None


def _has_shrunk(compared: Overlap) -> bool:
    return compared.now.total() < _COMPACTED * compared.was.total()
