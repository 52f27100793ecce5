"""A rewind may return to a step from before a redaction. What that hid must not be held again."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from deepwarm.history.match import Match, align
from deepwarm.history.step import Step
from deepwarm.reading.credentials import loses_a_labelled_credential
from deepwarm.reading.edits import edits
from deepwarm.reading.facts import outline
from deepwarm.reading.redaction import blots_out, redacts


def retracted(match: Match, tips: Iterable[Step]) -> frozenset[int]:
    """The changed slots with text that the request lacks, and that a later step has taken back."""
    later = (tip for tip in tips if match.changed and tip.at > match.latest.at)
    return frozenset(slot for tip in later for slot in _retracted_by(tip, match))


def _retracted_by(tip: Step, match: Match) -> Iterator[int]:
    latest = match.latest
    # The slots still have what the later step's own client has cleared or dropped since.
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
    before, after = old.splitlines(), new.splitlines()
    rules = set(outline(old).rule_lines)
    for _, gone, come in edits(before, after):
        was, now = before[gone.start : gone.stop], after[come.start : come.stop]
        # A long run that gives way to a short one, or the reverse, is another prompt.
        is_alike = was and now and abs(len(was) - len(now)) <= 1
        texts = "\n".join(was), "\n".join(now)
        hides = blots_out if rules.isdisjoint(gone) else redacts  # Names leave a fact all the time.
        if is_alike and (hides(*texts) or loses_a_labelled_credential(*texts)):
            yield from was
