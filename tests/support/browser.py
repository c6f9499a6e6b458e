"""Pages in headless Chromium. A test module takes the fixtures by importing both:

    from support.browser import browser, visit

    def test_page(visit):
        page = visit(folder / "report.html", width=400)

`visit` returns Playwright's page once every chart in view is drawn. The test fails if the page logs an
error or a warning, opens a dialog or asks for anything but its own file.
"""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WIDE, NARROW = 1280, 400
_ALL_DRAWN = """() => [...document.querySelectorAll('figure .plot')]
    .every(plot => !plot.checkVisibility() || plot.dataset.drawings)"""


def settle(page):
    """Wait for the charts, such as those that opening a fold brought into view."""
    # wait_for_function would evaluate a string, which a page's security policy may refuse.
    for _ in range(1200):
        if page.evaluate(_ALL_DRAWN):
            return
        page.wait_for_timeout(50)
    raise AssertionError("a chart was never drawn")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    settle(page)


def overflow(page):
    """By how many pixels the page is wider than its window."""
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


@contextmanager
def redrawn(page, figure):
    """On leaving, waits until the named figure has been drawn again."""
    plot = f"#figure-{figure} .plot"
    before = page.get_attribute(plot, "data-drawings")
    yield
    page.wait_for_selector(f'{plot}:not([data-drawings="{before}"])', state="attached")


@contextmanager
def chromium():
    program = os.environ.get("FIRSTALARM_CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed; set FIRSTALARM_CHROMIUM to a Chrome or Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def visitor(browser):
    faults, context = [], browser.new_context(offline=True)

    def visit(path, width=WIDE, height=900):
        page, address = context.new_page(), path.resolve().as_uri()
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", lambda said: said.type in ("error", "warning") and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        settle(page)
        return page

    try:
        yield visit
    finally:
        context.close()
        assert not faults, faults


# Playwright's loop must end with the module, or later tests could not run asyncio.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    with visitor(browser) as opener:
        yield opener
