"""Each lever is pulled: the same work is done with the change made, and the bills are compared."""

import json
from random import Random

import pytest

from deepwarm.booking.parts_and_levers import DISPATCHER_TOKENS
from deepwarm.history.step import SUMMARY_TOKENS
from deepwarm.ledger.entries import Origin
from deepwarm.ledger.levers import all_levers, levers
from deepwarm.ledger.levers.compacting import LIMIT
from deepwarm.ledger.parts import HUGE
from deepwarm.text.tokens import estimate
from tests.features.test_compaction import Worker
from tests.harness import (
    FLASH,
    LONG,
    PATH,
    SYSTEM,
    Agent,
    Proxy,
    call,
    calls,
    says,
    user,
    well_under_way,
)

RULES = "".join(
    f"Rule {n}: label a review of kind {n * 7} as the manual says.\n" for n in range(80)
)
WIDE = {"type": "object", "description": RULES}


def promised(proxy, name):
    found = all_levers(proxy.core.ledger.this_run())
    return next((one.saves for one in found if one.lever == name), 0)


def check(name, before, after):
    saved = before.upstream.bill.cost - after.upstream.bill.cost
    assert promised(before, name) == pytest.approx(saved, rel=0.15)
    assert saved > 0
    assert promised(after, name) < saved / 20


def title(proxy, name):
    return next(one["title"] for one in proxy.stats()["levers"] if one["lever"] == name)


def worked(tools=None, text=LONG[:3000], agent=None, **options):
    agent = agent or Agent(**options)
    agent.tools |= tools or {}
    for number in range(8):
        agent.ask("Read on.", calls(call(path=f"{number}.py")))
        agent.give(f"{number}\n{text}")
    return agent.proxy


@pytest.mark.parametrize(
    ("lever", "tools"),
    [
        ("unused_tools", ["draw", "sing"]),
        ("unused_servers", ["mcp__zoo__feed", "mcp__zoo__pet"]),
        ("unused_servers", ["mcp__filesystem__read", "mcp__brave-search__web"]),
        ("unused_tools", [f"draw{n}" for n in range(12)]),
    ],
)
def test_tools_that_are_never_called(lever, tools):
    check(lever, worked(dict.fromkeys(tools, WIDE)), worked())


def test_a_server_that_comes_late_and_is_never_called_is_charged_with_its_break():
    def work(late):
        agent = well_under_way()
        agent.tools |= late
        return worked(agent=agent)

    check("unused_servers", work({"mcp__zoo__feed": WIDE}), work({}))


def test_in_a_long_list_the_tools_with_one_prefix_are_one_part():
    zoo, farm = ({f"{name}_tool{n}": PATH for n in range(40)} for name in ("zoo", "farm"))

    def work(tools):
        agent = Agent()
        agent.tools |= tools
        agent.ask("Feed them.", calls(call("farm_tool3")))
        agent.give("Fed.")
        return worked(agent=agent)

    check("unused_tools", before := work(zoo | farm), work(farm))
    assert title(before, "unused_tools").endswith("never called: zoo_*")
    assert "tools: farm_*" in {part["part"] for part in before.stats()["parts"]}


def test_one_call_puts_a_whole_server_in_use_and_an_essential_tool_is_never_unused():
    agent = Agent()
    agent.tools |= dict.fromkeys(["mcp__zoo__feed", "mcp__zoo__pet", "write_file"], WIDE)
    for _ in range(10):
        agent.ask()
    assert promised(agent.proxy, "unused_servers") > 0 == promised(agent.proxy, "unused_tools")
    agent.ask("Feed them.", calls(call("mcp__zoo__feed")))
    assert promised(agent.proxy, "unused_servers") == 0


def test_every_unused_tool_is_named():
    tools = dict.fromkeys((f"draw{n}" for n in range(11)), WIDE)
    (lever,) = [one for one in worked(tools).stats()["levers"] if one["lever"] == "unused_tools"]
    assert sorted(lever["names"]) == sorted(tools)
    assert all(name in lever["title"] + lever["advice"] for name in tools)


def test_a_family_with_the_agents_own_tools_is_never_unused():
    names = ["fs_read", "fs_write", *(f"fs_do{n}" for n in range(30))]
    assert promised(worked(dict.fromkeys(names, PATH)), "unused_tools") == 0


@pytest.mark.parametrize("then", ["nothing", "a break"])
def test_an_earlier_compaction(then):
    def work(compacts):
        agent = Agent(prompt=f"{SYSTEM}\n{RULES}", model=FLASH)
        for number in range(70):
            if then == "a break" and number == 50:
                agent.system = agent.system.replace("short", "long")
            agent.ask("Read on.", calls(call(path=f"{number}.py")))
            sent = agent.give(f"{number}\n{LONG[number * 100 :][:9000]}")
            if compacts and sent.entry.outcome.usage.input > LIMIT:
                summary = agent.ask("Summarise.", says("Done " * SUMMARY_TOKENS)).reply
                agent.history[1:] = [user(summary.text)]
        return agent.proxy

    before, after = work(compacts=False), work(compacts=True)
    saved = before.upstream.bill.cost - after.upstream.bill.cost
    assert promised(before, "compact_earlier") == pytest.approx(saved, rel=0.15)
    assert saved > before.upstream.bill.cost / 10


def test_huge_results():
    cut = LONG[: len(LONG) * HUGE // estimate(LONG)]
    check("huge_results", before := worked(text=LONG), worked(text=cut))
    assert title(before, "huge_results").startswith("Results of read cut to")


def test_flash():
    check("flash", worked(), worked(model=FLASH))


@pytest.mark.parametrize("change", ["model", "tools"])
def test_flash_has_no_switch_of_models_and_loads_a_late_tool(change):
    def work(**options):
        agent = well_under_way("messages", **options)
        setattr(agent, change, FLASH if change == "model" else agent.tools | {"draw": PATH})
        agent.ask()
        return agent.proxy

    check("flash", work(), work(model=FLASH))


def test_off_peak():
    later = Proxy()
    later.now += 12 * 3600
    check("off_peak", worked(), worked(proxy=later))


@pytest.mark.parametrize("system", [SYSTEM, "Be bold."], ids=["warm", "with a break"])
def test_repeated_reads(system):
    def reread(**settings):
        agent = Agent(**settings)
        for _ in range(3):
            agent.work(LONG[:9000])
        agent.system = system
        agent.ask()
        return agent.proxy

    check("rereads", reread(), reread(rereads={"mode": "on"}))


@pytest.mark.parametrize("then", ["nothing", "a new prompt", "a cold cache"])
def test_compaction(then):
    def planned(mode):
        worker = Worker(mode=mode, cooldown_seconds=0)
        worker.proxy.summarise = lambda: says("Done " * SUMMARY_TOKENS)
        for _ in range(10):
            worker.step()
        worker.system = "Be bold." if then == "a new prompt" else worker.system
        if then == "a cold cache":
            worker.proxy.upstream._caches.clear()
        worker.ask()
        return worker.proxy

    check("compaction", planned("dry-run"), planned("on"))


def batch(*templates, tools=()):
    proxy = Proxy()
    for number in range(40):
        agent, template = (
            Agent(prompt="Label reviews.", proxy=proxy),
            templates[number % len(templates)],
        )
        agent.tools = {name: {"type": "object"} for name in tools}
        review = " ".join(f"Parcel {number}-{n} came late." for n in range(20))
        agent.ask(
            template.format(review=review, rules=RULES, others=RULES.replace("label", "rate")),
            says("late"),
        )
    return proxy


def test_shared_text_after_the_text_that_varies():
    check("shared_text", batch("{review}\n{rules}"), batch("{rules}\n{review}"))


def test_shared_text_with_a_tool_and_two_templates():
    late, early = (
        ["{review}\n{rules}", "{review}\n{others}"],
        ["{rules}\n{review}", "{others}\n{review}"],
    )
    check("shared_text", batch(*late, tools=["label"]), batch(*early, tools=["label"]))


def test_shared_text_in_five_documents_that_take_turns_on_one_line_each():
    documents = [RULES.replace("label", verb).replace(".\n", ", ") for verb in "abcde"]
    late, early = (
        [form.replace("DOCUMENT", text) for text in documents]
        for form in ("{review} DOCUMENT", "DOCUMENT {review}")
    )
    check("shared_text", batch(*late), batch(*early))


def test_records_with_few_values_are_no_shared_text():
    proxy, pick = Proxy(), Random(0).choice
    for _ in range(40):
        rows = [
            {"state": pick("abcd"), "size": pick("stuv"), "open": pick("yn")} for _ in range(60)
        ]
        agent = Agent(prompt=RULES, proxy=proxy)
        agent.ask(json.dumps(rows))
    assert promised(proxy, "shared_text") == 0


def test_the_equal_fields_of_records_are_no_shared_text():
    fields = "".join(
        f'"name_{n}": "{{review}}",\n"state_{n}": "the parcel is open",\n' for n in range(21)
    )
    assert promised(batch("{rules}\n" + fields), "shared_text") == 0


def test_a_tool_that_has_hardly_been_offered_is_not_called_unused():
    agent = Agent()
    for _ in range(10):
        agent.ask()
    agent.tools["deploy"] = WIDE
    agent.ask()
    assert promised(agent.proxy, "unused_tools") == 0


def with_efforts(*efforts, **tools):
    agent = well_under_way()
    for effort in efforts:
        agent.extra, agent.tools = {"reasoning_effort": effort}, agent.tools | tools
        agent.ask()
    return agent.proxy


def test_the_breaks_of_an_earlier_release_still_make_a_lever():
    accounts = with_efforts("max").core.ledger.this_run()
    accounts.amounts.clear()
    assert "effort-changed" in [one.lever for one in levers(accounts)]


def reworded(wordings=("brief", "terse", "plain"), line="Keep answers {}.", **settings):
    agent = Agent(prompt=f"{SYSTEM}\n{line.format('short')}", **settings)
    agent.work(LONG)
    for wording in wordings:
        agent.system = f"{SYSTEM}\n{line.format(wording)}"
        agent.ask()
    return agent.proxy


def test_a_habit():
    check("effort-changed", with_efforts("max", "low"), with_efforts("high", "high"))


def test_a_habit_is_not_blamed_for_a_break_that_another_change_would_have_caused_too():
    proxy = with_efforts("max", draw=WIDE)
    assert proxy.stats()["breaks"]["recent"][0]["cause"] == "effort-changed"
    assert promised(proxy, "effort-changed") == 0


def test_one_changing_line_makes_one_lever():
    found = [one["lever"] for one in reworded(line="Mood: {}").stats()["levers"]]
    assert sorted(found) == ["flash", "huge_results", "mark", "off_peak"]


def test_eager():
    check("eager", reworded(), reworded(rewrites={"hold": "eager"}))


def test_eager_is_charged_for_about_as_many_tokens_as_its_dispatcher_adds():
    default, eager = (
        Agent(rewrites={"hold": hold}).ask().entry.outcome.usage.input for hold in ("all", "eager")
    )
    assert eager - default == pytest.approx(DISPATCHER_TOKENS, rel=0.15)


def test_eager_counts_a_hold_that_keeps_only_a_part_of_the_history():
    def edited(hold):
        agent = well_under_way(rewrites={"hold": hold})
        agent.ask("One."), agent.ask("Two.")
        agent.system = agent.system.replace("short", "long")
        agent.history[-2] = agent.history[-2].but(text="Three.")
        assert agent.ask().broke.held_by is None
        return agent.proxy

    check("eager", edited("all"), edited("eager"))


def test_eager_promises_no_more_holds_than_the_cap_on_notes_allows():
    wordings = [f"like {name} does" for name in "abcdefghijklmnopqrstuvwx"]
    before, after = (
        reworded(wordings, rewrites={"hold": hold, "hold_max_note_tokens": 250})
        for hold in ("all", "eager")
    )
    check("eager", before, after)


def test_a_mark():
    before = reworded(line="Mood: {}")
    (mark,) = {broke["mark"] for broke in before.stats()["breaks"]["recent"]}
    check("mark", before, reworded(line="Mood: {}", rewrites={"volatile": [mark]}))


def test_the_default_rewrites():
    days = {"wordings": ["short\nUse tabs.", "short\nUse tabs.\nBe kind."], "line": "Be {}"}
    check("rewrites", reworded(**days, server={"observe": True}), reworded(**days))


@pytest.mark.parametrize("turns", [14, 40, 90])
def test_eager_counts_the_cost_of_carrying_what_slid_out_of_a_window(turns):
    def slid(hold):
        agent = Agent(rewrites={"hold": hold})
        for number in range(turns):
            agent.ask(f"Part {number}:\n{LONG[number * 100 :][:4000]}")
            del agent.history[1 : max(len(agent.history) - 16, 1)]
        return agent.proxy

    check("eager", slid("all"), slid("eager"))


def test_levers_are_ranked_and_a_small_one_is_left_out():
    proxy = worked({"hum": {"type": "object"}})
    assert [one["lever"] for one in proxy.stats()["levers"]] == ["flash", "off_peak"]
    assert promised(proxy, "unused_tools") > 0


@pytest.mark.parametrize(
    ("agent", "step"), [("claude-cli", "--disallowedTools"), ("pi", "--tools"), ("pilot", "need.")]
)
def test_the_step_is_that_of_the_users_agent(agent, step):
    proxy = Proxy()
    proxy.origin = Origin(agent=agent)
    found = levers(worked({"draw": WIDE}, proxy=proxy).core.ledger.this_run())
    (unused,) = [one for one in found if one.lever == "unused_tools"]
    assert unused.title.endswith("never called: draw")
    assert unused.advice.rstrip(".").endswith(step.rstrip("."))
