"""The dashboard in Chromium. These skip where there is none on the PATH."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from deepwarm.ledger.entries import Entry, Outcome
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Settings
from tests.harness import LONG, PEAK, SYSTEM, Agent, Proxy, calls
from tests.sockets import free_port

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium")
MARKUP = "<img src=x onerror=\"document.title='run'\"></script><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def shown(browser):
    """A page with the dashboard on it, and the proxy behind that."""
    settings = {"upstream": {"url": f"http://127.0.0.1:{free_port()}"}, "server": {"token": "t"}}
    app, proxy = App(Settings.model_validate(settings), clock=lambda: PEAK), Proxy()
    proxy.core = app.core
    with hosting.in_background(app) as url, browser.new_page() as page:
        troubles = []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or troubles.append(request))
        page.goto(f"{url}/?token=t")
        yield page, proxy
        assert troubles == []


def test_an_empty_dashboard_shows_how_to_connect_and_fills_by_itself(shown):
    page, proxy = shown
    expect(page.locator("#empty")).to_be_visible()
    expect(page.locator("#empty")).to_contain_text(page.url.split("/?")[0] + "/v1")
    expect(page.locator("#peak")).to_contain_text("Peak prices until")
    agent = Agent(proxy=proxy)
    agent.work(LONG)
    expect(page.locator(".bar")).to_have_count(2)
    agent.ask()
    expect(page.locator(".bar")).to_have_count(3)
    expect(page.locator("#empty")).to_be_hidden()


def test_a_break_opens_to_its_diff_and_a_hold_to_its_note_all_as_text(shown):
    page, proxy = shown
    agent = Agent(prompt=f"{SYSTEM}\nDate: 2026-03-01", proxy=proxy)
    agent.ask(MARKUP)
    agent.system = f"{SYSTEM}\nDate: 2026-03-02"
    agent.ask()
    agent.system = agent.system.replace("Keep answers short.", MARKUP)
    agent.ask(reply=calls())
    for _ in range(4):
        agent.give("Error: no", calls())
    expect(page.locator(".bar .guard")).to_have_count(2)
    page.locator(".bar:has(.hold)").click()
    expect(page.locator(".detail")).to_contain_text("Date: 2026-03-02")
    page.locator(".bar:has(.break)").click()
    expect(page.locator(".gone")).to_contain_text("Keep answers short.")
    expect(page.locator(".new")).to_contain_text(MARKUP)
    expect(page.locator(".conversation h2")).to_have_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_fits_a_narrow_panel_in_light_and_dark(shown, scheme, is_dark):
    page, proxy = shown
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 280, "height": 700})
    agent = Agent(proxy=proxy)
    for _ in range(40):
        agent.ask("x" * 200)
    expect(page.locator(".bar")).to_have_count(40)
    assert page.evaluate("document.documentElement.scrollWidth") <= 280
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(background[4:].split(",")[0]) < 100) is is_dark


def test_failed_requests_are_shown_by_kind(shown):
    page, proxy = shown
    expect(page.locator("#empty")).to_be_visible()
    expect(page.locator("#faults")).to_be_hidden()
    proxy.core.ledger.record(
        Entry(PEAK, "deepseek-flash", "chat", outcome=Outcome(401, fault="unauthorized"))
    )
    expect(page.locator("#faults")).to_have_text("Failed requests: unauthorized 1.")
