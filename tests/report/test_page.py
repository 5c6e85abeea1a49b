import re
from dataclasses import replace

import pandas as pd
import pytest

import pyvalid
from pyvalid.report.page import Page, Section, Table
from tests.fits import made_up_fit

NAMES = ["</script><script>document.title='owned'</script>", "=1+1", "NA", "1e5", "a$b$", "$\\bad{$", "'); q('", "基因"]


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
    assert not re.search(r'(src|href)="(?!data:|#|[\w-]+\.(csv|png|svg)")', page.read_text())  # it opens offline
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


def test_a_table_named_like_a_path_stays_in_its_folder(tmp_path):
    section = Section("Blocks", [Table("../prior/mu", "A scoped site.", pd.DataFrame({"x": [1]}))])
    Page(title="", verdict=None, headline="", advice="", sections=[section]).write(tmp_path)
    assert (tmp_path / ".._prior_mu.csv").exists()
    assert 'href=".._prior_mu.csv"' in (tmp_path / "report.html").read_text()
