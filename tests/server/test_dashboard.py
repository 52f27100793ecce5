"""The dashboard in Chromium. These skip where there is none on the PATH."""

import re
import shutil
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from deepwarm.cli.proxies.dashboard_link import link
from deepwarm.ledger.entries import Entry, Origin, Outcome
from deepwarm.prompt import Usage
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Settings
from tests.features.test_lost import PNG, with_part
from tests.harness import LONG, PATH, PEAK, PRO, SYSTEM, Agent, Proxy, call, calls
from tests.server.test_dashboard_figures import stopped_in_an_unseen_loop, with_a_sub_agent
from tests.sockets import CHAT, HELLO, dead_port, upstream

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium")
# This gives the colours that a chart's canvas has down the middle of a column, from the bottom up.
PAINTED = """column => {
  const canvas = document.querySelector(".chart canvas"), box = canvas.getBoundingClientRect();
  const { x, width, bottom } = column.getBoundingClientRect();
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const pixels = copy.getImageData(x + width / 2 - box.x, 0, 1, bottom - box.y).data;
  const colours = [];
  for (let at = pixels.length - 4; at >= 0; at -= 4)
    if (pixels[at + 3] === 255) colours.push(`rgb(${pixels.slice(at, at + 3).join(", ")})`);
  return colours;
}"""
MARKUP = "<img src=x onerror=\"document.title='run'\"></script><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser):
    """Gives a page with the dashboard on it, and the proxy behind that."""
    troubles = []

    def show(fragment="", token=None, **settings):
        settings.setdefault("upstream", {"url": f"http://127.0.0.1:{dead_port()}"})
        app, proxy = App(Settings.model_validate(settings), clock=lambda: PEAK), Proxy()
        proxy.core, proxy.url = app.core, stack.enter_context(hosting.in_background(app))
        page = stack.enter_context(browser.new_page())
        page.on("pageerror", lambda error: troubles.append(error))
        page.on(
            "console",
            lambda told: re.search("status of (401|503)", told.text) or troubles.append(told.text),
        )
        page.on("request", lambda sent: sent.url.startswith(proxy.url) or troubles.append(sent))
        proxy.link = link(proxy.url, app.access.made_token)
        page.goto(link(proxy.url, app.access.made_token if token is None else token) + fragment)
        return page, proxy

    expect.set_options(timeout=20_000)
    with ExitStack() as stack:
        yield show
        assert troubles == []


def booked(proxy, number, **fields):
    fields = {"outcome": Outcome(200, Usage(10, 10, 1)), "title": f"Task {number}"} | fields
    entry = Entry(PEAK + number, "deepseek-flash", "chat", f"c{number}", **fields)
    proxy.core.ledger.record(entry)


def test_an_empty_dashboard_shows_how_to_connect_and_fills_by_itself(show):
    page, proxy = show(server={"observe": True})
    expect(page.locator("#help > p").first).to_contain_text(f"{proxy.url}/v1")
    expect(page.locator("#peak")).to_contain_text("Peak prices until")
    expect(page.locator("#observing")).to_be_visible()
    agent = Agent(proxy=proxy)
    agent.work(LONG)
    page.locator(".row").click()
    expect(page.locator(".conversation .bar")).to_have_count(2)
    agent.ask()
    expect(page.locator(".conversation .bar")).to_have_count(3)


def test_the_costliest_break_comes_first_and_links_to_its_request_all_as_text(show):
    page, proxy = show()
    rebilled = []
    for size in (20_000, 40_000, 10_000):
        agent = Agent(prompt=f"{size}\n{SYSTEM}", proxy=proxy)
        agent.ask(MARKUP, calls())
        agent.give(LONG[:size])
        agent.system = agent.system.replace("Keep answers short.", MARKUP)
        rebilled.append(agent.ask().broke.rebilled_tokens)
        agent.ask()
    first = page.locator("#breaks .notice").first
    expect(first).to_contain_text(f"{max(rebilled):,} tokens")
    first.get_by_role("link", name="A line was reworded").click()
    page.reload()
    expect(page.locator(".detail")).to_contain_text("Request 3")
    expect(page.locator(".gone")).to_have_text("Keep answers short.")
    expect(page.locator(".new")).to_have_text(MARKUP)
    expect(page.locator(".conversation h2")).to_have_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


def test_a_break_that_a_mark_would_have_held_shows_it_ready_to_paste(show):
    page, proxy = show()
    agent = Agent(prompt=f"{SYSTEM}\nMood: calm", proxy=proxy)
    agent.work(LONG)
    agent.system = f"{SYSTEM}\nMood: busy"
    agent.ask()
    notice = page.locator("#breaks .notice")
    expect(notice.locator(".suggested")).to_have_text("volatile = ['^Mood: ']")
    expect(notice).to_contain_text(re.compile(r"would have saved \$0\.0*[1-9]"))
    expect(notice).to_contain_text("still read the old text")


def test_a_request_shows_its_changes_and_the_holds_in_force(show):
    page, proxy = show()
    agent = Agent(prompt=f"{SYSTEM}\nDate: 2026-03-01", proxy=proxy)
    agent.work()
    agent.system = f"{SYSTEM}\nDate: 2026-03-02"
    agent.ask(reply=calls())
    agent.ask()
    page.locator(".row").click()
    expect(page.locator(".detail")).to_contain_text("The agent sent no result for this call.")
    expect(page.locator(".detail")).to_contain_text("Upstream has: Date: 2026-03-01")


def test_a_loop_and_a_spent_budget_say_why_and_how_to_go_on(show):
    page, proxy = show(budget={"day": 0.01})
    agent = Agent(proxy=proxy)
    agent.ask(reply=calls())
    for _ in range(4):
        agent.give("Error: no such file", calls())
    stop = page.locator("#attention .notice.guard")
    for words in ("failed 4 times", "app.py", "Error: no such file", "send a new message"):
        expect(stop).to_contain_text(words)
    agent.ask(LONG)
    expect(stop).to_have_count(0)
    agent.ask()
    expect(page.locator("#attention .notice.budget")).to_contain_text("the limit is $0.0100")
    expect(page.locator(".row")).to_contain_text("5 requests sent, 2 stopped")
    expect(page.locator(".badge")).to_contain_text(["loop stopped", "budget spent", "loop warning"])


def test_a_first_request_that_fails_is_explained_beside_the_help(show):
    page, proxy = show()
    httpx.post(proxy.url + CHAT, json=HELLO, trust_env=False)
    expect(page.locator("#attention")).to_contain_text("Connection refused")
    proxy.answer_with({}, 401)
    proxy.send("chat", HELLO | {"model": "gpt-9"})
    expect(page.locator("#attention")).to_contain_text("The host refused the API key.")
    expect(page.locator("#help > p").first).to_be_visible()
    page.locator(".row", has_text="Requests for gpt-9").click()
    expect(page.locator(".conversation .bar .failed")).to_have_count(1)


def test_a_thousand_conversations_are_paged_and_searched_at_addresses_that_reload(show):
    page, proxy = show()
    for number in range(1000):
        booked(proxy, number)
    page.get_by_role("button", name="Older").click()
    page.reload()
    expect(page.locator(".row h3").first).to_have_text("Task 899")
    page.get_by_role("searchbox").press_sequentially("TASK 777")
    expect(page.locator(".row h3")).to_have_text(["Task 777"])
    page.reload()
    expect(page.locator(".row h3")).to_have_text(["Task 777"])


def test_an_update_moves_no_focus_scroll_or_selection(show):
    page, proxy = show()
    for number in range(150):
        booked(proxy, number)
    row = page.locator(".row", has_text="Task 90")
    row.focus()
    row.evaluate("row => getSelection().selectAllChildren(row.querySelector('h3'))")
    where = row.bounding_box()
    for number in (90, 60, 200):
        booked(proxy, number)
    expect(row).to_contain_text("2 requests sent")
    expect(row).to_be_focused()
    assert (row.bounding_box(), page.evaluate("String(getSelection())")) == (where, "Task 90")
    expect(page.locator("#conversations .news")).to_be_in_viewport()
    page.locator("#conversations .news").click()
    expect(page.locator(".row h3").first).to_have_text("Task 200")
    expect(page.locator(".row").first).to_be_in_viewport()


def test_going_back_finds_the_same_place_and_a_page_past_the_end_is_the_last(show):
    page, proxy = show()
    for number in range(150):
        booked(proxy, number)
    row = page.locator(".row", has_text="Task 90")
    page.reload()
    row.scroll_into_view_if_needed()
    where = row.bounding_box()
    for go_back in (page.go_back, page.get_by_role("link", name="All conversations").click):
        row.click()
        expect(page.locator(".conversation .bar")).to_have_count(1)
        go_back()
        expect(row).to_be_in_viewport()
        assert row.bounding_box() == where
    page.goto(f"{proxy.link}#page=99")
    expect(page.locator(".row h3").last).to_have_text("Task 0")
    expect(page.get_by_role("status")).to_contain_text("page 2 of 2")


def test_the_first_success_and_the_first_failure_leave_the_focus_where_it_is(show):
    page, proxy = show()
    summary = page.locator("#help details summary").first
    summary.click()
    setting = page.locator("#help pre").first
    setting.evaluate("setting => getSelection().selectAllChildren(setting)")
    selected = page.evaluate("String(getSelection())")
    booked(proxy, 1)
    expect(page.locator(".row")).to_have_count(1)
    expect(summary).to_be_focused()
    assert page.evaluate("String(getSelection())") == selected != ""
    page.set_viewport_size({"width": 1100, "height": 1000})
    page.reload()
    row = page.locator(".row", has_text="Task 1")
    row.focus()
    top = row.bounding_box()["y"]
    booked(proxy, 2, outcome=Outcome(401, fault="unauthorized"))
    expect(page.locator("#attention")).to_be_attached()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_an_earlier_change_is_marked_and_linked_for_as_long_as_it_is_sent(show):
    page, proxy = show()
    agent = Agent(proxy=proxy)
    agent.ask(reply=calls())
    for _ in range(3):
        agent.ask()
    page.locator(".row").click()
    expect(page.locator(".conversation .bar")).to_have_count(4)
    expect(page.locator(".conversation .bar:has(.changed)")).to_have_id("bar-1")
    page.locator("#bar-3").click()
    page.locator("#earlier").get_by_role("link", name="Request 2").click()
    expect(page.locator(".detail")).to_contain_text("The agent sent no result for this call.")
    agent.system = agent.system.replace("short", "long")
    agent.ask()
    agent.ask()
    page.locator("#bar-5").click()
    expect(page.locator("#earlier a")).to_have_text(["Request 5"])


def test_the_overview_stays_and_says_so_if_spending_fails(show):
    page, proxy = show()
    booked(proxy, 1)
    page.route("**/stats/spending*", lambda route: route.fulfill(status=503))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("answered 503 for /stats/spending")
    expect(page.locator(".row")).to_have_count(1)


def test_a_chart_is_one_tab_stop_and_keeps_its_pick(show):
    page, proxy = show("#conversation=c1")
    for _ in range(300):
        booked(proxy, 1)
    expect(page.locator(".conversation .bar")).to_have_count(300)
    page.get_by_role("button", name="Hit or missed").focus()
    for key in ("Tab", "End", "ArrowLeft"):
        page.keyboard.press(key)
    page.reload()
    picked = page.locator(".conversation .bar[aria-selected=true]")
    expect(picked).to_be_in_viewport()
    page.locator(".chart").focus()
    booked(proxy, 1)
    expect(page.locator(".conversation .bar")).to_have_count(301)
    expect(page.locator(".chart")).to_be_focused()
    expect(picked).to_have_id("bar-298")


def test_a_token_is_asked_for_and_may_have_a_plus(show):
    page, proxy = show(token="wrong", server={"token": "a+b"})
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    page.get_by_label("Token").fill("a+b")
    page.keyboard.press("Enter")
    expect(page.locator("#empty")).to_be_visible()
    assert httpx.get(f"{proxy.url}/?token=a+b", trust_env=False).status_code == 200


def test_a_right_link_is_accepted_after_a_wrong_token_was_typed(show):
    page, proxy = show(server={"token": "right"})
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    page.goto(link(proxy.url, "right"))
    expect(page.locator("#empty")).to_be_visible()


@pytest.mark.parametrize("token", ["", "from-an-earlier-start"])
def test_without_the_token_it_shows_figures_and_says_how_to_see_the_text(show, token):
    page, proxy = show(token=token)
    proxy.origin = Origin("/home/me/secret-shop")
    agent = Agent(prompt="A secret rule.", proxy=proxy)
    agent.ask(f"A secret task. {LONG}")
    agent.system = "Another secret rule."
    agent.ask()
    notice, port = page.locator("#figures-only"), proxy.url.rpartition(":")[2]
    expect(notice).to_contain_text(f"deepwarm stats --link --port {port}")
    assert ("earlier start" in notice.inner_text()) is bool(token)
    expect(page.locator("#breaks .notice")).to_contain_text("tokens billed again")
    expect(page.locator(".row")).to_contain_text("2 requests sent")
    assert "secret" not in page.locator("main").inner_text()
    page.goto(proxy.link)
    for words in ("A secret task.", "Another secret rule.", "secret-shop"):
        expect(page.locator("main")).to_contain_text(words)
    expect(notice).to_have_count(0)


def test_a_frozen_proxy_is_noticed(show):
    page, _ = show()
    expect(page.locator("#empty")).to_be_visible()
    page.route("**/stats?*", lambda route: None)
    expect(page.locator("#offline")).to_contain_text("The proxy is not answering")


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_fits_a_narrow_panel_in_light_and_dark(show, scheme, is_dark):
    page, proxy = show()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 280, "height": 700})
    agent = Agent(proxy=proxy)
    for _ in range(40):
        agent.ask("x" * 200)
    expect(page.locator(".row h3")).to_have_text("x" * 79 + "…")
    assert page.evaluate("document.documentElement.scrollWidth") <= 280
    page.locator(".row").click()
    expect(page.locator(".conversation .bar")).to_have_count(40)
    assert page.evaluate("document.documentElement.scrollWidth") <= 280
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(background[4:].split(",")[0]) < 100) is is_dark


def test_lost_content_needs_attention_and_leads_to_its_request(show):
    page, proxy = show()
    agent = with_part("messages", PNG, proxy=proxy)
    agent.send()
    agent.ask()
    expect(page.locator("#attention")).to_contain_text("Use deepseek-flash for images.")
    page.get_by_role("link", name="Something didn't reach the model").click()
    expect(page.locator(".detail")).to_contain_text("Use deepseek-flash for images.")


def test_a_sub_agent_is_marked_and_each_history_lists_only_its_own_changes(show):
    page, proxy = show()
    _, helper = with_a_sub_agent(proxy)
    helper.ask()
    expect(page.locator(".row")).to_contain_text("8 requests sent")
    expect(page.locator(".row")).to_contain_text(PRO)
    page.locator(".row").click()
    expect(page.get_by_role("option", name="sub-agent")).to_have_count(4)
    page.get_by_role("option", name="Request 5").click()
    expect(page.locator("#role")).to_contain_text("own history, which began at request 3")
    expect(page.locator("#earlier a")).to_have_text(["Request 4"])
    page.get_by_role("option", name="Request 7").click()
    expect(page.locator("#earlier a")).to_have_text(["Request 2"])
    expect(page.locator("#role")).to_have_count(0)


def test_a_rewind_leaves_the_changes_of_the_abandoned_turns_behind(show):
    page, proxy = show()
    agent = Agent(proxy=proxy)
    agent.ask(reply=calls())
    agent.ask()
    abandoned = agent.fork()
    abandoned.ask("One way.", calls())
    abandoned.ask()
    agent.ask("Another way.")
    page.locator(".row").click()
    page.get_by_role("option", name="Request 5").click()
    expect(page.locator(".detail")).to_contain_text("Request 5")
    expect(page.locator("#earlier a")).to_have_text(["Request 2"])


def test_stops_and_breaks_say_whose_they_are_and_a_stop_goes_when_it_is_over(show):
    page, proxy = show()
    proxy.origin = Origin("/home/me/shop", MARKUP)
    agent = stopped_in_an_unseen_loop(proxy)
    expect(page.locator("#attention .whose")).to_have_text(f"{MARKUP} · /home/me/shop")
    agent.ask(LONG)
    agent.system = agent.system.replace("short", "long")
    agent.ask()
    named = f"“Read the file.” · {MARKUP} · /home/me/shop"
    expect(page.locator("#breaks .whose")).to_have_text(named)
    expect(page.locator("#attention")).to_have_count(0)


def test_a_request_to_a_wrong_address_is_shown_with_the_right_one(show):
    with upstream(lambda visit: visit.answer({}, 404)) as (url, _):
        page, proxy = show(upstream={"url": url})
        httpx.post(f"{proxy.url}/v1/v1/messages", json=HELLO, trust_env=False)
    expect(page.locator("#wrong-address code")).to_have_text(
        ["/v1/v1/messages", f"{proxy.url}/anthropic"]
    )
    expect(page.locator("#empty")).to_have_count(0)
    Agent(proxy=proxy).ask()
    expect(page.locator("#wrong-address")).to_have_count(0)


def test_the_keyboard_comes_back_to_its_row_and_no_sticky_heading_hides_the_focus(show):
    page, proxy = show()
    page.set_viewport_size({"width": 320, "height": 600})
    for number in range(60):
        booked(proxy, number)
    row = page.locator(".row", has_text="Task 20")
    row.focus()
    page.keyboard.press("Enter")
    expect(page.locator(".conversation h2")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport(ratio=1)
    booked(proxy, 100)
    expect(page.locator("#conversations .news")).to_be_visible()
    heading = page.locator("#conversations .spread:has(.news)")
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        box = heading.bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= box["y"] + box["height"]


def test_each_sum_says_what_time_it_covers_and_the_projects_stay_fresh(show):
    page, proxy = show()
    for number in range(30):
        booked(proxy, number, origin=Origin(f"project-{number % 6}"))
    expect(page.locator("#glance dt").first).to_have_text("Spend, all time")
    for panel in ("#days", "#projects"):
        expect(page.locator(f"{panel} h3")).to_contain_text("in the last 30 days")
    page.locator("#projects tr").nth(2).evaluate("row => scrollBy(0, row.getClientRects()[0].y)")
    assert page.locator("#projects").bounding_box()["y"] < 0
    proxy.origin = Origin("newcomer")
    Agent(proxy=proxy).ask(LONG)
    expect(page.locator("#projects th").first).to_have_text("newcomer")


def growing(proxy):
    """Three requests, of which the second brings a long result and the third is a break."""
    agent = Agent(prompt=f"{SYSTEM}\n{LONG[:12_000]}", proxy=proxy)
    agent.work(LONG)
    agent.system = agent.system.replace("short", "long")
    agent.ask()
    return agent


def table_of(panel):
    """Open a chart's table by keyboard, and give its rows."""
    panel.get_by_text("Show as a table").press("Enter")
    expect(panel.locator("thead")).to_be_visible()
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    names, *rows = panel.locator(".figures tr").evaluate_all(cells)
    return [dict(zip(names, row, strict=True)) for row in rows]


def swatch(page, name, quality="backgroundColor"):
    found = page.locator(".legend dt", has_text=name).locator(".swatch")
    return found.evaluate(f"swatch => getComputedStyle(swatch).{quality}")


def test_the_prompts_chart_has_its_parts_and_breaks_and_the_same_in_a_table(show):
    page, proxy = show()
    agent = growing(proxy)
    page.locator(".row").click()
    expect(page.locator(".bar:has(.break)")).to_have_id("bar-2")
    expect(page.get_by_role("heading", name="request by request")).to_contain_text("an estimate")
    history = proxy.stats(conversation=agent.last.entry.conversation)["history"]
    rows = table_of(page.locator(".conversation"))
    results = [sum(p["tokens"] for p in one["parts"] if p["kind"] == "results") for one in history]
    assert [row["Tool results"] for row in rows] == ["–", *(f"{n:,}" for n in results[1:])]
    assert [row["Total"] for row in rows] == [f"{one['usage']['input']:,}" for one in history]
    assert ["break" in row["Marks"] for row in rows] == [False, False, True]
    assert "Output" not in rows[0]
    textures = [swatch(page, name, "backgroundImage") for name in list(rows[0])[2:-1]]
    assert len(set(textures)) == len(textures) > 3
    page.get_by_role("button", name="Hit or missed").click()
    page.get_by_role("button", name="Previous request").click()
    usage = history[1]["usage"]
    expect(page.locator(".legend dd")).to_have_text([f"{usage['hit']:,}", f"{usage['miss']:,}"])


def test_the_bars_are_painted_to_scale_in_the_legends_colours_in_each_theme_and_width(show):
    page, proxy = show()
    page.set_viewport_size({"width": 1100, "height": 700})
    agent = growing(proxy)
    page.locator(".row").click()
    first, second, _ = proxy.stats(conversation=agent.last.entry.conversation)["history"]
    seen = set()
    for scheme, width in (("light", 1100), ("dark", 1100), ("dark", 320)):
        canvas = page.wait_for_selector(".conversation canvas")
        if seen:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 700})
            canvas.wait_for_element_state("hidden")
        system, results = swatch(page, "System prompt"), swatch(page, "Tool results")
        short, tall = (page.locator(f"#bar-{at}").evaluate(PAINTED) for at in (0, 1))
        assert results not in short
        assert tall.index(system) < tall.index(results)
        ratio = first["usage"]["input"] / second["usage"]["input"]
        assert len(short) / len(tall) == pytest.approx(ratio, abs=0.03)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        seen.add(system)
    assert len(seen) == 2


def test_a_request_that_was_never_divided_is_drawn_without_its_output(show):
    page, proxy = show("#conversation=c1")
    booked(proxy, 1, outcome=Outcome(200, Usage(600, 400, 5000)))
    expect(page.locator(".legend dt")).to_have_text(["Not divided"])
    expect(page.locator(".legend dd")).to_have_text(["1,000"])


def test_the_days_chart_has_every_day_and_is_read_by_keyboard_and_as_a_table(show):
    page, proxy = show()
    page.set_viewport_size({"width": 320, "height": 700})
    proxy.now = PEAK - 9 * 86_400
    growing(proxy)
    proxy.now = PEAK
    Agent(prompt="You edit prose.", proxy=proxy).ask("A short one.")
    expect(page.locator("#spending")).to_contain_text("4 requests")
    expect(page.locator("#days .bar")).to_have_count(10)
    expect(page.locator("#bar-9")).to_have_accessible_name(re.compile("Today.*1 request"))
    page.get_by_role("listbox", name="Spend by day").press("Home")
    expect(page.get_by_role("option", selected=True)).to_have_accessible_name(
        re.compile("3 requests")
    )
    spent = httpx.get(proxy.link.replace("/?", "/stats/spending?"), trust_env=False).json()
    costs = {part["kind"]: part["cost"] for part in min(spent["parts_by_day"].items())[1]}
    shown = page.locator(".legend div", has_text="Tool results").locator("dd")
    expect(shown).to_have_text(f"${costs['results']:.4f}")
    rows = table_of(page.locator("#days"))
    assert rows[0]["Tool results"] == shown.inner_text()
    assert [row["Total"] for row in rows[1:-1]] == ["$0.00"] * 8
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_overview_says_where_the_money_went_and_ends_with_the_levers_all_as_text(show):
    page, proxy = show()
    agent = Agent(prompt=f"{SYSTEM}\n\n# <b>Rules</b><img src=x>\n{LONG}", proxy=proxy)
    agent.tools["search"] = PATH
    agent.ask(reply=calls(call("search")))
    agent.give(LONG[:9000])
    stats = proxy.stats()
    expect(page.locator("#glance")).to_contain_text("2 requests")
    expect(page.locator("#parts th")).to_have_text([part["part"] for part in stats["parts"][:6]])
    for words in ("<b>Rules</b>", "results: search", "is an estimate"):
        expect(page.locator("#parts")).to_contain_text(words)
    titles = [lever["title"] for lever in stats["levers"]]
    expect(page.locator("main > #levers:last-child h3")).to_have_text(titles)
    page.get_by_role("button", name="See what would have saved most").press("Enter")
    expect(page.locator("#levers h2")).to_be_focused()
    expect(page.locator("#levers li").first).to_be_in_viewport()
    page.locator(".row").click()
    expect(page.locator("#prompt")).to_contain_text("<b>Rules</b>")
    assert page.locator("main img, main b").count() == 0
