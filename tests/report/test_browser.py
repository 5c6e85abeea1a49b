"""A report in real Chromium, opened from a file and used as a reader would use it."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.report.style import log_axes, named, panels

SCRIPT = "</script><script>document.title='owned'</script>"
NAMES = ["Sox2ot", "Sox2", "Calm1", "ESox2", SCRIPT, "NA", "基因", *(f"g{number}" for number in range(993))]
# Where Calm1 is drawn, far from every other gene, and in a colour of its own.
LONE, RED = (500.0, 4.0), (255, 0, 0)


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
    verdicts = Table("blocks", "Verdicts.", pd.DataFrame({"name": ["mu"], "verdict": ["pass"]}))
    sections = [Section("Mean", [Picture("ma", "MA.", scatter), Table("mean", "Genes.", genes()), verdicts])]
    sections += [Section(f"Part {number}", ["Words."] * 40) for number in range(2)]
    folder = tmp_path_factory.mktemp("report")
    Page(title="A report", verdict=None, headline="Found.", advice="", sections=sections).write(folder)
    return folder


@pytest.fixture
def page(visit, folder):
    return visit(folder)


def rows(page, column=1):
    return page.locator(f"#table-mean tbody:not(.picked) td:nth-child({column})")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("sox2", ["Sox2", "Sox2ot", "ESox2"]),
        ("Cal", ["Calm1"]),
        ("g3, calm1 Nanog", ["Calm1", "g3"]),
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
    expect(page.get_by_role("status")).to_have_text(
        "None of the 1,000 rows matches “Nanog”. No gene in this report has that name."
    )
    page.get_by_role("button", name="Clear").click()
    expect(rows(page)).to_have_count(15)


def test_a_miss_that_a_menu_causes_blames_the_menu(page):
    page.get_by_label("call").select_option("higher in stim")
    page.get_by_role("searchbox").fill("Calm1")
    expect(page.get_by_role("status")).to_have_text("“Calm1” matches 1 row, but none with “higher in stim”.")


def test_rows_filter_by_call_and_sort(page):
    page.get_by_label("call").select_option("higher in stim")
    expect(rows(page)).to_have_text(["Sox2", "g3"])
    page.get_by_role("button", name="Clear").click()
    for first in (f"{genes()['level'].min():.4g}", "12,345"):
        page.get_by_role("button", name="level").click()
        expect(rows(page, 3).first).to_have_text(first)


def test_hovering_names_a_point_and_a_click_shows_its_row_and_disturbs_nothing(page, folder):
    from PIL import Image

    page.get_by_label("call").select_option("higher in stim")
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
    picked = page.locator(".picked td.name")
    expect(picked).to_have_text(["Calm1"])
    expect(picked).to_be_in_viewport()
    image.click(position=place | {"x": place["x"] - 60})  # blank space
    expect(rows(page)).to_have_text(["Sox2", "g3"])
    expect(picked).to_have_text(["Calm1"])
    expect(page.locator("#table-blocks td")).to_have_text(["mu", "pass"])
    expect(page.locator(".hovered")).to_be_hidden()
    expect(page.locator(".kept")).to_be_visible()


def test_the_name_of_a_table_gives_its_file(page, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name="mean.csv").click()
    assert started.value.path().read_bytes() == (folder / "mean.csv").read_bytes()


def test_back_and_a_reload_keep_the_search_the_filter_and_the_order(page, folder):
    page.get_by_role("searchbox").fill("g99")
    page.get_by_label("call").select_option("no call")
    page.get_by_role("button", name="level").click()
    wanted = genes().filter(like="g99", axis=0).drop("g99").sort_values("level").index
    page.get_by_role("link", name="Part 1").click()
    page.goto((folder / "ma.png").as_uri())
    for step in (page.go_back, page.reload, page.go_back):
        step()
        expect(rows(page)).to_have_text(["g99", *wanted])
        expect(page.get_by_role("searchbox")).to_have_value("g99")
        expect(page.get_by_label("call")).to_have_value("no call")


def test_the_header_the_names_and_the_menu_stay_in_view(page):
    page.get_by_role("button", name="Show more").click()
    expect(rows(page)).to_have_count(60)
    box = page.locator("#table-mean .scroll")
    box.evaluate("box => { box.scrollIntoView({block: 'center'}); box.scrollTo(1e4, 1e4); }")
    expect(rows(page).last).to_be_in_viewport()
    expect(rows(page, 2).last).not_to_be_in_viewport()
    expect(page.locator("#table-mean th").last).to_be_in_viewport()
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.get_by_role("link", name="Mean", exact=True)).to_be_in_viewport()
