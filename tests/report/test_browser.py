"""A report in real Chromium, opened from a file and used as a reader would use it."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.report.style import log_axes, named, panels

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
SCRIPT = "</script><script>document.title='owned'</script>"
NAMES = ["Sox2ot", "Sox2", "Calm1", "ESox2", SCRIPT, "NA", "基因", *(f"g{number}" for number in range(993))]
# Where Calm1 is drawn, far from every other gene, and in a colour of its own.
LONE, RED = (500.0, 4.0), (255, 0, 0)

pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")


def genes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"level": rng.uniform(1, 9, 1000), "change": rng.uniform(-1, 1, 1000)}, pd.Index(NAMES, name="gene")
    )
    table.loc["Calm1"], table.loc["NA", "level"] = LONE, 12345.0
    table = table.assign(call="no call", flagged=table.index == "g7")
    table.loc[["Sox2", "g3"], "call"] = "higher in stim"
    return table.assign(**{f"a wide column {number}": 0.5 for number in range(15)})


def scatter():
    table, (figure, (axis,)) = genes(), panels(1, size=(12, 3))
    table.loc["g0", "level"], table.loc["g1", "change"] = 0, np.nan  # neither can be drawn
    colours = np.where(table.index == "Calm1", "red", "grey")
    named(axis.scatter(table["level"], table["change"], c=colours), table.index, table.index.str.upper())
    log_axes(axis, "x")
    return figure


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    sections = [Section("Mean", [Picture("ma", "MA.", scatter), Table("mean", "Genes.", genes())])]
    sections += [Section(f"Part {number}", ["Words."] * 40) for number in range(2)]
    folder = tmp_path_factory.mktemp("report")
    Page(title="A report", verdict=None, headline="Found.", advice="", sections=sections).write(folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def page(browser, folder):
    page, errors = browser.new_page(viewport={"width": 900, "height": 700}, offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((folder / "report.html").as_uri())
    yield page
    assert (errors, page.title()) == ([], "A report")
    page.close()


def rows(page, column=1):
    return page.locator(f"tbody td:nth-child({column})")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("sox2", ["Sox2", "Sox2ot", "ESox2"]),
        ("Cal", ["Calm1"]),
        ("stim", ["Sox2", "g3"]),
        ("12,345", ["NA"]),
        ("yes", ["g7"]),
        ("OWNED", [SCRIPT]),
    ],
)
def test_search_finds_names_numbers_and_labels(page, query, found):
    page.get_by_role("searchbox").fill(query)
    expect(rows(page)).to_have_text(found)


def test_a_miss_says_what_was_sought_and_can_be_cleared(page):
    page.get_by_role("searchbox").fill("Nanog")
    expect(page.get_by_role("status")).to_contain_text("None of the 1,000 rows matches “Nanog”")
    page.get_by_role("button", name="Clear").click()
    expect(rows(page)).to_have_count(15)


def test_rows_filter_by_call_and_sort(page):
    page.get_by_label("call").select_option("higher in stim")
    expect(rows(page)).to_have_text(["Sox2", "g3"])
    page.get_by_role("button", name="Clear").click()
    for first in (f"{genes()['level'].min():.4g}", "12,345"):
        page.get_by_role("button", name="level").click()
        expect(rows(page, 2).first).to_have_text(first)


def test_hovering_names_a_point_and_a_click_finds_its_row(page, folder):
    from PIL import Image

    with Image.open(folder / "ma.png") as png:
        pixels = np.asarray(png.convert("RGB"), dtype=int)
    down, across = np.argwhere(np.abs(pixels - RED).sum(axis=2) < 60).mean(axis=0)
    image = page.get_by_role("img")
    shrunk = image.bounding_box()["width"] / pixels.shape[1]
    assert shrunk < 0.7
    place = {"x": across * shrunk, "y": down * shrunk}
    image.hover(position=place)
    expect(page.locator(".hovered")).to_have_text("CALM1 (Calm1)")
    image.click(position=place)
    expect(rows(page)).to_have_text(["Calm1"])
    image.hover(position=place | {"x": place["x"] - 60})
    expect(page.locator(".hovered")).to_be_hidden()
    expect(page.locator(".kept")).to_be_visible()


def test_the_name_of_a_table_gives_its_file(page, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name="mean.csv").click()
    assert started.value.path().read_bytes() == (folder / "mean.csv").read_bytes()


def test_after_back_the_box_and_the_rows_agree(page, folder):
    page.get_by_role("searchbox").fill("Calm1")
    page.get_by_label("call").select_option("no call")
    expect(rows(page)).to_have_count(1)
    page.goto((folder / "ma.png").as_uri())
    page.go_back()
    page.wait_for_timeout(200)  # a browser refills its boxes after the page has loaded
    seen = page.get_by_role("searchbox").input_value(), page.get_by_label("call").input_value(), rows(page).count()
    assert seen in [("", "call: any", 15), ("Calm1", "no call", 1)]


def test_the_header_the_names_and_the_menu_stay_in_view(page):
    page.get_by_role("button", name="Show more").click()
    expect(rows(page)).to_have_count(60)
    page.locator(".table .scroll").evaluate("box => { box.scrollIntoView({block: 'center'}); box.scrollTo(1e4, 1e4); }")
    expect(rows(page).last).to_be_in_viewport()
    expect(rows(page, 2).last).not_to_be_in_viewport()
    expect(page.locator("th").last).to_be_in_viewport()
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.get_by_role("link", name="Mean", exact=True)).to_be_in_viewport()
