import numpy as np
import pandas as pd
import pytest

import pyvalid
from pyvalid.study.artefacts import tissue as surveying
from pyvalid.study.artefacts.screening import screen
from pyvalid.study.artefacts.surroundings import Surroundings
from tests.tissues import SILENT, some_patients_cells, tissue, with_ambient, with_counts, with_foreign


def flagged(data, *, others=True, cell_type="cell_type"):
    """Whether each cell of type "a" is foreign, the table of those that are, and the cells' own table."""
    own = (data.obs["cell_type"] == "a").to_numpy()
    whole = pyvalid.open_counts(data if others else data[own].copy())
    stream = whole.select(cells=own) if others else whole
    (found,) = screen(whole, stream, np.zeros(own.sum(), int), cell_type=cell_type, libraries=["donor"])
    return np.isin(np.arange(own.sum()), found.foreign["cell"]), found.foreign, data.obs[own]


@pytest.mark.parametrize("others", [True, False])
@pytest.mark.parametrize("alone", [False, True])
def test_foreign_cells_are_found_with_or_without_the_other_types(others, alone):
    found, table, obs = flagged(with_foreign(tissue(), alone=alone), others=others)
    assert found[obs["planted"]].mean() > 0.95
    assert found[~obs["planted"]].mean() < 0.005
    assert (table["doublet"] != alone).mean() > 0.9


@pytest.mark.parametrize("others", [True, False])
def test_ambient_rna_and_a_shallow_side_make_no_cell_foreign(others):
    data = with_ambient(tissue(), (0.0, 0.3))
    kept = np.where(data.obs["condition"] == "control", 0.3, 1)[:, None]
    data = with_counts(data, np.random.default_rng(0).binomial(data.X.toarray(), kept))
    assert flagged(data, others=others)[0].mean() < 0.01


@pytest.mark.parametrize("others", [True, False])
@pytest.mark.parametrize("genes", [SILENT, np.r_[20, 21, 100:118]], ids=["silent genes", "two markers of b"])
def test_a_rare_state_is_kept(others, genes):
    data = tissue()
    state, counts = some_patients_cells(data, 0.05), data.X.toarray()
    counts[np.ix_(state, genes)] += np.random.default_rng(0).poisson(40, (state.sum(), len(genes)))
    found, *_ = flagged(with_counts(data, counts), others=others)
    assert found[state[data.obs["cell_type"] == "a"]].mean() < 0.1


def test_doublets_are_found_beside_a_commoner_state_that_shares_their_weaker_markers():
    data, rng = tissue(), np.random.default_rng(0)
    counts, own = data.X.toarray(), (data.obs["cell_type"] == "a").to_numpy()
    state = own & (rng.random(data.n_obs) < 0.1)
    raised = state | (data.obs["cell_type"] == "b").to_numpy()
    counts[:, 250:290] = rng.poisson(np.where(raised[:, None], 1, 0.1), (data.n_obs, 40))
    counts[state, 100:200] = rng.binomial(counts[state, 100:200], 0.5)
    found, _, obs = flagged(with_foreign(with_counts(data, counts), 0.06), others=False)
    assert found[obs["planted"]].mean() > 0.9
    assert found[state[own] & ~obs["planted"]].mean() < 0.1


def test_large_cells_with_genes_of_division_are_kept():
    data = with_foreign(tissue())
    assert flagged(data, others=False)[0].any()
    data.var_names = [*data.var_names[:20], "Mki67", "Top2a", "Tyms", *data.var_names[23:]]
    assert not flagged(data, others=False)[0].any()


def test_cells_without_labels_may_be_a_mixture_so_only_doublets_are_foreign():
    assert not flagged(with_foreign(tissue(), alone=True), others=False, cell_type=None)[0].any()
    assert flagged(with_foreign(tissue()), others=False, cell_type=None)[0].any()


def test_a_thinned_survey_in_small_chunks_finds_the_same_cells(monkeypatch):
    data = with_foreign(tissue())
    whole = flagged(data)[0]
    monkeypatch.setattr("pyvalid.data.stream.CHUNK_ENTRIES", 20_000)
    monkeypatch.setattr(surveying, "_MOST_CELLS", 150)
    assert (flagged(data)[0] != whole).sum() <= 2


@pytest.mark.parametrize(
    ("columns", "choosing", "expected"),
    [
        (["leiden", "CellType"], [], "CellType"),
        (["leiden", "CellType"], ["leiden"], "leiden"),
        (["label"], ["label"], "label"),
        (["majorType"], ["majorType"], "majorType"),
        (["label", "cell_type"], ["label", "cell_type"], "cell_type"),
        (["label", "sample_type", "genotype", "cell_type_score"], ["genotype", "sample_type"], None),
    ],
)
def test_the_column_of_types_is_known_by_its_name(columns, choosing, expected):
    table = pd.DataFrame({name: ["x", "y", "z"] for name in columns})
    assert surveying.type_column(table, choosing, []) == expected
    assert expected is None or surveying.type_column(table, choosing, [expected]) != expected


def test_a_condition_on_another_column_narrows_the_tissue_too():
    data = tissue(cells=(12, 4, 4))
    data.obs["label"] = data.obs["condition"]
    reading = {"where": {"label": "control", "cell_type": "a"}}
    around, stream = Surroundings.open(data, reading, columns=[], design=[], splitting=[], cell_type=None, tell=print)
    assert (around.cell_type, len(around.tissue.cells), len(stream.cells)) == ("cell_type", 80, 48)
