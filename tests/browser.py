"""Real Chromium, in which a page may log no error and ask for nothing from elsewhere."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
REFUSED = "status of 409"  # a decision that is refused has a page that says why
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    faults = []

    def only_our_own(route):
        if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    with browser.new_context() as context:
        context.route("**/*", only_our_own)
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    assert [fault for fault in faults if REFUSED not in str(fault)] == []


def assert_fits_a_phone(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    cut_off = "[...document.querySelectorAll('.scroll')].filter(e => e.scrollWidth > e.clientWidth)"
    assert page.evaluate(f"{cut_off}.map(e => e.ariaLabel)") == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
