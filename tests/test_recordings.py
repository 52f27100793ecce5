"""Real agents' traffic. The recordings are not part of the project, so these skip without them."""

import os
from functools import cache
from pathlib import Path

import pytest

from benchmarks import levers as pulling
from benchmarks.recordings import vocabulary
from deepwarm.dialects import recording
from deepwarm.ledger.levers import levers
from deepwarm.ledger.reports.bill import part_rows
from deepwarm.settings import Settings
from deepwarm.simulator.replay import compare

FOLDER = Path(os.environ.get("RECORDINGS") or Path(__file__).parents[2] / "shared" / "traffic")
pytestmark = [
    pytest.mark.skipif(not FOLDER.is_dir(), reason="no recordings; set RECORDINGS"),
    pytest.mark.xdist_group("recordings"),  # On one worker, each recording is played only once.
]

# Tokens re-billed: sent directly, at most by default, and at most with eager holds.
REBILLED = {
    "agno-work": (55_862, 27_000, 0),
    "agnostate-work": (69_983, 69_983, 3_000),
    "aider-work": (30_057, 30_057, 30_057),
    "claudecode-autocompact": (11_768, 12_100, 12_100),
    "claudecode-long": (266_317, 266_317, 0),
    "claudecode-mcp": (75_072, 75_072, 0),
    "claudecode-modes": (82_554, 83_900, 83_900),
    "claudecode-work": (146, 0, 0),
    "codex-autocompact": (44_561, 0, 0),
    "codex-latemcp": (35_132, 35_132, 20_000),
    "codex-long": (0, 0, 0),
    "codex-modes": (22_642, 100, 100),
    "codex-poll": (0, 0, 0),
    "codex-work": (0, 0, 0),
    "copilot-work": (110_783, 78_000, 600),
    "dsh-long": (0, 0, 0),
    "dsh-work": (0, 0, 0),
    "gptme-work": (75_889, 2_300, 2_300),
    "kilo-work": (126_639, 47_500, 0),
    "langchain-work": (12_263, 0, 0),
    "mastra-work": (135_659, 53_000, 600),
    "minisweagent-work": (0, 0, 0),
    "nanobot-work": (48_808, 0, 0),
    "opencode-modes": (221_961, 166_500, 54_000),
    "opencode-work": (22_876, 0, 0),
    "pi-long": (221_844, 0, 0),
    "pi-work": (0, 0, 0),
    "qwen-long": (307_976, 104_700, 0),
    "qwen-modes": (109_138, 109_138, 21_000),
    "qwen-work": (99_419, 23_300, 0),
    "sillytavern-note": (84_813, 28_000, 28_000),
    "smolcode-work": (2_288, 2_600, 2_600),
    "vercelai-work": (0, 300, 300),
}
# Directly, many of these requests are refused, so the two bills can't be compared.
BILLS_ONLY = {"continue-work": (157_399, 36_000, 0), "deepagents-work": (23_303, 0, 0)}
HONEST = [name for name in REBILLED if not name.endswith("autocompact")]
LOOPERS = ["claudecode", "codex", "dsh", "langchain", "minisweagent", "opencode", "pi", "qwen"]


counter = cache(vocabulary)


@cache
def played(name, hold="all"):
    settings = Settings(rewrites={"hold": hold})
    return compare(recording.read(FOLDER / f"{name}.jsonl.xz"), settings, counter())


@pytest.mark.parametrize("name", REBILLED | BILLS_ONLY)
@pytest.mark.parametrize("hold", ["all", "eager"])
def test_history_is_not_paid_for_twice(name, hold):
    direct, by_default, when_eager = (REBILLED | BILLS_ONLY)[name]
    found = played(name, hold)
    assert found.direct.rebilled_tokens == pytest.approx(direct, abs=30)
    assert found.proxied.rebilled_tokens <= (when_eager if hold == "eager" else by_default)
    assert found.proxied.refused == 0
    assert not any(
        entry.handling.failed or entry.handling.skipped_because for entry in found.entries
    )


@pytest.mark.parametrize(("name", "limit"), [("agnostate-work", 17_000), ("mastra-work", 46_000)])
def test_the_suggested_marks_win_back_what_the_default_breaks(name, limit):
    marks = {broke.mark for broke in breaks(played(name).entries)} - {None}
    settings = Settings(rewrites={"volatile": sorted(marks)})
    found = compare(recording.read(FOLDER / f"{name}.jsonl.xz"), settings, counter())
    assert found.proxied.rebilled_tokens <= limit


def breaks(entries):
    return [entry.cache.broke for entry in entries if entry.cache.broke]


@pytest.mark.parametrize("name", REBILLED)
@pytest.mark.parametrize("hold", ["all", "eager"])
def test_the_ledger_agrees_with_the_simulator(name, hold):
    found = played(name, hold)
    for entries, bill in ((found.observed, found.direct), (found.entries, found.proxied)):
        listed = sum(broke.rebilled_tokens for broke in breaks(entries))
        # Without tools each answer misses once whatever is sent, and that is no break.
        if name != "sillytavern-note":
            assert listed == pytest.approx(bill.rebilled_tokens, rel=0.05, abs=2500)
        assert "unexplained" not in {broke.kind for broke in breaks(entries)}
    claimed = sum(entry.cache.saved_tokens or 0 for entry in found.entries)
    made = found.direct.miss_tokens - found.proxied.miss_tokens
    assert claimed == pytest.approx(made, rel=0.05, abs=700)


@pytest.mark.parametrize("name", REBILLED)
def test_what_is_called_preventable_is_what_eager_holds_prevent(name):
    found, eager = played(name), played(name, "eager").proxied
    for entries, bill in ((found.observed, found.direct), (found.entries, found.proxied)):
        preventable = sum(b.rebilled_tokens for b in breaks(entries) if b.preventable)
        prevented = bill.rebilled_tokens - eager.rebilled_tokens
        assert preventable <= prevented * 1.05 + 1500
        # One request doesn't show that a line floats, or what a hold would have spared later ones.
        # And a break that a hold would only have made smaller is not called preventable.
        if name not in ("sillytavern-note", "mastra-work", "aider-work"):
            assert preventable == pytest.approx(prevented, rel=0.05, abs=1500)


@pytest.mark.parametrize(
    ("name", "compactions", "conversations"),
    [
        ("claudecode-autocompact", 1, 1),
        ("claudecode-modes", 1, 2),  # The second is a greeting that tries another model.
        ("codex-autocompact", 2, 1),
        ("codex-modes", 1, 1),
        ("opencode-modes", 1, 1),
        ("qwen-modes", 1, 1),
        ("smolcode-work", 0, 2),
    ],
)
def test_a_conversation_is_followed_through_a_working_day(name, compactions, conversations):
    for entries in (played(name).observed, played(name).entries):
        assert [broke.expected for broke in breaks(entries)].count("compaction") == compactions
        assert len({entry.conversation for entry in entries}) == conversations


@pytest.mark.parametrize("name", HONEST)
def test_honest_work_is_left_alone_by_the_guard(name):
    for entry in played(name).entries:
        assert not (entry.handling.warned_by or entry.handling.stopped_by)


@pytest.mark.parametrize("name", REBILLED | BILLS_ONLY)
def test_no_reply_is_touched(name):
    acted = {feature for entry in played(name).entries for feature in entry.handling.rewrites}
    assert acted.isdisjoint(["end_runaways", "end_silence", "repair_calls"])


@pytest.mark.parametrize("agent", LOOPERS)
def test_a_loop_is_warned_after_three_failures_and_stopped_after_four(agent):
    entries = played(f"{agent}-loop").entries
    warned = next(i for i, entry in enumerate(entries) if entry.handling.warned_by)
    stopped = [i for i, entry in enumerate(entries) if entry.handling.stopped_by]
    assert warned == (4 if agent in ("dsh", "opencode") else 3)  # these ask for a title first
    assert stopped[0] == warned + 1
    assert stopped[-1] <= warned + 3


def test_a_tool_loaded_late_is_named_and_priced():
    (broke,) = [
        entry.cache.broke for entry in played("claudecode-long").entries if entry.cache.broke
    ]
    assert (broke.kind, broke.place) == ("tool-schema", "tool NotebookEdit (added)")
    assert broke.rebilled_tokens == pytest.approx(266_317, rel=0.01)


def test_strict_and_non_strict_tools_together_are_not_refused():
    found = played("pi-mixedstrict")
    assert found.direct.refused > 0
    assert found.proxied.refused == 0


@pytest.mark.parametrize(
    "name",
    [
        *("agno-work", "agnostate-work", "claudecode-mcp", "claudecode-work", "codex-modes"),
        *("copilot-work", "mastra-work", "pi-long", "qwen-newsessions", "qwen-work"),
        *("claudecode-long", "codex-poll", "kilo-work", "qwen-modes"),
    ],
)
def test_a_lever_that_is_pulled_saves_what_it_promised(name):
    traffic = list(recording.read(FOLDER / f"{name}.jsonl.xz"))
    before = pulling.played(traffic)
    parts = part_rows(before.totals, before.amounts, before.names)
    assert sum(part.cost for part in parts) == pytest.approx(before.totals.cost)
    assert "undivided" not in {part.kind for part in parts}
    saved = {
        one.lever: saving / one.saves
        for one in levers(before)
        if (saving := pulling.pulled(traffic, one, before)) is not None
    }
    assert saved == pytest.approx(dict.fromkeys(saved, 1), rel=0.15)
