import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest

import pyvalid
from tests.fits import made_up_fit

NAMES = ["</script><script>document.title='owned'</script>", "=1+1", "NA", "1e5", "a$b$", "$\\bad{$", "'); q('", "基因"]
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
# What a reader does: sort a table by a column twice, search it, and ask for more rows.
READER = """<script>
onload = async () => {
  const box = document.querySelector("#table-parameters"), seen = {};
  const column = (index) => [...box.querySelectorAll("tbody tr")].map((row) => row.children[index].textContent);
  const search = (text) => { const input = box.querySelector("input"); input.value = text; return input.oninput(); };
  seen.first = column(1);
  await box.querySelectorAll("th button")[4].onclick();
  seen.ascending = column(4);
  await box.querySelectorAll("th button")[4].onclick();
  seen.descending = column(4);
  await search("OWNED");
  seen.found = column(1);
  await search("CELL_99");
  seen.last = column(1);
  await search("");
  await box.querySelector(".controls button").onclick();
  seen.more = column(1);
  seen.title = document.title;
  seen.images = [...document.images].map((image) => image.naturalWidth);
  document.body.textContent = JSON.stringify(seen);
};
</script></body>"""


@pytest.fixture(scope="module")
def result():
    simulation = pyvalid.simulate(genes=len(NAMES), cells=99, regression=False)
    simulation = replace(simulation, counts=replace(simulation.counts, genes=pd.Index(NAMES, name="gene")))
    moved = made_up_fit(simulation, 2, change=lambda name, z: z + (name == "mu") * 1.0)
    return pyvalid.crosscheck(made_up_fit(simulation, 1), moved)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("report"))


def test_names_stay_text_in_the_page_the_notebook_and_the_tables(result, page):
    assert "<script>document" not in page.read_text() + result._repr_html_()
    assert not re.search(r'(src|href)="(?!data:|#)', page.read_text())  # it opens offline
    names = pd.read_csv(page.with_name("parameters.csv"), dtype=str, keep_default_na=False).query("block == 'mu'")[
        "name"
    ]
    assert set(names) == {"'=1+1", *NAMES} - {"=1+1"}


@pytest.mark.parametrize("name", NAMES[4:])
def test_names_stay_text_in_figures(name, tmp_path):
    simulation = pyvalid.simulate(genes=1, cells=2, regression=False)
    counts = replace(simulation.counts, genes=pd.Index([name], name="gene"))
    summary = pyvalid.summary(made_up_fit(replace(simulation, counts=counts), 0, draws=10))
    summary.save(tmp_path)
    title = summary.plot().axes[0].title
    assert title._preprocess_math(title.get_text()) == (name, False)


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
def test_a_browser_shows_sorts_and_searches_the_page(page, tmp_path):
    (tmp_path / "page.html").write_text(page.read_text().replace("</body>", READER))
    quiet = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags = [
        *quiet.split(),
        "disable-sync",
        "dump-dom",
        "virtual-time-budget=60000",
        f"user-data-dir={tmp_path / 'profile'}",
    ]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags), (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    assert seen["title"] == "Cross-check of two posteriors"
    assert set(seen["first"][: len(NAMES)]) == set(NAMES)
    assert seen["found"] == [NAMES[0]] * 2
    assert '"packed"' in page.read_text() and seen["last"] == ["cell_99"] * 3
    assert (len(seen["first"]), len(seen["more"])) == (15, 60)
    ascending, descending = (list(map(float, seen[order])) for order in ("ascending", "descending"))
    assert ascending == sorted(ascending) and descending == sorted(descending, reverse=True)
    assert ascending[0] < -0.9 < descending[0]
    assert len(seen["images"]) == 2 and min(seen["images"]) > 500
