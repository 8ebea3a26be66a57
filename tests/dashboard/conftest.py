"""One Chromium for the run, and pages that fail their test on any script error or broken policy."""

import shutil

import pytest

from tests.fixtures import PATIENCE_S


@pytest.fixture(scope="module")
def browser():
    """By module, since Playwright keeps an event loop running in the thread for as long as it lives."""
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("no `chromium` on the PATH; install Debian's package of that name")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as launched:
        yield launched


def go_to(page, url):
    """Chromium drops its requests whenever another test makes or removes a Docker network."""
    from playwright.sync_api import Error

    for _ in range(10):
        try:
            return page.goto(url)
        except Error as error:
            if "ERR_NETWORK_CHANGED" not in error.message:
                raise
    pytest.fail("the machine's network never stopped changing")


@pytest.fixture
def open_page(browser):
    contexts, faults = [], []

    def open_(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        origin = "/".join(url.split("/")[:3])
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        page.on("request", lambda sent: sent.method == "GET" or faults.append(sent.method))
        go_to(page, url)
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []
