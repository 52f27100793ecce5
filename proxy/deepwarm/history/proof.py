"""Whether a request surely continues a step. Context and reasoning are taken only if it does.

*Twins* are conversations that so far have the same words and replies, as after "hi" and a greeting.
A twin may also be one that deepwarm has never seen, or has forgotten.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from deepwarm.history.match import Match
from deepwarm.history.toolsets import same_tools
from deepwarm.prompt import Message, Prompt
from deepwarm.reading.facts import outline
from deepwarm.reading.kinds import TIME
from deepwarm.reading.wrappers import split

_TURNS = 3  # Small talk is hardly ever the same for this many replies.
_TASK, _ANSWER = 40, 300  # A greeting and its answer have fewer characters than these.
_SPECIFIC = re.compile(r"\d|\w[./_]\w")  # Nor does a greeting have a number, a path or a name.


def only_on_proof(match: Match, twins: Sequence[Match], prompt: Prompt) -> Match | None:
    """The match as it is, or as unproven, which serves only the ledger. None if it is a guess."""
    # What a request lacks could be anyone's, so only the whole of a history makes a twin of it.
    is_whole = match.intact == len(match.current)
    if twins and not is_whole:
        return replace(match, proven=False)
    twins = [twin for twin in twins if twin.intact == len(twin.current)]
    # It doesn't matter which of two twins is taken if they hold the same, as after a retry.
    twins = [twin for twin in twins if _held_by(twin) != _held_by(match)]
    distinctive = _is_distinctive(match, prompt.messages[: match.consumed])
    if distinctive and not twins:
        return match
    if not is_whole:
        return replace(match, proven=False)
    # A reminder may have moved into the newest message, so the request's is read to its end.
    rules, facts = _context(prompt, len(prompt.messages))
    old_rules, old_facts = _context(match.parent.client, _length(match))
    if not (old_rules <= rules and old_facts <= facts):
        return None if twins else replace(match, proven=False)
    # All that could be held is in the request too. Only the reasoning could be another's.
    if not distinctive:
        # After a break, that context is no longer the one that the reasoning was written under.
        turns = sum(slot.role == "assistant" for slot in match.parent.slots)
        unbroken = turns <= len(match.parent.lineage.ancestors)
        is_ours = unbroken and not twins and same_tools(match.parent.client.tools, prompt.tools)
        return replace(match, proven=is_ours)
    # A twin with other rules hasn't just moved on to this request.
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
    """The rules and the facts in a prompt's first messages. The time is everyone's."""
    messages = (message for message in prompt.messages[:length] if message.role != "assistant")
    found = [outline(block) for message in messages for block in split(message).blocks]
    facts = {fact.text for block in found for fact in block.facts if fact.kind != TIME}
    return {rule for block in found for rule in block.rules}, facts


def _reasoning(match: Match) -> list[str | None]:
    """All that could be restored from the parent."""
    slots = match.parent.slots[: len(match.current)]
    turns = [slot.model or slot.client for slot in slots if slot.role == "assistant"]
    turns.append(match.parent.reply.message if match.reply_returned else None)
    return [turn.reasoning for turn in turns if turn]
