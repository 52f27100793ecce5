"""Decide whether a request surely continues a step. Text is taken from the step only if it does.

For example, Ann and Bob use one app with one API key. Both say "hi", and both get "Hello!". Their
histories are now *twins*: they have the same words and replies, under different system prompts. If
Bob's next request were taken to continue Ann's step, a hold would send her system prompt for him.

So a match is *proven* in one of two ways. Either its history is *distinctive*, such as by a call's
id, and has no twin. Or the request itself has all the context that the step could pass on. A twin
may be one that deepwarm has never seen, so finding none proves nothing about a mere greeting.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from deepwarm.context.changes import Change
from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import outline
from deepwarm.context.redactions import blots_out, loses_a_labelled_credential, redacts
from deepwarm.context.wrappers import split
from deepwarm.history.alignment import align
from deepwarm.history.difference import Difference
from deepwarm.history.match import Match
from deepwarm.history.step import Step
from deepwarm.history.turns import same_turn
from deepwarm.prompt import Message, Prompt
from deepwarm.text.values import masked
from deepwarm.tools.toolsets import same_tools

_TURNS = 3  # Small talk is hardly ever the same for this many replies.
_TASK, _ANSWER = 40, 300  # A greeting and its answer have fewer characters than these.
_SPECIFIC = re.compile(r"\d|\w[./_]\w")  # Nor does a greeting have a number, a path or a name.


def only_on_proof(match: Match, twins: Sequence[Match], prompt: Prompt) -> Match | None:
    """Mark the match as proven if its history is surely the request's own.

    An unproven match passes no text along, but the ledger can use it. None means that even the
    ledger shouldn't, since another step fits as well.
    """
    # A request that has dropped turns or cleared results may differ from a twin in just those
    # parts. Nothing shows then which of the two it continues.
    is_whole = match.intact == len(match.current)
    if twins and not is_whole:
        return replace(match, proven=False)
    twins = [twin for twin in twins if twin.intact == len(twin.current)]
    # A twin with the same context and reasoning, as after a retry, would give the same prompt.
    twins = [twin for twin in twins if _held_by(twin) != _held_by(match)]
    distinctive = _is_distinctive(match, prompt.messages[: match.consumed])
    if distinctive and not twins:
        return match
    if not is_whole:
        return replace(match, proven=False)
    # A reminder may have moved into the newest message, so all of the request's messages are read.
    rules, facts = _context(prompt, len(prompt.messages))
    old_rules, old_facts = _context(match.parent.client, _length(match))
    if not (old_rules <= rules and old_facts <= facts):
        return None if twins else replace(match, proven=False)
    # From here on, the request has all of the step's context. Only the step's reasoning could still
    # be another person's.
    if not distinctive:
        # If the history has had a break, its reasoning was written under other context, and may
        # quote that.
        turns = sum(slot.role == "assistant" for slot in match.parent.slots)
        unbroken = turns <= len(match.parent.lineage.ancestors)
        is_ours = unbroken and not twins and same_tools(match.parent.client.tools, prompt.tools)
        return replace(match, proven=is_ours)
    # A twin is a rival only if the request has all of that twin's rules too.
    close = (twin for twin in twins if _context(twin.parent.client, _length(twin))[0] <= rules)
    return replace(match, proven=all(_reasoning(twin) == _reasoning(match) for twin in close))


def _is_distinctive(match: Match, history: Sequence[Message]) -> bool:
    """Whether a history has more in it than a greeting that many could have got."""
    turns = list(islice((message for message in history if message.role == "assistant"), _TURNS))
    if len(turns) == _TURNS or any(turn.calls for turn in turns):
        return True
    written = {text.strip() for text in _reasoning(match) if text} - {""}
    returned = {turn.reasoning.strip() for turn in turns if turn.reasoning}
    if written & returned:
        return True
    asked = " ".join(split(message).words for message in history if message.role == "user")
    answered = " ".join(turn.text for turn in turns)
    is_a_task = len(asked) >= _TASK or _SPECIFIC.search(asked)
    return bool(is_a_task and (len(answered) >= _ANSWER or _SPECIFIC.search(answered)))


def _held_by(match: Match) -> object:
    return _context(match.parent.client, _length(match)), _reasoning(match)


def _length(match: Match) -> int:
    """How many of the parent's client messages the match covers."""
    slots = match.parent.slots[: len(match.current)]
    return sum(slot.client is not None for slot in slots)


def _context(prompt: Prompt, length: int) -> tuple[set[str], set[str]]:
    """The rules and facts in a prompt's first messages, but for the time, which is no secret."""
    messages = (message for message in prompt.messages[:length] if message.role != "assistant")
    found = [outline(block) for message in messages for block in split(message).blocks]
    facts = {fact.text for block in found for fact in block.facts if fact.kind != TIME}
    return {rule for block in found for rule in block.rules}, facts


def _reasoning(match: Match) -> list[str | None]:
    """The reasoning that could be restored from the parent, turn by turn."""
    slots = match.parent.slots[: len(match.current)]
    turns = [slot.model or slot.client for slot in slots if slot.role == "assistant"]
    turns.append(match.parent.reply.message if match.reply_returned else None)
    return [turn.reasoning for turn in turns if turn]


def is_own_context(match: Match, prompt: Prompt, difference: Difference, unedited: int) -> bool:
    """Whether the old side of a difference surely came from this request's client.

    Only a reply ties a request to the context that it was written under. For example, Ann and Bob
    go on from one cloned chat. Bob's request is a break, so his step has his own folder listing.
    That step may still fit Ann's next request best, but she doesn't have the reply that Bob got.
    """
    parent = match.parent
    if match.reply_returned and unedited == len(parent.slots):
        return True
    shared = parent.slots[:unedited]
    if _is_only_a_later_time(difference) and any(slot.role == "assistant" for slot in shared):
        return True
    # Without a reply that deepwarm relayed, the two may have no more in common than a call's id.
    if not any(slot.model for slot in shared):
        return False
    if any(ancestor.length < unedited for ancestor in parent.lineage.ancestors[:1]):
        return True
    # The request parts from the step before a break, so it needs the reply that came after that.
    later = [m for m in prompt.messages[match.start_of(unedited) :] if m.role == "assistant"]
    reply = parent.reply.message
    return bool(later and reply and same_turn(reply, later[-1], prompt.tools))


def _is_only_a_later_time(difference: Difference) -> bool:
    """The time is no secret, but a time zone may be."""
    if not (difference.drift and difference.drift.is_only_the_time):
        return False
    was, now = ([*map(masked, lines)] for lines in difference.change.lines)
    return was == now


def own_notes_end(match: Match, found: Iterable[Difference]) -> int:
    """The slot of a last note that may be another person's, or else the number of slots.

    Such a note was written for a reply that the request lacks, and tells what the request doesn't.
    """
    slots, end = match.parent.slots, len(match.current)
    if match.reply_returned:
        return end
    others = {one.slot for one in found if not (one.is_extra or _is_only_a_later_time(one))}
    turn = next((at for at in reversed(range(end)) if slots[at].role == "assistant"), 0)
    return next((at for at in range(turn, end) if others.intersection(slots[at].told or ())), end)


def retracted(match: Match, tips: Iterable[Step]) -> frozenset[int]:
    """The slots that may not be held, since a later step has redacted or edited their text.

    For example, a client redacts a key in its system prompt, and then rewinds to an earlier turn.
    The parent is then a step from before the redaction, and its first slot still has the key.
    """
    later = (tip for tip in tips if match.changed and tip.at > match.latest.at)
    return frozenset(slot for tip in later for slot in _retracted_by(tip, match))


def _retracted_by(tip: Step, match: Match) -> Iterator[int]:
    latest = match.latest
    # The later step's slots are read in place of its request, which may have been trimmed.
    messages = tuple(slot.client for slot in tip.slots if slot.client)
    prompt = replace(tip.client, messages=messages)
    theirs = align(latest, prompt, next(prompt.latest_turns(), -1), match.marks)
    if not theirs.whole and theirs.consumed < len(messages):
        edited = len(theirs.current)
        if edited in match.dropped:
            yield match.dropped.start
        elif match.trims.get(edited) == "cleared":
            yield edited
    for index in match.changed:
        if index < min(latest.client.lead, tip.client.lead) and (now := match.current[index]):
            was, then = (step.client.messages[index].text for step in (latest, tip))
            if any(line not in now.text for line in _hidden_lines(was, then)):
                yield index


def _hidden_lines(old: str, new: str) -> Iterator[str]:
    change = Change(old, new, is_context=True)
    before, after = change.lines
    if change.is_too_large:  # Such a change isn't read, so any lost line may be a secret.
        yield from set(before).difference(after)
        return
    rules = set(change.outlines[0].rule_lines)
    for _, gone, come in change.line_edits:
        was, now = before[gone.start : gone.stop], after[come.start : come.stop]
        # A long run that gives way to a short one, or the reverse, is another prompt.
        is_alike = was and now and abs(len(was) - len(now)) <= 1
        texts = "\n".join(was), "\n".join(now)
        # File names leave a listing all the time, so in a fact only a sure redaction counts.
        hides = blots_out if rules.isdisjoint(gone) else redacts
        if is_alike and (hides(*texts) or loses_a_labelled_credential(*texts)):
            yield from was
