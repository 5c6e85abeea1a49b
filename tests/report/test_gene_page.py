"""The report of a study with two cell types, in real Chromium: the page of a gene, and the one choice of cell type."""

import json
import time
from functools import partial
from xml.etree import ElementTree

import anndata
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import pyvalid
from pyvalid.analysis.calls.gene_panels import binned_counts
from pyvalid.report import gene_plots
from pyvalid.report.charts import Axis, Panel, Points
from pyvalid.report.page import Page, Section, Table

SCRIPT = "</script><script>document.title='owned'</script>"
SYMBOLS = ["CD4", "CD40", "ISG15", "RARE", SCRIPT, *(f"S{number}" for number in range(115))]
IDS = [f"ENSG{number:011}" for number in range(len(SYMBOLS))]
TYPES = ["B <cells>", "CD4 T cells"]


@pytest.fixture(scope="module")
def data():
    """ISG15 rises eight-fold in the second type alone. RARE has no count, and CD40 has one stray.

    S0 to S2 share a factor that varies from cell to cell, in the stimulated cells of the first type.
    """
    rng = np.random.default_rng(0)
    levels = [TYPES, ["ctrl", "stim"], ["d1", "d2", "d3", "d4"], range(40)]
    cells = pd.MultiIndex.from_product(levels, names=["type", "state", "donor", "n"]).to_frame(index=False)
    mean = np.tile(rng.lognormal(1, 0.7, len(IDS)), (len(cells), 1))
    mean[(cells["type"] == TYPES[1]) & (cells["state"] == "stim"), 2] *= 8
    shared = (cells["type"] == TYPES[0]) & (cells["state"] == "stim")
    mean[:, 5:8] = 8
    mean[shared, 5:8] *= rng.gamma(0.7, 1 / 0.7, (shared.sum(), 1))
    counts = rng.poisson(mean * rng.gamma(4, 1 / 4, mean.shape))
    counts[:, 3], counts[5, 1] = 0, 300
    return anndata.AnnData(counts, cells.rename(index=str), pd.DataFrame({"gene_symbols": SYMBOLS}, IDS))


@pytest.fixture(scope="module")
def result(data):
    return pyvalid.compare(data, condition="state", subject="donor", by="type", relabellings=0, jobs=1)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("study")).parent


def find(page, query):
    box = page.get_by_role("textbox", name="Find genes").last
    box.focus()
    page.keyboard.insert_text(query)
    box.press("Enter")
    expect(dialog := page.get_by_role("dialog")).to_be_visible()
    return dialog


def test_the_counts_in_each_condition_are_the_raw_ones(data, result):
    group = result.study.group(TYPES[0])
    assert 300 in group.set_aside["count"].to_numpy()
    own, found = data[group.members, group.fitted[1:9]], binned_counts(group, slice(1, 9))
    for at, level in enumerate(["ctrl", "stim"]):
        edges = [0, *2 ** np.arange(15), np.inf]
        wanted = [np.histogram(counts, edges)[0] for counts in own.X[own.obs["state"] == level].T]
        np.testing.assert_array_equal(found[:, at], wanted)


def test_tables_put_every_types_calls_first_and_name_the_levels_and_the_change_in_mean(result, folder):
    mean, residual = (pd.read_csv(folder / f"{test}.csv", index_col=["gene", "group"]) for test in ("mean", "residual"))
    assert (mean.index[0], mean["call"].iloc[0]) == ((IDS[2], TYPES[1]), "higher in stim")
    assert {*residual["first_level"]} == {"stim"} and {*residual["second_level"]} == {"ctrl"}
    np.testing.assert_array_equal(residual.loc[mean.index, "mean_log2_fold_change"], mean["log2_fold_change"])


def test_each_figure_has_a_telling_name_a_title_and_a_vector_file(result, folder):
    texts = [each.text for each in ElementTree.parse(folder / "mean-B-cells.svg").iter()]
    assert "B <cells>: mean, stim against ctrl" in texts
    assert result.plot("mean-CD4-T-cells").get_suptitle() == "CD4 T cells: mean, stim against ctrl"
    assert {path.stem for path in folder.glob("*.svg")} == {path.stem for path in folder.glob("*.png")}


def test_the_methods_name_this_studys_settings_and_list_what_they_cite(result, folder):
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["methods"] == result.methods_paragraph and "Each type was fitted separately" in summary["methods"]
    assert "4 subjects and the term state, and a subject in several" in summary["methods"]
    assert "Biostatistics 5(2)" in " ".join(summary["references"]) and "Talts" not in " ".join(summary["references"])


def test_a_gene_is_shown_in_every_type_and_test_and_subject_by_subject(visit, folder, result):
    dialog = find(visit(folder), "isg15")
    expect(dialog.locator("h2")).to_have_text(f"ISG15 ({IDS[2]})")
    calls = dialog.locator("table").first.locator("td:nth-child(4)")
    expect(calls).to_have_text(["higher in stim", "no call"])
    expect(dialog.locator("h3")).to_contain_text(["mean.csv", "dispersion.csv", "residual.csv"])
    expect(dialog.get_by_role("img")).to_have_count(6)
    for name, label in {"mu": "mean, mu", "delta": "over-dispersion, delta"}.items():
        points = dialog.get_by_role("img", name=f"ISG15, {TYPES[1]}: {label}").locator("title").all_text_contents()
        shown, wanted = dict(point.split(": about ") for point in points), result.by_sample("ISG15", TYPES[1])[name]
        assert {sample: float(value) for sample, value in shown.items()} == pytest.approx(wanted.to_dict(), rel=0.06)
    with dialog.page.expect_download() as started:
        dialog.get_by_role("link", name="SVG").first.click()
    assert started.value.suggested_filename == "ISG15-CD4-T-cells.svg"
    assert len(ElementTree.parse(started.value.path()).getroot()) == 3


def test_a_variable_gene_has_its_cause_and_its_partners(visit, folder, result):
    assert {*result.tables["partners"].query("symbol == 'S0'")["partner_symbol"]} == {"S1", "S2"}
    cause = result.called("residual").query("symbol == 'S0'")["cause"].item()
    dialog = find(visit(folder), "S0")
    expect(dialog.locator("table").first).to_contain_text(f"higher in stim ({cause})")
    dialog.locator("h3:has-text('partners.csv') + div").get_by_role("link", name=IDS[6]).first.click()
    expect(dialog.locator("h2")).to_contain_text("S1")


def test_a_highly_variable_gene_has_its_cause_in_view_and_its_partners(visit, result, tmp_path):
    found = pyvalid.variable(result.study, progress=False)
    assert {*found.tables["partners"].query("symbol == 'S0'")["partner_symbol"]} == {"S1", "S2"}
    dialog = find(visit(found.save(tmp_path).parent), "S0")
    expect(dialog.locator("h3:has-text('partners.csv') + div")).to_contain_text("S2")
    expect(dialog.get_by_role("columnheader", name="cause")).to_be_in_viewport()


def test_the_headline_names_the_surest_call_and_its_type_is_plotted_first(visit, folder, result):
    assert f"ISG15 (mean, {TYPES[1]})" in str(result)
    plots = find(visit(folder), "ISG15").get_by_role("img")
    expect(plots.first).to_have_accessible_name(f"ISG15, {TYPES[1]}: mean, mu")


def test_a_pasted_list_shows_its_genes_and_names_those_that_are_unknown(visit, folder):
    dialog = find(visit(folder), f"CD4\nRARE\nNANOG\n{IDS[4]}\n")
    expect(dialog.get_by_role("status")).to_have_text("No gene in this report is called “NANOG”.")
    calls = dialog.locator("table").first
    expect(calls.locator("td.name")).to_have_text(["CD4", "CD4", "RARE", "RARE", SCRIPT, SCRIPT])
    expect(calls.locator("tbody tr").nth(2)).to_contain_text("not tested (fewer than 10 counts in all)")
    expect(dialog.get_by_role("img")).to_have_count(12)


def test_part_of_a_name_offers_the_genes_that_have_it(visit, folder):
    dialog = find(visit(folder), "cd")
    expect(dialog.locator(".offers a")).to_have_text(["CD4", "CD40"])
    dialog.get_by_role("link", name="CD40").click()
    expect(dialog.locator("h2")).to_contain_text("CD40")


def test_a_search_matches_genes_and_not_the_cell_types_name(visit, folder):
    table = visit(folder).locator("#table-mean")
    table.get_by_role("searchbox").fill("CD4")
    expect(table.locator("td.name")).to_have_text(["CD4", "CD4", "CD40", "CD40"])
    table.get_by_role("searchbox").fill("T cells")
    expect(table.get_by_role("status")).to_contain_text("None of the 240 rows")


def test_one_menu_chooses_the_type_everywhere_and_back_from_a_gene_keeps_it(visit, folder):
    page = visit(folder)
    figure = page.locator("section[data-title=Mean]").get_by_role("figure")
    expect(figure).to_contain_text([TYPES[1]])  # it has the calls
    page.get_by_label("type", exact=True).select_option(TYPES[0])
    expect(page.locator("#table-residual").get_by_role("status")).to_have_text("15 of 120 rows")
    (link := page.locator("#table-residual td.name a").first).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_count(6)
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert page.evaluate("scrollY") == place
    page.reload()
    expect(figure).to_contain_text([TYPES[0]])
    expect(page.locator("#table-mean td:nth-child(3)")).to_have_text([TYPES[0]] * 15)
    expect(page.locator("#table-tests tbody tr")).to_have_count(3)


def test_a_click_on_a_point_goes_to_its_row_in_that_type(visit, folder):
    page = visit(folder, width=1200)
    circles = ElementTree.parse(folder / "mean-CD4-T-cells.svg").find("{*}g[@fill='#D55E00']")
    place = {name: float(circles[0].get(f"c{name}")) for name in "xy"}
    page.locator("section[data-title=Mean]").get_by_role("img").click(position=place)
    expect(page.locator(".picked tr")).to_contain_text([f"ISG15{IDS[2]}{TYPES[1]}higher in stim"])


def test_a_phone_pins_the_symbol_and_does_not_scroll_sideways(visit, folder):
    page = visit(folder, width=380)
    page.locator("#table-mean .scroll").evaluate("box => { box.scrollIntoView(); box.scrollTo(250, 0); }")
    expect(pinned := page.locator("#table-mean td.name").first).to_have_text("ISG15")
    expect(pinned).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def large_study(folder, genes, samples):
    """Three tables with a row for each gene in four groups, and two plots of each with a point for each sample."""
    rng, names = np.random.default_rng(0), [f"gene{number}" for number in range(genes)]
    table = pd.DataFrame(rng.normal(size=(4 * genes, 8)), pd.Index(names * 4, name="gene")).add_prefix("column")
    table = table.assign(group=np.repeat([*"ABCD"], genes), call="no call")
    values, labels = rng.lognormal(size=(genes, samples)), [f"subject {number}" for number in range(samples)]

    def panels(factor, rows):
        points = Points(range(samples), factor * values[rows], margin=values[rows] / 9, names=labels)
        return [Panel(Axis(), Axis(name, log=True), [points]) for name in ("mu", "delta")]

    plots = [gene_plots.GenePlots(group, "", names, partial(panels, at)) for at, group in enumerate("ABCD", 1)]
    sections = [Section(name, [Table(name, "", table)]) for name in ("mean", "dispersion", "residual")]
    Page(title="Large", verdict=None, headline="", advice="", sections=sections, genes=plots).write(folder)
    return 4 * values[-1, 0]


def test_plots_that_are_too_large_for_the_page_are_read_from_beside_it(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(gene_plots, "_MOST_IN_THE_PAGE", 0)
    monkeypatch.setattr(gene_plots, "_BYTES_IN_A_CHUNK", 1000)
    last = large_study(tmp_path, 50, 10)
    point = visit(tmp_path, "#gene=gene49").get_by_role("img", name="gene49, D: mu").locator("title").first
    assert float(point.text_content().split()[-1]) == pytest.approx(last, rel=0.06)
    for path in tmp_path.glob("*.js"):
        path.unlink()
    expect(visit(tmp_path, "#gene=gene49").get_by_role("dialog")).to_contain_text("which is not beside this page")


def test_a_study_of_80000_rows_and_100_subjects_opens_in_under_two_seconds(visit, tmp_path):
    large_study(tmp_path, 20_000, 100)
    page = visit(tmp_path)
    expect(page.locator("#table-residual").get_by_role("status")).to_have_text("15 of 80,000 rows")
    # The browser's own processor time, since other tests may be sharing the machine.
    (session := page.context.new_cdp_session(page)).send("Performance.enable")
    used = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}["ProcessTime"]
    opened, start = page.evaluate("performance.getEntriesByType('navigation')[0].duration") / 1000, time.time()
    assert min(used, opened) < 2
    page.goto(page.url + "#gene=gene19999")
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_count(8, timeout=30_000)
    print(f"Opened in {opened:.2f} s ({used:.2f} s of CPU). The first gene took {time.time() - start:.2f} s.")
