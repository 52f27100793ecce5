import pytest

from deepwarm.ledger.entries import Origin
from deepwarm.ledger.levers import all_levers
from deepwarm.text.tokens import estimate
from tests.harness import (
    FLASH,
    LONG,
    SYSTEM,
    Agent,
    Proxy,
    calls,
    says,
    started,
    system,
    user,
    well_under_way,
)

OBSERVE = {"server": {"observe": True}}
CLOCK = "Current date and time is: 2026-03-0{} 10:00"


def prompt_becomes(text):
    return lambda agent: setattr(agent, "system", text)


def slide(agent):
    del agent.history[1:5]


def replace_message(index, text):
    return lambda agent: agent.history.__setitem__(index, agent.history[index].but(text=text))


# Each has its cause, what is quoted from before and after, and whether --eager holds it.
BREAKS = {
    "model-switch": (lambda a: setattr(a, "model", FLASH), "deepseek-v4-pro", FLASH, False),
    "tool-added": (lambda a: a.tools.update(late={"type": "object"}), "", '"late"', True),
    "tool-removed": (lambda a: a.tools.pop("shell"), '"shell"', "", True),
    "line-reworded": (prompt_becomes(SYSTEM.replace("short", "kind")), "short", "kind", True),
    "line-removed": (
        prompt_becomes(SYSTEM.replace("Keep answers short.\n", "")),
        "short",
        "",
        True,
    ),
    "window-slid": (slide, "Look at the code.", "", True),
    "results-cleared": (replace_message(3, "[Old result cleared]"), "def step_0", "cleared", True),
    "message-edited": (replace_message(1, "Look at the tests."), "code", "tests", False),
}


@pytest.mark.parametrize("cause", BREAKS)
@pytest.mark.parametrize("settings", [{}, OBSERVE], ids=["default", "observe"])
def test_a_break_has_its_cause_and_is_preventable_if_eager_holds_it(cause, settings, dialect):
    change, before, after, preventable = BREAKS[cause]

    def played(**settings):
        agent = well_under_way(dialect, **settings)
        agent.ask("Read more.", calls())
        agent.give(LONG.upper())
        change(agent)
        return agent, agent.ask().broke

    agent, broke = played(**settings)
    assert (broke.cause, broke.expected, broke.preventable) == (cause, None, preventable)
    assert before in broke.before
    assert after in broke.after
    assert (bool(broke.before), bool(broke.after)) == (bool(before), bool(after))
    assert ("--eager" in broke.advice) == preventable
    assert played(hold="eager")[0].stayed_warm == preventable
    figures = {"count": 1, "rebilled_tokens": broke.rebilled_tokens}
    found = agent.proxy.stats()["breaks"]
    assert found["causes"][cause].items() >= figures.items()
    assert found["preventable"]["rebilled_tokens"] == preventable * broke.rebilled_tokens


@pytest.mark.parametrize(
    ("text", "cause", "before", "after"),
    [
        (SYSTEM.replace("Keep", "Be kind.\nKeep"), "line-added", "", "Be kind."),
        (SYSTEM.replace("\n", "\r\n"), "whitespace-changed", "programmer.␊K", "programmer.␍␊K"),
        (f"{SYSTEM}\nGit branch: main", "fact-changed", "", "Git branch: main"),
        ("\n".join(reversed(SYSTEM.split("\n"))), "lines-reordered", "", ""),
    ],
)
def test_the_diff_is_a_true_one(text, cause, before, after):
    agent = well_under_way(**OBSERVE)
    agent.system = text
    broke = agent.ask().broke
    assert (broke.cause, before in broke.before, after in broke.after) == (cause, True, True)
    assert cause != "line-added" or (broke.before, broke.after) == ("", after)


def test_an_observed_break_that_the_defaults_would_have_held_is_preventable():
    agent = well_under_way(prompt=f"{CLOCK.format(1)}\n{SYSTEM}", **OBSERVE)
    agent.system = f"{CLOCK.format(2)}\n{SYSTEM}"
    broke = agent.ask().broke
    assert (broke.cause, broke.preventable) == ("fact-changed", True)
    assert "default rewrites" in broke.advice


@pytest.mark.parametrize("settings", [{}, OBSERVE], ids=["default", "observe"])
def test_a_rule_is_quoted_and_not_the_clock_that_changed_with_it(settings):
    agent = well_under_way(prompt=f"{CLOCK.format(1)}\nStep 1 of 9.\n{SYSTEM}", **settings)
    agent.system = f"{CLOCK.format(2)}\nStep 2 of 9.\n{SYSTEM.replace('short', 'long')}"
    broke = agent.ask().broke
    assert (broke.before, broke.after) == ("Keep answers short.", "Keep answers long.")


def test_a_hold_that_the_break_releases_is_not_quoted():
    agent = well_under_way()
    agent.system = f"Be kind.\n{SYSTEM}"
    assert agent.ask().broke is None
    agent.system = f"Be kind.\n{SYSTEM.replace('short', 'long')}"
    broke = agent.ask().broke
    assert (broke.before, broke.after) == ("Keep answers short.", "Keep answers long.")


def test_what_was_redacted_is_not_quoted():
    agent = well_under_way(prompt=f"{SYSTEM}\nThe key is sk-12345678abcd.")
    agent.system = f"{SYSTEM}\nThe key is [REDACTED]."
    assert agent.ask().broke.cause == "redaction"
    assert "sk-1234" not in str(agent.proxy.stats())


def test_an_effort_is_quoted_as_it_was_sent(tmp_path):
    with started(tmp_path / "state.db") as proxy:
        agent = Agent(proxy=proxy)
        agent.extra["reasoning_effort"] = "medium"
        agent.work(LONG)
    with started(tmp_path / "state.db") as agent.proxy:
        agent.extra["reasoning_effort"] = "minimal"
        broke = agent.ask().broke
    assert (broke.cause, broke.before, broke.after) == ("effort-changed", "medium", "minimal")


def test_a_turn_that_comes_back_changed_is_a_break_only_while_nothing_replays_it():
    def last_break(**settings):
        agent = well_under_way(**settings)
        agent.ask(reply=says(LONG[:4000]))
        agent.history[-1] = agent.history[-1].but(reasoning=None)
        return agent.ask().broke

    observed = last_break(**OBSERVE)
    assert (observed.cause, observed.preventable, last_break()) == ("reply-altered", True, None)
    assert observed.rebilled_tokens == pytest.approx(estimate(LONG[:4000]), rel=0.05)


def test_the_advice_names_the_agents_own_setting():
    agent = well_under_way("messages")
    agent.proxy.origin = Origin(agent="claude-cli")
    agent.tools["late"] = {"type": "object"}
    assert "ENABLE_TOOL_SEARCH=false" in agent.ask().broke.advice


def test_a_cache_that_went_cold_after_a_side_request_is_listed():
    agent = well_under_way()
    aside = agent.fork()
    aside.system = "Name this chat."
    aside.ask("Title?")
    agent.proxy.upstream, agent.proxy.now = Proxy().upstream, agent.proxy.now + 40_000
    sent = agent.ask()
    assert (sent.broke.kind, sent.broke.cause) == ("unexplained", "cache-cold")
    assert sent.broke.rebilled_tokens == pytest.approx(sent.entry.outcome.usage.miss, rel=0.01)


def test_a_hold_that_reaches_its_cap_is_named():
    agent = well_under_way(
        prompt=f"{SYSTEM}\nTokens used: 0", rewrites={"hold_max_note_tokens": 100}
    )
    causes = set()
    for step in range(1, 8):
        agent.system = f"{SYSTEM}\nTokens used: {step}"
        causes |= {sent.broke.cause} if (sent := agent.ask()).broke else set()
    assert causes == {"hold-released"}


BUILD = "You build what was planned.\nEdit files freely, and commit often."


def test_a_mode_with_more_tools_is_no_side_request():
    agent = well_under_way()
    agent.system, agent.tools["write"] = BUILD, {"type": "object"}
    broke = agent.ask().broke
    assert (broke.kind, broke.expected, broke.cause) == ("system-prompt", None, "mode-switch")


@pytest.mark.parametrize("goes_on", ["with a question", "with calls"])
@pytest.mark.parametrize("stored", [False, True], ids=["in memory", "in a file"])
def test_a_side_request_that_goes_on_was_a_switch_of_mode(goes_on, stored, tmp_path):
    def play(proxy):
        agent = Agent(proxy=proxy)
        agent.work(LONG)
        agent.system = BUILD
        agent.tools.pop("shell")
        first = agent.ask(reply=calls())
        assert first.broke.expected == "side-request"
        for _ in range(5 if goes_on == "with calls" else 0):
            agent.give("text", calls())
        agent.give("text")
        if goes_on == "with a question":
            agent.ask()
        return first

    if stored:
        with started(tmp_path / "state.db") as proxy:
            first = play(proxy)
        with started(tmp_path / "state.db") as proxy:
            found, narrowed = proxy.stats(), proxy.stats(since=1)
    else:
        first = play(proxy := Proxy())
        found, narrowed = proxy.stats(), proxy.stats(since=1)
    assert found["breaks"] == narrowed["breaks"]
    assert set(found["breaks"]["expected"]) == {"new-conversation"}
    assert (
        found["breaks"]["waste"]["system-prompt"]["rebilled_tokens"] == first.broke.rebilled_tokens
    )
    assert [(b["cause"], b["expected"]) for b in found["breaks"]["recent"]] == [
        ("mode-switch", None)
    ]
    totals = found["totals"]
    assert totals["turns_per_stable_prefix"] == totals["requests"] / 2


def test_a_short_prompt_whose_state_grows_is_waste():
    agent = well_under_way(prompt="You help.\nState: empty", hold="facts")
    agent.system = "You help.\nState: " + " ".join(f"item{chr(97 + n)}" for n in range(26))
    broke = agent.ask().broke
    assert (broke.expected, broke.cause) == (None, "line-reworded")


def test_a_window_that_drops_one_large_turn_is_no_compaction():
    agent = well_under_way()
    agent.ask("And the tests?")
    agent.ask("And the docs?")
    slide(agent)
    broke = agent.ask().broke
    assert (broke.expected, broke.cause) == (None, "window-slid")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_new_conversation_that_nearly_shared_a_prefix_is_explained(restarts, tmp_path):
    def opening(proxy, folder):
        agent = Agent(proxy=proxy, prompt=f"You work for {folder}.\n{LONG}")
        agent.history[0] = system(f"You are a programmer.\n{agent.system}")
        return agent.ask(f"What is in {folder}?")

    with started(tmp_path / "state.db") as proxy:
        assert opening(proxy, "the shop").broke is None
        sent = None if restarts else opening(proxy, "the blog")
    with started(tmp_path / "state.db") as proxy:
        sent = sent or opening(proxy, "the blog")
        (listed,) = proxy.stats()["breaks"]["recent"]
    assert (listed["expected"], listed["after"]) == ("new-conversation", "You work for the blog.")
    assert listed["unshared_tokens"] == pytest.approx(sent.entry.outcome.usage.miss, rel=0.02)
    assert listed["rebilled_tokens"] == 0


def test_examples_in_an_opening_are_listed_as_expected():
    agent = Agent()
    agent.history += [user(LONG), says("Like this.")]
    broke = agent.ask("Now mine.").broke
    assert (broke.expected, broke.cause) == ("new-conversation", "unknown-history")


@pytest.mark.parametrize("marker", ["[12 earlier messages omitted]", "（已省略 12 条消息）"])
def test_a_window_that_leaves_a_marker_is_waste(marker):
    agent = Agent()
    for n in range(6):
        agent.work(f"{n}{LONG[:5000]}")
    agent.history[2:-4] = [user(marker)]
    broke = agent.ask().broke
    assert (broke.cause, broke.expected) == ("window-slid", None)


@pytest.mark.parametrize(("hours", "held_by"), [(1, "eager"), (20, "eager"), (80, None)])
def test_nothing_is_called_preventable_once_the_cache_must_have_expired(hours, held_by):
    agent = well_under_way()
    agent.proxy.now += hours * 3600
    agent.system = agent.system.replace("short", "long")
    broke = agent.ask().broke
    assert (broke.held_by, "cold anyway" in broke.advice) == (held_by, hours == 20)


def test_an_observer_is_told_which_setting_would_have_held_what():
    agent = well_under_way(prompt=f"{SYSTEM}\nDate: 2026-03-01", server={"observe": True})
    for old, new in (("03-01", "03-02"), ("short", "long")):
        agent.system = agent.system.replace(old, new)
        agent.ask()
    accounts = agent.proxy.core.ledger.this_run()
    least = accounts.totals.cost * 0.02
    titles = {one.lever: one.title for one in all_levers(accounts) if one.saves > least}
    assert titles["rewrites"] == "deepwarm's default rewrites would have held 1 break"
    assert "eager" in titles
