import anndata
import numpy as np
import pandas as pd
import pytest

from pyvalid import InputError, filter_counts, read_counts
from pyvalid.data.molecules import ercc_molecules


def test_the_four_grun_containers_give_identical_counts(shared_data):
    folder = shared_data / "grun2014"
    tables = {"spike_ins": folder / "spike_molecules.csv", "cell_table": folder / "cells.csv", "batch": "batch"}
    expected = read_counts(folder / "counts.h5ad", batch="batch")
    assert str(expected) == "8,725 genes, 126 cells, 33 spike-ins, 2 batches"
    assert read_counts(folder / "counts.csv.gz", **tables).difference(expected) is None
    assert read_counts(folder / "counts_write.table.txt", **tables).difference(expected) is None
    assert read_counts(folder / "sce.rds", batch="BatchInfo").difference(expected) is None


@pytest.mark.parametrize("name", ["ERCC_conc.txt", "cms_095046.txt"])
def test_the_vendors_table_gives_the_published_molecules(name, shared_data):
    grun = read_counts(shared_data / "grun2014/counts.h5ad")
    vendor = {"ercc_table": shared_data / "ercc" / name, "ercc_mix": 1, "ercc_dilution": 2.5e6, "ercc_volume": 1}
    assert read_counts(grun, **vendor).difference(grun) is None
    tung = pd.read_table(shared_data / "ercc/tung2017_expected-ercc-molecules.txt", index_col="id")
    ours = ercc_molecules(vendor["ercc_table"], 1, 50_000, 0.009)
    np.testing.assert_allclose(ours[tung.index], tung["ercc_molecules_well"], rtol=1e-5)


@pytest.mark.parametrize(("name", "shape", "entries"), [("10x_v1", (343, 12), 12), ("10x_v3", (507, 1107), 23_866)])
def test_10x_folders_and_hdf5_agree(name, shape, entries, shared_data):
    counts = read_counts(shared_data / "formats" / name)
    assert (counts.matrix.shape, counts.matrix.nnz) == (shape, entries)
    assert read_counts(shared_data / "formats" / f"{name}.h5").difference(counts) is None


@pytest.mark.filterwarnings("ignore:::anndata", "ignore::anndata.OldFormatWarning")
@pytest.mark.parametrize(("name", "layer"), [("pbmc_5k_protein_v3.h5ad", None), ("t-cells.h5ad", "raw_counts")])
def test_h5ad_files_read_as_anndata_reads_them(name, layer, shared_data):
    counts = read_counts(shared_data / "formats" / name, layer=layer)
    theirs = anndata.read_h5ad(shared_data / "formats" / name).to_df(layer)
    assert (list(counts.cells), list(counts.genes)) == (list(theirs.index), list(theirs.columns))
    np.testing.assert_array_equal(counts.matrix.T.toarray(), theirs)


@pytest.mark.parametrize(
    ("name", "cause"), [("10x_pbmc68k_reduced.h5ad", "negative.*scaled"), ("t-cells.h5ad", "layer='raw_counts'")]
)
def test_files_whose_x_is_not_raw_counts_are_refused(name, cause, shared_data):
    with pytest.raises(InputError, match=cause):
        read_counts(shared_data / "formats" / name)


def test_an_experiment_from_a_newer_bioconductor(shared_data):
    counts = read_counts(shared_data / "formats/kang_example_sce.rda", batch="group_id")
    assert (str(counts), counts.matrix.nnz) == ("1,267 genes, 1,556 cells, 0 spike-ins, 2 batches", 585_251)


def test_mixology_has_short_headers_and_spike_ins_of_unknown_amounts(shared_data):
    stem = shared_data / "mixology/RNAmix_celseq2"
    counts = read_counts(f"{stem}.count.csv.gz", cell_table=f"{stem}.metadata.csv.gz", no_spikes=True)
    assert str(counts) == "14,777 genes, 340 cells, 0 spike-ins, 1 batch"
    assert counts.cell_table.loc["A10", "mRNA_amount"] == 7.5


@pytest.mark.parametrize("name", ["grun2014/counts.h5ad", "zeisel2015.h5ad", "kang2018.h5ad"])
def test_the_default_filter_keeps_all_of_the_benchmark_data(name, shared_data):
    assert filter_counts(read_counts(shared_data / name)).removed.empty
