"""Nothing that a command writes holds an unused column of the user's tables, or the name of one of their folders."""

import base64
import gzip
import re
from dataclasses import replace
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import COMMANDS, main
from pyvalid.report.page import Page, Section, Table
from tests.subjects import study

MARKER = "Lovelace"
RUN = {"chains": 1, "warmup": 30, "draws": 60, "jobs": 1}
SHORT = " ".join(f"--{name} {value}" for name, value in RUN.items())
DESIGN = "--subject donor --condition condition"
QUICK = [
    "inspect {counts}",
    "summary {fit} --out out",
    "audit {fit} --out out",
    "crosscheck {fit} {again} --out out",
    "ppc {fit} --cell-table {counts} --draws 30 --out out",
    "denoise {fit} --out out",
    "variable {fit} --out out",
    "variable {counts} --subject donor --by condition --save study.nc --per-sample each.csv --out out",
    "differential {first} {second} --out out --save study2.nc",
    f"compare {{counts}} {DESIGN} --jobs 1 --checkpoint kept --save study.nc --per-sample each.csv --out out",
    f"programs {{counts}} {DESIGN} --jobs 1 --save study.nc --out out",
    f"fit {{counts}} --cell-table {{table}} --batch donor {SHORT} --out fit.nc",
]
SLOW = [
    f"validate {{counts}} {DESIGN} --jobs 1 --out out",
    f"validate {{counts}} --batch donor {SHORT} --r-genes 15 --r-cells 20 --r-iterations 100 --out out",
    f"sensitivity {{counts}} --batch donor --vary s2_mu=0.1 --replicates 1 {SHORT} --checkpoint kept --out out",
    f"sbc --like {{fit}} --sims 2 {SHORT} --checkpoint kept --out out",
    f"recovery --like {{fit}} --sims 2 --replicates 2 {SHORT} --checkpoint kept --out out",
    "vi-check {fit} --jobs 1 --out out",
    f"check-calls {{counts}} {DESIGN} --sims 2 --splits 0 --no-plan --jobs 1 --checkpoint kept --out out",
    "perturb {counts} --dose dose --library size --responses linear --engine vi --jobs 1 --out out",
    "convert {fit} chain.rds",
]
WITHOUT_USERS_DATA = {"doctor", "simulate", "reproduce"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp(MARKER)
    patients = [f"{name} {MARKER}" for name in "AABCCD"]  # A study finds these above the donors, and the visits within.
    counts = study(genes=30, cells=40, dose=np.arange(6.0), patient=patients)
    counts.cell_table["visit"] = [f"{MARKER} 1", f"{MARKER} 2"] * 120
    genes = pd.DataFrame({"remark": MARKER}, counts.genes)
    anndata.AnnData(counts.matrix.T.tocsr(), counts.cell_table, genes).write_h5ad(folder / "counts.h5ad")
    counts.cell_table[["patient"]].add_prefix("other_").to_csv(folder / "table.csv")
    fits = {"fit": {}, "again": {}, "first": {"condition": "A"}, "second": {"condition": "B"}}
    for seed, (name, where) in enumerate(fits.items()):
        fit = pyvalid.fit(folder / "counts.h5ad", batch="donor", where=where, seed=seed, **RUN)
        fit.save(folder / f"{name}.nc")
    return {path.stem: path for path in folder.iterdir()}


def contents(path):
    """The bytes of a file, and whatever it holds in compressed form."""
    found = [path.read_bytes()]
    if found[0].startswith(b"\x1f\x8b"):
        found.append(gzip.decompress(found[0]))
    elif path.suffix in (".html", ".js"):  # Long tables and the genes' plots are packed.
        found += [gzip.decompress(base64.b64decode(each)) for each in re.findall(rb"H4sI[\w+/]+=*", found[0])]
    elif path.suffix == ".npz":
        with np.load(path) as arrays:
            found += [str(each.tolist()).encode() for each in arrays.values()]
    elif h5py.is_hdf5(path):
        with h5py.File(path) as file:
            file.visititems(lambda _, node: found.append(str(node[...].tolist()).encode()) if is_text(node) else None)
    return b"".join(found)


def is_text(node):
    return isinstance(node, h5py.Dataset) and node.dtype.kind in "OS"


def test_every_command_is_tried_and_the_search_finds_a_column_that_was_asked_for(inputs, tmp_path):
    assert {line.split()[0] for line in QUICK + SLOW} == set(COMMANDS) - WITHOUT_USERS_DATA
    line = f"fit {inputs['counts']} --batch donor --keep-column patient {SHORT} --out {tmp_path}/fit.nc"
    assert CliRunner().invoke(main, line.split()).exit_code == 0
    assert MARKER.encode() in contents(tmp_path / "fit.nc")
    assert [*pyvalid.load_fit(tmp_path / "fit.nc").counts.cell_table] == ["donor", "patient"]


@pytest.mark.parametrize(
    "line",
    QUICK + [pytest.param(line, marks=[pytest.mark.long] + [pytest.mark.basics] * (".rds" in line)) for line in SLOW],
    ids=lambda line: "-".join(line.split()[:2]),
)
def test_no_output_holds_the_marker(line, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, line.format(**inputs).split(), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    written = [path for path in Path().rglob("*") if path.is_file()]
    assert written or line.startswith("inspect")
    assert [path for path in written if MARKER.encode() in contents(path)] == []
    if Path("out/summary.json").exists():
        assert f'"command": "pyvalid {line.split()[0]} ' in Path("out/summary.json").read_text()


def test_the_search_looks_inside_a_pages_packed_tables(tmp_path):
    table = Table("names", "", pd.DataFrame({"name": ["Byron"] * 300 + [MARKER]}))
    Page(title="", verdict=None, headline="", advice="", sections=[Section("Names", [table])]).write(tmp_path)
    page = tmp_path / "report.html"
    assert MARKER.encode() in contents(page) and MARKER not in page.read_text()


def test_the_columns_that_a_study_finds_are_used_under_other_labels(inputs):
    design = pyvalid.fit_study(inputs["counts"], subject="donor", condition="condition", jobs=1).group().design
    assert sorted({*design.subjects}) == [f"patient of s{number}" for number in (0, 2, 3, 5)]
    assert [*design.parts[:2]] == ["s0, visit #1", "s0, visit #2"]


def test_a_figure_numbers_the_groups_of_an_unused_column_that_explains_a_pattern(tmp_path):
    raised = np.outer(np.arange(40) < 20, [2, 2, 2, 0, 0, 0])
    counts = study(genes=40, cells=15, mean_change=raised, patient=[MARKER] * 3 + ["Byron"] * 3)
    counts = replace(counts, cell_table=counts.cell_table[["patient"]].assign(plate=np.arange(90) % 2))
    fit = pyvalid.fit(counts, batch="plate", **RUN)
    saved, data = fit.save(tmp_path / "fit.nc"), anndata.AnnData(counts.matrix.T, counts.cell_table)
    assert not pyvalid.ppc(saved, draws=30).plot("dependence").legends
    for check in pyvalid.ppc(fit, draws=30), pyvalid.ppc(saved, cell_table=data, draws=30):
        (legend,) = check.plot("dependence").legends
        assert [text.get_text() for text in legend.get_texts()] == ["group 1", "group 2"]
