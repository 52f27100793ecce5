"""Keep a trail of the latest calls, which outlasts a compaction of the history.

A request for a summary looks like a person's message. What tells them apart is the next request,
whose history is shorter after a summary. So words clear the trail one request late.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.features.guard.gists import Gist, digest
from deepwarm.features.guard.stale import (
    FEWEST_ROUNDS_TO_STOP,
    FEWEST_ROUNDS_TO_WARN,
    Loop,
    stale_loop,
    stale_run,
)
from deepwarm.features.guard.steps import Step
from deepwarm.settings import Guard

_LENGTH = 128


class Entry(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    key: int
    calls: int
    failed: bool = False
    waits: bool = False
    compacted: bool = False  # It is the first step after a compaction.


class Trail(Struct, frozen=True, omit_defaults=True):
    entries: tuple[Entry, ...] = ()  # The oldest comes first.
    messages: int = 0  # The request had this many.
    newest: int = 0  # This identifies the last step, which a compacted history may still have.
    spoken: bool = False  # The request ended in a person's words, or asked for a summary.
    compacted: bool = False  # No step has been taken since the history became shorter.
    stopped: int = 0  # This is the key of the last step that a stop followed.

    def after(self, step: Step | None, messages: int) -> "Trail":
        """Return the trail of the next request, which has this last step and this length."""
        shorter = messages < self.messages
        entries = () if self.spoken and not shorter else self.entries
        trail = replace(self, entries=entries, messages=messages, spoken=False)
        trail = replace(trail, compacted=self.compacted or shorter)
        if step is None:
            return trail
        gist, identity = step.gist, digest([step.turn.text, repr(step.turn.calls)])
        if gist.calls and identity != self.newest:
            entry = Entry(gist.key, gist.calls, gist.failed, gist.waits, trail.compacted)
            entries = (*entries, entry)[-_LENGTH:]
            trail = replace(trail, entries=entries, newest=identity, compacted=False)
        elif gist.calls and entries:
            # Some clients send equal turns for different steps, and the latest pace counts.
            entries = (*entries[:-1], replace(entries[-1], waits=gist.waits))
            trail = replace(trail, entries=entries)
        if step.after_stop is None:
            # The words that follow a compaction are its summary, and the agent's word to go on.
            return replace(trail, spoken=bool(gist.words) and not trail.compacted)
        by_a_person = gist.words and not step.sounds_automatic
        return replace(trail, entries=() if by_a_person else entries, stopped=gist.key)

    def with_waits(self, steps: Sequence[Step]) -> list[Step]:
        """Return the steps with the waits that only their timing showed. A history has no times."""
        timed = list(steps)
        calling = (at for at in reversed(range(len(steps))) if steps[at].gist.calls)
        for at, entry in zip(calling, reversed(self.entries), strict=False):
            if entry.key != steps[at].gist.key:
                break
            if entry.waits and not steps[at].gist.waits:
                timed[at] = steps[at].as_a_wait()
        return timed

    def loop(self, steps: Sequence[Step], settings: Guard) -> Loop | None:
        """Return a loop that reaches back further than the history's own steps."""
        if not steps or steps[-1].gist.words or self.compacted or len(self.entries) <= len(steps):
            return None
        gists = [Gist(e.key, calls=e.key, failed=e.failed, waits=e.waits) for e in self.entries]
        if gists[-1].key != steps[-1].gist.key or not (length := len(stale_run(gists))):
            return None
        run = self.entries[-length:]
        loop = stale_loop(gists, settings)
        # A round that fills the model's whole window is costly, so there are fewer of them.
        rounds = 1 + sum(entry.compacted for entry in run)
        if rounds >= FEWEST_ROUNDS_TO_WARN and not any(entry.waits for entry in run):
            what = "After each summary of the history, only the same steps followed again."
            stop = rounds >= FEWEST_ROUNDS_TO_STOP or bool(loop and loop.stop)
            loop = Loop(length, what, stop)
        return loop and loop._replace(resumed=any(entry.key == self.stopped for entry in run))
