"""What a feature can do through its hooks alone."""

import re
from pathlib import Path

import pytest

from deepwarm.features import FEATURES
from deepwarm.ledger.entries import Figures
from deepwarm.ledger.reports.schema import Report
from deepwarm.ledger.selection import View
from deepwarm.pipeline.feature import Claim, Feature, Section
from deepwarm.prompt import Message
from tests.harness import SYSTEM, Agent


class MoodSection(Section):
    held: int


class Mood(Feature):
    """Holds a system prompt whose last line, the mood, was replaced."""

    name = "mood"
    description = "Held a change of mood."

    def hold(self, draft, differences):
        for difference in differences:
            if difference.kind == "edit" and difference.new:
                old, new = (m.text.rpartition("\nMood: ") for m in (difference.old, difference.new))
                if old[:2] == new[:2]:
                    yield Claim(difference, [f"The mood is now {new[2]}"], [difference.new.text])

    def finish(self, draft, reply):
        return Figures(events=("held",)) if self.name in draft.applied else None

    def report(self, totals) -> MoodSection:
        return MoodSection(totals.events.get("held", 0))


@pytest.mark.parametrize("others", [FEATURES, []], ids=["with the others", "alone"])
def test_a_new_feature_holds_counts_and_reports_with_only_a_line_in_the_list(dialect, others):
    agent = Agent(dialect, f"{SYSTEM}\nMood: calm.", features=[*others, Mood])
    before = agent.work()
    agent.system = f"{SYSTEM}\nMood: brisk."
    after, later = agent.ask(), agent.ask()
    assert (after.actions, after.extends(before), later.extends(after)) == ("mood", True, True)
    assert later.prompt.count("The mood is now brisk.") == 1
    stats = agent.proxy.stats()
    assert (stats["mood"], stats["rewrites"]["mood"]) == ({"held": 1}, 1)

    agent.system = "You are a careful programmer.\nKeep answers long.\nMood: brisk."
    assert agent.ask().entry.cache.churn == ("system-prompt",)


class Reckless(Feature):
    name = "reckless"
    switch = "rereads.mode"  # This one is "dry-run" by default.
    raises_in = None

    def _act(self, hook, draft):
        draft.tools = ()
        draft.tail[:] = draft.tail[:-1]
        if hook == self.raises_in:
            raise RuntimeError

    def prepare(self, draft, preview):
        self._act("prepare", draft)
        yield draft.client

    def rewrite(self, draft):
        draft.send(0, Message("user", "Something else."))
        self._act("rewrite", draft)
        return True

    def finish(self, draft, reply):
        if self.raises_in == "finish":
            raise RuntimeError


@pytest.mark.parametrize("hook", [None, "prepare", "rewrite", "finish"])
def test_a_dry_run_cannot_change_a_request_even_by_raising(hook, monkeypatch):
    monkeypatch.setattr(Reckless, "raises_in", hook)
    agent = Agent(prompt=f"{SYSTEM}\nDate: 2026-03-01", features=[Reckless, *FEATURES])
    agent.proxy.expects_errors = True
    before = agent.work()
    agent.system = f"{SYSTEM}\nDate: 2026-03-02"
    sent = agent.ask()
    assert (sent.actions, sent.extends(before)) == ("freeze_timestamps", True)
    assert agent.proxy.upstream.bill.requests == 3
    assert agent.proxy.core.ledger.select(View()).accounts.events == (
        {"reckless_errors": 3} if hook else {}
    )


def test_memory_hangs_on_its_slot_so_a_rewind_takes_it_along():
    class Numbering(Feature):
        name = "numbering"

        def rewrite(self, draft):
            earlier = [self.recall(slot.memory, int) for slot in draft.kept]
            draft.remember(self.name, len(list(filter(None, earlier))) + 1, -1)
            return False

        def finish(self, draft, reply):
            return Figures(remark=str(self.recall(draft.tail[-1].memory, int)))

    agent = Agent(features=[Numbering])
    numbers = [agent.ask(f"Task {n}.").entry.figures["numbering"].remark for n in range(3)]
    del agent.history[3:]
    assert (numbers, agent.ask().entry.figures["numbering"].remark) == (["1", "2", "3"], "2")


def test_the_manuals_example_works(dialect):
    page = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], defined := {})
    agent = Agent(dialect, features=[defined["EmptyResults"], *FEATURES])
    assert agent.work("").messages[-1].text == "(no output)"
    assert agent.proxy.stats()["empty_results"] == {"filled": 1}


def test_each_feature_has_a_name_of_its_own():
    """A feature's section stands in `/stats` under its name, beside the keys of the report."""
    names = [*(feature.name for feature in FEATURES), *Report.__struct_fields__]
    assert len(names) == len(set(names))
