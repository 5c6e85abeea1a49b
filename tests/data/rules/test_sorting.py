import anndata
import numpy as np
import pandas as pd
import pytest

from pyvalid import InputError, read_counts

GENES, CELLS = 60, 40


def simulated(seed, depths=1.0, genes=GENES, cells=CELLS):
    rng = np.random.default_rng(seed)
    means = rng.lognormal(1, 1.2, (genes, 1)) * rng.lognormal(0, 0.3, cells) * depths
    counts = rng.poisson(means * rng.gamma(5, 1 / 5, means.shape))
    return pd.DataFrame(counts, [f"Gn{at}" for at in range(genes)], [f"P1_{at}" for at in range(cells)])


CLEAN = simulated(0)
NOISE = np.random.default_rng(1)
COLUMNS = {
    "everything": CLEAN.sum(axis=1),
    "P1_99": CLEAN.sum(axis=1),
    "seen": (CLEAN > 0).sum(axis=1),
    "tx_len": NOISE.integers(500, 5000, GENES),
    "locus": NOISE.integers(10**5, 10**8, GENES),
    "karyo": NOISE.integers(1, 23, GENES),
    "module": np.arange(GENES) // 15,
    "Nr.": np.arange(GENES),
    "logFC": NOISE.normal(size=GENES),
}
ROWS = {
    "Gesamt": CLEAN.sum(),
    "": CLEAN.sum(),
    "before QC": CLEAN.sum() + NOISE.poisson(2, CELLS),
    "complexity": (CLEAN > 0).sum(),
    "chip": 1 + np.arange(CELLS) // 10,
    "weight": NOISE.integers(100, 104, CELLS),
    "visited": np.random.default_rng(2).permutation(CELLS),
    "order": np.arange(CELLS),
    "UMAP_1": NOISE.normal(size=CELLS),
}


def with_row(name, values, frame=CLEAN):
    return pd.concat([pd.DataFrame([np.asarray(values)], [name], frame.columns), frame])


def assert_clean(source, *names):
    said = []
    counts = read_counts(source, tell=said.append)
    assert (list(counts.genes), list(counts.cells)) == (list(CLEAN.index), list(CLEAN.columns))
    assert all(repr(name) in "".join(said) for name in names)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_that_no_list_names_is_left_out_by_its_numbers(name):
    assert_clean(CLEAN.assign(**{name: COLUMNS[name]}), name)


@pytest.mark.parametrize("name", ROWS)
def test_a_row_that_no_list_names_is_left_out_by_its_numbers(name):
    assert_clean(with_row(name, ROWS[name]), name)


def test_annotations_that_hide_each_other():
    names = ["everything", "seen", "locus", "karyo"]
    assert_clean(CLEAN.assign(**{name: COLUMNS[name] for name in names}), *names)


def test_a_sum_in_the_middle_of_more_cells_than_are_sampled():
    frame = simulated(2, genes=20, cells=900)
    frame.insert(470, "P2_1", frame.sum(axis=1))
    assert "P2_1" not in read_counts(frame).cells


@pytest.mark.parametrize(
    ("frame", "name", "cause"),
    [
        (CLEAN.assign(P1_99=COLUMNS["locus"]), "P1_99", "unrelated to the genes' counts"),
        (CLEAN.assign(P1_99=COLUMNS["module"] + 1), "P1_99", "repeat like labels"),
        (CLEAN.assign(program=NOISE.integers(0, 5, GENES)), "program", "unrelated to the genes' counts"),
        (CLEAN.assign(SumTreated=CLEAN.iloc[:, :15].sum(axis=1)), "SumTreated", "sum up some of the others"),
        (with_row("Gn99", ROWS["order"]), "Gn99", "running numbers"),
        (with_row("Gn99", NOISE.integers(10**6, 10**7, CELLS)), "Gn99", "out of scale"),
        (with_row("misc", CLEAN.iloc[0], with_row("Batch", ROWS["chip"])), "misc", "among the annotations"),
    ],
)
def test_a_doubtful_line_is_refused_by_name_until_the_user_decides(frame, name, cause):
    with pytest.raises(InputError, match=f"{cause}.*`leave_out='{name}'`.*`keep='{name}'`"):
        read_counts(frame)
    assert_clean(read_counts(frame, leave_out=name))
    kept = read_counts(frame, keep=[name])
    assert name in kept.genes.append(kept.cells)


def test_a_misspelt_name_to_keep_is_refused():
    with pytest.raises(InputError, match="No gene or cell .* 'Gn100'"):
        read_counts(CLEAN, keep="Gn100")


@pytest.mark.parametrize(
    "name",
    [
        *["nCount_RNA", "percent.mt", "Total UMIs", "seurat_clusters", "Sample ID", "library_size", "AGE"],
        *["X__no_feature", "--ambiguous", "N.unmapped", "Unassigned_NoFeatures"],
        *["CD3_TotalSeqC", "CD19-ADT", "Hashtag_1", "CD4|CD4|AHS0032|pAbO", "chr1:1000-2000"],
        *["leiden", "RNA_snn_res.0.8", "is_doublet", "adt_CD3", "anti-CD3", "CMO301", "IgG1_control"],
    ],
)
def test_rows_that_are_left_out_by_name(name):
    assert_clean(with_row(name, CLEAN.iloc[0]), name)


@pytest.mark.parametrize(
    "name", ["exon_length", "Gene start (bp)", "EntrezGeneID", "n_cells", "Grand Total", "rowSums"]
)
def test_columns_that_are_left_out_by_name(name):
    assert_clean(CLEAN.assign(**{name: CLEAN.iloc[:, 0]}), name)


@pytest.mark.parametrize(
    ("column", "gene", "other"),
    [
        ("feature_types", "Gene Expression", "Custom"),
        ("modality", "GEX", "x"),
        ("feature_type", "protein_coding", "ADT"),
    ],
)
def test_features_that_are_left_out_by_their_type(column, gene, other):
    data = anndata.AnnData(with_row("CD3", CLEAN.iloc[0]).T)
    data.var[column] = [other] + [gene] * GENES
    assert_clean(data, "CD3")


def test_real_symbols_that_look_like_words_are_genes():
    symbols = ["IDS", "MAX", "Gc", "run", "Id2", "SET", "CITED2", "ADT1", "Y_RNA", "egfp", "a", "7SK", "Sept2", "dec-1"]
    said, names = [], [*symbols, "ids", "adt-1", "H2-Ab", *CLEAN.index[17:40]]
    assert list(read_counts(CLEAN[:40].set_axis(names), tell=said.append).genes) == names
    assert said == []


def test_a_class_of_proteins_is_not_a_type_of_feature():
    data = anndata.AnnData(CLEAN.T)
    data.var["protein_class"] = ["Blood group antigen proteins"] + ["Enzymes"] * (GENES - 1)
    assert_clean(data)


def test_a_cell_of_a_rare_type_is_kept_whatever_its_name():
    frame = simulated(6, 30)
    frame.iloc[:, -4:] = simulated(7, 30).iloc[:, -4:]
    # The other three of its type follow the genes' means even less.
    typical = frame.iloc[:, -4:].apply(lambda cell: np.log1p(cell).corr(np.log1p(frame).sum(axis=1))).idxmax()
    assert len(read_counts(frame.rename(columns={typical: "control"})).cells) == CELLS


@pytest.mark.parametrize("matrix", [np.arange(5000).reshape(100, 50), np.ones((100, 50), int)], ids=["steps", "ones"])
def test_no_line_stands_out_in_a_matrix_that_is_made_up_throughout(matrix):
    assert read_counts(pd.DataFrame(matrix)).matrix.shape == (100, 50)


@pytest.mark.parametrize(
    "frame",
    [
        simulated(3, np.geomspace(1, 1000, CELLS)),
        simulated(4, np.r_[1000, np.ones(CELLS - 1)]).rename(columns={"P1_0": "oocyte"}),
        with_row("Hbb-bs", NOISE.poisson(9 * CLEAN.sum())),
        with_row("top_gene", 9 * CLEAN.sum()),
        with_row("Alb", NOISE.poisson(CLEAN.sum())),
        simulated(5, 30).clip(upper=256),
        (CLEAN > 0).astype(int),
        CLEAN.sort_values("P1_0"),
        with_row("Gn99", np.r_[10**7, np.zeros(CELLS - 1, int)]),
    ],
    ids=["depths", "one deep cell", "90%", "exactly 90%", "50%", "capped", "binary", "sorted", "one outlier"],
)
def test_extreme_but_real_counts_are_read_whole(frame):
    np.testing.assert_array_equal(read_counts(frame).matrix.toarray(), frame)
