import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a folder's report offline. No script of the page may fail, and none of a user's may run."""
    pages, errors = [], []

    def opened(folder, choices="", width=900):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 700}, offline=True))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((folder / "report.html").as_uri() + choices)
        return page

    yield opened
    assert errors == []
    for page in pages:
        assert page.title() != "owned"
        page.close()
